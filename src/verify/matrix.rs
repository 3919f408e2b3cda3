//! Matrix instructions: which forms A0 lacks, what they compute, and how long they take there.

use super::wave::{Effect, Wave, lanes, mix};
use crate::Family;
use crate::isa::field::{scale, wmma};
use crate::isa::{Format, Inst, Operand, Slot, Value};

const OPCODE: crate::isa::Field = Format::Vop3p.opcode();

const F32_K4: u32 = 0x5d;
const F8F6F4: u32 = 0x33;
const BLOCK32_PREFIX: u32 = 0x35;
const BLOCK16_PREFIX: u32 = 0x3a;
const IU8: u32 = 0x72;
const SPARSE_IU8: u32 = 0x7b;
const M32: u32 = 0x88;
const FP4: u32 = 4;

/// The family that replaces `inst` because A0 cannot run it in this form.
#[inline]
pub fn missing_form(inst: &Inst) -> Option<Family> {
    match inst.get(OPCODE) {
        0x80..=0x83 => Some(Family::WmmaK128F32),
        0x84..=0x87 => Some(Family::WmmaK128F16),
        M32 => Some(Family::WmmaM32F4),
        F8F6F4 if !inst.is_prefixed() => Some(Family::Vop3pxWrap),
        _ => None,
    }
}

/// Whether a matrix instruction with this first word runs on A0 whatever its operands are.
#[inline]
pub fn is_always_sound(first: u32) -> bool {
    !matches!(OPCODE.extract(first), F8F6F4 | BLOCK32_PREFIX | BLOCK16_PREFIX | 0x80..=M32)
}

#[inline]
pub fn has_block16_scales(inst: &Inst) -> bool {
    inst.is_prefixed() && inst.get(OPCODE.in_prefix()) == BLOCK16_PREFIX
}

pub fn without_reuse(inst: &Inst) -> Inst {
    match inst.get(OPCODE) {
        _ if inst.is_prefixed() => {
            inst.with(scale::A_REUSE.in_prefix(), 0).with(scale::B_REUSE.in_prefix(), 0)
        }
        F8F6F4 | M32 => *inst,
        _ => inst.with(wmma::A_REUSE, 0).with(wmma::B_REUSE, 0),
    }
}

pub fn is_sparse(inst: &Inst) -> bool {
    inst.op().name().starts_with("v_swmmac")
}

/// Whether it is a dense product of 8-, 6- or 4-bit floats.
pub fn is_narrow(inst: &Inst) -> bool {
    matches!(inst.get(OPCODE), F8F6F4 | 0x6a..=0x71 | 0x80..=M32)
}

/// The VALU slots that A0 needs between `inst` and a dependent VALU instruction. A dependent matrix
/// instruction needs one more. `None` if it does not run beside the VALU.
pub fn slots(inst: &Inst) -> Option<u8> {
    Some(match inst.get(OPCODE) {
        F32_K4 | BLOCK32_PREFIX | BLOCK16_PREFIX => return None,
        F8F6F4 if inst.matrix_formats().iter().all(|&format| format >= 2) => 4,
        F8F6F4 | IU8 | 0x80..=0x87 => 8,
        SPARSE_IU8 => 4,
        _ if is_sparse(inst) => 2,
        _ => 4,
    })
}

/// Runs a WMMA with K = 128 as one product for each 16 rows, whichever form spells it; `None` for
/// other instructions.
pub fn execute(wave: &mut Wave, inst: &Inst) -> Option<()> {
    let (formats, halves) = match inst.get(OPCODE) {
        opcode @ 0x80..=0x87 => ([opcode >> 1 & 1, opcode & 1], 1),
        M32 => ([FP4, FP4], 2),
        F8F6F4 => (inst.matrix_formats(), 1),
        _ => return None,
    };
    let [a, b, c, d] = [Slot::Src0, Slot::Src1, Slot::Src2, Slot::Dst].map(|slot| inst.operand(slot));
    let (a, b, c, d) = (a?, b?, c?, d?);
    let part = |digest, operand: &Operand, half: u16| match operand.vgpr(wave.banks()) {
        Some(first) => {
            let size = u16::from(operand.dwords) / halves;
            wave.digest(digest, first + half * size, size)
        }
        None => wave.operand_digest(digest, &Operand { dwords: 1, ..*operand }),
    };
    let products: [_; 2] = std::array::from_fn(|half| {
        let a_row = if halves == 2 { half as u32 } else { inst.get(scale::A_ROW.in_prefix()) };
        let product = part(mix(scales(wave, inst, a_row), mix(formats[0], formats[1])), &a, half as u16);
        let product = wave.operand_digest(product, &b);
        let modifiers = inst.get(wmma::NEG_C) << 1 | inst.get(wmma::ABS_C);
        (product, part(mix(product, modifiers), &c, half as u16))
    });
    let (first, size) = (d.vgpr(wave.banks())?, u16::from(d.dwords) / halves);
    for (half, (product, sum)) in (0..halves).zip(products) {
        wave.effects.push(Effect { digest: product, is_ordered: false });
        for index in 0..size {
            let element = mix(sum, index.into());
            wave.set_vector(first + half * size + index, u32::MAX, lanes(|lane| element ^ lane as u32));
        }
    }
    Some(())
}

/// A digest of the scales, which is 0 if all of them are 1.0.
fn scales(wave: &Wave, inst: &Inst, a_row: u32) -> u32 {
    let in_prefix = |field: crate::isa::Field| inst.get(field.in_prefix());
    let sides = [
        (Slot::ScaleA, in_prefix(scale::A_FORMAT), a_row),
        (Slot::ScaleB, in_prefix(scale::B_FORMAT), in_prefix(scale::B_ROW)),
    ];
    sides.into_iter().fold(0, |digest, (slot, format, row)| match inst.operand(slot) {
        Some(source) if source.value != Value::Constant(0) || format != 0 => {
            // Only a VGPR has different scales in its two halves of lanes.
            let row = if matches!(source.value, Value::Vgpr { .. }) { row } else { 0 };
            let kind = [slot as u32, format, row, in_prefix(OPCODE)].into_iter().fold(digest, mix);
            wave.operand_digest(kind, &source)
        }
        _ => digest,
    })
}
