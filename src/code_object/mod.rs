//! The code object format.

#[allow(dead_code, unused_imports)]
pub(crate) mod dwarf;
