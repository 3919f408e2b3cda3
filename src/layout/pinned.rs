//! Functions that keep every instruction's address. A site whose replacement is longer becomes a
//! branch to a trampoline in the nearest free space, through islands when that is far.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::Mobility;
use super::body::{self, Gap};
use super::encode::{BRANCH_REACH, CORRECTION_SIZE};
use super::islands::is_separable;
use super::pack::Room;
use crate::address::{Addr, Offset, Trampoline};
use crate::analysis::{self, Function, Meaning, Pin, Program};
use crate::isa::op;
use crate::order::SharedSort;
use crate::patch::{Edit, Edits, Plan};
use crate::{Error, Families, Family};

/// The longest distance that a branch covers both ways.
const HOP: i64 = BRANCH_REACH - 4;
/// Each level of islands made inside a function doubles their number.
const MAX_DEPTH: u32 = 8;
/// The trampoline of an instruction that is moved only to make room for an island.
const EVICTED_SIZE: i64 = 20;

/// One instruction that runs elsewhere.
pub struct Detour {
    pub function: usize,
    pub at: Offset,
    /// What runs in its place, ending with the branch back.
    pub code: Range<Addr>,
    pub correction: Option<Gap>,
}

#[derive(Default)]
pub struct Detours {
    pub by_site: BTreeMap<Addr, Detour>,
    /// Every added `s_branch`: where it lies, and where it leads.
    pub branches: Vec<(Addr, Addr)>,
    /// The first hop of each `s_add_pc_i64` that becomes a branch, and of each branch in a trampoline.
    pub first_hops: BTreeMap<Addr, Addr>,
}

/// The room that a pinned function would like on either side of it.
pub fn surroundings(function: &Function, plan: &Plan) -> Range<Addr> {
    let longer = || plan.edits.iter().filter(|edit| edit.size() != edit.replaced);
    let sites = (longer().count() + function.builders.len()) as i64;
    let depth = (function.code.len() as i64 / (2 * BRANCH_REACH - 4096)).min(MAX_DEPTH.into());
    let bytes = longer().map(|edit| growth(edit).max(0)).sum::<i64>()
        + sites * (EVICTED_SIZE + i64::from(CORRECTION_SIZE)) * 3i64.pow(depth as u32);
    let bytes = bytes.min(BRANCH_REACH);
    Addr(function.start.0.saturating_sub(bytes as u64))..function.range().end.offset(bytes)
}

fn growth(edit: &Edit) -> i64 {
    i64::from(edit.size()) - i64::from(edit.replaced)
}

impl Detours {
    pub fn new(
        program: &Program,
        plans: &[Plan],
        mobility: &[Mobility],
        families: Families,
        rearranges: bool,
        room: &mut Room,
    ) -> Result<Self, Error> {
        let mut detours = Self::default();
        for (index, function) in program.functions.iter().enumerate() {
            if rearranges && matches!(mobility[index], Mobility::Pinned(_)) {
                let edits = &plans[index].edits;
                let mut router = Router {
                    index,
                    function,
                    edits,
                    families,
                    room,
                    detours: &mut detours,
                    spare: BTreeSet::new(),
                };
                router.function().map_err(|at| {
                    let reason =
                        "its function cannot move, and no chain of branches leads from it to free space";
                    analysis::refusal(&program.object, function.start + at, None, reason)
                })?;
            }
        }
        Ok(detours)
    }

    pub fn trampoline(&self, site: Addr) -> Option<&Detour> {
        self.by_site.get(&site)
    }

    pub fn has_trampolines_in(&self, range: &Range<Addr>) -> bool {
        self.by_site.range(range.clone()).next().is_some()
    }

    pub fn trampolines(&self) -> Vec<Trampoline> {
        self.by_site.iter().map(|(&site, detour)| Trampoline { site, code: detour.code.clone() }).collect()
    }

    pub fn jumps_added(&self) -> usize {
        self.branches.len()
    }
}

fn hops(stops: &[Addr]) -> impl Iterator<Item = (Addr, Addr)> {
    stops.iter().copied().zip(stops.iter().copied().skip(1))
}

struct Router<'r, 'a> {
    index: usize,
    function: &'r Function<'a>,
    edits: &'r Edits,
    families: Families,
    room: &'r mut Room,
    detours: &'r mut Detours,
    /// Words that a branch left unused in the instruction it replaced.
    spare: BTreeSet<Addr>,
}

