//! `cvt-scale-block16`: A0 has the scaled unpacking conversions, but not the values of `scale_sel`
//! that are meant for blocks of 16.
//!
//! Trigger: `v_cvt_scale_pk*` with such a value. For 4- and 6-bit sources, block-32 selects pick the
//! same scales once two bytes are swapped. For 8-bit sources they give the whole wave one byte, so
//! each half of the wave gets a conversion of its own.

use super::Rule;
use crate::Family;
use crate::isa::field::{dpp, vop3};
use crate::isa::source::{DPP16, LITERAL};
use crate::isa::{Arg, Encoded, Field, Inst, Op, Slot, Sreg, Value, Vgpr, asm, encode, op};
use crate::patch::scratch::Vgprs;
use crate::patch::site::{Reason, Site};

const SELECT: Field = vop3::OPSEL;
/// Lane `i` of each four reads lane `i`.
const OWN_LANE: u32 = 0b11_10_01_00;

/// Those of 8-bit sources come first.
const OPS: [Op; 15] = [
    op::V_CVT_SCALE_PK8_F16_FP8,
    op::V_CVT_SCALE_PK8_BF16_FP8,
    op::V_CVT_SCALE_PK8_F32_FP8,
    op::V_CVT_SCALE_PK8_F16_BF8,
    op::V_CVT_SCALE_PK8_BF16_BF8,
    op::V_CVT_SCALE_PK8_F32_BF8,
    op::V_CVT_SCALE_PK8_F16_FP4,
    op::V_CVT_SCALE_PK8_BF16_FP4,
    op::V_CVT_SCALE_PK8_F32_FP4,
    op::V_CVT_SCALE_PK16_F16_FP6,
    op::V_CVT_SCALE_PK16_BF16_FP6,
    op::V_CVT_SCALE_PK16_F32_FP6,
    op::V_CVT_SCALE_PK16_F16_BF6,
    op::V_CVT_SCALE_PK16_BF16_BF6,
    op::V_CVT_SCALE_PK16_F32_BF6,
];

pub const RULE: Rule = Rule {
    family: Family::CvtScaleBlock16,
    ops: &OPS,
    applies: |Site { inst, .. }| inst.get(SELECT) & if has_8_bit_source(inst) { 8 } else { 4 } != 0,
    rewrite: |site| if has_8_bit_source(&site.inst) { convert_by_halves(site) } else { swap_scales(site) },
};

fn has_8_bit_source(inst: &Inst) -> bool {
    OPS[..6].contains(&inst.op())
}

/// The bytes of the scale, if they are known.
fn known_scale(site: &mut Site) -> Option<[u8; 4]> {
    let value = match site.inst.operand(Slot::Src1)?.value {
        Value::Constant(value) => {
            if value != 0 && site.inst.literal().is_none() {
                site.warn("a conversion's scale is an inline constant, which is taken as its 32-bit value");
            }
            value as u32
        }
        Value::Scalar(register) => site.facts().constant(register, site.at).value()?,
        _ => return None,
    };
    Some(value.to_le_bytes())
}

/// The site's conversion with other operands.
fn convert(site: &mut Site, result: Vgpr, scale: Arg, select: u32) -> Result<Encoded, Reason> {
    let source = site.vgpr(Slot::Src0).ok_or("its first source must be in VGPRs")?;
    Ok(encode(site.inst.op(), &[result.into(), source.into(), scale]).with(SELECT, select))
}

/// Selects 4 to 7 take bytes 0 and 2, or 1 and 3, where 0 to 3 take bytes 0 and 1, or 2 and 3.
fn swap_scales(site: &mut Site) -> Result<(), Reason> {
    let swap = |[a, b, c, d]: [u8; 4]| u32::from_le_bytes([a, c, b, d]);
    let select = site.inst.get(SELECT) & 3;
    if let Some(bytes) = known_scale(site) {
        let inst = site.inst.with(SELECT, select);
        let swapped = inst.with(vop3::SRC1, LITERAL.into()).with_literal(swap(bytes).into());
        site.emit_like_original(if bytes[1] == bytes[2] { inst } else { swapped });
        return Ok(());
    }
    // A lane takes its scale from another, which may be inactive.
    let swapped = site.scratch_vgprs(Vgprs::all_lanes(1))?;
    site.in_all_lanes(|site| {
        let scale = site.arg(Slot::Src1);
        let scale = if scale == Sreg::EXEC_LO.into() { site.outer_exec() } else { scale };
        site.emit(asm::v_perm_b32(swapped, scale, scale, swap([0, 1, 2, 3])));
        Ok(())
    })?;
    let result = site.vgpr(Slot::Dst).ok_or("it has no result")?;
    convert(site, result, swapped.into(), select).map(|conversion| site.emit(conversion))
}

/// Selects 8 to 11 give lanes 0 to 15 the byte of the select 8 less, and the others that of the select 4 less.
fn convert_by_halves(site: &mut Site) -> Result<(), Reason> {
    let (lower, upper) = (site.inst.get(SELECT) - 8, site.inst.get(SELECT) - 4);
    if lower > 3 {
        return Err("`scale_sel` 12 to 15 are reserved for 8-bit sources");
    }
    let byte = lower as usize & 2;
    if known_scale(site).is_some_and(|bytes| bytes[byte] == bytes[byte + 1]) {
        site.emit_like_original(site.inst.with(SELECT, lower));
        return Ok(());
    }
    let (banks, scale) = (site.banks_of_tuples()?, site.arg(Slot::Src1));
    if matches!((lower, scale), (1 | 2, Arg::Vgpr(_))) {
        site.warn(
            "sources disagree on the lanes that `scale_sel` 9 and 10 read; bit 0 is taken to choose them",
        );
    }
    let result = site.inst.operand(Slot::Dst).and_then(|o| Some((o.vgpr(banks)?, o.dwords)));
    let (result, count) = result.ok_or("it has no result")?;
    let other = site.scratch_vgprs(Vgprs::active(count))?;
    for (target, select) in [(other, upper), (result, lower)] {
        convert(site, target, scale, select).map(|conversion| site.emit(conversion))?;
    }
    let upper_lanes = [(dpp::DPP_CTRL, OWN_LANE), (dpp::ROW_MASK, 0b10), (dpp::BANK_MASK, 0b1111)];
    let controls = (DPP16, upper_lanes.into_iter().fold(0, |word, (field, value)| field.insert(word, value)));
    for index in 0..count.into() {
        site.emit(asm::v_mov_b32(result + index, other + index).with_dpp(controls));
    }
    Ok(())
}
