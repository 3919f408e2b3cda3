//! Forms: the operands of an opcode in one format, with each operand's place worked out at compile time.

use super::Format::*;
use super::constant::Number;
use super::field::{buffer, ds, global, smem, sop, tensor, vop, vop3, vopd, vopd3};
use super::row::{Modifiers, Part, Row, each, traits};
use super::source::{LITERAL, LITERAL64, VGPR};
use super::{Access, Field, Format, Op, Role, Slot, Sreg, op};

/// How a field's bits become an operand.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
pub(super) enum Codec {
    Vgpr,
    /// A source code: a register of either kind, a constant or a selector.
    Source,
    /// A scalar register, in a field that takes no constant.
    Scalar,
    /// Half the number of a scalar register.
    ScalarPair,
    /// VCC, with no field.
    Vcc,
    /// A literal, with no field.
    Literal,
    /// A signed 16-bit constant.
    Simm,
    /// Bits that are printed and encoded like an operand but are none.
    Imm,

    // The rest depend on more than their own field.
    /// VOPD's second result.
    OppositeVgpr,
    /// A source whose width depends on a matrix format.
    Matrix,
    /// Vector addresses whose width or presence depends on other fields.
    FlatAddress,
    ScratchAddress,
    BufferAddress,
    /// The result of an atomic, present only if one is asked for.
    Returned,
    /// The data of a buffer load or store, which may be followed by a fault status.
    BufferData,
    /// The data of a buffer atomic, overwritten if a result is asked for.
    Exchanged,
}

/// One operand of a form.
#[derive(Clone, Copy)]
pub(super) struct Spec {
    pub field: Field,
    pub codec: Codec,
    pub slot: Slot,
    pub role: Option<Role>,
    pub access: Access,
    pub number: Number,
    pub dwords: u8,
    pub half: Half,
    /// The bits of a VGPR's code that are its number.
    index_mask: u8,
    pub bits: Extract,
    bias: u16,
}

/// A field, made ready to be read in few steps.
#[derive(Clone, Copy)]
pub(super) struct Extract {
    word: u8,
    rotation: u8,
    mask: u16,
}

impl Extract {
    pub const ZERO: Self = Self::new(Field::NONE, 0);

    /// Reads `field` shifted left by `shift`.
    const fn new(field: Field, shift: u8) -> Self {
        Self {
            word: field.word() as u8,
            rotation: field.low().wrapping_sub(shift),
            mask: (field.max() << shift) as u16,
        }
    }

    #[inline(always)]
    pub const fn get(&self, words: &[u32; 4]) -> u32 {
        words[self.word as usize % 4].rotate_right(self.rotation as u32) & self.mask as u32
    }
}

/// Where a 16-bit operand says which half of its VGPR it means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Half {
    /// The operand is whole registers.
    None,
    /// In bit 7 of the register number.
    InIndex,
    InOpsel,
}

/// The operands of an opcode in one format, or in one half of a dual one. Many opcodes share each form.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub format: Format,
    /// Sets of implicit registers.
    pub reads: u8,
    pub writes: u8,
    /// A bit for each of the format's source fields that the opcode ignores.
    pub unused: u8,
    /// The words of literal that the opcode implies.
    pub implied_words: u8,
    /// Whether it is a whole instruction, and each operand depends on its own field alone.
    pub is_regular: bool,
    /// Whether more than its source fields can change the length or the opcode.
    pub depends_on_more: bool,
    pub is_indexed: bool,
    count: u8,
    specs: [Spec; 5],
}

impl Form {
    /// The operands in assembly order.
    #[inline]
    pub const fn specs(&self) -> &[Spec] {
        self.specs.split_at(self.count as usize).0
    }

    /// A number that holds all that [`Self::new`] looks at.
    pub const fn signature(op: Op, row: &Row, format: Format, is_y: bool) -> u128 {
        let mut signature = 1;
        each!((_index, &(access, part, number, bits)) in row.operands => {
            let width = if bits == 16 { 63 } else { bits.div_ceil(32) as u128 };
            signature = signature << 17 | (access as u128) << 15 | (part as u128) << 9 | (number as u128) << 6 | width;
        });
        each!((_index, &flag) in [is_y, is_atomic(row), is_special(op), is_indexed(row)] => {
            signature = signature << 1 | flag as u128;
        });
        signature << 24 | (format as u128) << 16 | (row.reads as u128) << 8 | row.writes as u128
    }

