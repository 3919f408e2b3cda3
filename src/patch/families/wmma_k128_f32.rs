//! `wmma-k128-f32`: A0 has no 8-bit WMMA with K = 128 other than the f8f6f4 one.
//!
//! Trigger: `v_wmma_f32_16x16x128_{fp8,bf8}_*`. It becomes that one, with scales of 1. The two
//! number k differently, but alike in A and B, so the sum is the same.

use super::{Rule, matrix, vop3px_wrap};
use crate::Family;
use crate::isa::Inst;
use crate::patch::site::Reason;

pub const RULE: Rule = Rule {
    family: Family::WmmaK128F32,
    ops: matrix::K128.split_at(4).0,
    applies: |_| true,
    rewrite: |site| {
        site.emit_like_original(replacement(&site.inst)?);
        Ok(())
    },
};

/// The f32 WMMA with the operands and formats of any K = 128 form.
#[inline]
pub fn replacement(wmma: &Inst) -> Result<Inst, Reason> {
    matrix::check_clamp(wmma)?;
    // The opcode's two lowest bits say whether A and B are BF8.
    let opcode = wmma.get(wmma.format().opcode());
    Ok(vop3px_wrap::wrap(matrix::as_f8f6f4(wmma, [opcode >> 1 & 1, opcode & 1])))
}
