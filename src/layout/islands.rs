//! Relaxation: a branch that no longer reaches its target hops there through `s_branch` islands,
//! which need no register.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;

use super::body::{Body, Gap, GapKind};
use super::encode::{BRANCH_REACH, reaches};
use crate::address::Offset;
use crate::analysis::{self, Control, EntryKind, Function, Mark};
use crate::code_object::CodeObject;
use crate::isa::op;
use crate::patch::Edits;
use crate::{Error, Families, Family};

/// A hop leaves this much of its reach unused, so that later islands rarely break it.
const MARGIN: i64 = 16 << 10;
const SHORTEST_HOP: i64 = 16 << 10;
const MAX_POOL_ISLANDS: usize = 1024;
const MAX_ROUNDS: usize = 64;
/// The most bytes that a clause spans.
const CLAUSE_SPAN: u32 = 64 * 16;

/// Islands that lie together, before one instruction.
#[derive(Default)]
pub struct Pool {
    /// Whether execution can fall into it, so that it starts with a branch to its end.
    pub is_stepped_over: bool,
    pub islands: Vec<Hop>,
}

/// A branch on the way to `target`.
#[derive(Clone, Copy)]
pub struct Hop {
    pub target: Offset,
    /// The pool and the island in it that it goes to, unless it reaches the target.
    pub via: Option<(Offset, u32)>,
}

impl Pool {
    pub fn size(&self) -> u32 {
        4 * (self.islands.len() as u32 + u32::from(self.is_stepped_over))
    }
}

#[derive(Default)]
pub struct Islands {
    pub pools: BTreeMap<Offset, Pool>,
    /// The function's own branches that need them.
    pub branches: HashMap<Offset, Hop>,
}

impl Islands {
    pub fn jumps(&self) -> usize {
        self.pools.values().map(|pool| pool.size() as usize / 4).sum()
    }

    /// Where an island lies, given where instructions do.
    pub fn position(&self, (pool, island): (Offset, u32), offset: impl Fn(Offset) -> Offset) -> i64 {
        i64::from(offset(pool).0) - 4 * (self.pools[&pool].islands.len() as i64 - i64::from(island))
    }

    /// Where `hop` must lead.
    pub fn destination(&self, hop: Hop, offset: impl Fn(Offset) -> Offset) -> i64 {
        hop.via.map_or_else(|| offset(hop.target).0.into(), |island| self.position(island, &offset))
    }
}

/// The branches that the output encodes in 16 bits, each with its target in the function.
fn short_branches(function: &Function, families: Families) -> impl Iterator<Item = (Mark, Offset)> {
    let is_short = move |mark: &&Mark| mark.op != op::S_ADD_PC_I64 || families.contains(Family::AddPc);
    function
        .marks
        .iter()
        .filter(is_short)
        .filter_map(|&mark| Some((mark, function.offset_of(function.branch_target(mark)?)?)))
}

/// Whether an `s_add_pc_i64` needs islands even if nothing else grows.
pub fn has_far_jump(function: &Function, families: Families) -> bool {
    let is_far = |mark: &Mark| {
        function.branch_target(*mark).is_some_and(|target| !reaches(target - (function.start + mark.at)))
    };
    families.contains(Family::AddPc)
        && function.marks.iter().filter(|mark| mark.op == op::S_ADD_PC_I64).any(is_far)
}

/// Adds islands to `body` until every branch reaches.
pub fn relax(
    object: &CodeObject,
    function: &Function,
    edits: &Edits,
    families: Families,
    body: &mut Body,
) -> Result<(), Error> {
    if i64::from(body.size.0) < BRANCH_REACH {
        return Ok(());
    }
    let mut islands = Islands::default();
    for _ in 0..MAX_ROUNDS {
        // Each hop that falls short: the branch or island that makes it, and where that lies.
        let offset = |at| body.offset(at);
        let own = short_branches(function, families).map(|(mark, target)| {
            let hop = islands.branches.get(&mark.at).copied().unwrap_or(Hop { target, via: None });
            (Source::Branch(mark.at), i64::from(offset(mark.at + 1).0) - 1, hop)
        });
        let added = islands
            .pools
            .iter()
            .flat_map(|(&at, pool)| pool.islands.iter().zip(0..).map(move |(&hop, index)| (at, index, hop)));
        let added = added
            .map(|(at, index, hop)| (Source::Island(at, index), islands.position((at, index), offset), hop));
        let broken: Vec<_> = own
            .chain(added)
            .filter(|&(_, from, hop)| !reaches(islands.destination(hop, offset) - from))
            .collect();
        if broken.is_empty() {
            body.islands = (!islands.pools.is_empty()).then(|| Box::new(islands));
            return Ok(());
        }

        let mut router = Router { function, body, families, islands: &mut islands };
        for (source, from, Hop { target, .. }) in broken {
            router.route(source, from, target).ok_or_else(|| no_room(object, function, target))?;
        }
        body.gaps.retain(|gap| gap.kind != GapKind::Islands);
        body.gaps.extend(islands.pools.iter().map(|(&at, pool)| Gap {
            at,
            kind: GapKind::Islands,
            size: pool.size(),
        }));
        body.measure(object, function, edits)?;
    }
    Err(no_room(object, function, Offset(0)))
}

