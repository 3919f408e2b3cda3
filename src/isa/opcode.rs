//! Opcodes, and what is known of one whatever its format.

use std::fmt;

use super::row::{Modifiers, each, traits};
use super::table::ROWS;

/// A mnemonic. It is the same in every format that has it; the constants are in [`op`](super::op).
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Op(pub(super) u16);

/// The unit that executes an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// Scalar arithmetic, and everything else in SOP1, SOP2, SOPC and SOPK.
    Salu,
    /// SOPP: branches, waits and directives.
    Control,
    /// Scalar memory.
    Smem,
    /// Vector arithmetic that is in neither of the next two classes.
    Valu,
    /// 16- and 32-bit transcendentals.
    Trans,
    /// WMMA, SWMMAC and lone scale prefixes.
    Wmma,
    /// LDS.
    Ds,
    /// Flat, global, scratch and buffer memory.
    Vmem,
    /// Tensor transfers.
    Tensor,
    /// [`op::UNKNOWN`](super::op::UNKNOWN).
    Unknown,
}

/// Holds no pointer, so that loading the library relocates nothing.
#[derive(Clone, Copy)]
struct Facts {
    name_start: u16,
    name_len: u8,
    class: Class,
    modifiers: Modifiers,
    traits: u8,
}

const FACTS_BY_OP: [Facts; Op::COUNT] = {
    let blank =
        Facts { name_start: 0, name_len: 0, class: Class::Unknown, modifiers: Modifiers::Plain, traits: 0 };
    let mut facts = [blank; Op::COUNT];
    let mut name_start = 0;
    each!((index, row) in ROWS => {
        let name_len = row.name.len() as u8;
        facts[index] = Facts { name_start, name_len, class: row.class, modifiers: row.modifiers, traits: row.traits };
        name_start += name_len as u16;
    });
    facts
};

static FACTS: [Facts; Op::COUNT] = FACTS_BY_OP;

/// All names in lower case, end to end.
static NAMES: &str = {
    const LAST: Facts = FACTS_BY_OP[Op::COUNT - 1];
    const LEN: usize = LAST.name_start as usize + LAST.name_len as usize;
    static BYTES: [u8; LEN] = {
        let mut bytes = [0; LEN];
        let mut rest = bytes.as_mut_slice();
        each!((_index, row) in ROWS => {
            let name;
            (name, rest) = rest.split_at_mut(row.name.len());
            name.copy_from_slice(row.name.as_bytes());
        });
        bytes.make_ascii_lowercase();
        bytes
    };
    let Ok(names) = str::from_utf8(&BYTES) else { unreachable!() };
    names
};

impl Op {
    /// How many there are.
    pub const COUNT: usize = ROWS.len();

    /// Every opcode.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u16).map(Self)
    }

    /// The opcode whose [`index`](Self::index) this is.
    pub const fn from_index(index: usize) -> Self {
        assert!(index < Self::COUNT);
        Self(index as u16)
    }

    /// A number below [`Op::COUNT`], for indexing tables.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// The mnemonic as LLVM spells it, without a format suffix.
    pub fn name(self) -> &'static str {
        let facts = &FACTS[self.index()];
        &NAMES[facts.name_start.into()..][..facts.name_len.into()]
    }

    /// The unit that executes it.
    #[inline]
    pub const fn class(self) -> Class {
        FACTS[self.index()].class
    }

    /// Whether it reads or writes VGPR lanes other than each active lane's own. DPP makes any opcode do so.
    #[inline]
    pub const fn is_cross_lane(self) -> bool {
        FACTS[self.index()].traits & traits::CROSS_LANE != 0
    }

    /// Whether M0 is added to a register number, so that its operands do not tell what it touches.
    #[inline]
    pub const fn is_indexed(self) -> bool {
        FACTS[self.index()].traits & traits::INDEXED != 0
    }

    /// Whether bits 13 and 14 ask for a matrix to be kept for the next WMMA.
    #[inline]
    pub const fn has_reuse_bits(self) -> bool {
        matches!(self.modifiers(), Modifiers::Matrix | Modifiers::Scales)
    }

    pub(super) const fn modifiers(self) -> Modifiers {
        FACTS[self.index()].modifiers
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
