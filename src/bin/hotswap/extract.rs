//! `hotswap extract`

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use hotswap_tool::dump::Digest;

use crate::install::{self, Done, Install, Object, Scanned, Scanner, Session, shown};
use crate::summary::report_failures;
use crate::{complain, status};

/// Write out the gfx1250 code objects of containers, as they are
///
/// Each becomes NAME.HASH.co, after the file it came from and its content. A line on stdout tells
/// its path and, after a tab, its origin.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hotswap extract libbitsandbytes_rocm715.so -o objects
  hotswap extract *.whl -o objects | cut -f1 | xargs llvm-readelf --notes")]
pub struct Args {
    /// Bundles, libraries, kpack archives, wheels or folders
    #[arg(required = true, value_name = "PATH")]
    inputs: Vec<PathBuf>,
    /// The folder to write to
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

pub fn run(args: Args, session: &Session) -> anyhow::Result<ExitCode> {
    let install = Install::open_all(&args.inputs, &session.workers);
    fs::create_dir_all(&args.output).with_context(|| format!("cannot create {}", shown(&args.output)))?;
    let operation = |object: &Object<'_>| {
        if !object.entry.is_gfx1250 {
            return Ok(Done::Skipped);
        }
        let path = args.output.join(file_name(object));
        let written = install::publish(&path, |mut file| file.write_all(object.entry.bytes));
        written.with_context(|| format!("cannot write {}", shown(&path)))?;
        Ok(Done::Read(format!("{}\t{object}\n", shown(&path))))
    };
    let scanned = Scanner::new(session, &operation).scan(&install);

    let failures = report_failures(&scanned);
    let lines: String = scanned.iter().flat_map(Scanned::results).map(String::as_str).collect();
    if lines.is_empty() && failures == 0 {
        complain("there is no gfx1250 code object to extract");
    }
    io::stdout().write_all(lines.as_bytes())?;
    Ok(status(failures == 0))
}

/// A name that is one harmless path component, whatever the container calls things.
fn file_name(object: &Object<'_>) -> String {
    const MAX_STEM: usize = 100;
    let origin = object.holder.member.as_ref().unwrap_or(&object.holder.path);
    let base = origin.rsplit('/').next().unwrap_or(origin);
    let harmless = |(index, c): (usize, char)| {
        if c.is_ascii_alphanumeric() || index > 0 && ".-".contains(c) { c } else { '_' }
    };
    let stem: String = base.chars().take(MAX_STEM).enumerate().map(harmless).collect();
    format!("{stem}.{}.co", Digest::of(object.entry.bytes))
}
