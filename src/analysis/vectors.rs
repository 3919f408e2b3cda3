//! Which physical VGPRs a function names, and which are live.

use smallvec::SmallVec;

use super::{BlockId, Facts, Modes};
use crate::address::Offset;
use crate::isa::{Class, Inst, VgprSet};

pub struct NamedVgprs {
    pub all: VgprSet,
    /// Those that a memory access may still be reading or filling, wherever it is.
    pub in_memory_accesses: VgprSet,
}

impl NamedVgprs {
    pub(super) fn new(facts: &Facts) -> Self {
        let mut named = Self { all: VgprSet::EMPTY, in_memory_accesses: VgprSet::EMPTY };
        for (_, inst, modes) in facts.walk(Offset(0)..facts.function.size()) {
            let in_memory = matches!(inst.op().class(), Class::Ds | Class::Vmem | Class::Unknown);
            let set = if in_memory { &mut named.in_memory_accesses } else { &mut named.all };
            if inst.may_touch_any_vgpr() {
                *set = VgprSet::ALL;
            }
            inst.for_each_tuple(|tuple| {
                modes.banks.starts(&tuple).for_each(|first| set.insert(first, tuple.dwords))
            });
        }
        named.all |= &named.in_memory_accesses;
        named
    }
}

/// The VGPRs whose value may still be read.
///
/// A write leaves the lanes that EXEC disables alone, so those are tracked apart: a register can be
/// dead in the active lanes and live in the others.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LiveVgprs {
    pub active_lanes: VgprSet,
    pub inactive_lanes: VgprSet,
}

pub(super) struct VectorLiveness {
    at_block_ends: Vec<LiveVgprs>,
}

impl VectorLiveness {
    pub fn new(facts: &Facts) -> Self {
        let graph = facts.graph();
        let join = |old: &mut LiveVgprs, new: &LiveVgprs| {
            let before = old.clone();
            old.active_lanes |= &new.active_lanes;
            old.inactive_lanes |= &new.inactive_lanes;
            *old != before
        };
        Self {
            at_block_ends: graph.backward(|id, live| run_back(facts, id, graph[id].range.start, live), join),
        }
    }

    /// What is live before the instructions of `block` from `at` on.
    pub fn at(&self, facts: &Facts, block: BlockId, at: Offset) -> LiveVgprs {
        let mut live = self.at_block_ends[block.index()].clone();
        run_back(facts, block, at, &mut live);
        live
    }
}

fn run_back(facts: &Facts, block: BlockId, to: Offset, live: &mut LiveVgprs) {
    let block = &facts.graph()[block];
    if block.leaves {
        *live = LiveVgprs { active_lanes: VgprSet::ALL, inactive_lanes: VgprSet::ALL };
    }
    for (at, inst, modes) in facts.walk(to..block.range.end).collect::<Vec<_>>().iter().rev() {
        if inst.writes_exec() {
            // Any lane may change sides, but with all of them on there are no inactive ones.
            let next = *at + inst.size();
            if next >= block.range.end || !facts.exec_is_full(next) {
                live.active_lanes |= &live.inactive_lanes;
            }
            live.inactive_lanes = live.active_lanes;
        }
        step_back(inst, modes, live);
    }
}

fn step_back(inst: &Inst, modes: &Modes, live: &mut LiveVgprs) {
    if inst.may_touch_any_vgpr() {
        return *live = LiveVgprs { active_lanes: VgprSet::ALL, inactive_lanes: VgprSet::ALL };
    }
    let (is_matrix, other_lanes) = (inst.op().class() == Class::Wmma, inst.is_cross_lane());
    let mut read = SmallVec::<[_; 8]>::new();
    inst.for_each_tuple(|tuple| {
        let mut candidates = modes.banks.starts(&tuple);
        if tuple.access.reads() {
            read.push(tuple);
        } else if let (Some(first), None) = (candidates.next(), candidates.next()) {
            live.active_lanes.remove(first, tuple.dwords);
            if is_matrix {
                live.inactive_lanes.remove(first, tuple.dwords);
            }
        }
    });
    for tuple in &read {
        for first in modes.banks.starts(tuple) {
            live.active_lanes.insert(first, tuple.dwords);
            if other_lanes {
                live.inactive_lanes.insert(first, tuple.dwords);
            }
        }
    }
}
