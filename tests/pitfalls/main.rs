//! Objects whose structure is hard on a rewriter. `harness` says what every valid one must satisfy.

mod compiled;
mod control_flow;
mod decode;
mod elf;
mod harness;
mod islands;
mod loadable;
mod malformed;
mod mixtures;
mod packing;
mod pinned;
mod placement;
mod registers;
mod scale;
