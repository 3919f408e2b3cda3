//! One instruction, and decoding it.

use std::{fmt, iter};

use super::field::sop;
use super::form::is_dual;
use super::index::{Entry, FormId, Head};
use super::length::{Rule, is_scaled_wmma};
use super::source::{DPP16, FLAT_SCRATCH_BASE_HI, FLAT_SCRATCH_BASE_LO};
use super::{Field, Format, Op, op};

/// Why bytes are no instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The bytes end before the instruction does.
    #[error("the code ends inside an instruction")]
    Truncated,
    /// This first word belongs to no format, so the length is unknown.
    #[error("the word {0:#010x} starts no gfx1250 instruction")]
    UnknownFormat(u32),
}

/// An instruction of up to four words. A scale prefix and its WMMA are one instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Inst {
    /// Zero beyond `len`.
    pub(super) words: [u32; 4],
    pub(super) form: FormId,
    /// The form of the Y half or of the scale prefix.
    pub(super) second: FormId,
    op: Op,
    format: Format,
    len: u8,
}

/// Masks that keep the words of an instruction, by its length modulo 4.
const KEPT: [[u32; 4]; 4] = [[!0, !0, !0, !0], [!0, 0, 0, 0], [!0, !0, 0, 0], [!0, !0, !0, 0]];

#[inline(always)]
const fn pair(low: u32, high: u32) -> u64 {
    (high as u64) << 32 | low as u64
}

/// The first four words of `code`, with zeros for those it lacks.
#[inline(always)]
fn first_words(code: &[u8]) -> [u32; 4] {
    let (words, _) = code.as_chunks();
    match words.first_chunk::<4>() {
        Some(&[a, b, c, d]) => {
            [u32::from_le_bytes(a), u32::from_le_bytes(b), u32::from_le_bytes(c), u32::from_le_bytes(d)]
        }
        None => std::array::from_fn(|index| words.get(index).map_or(0, |&word| u32::from_le_bytes(word))),
    }
}

impl Inst {
    /// Decodes the instruction at the start of `code`. Fields that its opcode does not use are ignored.
    #[inline(always)]
    pub fn decode(code: &[u8]) -> Result<Self, DecodeError> {
        let words = first_words(code);
        let inst = Self::from_words(words).ok_or(DecodeError::UnknownFormat(words[0]))?;
        if inst.size() as usize > code.len() { Err(DecodeError::Truncated) } else { Ok(inst) }
    }

    /// Decodes the instruction at the start of `words`, if its format is known.
    #[inline(always)]
    pub fn from_words(words: [u32; 4]) -> Option<Self> {
        let head = Head::of(words[0]);
        let (x, y) = (head.opcode.entry(words[0]), head.opcode_y.entry(words[0]));
        let mut inst =
            Self { words, form: x.form, second: y.form, op: x.op, format: head.format?, len: head.rule.base };
        if !(x.is_plain & y.is_plain) | head.rule.may_hold_selector(inst.first_pair()) {
            (inst.form, inst.second, inst.op, inst.len) =
                Self::look_closer(inst.first_pair(), words[2], x, y);
        }
        inst.words = std::array::from_fn(|index| words[index] & KEPT[usize::from(inst.len) % 4][index]);
        Some(inst)
    }

    /// The forms, opcode and length of an instruction that may be longer than its format, or unknown.
    #[inline(never)]
    fn look_closer(bits: u64, third: u32, x: Entry, y: Entry) -> (FormId, FormId, Op, u8) {
        let Head { rule, opcode, format, .. } = Head::of(bits as u32);
        if is_scaled_wmma(bits, u64::from(third)) {
            let body = opcode.entry(third);
            return (body.form, x.form, body.op, 4);
        }
        let implied = x.form.get().implied_words | y.form.get().implied_words;
        let len = rule.base + rule.announced(bits).words(x.form.get().unused, implied);
        let is_unknown = match x.op {
            op::V_ILLEGAL => bits as u32 != 0,
            _ => format.is_some_and(is_dual) && x.op != y.op,
        };
        if is_unknown { (FormId::NONE, FormId::NONE, op::UNKNOWN, len) } else { (x.form, y.form, x.op, len) }
    }

