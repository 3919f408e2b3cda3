//! What all tests share: LLVM 22's tools, and code objects built from source text.

mod corpus;
mod kernel;
mod large;
mod llvm;
mod triggers;

pub use corpus::{CorpusObject, corpus};
pub use kernel::Kernel;
pub use large::Large;
pub use llvm::{assemble, assembler, compile, link, output_of, tool};
pub use triggers::{Sign, Trigger};
