//! `cvt-e5m3`: on B0 `clamp` makes three conversions use UE5M3, an unsigned format with five exponent
//! bits whose only special value is NaN, 0xFF. A0 ignores the bit and converts E4M3.
//!
//! Trigger: `v_cvt_f32_fp8`, `v_cvt_pk_fp8_f32` or `v_cvt_sr_fp8_f32` with `clamp`. The result is
//! computed with VALU instructions that depend on neither the rounding nor the denormal mode.
//!
//! Three parts of the rule are unconfirmed: the sign is ignored, overflow is judged after rounding,
//! and the noise of a stochastic subnormal spans its whole step.

use super::Rule;
use crate::Family;
use crate::isa::field::vop3;
use crate::isa::{Arg, Format, Slot, Vgpr, asm, encode_vop3, op};
use crate::patch::scratch::Vgprs;
use crate::patch::site::{Reason, Site};

/// The mantissa bits that f32 has and UE5M3 lacks.
const DROPPED: u32 = 20;
/// The difference of the two exponent biases, in an f32's exponent field.
const REBIAS: u32 = (127 - 15) << 23;
/// The code of the least normal number. Below it, a code counts steps of 2^-17.
const LEAST_NORMAL: u32 = 8;
const STEPS_PER_UNIT: f32 = (1 << 17) as f32;
const NAN_CODE: u32 = 0xff;
const NAN_BITS: u32 = 0x7fa3_d000;

pub const RULE: Rule = Rule {
    family: Family::CvtE5m3,
    ops: &[
        op::V_CVT_F32_FP8,
        op::V_CVT_PK_FP8_F32,
        op::V_CVT_SR_FP8_F32,
        op::V_CVT_PK_FP8_F16,
        op::V_CVT_SR_FP8_F16,
    ],
    applies: |site| site.inst.format() == Format::Vop3 && site.inst.get(vop3::CLAMP) != 0,
    rewrite,
};

fn rewrite(site: &mut Site) -> Result<(), Reason> {
    let convert = match site.inst.op() {
        op::V_CVT_F32_FP8 => unpack,
        op::V_CVT_PK_FP8_F32 => pack,
        op::V_CVT_SR_FP8_F32 => pack_stochastically,
        _ => {
            site.warn(
                "`clamp` on a conversion from f16 to fp8 is kept: the ISA guide says that it selects nothing",
            );
            return Ok(());
        }
    };
    let (result, source) = (site.vgpr(Slot::Dst).ok_or("it has no result")?, site.arg(Slot::Src0));
    let Some(controls) = site.inst.dpp() else { return convert(site, result, source, result) };

    let moved = scratch(site)?;
    site.emit(encode_vop3(op::V_MOV_B32, &[moved.into(), source]).with_dpp(controls));
    convert(site, moved, moved.into(), result)?;
    // A copy, whatever its first source holds, that skips the very lanes that the conversion would.
    site.emit(encode_vop3(op::V_BFI_B32, &[result, moved, moved, moved].map(Arg::Vgpr)).with_dpp(controls));
    Ok(())
}

fn scratch(site: &mut Site) -> Result<Vgpr, Reason> {
    site.scratch_vgprs(Vgprs::active(1))
}

fn unpack(site: &mut Site, result: Vgpr, source: Arg, _old: Vgpr) -> Result<(), Reason> {
    // The selector's two bits are swapped.
    let select = site.inst.get(vop3::OPSEL);
    let (byte, other) = (2 * (select & 1) + (select >> 1 & 1), scratch(site)?);
    site.emit(asm::v_bfe_u32(result, source, 8 * byte, 8));
    site.emit(asm::v_lshl_add_u32(result, result, DROPPED, REBIAS));
    // A subnormal has been read as (8 + b) / 2 steps. Twice that less 8 steps is right, and smaller.
    site.emit(asm::v_fma_f32(other, result, 2.0, -(LEAST_NORMAL as f32) / STEPS_PER_UNIT));
    site.emit(encode_vop3(op::V_MIN_NUM_F32, &[result, result, other].map(Arg::Vgpr)).with(vop3::ABS, 0b10));
    // Only 0xFF leaves a difference. It has to be made up by a product of two 24-bit numbers.
    let (as_number, difference) = (REBIAS + (NAN_CODE << DROPPED), 256);
    let operands = [other.into(), result.into(), (as_number - difference).into()];
    site.emit(encode_vop3(op::V_SUB_NC_U32, &operands).with(vop3::CLAMP, 1));
    site.emit(asm::v_mad_u32_u24(result, other, (NAN_BITS - as_number) / difference, result));
    Ok(())
}

fn pack(site: &mut Site, result: Vgpr, low: Arg, mut old: Vgpr) -> Result<(), Reason> {
    let (high, first_byte) = (site.arg(Slot::Src1), 2 * u8::from(site.inst.is_high_half(Slot::Dst)));
    let rounder = Rounder::new(site, false)?;
    // Each with the bytes that it fills. One that is the result too must come first.
    let sources = if high == low {
        &[(low, 0b11)][..]
    } else if high == result.into() {
        &[(high, 0b10), (low, 0b01)]
    } else {
        &[(low, 0b01), (high, 0b10)]
    };
    for &(source, bytes) in sources {
        rounder.round_to_even(site, source);
        rounder.insert(site, result, std::mem::replace(&mut old, result), bytes << first_byte);
    }
    Ok(())
}