    pub const fn new(op: Op, row: &Row, format: Format, is_y: bool) -> Self {
        let blank = Spec::new(&(Access::Read, Part::Imm, Number::B32, 0), Sopp, false, false);
        let (mut specs, mut implied_words, mut is_regular) = ([blank; 5], 0, !is_dual(format));
        // The other half uses the other source field.
        let mut unused = if is_dual(format) { 0 } else { (1 << format.sources().len()) - 1 };
        each!((index, operand) in row.operands => {
            let spec = Spec::new(operand, format, is_y, is_atomic(row));
            each!((position, field) in format.sources() => {
                if field.low() == spec.field.low() && matches!(spec.codec, Codec::Source | Codec::Matrix) {
                    unused &= !(1 << position);
                }
            });
            if matches!(spec.codec, Codec::Literal) {
                implied_words = spec.dwords;
            }
            is_regular &= spec.codec as u8 <= Codec::Imm as u8;
            specs[index] = spec;
        });
        let (reads, writes, count) = (row.reads, row.writes, row.operands.len() as u8);
        let depends_on_more = implied_words != 0 || is_dual(format) || is_special(op);
        let is_indexed = is_indexed(row);
        Self {
            format,
            reads,
            writes,
            unused,
            implied_words,
            is_regular,
            depends_on_more,
            is_indexed,
            count,
            specs,
        }
    }
}

const fn is_atomic(row: &Row) -> bool {
    matches!(row.modifiers, Modifiers::Atomic)
}

const fn is_indexed(row: &Row) -> bool {
    row.traits & traits::INDEXED != 0
}

/// Whether the bits outside its opcode field may make `op` another instruction.
const fn is_special(op: Op) -> bool {
    matches!(
        op,
        op::UNKNOWN | op::V_ILLEGAL | op::V_WMMA_LD_SCALE_PAIRED_B32 | op::V_WMMA_LD_SCALE16_PAIRED_B64
    )
}

impl Spec {
    const fn new(operand: &(Access, Part, Number, u16), format: Format, is_y: bool, is_atomic: bool) -> Self {
        let &(access, part, number, bits) = operand;
        let (field, mut codec) = place(part, format, is_y);
        let (mut slot, role) = purpose(part);
        if matches!(part, Part::Vdata) {
            if is_atomic {
                codec = Codec::Exchanged;
            } else if access.writes() {
                slot = Slot::Dst;
            }
        }
        let half = match format {
            _ if bits != 16 => Half::None,
            Vop3 => Half::InOpsel,
            _ => Half::InIndex,
        };
        let (own, doubled) = (Extract::new(field, 0), Extract::new(field, 1));
        let (extract, bias) = match codec {
            Codec::Source | Codec::Matrix | Codec::Scalar => (own, 0),
            Codec::Imm | Codec::Simm => (Extract::ZERO, 0),
            Codec::ScalarPair => (doubled, 0),
            Codec::Vcc => (own, Sreg::VCC_LO.0 as u16),
            Codec::Literal => (own, if bits == 64 { LITERAL64 } else { LITERAL } as u16),
            Codec::OppositeVgpr => (doubled, VGPR as u16),
            _ => (own, VGPR as u16),
        };
        Self {
            field,
            codec,
            slot,
            role,
            access,
            number,
            dwords: bits.div_ceil(32) as u8,
            half,
            index_mask: if matches!(half, Half::InIndex) { 0x7F } else { 0xFF },
            bits: extract,
            bias,
        }
    }

    /// The code that a 9-bit source field would have for this operand.
    #[inline(always)]
    pub fn code(&self, words: &[u32; 4]) -> u32 {
        self.bits.get(words) + u32::from(self.bias)
    }

    /// The number within its bank of the VGPR that `code` names, if it names one.
    #[inline(always)]
    pub fn vgpr_index(&self, code: u32) -> Option<u8> {
        (code >= VGPR).then_some(code as u8 & self.index_mask)
    }
}

/// A part's slot, and the bank it uses if it is a VGPR.
const fn purpose(part: Part) -> (Slot, Option<Role>) {
    use Part::*;
    match part {
        Vdst | Sdst | Returned => (Slot::Dst, Some(Role::Dst)),
        Compare | Carry => (Slot::Sdst, None),
        Src0 | MatrixA | Literal | Simm | Imm | Count => (Slot::Src0, Some(Role::Src0)),
        Src1 | MatrixB | Factor => (Slot::Src1, Some(Role::Src1)),
        Src2 | Mask | Addend => (Slot::Src2, Some(Role::Src2)),
        ScaleA => (Slot::ScaleA, None),
        ScaleB => (Slot::ScaleB, None),
        Sbase | Soffset | Ioffset | Saddr | Group0 | Group1 | Group2 | Group3 => (Slot::Addr, None),
        Vaddr => (Slot::Addr, Some(Role::Src0)),
        LdsTo => (Slot::Addr, Some(Role::Dst)),
        LdsFrom => (Slot::Addr, Some(Role::Src1)),
        Data0 => (Slot::Data, Some(Role::Src1)),
        Data1 => (Slot::Data, Some(Role::Src2)),
        Vdata => (Slot::Data, Some(Role::Dst)),
    }
}

