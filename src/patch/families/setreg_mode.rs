//! `setreg-mode`: on A0 a write to MODE is not ordered against earlier instructions.
//!
//! Trigger: `s_setreg*` to MODE without two `v_nop` directly before it. The missing ones are added.

use super::Rule;
use crate::Family;
use crate::analysis::HwReg;
use crate::isa::{asm, op};
use crate::patch::site::Site;

const NOPS: usize = 2;

pub const RULE: Rule = Rule {
    family: Family::SetregMode,
    ops: &[op::S_SETREG_B32, op::S_SETREG_IMM32_B32],
    applies: |site| HwReg(site.inst.simm16()).is_mode() && nops_before(site) < NOPS,
    rewrite: |site| {
        // A branch to a trampoline would come between an existing one and the rest.
        let present = if site.may_be_pinned() { 0 } else { nops_before(site) };
        (present..NOPS).for_each(|_| site.emit(asm::v_nop()));
        site.keep_original();
        Ok(())
    },
};

fn nops_before(site: &Site) -> usize {
    site.function().leading_to(site.at).take(NOPS).take_while(|(_, inst)| inst.op() == op::V_NOP).count()
}
