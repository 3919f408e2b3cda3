//! Sites that paths reach with different VGPR banks.
//!
//! Often one sequence is right for all of them. Otherwise the code reads the banks from MODE and
//! runs a sequence for each possibility, with no lane active for those that do not apply.

use super::families::Rule;
use super::site::{Reason, Site};
use crate::isa::{Banks, Role, Sreg, Value, Vgpr, asm, op, source};

pub(super) fn rewrite(site: &mut Site, rule: &Rule) -> Result<(), Reason> {
    let (modes, start) = (site.modes(), site.plan.edits.position());
    let mut common = None;
    for banks in possibilities(site, &Role::ALL) {
        site.assume_banks(modes, banks);
        site.run(rule)?;
        let sequence = site.plan.edits.take_from(start);
        let switches = site.vector.as_ref().is_some_and(|state| state.switched);
        if switches || common.get_or_insert_with(|| (banks, sequence.clone())).1 != sequence {
            return with_mode_saved(site, rule);
        }
    }
    site.assume_banks(modes, common.expect("there is a possibility").0);
    site.run(rule)
}

fn with_mode_saved(site: &mut Site, rule: &Rule) -> Result<(), Reason> {
    let is_used = |role| {
        site.inst.operands().any(|o| matches!(o.value, Value::Vgpr { role: Some(r), .. } if r == role))
    };
    let roles: Vec<_> = Role::ALL.into_iter().filter(|&role| is_used(role)).collect();

    site.vector = None;
    let mode = site.reserve_sgpr()?;
    site.save_mode(mode);
    // An access that is replayed would see the new banks.
    site.emit(asm::s_wait_xcnt(0));
    match possibilities(site, &roles)[..] {
        [only] => run_in(only, site, rule)?,
        _ => dispatch(mode, &roles, site, rule)?,
    }
    site.restore_mode(mode);
    Ok(())
}

fn dispatch(mode: Sreg, roles: &[Role], site: &mut Site, rule: &Rule) -> Result<(), Reason> {
    if site.inst.operands().any(|operand| operand.value == Value::Special(source::SCC)) {
        return Err("its VGPR banks are unknown, and testing them would change the SCC that it reads");
    }
    if !site.inst.scalar_effects().writes.is_empty() {
        return Err(
            "its VGPR banks are unknown, and each variant for them would overwrite its scalar result",
        );
    }
    if site.function().marks.iter().any(|mark| mark.op == op::S_BARRIER_SIGNAL_ISFIRST) {
        // That instruction's SCC may still be on its way.
        site.emit(asm::s_wait_kmcnt(0));
    }
    let mask = roles.iter().fold(Banks(0), |mask, &role| mask.with(role, 3)).mode_bits();
    let (selected, exec, scc) = (site.reserve_sgpr()?, site.reserve_sgpr()?, site.reserve_sgpr()?);
    site.emit(asm::s_cselect_b32(scc, 1, 0));
    site.emit(asm::s_and_b32(selected, mode, mask));
    site.emit(asm::s_mov_b32(exec, Sreg::EXEC_LO));
    site.is_guarded = true;
    for banks in possibilities(site, roles) {
        site.emit(asm::s_cmp_eq_u32(selected, banks.mode_bits() & mask));
        site.emit(asm::s_cselect_b32(Sreg::EXEC_LO, exec, 0));
        run_in(banks, site, rule)?;
    }
    site.emit(asm::s_mov_b32(Sreg::EXEC_LO, exec));
    site.emit(asm::s_cmp_lg_u32(scc, 0));
    Ok(())
}

/// Writes the sequence for `banks`, which it sets itself.
fn run_in(banks: Banks, site: &mut Site, rule: &Rule) -> Result<(), Reason> {
    site.assume_banks(site.modes(), banks);
    site.vector.iter_mut().for_each(|state| (state.current, state.switched) = (None, true));
    site.run(rule)?;
    site.vector = None;
    Ok(())
}

/// Every combination of the banks that `roles` may be in, but for those in which the instruction
/// would name registers that its wave does not have. There is at least one.
fn possibilities(site: &Site, roles: &[Role]) -> Vec<Banks> {
    let set = site.modes().banks;
    let mut all = roles.iter().fold(vec![set.lowest()], |all, &role| {
        all.iter().flat_map(|banks| set.candidates(role).map(move |bank| banks.with(role, bank))).collect()
    });
    let limit = most_vgprs(site);
    all.retain(|&banks| banks == set.lowest() || site.fits(banks, limit));
    all
}

/// The most VGPRs that a wave can have at the site.
fn most_vgprs(site: &Site) -> u16 {
    let descriptors = site.function().kernels().map(|index| &site.facts().object.kernels[index].descriptor);
    let allocations = descriptors.map(|kd| if kd.has_dynamic_vgprs() { Vgpr::COUNT } else { kd.vgprs() });
    allocations.max().filter(|_| !site.function().is_callable()).unwrap_or(Vgpr::COUNT)
}
