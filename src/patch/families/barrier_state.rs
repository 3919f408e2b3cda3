//! `barrier-state`: on A0 `s_get_barrier_state` omits a count for two of the fixed barriers. Which
//! two, and which count, is not published.
//!
//! Trigger: that instruction with a negative id. It is kept, and the user is warned.

use super::Rule;
use crate::Family;
use crate::isa::{Slot, Value, op};

pub const RULE: Rule = Rule {
    family: Family::BarrierState,
    ops: &[op::S_GET_BARRIER_STATE],
    applies: |site| {
        site.inst
            .operand(Slot::Src0)
            .is_some_and(|id| matches!(id.value, Value::Constant(id) if (id as i32) < 0))
    },
    rewrite: |site| {
        site.warn("`s_get_barrier_state` of a fixed barrier may lack a count on A0");
        Ok(())
    },
};
