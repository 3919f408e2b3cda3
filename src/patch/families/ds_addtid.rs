//! `ds-addtid`: A0 takes only 16 bits of the base address from M0, where B0 takes 20.
//!
//! Trigger: `ds_load_addtid_b32` and `ds_store_addtid_b32`. The address is computed in a VGPR, for
//! a load in its own destination, and a plain DS operation uses it.

use super::Rule;
use crate::Family;
use crate::isa::{Field, Slot, Sreg, asm, field, op};
use crate::patch::scratch::Vgprs;
use crate::patch::site::{Reason, Site};

const BASE_BITS: u32 = 0xf_ffff;
/// The truth table of `a ^ b & c`, 0x78, in the fields that hold it.
const XOR_OF_AND: [(Field, u32); 2] = [(field::vop3::OMOD, 0b01), (field::vop3::ABS, 0b111)];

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
        // This cancels M0's upper bits but leaves some set after a carry, so that a base near the top
        // stays out of range. A mask would wrap it back into LDS.
        let cancel = asm::v_bitop3_b32(address, address, Sreg::M0, !BASE_BITS);
        site.emit(XOR_OF_AND.into_iter().fold(cancel, |inst, (field, part)| inst.with(field, part)));
    }
    site.emit(access.with(field::ds::OFFSET, site.inst.get(field::ds::OFFSET)));
    Ok(())
}
