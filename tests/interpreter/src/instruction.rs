//! An instruction's bits.
//!
//! Lengths and opcodes come from the product's tables. Fields, operand widths and banks of every
//! instruction with exact semantics are read here, from the ISA guide, so that an error in those
//! tables cannot hide on both sides of a comparison.

use hotswap_tool::isa::{Inst, Op};

/// A microcode format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Encoding {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vopc,
    Vop3,
    Vop3p,
    Vopd,
    Vopd3,
    Ds,
    Buffer,
    Tensor,
    Flat,
    Scratch,
    Global,
}

#[derive(Clone, Copy)]
pub(crate) struct Instruction {
    pub decoded: Inst,
    pub op: Op,
    pub encoding: Encoding,
    pub bits: u128,
    pub bytes: u64,
}

impl Instruction {
    pub fn decode(code: &[u8]) -> Option<Self> {
        use Encoding::*;
        let decoded = Inst::decode(code).ok()?;
        let mut bytes = [0; 16];
        let size = decoded.size() as usize;
        bytes[..size].copy_from_slice(&code[..size]);
        let encoding = match (bytes[3], bytes[2] >> 7) {
            (0x7C..=0x7D, _) => Vopc,
            (0x7E..=0x7F, _) => Vop1,
            (0x00..=0x7B, _) => Vop2,
            (0xBE, 1) => Sop1,
            (0xBF, 0) => Sopc,
            (0xBF, _) => Sopp,
            (0xB0..=0xBE, _) => Sopk,
            (0x80..=0xAF, _) => Sop2,
            (0xC4..=0xC7, _) => Buffer,
            (0xC8..=0xCB, _) => Vopd,
            (0xCC, _) => Vop3p,
            (0xCF, _) => Vopd3,
            (0xD0..=0xD3, _) => Tensor,
            (0xD4..=0xD7, _) => Vop3,
            (0xD8..=0xDB, _) => Ds,
            (0xEC, _) => Flat,
            (0xED, _) => Scratch,
            (0xEE, _) => Global,
            (0xF4..=0xF7, _) => Smem,
            _ => return None,
        };
        Some(Self {
            decoded,
            op: decoded.op(),
            encoding,
            bits: u128::from_le_bytes(bytes),
            bytes: size as u64,
        })
    }

    /// Bits `high` down to `low`, numbered as in the ISA guide.
    pub fn field(&self, high: u32, low: u32) -> u32 {
        (self.bits >> low) as u32 & u32::MAX >> (31 - (high - low))
    }

    /// The same, sign-extended.
    pub fn signed(&self, high: u32, low: u32) -> i64 {
        ((self.bits << (127 - high)) as i128 >> (127 - high + low)) as i64
    }

    pub fn bit(&self, bit: u32) -> bool {
        self.bits >> bit & 1 != 0
    }

    /// What follows the format's own words: a literal or the DPP controls.
    pub fn trailer(&self) -> u64 {
        (self.bits >> self.format_bits()) as u64
    }

    /// The first 64 bits, without any trailer.
    pub fn head(&self) -> u64 {
        (self.bits & ((1 << self.format_bits()) - 1)) as u64
    }

    fn format_bits(&self) -> u32 {
        use Encoding::*;
        if matches!(self.encoding, Sop1 | Sop2 | Sopc | Sopk | Sopp | Vop1 | Vop2 | Vopc) { 32 } else { 64 }
    }
}
