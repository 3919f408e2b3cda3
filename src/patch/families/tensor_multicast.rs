//! `tensor-multicast`: a tensor load with a non-zero multicast mask hangs A0.
//!
//! Trigger: `tensor_load_to_lds`, unless the mask, the low half of the first SGPR of descriptor
//! group 1, is known to be zero. The mask is cleared first, and put back afterwards only if
//! something other than a tensor load looks at it. A run of loads shares the clear and the restore.

use super::Rule;
use crate::Family;
use crate::address::Offset;
use crate::isa::{ScalarSet, Slot, Sreg, asm, field, op};
use crate::patch::site::{Reason, Site};
use crate::patch::waits::SA_SDST;

const MASK: u32 = 0xffff;
/// How many instructions back an earlier load is looked for.
const RUN_LIMIT: usize = 16;
const GROUP_SIZE: u8 = 8;
const SGPRS: ScalarSet = ScalarSet::range(Sreg(0), 106);

pub const RULE: Rule = Rule {
    family: Family::TensorMulticast,
    ops: &[op::TENSOR_LOAD_TO_LDS],
    applies: |site| {
        !is_still_cleared(site) && site.facts().constant(mask_register(site), site.at).masked(MASK) != Some(0)
    },
    rewrite,
};

fn mask_register(site: &Site) -> Sreg {
    Sreg(site.inst.get(field::tensor::GROUP1) as u8 & 127)
}

/// Whether a load just before this one has left the same mask cleared.
fn is_still_cleared(site: &Site) -> bool {
    let (mask, group) = (mask_register(site), site.inst.get(field::tensor::GROUP1));
    let earlier = site.function().leading_to(site.at).take(RUN_LIMIT);
    let mut unchanged = earlier.take_while(|(_, inst)| !inst.scalar_effects().writes.contains(mask));
    let load = unchanged
        .find(|(_, inst)| inst.op() == op::TENSOR_LOAD_TO_LDS && inst.get(field::tensor::GROUP1) == group);
    site.is_enabled(Family::TensorMulticast)
        && site.function().open.is_empty()
        && load.is_some_and(|(at, _)| !is_read_after(site, at))
}

fn is_read_after(site: &Site, at: Offset) -> bool {
    site.facts().live_scalars_after(at).low_halves.contains(mask_register(site))
}

fn rewrite(site: &mut Site) -> Result<(), Reason> {
    let (load, mask) = (site.inst, mask_register(site));
    if load.get(field::tensor::GROUP1) > 127
        || !SGPRS.contains(mask)
        || !SGPRS.contains(mask + (GROUP_SIZE - 1))
    {
        return Err("its descriptor group 1 is not eight ordinary SGPRs");
    }
    if load.operands_naming(mask) > 1 {
        return Err("the register that holds its multicast mask is part of another descriptor group too");
    }
    if !is_read_after(site, site.at) {
        clear(site, mask);
        site.emit_like_original(load);
        return Ok(());
    }
    let saved = match take_over_restore(site, mask) {
        Some(saved) => saved,
        None => {
            let saved = site.scratch_sgprs(1)?;
            site.emit(asm::s_mov_b32(saved, mask));
            clear(site, mask);
            saved
        }
    };
    site.emit_like_original(load);
    site.emit(asm::s_mov_b32(mask, saved));
    site.emit(SA_SDST.wait());
    Ok(())
}

fn clear(site: &mut Site, mask: Sreg) {
    site.emit(asm::s_pack_hh_b32_b16(mask, 0, mask));
    site.emit(SA_SDST.wait());
}

/// Removes the restore behind the load before this one, if nothing since needs the mask or
/// disturbs its copy. Returns the register that holds the copy.
fn take_over_restore(site: &mut Site, mask: Sreg) -> Option<Sreg> {
    if site.may_be_pinned() {
        return None;
    }
    let (edits, mut between) = (&mut site.plan.edits, ScalarSet::EMPTY);
    let (at, load) = site.context.function.leading_to(site.at).find(|(_, inst)| {
        between |= inst.scalar_effects().named();
        between.contains(mask)
    })?;
    let edit = edits.at(at).filter(|_| load.op() == op::TENSOR_LOAD_TO_LDS)?;
    let code: Vec<_> = edits.instructions(edit).map(|(_, inst)| inst).collect();
    // Scratch that was parked is given back behind these two, and cannot be kept.
    let [kept @ .., restore, wait] = &code[..] else { return None };
    let saved = restore.scalar(Slot::Src0).filter(|&saved| *restore == asm::s_mov_b32(mask, saved).inst)?;
    for other in edits.within(at + 1..site.at) {
        edits.instructions(other).for_each(|(_, inst)| between |= inst.scalar_effects().named());
    }
    if between.contains(saved) {
        return None;
    }
    if kept == [load] {
        edits.remove(at);
        site.plan.patches.remove(Family::TensorMulticast);
    } else {
        edits.shorten(at, restore.size() + wait.size());
    }
    Some(saved)
}
