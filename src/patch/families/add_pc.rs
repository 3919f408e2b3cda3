//! `add-pc`: `s_add_pc_i64` corrupts wave state on A0.
//!
//! Trigger: any `s_add_pc_i64`. It encodes an address, so the layout turns it into `s_branch`; this
//! rule only records the site.

use super::Rule;
use crate::Family;
use crate::isa::{Slot, Value, op};

pub const RULE: Rule = Rule {
    family: Family::AddPc,
    ops: &[op::S_ADD_PC_I64],
    applies: |_| true,
    rewrite: |site| match site.inst.operand(Slot::Src0).map(|distance| distance.value) {
        Some(Value::Constant(_)) => {
            site.keep_original();
            Ok(())
        }
        _ => Err("its distance is in registers, so no branch can stand in for it"),
    },
};
