//! Chores of the project, run as `cargo xtask NAME`.

mod corpus;
mod isa;

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Regenerate the instruction table from LLVM 22
    Isa,
    /// Download public wheels and extract their gfx1250 code objects
    Corpus(corpus::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Isa => isa::run(),
        Task::Corpus(args) => corpus::run(args),
    }
}
