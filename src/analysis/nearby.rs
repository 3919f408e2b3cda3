//! A bounded search for scalar registers that are overwritten before anything reads them.
//!
//! Compiled code overwrites its temporaries all the time, so this mostly saves decoding the whole
//! function for its liveness. What it finds is dead; what it does not find may be dead too.

use std::mem::take;

use foldhash::HashMap;

use super::{Control, Function};
use crate::address::Offset;
use crate::isa::ScalarSet;

const MAX_BYTES: u32 = 64 << 10;

/// Offers `choose` ever larger sets of registers that are dead before the instruction at `start`.
pub fn find_dead_scalars<T>(
    function: &Function,
    start: Offset,
    choose: impl Fn(ScalarSet) -> Option<T>,
) -> Option<T> {
    // Each path still to follow, with the registers that nothing on it has written yet. Taking the
    // lowest first lets the arms of a branch meet again before the code behind them is read.
    let mut paths = vec![(start, ScalarSet::ALL)];
    let mut followed = HashMap::<Offset, ScalarSet>::default();
    let (mut live, mut budget) = (ScalarSet::EMPTY, MAX_BYTES);
    while let Some((from, unwritten)) = paths.pop() {
        let known = followed.entry(from).or_default();
        let mut unwritten = unwritten - live - *known;
        *known |= unwritten;
        let limit = function.size().min(from + (budget + 4));
        let label = function.next_label(from..limit);
        let stop = label.unwrap_or(limit);
        let mut controls = function.controls(from..stop);
        let mut at = from;
        while !unwritten.is_empty() && at < function.size() {
            if Some(at) == label {
                add(&mut paths, at, take(&mut unwritten));
                break;
            }
            let last = controls.next();
            let end = last.map_or(stop, |(mark, _)| function.next(mark.at));
            budget = budget.checked_sub(end - at)?;
            for at in function.scalar_offsets(at..end) {
                let effects = function.inst(at).scalar_effects();
                live |= unwritten & effects.reads;
                unwritten -= effects.named();
            }
            at = end;
            let Some((mark, control)) = last else { continue };
            match (control, function.branch_target(mark).and_then(|target| function.offset_of(target))) {
                (Control::Conditional, Some(target)) => add(&mut paths, target, unwritten),
                (Control::Branch, Some(target)) => add(&mut paths, target, take(&mut unwritten)),
                (Control::End, _) => unwritten = ScalarSet::EMPTY,
                _ => break,
            }
        }
        // Whatever is left has reached code that this search does not follow.
        live |= unwritten;
        let undecided = paths.iter().fold(live, |undecided, &(_, path)| undecided | path);
        if let Some(chosen) = choose(ScalarSet::ALL - undecided) {
            return Some(chosen);
        }
    }
    None
}

/// Keeps `paths` in descending order, with one for each place.
fn add(paths: &mut Vec<(Offset, ScalarSet)>, at: Offset, unwritten: ScalarSet) {
    match paths.binary_search_by(|path| at.cmp(&path.0)) {
        Ok(index) => paths[index].1 |= unwritten,
        Err(index) => paths.insert(index, (at, unwritten)),
    }
}