/// Where a format keeps a part.
const fn place(part: Part, format: Format, is_y: bool) -> (Field, Codec) {
    use Codec::{Scalar, Source, Vgpr};
    use Part::*;
    match (format, part) {
        (_, Factor | Addend | Literal) => (Field::NONE, Codec::Literal),

        (Sop1 | Sop2 | Sopk, Sdst) | (Sopk, Src0) => (sop::SDST, Scalar),
        (Sop1 | Sop2 | Sopc, Src0) => (sop::SSRC0, Source),
        (Sop2 | Sopc, Src1 | Src2) => (sop::SSRC1, Source),
        (Sop1, Imm) => (sop::SSRC0, Codec::Imm),
        (Sopk | Sopp, Imm) => (sop::SIMM16, Codec::Imm),
        (Sopk, Simm) => (sop::SIMM16, Codec::Simm),

        (Smem, Sdst) => (smem::SDATA, Scalar),
        (Smem, Count) => (smem::SDATA, Codec::Imm),
        (Smem, Sbase) => (smem::SBASE, Codec::ScalarPair),
        (Smem, Soffset) => (smem::SOFFSET, Scalar),
        (Smem, Ioffset) => (smem::IOFFSET, Codec::Imm),

        (Vop1 | Vop2, Vdst) => (vop::VDST, Vgpr),
        (Vop1, Sdst) => (vop::VDST, Scalar),
        (Vop1 | Vop2 | Vopc, Src0) => (vop::SRC0, Source),
        (Vop2 | Vopc, Src1 | Src2) => (vop::VSRC1, Vgpr),
        (Vop2 | Vopc | Vopd, Compare | Carry | Mask) => (Field::NONE, Codec::Vcc),

        (Vop3 | Vop3p, Vdst) => (vop3::VDST, Vgpr),
        (Vop3, Sdst | Compare) => (vop3::VDST, Scalar),
        (Vop3, Carry) => (vop3::SDST, Scalar),
        (Vop3 | Vop3p, Src0 | ScaleA) => (vop3::SRC0, Source),
        (Vop3 | Vop3p, Src1 | ScaleB) => (vop3::SRC1, Source),
        (Vop3 | Vop3p, Src2 | Mask) => (vop3::SRC2, Source),
        (Vop3p, MatrixA) => (vop3::SRC0, Codec::Matrix),
        (Vop3p, MatrixB) => (vop3::SRC1, Codec::Matrix),

        (Vopd, Vdst) if is_y => (vopd::VDSTY, Codec::OppositeVgpr),
        (Vopd, Vdst) => (vopd::VDSTX, Vgpr),
        (Vopd | Vopd3, Src0) => (if is_y { vopd::SRCY0 } else { vopd::SRCX0 }, Source),
        (Vopd, Src1 | Src2) => (if is_y { vopd::VSRCY1 } else { vopd::VSRCX1 }, Vgpr),
        (Vopd3, Vdst) => (if is_y { vopd3::VDSTY } else { vopd3::VDSTX }, Vgpr),
        (Vopd3, Src1) => (if is_y { vopd3::VSRCY1 } else { vopd3::VSRCX1 }, Vgpr),
        (Vopd3, Src2) => (if is_y { vopd3::VSRCY2 } else { vopd3::VSRCX2 }, Vgpr),
        (Vopd3, Mask) => (if is_y { vopd3::VSRCY2 } else { vopd3::VSRCX2 }, Scalar),

        (Ds, Vdst) => (ds::VDST, Vgpr),
        (Ds, Vaddr) => (ds::ADDR, Vgpr),
        (Ds, Data0) => (ds::DATA0, Vgpr),
        (Ds, Data1) => (ds::DATA1, Vgpr),

        (Flat | Global | Scratch, Vdst | LdsTo) => (global::VDST, Vgpr),
        (Flat | Global, Returned) => (global::VDST, Codec::Returned),
        (Flat | Global, Vaddr) => (global::VADDR, Codec::FlatAddress),
        (Scratch, Vaddr) => (global::VADDR, Codec::ScratchAddress),
        (Flat | Global | Scratch, Data0 | LdsFrom) => (global::VSRC, Vgpr),
        (Flat | Global | Scratch, Saddr) => (global::SADDR, Scalar),

        (Buffer, Vdata) => (buffer::VDATA, Codec::BufferData),
        (Buffer, Vaddr) => (buffer::VADDR, Codec::BufferAddress),
        (Buffer, Sbase) => (buffer::RSRC, Scalar),
        (Buffer, Soffset) => (buffer::SOFFSET, Scalar),

        (Tensor, Group0) => (tensor::GROUP0, Scalar),
        (Tensor, Group1) => (tensor::GROUP1, Scalar),
        (Tensor, Group2) => (tensor::GROUP2, Scalar),
        (Tensor, Group3) => (tensor::GROUP3, Scalar),

        _ => panic!("the table gives a format an operand for which it has no field"),
    }
}

#[inline]
pub(super) const fn is_dual(format: Format) -> bool {
    matches!(format, Vopd | Vopd3)
}
