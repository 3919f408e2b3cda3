//! `hotswap diff`

use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{bail, ensure};
use hotswap_tool::{Change, Families, Options, Text};

use crate::install::{Done, Install, Object, Scanner, Session, scan_pairs};
use crate::source::{Lines, demangled};
use crate::summary::report_failures;
use crate::{complain, status};

/// Show each site before and after, as assembly
///
/// A site comes with its old and new address, its families and, if the object has line tables, its
/// source line. Without REWRITTEN, this is what a rewrite would do.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hotswap diff kernel.hsaco
  hotswap diff libfoo.so libfoo.a0.so --kernel gemm | less")]
pub struct Args {
    /// A code object, or anything that holds some
    original: PathBuf,
    /// What `hotswap rewrite` made of it
    rewritten: Option<PathBuf>,
    /// Show only the kernels and functions whose name, mangled or not, contains this
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
}

pub fn run(args: Args, session: &Session) -> anyhow::Result<ExitCode> {
    // A descriptor's symbol is what some tools show as the kernel's name.
    let wanted = args.kernel.as_deref().map(|name| name.strip_suffix(".kd").unwrap_or(name));
    let list = |object: &Object<'_>, options: &Options| listing(object, options, wanted.unwrap_or_default());
    let scanned = match &args.rewritten {
        Some(rewritten) => scan_pairs(&args.original, rewritten, session, |object, rewritten| {
            list(object, &options_that_made(rewritten, object.entry.bytes, session)?)
        })?,
        None => {
            let operation = |object: &Object<'_>| match object.entry.is_gfx1250 {
                true => list(object, &session.options()).map(Done::Read),
                false => Ok(Done::Skipped),
            };
            Scanner::new(session, &operation).scan(&Install::open(&args.original, &session.workers)?)
        }
    };

    let failures = report_failures(&scanned);
    let mut listings =
        scanned.iter().flat_map(|file| file.results()).filter(|text| !text.is_empty()).peekable();
    match (listings.peek(), wanted) {
        (None, _) if failures > 0 => {}
        (None, Some(name)) => {
            bail!("nothing changes in any function whose name contains `{}`", Text(name.as_bytes()))
        }
        (None, None) => complain("nothing changes"),
        (Some(_), _) => listings.try_for_each(|text| io::stdout().write_all(text.as_bytes()))?,
    }
    Ok(status(failures == 0))
}

/// The options with which this version turns `original` into exactly `rewritten`.
fn options_that_made(rewritten: &[u8], original: &[u8], session: &Session) -> anyhow::Result<Options> {
    if rewritten == original {
        return Ok(Options { families: Families::NONE, ..session.options() });
    }
    let Some(families) = hotswap_tool::applied_families(rewritten) else {
        bail!("its counterpart differs, but hotswap did not rewrite it; are the two the wrong way round?");
    };
    let options = Options { families, ..session.options() };
    let ours = hotswap_tool::rewrite(original, &options)?.rewritten;
    ensure!(
        ours.as_deref() == Some(rewritten),
        "its counterpart is not what this version of hotswap makes of it, so its changes cannot be listed; \
         `hotswap verify` tells whether it is correct"
    );
    Ok(options)
}

/// The changes in those functions of `object` whose name contains `wanted`; empty if there are none.
fn listing(object: &Object<'_>, options: &Options, wanted: &str) -> anyhow::Result<String> {
    let changes = hotswap_tool::changes(object.entry.bytes, options)?;
    let lines = Lines::of(object.entry.bytes);
    let mut text = String::new();
    for function in changes.chunk_by(|one, next| one.function == next.function) {
        let symbol = function[0].function;
        let name = if symbol.0.is_empty() { "(no symbol)".into() } else { demangled(symbol) };
        if !name.contains(wanted) && !symbol.to_string().contains(wanted) {
            continue;
        }
        if text.is_empty() {
            writeln!(text, "=== {object}")?;
        }
        writeln!(text, "\n{name}:")?;
        for change in function {
            write_site(&mut text, change, lines.as_ref())?;
        }
    }
    Ok(text)
}

fn write_site(text: &mut String, change: &Change<'_>, lines: Option<&Lines<'_>>) -> std::fmt::Result {
    let Change { address, new_address, families, before, after, .. } = change;
    let line = lines.and_then(|lines| lines.at(*address)).map(|line| format!(" {line}")).unwrap_or_default();
    writeln!(text, "@@ {address} -> {new_address} {families}{line}")?;
    for inst in before.iter().filter(|inst| !after.contains(inst)) {
        writeln!(text, "- {inst}")?;
    }
    after
        .iter()
        .try_for_each(|inst| writeln!(text, "{} {inst}", if before.contains(inst) { ' ' } else { '+' }))
}
