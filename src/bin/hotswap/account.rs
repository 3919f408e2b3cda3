//! Runs the engine on one object, for `rewrite` and `inspect`, and keeps what they tell of it.

use std::ops::AddAssign;
use std::time::Instant;

use hotswap_tool::container::Piece;
use hotswap_tool::dump::{self, Digest, Side};
use hotswap_tool::{Counts, Report, logging};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::install::{Done, Object, Session};

/// The sums over some objects.
#[derive(Debug, Default, Serialize)]
pub struct Totals {
    /// The gfx1250 objects, those that failed included.
    pub objects: usize,
    /// Those that need rewriting.
    pub changed: usize,
    /// Those that were refused or are malformed.
    pub refused: usize,
    pub kernels: usize,
    /// Kernels that fit fewer waves on a SIMD than before.
    pub kernels_losing_waves: usize,
    pub code_bytes_before: u64,
    pub code_bytes_after: u64,
    pub patches: Counts,
    pub left: Counts,
}

impl AddAssign<&Totals> for Totals {
    fn add_assign(&mut self, other: &Totals) {
        self.objects += other.objects;
        self.changed += other.changed;
        self.refused += other.refused;
        self.kernels += other.kernels;
        self.kernels_losing_waves += other.kernels_losing_waves;
        self.code_bytes_before += other.code_bytes_before;
        self.code_bytes_after += other.code_bytes_after;
        self.patches += &other.patches;
        self.left += &other.left;
    }
}

/// What is left of an object's [`Report`] once its bytes are gone.
pub struct Account {
    pub totals: Totals,
    /// All of the report, if JSON was asked for.
    pub json: Option<Box<RawValue>>,
}

impl Account {
    fn new(report: &Report<'_>, is_changed: bool, wants_json: bool) -> serde_json::Result<Self> {
        let losers =
            report.kernels.iter().filter(|kernel| kernel.after.waves_per_simd < kernel.before.waves_per_simd);
        let totals = Totals {
            objects: 1,
            changed: is_changed.into(),
            refused: 0,
            kernels: report.kernel_count,
            kernels_losing_waves: losers.count(),
            code_bytes_before: report.code_bytes_before,
            code_bytes_after: report.code_bytes_after,
            patches: report.patches.clone(),
            left: report.left.clone(),
        };
        Ok(Self { totals, json: wants_json.then(|| to_raw_value(report)).transpose()? })
    }
}

/// Rewrites, logs and dumps an object as a load on A0 would.
pub fn rewrite(object: &Object<'_>, session: &Session, wants_json: bool) -> anyhow::Result<Done<Account>> {
    if !object.entry.is_gfx1250 {
        return Ok(Done::Skipped);
    }
    let input = object.entry.bytes;
    let dump = session.settings.dump_dir.as_ref().map(|folder| (folder, Digest::of(input)));
    let save =
        |side, bytes| dump.iter().for_each(|&(folder, digest)| dump::save(folder, digest, side, bytes));
    save(Side::Input, input);

    let start = Instant::now();
    let outcome = hotswap_tool::rewrite(input, &session.options())?;
    logging::report(object, &outcome.report, start.elapsed());
    let account = Account::new(&outcome.report, outcome.rewritten.is_some(), wants_json)?;
    let Some(image) = outcome.rewritten else { return Ok(Done::Read(account)) };
    save(Side::Output, &image);
    Ok(Done::Replaced(account, Box::new(image) as Piece<'static>))
}