fn pack_stochastically(site: &mut Site, result: Vgpr, source: Arg, old: Vgpr) -> Result<(), Reason> {
    let (seed, byte) = (site.arg(Slot::Src1), site.inst.get(vop3::OPSEL) >> 2);
    let rounder = Rounder::new(site, true)?;
    rounder.round_with_noise(site, source, seed);
    rounder.insert(site, result, old, 1 << byte);
    Ok(())
}

/// Rounds a magnitude twice, as if its code were normal and as if it were not, and takes the greater.
struct Rounder {
    /// Too small for a subnormal, too large for an overflow or NaN.
    normal: Vgpr,
    /// At most the least normal code, and 0 for NaN.
    subnormal: Vgpr,
    /// The same as `subnormal` if nothing needs it.
    spare: Vgpr,
    overflow: Option<Arg>,
}

impl Rounder {
    fn new(site: &mut Site, has_noise: bool) -> Result<Self, Reason> {
        let (subnormal, normal, overflow) = (scratch(site)?, scratch(site)?, site.fp16_overflow()?);
        let spare = if has_noise || overflow.is_some() { scratch(site)? } else { subnormal };
        Ok(Self { normal, subnormal, spare, overflow })
    }

    fn round_to_even(&self, site: &mut Site, source: Arg) {
        let &Self { normal, subnormal, .. } = self;
        let (magnitude, under_half) = (subnormal, (1u32 << (DROPPED - 1)) - 1);
        site.emit(asm::v_bfe_u32(magnitude, source, 0, 31));
        site.emit(asm::v_bfe_u32(normal, magnitude, DROPPED, 1));
        site.emit(asm::v_add3_u32(normal, magnitude, normal, under_half.wrapping_sub(REBIAS)));
        site.emit(asm::v_ashrrev_i32(normal, DROPPED, normal));

        site.emit(asm::v_mul_f32(subnormal, STEPS_PER_UNIT, magnitude));
        site.emit(asm::v_rndne_f32(subnormal, subnormal));
        site.emit(asm::v_cvt_u32_f32(subnormal, subnormal));
        site.emit(asm::v_min_u32(subnormal, LEAST_NORMAL, subnormal));
    }

    fn round_with_noise(&self, site: &mut Site, source: Arg, seed: Arg) {
        /// Enough bits of a step to hold every f32 from half a step up.
        const FRACTION: u32 = 24;
        let &Self { normal, subnormal, spare: steps, .. } = self;
        let magnitude = steps;
        site.emit(asm::v_bfe_u32(magnitude, source, 0, 31));
        site.emit(asm::v_lshrrev_b32(normal, 32 - DROPPED, seed));
        site.emit(asm::v_add3_u32(normal, magnitude, normal, REBIAS.wrapping_neg()));
        site.emit(asm::v_ashrrev_i32(normal, DROPPED, normal));

        site.emit(asm::v_mul_f32(steps, STEPS_PER_UNIT * (1 << FRACTION) as f32, magnitude));
        site.emit(asm::v_cvt_u32_f32(steps, steps));
        site.emit(asm::v_lshrrev_b32(subnormal, 32 - FRACTION, seed));
        let operands = [subnormal, subnormal, steps].map(Arg::Vgpr);
        site.emit(encode_vop3(op::V_ADD_NC_U32, &operands).with(vop3::CLAMP, 1));
        site.emit(asm::v_lshrrev_b32(subnormal, FRACTION, subnormal));
        // Less than half a step never rounds up. From there on, the count of half steps is no limit.
        site.emit(asm::v_lshrrev_b32(steps, FRACTION - 1, steps));
        site.emit(asm::v_min3_u32(subnormal, subnormal, steps, LEAST_NORMAL));
    }

    /// Makes `result` a copy of `old` with the code in each byte that has a bit in `bytes`.
    fn insert(&self, site: &mut Site, result: Vgpr, old: Vgpr, bytes: u8) {
        let &Self { normal: code, subnormal, spare, overflow } = self;
        let limit = overflow.map_or(NAN_CODE.into(), |overflow| {
            // FP16_OVFL stops a large number one short of NaN.
            site.emit(asm::v_bfe_u32(spare, subnormal, LEAST_NORMAL.ilog2(), overflow));
            site.emit(asm::v_sub_nc_u32(spare, NAN_CODE, spare));
            Arg::Vgpr(spare)
        });
        site.emit(asm::v_med3_i32(code, code, subnormal, limit));
        let selector = [0, 1, 2, 3].map(|byte| if bytes >> byte & 1 != 0 { 4 } else { byte });
        site.emit(asm::v_perm_b32(result, code, old, u32::from_le_bytes(selector)));
    }
}
