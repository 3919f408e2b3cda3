//! Each family, assembly in and assembly out.

mod control;
mod harness;
mod hazards;
mod memory;
