//! Each family, assembly in and assembly out.

mod harness;
mod memory;