fn no_room(object: &CodeObject, function: &Function, target: Offset) -> Error {
    analysis::refusal(
        object,
        function.start + target,
        None,
        "no chain of branches to it fits into its function",
    )
}

#[derive(Clone, Copy)]
enum Source {
    Branch(Offset),
    Island(Offset, u32),
}

struct Router<'r, 'a> {
    function: &'r Function<'a>,
    body: &'r Body,
    families: Families,
    islands: &'r mut Islands,
}

impl Router<'_, '_> {
    /// Leads `source`, which lies at `from`, to `target`.
    fn route(&mut self, mut source: Source, mut from: i64, target: Offset) -> Option<()> {
        let goal = i64::from(self.body.offset(target).0);
        loop {
            let (near, far) = (
                from + SHORTEST_HOP * (goal - from).signum(),
                from + (BRANCH_REACH - MARGIN) * (goal - from).signum(),
            );
            let is_last = (goal - from).abs() <= BRANCH_REACH - MARGIN;
            let at = if is_last {
                None
            } else {
                Some(self.pool(self.old(near.min(far))..self.old(near.max(far)), goal > from)?)
            };
            let mut is_new = false;
            let via = at.map(|at| {
                let islands = &mut self.islands.pools.get_mut(&at).expect("it was just chosen").islands;
                let index = islands.iter().position(|island| island.target == target).unwrap_or_else(|| {
                    is_new = true;
                    islands.push(Hop { target, via: None });
                    islands.len() - 1
                });
                (at, index as u32)
            });
            match source {
                Source::Branch(at) => drop(self.islands.branches.insert(at, Hop { target, via })),
                Source::Island(at, index) => {
                    self.islands.pools.get_mut(&at)?.islands[index as usize].via = via
                }
            }
            let Some((at, index)) = via.filter(|_| is_new) else { return Some(()) };
            (source, from) = (Source::Island(at, index), self.body.offset(at).0.into());
        }
    }

    /// The first old offset that lies at or beyond `position` in the body.
    fn old(&self, position: i64) -> Offset {
        let (mut low, mut high) = (0, self.function.size().0 / 4);
        while low < high {
            let middle = low.midpoint(high);
            if i64::from(self.body.offset(Offset(4 * middle)).0) < position {
                low = middle + 1
            } else {
                high = middle
            }
        }
        Offset(4 * low)
    }

    /// A pool with room in `window`, the furthest on. A new one goes where nothing falls into it, if possible.
    fn pool(&mut self, window: Range<Offset>, forwards: bool) -> Option<Offset> {
        fn furthest(mut places: impl DoubleEndedIterator<Item = Offset>, forwards: bool) -> Option<Offset> {
            if forwards { places.next_back() } else { places.next() }
        }
        let pools = &self.islands.pools;
        let with_room = pools.range(window.clone()).filter(|(_, pool)| pool.islands.len() < MAX_POOL_ISLANDS);
        if let Some(at) = furthest(with_room.map(|(&at, _)| at), forwards) {
            return Some(at);
        }
        let is_free = |at: &Offset| window.contains(at) && !pools.contains_key(at) && self.can_split_at(*at);
        let ends = self
            .function
            .marks_in(window.clone())
            .iter()
            .filter(|mark| Control::of(mark.op).is_some_and(|c| !c.continues()));
        let behind_a_jump = furthest(ends.map(|mark| self.function.next(mark.at)).filter(is_free), forwards);
        let anywhere = || {
            furthest(
                (window.start.0 / 4..window.end.0 / 4).map(|word| Offset(4 * word)).filter(is_free),
                forwards,
            )
        };
        let at = behind_a_jump.or_else(anywhere)?;
        self.islands.pools.insert(at, Pool { is_stepped_over: behind_a_jump.is_none(), islands: Vec::new() });
        Some(at)
    }

    fn can_split_at(&self, at: Offset) -> bool {
        let function = self.function;
        let entries = &function.entries[function.entries.partition_point(|entry| entry.at < at)..];
        let is_in_padding = entries
            .iter()
            .take_while(|entry| entry.at - at <= 256)
            .any(|entry| entry.kind != EntryKind::Callable);
        function.starts_instruction(at) && !is_in_padding && is_separable(function, at, self.families)
    }
}

/// Whether a branch may come between the instruction at `at` and the one before it.
pub fn is_separable(function: &Function, at: Offset, families: Families) -> bool {
    let before = |bytes| Offset(at.0.saturating_sub(bytes));
    let in_clause = || function.marks_in(before(CLAUSE_SPAN)..at).iter().any(|mark| mark.op == op::S_CLAUSE);
    let in_builder = function.marks_in(before(4)..at).iter().any(|mark| mark.op == op::S_GET_PC_I64);
    let before_mode_write = function
        .marks_in(at..at + 12)
        .iter()
        .any(|mark| matches!(mark.op, op::S_SETREG_B32 | op::S_SETREG_IMM32_B32));
    !in_builder && !before_mode_write && (families.contains(Family::Clause) || !in_clause())
}
