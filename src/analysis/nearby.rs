//! A bounded search for scalar registers that are overwritten before anything reads them.
//!
//! Compiled code overwrites its temporaries all the time, so this mostly saves decoding the whole
//! function for its liveness. What it finds is dead; what it does not find may be dead too.

use std::collections::VecDeque;

use super::{Control, Function, Mark};
use crate::address::Offset;
use crate::isa::ScalarSet;

const MAX_INSTRUCTIONS: usize = 2048;

/// Offers `choose` ever larger sets of registers that are dead before the instruction at `start`.
pub fn find_dead_scalars<T>(
    function: &Function,
    start: Offset,
    choose: impl Fn(ScalarSet) -> Option<T>,
) -> Option<T> {
    // Each path still to follow, with the registers that nothing on it has written yet.
    let mut paths = VecDeque::from([(start, ScalarSet::ALL)]);
    let mut followed: Vec<(Offset, ScalarSet)> = Vec::new();
    let (mut live, mut budget) = (ScalarSet::EMPTY, MAX_INSTRUCTIONS);
    while let Some((from, unwritten)) = paths.pop_front() {
        let known = followed.iter().filter(|path| path.0 == from).fold(live, |known, path| known | path.1);
        let mut unwritten = unwritten - known;
        followed.push((from, unwritten));
        for (at, inst) in function.instructions(from..function.size()) {
            if unwritten.is_empty() {
                break;
            }
            if at != from && function.is_label(at) {
                paths.push_back((at, std::mem::take(&mut unwritten)));
                break;
            }
            budget = budget.checked_sub(1)?;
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
                (Control::Conditional, Some(target)) => paths.push_back((target, unwritten)),
                (Control::Branch, Some(target)) => paths.push_back((target, std::mem::take(&mut unwritten))),
                (Control::End, _) => unwritten = ScalarSet::EMPTY,
                _ => break,
            }
        }
        // Whatever is left has reached code that this search does not follow.
        live |= unwritten;
        let undecided = paths.iter().fold(live, |undecided, path| undecided | path.1);
        if let Some(chosen) = choose(ScalarSet::ALL - undecided) {
            return Some(chosen);
        }
    }
    None
}
