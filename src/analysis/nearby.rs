//! A bounded search for scalar registers that are overwritten before anything reads them.
//!
//! Compiled code overwrites its temporaries all the time, so this mostly saves decoding the whole
//! function for its liveness. What it finds is dead; what it does not find may be dead too.

use std::mem::take;

use foldhash::HashMap;

use super::{Control, Function, Mark};
use crate::address::Offset;
use crate::isa::ScalarSet;

const MAX_INSTRUCTIONS: usize = 8192;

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
    let (mut live, mut budget) = (ScalarSet::EMPTY, MAX_INSTRUCTIONS);
    while let Some((from, unwritten)) = paths.pop() {
        let known = followed.entry(from).or_default();
        let mut unwritten = unwritten - live - *known;
        *known |= unwritten;
        for at in function.offsets(from..function.size()) {
            if unwritten.is_empty() {
                break;
            }
            if at != from && function.is_label(at) {
                add(&mut paths, at, take(&mut unwritten));
                break;
            }
            budget = budget.checked_sub(1)?;
            let inst = function.inst(at);
            if inst.is_plainly_vector() && Control::of(inst.op()).is_none() {
                continue;
            }
            let effects = inst.scalar_effects();
            live |= unwritten & effects.reads;
            unwritten -= effects.reads | effects.writes;
            let Some(control) = Control::of(inst.op()) else { continue };
            let target =
                function.branch_target(Mark::new(at, &inst)).and_then(|target| function.offset_of(target));
            match (control, target) {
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
