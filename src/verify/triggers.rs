//! The instructions that A0 must not run, and the replacements that only change their fields.

use super::{lds, matrix};
use crate::address::Offset;
use crate::analysis::{Facts, Function, Mark};
use crate::isa::field::{global, hwreg, sop, tensor, vop3, vop3p};
use crate::isa::{Class, Format, Inst, Op, Sreg, Value, op, source};
use crate::{Families, Family};

/// What a scan must mark, besides matrix instructions, mode writes and the flat scratch base.
pub const TRIGGER_OPS: &[Op] = &{
    let mut ops = [op::S_CLAUSE; Op::COUNT];
    let mut index = 0;
    while index < Op::COUNT {
        if family_of(Op::from_index(index)).is_some() {
            ops[index] = Op::from_index(index);
        }
        index += 1;
    }
    ops
};

const MODE: u32 = 1;
/// The inline constant -3.
const CLUSTER_BARRIER: u32 = 195;
const SLEEP_FOREVER: u16 = 1 << 15;
/// What a scale prefix must hold in its unused source.
const PREFIX_SRC2: u32 = source::VGPR;

/// The family that some instructions with this opcode belong to, matrix instructions aside.
#[inline]
const fn family_of(op: Op) -> Option<Family> {
    Some(match op {
        op::S_CLAUSE => Family::Clause,
        op::DS_LOAD_ADDTID_B32 | op::DS_STORE_ADDTID_B32 => Family::DsAddtid,
        op::TENSOR_LOAD_TO_LDS => Family::TensorMulticast,
        op::S_ADD_PC_I64 => Family::AddPc,
        op::S_SETREG_B32 | op::S_SETREG_IMM32_B32 => Family::SetregMode,
        op::S_BARRIER_SIGNAL_ISFIRST => Family::BarrierIsfirst,
        op::S_MONITOR_SLEEP => Family::MonitorSleep,
        op::S_SETHALT => Family::Sethalt,
        op::V_CVT_PK_FP8_F32 | op::V_CVT_SR_FP8_F32 | op::V_CVT_F32_FP8 => Family::CvtE5m3,
        _ if lds::is_two_address(op) => Family::Ds2Addr,
        _ if without_multicast(op).is_some() => Family::ClusterLoad,
        _ if block16_select(op).is_some() => Family::CvtScaleBlock16,
        _ => return None,
    })
}

const fn without_multicast(op: Op) -> Option<Op> {
    Some(match op {
        op::CLUSTER_LOAD_B32 => op::GLOBAL_LOAD_B32,
        op::CLUSTER_LOAD_B64 => op::GLOBAL_LOAD_B64,
        op::CLUSTER_LOAD_B128 => op::GLOBAL_LOAD_B128,
        op::CLUSTER_LOAD_ASYNC_TO_LDS_B8 => op::GLOBAL_LOAD_ASYNC_TO_LDS_B8,
        op::CLUSTER_LOAD_ASYNC_TO_LDS_B32 => op::GLOBAL_LOAD_ASYNC_TO_LDS_B32,
        op::CLUSTER_LOAD_ASYNC_TO_LDS_B64 => op::GLOBAL_LOAD_ASYNC_TO_LDS_B64,
        op::CLUSTER_LOAD_ASYNC_TO_LDS_B128 => op::GLOBAL_LOAD_ASYNC_TO_LDS_B128,
        _ => return None,
    })
}

/// The bit of `scale_sel` that asks for blocks of 16.
const fn block16_select(op: Op) -> Option<u32> {
    match op {
        op::V_CVT_SCALE_PK8_F16_FP4
        | op::V_CVT_SCALE_PK8_BF16_FP4
        | op::V_CVT_SCALE_PK8_F32_FP4
        | op::V_CVT_SCALE_PK16_F16_FP6
        | op::V_CVT_SCALE_PK16_BF16_FP6
        | op::V_CVT_SCALE_PK16_F32_FP6
        | op::V_CVT_SCALE_PK16_F16_BF6
        | op::V_CVT_SCALE_PK16_BF16_BF6
        | op::V_CVT_SCALE_PK16_F32_BF6 => Some(4),
        op::V_CVT_SCALE_PK8_F16_FP8
        | op::V_CVT_SCALE_PK8_BF16_FP8
        | op::V_CVT_SCALE_PK8_F32_FP8
        | op::V_CVT_SCALE_PK8_F16_BF8
        | op::V_CVT_SCALE_PK8_BF16_BF8
        | op::V_CVT_SCALE_PK8_F32_BF8 => Some(8),
        _ => None,
    }
}

/// Whether the instruction at `mark` is marked only for the analyses, and is neither a trigger nor a branch.
#[inline]
pub fn is_inert(function: &Function, mark: &Mark) -> bool {
    mark.op == op::S_SET_VGPR_MSB
        || mark.op.class() == Class::Wmma && matrix::is_always_sound(function.word(mark.at))
}

