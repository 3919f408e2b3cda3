//! What all tests share: LLVM 22's tools, and code objects built from source text.

mod kernel;
mod large;
mod llvm;

pub use kernel::Kernel;
pub use large::Large;
pub use llvm::{assemble, compile, link, output_of, tool};
