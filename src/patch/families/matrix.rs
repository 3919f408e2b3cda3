//! What the matrix families share: groups of opcodes, and the bits that mean the same in all.

use crate::Family;
use crate::isa::field::{vop3p, wmma};
use crate::isa::source::VGPR;
use crate::isa::{Class, Field, Inst, Op, Vgpr, op};
use crate::patch::site::Reason;
use crate::patch::{Context, Plan};

/// The matrix formats of the f8f6f4 WMMA that the families name.
pub const BF8: u32 = 1;
pub const FP4: u32 = 4;

/// The VGPRs of a 16 x 16 matrix of f32.
pub const TILE: u8 = 8;

/// The 8-bit forms with K = 128, which A0 lacks.
pub const K128: [Op; 8] = [
    op::V_WMMA_F32_16X16X128_FP8_FP8,
    op::V_WMMA_F32_16X16X128_FP8_BF8,
    op::V_WMMA_F32_16X16X128_BF8_FP8,
    op::V_WMMA_F32_16X16X128_BF8_BF8,
    op::V_WMMA_F16_16X16X128_FP8_FP8,
    op::V_WMMA_F16_16X16X128_FP8_BF8,
    op::V_WMMA_F16_16X16X128_BF8_FP8,
    op::V_WMMA_F16_16X16X128_BF8_BF8,
];

const K64: [Op; 8] = [
    op::V_WMMA_F32_16X16X64_FP8_FP8,
    op::V_WMMA_F32_16X16X64_FP8_BF8,
    op::V_WMMA_F32_16X16X64_BF8_FP8,
    op::V_WMMA_F32_16X16X64_BF8_BF8,
    op::V_WMMA_F16_16X16X64_FP8_FP8,
    op::V_WMMA_F16_16X16X64_FP8_BF8,
    op::V_WMMA_F16_16X16X64_BF8_FP8,
    op::V_WMMA_F16_16X16X64_BF8_BF8,
];

/// Whether `op` is, or on A0 becomes, a WMMA behind a scale prefix.
#[inline]
pub fn is_scaled_on_a0(op: Op) -> bool {
    matches!(op, op::V_WMMA_F32_16X16X128_F8F6F4 | op::V_WMMA_F32_32X16X128_F4) || K128.contains(&op)
}

/// Whether `op` is a dense WMMA of 8-, 6- or 4-bit floats.
#[inline]
pub fn is_narrow_dense(op: Op) -> bool {
    K64.contains(&op) || is_scaled_on_a0(op)
}

/// Whether either matrix of an f8f6f4 WMMA is FP8 or BF8.
pub fn has_8_bit_operand(wmma: &Inst) -> bool {
    wmma.matrix_formats().iter().any(|&format| format <= BF8)
}

/// Refuses a floating-point WMMA or a prefix with bit 15 set, since nothing says what B0 does then.
#[inline]
pub fn check_clamp(wmma: &Inst) -> Result<(), Reason> {
    let in_prefix = wmma.is_prefixed() && wmma.get(vop3p::CLAMP.in_prefix()) != 0;
    if in_prefix || wmma.get(vop3p::CLAMP) != 0 {
        return Err("bit 15 must be clear in a floating-point WMMA and in its scale prefix");
    }
    Ok(())
}

/// The f8f6f4 WMMA with the operands and any prefix of `wmma`, and these formats for A and B.
#[inline]
pub fn as_f8f6f4(wmma: &Inst, [a, b]: [u32; 2]) -> Inst {
    // Other opcodes have reuse bits and filler where this one has its formats.
    wmma.with_op(op::V_WMMA_F32_16X16X128_F8F6F4).with_all([
        (wmma::A_FORMAT, a),
        (wmma::B_FORMAT_LOW, b),
        (wmma::B_FORMAT_HIGH, b >> 2),
    ])
}

/// The VGPRs that a matrix of an f8f6f4 WMMA takes.
#[inline]
pub fn matrix_vgprs(format: u32) -> u8 {
    match format {
        ..=BF8 => 16,
        FP4 => 8,
        _ => 12,
    }
}

/// The sources of A's and B's scales.
pub const SCALES: [Field; 2] = [vop3p::SRC0.in_prefix(), vop3p::SRC1.in_prefix()];

/// Scales are in the first bank, whatever the mode says.
#[inline]
pub fn scale_vgpr(scaled: &Inst, source: Field) -> Option<Vgpr> {
    scaled.get(source).checked_sub(VGPR).map(|index| Vgpr(index as u16))
}

#[inline]
pub fn has_block_16_scales(wmma: &Inst) -> bool {
    wmma.scale_prefix().is_some_and(|prefix| prefix.op() == op::V_WMMA_LD_SCALE16_PAIRED_B64)
}

/// `inst` without reuse bits, if it has any.
#[inline]
fn without_reuse(inst: &Inst) -> Option<Inst> {
    let bits = [wmma::A_REUSE, wmma::B_REUSE];
    let bits = if inst.is_prefixed() {
        bits.map(Field::in_prefix)
    } else {
        inst.op().has_reuse_bits().then_some(bits)?
    };
    bits.iter().any(|&bit| inst.get(bit) != 0).then(|| inst.with_all(bits.map(|bit| (bit, 0))))
}

/// A reuse bit is a promise about the WMMAs before and after, so none is left in a function whose
/// matrix code has changed.
pub(in crate::patch) fn clear_reuse_bits(context: &Context, plan: &mut Plan) {
    use Family::*;
    let disturbs = |family: &Family| {
        matches!(
            family,
            WmmaK128F32 | WmmaK128F16 | WmmaM32F4 | WmmaScale16 | Vop3pxWrap | WmmaCoexec | WmmaDrain
        )
    };
    let Some(family) = plan.patches.iter().map(|(family, _)| family).find(disturbs) else { return };
    let (function, mut unedited) = (context.function, Vec::new());
    let may_reuse = |word| wmma::A_REUSE.extract(word) | wmma::B_REUSE.extract(word) != 0;
    for mark in function.marks.iter().filter(|m| m.op.class() == Class::Wmma && may_reuse(m.simm16.into())) {
        let Some(cleared) = without_reuse(&function.inst(mark.at)) else { continue };
        match plan.edits.at(mark.at) {
            None => unedited.push((mark.at, cleared)),
            Some(edit) if edit.replaced == 0 => plan.edits.amend(mark.at, edit.size(), cleared),
            Some(edit) => {
                let emitted = plan.edits.instructions(edit);
                let amended: Vec<_> =
                    emitted.filter_map(|(within, inst)| Some((within, without_reuse(&inst)?))).collect();
                amended.into_iter().for_each(|(within, inst)| plan.edits.amend(mark.at, within, inst));
            }
        }
    }
    if !unedited.is_empty() {
        plan.edits.replace_all(unedited, family);
    }
}
