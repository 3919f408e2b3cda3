//! What the instructions just before an indirect jump say of its target.

use super::scalar;
use crate::address::Offset;
use crate::analysis::{Control, Function};
use crate::isa::{Class, Inst, Operand, ScalarSet, Slot, Value, op};

/// How many instructions before a jump are searched for what made its target.
const LOOK_BACK: usize = 24;
/// The same, across labels and copies.
const LONG_LOOK_BACK: usize = 128;

/// The instruction that last wrote the target of the jump at `at`, if it is close by.
pub(super) fn maker(function: &Function, at: Offset) -> Option<(Offset, Inst)> {
    let pair = ScalarSet::range(scalar(&function.inst(at), Slot::Src0)?, 2);
    function.leading_to(at).take(LOOK_BACK).find(|(_, inst)| inst.scalar_effects().writes.intersects(pair))
}

pub(super) fn is_arithmetic(inst: &Inst) -> bool {
    inst.op().class() == Class::Salu
        && !matches!(inst.op(), op::S_MOV_B32 | op::S_MOV_B64 | op::S_CSELECT_B32 | op::S_CSELECT_B64)
}

/// Whether, on the path that falls into the jump at `at`, its target is the sum of two registers.
/// That is how a table of distances is used whose own address was loaded, as a relative vtable's is.
pub(super) fn is_sum(function: &Function, at: Offset) -> bool {
    let register = |operand: Operand| match operand.value {
        Value::Scalar(register) => Some(u16::from(register.0)),
        Value::Vgpr { index, .. } => Some(256 + u16::from(index)),
        _ => None,
    };
    let source = |inst: &Inst, slot| register(inst.operand(slot)?);
    let mut wanted = source(&function.inst(at), Slot::Src0);
    let before = std::iter::successors(function.previous(at), |&at| function.previous(at));
    for inst in before.take(LONG_LOOK_BACK).map(|at| function.inst(at)) {
        let Some(low) = wanted else { break };
        let other_banks = low >= 256 && inst.op() == op::S_SET_VGPR_MSB;
        if other_banks || Control::of(inst.op()).is_some_and(|control| control != Control::Conditional) {
            break;
        }
        let covers = |operand: Operand| {
            register(operand).is_some_and(|first| (first..first + u16::from(operand.dwords)).contains(&low))
        };
        if !inst.operands().filter(|operand| operand.access.writes()).any(covers) {
            continue;
        }
        wanted = match inst.op() {
            op::S_MOV_B32 | op::S_MOV_B64 | op::V_MOV_B32 | op::V_MOV_B64 | op::V_READFIRSTLANE_B32 => {
                source(&inst, Slot::Src0)
            }
            op::S_ADD_NC_U64 | op::S_ADD_CO_U32 | op::V_ADD_NC_U64 | op::V_ADD_CO_U32 => {
                return source(&inst, Slot::Src0).and(source(&inst, Slot::Src1)).is_some();
            }
            _ => None,
        };
    }
    false
}
