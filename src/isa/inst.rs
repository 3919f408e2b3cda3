//! One instruction, and decoding it.

use std::{fmt, iter};

use super::field::sop;
use super::index::{Encoding, FormId, Kind, Page};
use super::length::{Rule, is_scaled_wmma, length};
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
    pub(super) kind: Kind,
}

/// Masks that keep the words of an instruction, by its length modulo 4.
const KEPT: [[u32; 4]; 4] = [[!0, !0, !0, !0], [!0, 0, 0, 0], [!0, !0, 0, 0], [!0, !0, !0, 0]];

#[inline(always)]
const fn pair(low: u32, high: u32) -> u64 {
    (high as u64) << 32 | low as u64
}

/// The first `N` bytes of `code`. If that is short, its whole words are copied to `spare`, and zeros follow.
#[inline(always)]
pub(super) fn padded<'a, const N: usize>(code: &'a [u8], spare: &'a mut Option<[u8; N]>) -> &'a [u8; N] {
    #[cold]
    #[inline(never)]
    fn pad<'a, const N: usize>(code: &[u8], spare: &'a mut Option<[u8; N]>) -> &'a [u8; N] {
        let (padded, size) = (spare.insert([0; N]), code.len() / 4 * 4);
        padded[..size].copy_from_slice(&code[..size]);
        padded
    }
    code.first_chunk().unwrap_or_else(|| pad(code, spare))
}

impl Kind {
    /// The kind of an instruction that may be longer than its format, or unknown. It has no length if it has no format.
    #[inline(never)]
    fn look_closer(self, bits: u64, third: u32) -> Self {
        if self.format == Format::Vop3p && is_scaled_wmma(bits, u64::from(third)) {
            return Self { second: self.form, len: 4, ..Page::of(third).kind(third) };
        }
        self.without_prefix(bits)
    }

    #[inline(never)]
    fn without_prefix(self, bits: u64) -> Self {
        let first = bits as u32;
        match self.format {
            _ if self.len != 0 => self.measured(bits, 0),
            Format::Vopd | Format::Vopd3 => self.dual(bits),
            _ if Page::of(first).key(first) == 0 => self,
            _ if self.op == op::V_ILLEGAL && first != 0 => {
                Self::unknown(self.format, self.measured(bits, 0).len)
            }
            _ => self.measured(bits, self.form.get().implied_words),
        }
    }

    #[inline]
    fn dual(self, bits: u64) -> Self {
        let y = self.y_half(bits as u32);
        let x = self.measured(bits, self.form.get().implied_words | y.form.get().implied_words);
        if x.op == op::UNKNOWN || y.op == op::UNKNOWN {
            return Self::unknown(x.format, x.len);
        }
        Self { second: y.form, op: op::V_DUAL, ..x }
    }

    #[inline]
    fn y_half(self, first: u32) -> Self {
        const PAGES: [Page; 2] = [Page::new(Format::Vopd, true), Page::new(Format::Vopd3, true)];
        PAGES[usize::from(self.format == Format::Vopd3)].kind(first)
    }

    #[inline]
    fn measured(self, bits: u64, implied_words: u8) -> Self {
        Self { len: length(self.format, bits, self.form.get().unused, implied_words), ..self }
    }
}

impl Inst {
    /// Decodes the instruction at the start of `code`. Fields that its opcode does not use are ignored.
    #[inline(always)]
    pub fn decode(code: &[u8]) -> Result<Self, DecodeError> {
        let inst = Self::decode_unchecked(code);
        inst.check(code).map(|()| inst)
    }

    /// [`Self::decode`] in two steps, for loops: wrapping an instruction in a `Result` scatters its words.
    /// What this gives for bytes that are no instruction is only good for [`Self::check`].
    #[inline(always)]
    pub(crate) fn decode_unchecked(code: &[u8]) -> Self {
        let mut spare = None;
        let (words, _) = padded::<16>(code, &mut spare).as_chunks();
        Self::of_words([0, 1, 2, 3].map(|index| u32::from_le_bytes(words[index])))
    }

    #[inline(always)]
    pub(crate) fn check(&self, code: &[u8]) -> Result<(), DecodeError> {
        match self.size() as usize {
            0 => Err(DecodeError::UnknownFormat(self.words[0])),
            size if size > code.len() => Err(DecodeError::Truncated),
            _ => Ok(()),
        }
    }

    /// Decodes the instruction at the start of `words`, if its format is known.
    #[inline(always)]
    pub fn from_words(words: [u32; 4]) -> Option<Self> {
        Some(Self::of_words(words)).filter(|inst| inst.kind.len != 0)
    }

    #[inline(always)]
    fn of_words(words: [u32; 4]) -> Self {
        let (page, bits) = (Page::of(words[0]), pair(words[0], words[1]));
        let mut kind = page.kind(words[0]);
        if kind.len == 0 || Rule::of(page.format).may_hold_selector(bits) {
            kind = kind.look_closer(bits, words[2]);
        }
        let kept = &KEPT[usize::from(kind.len) % 4];
        Self { words: [0, 1, 2, 3].map(|index| words[index] & kept[index]), kind }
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
        self.kind.op
    }

