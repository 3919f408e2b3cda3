//! `cargo xtask demo`

use std::process::Command;

use crate::packages;

/// The demo is an example of the main package, which cannot be built before libclang is installed.
pub fn run() -> anyhow::Result<()> {
    packages::install(packages::DEMO)?;
    packages::run(Command::new(env!("CARGO")).args(["run", "--package", "hotswap-tool", "--example", "demo"]))
}
