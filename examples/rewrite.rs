//! The Rust API: rewrites one code object for A0, and says what that cost each kernel.
//!
//! ```text
//! cargo run --example rewrite -- kernel.hsaco kernel.a0.hsaco
//! ```

use std::{env, fs};

use anyhow::{Context, bail};
use hotswap_tool::{Options, Verification};

fn main() -> anyhow::Result<()> {
    let [_, from, to] = &env::args_os().collect::<Vec<_>>()[..] else { bail!("usage: rewrite IN OUT") };
    let input = fs::read(from).with_context(|| format!("cannot read {from:?}"))?;

    let options = Options { verification: Verification::Full, ..Options::default() };
    let outcome = hotswap_tool::rewrite(&input, &options)?;

    for kernel in &outcome.report.kernels {
        println!(
            "{}: {}; VGPRs {} -> {}",
            kernel.name, kernel.patches, kernel.before.vgprs, kernel.after.vgprs
        );
    }
    // An object that needs nothing is not copied.
    fs::write(to, outcome.rewritten.as_deref().unwrap_or(&input))
        .with_context(|| format!("cannot write {to:?}"))
}
