//! What the instructions just before an indirect jump say of its target.

use super::Builder;
use crate::address::{Addr, Offset};
use crate::analysis::{Control, Function};
use crate::isa::{Class, Inst, Operand, ScalarSet, Slot, Sreg, Value, op};

/// How many instructions before a jump are searched for what made its target.
const LOOK_BACK: usize = 24;
/// The same, across labels and copies.
const LONG_LOOK_BACK: usize = 128;

/// The builder that makes the target of the jump at `at` by adding constants in the straight code
/// before it, and that target. A call within the function does not count: its return needs following.
pub(super) fn built_on_the_spot(
    function: &Function,
    builders: &[Builder],
    at: Offset,
) -> Option<(usize, Addr)> {
    let index = builders.partition_point(|builder| builder.at < at).checked_sub(1)?;
    let (Builder { at: start, pair, .. }, jump) = (builders[index], function.inst(at));
    if jump.scalar(Slot::Src0) != Some(pair)
        || (at - start) as usize > 8 * LOOK_BACK
        || function.has_label_within(start, at)
    {
        return None;
    }
    let (mut target, mut low_addend) = (function.start + start + Offset(4), None);
    for (_, inst) in function.instructions(start + 4..at) {
        let addend = |register| {
            let mut values = inst.operands().map(|operand| operand.value);
            match [values.next()?, values.next()?, values.next()?] {
                [Value::Scalar(result), Value::Scalar(source), Value::Constant(addend)]
                    if [result, source] == [register; 2] =>
                {
                    Some(addend as i64)
                }
                _ => None,
            }
        };
        match (inst.op(), low_addend.take()) {
            (op::S_ADD_NC_U64, None) => target = target.offset(addend(pair)?),
            (op::S_SUB_NC_U64, None) => target = target.offset(addend(pair)?.wrapping_neg()),
            (op::S_ADD_CO_U32, None) => low_addend = Some(addend(pair)?),
            (op::S_ADD_CO_CI_U32, Some(low)) => target = target.offset(addend(pair + 1)? << 32 | low),
            (op, None) if Control::of(op).is_none() && !names(&inst, pair) => {}
            _ => return None,
        }
    }
    let is_sound = match function.offset_of(target) {
        Some(label) => jump.op() == op::S_SET_PC_I64 && function.starts_instruction(label),
        None => true,
    };
    (is_sound && low_addend.is_none()).then_some((index, target))
}

fn names(inst: &Inst, pair: Sreg) -> bool {
    inst.scalar_effects().named().intersects(ScalarSet::range(pair, 2))
}

/// Whether scalar arithmetic close by last wrote the target of the jump at `at`.
pub(super) fn is_computed(function: &Function, at: Offset) -> bool {
    let Some(pair) = function.inst(at).scalar(Slot::Src0) else { return false };
    let mut earlier = function.leading_to(at).take(LOOK_BACK).map(|(_, inst)| inst);
    earlier.find(|inst| inst.scalar_effects().writes.intersects(ScalarSet::range(pair, 2))).is_some_and(
        |maker| {
            maker.op().class() == Class::Salu
                && !matches!(
                    maker.op(),
                    op::S_MOV_B32 | op::S_MOV_B64 | op::S_CSELECT_B32 | op::S_CSELECT_B64
                )
        },
    )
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
