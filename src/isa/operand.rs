//! The registers and constants that an instruction names.

use std::mem;

use super::constant::Number;
use super::field::{buffer, global, vop3, vopd, wmma};
use super::form::{Codec, Half, Spec};
use super::index::FormId;
use super::source::{LITERAL, LITERAL64, VGPR};
use super::{Banks, Class, Field, Inst, Role, ScalarSet, Sreg, Vgpr};

/// What an operand is to its instruction. Both halves of a dual instruction use the same slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    /// The result, vector or scalar.
    Dst,
    /// The lane mask that a compare or a carry writes.
    Sdst,
    /// The first source.
    Src0,
    /// The second source.
    Src1,
    /// The third source, or the lane mask that a select or a carry reads.
    Src2,
    /// The scales of matrix A.
    ScaleA,
    /// The scales of matrix B.
    ScaleB,
    /// Any part of an address or descriptor, scalar or vector.
    Addr,
    /// Data sent to memory.
    Data,
}

/// How an operand is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Only read.
    Read,
    /// Wholly overwritten, in the active lanes.
    Write,
    /// Read and written, or written in a way that may keep part of the old value.
    ReadWrite,
}

impl Access {
    /// Whether the old value matters.
    #[inline]
    pub const fn reads(self) -> bool {
        !matches!(self, Self::Write)
    }

    /// Whether the value may change.
    #[inline]
    pub const fn writes(self) -> bool {
        !matches!(self, Self::Read)
    }
}

/// What an operand names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// The first of some vector registers.
    Vgpr {
        /// The number within the bank.
        index: u8,
        /// What selects the bank. `None` means bank 0.
        role: Option<Role>,
    },
    /// The first of some scalar registers. It is never NULL.
    Scalar(Sreg),
    /// An inline constant or literal, extended to 64 bits for a 64-bit type and otherwise to 32.
    Constant(u64),
    /// Another [`source`](super::source) code, valid or not.
    Special(u8),
    /// NULL, or an address part that is `off`.
    Null,
}

/// A register or constant operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    /// What it is to the instruction.
    pub slot: Slot,
    /// Where it is encoded, for [`Inst::with`]; [`Field::NONE`] if the opcode implies it.
    pub field: Field,
    /// How it is used.
    pub access: Access,
    /// How many registers it spans.
    pub dwords: u8,
    /// What it names.
    pub value: Value,
}

impl Operand {
    /// Its first physical register, if it is a VGPR.
    #[inline]
    pub fn vgpr(&self, banks: Banks) -> Option<Vgpr> {
        let Value::Vgpr { index, role } = self.value else { return None };
        Some(physical(index, role, banks))
    }
}

#[inline(always)]
pub(super) fn physical(index: u8, role: Option<Role>, banks: Banks) -> Vgpr {
    // Without a role, the shift goes past all four banks.
    let bank = u16::from(banks.0) >> (2 * role.map_or(4, |role| role as u8)) & 3;
    Vgpr(bank << 8 | u16::from(index))
}

/// An operand whose source code is known, but not yet what that means.
#[derive(Clone, Copy)]
pub(super) struct Located {
    pub slot: Slot,
    pub field: Field,
    pub access: Access,
    pub dwords: u8,
    pub code: u16,
}

/// The specs of both halves of an instruction.
#[derive(Clone)]
struct Specs {
    first: &'static [Spec],
    /// The form whose specs follow.
    later: FormId,
}

impl Iterator for Specs {
    type Item = &'static Spec;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.first.is_empty() && self.later != FormId::NONE {
            self.first = mem::replace(&mut self.later, FormId::NONE).get().specs();
        }
        self.first.split_off_first()
    }
}

impl Inst {
    /// The operands in assembly order: X before Y, and a WMMA's own before its scales.
    ///
    /// VCC is one wherever a short form implies it. Offsets, and immediates other than the values of `s_movk_i32`
    /// and its like, are not. An unknown opcode has none.
    #[inline]
    pub fn operands(&self) -> impl Iterator<Item = Operand> + Clone + use<> {
        let inst = *self;
        self.specs().filter_map(move |spec| inst.resolve(spec))
    }

    /// The first operand in a slot.
    #[inline(never)]
    pub fn operand(&self, slot: Slot) -> Option<Operand> {
        let is_in_place = self.has_operands_in_place();
        for spec in self.specs().filter(|spec| spec.slot == slot || spec.codec == Codec::Exchanged) {
            if let Some(located) = self.locate(spec, is_in_place).filter(|located| located.slot == slot) {
                return Some(self.operand_at(spec, located));
            }
        }
        None
    }

    /// The first scalar register of the operand in a slot.
    pub fn scalar(&self, slot: Slot) -> Option<Sreg> {
        let Value::Scalar(register) = self.operand(slot)?.value else { return None };
        Some(register)
    }

    /// How many operands include a scalar register.
    pub fn operands_naming(&self, register: Sreg) -> usize {
        let names = |Operand { value, dwords, .. }: &Operand| matches!(*value, Value::Scalar(first) if ScalarSet::range(first, *dwords).contains(register));
        self.operands().filter(names).count()
    }

    /// Whether its operands do not tell which VGPRs it touches: it is indexed or unknown.
    #[inline]
    pub fn may_touch_any_vgpr(&self) -> bool {
        self.op().class() == Class::Unknown || self.op().is_indexed() && self.op().class() != Class::Salu
    }

    /// Whether a 16-bit operand means the upper half of its VGPR.
    pub fn is_high_half(&self, slot: Slot) -> bool {
        self.specs().any(|spec| spec.slot == slot && self.selects_high_half(spec))
    }

