//! `ds-drain`: by the ISA guide a split DS operation needs no extra wait, but a drain after it is
//! the only form known to have run on A0.
//!
//! Trigger: the last split in a run of DS operations. `s_wait_dscnt 0` follows it, unless the run
//! ends in such a wait anyway.

use super::ds_2addr;
use crate::Family;
use crate::isa::{Class, Inst, asm, op};
use crate::patch::site::Site;

/// The DScnt field of the waits that have one.
const DSCNT: u16 = 0x3f;
/// How far ahead a later drain is looked for.
const RUN_LIMIT: usize = 16;

pub(super) fn after_split(site: &mut Site) {
    if !site.is_enabled(Family::DsDrain) {
        return;
    }
    let function = site.function();
    let following = function.instructions(site.at + site.inst.size()..function.size()).map(|(_, inst)| inst);
    let is_in_run = |inst: &Inst| inst.op().class() == Class::Ds && !ds_2addr::OPS.contains(&inst.op());
    let is_drained =
        following.take(RUN_LIMIT).find(|inst| !is_in_run(inst)).is_some_and(|end| match end.op() {
            op::S_WAIT_DSCNT | op::S_WAIT_LOADCNT_DSCNT | op::S_WAIT_STORECNT_DSCNT => {
                end.simm16() & DSCNT == 0
            }
            op => op.class() == Class::Ds,
        });
    if !is_drained {
        site.emit(asm::s_wait_dscnt(0));
        site.credit(Family::DsDrain);
    }
}
