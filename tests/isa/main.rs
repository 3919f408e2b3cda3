//! The instruction set layer, held against LLVM 22.

mod corpus;
mod decode;
mod effects;
mod encode;
mod llvm;
mod opcodes;
mod scan;
mod sets;
