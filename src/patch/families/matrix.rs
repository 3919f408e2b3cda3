//! What the matrix families share: groups of opcodes, and the bits that mean the same in all.

use crate::isa::{Inst, Op, op};
use crate::patch::{Context, Plan};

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
pub fn is_scaled_on_a0(op: Op) -> bool {
    matches!(op, op::V_WMMA_F32_16X16X128_F8F6F4 | op::V_WMMA_F32_32X16X128_F4) || K128.contains(&op)
}

/// Whether `op` is a dense WMMA of 8-, 6- or 4-bit floats.
pub fn is_narrow_dense(op: Op) -> bool {
    K64.contains(&op) || is_scaled_on_a0(op)
}

/// A sparse matrix instruction accumulates in its result.
pub fn is_sparse(wmma: &Inst) -> bool {
    wmma.operands().next().is_some_and(|result| result.access.reads())
}

/// Whether either matrix of an f8f6f4 WMMA is FP8 or BF8.
pub fn has_8_bit_operand(wmma: &Inst) -> bool {
    wmma.matrix_formats().iter().any(|&format| format < 2)
}

pub(in crate::patch) fn clear_reuse_bits(_context: &Context, _plan: &mut Plan) {}
