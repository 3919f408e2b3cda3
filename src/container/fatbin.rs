//! A run of bundles with zeros between, as in `.hip_fatbin`: one per translation unit.

use std::ops::Range;

use super::bundle::Bundle;
use super::compressed::{self, Compressed};
use super::{Error, Operation, Pieces, Transformed, Within, Workers};

/// What HIP aligns bundles to.
pub(super) const ALIGNMENT: usize = 4096;

/// One bundle of the run.
pub(super) struct Slot<'a> {
    /// Where it lies in the input's run.
    pub range: Range<usize>,
    /// What it is to be.
    pub bytes: Pieces<'a>,
}

/// A run whose payloads have been visited.
pub(super) struct Fatbin<'a, T> {
    pub results: Vec<T>,
    pub slots: Vec<Slot<'a>>,
    pub changed: bool,
}

enum AnyBundle<'a> {
    Plain(Bundle<'a>),
    Compressed(Compressed<'a>),
}

/// Finds the bundles by their sizes. A search for magics would also find those inside payloads.
fn split(run: &[u8]) -> Result<Vec<(Range<usize>, AnyBundle<'_>)>, Error> {
    let mut bundles = Vec::new();
    let mut end = 0;
    while let Some(padding) = run[end..].iter().position(|&byte| byte != 0) {
        let start = end + padding;
        let rest = &run[start..];
        let parsed = if rest.starts_with(compressed::MAGIC) {
            Compressed::parse(rest).map(|bundle| (bundle.bytes.len(), AnyBundle::Compressed(bundle)))
        } else {
            Bundle::parse(rest).map(|bundle| (bundle.bytes.len(), AnyBundle::Plain(bundle)))
        };
        let (size, bundle) = parsed.within(format_args!("bundle {} at offset {start}", bundles.len()))?;
        end = start + size;
        bundles.push((start..end, bundle));
    }
    Ok(bundles)
}

pub(super) fn transform<'a, T: Send>(
    run: &'a [u8],
    workers: &Workers,
    operation: &Operation<'_, T>,
) -> Result<Fatbin<'a, T>, Error> {
    let bundles = split(run)?.into_iter().enumerate().collect();
    let visited = workers.map(bundles, |(number, (range, bundle))| {
        let transformed = match bundle {
            AnyBundle::Plain(bundle) => Ok(bundle.transform(number, operation)),
            AnyBundle::Compressed(bundle) => bundle.transform(number, workers, operation),
        };
        Ok((transformed.within(format_args!("bundle {number} at offset {}", range.start))?, range))
    });
    let mut fatbin = Fatbin { results: Vec::new(), slots: Vec::new(), changed: false };
    for bundle in visited {
        let (Transformed { results, output }, range) = bundle?;
        fatbin.results.extend(results);
        fatbin.changed |= output.is_some();
        fatbin.slots.push(Slot { bytes: output.unwrap_or_else(|| Pieces::of(&run[range.clone()])), range });
    }
    Ok(fatbin)
}

/// Lays the bundles out afresh. Returns the new run, and where each bundle lies in it.
pub(super) fn pack(slots: Vec<Slot<'_>>) -> (Pieces<'_>, Vec<Range<usize>>) {
    let mut run = Pieces::default();
    let mut ranges = Vec::new();
    for slot in slots {
        let start = run.size().next_multiple_of(ALIGNMENT);
        run.pad_to(start);
        run.append(slot.bytes);
        ranges.push(start..run.size());
    }
    (run, ranges)
}

/// A file that is nothing but bundles; as a rule, one.
pub(super) fn transform_file<'a, T: Send>(
    file: &'a [u8],
    workers: &Workers,
    operation: &Operation<'_, T>,
) -> Result<Transformed<'a, T>, Error> {
    let Fatbin { results, slots, changed } = transform(file, workers, operation)?;
    Ok(Transformed { results, output: changed.then(|| pack(slots).0) })
}
