//! Builds instructions from an opcode and operands, with the bits that LLVM's assembler would choose.

use super::constant::Number;
use super::field::{buffer, dpp, global, smem, vop3, vop3p};
use super::form::{Codec, Form, Half, Spec, is_dual};
use super::index::Encoding;
use super::row::{Modifiers, implicit};
use super::source::{LITERAL, LITERAL64, VGPR};
use super::{BankNeeds, Field, Format, Inst, Op, Sreg, Vgpr};

/// An operand to encode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arg {
    /// The first of some physical vector registers. For a 16-bit operand, its low half.
    Vgpr(Vgpr),
    /// The first of some scalar registers. [`Sreg::NULL`] also stands for `off`, and for an atomic's unwanted result.
    Scalar(Sreg),
    /// The bits that the operand is to have.
    Const(u64),
    /// A [`source`](super::source) code.
    Special(u8),
}

macro_rules! into_arg {
    ($($value:ident: $type:ty => $arg:expr),* $(,)?) => {$(
        impl From<$type> for Arg {
            #[inline]
            fn from($value: $type) -> Self {
                $arg
            }
        }
    )*};
}

into_arg! {
    register: Vgpr => Self::Vgpr(register),
    register: Sreg => Self::Scalar(register),
    value: u16 => Self::Const(value.into()),
    value: u32 => Self::Const(value.into()),
    value: u64 => Self::Const(value),
    value: i16 => i64::from(value).into(),
    value: i32 => i64::from(value).into(),
    value: i64 => Self::Const(value as u64),
    value: f32 => value.to_bits().into(),
}

/// An instruction, and the banks under which it names the registers it was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoded {
    /// The instruction.
    pub inst: Inst,
    /// The banks.
    pub needs: BankNeeds,
}

impl Encoded {
    /// The same with an offset or modifier set, as by [`Inst::with`].
    #[inline]
    #[must_use]
    pub fn with(self, field: Field, value: u32) -> Self {
        Self { inst: self.inst.with(field, value), ..self }
    }

    /// The same with its first source, a VGPR, read through DPP. The controls are as [`Inst::dpp`] gives them.
    #[must_use]
    pub fn with_dpp(self, (selector, word): (u8, u32)) -> Self {
        let format = self.inst.format();
        let (source, low) = (format.sources()[0], 32 * format.base_length() as u8);
        let word = dpp::SRC0.insert(word, self.inst.get(source));
        Self {
            inst: self.inst.with_all([(source, selector.into()), (Field::bits(low + 31, low), word)]),
            ..self
        }
    }
}

/// Encodes `op` in its shortest form, with operands in assembly order. Offsets and modifiers are left at their defaults.
///
/// The VCC of a compare, carry or select is an operand too. So are SMEM's register offset and a flat instruction's
/// scalar address, which may be NULL. A buffer's vector address is taken as an offset.
///
/// # Panics
/// If no form has fields for these operands.
#[track_caller]
pub fn encode(op: Op, args: &[Arg]) -> Encoded {
    let Some(encoded) = try_encode(op, args) else { unencodable(op, args) };
    encoded
}

/// Like [`encode`], but always in the VOP3 form.
#[track_caller]
pub fn encode_vop3(op: Op, args: &[Arg]) -> Encoded {
    let Some(encoded) = first_fit(op, args, |format| format == Format::Vop3) else { unencodable(op, args) };
    encoded
}

/// Like [`encode`], but `None` if no form has fields for these operands.
///
/// Rules beyond the encoding, such as the alignment of tuples or the number of scalar sources, are the caller's.
pub fn try_encode(op: Op, args: &[Arg]) -> Option<Encoded> {
    first_fit(op, args, |format| !is_dual(format))
}

#[cold]
#[track_caller]
fn unencodable(op: Op, args: &[Arg]) -> ! {
    panic!("{op:?} cannot take {args:?}")
}

#[inline]
fn first_fit(op: Op, args: &[Arg], allowed: impl Fn(Format) -> bool) -> Option<Encoded> {
    Encoding::of(op).iter().find_map(|encoding| {
        let form =
            Some(encoding.form()).filter(|form| allowed(form.format) && form.specs().len() == args.len())?;
        let mut draft = Draft::new(op, encoding.opcode, form);
        form.specs().iter().zip(args).try_for_each(|(spec, &arg)| draft.place(spec, arg))?;
        Some(Encoded { inst: Inst::from_words(draft.words)?, needs: draft.needs })
    })
}

/// An instruction being put together. A method returns `None` if its operand does not fit.
struct Draft {
    format: Format,
    words: [u32; 4],
    needs: BankNeeds,
    /// The source code and the stored bits of the one literal.
    literal: Option<(u8, u64)>,
}