    /// The opcodes of the X and Y halves of [`op::V_DUAL`].
    #[inline]
    pub fn dual_ops(&self) -> Option<[Op; 2]> {
        let first = self.words[0];
        (self.kind.op == op::V_DUAL).then(|| [Page::of(first).kind(first).op, self.kind.y_half(first).op])
    }

    /// The layout of its bits.
    #[inline]
    pub const fn format(&self) -> Format {
        self.kind.format
    }

    /// The encoding, with any prefix, literal or DPP word.
    #[inline]
    pub fn words(&self) -> &[u32] {
        &self.words[..self.kind.len.into()]
    }

    /// The length in bytes.
    #[inline]
    pub const fn size(&self) -> u32 {
        4 * self.kind.len as u32
    }

    /// Whether it is a WMMA behind a scale prefix. Nothing else has four words.
    #[inline]
    pub const fn is_prefixed(&self) -> bool {
        self.kind.len == 4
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
        if self.is_prefixed() && (words[0] ^ self.words[0] | words[2] ^ self.words[2]) >> 16 == 0 {
            // Its two opcodes alone make it what it is.
            return Self { words, ..*self };
        }
        // Only a field of some other format can overwrite the format bits.
        let changed = Self::of_words(words);
        if changed.kind.len == 0 { Self { words, ..*self } } else { changed }
    }

    /// This instruction with another opcode of the same format.
    ///
    /// # Panics
    /// If the format does not have `op`.
    #[inline]
    #[must_use]
    pub fn with_op(&self, op: Op) -> Self {
        let encoding = Encoding::of(op).iter().find(|encoding| encoding.form().format == self.kind.format);
        self.with(self.kind.format.opcode(), encoding.expect("an opcode of the same format").opcode.into())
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
        self.kind.len == rule.base + 1 && rule.is_dpp(self.first_pair())
    }

    /// Whether it has neither a prefix nor a DPP word, either of which moves operands.
    #[inline(always)]
    pub(super) fn has_operands_in_place(&self) -> bool {
        self.kind.len == self.rule().base || !(self.is_prefixed() || self.is_dpp())
    }

    #[inline]
    const fn rule(&self) -> &'static Rule {
        Rule::of(self.kind.format)
    }

    #[inline]
    pub(super) const fn first_pair(&self) -> u64 {
        pair(self.words[0], self.words[1])
    }

    /// The source code that announces the DPP word, and that word.
    #[inline]
    pub fn dpp(&self) -> Option<(u8, u32)> {
        self.is_dpp().then(|| {
            (self.get(self.kind.format.sources()[0]) as u8, self.words[usize::from(self.kind.len) - 1])
        })
    }

    pub(super) fn dpp16(&self) -> Option<u32> {
        self.dpp().and_then(|(selector, word)| (selector == DPP16).then_some(word))
    }

    /// Whether it touches VGPR lanes other than each active lane's own, by its opcode or by DPP.
    #[inline]
    pub fn is_cross_lane(&self) -> bool {
        self.kind.op.is_cross_lane() || self.is_dpp()
    }

    /// The literal as it is stored, 32 or 64 bits. [`Inst::operands`] gives its value to the instruction.
    #[inline]
    pub fn literal(&self) -> Option<u64> {
        let base = usize::from(self.rule().base);
        let has_literal = usize::from(self.kind.len) > base && !self.is_prefixed() && !self.is_dpp();
        has_literal.then(|| pair(self.words[base % 4], self.words[(base + 1) % 4]))
    }

    /// This instruction with another stored literal, cut to the old one's size. Without a literal it is unchanged.
    #[inline]
    #[must_use]
    pub fn with_literal(&self, literal: u64) -> Self {
        let mut changed = *self;
        if self.literal().is_some() {
            let stored = &mut changed.words[self.kind.format.base_length() as usize..self.kind.len.into()];
            iter::zip(stored, [literal, literal >> 32]).for_each(|(word, half)| *word = half as u32);
        }
        changed
    }

    /// The scale prefix, as an instruction of its own.
    #[inline]
    pub fn scale_prefix(&self) -> Option<Self> {
        self.is_prefixed().then(|| self.half(0))
    }

    /// The instruction without any scale prefix.
    #[inline]
    pub fn body(&self) -> Self {
        if self.is_prefixed() { self.half(2) } else { *self }
    }

    #[inline]
    fn half(&self, first: usize) -> Self {
        let words = [self.words[first], self.words[first + 1], 0, 0];
        Self { words, kind: Kind { len: 2, ..Page::of(words[0]).kind(words[0]) } }
    }

    /// Whether a source field holds either selector of the flat scratch base.
    #[inline]
    pub fn names_flat_scratch_base(&self) -> bool {
        let names = |bits: u64, form: FormId| {
            let naming = |code| self.rule().naming(bits, code);
            (naming(FLAT_SCRATCH_BASE_LO) | naming(FLAT_SCRATCH_BASE_HI)) & !form.get().unused != 0
        };
        if self.is_prefixed() {
            names(self.first_pair(), self.kind.second)
                || names(pair(self.words[2], self.words[3]), self.kind.form)
        } else {
            self.rule().may_hold_selector(self.first_pair()) && names(self.first_pair(), self.kind.form)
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
