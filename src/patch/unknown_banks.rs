//! Sites that paths reach with different VGPR banks.
//!
//! Often one sequence is right for all of them. Otherwise the code reads the banks from MODE and
//! runs a sequence for each possibility, with no lane active for those that do not apply.

use super::families::Rule;
use super::site::{Reason, Site};
use crate::analysis::{BankSet, HwReg};
use crate::isa::{self, Banks, Class, Role, Sreg, Value, asm};

/// A MODE write takes the banks from bits 19:12 of its source, so the saved field starts at bit 0.
const SAVED_MODE: HwReg = HwReg::mode(0, 20);

pub(super) fn rewrite(site: &mut Site, rule: &Rule) -> Result<(), Reason> {
    let (modes, start) = (site.modes(), site.plan.edits.position());
    let (mut sequences, mut switches) = (Vec::new(), false);
    for banks in possibilities(modes.banks, &Role::ALL) {
        site.assume_banks(modes, banks);
        site.run(rule)?;
        switches |= site.vector.as_ref().is_some_and(|state| state.switched);
        sequences.push(site.plan.edits.take_from(start));
    }
    sequences.dedup();
    if sequences.len() == 1 && !switches {
        return site.run(rule);
    }
    let ignores_exec = |inst: isa::Inst| {
        inst.op().class() == Class::Wmma || inst.scalar_effects().writes.contains(Sreg::EXEC_LO)
    };
    if sequences.iter().flat_map(|code| isa::instructions(code)).flat_map(|(_, inst)| inst).any(ignores_exec)
    {
        return Err("paths reach it with different VGPR banks, and its replacement depends on them");
    }
    dispatch(site, rule)
}

fn dispatch(site: &mut Site, rule: &Rule) -> Result<(), Reason> {
    let modes = site.modes();
    let is_used = |role| {
        site.inst.operands().any(|o| matches!(o.value, Value::Vgpr { role: Some(r), .. } if r == role))
    };
    let roles: Vec<_> = Role::ALL.into_iter().filter(|&role| is_used(role)).collect();
    let mask = roles.iter().fold(Banks(0), |mask, &role| mask.with(role, 3)).mode_bits();

    site.vector = None;
    let [mode, selected, exec, scc] = site.reserve_sgprs()?;
    site.emit(asm::s_getreg_b32(mode, u32::from(SAVED_MODE.0)));
    site.emit(asm::s_cselect_b32(scc, 1, 0));
    site.emit(asm::s_and_b32(selected, mode, mask));
    site.emit(asm::s_mov_b32(exec, Sreg::EXEC_LO));
    site.emit(asm::s_wait_xcnt(0));
    for banks in possibilities(modes.banks, &roles) {
        site.emit(asm::s_cmp_eq_u32(selected, banks.mode_bits() & mask));
        site.emit(asm::s_cselect_b32(Sreg::EXEC_LO, exec, 0));
        site.assume_banks(modes, banks);
        site.vector.iter_mut().for_each(|state| (state.current, state.switched) = (None, true));
        site.run(rule)?;
    }
    site.emit(asm::s_mov_b32(Sreg::EXEC_LO, exec));
    site.emit(asm::s_cmp_lg_u32(scc, 0));
    site.emit(asm::v_nop());
    site.emit(asm::v_nop());
    site.emit(asm::s_setreg_b32(u32::from(SAVED_MODE.0), mode));
    // An `s_set_vgpr_msb` directly after the write would be lost.
    site.emit(asm::s_nop(0));
    Ok(())
}

/// Every combination of the banks that `roles` may be in.
fn possibilities(set: BankSet, roles: &[Role]) -> Vec<Banks> {
    roles.iter().fold(vec![set.lowest()], |all, &role| {
        all.iter().flat_map(|banks| set.candidates(role).map(move |bank| banks.with(role, bank))).collect()
    })
}
