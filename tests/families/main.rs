//! Each family, assembly in and assembly out.

mod control;
mod convert;
mod expert;
mod harness;
mod hazards;
mod matrix;
mod memory;
mod regressions;
mod scratch;
mod seams;
mod semantics;
