//! Chores of the project, run as `cargo xtask NAME`.

mod isa;

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Regenerate the instruction table from LLVM 22
    Isa,
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Isa => isa::run(),
    }
}
