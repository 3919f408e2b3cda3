//! `cargo xtask test`

use std::process::Command;

use crate::packages;

pub fn run() -> anyhow::Result<()> {
    packages::install(&[packages::DEMO, packages::TESTS].concat())?;
    packages::run(Command::new(env!("CARGO")).args(["test", "--workspace", "--locked"]))
}