    /// Joins a scale prefix and the WMMA that it scales.
    ///
    /// # Panics
    /// If the two are not such a pair.
    #[inline]
    pub fn prefixed(prefix: Self, body: Self) -> Self {
        let joined = Self::from_words([prefix.words[0], prefix.words[1], body.words[0], body.words[1]]);
        joined
            .filter(|joined| joined.is_prefixed() && !body.is_prefixed())
            .expect("a scale prefix and its WMMA")
    }

    /// The opcode; of a scaled WMMA, the body's. A dual instruction with an unknown half is [`op::UNKNOWN`].
    #[inline]
    pub const fn op(&self) -> Op {
        self.op
    }

    /// The opcodes of the X and Y halves of [`op::V_DUAL`].
    #[inline]
    pub fn dual_ops(&self) -> Option<[Op; 2]> {
        (self.op == op::V_DUAL).then(|| [self.form.get().op, self.second.get().op])
    }

    /// The layout of its bits.
    #[inline]
    pub const fn format(&self) -> Format {
        self.format
    }

    /// The encoding, with any prefix, literal or DPP word.
    #[inline]
    pub fn words(&self) -> &[u32] {
        &self.words[..self.len.into()]
    }

    /// The length in bytes.
    #[inline]
    pub const fn size(&self) -> u32 {
        4 * self.len as u32
    }

    /// Whether it is a WMMA behind a scale prefix. Nothing else has four words.
    #[inline]
    pub const fn is_prefixed(&self) -> bool {
        self.len == 4
    }

    #[inline]
    const fn word_of(&self, field: Field) -> usize {
        (field.word() + 2 * self.is_prefixed() as usize) % 4
    }

    /// The value of a field; of a scaled WMMA, in the body.
    #[inline]
    pub const fn get(&self, field: Field) -> u32 {
        field.extract(self.words[self.word_of(field)])
    }

    /// The value of a field that holds a signed number.
    #[inline]
    pub const fn get_signed(&self, field: Field) -> i32 {
        let above = 32 - field.width() as u32;
        (self.get(field).unbounded_shl(above) as i32).unbounded_shr(above)
    }

    /// This instruction with the low bits of `value` in a field.
    ///
    /// The length follows: a literal that no source names any more is dropped, and a newly named one is zero.
    #[inline]
    #[must_use]
    pub fn with(&self, field: Field, value: u32) -> Self {
        self.with_all([(field, value)])
    }

    /// [`Inst::with`] for several fields at once, which decodes only once.
    #[inline]
    #[must_use]
    pub fn with_all<const N: usize>(&self, values: [(Field, u32); N]) -> Self {
        let mut words = self.words;
        for (field, value) in values {
            let word = &mut words[self.word_of(field)];
            *word = field.insert(*word, value);
        }
        // Only a field of some other format can overwrite the format bits.
        Self::from_words(words).unwrap_or(Self { words, ..*self })
    }

    /// This instruction with another opcode of the same format.
    ///
    /// # Panics
    /// If the format does not have `op`.
    #[inline]
    #[must_use]
    pub fn with_op(&self, op: Op) -> Self {
        let form = FormId::of(op).map(FormId::get).find(|form| form.format == self.format);
        self.with(self.format.opcode(), form.expect("an opcode of the same format").opcode.into())
    }

    /// The immediate of SOPP and SOPK.
    #[inline]
    pub const fn simm16(&self) -> u16 {
        self.get(sop::SIMM16) as u16
    }

