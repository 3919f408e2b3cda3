//! `vop3px2-src2`: the unused third source of a scale prefix is taken for an SGPR read, which stalls
//! scalar issue, unless it names a VGPR.
//!
//! Trigger: a prefix with anything but v0 there. The field is set.

use super::{Rule, matrix};
use crate::Family;
use crate::isa::field::vop3p;
use crate::isa::source::VGPR;
use crate::isa::{Field, Inst, op};
use crate::patch::site::{Reason, Site};

const UNUSED: Field = vop3p::SRC2.in_prefix();
/// The source codes below it are scalar registers.
const INLINE_ZERO: u32 = 128;

/// Every prefix that no other family takes is checked here.
pub const RULE: Rule = Rule {
    family: Family::Vop3px2Src2,
    ops: &[op::V_WMMA_F32_16X16X128_F8F6F4, op::V_WMMA_F32_32X16X128_F4],
    applies: |Site { inst, .. }| {
        inst.is_prefixed()
            && (inst.get(UNUSED) != VGPR || has_odd_scale(inst) || matrix::check_clamp(inst).is_err())
    },
    rewrite: |site| {
        let sound = checked(site)?;
        if sound != site.inst {
            site.emit_like_original(sound);
        }
        Ok(())
    },
};

#[inline]
fn has_odd_scale(scaled: &Inst) -> bool {
    matrix::SCALES.into_iter().any(|source| (INLINE_ZERO + 1..VGPR).contains(&scaled.get(source)))
}

/// The site's scaled WMMA, with the field set.
#[inline]
pub fn checked(site: &mut Site) -> Result<Inst, Reason> {
    let scaled = site.inst;
    matrix::check_clamp(&scaled)?;
    if has_odd_scale(&scaled) {
        site.warn("a WMMA scale is a constant other than 0, whose meaning is not published; it is kept");
    }
    if scaled.get(UNUSED) == VGPR {
        return Ok(scaled);
    }
    if site.is_enabled(Family::Vop3px2Src2) {
        site.credit(Family::Vop3px2Src2);
    }
    Ok(scaled.with(UNUSED, VGPR))
}
