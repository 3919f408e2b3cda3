//! `ds-addtid`: A0 takes only 16 bits of the base address from M0, where B0 takes 20.
//!
//! Trigger: `ds_load_addtid_b32` and `ds_store_addtid_b32`. The address is computed in a VGPR, for
//! a load in its own destination, and a plain DS operation uses it.

use super::Rule;
use crate::Family;
use crate::isa::{Slot, Sreg, asm, field, op};
use crate::patch::scratch::Vgprs;
use crate::patch::site::{Reason, Site};

const BASE_BITS: u32 = 0xf_ffff;

pub const RULE: Rule = Rule {
    family: Family::DsAddtid,
    ops: &[op::DS_LOAD_ADDTID_B32, op::DS_STORE_ADDTID_B32],
    applies: |_| true,
    rewrite,
};

fn rewrite(site: &mut Site) -> Result<(), Reason> {
    let (address, access) = match (site.vgpr(Slot::Dst), site.vgpr(Slot::Data)) {
        (Some(result), _) => {
            site.wait_for_destination();
            (result, asm::ds_load_b32(result, result))
        }
        (_, data) => {
            let address = site.scratch_vgprs(Vgprs::active(1))?;
            (address, asm::ds_store_b32(address, data.ok_or("it has no data operand")?))
        }
    };
    site.emit(asm::v_mbcnt_lo_u32_b32(address, -1, 0));
    site.emit(asm::v_lshl_add_u32(address, address, 2, Sreg::M0));
    if site.facts().constant(Sreg::M0, site.at).masked(!BASE_BITS) != Some(0) {
        site.emit(asm::v_and_b32(address, BASE_BITS, address));
    }
    site.emit(access.with(field::ds::OFFSET, site.inst.get(field::ds::OFFSET)));
    Ok(())
}
