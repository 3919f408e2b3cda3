//! Which scalar registers each instruction touches, and which are live.

use std::ops::Range;

use super::{BlockId, Facts, Function};
use crate::address::Offset;
use crate::isa::{Class, Inst, ScalarSet, Slot, Sreg, field, op};

const EXEC: ScalarSet = ScalarSet::range(Sreg::EXEC_LO, 2);

/// An instruction that touches a scalar register, other than by reading EXEC.
pub(super) struct ScalarUse {
    pub at: Offset,
    pub reads: ScalarSet,
    pub writes: ScalarSet,
    /// A register that it reads without looking at the low half.
    blind_to: Sreg,
}

/// The scalar side of a function, decoded once for all analyses.
pub(super) struct ScalarUses {
    uses: Vec<ScalarUse>,
    /// Where each block's uses start, and the last block's end.
    by_block: Vec<u32>,
    pub in_memory_accesses: ScalarSet,
}

impl ScalarUses {
    pub fn new(facts: &Facts) -> Self {
        let uses = Vec::with_capacity(facts.function.code.len() / 24);
        let mut all = Self { uses, by_block: vec![0], in_memory_accesses: ScalarSet::EMPTY };
        for block in &facts.graph().blocks {
            for (at, inst) in facts.function.instructions(block.range.clone()) {
                if inst.is_plainly_vector() {
                    continue;
                }
                let effects = inst.scalar_effects();
                let (reads, writes) = (effects.reads - EXEC, effects.writes);
                if (reads | writes).is_empty() {
                    continue;
                }
                if matches!(inst.op().class(), Class::Smem | Class::Vmem | Class::Unknown)
                    || matches!(
                        inst.op(),
                        op::S_SENDMSG_RTN_B32 | op::S_SENDMSG_RTN_B64 | op::S_GET_BARRIER_STATE
                    )
                {
                    all.in_memory_accesses |= reads | writes;
                }
                all.uses.push(ScalarUse {
                    at,
                    reads,
                    writes,
                    blind_to: blind_to(&inst).unwrap_or(Sreg::NULL),
                });
            }
            all.by_block.push(all.uses.len() as u32);
        }
        all
    }

    pub fn of(&self, block: BlockId) -> &[ScalarUse] {
        let Range { start, end } = self.by_block[block.index()]..self.by_block[block.index() + 1];
        &self.uses[start as usize..end as usize]
    }
}

/// All that `function` reads or writes. Its `uses` take much memory, so they serve only if at hand.
pub(super) fn named(function: &Function, uses: Option<&ScalarUses>) -> ScalarSet {
    if let Some(all) = uses {
        return all.uses.iter().fold(EXEC, |named, used| named | used.reads | used.writes);
    }
    let effects = function.instructions(Offset(0)..function.size()).map(|(_, inst)| inst.scalar_effects());
    effects.fold(EXEC, |named, effects| named | effects.reads | effects.writes)
}

/// The register whose low half `inst` uses only as a multicast mask, or carries over into the same
/// bits of the same register, or ignores. Carrying never inverts: a mask that is known to end up
/// zero must also do so after it was cleared.
fn blind_to(inst: &Inst) -> Option<Sreg> {
    let scalar = |slot| inst.scalar(slot);
    match inst.op() {
        op::TENSOR_LOAD_TO_LDS => {
            let mask = Sreg(inst.get(field::tensor::GROUP1) as u8);
            (inst.operands_naming(mask) == 1).then_some(mask)
        }
        op::S_CSELECT_B32 | op::S_AND_B32 | op::S_OR_B32 | op::S_PACK_HH_B32_B16 => {
            scalar(Slot::Dst).filter(|&result| [Slot::Src0, Slot::Src1].map(scalar).contains(&Some(result)))
        }
        op::S_BITSET0_B32 | op::S_BITSET1_B32 => {
            scalar(Slot::Dst).filter(|&result| scalar(Slot::Src0) != Some(result))
        }
        _ => None,
    }
}

/// The scalar registers, SCC among them, whose value may still be read. EXEC always is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LiveScalars {
    pub registers: ScalarSet,
    /// Those whose low half matters as something other than the multicast mask of a tensor load.
    pub low_halves: ScalarSet,
}

pub(super) struct ScalarLiveness {
    at_block_ends: Vec<LiveScalars>,
}

impl ScalarLiveness {
    pub fn new(facts: &Facts) -> Self {
        let join = |old: &mut LiveScalars, new: &LiveScalars| {
            let (registers, low_halves) = (old.registers | new.registers, old.low_halves | new.low_halves);
            std::mem::replace(old, LiveScalars { registers, low_halves }) != *old
        };
        Self { at_block_ends: facts.graph().backward(|id, live| step_back(facts, id, Offset(0), live), join) }
    }

    /// What is live before the instructions of `block` from `at` on.
    pub fn at(&self, facts: &Facts, block: BlockId, at: Offset) -> LiveScalars {
        let mut live = self.at_block_ends[block.index()];
        step_back(facts, block, at, &mut live);
        LiveScalars { registers: live.registers | EXEC, low_halves: live.low_halves | EXEC }
    }
}

fn step_back(facts: &Facts, block: BlockId, to: Offset, live: &mut LiveScalars) {
    // Callers and callees may keep anything anywhere: compilers allocate registers across calls.
    if facts.graph()[block].leaves {
        *live = LiveScalars { registers: ScalarSet::ALL, low_halves: ScalarSet::ALL };
    }
    for ScalarUse { reads, writes, blind_to, .. } in
        facts.scalar_uses().of(block).iter().rev().take_while(|u| u.at >= to)
    {
        // A bitwise operation shows the low half in SCC.
        let shows = (*writes & live.registers).contains(Sreg::SCC);
        let unseen =
            if shows || *blind_to == Sreg::NULL { ScalarSet::EMPTY } else { ScalarSet::range(*blind_to, 1) };
        live.registers = (live.registers - *writes) | *reads;
        live.low_halves = (live.low_halves - (*writes - unseen)) | (*reads - unseen);
    }
}