    /// Whether a DPP word makes it read its first source from other lanes.
    #[inline]
    pub fn is_dpp(&self) -> bool {
        let rule = self.rule();
        (self.len == rule.base + 1) & rule.is_dpp(self.first_pair())
    }

    #[inline]
    const fn rule(&self) -> &'static Rule {
        &Head::of(self.words[0]).rule
    }

    #[inline]
    pub(super) const fn first_pair(&self) -> u64 {
        pair(self.words[0], self.words[1])
    }

    /// The source code that announces the DPP word, and that word.
    #[inline]
    pub fn dpp(&self) -> Option<(u8, u32)> {
        self.is_dpp()
            .then(|| (self.get(self.format.sources()[0]) as u8, self.words[usize::from(self.len) - 1]))
    }

    pub(super) fn dpp16(&self) -> Option<u32> {
        self.dpp().and_then(|(selector, word)| (selector == DPP16).then_some(word))
    }

    /// Whether it touches VGPR lanes other than each active lane's own, by its opcode or by DPP.
    #[inline]
    pub fn is_cross_lane(&self) -> bool {
        self.op.is_cross_lane() || self.is_dpp()
    }

    /// The literal as it is stored, 32 or 64 bits. [`Inst::operands`] gives its value to the instruction.
    #[inline]
    pub fn literal(&self) -> Option<u64> {
        let base = usize::from(self.rule().base);
        let has_literal = usize::from(self.len) > base && !self.is_prefixed() && !self.is_dpp();
        has_literal.then(|| pair(self.words[base % 4], self.words[(base + 1) % 4]))
    }

    /// This instruction with another stored literal, cut to the old one's size. Without a literal it is unchanged.
    #[inline]
    #[must_use]
    pub fn with_literal(&self, literal: u64) -> Self {
        let mut changed = *self;
        if self.literal().is_some() {
            let stored = &mut changed.words[self.format.base_length() as usize..self.len.into()];
            iter::zip(stored, [literal, literal >> 32]).for_each(|(word, half)| *word = half as u32);
        }
        changed
    }

    /// The scale prefix, as an instruction of its own.
    #[inline]
    pub fn scale_prefix(&self) -> Option<Self> {
        self.is_prefixed().then(|| self.half(0, self.second))
    }

    /// The instruction without any scale prefix.
    #[inline]
    pub fn body(&self) -> Self {
        if self.is_prefixed() { self.half(2, self.form) } else { *self }
    }

    #[inline]
    fn half(&self, first: usize, form: FormId) -> Self {
        let words = [self.words[first], self.words[first + 1], 0, 0];
        Self { words, form, second: FormId::NONE, op: form.get().op, format: self.format, len: 2 }
    }

    /// Whether a source field holds either selector of the flat scratch base.
    #[inline]
    pub fn names_flat_scratch_base(&self) -> bool {
        let names = |bits: u64, form: FormId| {
            let naming = |code| self.rule().naming(bits, code);
            (naming(FLAT_SCRATCH_BASE_LO) | naming(FLAT_SCRATCH_BASE_HI)) & !form.get().unused != 0
        };
        if self.is_prefixed() {
            names(self.first_pair(), self.second) || names(pair(self.words[2], self.words[3]), self.form)
        } else {
            self.rule().may_hold_selector(self.first_pair()) && names(self.first_pair(), self.form)
        }
    }
}

impl fmt::Debug for Inst {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self} ; {:08X?}", self.words())
    }
}

/// Each instruction of `code` with its byte offset. The first error is the last item.
#[inline]
pub fn instructions(code: &[u8]) -> impl Iterator<Item = (u32, Result<Inst, DecodeError>)> + Clone {
    let mut next = 0;
    iter::from_fn(move || {
        let offset = next;
        let decoded = Inst::decode(code.get(offset..).filter(|rest| !rest.is_empty())?);
        next = decoded.map_or(code.len(), |inst| offset + inst.size() as usize);
        Some((offset as u32, decoded))
    })
}
