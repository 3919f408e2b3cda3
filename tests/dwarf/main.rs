//! Debug information and unwind tables follow the code. LLVM's tools are the judge.

mod assembled;
mod compiled;
mod corpus;
mod dropped;
mod dump;
mod follow;
mod pairs;
