//! `vop3px-wrap`: A0 can be interrupted between a scale prefix and its WMMA. The trap handlers
//! recover by stepping back 8 bytes from any f8f6f4 WMMA, without checking that a prefix is there.
//!
//! Trigger: such a WMMA without a prefix. It gets one whose scales are all 1. A prefix without its
//! WMMA is refused.

use std::sync::LazyLock;

use super::{Rule, matrix};
use crate::Family;
use crate::isa::{Inst, asm, op};
use crate::patch::site::{Reason, Site};

pub const RULE: Rule = Rule {
    family: Family::Vop3pxWrap,
    ops: &[op::V_WMMA_F32_16X16X128_F8F6F4, op::V_WMMA_LD_SCALE_PAIRED_B32, op::V_WMMA_LD_SCALE16_PAIRED_B64],
    applies: |site| !site.inst.is_prefixed(),
    rewrite,
};

/// As a scale source, inline 0 stands for 1.0.
static NEUTRAL: LazyLock<Inst> = LazyLock::new(|| asm::v_wmma_ld_scale_paired_b32(0, 0).inst);

#[inline]
pub fn wrap(body: Inst) -> Inst {
    Inst::prefixed(*NEUTRAL, body)
}

fn rewrite(site: &mut Site) -> Result<(), Reason> {
    if site.inst.op() != op::V_WMMA_F32_16X16X128_F8F6F4 {
        return Err("a scale prefix must be followed directly by an f8f6f4 or a 32x16 FP4 WMMA");
    }
    matrix::check_clamp(&site.inst)?;
    site.emit_like_original(wrap(site.inst));
    Ok(())
}