impl Draft {
    /// Starts with the opcode, default modifiers, and what LLVM puts in unused fields.
    #[inline]
    fn new(op: Op, opcode: u16, form: &Form) -> Self {
        let words = [form.format.encoding(), 0, 0, 0];
        let mut draft = Self { format: form.format, words, needs: BankNeeds::default(), literal: None };
        draft.set(form.format.opcode(), opcode.into());
        let null = Sreg::NULL.0.into();
        match form.format {
            Format::Vop3 | Format::Vop3p => draft.fill_vop3(op, form),
            Format::Global => draft.set(global::SADDR, null),
            Format::Buffer => draft.set(buffer::FORMAT, 1),
            Format::Smem if !form.specs().is_empty() => draft.set(smem::SOFFSET, null),
            // Unused image fields: a dimension, a component mask and a fifth address.
            Format::Tensor => (draft.words[0], draft.words[1]) = (draft.words[0] | 0x0040_0001, null << 24),
            _ => {}
        }
        draft
    }

    fn fill_vop3(&mut self, op: Op, form: &Form) {
        if form.writes & implicit::EXEC != 0 {
            self.set(vop3::VDST, Sreg::EXEC_LO.0.into());
        }
        match op.modifiers() {
            Modifiers::Packed | Modifiers::FixedMatrix => {
                self.set(vop3p::OPSEL_HI, 3);
                self.set(vop3p::OPSEL_HI2, 1);
            }
            Modifiers::Matrix => self.set(vop3p::OPSEL_HI, 3),
            Modifiers::Scales => self.set(vop3p::SRC2, VGPR),
            _ => {}
        }
    }

    #[inline]
    fn set(&mut self, field: Field, value: u32) {
        let word = &mut self.words[field.word() % 4];
        *word = field.insert(*word, value);
    }

    #[inline]
    fn place(&mut self, spec: &Spec, arg: Arg) -> Option<()> {
        use Codec::*;
        let code = match (spec.codec, arg) {
            (Source | Matrix, Arg::Vgpr(register)) => VGPR + self.vgpr(spec, register)?,
            (Vgpr | FlatAddress | BufferData | Exchanged, Arg::Vgpr(register)) => {
                self.vgpr(spec, register)?
            }
            (ScratchAddress | BufferAddress | Returned, Arg::Vgpr(register)) => {
                let enable = match spec.codec {
                    ScratchAddress => global::SVE,
                    BufferAddress => buffer::OFFEN,
                    _ => global::TH,
                };
                self.set(enable, 1);
                self.vgpr(spec, register)?
            }
            (ScratchAddress | BufferAddress | Returned, Arg::Scalar(Sreg::NULL)) => 0,
            (Vcc, Arg::Scalar(Sreg::VCC_LO)) => 0,
            (Source | Scalar, Arg::Scalar(Sreg(code @ 0..128))) | (Source, Arg::Special(code)) => code.into(),
            (ScalarPair, Arg::Scalar(Sreg(code))) if code % 2 == 0 => u32::from(code / 2),
            (Source, Arg::Const(value)) => self.constant(spec.number, fit(value, spec.number)?)?.into(),
            (Literal, Arg::Const(value)) => {
                self.literal(if spec.dwords == 2 { LITERAL64 } else { LITERAL }, fit(value, spec.number)?)?;
                0
            }
            (Simm | Imm, Arg::Const(value)) => fit_bits(value, spec.field.width())? as u32,
            _ => return None,
        };
        (code <= spec.field.max()).then(|| self.set(spec.field, code))
    }

    #[inline]
    fn vgpr(&mut self, spec: &Spec, register: Vgpr) -> Option<u32> {
        let last_bank = spec.role.map_or(0, |role| {
            self.needs = self.needs.require(role, register.bank());
            3
        });
        let last_index = if spec.half == Half::InIndex { 0x7F } else { 0xFF };
        (register.bank() <= last_bank && register.index() <= last_index).then_some(register.index().into())
    }

    #[inline]
    fn constant(&mut self, number: Number, value: u64) -> Option<u8> {
        if let Some(code) = number.inline_code(value) {
            return Some(code);
        }
        let allows_64 = self.format.base_length() == 1;
        // Like LLVM, rely on how a 64-bit integer is extended only when there is no other way.
        let is_ambiguous = matches!(number, Number::I64 | Number::U64) && value > i32::MAX as u64;
        match number.literal(value) {
            Some(literal) if !(is_ambiguous && allows_64) => self.literal(LITERAL, literal.into()),
            _ if allows_64 => self.literal(LITERAL64, value),
            _ => None,
        }
    }

    #[inline]
    fn literal(&mut self, code: u8, stored: u64) -> Option<u8> {
        let base = self.format.base_length() as usize;
        self.words[base..base + 2].copy_from_slice(&[stored as u32, (stored >> 32) as u32]);
        (*self.literal.get_or_insert((code, stored)) == (code, stored)).then_some(code)
    }
}

#[inline]
fn fit(value: u64, number: Number) -> Option<u64> {
    if number.is_64_bit() { Some(value) } else { fit_bits(value, 32) }
}

/// The low `bits` of `value`, if it is their extension by zero or by sign.
#[inline]
fn fit_bits(value: u64, bits: u8) -> Option<u64> {
    (value >> bits == 0 || value as i64 >> (bits - 1) == -1).then_some(value & ((1 << bits) - 1))
}
