//! What all tests share: LLVM 22's tools, and code objects built from source text.

mod kernel;
mod llvm;

pub use kernel::Kernel;
pub use llvm::{assemble, compile, link, output_of, tool};