/// The one of `families` that `inst` is a trigger of.
///
/// Every tensor load and MODE write counts; whether its context excuses it is the caller's to tell.
#[inline]
pub fn trigger(inst: &Inst, families: Families) -> Option<Family> {
    let enabled = |family: &Family| families.contains(*family);
    if inst.op().class() == Class::Wmma {
        let src2 = inst.is_prefixed() && inst.get(vop3p::SRC2.in_prefix()) != PREFIX_SRC2;
        let others = [(matrix::has_block16_scales(inst), Family::WmmaScale16), (src2, Family::Vop3px2Src2)];
        let others = others.into_iter().filter_map(|(applies, family)| applies.then_some(family));
        return matrix::missing_form(inst).into_iter().chain(others).find(enabled);
    }
    let by_opcode = family_of(inst.op()).filter(enabled).filter(|family| match family {
        Family::SetregMode => writes_mode(inst),
        Family::BarrierIsfirst => inst.get(sop::SSRC0) == CLUSTER_BARRIER,
        Family::MonitorSleep => inst.simm16() & SLEEP_FOREVER != 0,
        Family::CvtE5m3 => inst.format() == Format::Vop3 && inst.get(vop3::CLAMP) != 0,
        Family::CvtScaleBlock16 => {
            block16_select(inst.op()).is_some_and(|bit| inst.get(vop3::OPSEL) & bit != 0)
        }
        _ => true,
    });
    by_opcode.or_else(|| misreads_flat_scratch_base(inst).then_some(Family::FlatScratchBase).filter(enabled))
}

#[inline]
fn misreads_flat_scratch_base(inst: &Inst) -> bool {
    inst.names_flat_scratch_base()
        && inst.operands().filter(|operand| operand.dwords > 1).any(|operand| match operand.value {
            Value::Special(source::FLAT_SCRATCH_BASE_HI) => true,
            Value::Special(source::FLAT_SCRATCH_BASE_LO) => inst.op().class() != Class::Salu,
            _ => false,
        })
}

/// Whether the hardware register that an `s_getreg_b32` or `s_setreg*` names is MODE.
pub fn names_mode(inst: &Inst) -> bool {
    inst.get(hwreg::ID) == MODE
}

pub fn writes_mode(inst: &Inst) -> bool {
    matches!(inst.op(), op::S_SETREG_B32 | op::S_SETREG_IMM32_B32) && names_mode(inst)
}

/// The bits of [`mask_register`] that hold the multicast mask.
pub const MULTICAST_MASK: u32 = 0xffff;

pub fn mask_register(tensor_load: &Inst) -> Sreg {
    Sreg(tensor_load.get(tensor::GROUP1) as u8 & 0x7f)
}

/// The mask registers that the output has left cleared, each with the original's load that did so.
#[derive(Default)]
pub struct ClearedMasks(Vec<(Sreg, Offset)>);

impl ClearedMasks {
    pub fn note(&mut self, mask: Sreg, load: Offset) {
        self.forget(mask);
        self.0.push((mask, load));
    }

    pub fn forget(&mut self, mask: Sreg) {
        self.0.retain(|entry| entry.0 != mask);
    }

    /// Whether `mask` is zero at the load at `at`: still cleared, or so in the original already.
    pub fn is_zero(&self, facts: &Facts, mask: Sreg, at: Offset) -> bool {
        let is_kept_since = |load: Offset| {
            let function = facts.function;
            load < at && function.is_straight(load, at) && !function.writes(load..at, mask)
        };
        self.0.iter().any(|&(register, load)| register == mask && is_kept_since(load))
            || facts.constant(mask, at).masked(MULTICAST_MASK) == Some(0)
    }
}

/// Whether `new` is `old` with only such fields changed as a family may change.
pub fn is_variant(old: &Inst, new: &Inst) -> bool {
    match old.op() {
        op::S_MONITOR_SLEEP => old.simm16() & SLEEP_FOREVER != 0 && new.op() == old.op(),
        op::S_BARRIER_SIGNAL_ISFIRST => {
            old.get(sop::SSRC0) == CLUSTER_BARRIER && *new == old.with_op(op::S_BARRIER_SIGNAL)
        }
        op if op.class() == Class::Wmma && op == new.op() => {
            let fixed = |inst: Inst| match inst.is_prefixed() {
                true => inst.with(vop3p::SRC2.in_prefix(), PREFIX_SRC2),
                false => inst,
            };
            [*old, matrix::without_reuse(old)].map(fixed).contains(&fixed(*new))
        }
        op => without_multicast(op).is_some_and(|global| {
            let scope = new.get(global::SCOPE).max(old.get(global::SCOPE));
            *new == old.with_op(global).with(global::SCOPE, scope)
        }),
    }
}
