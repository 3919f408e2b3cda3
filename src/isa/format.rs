//! Instruction formats.

use super::Field;
use super::field::{sop, vop, vop3, vopd, vopd3};

/// How an instruction's bits are laid out. The names are the ISA guide's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// Scalar, with two sources.
    Sop2,
    /// Scalar, with a 16-bit constant.
    Sopk,
    /// Scalar, with one source.
    Sop1,
    /// Scalar compare.
    Sopc,
    /// Program control.
    Sopp,
    /// Scalar memory.
    Smem,
    /// Vector, with two sources.
    Vop2,
    /// Vector, with one source.
    Vop1,
    /// Vector compare.
    Vopc,
    /// Vector, with up to three sources and modifiers.
    Vop3,
    /// Packed arithmetic and matrix instructions.
    Vop3p,
    /// Two vector instructions.
    Vopd,
    /// Two vector instructions with up to three sources each.
    Vopd3,
    /// LDS.
    Ds,
    /// Memory by generic address.
    Flat,
    /// Global memory, cluster loads included.
    Global,
    /// Private memory.
    Scratch,
    /// Memory through a buffer descriptor.
    Buffer,
    /// Tensor transfers.
    Tensor,
}

use Format::*;

impl Format {
    /// Where two formats match a word, the later one is meant.
    pub(super) const ALL: [Self; 19] = [
        Sop2, Sopk, Sop1, Sopc, Sopp, Smem, Vop2, Vop1, Vopc, Vop3, Vop3p, Vopd, Vopd3, Ds, Flat, Global,
        Scratch, Buffer, Tensor,
    ];

    /// The first word with only the identifying bits set, how many top bits those are, and the opcode field.
    #[inline(always)]
    const fn head(self) -> (u32, u32, Field) {
        match self {
            Sop2 => (0x8000_0000, 2, Field::bits(29, 23)),
            Sopk => (0xB000_0000, 4, Field::bits(27, 23)),
            Sop1 => (0xBE80_0000, 9, Field::bits(15, 8)),
            Sopc => (0xBF00_0000, 9, Field::bits(22, 16)),
            Sopp => (0xBF80_0000, 9, Field::bits(22, 16)),
            Smem => (0xF400_0000, 6, Field::bits(18, 13)),
            Vop2 => (0x0000_0000, 1, Field::bits(30, 25)),
            Vop1 => (0x7E00_0000, 7, Field::bits(16, 9)),
            Vopc => (0x7C00_0000, 7, Field::bits(24, 17)),
            Vop3 => (0xD400_0000, 6, Field::bits(25, 16)),
            Vop3p => (0xCC00_0000, 8, Field::bits(23, 16)),
            Vopd => (0xC800_0000, 6, vopd::OPX),
            Vopd3 => (0xCF00_0000, 8, vopd3::OPX),
            Ds => (0xD800_0000, 6, Field::bits(25, 18)),
            Flat => (0xEC00_0000, 8, Field::bits(21, 14)),
            Global => (0xEE00_0000, 8, Field::bits(21, 14)),
            Scratch => (0xED00_0000, 8, Field::bits(21, 14)),
            Buffer => (0xC400_0000, 6, Field::bits(21, 14)),
            Tensor => (0xD000_0000, 6, Field::bits(21, 14)),
        }
    }

    /// The first word with only the identifying bits set.
    pub(super) const fn encoding(self) -> u32 {
        self.head().0
    }

    /// The opcode field; in a dual instruction, that of the X half.
    #[inline(always)]
    pub const fn opcode(self) -> Field {
        self.head().2
    }

    /// The identifying bits, and their value.
    pub(super) const fn identity(self) -> (Field, u32) {
        let (encoding, bits, _) = self.head();
        (Field::bits(31, 32 - bits as u8), encoding >> (32 - bits))
    }

    /// The opcode field of a dual instruction's Y half.
    pub(super) const fn opcode_y(self) -> Field {
        match self {
            Vopd => vopd::OPY,
            Vopd3 => vopd3::OPY,
            _ => Field::NONE,
        }
    }

    /// The format that a first word announces.
    pub(super) const fn of(first: u32) -> Option<Self> {
        let mut index = Self::ALL.len();
        while index > 0 {
            index -= 1;
            let (field, value) = Self::ALL[index].identity();
            if field.extract(first) == value {
                return Some(Self::ALL[index]);
            }
        }
        None
    }

    /// The fields that may hold a constant or a special selector. All lie in the first two words.
    #[inline(always)]
    pub(super) const fn sources(self) -> &'static [Field] {
        match self {
            Sop1 => &[sop::SSRC0],
            Sop2 | Sopc => &[sop::SSRC0, sop::SSRC1],
            Vop1 | Vop2 | Vopc => &[vop::SRC0],
            Vop3 | Vop3p => &[vop3::SRC0, vop3::SRC1, vop3::SRC2],
            Vopd | Vopd3 => &[vopd::SRCX0, vopd::SRCY0],
            _ => &[],
        }
    }

    /// The number of words without any literal, DPP word or prefix.
    #[inline(always)]
    pub(super) const fn base_length(self) -> u32 {
        match self {
            Sop1 | Sop2 | Sopk | Sopc | Sopp | Vop1 | Vop2 | Vopc => 1,
            Smem | Vop3 | Vop3p | Vopd | Ds => 2,
            Vopd3 | Flat | Global | Scratch | Buffer | Tensor => 3,
        }
    }

    #[inline(always)]
    pub(super) const fn allows_dpp(self) -> bool {
        matches!(self, Vop1 | Vop2 | Vopc | Vop3 | Vop3p)
    }
}
