//! `hotswap inspect`

use std::path::PathBuf;
use std::process::ExitCode;

use crate::install::{Done, Install, Object, Scanner, Session};
use crate::summary::{Summary, count, report_failures};
use crate::{account, status};

/// Tell whether code will run on A0, and what that will cost
///
/// Every gfx1250 object is rewritten in memory, as a load would; nothing is written.
/// The exit status is 0 if all of them would load.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hotswap inspect jax_rocm10_pjrt-*.whl
  hotswap inspect .venv /opt/rocm
  hotswap inspect kernel.hsaco --log info      # each changed kernel's VGPRs and waves
  hotswap inspect libfoo.so --json | jq .totals")]
pub struct Args {
    /// Code objects, bundles, libraries, kpack archives, wheels or folders
    #[arg(required = true, value_name = "PATH")]
    inputs: Vec<PathBuf>,
    /// Print the full report as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, session: &Session) -> anyhow::Result<ExitCode> {
    let operation = |object: &Object<'_>| {
        Ok(match account::rewrite(object, session, args.json)? {
            Done::Replaced(account, _) => Done::Read(account),
            done => done,
        })
    };
    let install = Install::open_all(&args.inputs, &session.workers);
    let scanned = Scanner::new(session, &operation).scan(&install);

    let failures = report_failures(&scanned);
    let summary = Summary::new(&scanned, None);
    let (objects, changed) = (summary.totals.objects, summary.totals.changed);
    let verdict = if failures > 0 {
        format!("Not all of it would load on A0: {}.", count(failures, "failure"))
    } else if objects == 0 {
        "No gfx1250 code that could need rewriting.".into()
    } else if changed == 0 {
        format!("Nothing to rewrite in {}.", count(objects, "object"))
    } else {
        let objects = count(objects, "object");
        format!(
            "All of it would load on A0 under `hotswap run` or after `hotswap rewrite`, which change {changed} of {objects}."
        )
    };
    summary.print(args.json, &verdict)?;
    Ok(status(summary.is_ok()))
}
