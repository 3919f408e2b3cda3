//! The vocabulary of the generated table. Rows exist only at compile time, where they are expanded into forms.

use super::constant::Number;
use super::{Access, Class, Format};

/// One mnemonic.
pub(super) struct Row {
    pub name: &'static str,
    pub class: Class,
    pub modifiers: Modifiers,
    /// Each format that has it, shortest first, with its opcode there.
    pub encodings: &'static [(Format, u16)],
    /// In assembly order. A width of 16 bits means one half of a VGPR.
    pub operands: &'static [(Access, Part, Number, u16)],
    /// Sets of [`implicit`] registers.
    pub reads: u8,
    pub writes: u8,
    /// A set of [`traits`].
    pub traits: u8,
}

/// What an operand is for. Which field holds it depends on the format.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Vdst,
    Sdst,
    /// The lane mask that a compare writes.
    Compare,
    /// The lane mask written beside a result.
    Carry,
    Src0,
    Src1,
    Src2,
    /// The lane mask read by a select, or as a carry.
    Mask,
    /// The literal of `fmamk`.
    Factor,
    /// The literal of `fmaak`.
    Addend,
    /// The literal of `s_setreg_imm32_b32`.
    Literal,
    /// A signed 16-bit value.
    Simm,
    /// Bits whose meaning is the opcode's own, such as a wait count.
    Imm,
    /// A matrix whose size depends on a format field.
    MatrixA,
    MatrixB,
    ScaleA,
    ScaleB,
    Sbase,
    Soffset,
    Ioffset,
    /// The number in SMEM's data field when that names no register.
    Count,
    Saddr,
    Vaddr,
    /// The LDS address of an asynchronous load.
    LdsTo,
    /// The LDS address of an asynchronous store.
    LdsFrom,
    Data0,
    Data1,
    /// A buffer instruction's only data field.
    Vdata,
    /// The result of an atomic, if one is asked for.
    Returned,
    Group0,
    Group1,
    Group2,
    Group3,
}

/// What the modifier bits mean, where the format alone does not say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Modifiers {
    Plain,
    SourceByte,
    ResultByte,
    ScaleSelect,
    TruthTable,
    Permute,
    Packed,
    Mix,
    Matrix,
    /// A matrix instruction without reuse bits.
    FixedMatrix,
    MatrixFormats,
    Scales,
    TwoOffsets,
    Store,
    Atomic,
}

/// Scalar state that an opcode uses without naming it. VCC and EXEC are the low halves.
pub(super) mod implicit {
    pub const SCC: u8 = 1;
    pub const M0: u8 = 2;
    pub const EXEC: u8 = 4;
    pub const EXEC_HI: u8 = 8;
    pub const VCC: u8 = 16;
    pub const ANY: u8 = 32;
}

pub(super) mod traits {
    pub const CROSS_LANE: u8 = 1;
    pub const INDEXED: u8 = 2;
}

/// Defines the `op` constants and `ROWS`.
macro_rules! opcodes {
    (@access r) => { Access::Read };
    (@access w) => { Access::Write };
    (@access rw) => { Access::ReadWrite };
    ($(
        $name:ident $class:ident $modifiers:ident [$($format:ident $opcode:literal),*]
        ($($access:ident $part:ident $number:ident $bits:literal),*)
        $(reads($($read:ident)*))? $(writes($($write:ident)*))? $(is($($trait:ident)*))?;
    )*) => {
        use super::constant::Number;
        use super::row::{Modifiers, Part, Row, implicit, traits};
        use super::{Access, Class, Format};

        /// An [`Op`](super::Op) for each mnemonic.
        ///
        /// `UNKNOWN` is any opcode that the table lacks, `V_DUAL` any VOPD or VOPD3, and `V_ILLEGAL` the zero word.
        pub mod op {
            use crate::isa::Op;

            #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
            enum Index { $($name),* }

            $(
                #[doc = stringify!($name)]
                pub const $name: Op = Op(Index::$name as u16);
            )*
        }

        pub(super) const ROWS: &[Row] = &[$(
            Row {
                name: stringify!($name),
                class: Class::$class,
                modifiers: Modifiers::$modifiers,
                encodings: &[$((Format::$format, $opcode)),*],
                operands: &[$((opcodes!(@access $access), Part::$part, Number::$number, $bits)),*],
                reads: 0 $($(| implicit::$read)*)?,
                writes: 0 $($(| implicit::$write)*)?,
                traits: 0 $($(| traits::$trait)*)?,
            }
        ),*];
    };
}
pub(super) use opcodes;

/// A `for` loop over a slice that is allowed in constant expressions.
macro_rules! each {
    (($index:ident, $item:pat) in $slice:expr => $body:block) => {
        let mut next = 0;
        while next < $slice.len() {
            let ($index, $item) = (next, &$slice[next]);
            next += 1;
            $body
        }
    };
}
pub(super) use each;
