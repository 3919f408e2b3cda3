//! What the lane-wise VALU operations compute.

use hotswap_tool::isa::{Op, op};

use super::registers::Type::{self, *};
use super::scalar::{first_one, signed_field};
use crate::number::{F16, F32, Format, sum_to_odd};

/// The result's type, the sources' types, and the function of the sources.
pub(super) type Integer = (Type, &'static [Type], fn(u64, u64, u64) -> u64);

const ONE: &[Type] = &[B32];
const TWO: &[Type] = &[B32, B32];
const THREE: &[Type] = &[B32, B32, B32];
const HALVES: &[Type] = &[B16, B16];

fn signed(value: u64) -> i64 {
    (value as i32).into()
}

fn u24(value: u64) -> u64 {
    value & 0xFF_FFFF
}

fn i24(value: u64) -> u64 {
    signed_field(value as i64, 0, 24)
}

fn median<T: Ord + Copy>(a: T, b: T, c: T) -> T {
    c.clamp(a.min(b), a.max(b))
}

fn permute(high: u64, low: u64, selectors: u64) -> u64 {
    let bytes = (high << 32 | low).to_le_bytes();
    let select = |selector: u8| match selector as usize {
        byte @ 0..8 => bytes[byte],
        sign @ 8..12 => (bytes[(sign - 8) * 2 + 1] as i8 >> 7) as u8,
        12 => 0,
        _ => 0xFF,
    };
    u32::from_le_bytes((selectors as u32).to_le_bytes().map(select)).into()
}

/// The integer operations that ignore `clamp`.
pub(super) fn integer(op: Op) -> Option<Integer> {
    Some(match op {
        op::V_MOV_B64 => (U64, &[U64], |a, _, _| a),
        op::V_NOT_B32 => (B32, ONE, |a, _, _| !a),
        op::V_AND_B32 => (B32, TWO, |a, b, _| a & b),
        op::V_OR_B32 => (B32, TWO, |a, b, _| a | b),
        op::V_XOR_B32 => (B32, TWO, |a, b, _| a ^ b),
        op::V_XNOR_B32 => (B32, TWO, |a, b, _| !(a ^ b)),
        op::V_AND_B16 => (B16, HALVES, |a, b, _| a & b),
        op::V_OR_B16 => (B16, HALVES, |a, b, _| a | b),
        op::V_XOR_B16 => (B16, HALVES, |a, b, _| a ^ b),
        op::V_OR3_B32 => (B32, THREE, |a, b, c| a | b | c),
        op::V_XOR3_B32 => (B32, THREE, |a, b, c| a ^ b ^ c),
        op::V_AND_OR_B32 => (B32, THREE, |a, b, c| a & b | c),
        op::V_BFI_B32 => (B32, THREE, |a, b, c| a & b | !a & c),
        op::V_BFM_B32 => (B32, TWO, |a, b, _| ((1 << (a % 32)) - 1) << (b % 32)),
        op::V_BFE_U32 => (B32, THREE, |a, b, c| a >> (b % 32) & ((1 << (c % 32)) - 1)),
        op::V_BFE_I32 => (B32, THREE, |a, b, c| signed_field(signed(a), b % 32, c % 32)),
        op::V_PERM_B32 => (B32, THREE, permute),
        op::V_ALIGNBIT_B32 => (B32, THREE, |a, b, c| (a << 32 | b) >> (c % 32)),
        op::V_ALIGNBYTE_B32 => (B32, THREE, |a, b, c| (a << 32 | b) >> (c % 4 * 8)),
        op::V_BFREV_B32 => (B32, ONE, |a, _, _| (a as u32).reverse_bits().into()),
        op::V_BCNT_U32_B32 => (B32, TWO, |a, b, _| u64::from(a.count_ones()) + b),
        op::V_CTZ_I32_B32 => (B32, ONE, |a, _, _| first_one(a as u32)),
        op::V_CLZ_I32_U32 => (B32, ONE, |a, _, _| first_one((a as u32).reverse_bits())),
        op::V_MBCNT_HI_U32_B32 => (B32, TWO, |_, b, _| b),
        op::V_LSHLREV_B32 => (B32, TWO, |a, b, _| b << (a % 32)),
        op::V_LSHRREV_B32 => (B32, TWO, |a, b, _| b >> (a % 32)),
        op::V_ASHRREV_I32 => (B32, TWO, |a, b, _| (signed(b) >> (a % 32)) as u64),
        op::V_LSHLREV_B16 => (B16, HALVES, |a, b, _| b << (a % 16)),
        op::V_LSHRREV_B16 => (B16, HALVES, |a, b, _| b >> (a % 16)),
        op::V_LSHLREV_B64 => (U64, &[B32, U64], |a, b, _| b << (a % 64)),
        op::V_LSHRREV_B64 => (U64, &[B32, U64], |a, b, _| b >> (a % 64)),
        op::V_ASHRREV_I64 => (U64, &[B32, I64], |a, b, _| (b as i64 >> (a % 64)) as u64),
        op::V_LSHL_OR_B32 => (B32, THREE, |a, b, c| a << (b % 32) | c),
        op::V_LSHL_ADD_U32 => (B32, THREE, |a, b, c| (a << (b % 32)) + c),
        op::V_LSHL_ADD_U64 => {
            (U64, &[U64, B32, U64], |a, b, c| (a << if b % 8 > 4 { 0 } else { b % 8 }).wrapping_add(c))
        }
        op::V_ADD_LSHL_U32 => (B32, THREE, |a, b, c| (a + b) << (c % 32)),
        op::V_ADD3_U32 => (B32, THREE, |a, b, c| a + b + c),
        op::V_XAD_U32 => (B32, THREE, |a, b, c| (a ^ b) + c),
        op::V_MUL_LO_U16 => (B16, HALVES, |a, b, _| a * b),
        op::V_MUL_LO_U32 => (B32, TWO, |a, b, _| a * b),
        op::V_MUL_HI_U32 => (B32, TWO, |a, b, _| (a * b) >> 32),
        op::V_MUL_HI_I32 => (B32, TWO, |a, b, _| ((signed(a) * signed(b)) >> 32) as u64),
        op::V_MUL_U64 => (U64, &[U64, U64], |a, b, _| a.wrapping_mul(b)),
        op::V_MAD_U32 => (B32, THREE, |a, b, c| a * b + c),
        op::V_MIN_U32 => (B32, TWO, |a, b, _| a.min(b)),
        op::V_MAX_U32 => (B32, TWO, |a, b, _| a.max(b)),
        op::V_MIN_I32 => (B32, TWO, |a, b, _| signed(a).min(signed(b)) as u64),
        op::V_MAX_I32 => (B32, TWO, |a, b, _| signed(a).max(signed(b)) as u64),
        op::V_MIN3_U32 => (B32, THREE, |a, b, c| a.min(b).min(c)),
        op::V_MAX3_U32 => (B32, THREE, |a, b, c| a.max(b).max(c)),
        op::V_MIN3_I32 => (B32, THREE, |a, b, c| signed(a).min(signed(b)).min(signed(c)) as u64),
        op::V_MAX3_I32 => (B32, THREE, |a, b, c| signed(a).max(signed(b)).max(signed(c)) as u64),
        op::V_MED3_U32 => (B32, THREE, median),
        op::V_MED3_I32 => (B32, THREE, |a, b, c| median(signed(a), signed(b), signed(c)) as u64),
        op::V_CVT_U32_U16 => (B32, &[B16], |a, _, _| a),
        op::V_CVT_I32_I16 => (B32, &[B16], |a, _, _| a as i16 as u64),
        _ => return None,
    })
}

/// The result's type and whether it is signed, the sources' types, and their function without bounds.
pub(super) type Saturating = (Type, bool, &'static [Type], fn(u64, u64, u64) -> i128);

fn sum(a: u64, b: u64, carry: u64) -> i128 {
    i128::from(a) + i128::from(b) + i128::from(carry)
}

fn difference(a: u64, b: u64, borrow: u64) -> i128 {
    i128::from(a) - i128::from(b) - i128::from(borrow)
}

/// The integer operations that `clamp` saturates. A carry comes in as the third source.
pub(super) fn saturating(op: Op) -> Option<Saturating> {
    Some(match op {
        op::V_ADD_NC_U32 | op::V_ADD_CO_U32 | op::V_ADD_CO_CI_U32 => (B32, false, TWO, sum),
        op::V_SUB_NC_U32 | op::V_SUB_CO_U32 | op::V_SUB_CO_CI_U32 => (B32, false, TWO, difference),
        op::V_SUBREV_NC_U32 | op::V_SUBREV_CO_U32 | op::V_SUBREV_CO_CI_U32 => {
            (B32, false, TWO, |a, b, borrow| difference(b, a, borrow))
        }
        op::V_ADD_NC_U16 => (B16, false, HALVES, sum),
        op::V_SUB_NC_U16 => (B16, false, HALVES, difference),
        op::V_ADD_NC_U64 => (U64, false, &[U64, U64], sum),
        op::V_SUB_NC_U64 => (U64, false, &[U64, U64], difference),
        op::V_ADD_NC_I32 => (B32, true, TWO, |a, b, _| (signed(a) + signed(b)).into()),
        op::V_SUB_NC_I32 => (B32, true, TWO, |a, b, _| (signed(a) - signed(b)).into()),
        op::V_MUL_U32_U24 => (B32, false, TWO, |a, b, _| (u24(a) * u24(b)).into()),
        op::V_MAD_U32_U24 => (B32, false, THREE, |a, b, c| (u24(a) * u24(b) + c).into()),
        op::V_MUL_I32_I24 => (B32, true, TWO, |a, b, _| (i24(a) as i64 * i24(b) as i64).into()),
        op::V_MAD_I32_I24 => (B32, true, THREE, |a, b, c| (i24(a) as i64 * i24(b) as i64 + signed(c)).into()),
        op::V_MAD_NC_U64_U32 | op::V_MAD_CO_U64_U32 => {
            (U64, false, &[B32, B32, U64], |a, b, c| sum(a * b, c, 0))
        }
        op::V_MAD_NC_I64_I32 => {
            (U64, true, &[B32, B32, I64], |a, b, c| i128::from(signed(a) * signed(b)) + i128::from(c as i64))
        }
        _ => return None,
    })
}

/// The format, how many sources there are, and their function, exact or rounded to odd.
pub(super) type Float = (Format, usize, fn(f64, f64, f64) -> f64);

/// The lesser or greater number, where -0 is less than +0. A NaN loses.
fn extreme(a: f64, b: f64, is_least: bool) -> f64 {
    if b.is_nan() || !a.is_nan() && a.total_cmp(&b).is_le() == is_least { a } else { b }
}

fn least(a: f64, b: f64, _: f64) -> f64 {
    extreme(a, b, true)
}

fn greatest(a: f64, b: f64, _: f64) -> f64 {
    extreme(a, b, false)
}

fn minimum(a: f64, b: f64, _: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { extreme(a, b, true) }
}

fn maximum(a: f64, b: f64, _: f64) -> f64 {
    -minimum(-a, -b, 0.0)
}

/// The float operations. Packed ones apply theirs to each half.
pub(super) fn float(op: Op) -> Option<Float> {
    Some(match op {
        op::V_ADD_F32 | op::V_PK_ADD_F32 => (F32, 2, |a, b, _| sum_to_odd(a, b)),
        op::V_SUB_F32 => (F32, 2, |a, b, _| sum_to_odd(a, -b)),
        op::V_SUBREV_F32 => (F32, 2, |a, b, _| sum_to_odd(b, -a)),
        op::V_MUL_F32 | op::V_PK_MUL_F32 => (F32, 2, |a, b, _| a * b),
        op::V_FMA_F32 | op::V_FMAC_F32 | op::V_FMAAK_F32 | op::V_FMAMK_F32 | op::V_PK_FMA_F32 => {
            (F32, 3, |a, b, c| sum_to_odd(a * b, c))
        }
        op::V_MIN_NUM_F32 => (F32, 2, least),
        op::V_MAX_NUM_F32 => (F32, 2, greatest),
        op::V_MINIMUM_F32 => (F32, 2, minimum),
        op::V_MAXIMUM_F32 => (F32, 2, maximum),
        // Hardware may be off by one unit, which integer division, its use here, corrects for.
        op::V_RCP_IFLAG_F32 => (F32, 1, |a, _, _| a.recip()),
        op::V_RNDNE_F32 => (F32, 1, |a, _, _| a.round_ties_even()),
        op::V_FLOOR_F32 => (F32, 1, |a, _, _| a.floor()),
        op::V_CEIL_F32 => (F32, 1, |a, _, _| a.ceil()),
        op::V_TRUNC_F32 => (F32, 1, |a, _, _| a.trunc()),
        op::V_ADD_F16 | op::V_PK_ADD_F16 => (F16, 2, |a, b, _| a + b),
        op::V_MUL_F16 | op::V_PK_MUL_F16 => (F16, 2, |a, b, _| a * b),
        op::V_PK_MIN_NUM_F16 => (F16, 2, least),
        op::V_PK_MAX_NUM_F16 => (F16, 2, greatest),
        op::V_PK_MINIMUM_F16 => (F16, 2, minimum),
        op::V_PK_MAXIMUM_F16 => (F16, 2, maximum),
        _ => return None,
    })
}