impl Router<'_, '_> {
    /// On failure, returns the site that found no way.
    fn function(&mut self) -> Result<(), Offset> {
        let function = self.function;
        let resizes = |edit: &&Edit| edit.size() != edit.replaced;
        let corrected = function.builders.iter().filter(|builder| {
            let may_move =
                matches!(builder.meaning, Meaning::Code(target) if function.offset_of(target).is_none());
            body::needs_correction(builder)
                && (may_move || self.edits.at(builder.at).filter(resizes).is_some())
        });
        let mut sites: Vec<_> =
            corrected.map(|builder| (builder.at, Some(body::correction(builder)))).collect();
        sites.extend(self.edits.iter().filter(resizes).map(|edit| (edit.at, None)));
        sites.sort_by_number(|site| site.0.0.into());
        sites.dedup_by_key(|site| site.0);
        sites.iter().for_each(|&(at, _)| self.vacate(at));
        for (at, correction) in sites {
            self.detour(at, correction, 0).ok_or(at)?;
        }

        for &mark in &function.marks {
            let Some(target) = function.branch_target(mark) else { continue };
            let site = function.start + mark.at;
            let moved = (self.detours.trampoline(site))
                .map(|detour| detour.code.end.offset(-4 - i64::from(function.inst(mark.at).size())));
            let from = match mark.op {
                op::S_ADD_PC_I64 => self.families.contains(Family::AddPc).then_some(moved.unwrap_or(site)),
                _ => moved,
            };
            if let Some(from) = from {
                let stops = self.route(from, target, 0).ok_or(mark.at)?;
                self.detours.branches.extend(hops(&stops[1..]));
                self.detours.first_hops.insert(site, stops[1]);
            }
        }
        Ok(())
    }

    fn vacate(&mut self, at: Offset) {
        let words = (at.0 + 4..self.function.next(at).0).step_by(4);
        self.spare.extend(words.map(|word| self.function.start + Offset(word)));
    }

    fn detour(&mut self, at: Offset, correction: Option<Gap>, depth: u32) -> Option<()> {
        let (site, next) = (self.function.start + at, self.function.start + self.function.next(at));
        let added = self.edits.at(at).map_or(0, growth) + correction.map_or(0, |gap| gap.size.into());
        let size = next - site + added + 4;
        let start = self.room.take_near(size, site);
        let code = start..start.offset(size);
        let back = code.end.offset(-4);
        self.detours.by_site.insert(site, Detour { function: self.index, at, code, correction });
        let there = self.route(site, start, depth)?;
        // Found from the function outwards as well, so that its islands lie as near to free space as they can.
        let mut home = self.route(next, back, depth)?;
        home.reverse();
        self.detours.branches.extend(hops(&there).chain(hops(&home)));
        Some(())
    }

    /// `from`, the islands that it takes, and `to`. Branches reach between them in both directions.
    fn route(&mut self, from: Addr, to: Addr, depth: u32) -> Option<Vec<Addr>> {
        let mut stops = vec![from];
        while let Some(&last) = stops.last().filter(|&&last| (to - last).abs() > HOP) {
            stops.push(self.island(last, to > last, depth)?);
        }
        stops.push(to);
        Some(stops)
    }

    /// A free word that a branch at `from` reaches, well on its way.
    fn island(&mut self, from: Addr, forwards: bool, depth: u32) -> Option<Addr> {
        let at = |distance: i64| Addr(from.0.saturating_add_signed(distance));
        let window = if forwards { at(HOP / 4)..at(HOP + 4) } else { at(-HOP)..at(-HOP / 4) };
        if let Some(word) = self.room.take(4, window.clone(), !forwards) {
            return Some(word);
        }
        if self.spare.range(window.clone()).next().is_none()
            && depth < MAX_DEPTH
            && self.function.pin != Some(Pin::HoldsData)
        {
            self.evict(&window, forwards, depth)?;
        }
        let mut spare = self.spare.range(window);
        let word = *if forwards { spare.next_back() } else { spare.next() }?;
        self.spare.take(&word)
    }

    /// Moves a long instruction out of `window`, so that its other words can hold an island. It is
    /// the furthest on, since its own trampoline lies that way too.
    fn evict(&mut self, window: &Range<Addr>, forwards: bool, depth: u32) -> Option<()> {
        let function = self.function;
        let clamp =
            |address: Addr| (address - function.start).clamp(0, function.code.len() as i64) as u32 / 4;
        let words = clamp(window.start)..clamp(window.end.offset(-16));
        let mut candidates = words.map(|word| Offset(4 * word)).filter(|&at| {
            function.starts_instruction(at)
                && function.next(at) - at > 4
                && function.marks_in(at..at + 4).is_empty()
                && is_separable(function, at, self.families)
                && self.detours.trampoline(function.start + at).is_none()
        });
        let at = if forwards { candidates.next_back() } else { candidates.next() }?;
        self.detour(at, None, depth + 1)?;
        self.vacate(at);
        Some(())
    }
}
