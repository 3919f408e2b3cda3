//! `hotswap verify`

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use hotswap_tool::Families;
use hotswap_tool::verify::{Finding, verify};
use serde::Serialize;

use crate::install::{Holder, Scanned, Session, scan_pairs};
use crate::status;
use crate::summary::{count, report_failures};

/// Check that a rewritten copy does what its original does, and is good for A0
///
/// Each gfx1250 object is walked in step with its counterpart; code for other targets must be
/// identical. The exit status is 0 if there is no finding.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hotswap verify kernel.hsaco kernel.a0.hsaco
  hotswap verify /opt/rocm /opt/rocm-a0 --json")]
pub struct Args {
    /// A code object, or anything that holds some
    original: PathBuf,
    /// Its rewritten copy
    rewritten: PathBuf,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Verdict<'a> {
    ok: bool,
    /// How many pairs of objects were walked.
    objects: usize,
    findings: Vec<Located<'a>>,
    /// Why others could not be.
    errors: Vec<String>,
}

#[derive(Serialize)]
struct Located<'a> {
    #[serde(flatten)]
    holder: &'a Holder,
    place: String,
    finding: &'a Finding,
    #[serde(skip)]
    object: String,
}

pub fn run(args: Args, session: &Session) -> anyhow::Result<ExitCode> {
    let scanned = scan_pairs(&args.original, &args.rewritten, session, |object, rewritten| {
        // What the copy says of itself can only add to what is asked of it.
        let applied = hotswap_tool::applied_families(rewritten).unwrap_or(Families::NONE);
        let families = session.settings.options.families.iter().chain(applied.iter()).collect();
        Ok(verify(object.entry.bytes, rewritten, families)?)
    })?;

    let failures = report_failures(&scanned);
    let findings: Vec<_> = scanned.iter().flat_map(located).collect();
    let verdict = Verdict {
        ok: failures == 0 && findings.is_empty(),
        objects: scanned.iter().flat_map(Scanned::results).count(),
        findings,
        errors: scanned.iter().flat_map(Scanned::failures).collect(),
    };
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        writeln!(out, "{}", serde_json::to_string(&verdict)?)?;
    } else {
        for Located { object, finding, .. } in &verdict.findings {
            writeln!(out, "{object}: {finding}")?;
        }
        let (objects, findings) =
            (count(verdict.objects, "gfx1250 object"), count(verdict.findings.len(), "finding"));
        writeln!(out, "Checked {objects}: {findings}, {}.", count(failures, "failure"))?;
    }
    out.flush()?;
    Ok(status(verdict.ok))
}

fn located(file: &Scanned<Vec<Finding>>) -> impl Iterator<Item = Located<'_>> {
    let holder = &file.holder;
    file.objects.iter().flat_map(move |(place, findings)| {
        let locate =
            move |finding| Located { holder, place: place.to_string(), finding, object: holder.at(place) };
        findings.iter().flatten().map(locate)
    })
}
