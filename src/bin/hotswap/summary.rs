//! Tells what `rewrite` and `inspect` found, as a table or as JSON.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use comfy_table::{CellAlignment, Table, presets};
use hotswap_tool::container::Format;
use hotswap_tool::{Counts, Error, Refusal};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::account::{Account, Totals};
use crate::install::{Holder, Scanned, shown};

#[derive(Serialize)]
pub struct Summary<'a> {
    /// Whether every object is good for A0 once rewritten.
    ok: bool,
    /// Where the copy is, if one was written.
    output: Option<String>,
    pub totals: Totals,
    /// The files that hold gfx1250 code or could not be read.
    files: Vec<FileSummary<'a>>,
}

#[derive(Serialize)]
struct FileSummary<'a> {
    #[serde(flatten)]
    holder: &'a Holder,
    format: Option<Format>,
    error: Option<String>,
    totals: Totals,
    objects: Vec<ObjectSummary<'a>>,
}

#[derive(Serialize)]
struct ObjectSummary<'a> {
    place: String,
    status: Status,
    report: Option<&'a RawValue>,
    error: Option<String>,
    refusal: Option<&'a Refusal>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
enum Status {
    NothingNeeded,
    Rewritten,
    Refused,
    Malformed,
}

impl<'a> ObjectSummary<'a> {
    fn new(place: String, result: &'a anyhow::Result<Account>) -> Self {
        let error = result.as_ref().err();
        let cause = error.and_then(anyhow::Error::downcast_ref);
        let status = match (result, cause) {
            (Ok(account), _) if account.totals.changed == 0 => Status::NothingNeeded,
            (Ok(_), _) => Status::Rewritten,
            (_, Some(Error::Malformed(_))) => Status::Malformed,
            _ => Status::Refused,
        };
        Self {
            place,
            status,
            report: result.as_ref().ok().and_then(|account| account.json.as_deref()),
            error: error.map(|error| format!("{error:#}")),
            refusal: if let Some(Error::Refused(refusal)) = cause { Some(refusal) } else { None },
        }
    }
}

impl<'a> FileSummary<'a> {
    fn new(file: &'a Scanned<Account>) -> Self {
        let refused = file.objects.len() - file.results().count();
        let mut totals = Totals { objects: refused, refused, ..Totals::default() };
        file.results().for_each(|account| totals += &account.totals);
        Self {
            holder: &file.holder,
            format: file.format,
            error: file.error.as_ref().map(|error| format!("{error:#}")),
            totals,
            objects: file
                .objects
                .iter()
                .map(|(place, result)| ObjectSummary::new(place.to_string(), result))
                .collect(),
        }
    }
}

impl<'a> Summary<'a> {
    pub fn new(scanned: &'a [Scanned<Account>], output: Option<&Path>) -> Self {
        let of_interest = scanned.iter().filter(|file| file.error.is_some() || !file.objects.is_empty());
        let files: Vec<_> = of_interest.map(FileSummary::new).collect();
        let mut totals = Totals::default();
        files.iter().for_each(|file| totals += &file.totals);
        let ok = totals.refused == 0 && files.iter().all(|file| file.error.is_none());
        Self { ok, output: output.map(|output| shown(output).to_string()), totals, files }
    }

    pub fn is_ok(&self) -> bool {
        self.ok
    }

    /// Prints JSON, or the table with `verdict` below it.
    pub fn print(&self, as_json: bool, verdict: &str) -> io::Result<()> {
        let mut out = BufWriter::new(io::stdout().lock());
        if as_json {
            serde_json::to_writer(&mut out, self)?;
            writeln!(out)?;
        } else {
            if self.totals.objects > 0 {
                writeln!(out, "{}\n", self.table().trim_fmt())?;
            }
            if !self.totals.left.is_empty() {
                writeln!(
                    out,
                    "Triggers left because their family is off: {}. A0 may hang on them.",
                    self.totals.left
                )?;
            }
            writeln!(out, "{verdict}")?;
        }
        out.flush()
    }

    fn table(&self) -> Table {
        const SITES: usize = 3;
        let mut table = Table::new();
        table.load_style(presets::NOTHING);
        table.set_header(["FILE", "OBJECTS", "KERNELS", "SITES", "CODE GROWTH", "LOSE WAVES", "REFUSED"]);
        for file in &self.files {
            // A wheel's name and its member's are each long.
            let name = file
                .holder
                .member
                .iter()
                .fold(file.holder.path.clone(), |path, member| format!("{path}\n  {member}"));
            if file.error.is_some() && file.objects.is_empty() {
                table.add_row([&name, "-", "-", "unreadable"]);
            } else {
                table.add_row(row(name, &file.totals));
            }
        }
        if self.files.len() > 1 {
            table.add_row(row("total".into(), &self.totals));
        }
        for (index, column) in table.column_iter_mut().enumerate() {
            column.set_padding((0, 2));
            if ![0, SITES].contains(&index) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        table
    }
}

fn row(name: String, totals: &Totals) -> [String; 7] {
    let growth = totals.code_bytes_after as i64 - totals.code_bytes_before as i64;
    let percent = 100.0 * growth as f64 / totals.code_bytes_before.max(1) as f64;
    [
        name,
        totals.objects.to_string(),
        totals.kernels.to_string(),
        sites(&totals.patches),
        format!("{growth:+} B ({percent:+.1}%)"),
        totals.kernels_losing_waves.to_string(),
        totals.refused.to_string(),
    ]
}

fn sites(patches: &Counts) -> String {
    let lines: Vec<_> = patches.iter().map(|(family, sites)| format!("{family} {sites}")).collect();
    if lines.is_empty() { "none".into() } else { lines.join("\n") }
}

/// `1 object`, `2 objects`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Puts each failure on stderr, and returns how many there are.
pub fn report_failures<T>(scanned: &[Scanned<T>]) -> usize {
    scanned.iter().flat_map(Scanned::failures).map(crate::complain).count()
}
