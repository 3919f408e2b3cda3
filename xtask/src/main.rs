//! Chores of the project, run as `cargo xtask NAME`.

mod corpus;
mod demo;
mod isa;
mod packages;
mod test;

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Load a B0 kernel on a simulated A0, and show the log and the code
    Demo,
    /// Run all tests, installing the Debian packages that they lack
    Test,
    /// Regenerate the instruction table from LLVM 22
    Isa,
    /// Download public wheels and extract their gfx1250 code objects
    Corpus(corpus::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Demo => demo::run(),
        Task::Test => test::run(),
        Task::Isa => isa::run(),
        Task::Corpus(args) => corpus::run(args),
    }
}
