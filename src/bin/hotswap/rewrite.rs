//! `hotswap rewrite`

use std::path::PathBuf;
use std::process::ExitCode;

use hotswap_tool::container::Format;

use crate::install::{self, Install, Object, Scanner, Session, shown};
use crate::summary::{Summary, count, report_failures};
use crate::{account, complain, status};

/// Make a copy whose kernels run on A0 without the tool
///
/// The input is never changed, and the output appears whole or not at all. A file of a folder or
/// wheel that cannot be rewritten is reported and left out; the rest goes on. The exit status is 0
/// if the output is good for A0.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hotswap rewrite kernel.hsaco -o kernel.a0.hsaco
  hotswap rewrite jax_rocm10_pjrt-*.whl -o a0/ && pip install a0/*.whl
  hotswap rewrite /opt/rocm -o /opt/rocm-a0 --jobs 16")]
pub struct Args {
    /// A code object, bundle, library, kpack archive, wheel or folder
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The copy. A file keeps its name if this is a folder or ends in `/`
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Print the full report as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, session: &Session) -> anyhow::Result<ExitCode> {
    let install = Install::open(&args.input, &session.workers)?;
    let operation = |object: &Object<'_>| account::rewrite(object, session, args.json);
    let (scanned, output) = install::copy(&install, &args.output, Scanner::new(session, &operation))?;

    let failures = report_failures(&scanned);
    for file in scanned.iter().filter(|file| file.is_left_out && output.is_some()) {
        complain(format!(
            "{}: left out of the copy; `--on-error original` would keep its B0 code",
            file.holder
        ));
    }
    let summary = Summary::new(&scanned, output.as_deref());
    let (objects, changed) = (count(summary.totals.objects, "gfx1250 object"), summary.totals.changed);
    let mut verdict = match output.as_deref().map(shown) {
        None => "Nothing was written.".into(),
        Some(output) if failures > 0 => {
            format!("Wrote {output}, but it is not good for A0: {}.", count(failures, "failure"))
        }
        Some(output) => format!("Wrote {output}, with {changed} of {objects} rewritten."),
    };
    let is_wheel = install.is_one_file() && scanned.iter().any(|file| file.holder.member.is_some());
    if let Some(output) = &output {
        if is_wheel && output.file_name() != args.input.file_name() {
            verdict +=
                "\npip takes a wheel's name, version and platform from its file name, so keep those in it.";
        }
        if is_wheel
            || !install.is_one_file()
            || scanned.iter().any(|file| file.format == Some(Format::HostElf))
        {
            verdict +=
                "\nKernels that are compiled at run time (Triton, XLA, hipRTC) still need `hotswap run`.";
        }
    }
    // If the copy itself went to stdout, a report would spoil it.
    if !output.as_deref().is_some_and(install::is_stdout) {
        summary.print(args.json, &verdict)?;
    }
    Ok(status(summary.is_ok()))
}
