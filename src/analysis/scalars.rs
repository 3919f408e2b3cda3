//! Which scalar registers each instruction touches, and which are live.

use std::cell::OnceCell;
use std::ops::Range;

use super::{BlockId, Facts, Function};
use crate::address::Offset;
use crate::isa::field::{sop, tensor};
use crate::isa::{Class, Inst, ScalarEffects, ScalarSet, Sreg, op};

const EXEC: ScalarSet = ScalarSet::range(Sreg::EXEC_LO, 2);

/// An instruction that may touch a scalar register, other than by reading EXEC.
pub(super) struct ScalarUse {
    pub at: Offset,
    pub inst: Inst,
    pub reads: ScalarSet,
    pub writes: ScalarSet,
}

/// The scalar side of a function, decoded once for all analyses.
pub(super) struct ScalarUses {
    uses: Vec<ScalarUse>,
    /// Where each block's uses start, and the last block's end.
    by_block: Vec<u32>,
    in_memory_accesses: OnceCell<ScalarSet>,
}

impl ScalarUses {
    pub fn new(facts: &Facts) -> Self {
        let (function, mut offsets, mut by_block) = (facts.function, Vec::new(), vec![0]);
        for block in &facts.graph().blocks {
            offsets.extend(function.scalar_offsets(block.range.clone()));
            by_block.push(offsets.len() as u32);
        }
        let decode = |at| {
            let inst = function.inst_inline(at);
            let ScalarEffects { reads, writes } = inst.scalar_effects_inline();
            ScalarUse { at, inst, reads, writes }
        };
        let uses = offsets.into_iter().map(decode).collect();
        Self { uses, by_block, in_memory_accesses: OnceCell::new() }
    }

    pub fn in_memory_accesses(&self) -> ScalarSet {
        let is_access = |ScalarUse { inst, .. }: &&ScalarUse| {
            matches!(inst.op().class(), Class::Smem | Class::Vmem | Class::Unknown)
                || matches!(
                    inst.op(),
                    op::S_SENDMSG_RTN_B32 | op::S_SENDMSG_RTN_B64 | op::S_GET_BARRIER_STATE
                )
        };
        *self.in_memory_accesses.get_or_init(|| {
            self.uses
                .iter()
                .filter(is_access)
                .fold(ScalarSet::EMPTY, |all, used| all | used.reads | used.writes)
        })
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
    let effects =
        function.scalar_offsets(Offset(0)..function.size()).map(|at| function.inst(at).scalar_effects());
    effects.fold(EXEC, |named, effects| named | effects.named())
}

/// The register whose low half `inst` uses only as a multicast mask, or carries over into the same
/// bits of the same register, or ignores. Carrying never inverts: a mask that is known to end up
/// zero must also do so after it was cleared.
#[inline(always)]
fn blind_to(inst: &Inst) -> Option<Sreg> {
    let register = |field| Sreg(inst.get(field) as u8);
    match inst.op() {
        op::TENSOR_LOAD_TO_LDS => {
            Some(register(tensor::GROUP1)).filter(|&mask| inst.operands_naming(mask) == 1)
        }
        op::S_CSELECT_B32 | op::S_AND_B32 | op::S_OR_B32 | op::S_PACK_HH_B32_B16 => {
            Some(register(sop::SDST)).filter(|result| [sop::SSRC0, sop::SSRC1].map(register).contains(result))
        }
        op::S_BITSET0_B32 | op::S_BITSET1_B32 => {
            Some(register(sop::SDST)).filter(|&result| register(sop::SSRC0) != result)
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
    for ScalarUse { inst, reads, writes, .. } in
        facts.scalar_uses().of(block).iter().rev().take_while(|u| u.at >= to)
    {
        // A bitwise operation shows the low half in SCC.
        let shows = (*writes & live.registers).contains(Sreg::SCC);
        let unseen = blind_to(inst).filter(|&register| !shows && register != Sreg::NULL);
        let unseen = unseen.map_or(ScalarSet::EMPTY, |register| ScalarSet::range(register, 1));
        live.registers = (live.registers - *writes) | *reads;
        live.low_halves = (live.low_halves - (*writes - unseen)) | (*reads - unseen);
    }
}