    pub(super) fn selects_high_half(&self, spec: &Spec) -> bool {
        match (spec.half, spec.role) {
            (Half::InIndex, _) => self
                .resolve(spec)
                .is_some_and(|found| found.vgpr(Banks(0)).is_some() && self.get(found.field) & 0x80 != 0),
            (Half::InOpsel, Some(role)) => self.get(vop3::OPSEL) >> role as u8 & 1 != 0,
            _ => false,
        }
    }

    #[inline]
    pub(super) fn specs(&self) -> impl Iterator<Item = &'static Spec> + Clone + use<> {
        Specs { first: self.kind.form.get().specs(), later: self.kind.second }
    }

    /// The formats of matrices A and B of an f8f6f4 WMMA: 0 is FP8, 1 BF8, 2 FP6, 3 BF6 and 4 FP4.
    #[inline]
    pub fn matrix_formats(&self) -> [u32; 2] {
        [self.get(wmma::A_FORMAT), self.get(wmma::B_FORMAT_HIGH) << 2 | self.get(wmma::B_FORMAT_LOW)]
    }

    /// The truth table of a `v_bitop3*`.
    pub(crate) fn truth_table(&self) -> u32 {
        self.get(vop3::OMOD) << 6 | self.get(vop3::ABS) << 3 | self.get(vop3::NEG)
    }

    /// Whether an atomic asks for the old value, by the lowest bit of its temporal hint.
    #[inline]
    pub(super) fn atomic_returns(&self) -> bool {
        self.get(global::TH) & 1 != 0
    }

    /// The operand that `spec` describes, unless this instruction goes without it.
    #[inline(never)]
    pub(super) fn resolve(&self, spec: &Spec) -> Option<Operand> {
        Some(self.operand_at(spec, self.locate(spec, self.has_operands_in_place())?))
    }

    #[inline(always)]
    fn operand_at(&self, spec: &Spec, Located { slot, field, access, dwords, code }: Located) -> Operand {
        Operand { slot, field, access, dwords, value: self.value(spec, code) }
    }

    #[inline(always)]
    pub(super) fn locate(&self, spec: &Spec, is_in_place: bool) -> Option<Located> {
        let Spec { field, slot, access, dwords, .. } = *spec;
        match spec.codec {
            codec if is_in_place && codec < Codec::Imm => {
                Some(Located { slot, field, access, dwords, code: spec.code(&self.words) as u16 })
            }
            Codec::Imm => None,
            _ => self.locate_by_other_fields(spec),
        }
    }

    #[inline(never)]
    fn locate_by_other_fields(&self, spec: &Spec) -> Option<Located> {
        let Spec { mut field, mut slot, mut access, mut dwords, .. } = *spec;
        let mut words = self.words;
        match slot {
            _ if !self.is_prefixed() => {}
            Slot::ScaleA | Slot::ScaleB => field = field.in_prefix(),
            _ => words = [words[2], words[3], 0, 0],
        }
        let mut code = spec.code(&words);
        match slot {
            Slot::Src0 if self.is_dpp() => {
                let low = 32 * self.format().base_length() as u8;
                field = Field::bits(low + 7, low);
                code = VGPR + self.get(field);
            }
            Slot::Dst if self.is_dpp() => access = Access::ReadWrite,
            _ => {}
        }
        let null = u32::from(Sreg::NULL.0);
        match spec.codec {
            Codec::Returned if !self.atomic_returns() => return None,
            Codec::OppositeVgpr => code |= !self.get(vopd::VDSTX) & 1,
            Codec::Matrix => match self.matrix_formats()[usize::from(slot == Slot::Src1)] {
                2 | 3 => dwords = 12,
                4 => dwords = 8,
                _ => {}
            },
            Codec::FlatAddress if self.get(global::SADDR) == null => dwords = 2,
            Codec::ScratchAddress if self.get(global::SVE) == 0 => code = null,
            Codec::BufferAddress => match self.get(buffer::OFFEN) + self.get(buffer::IDXEN) {
                0 => code = null,
                enabled => dwords = enabled as u8,
            },
            Codec::BufferData if self.get(buffer::TFE) != 0 => {
                (dwords, access) = (dwords + 1, Access::ReadWrite)
            }
            Codec::Exchanged if self.atomic_returns() => (slot, access) = (Slot::Dst, Access::ReadWrite),
            _ => {}
        }
        Some(Located { slot, field, access, dwords, code: code as u16 })
    }

    /// What a source code means to an operand.
    #[inline(always)]
    fn value(&self, spec: &Spec, code: u16) -> Value {
        if let Some(index) = spec.vgpr_index(code.into()) {
            return Value::Vgpr { index, role: spec.role };
        }
        match (spec.codec, code as u8) {
            (Codec::Simm, _) => Value::Constant((self.get_signed(spec.field) as u32).into()),
            (Codec::Scalar, code @ 128..) => Value::Special(code),
            (_, code) => self.scalar_value(spec.number, code),
        }
    }

    /// What a source field of a scalar instruction means to an operand that is a 32-bit integer.
    #[inline(always)]
    pub(crate) fn scalar_source(&self, field: Field) -> Value {
        self.scalar_value(Number::B32, self.get(field) as u8)
    }

    #[inline(always)]
    fn scalar_value(&self, number: Number, code: u8) -> Value {
        let constant = match code {
            _ if code == Sreg::NULL.0 => return Value::Null,
            0..128 => return Value::Scalar(Sreg(code)),
            LITERAL => self.literal().map(|literal| number.extend(literal as u32)),
            LITERAL64 if self.format().base_length() == 1 => {
                self.literal().map(|literal| number.truncate(literal))
            }
            _ => number.inline(code),
        };
        constant.map_or(Value::Special(code), Value::Constant)
    }
}
