//! How long an instruction is.
//!
//! The rules are data and the logic has no branch. Decoding applies it with the rule of one word; the scan applies
//! it with every rule in turn to many words at once.

use seq_macro::seq;

use super::row::each;
use super::source::{DPP8, DPP8_FETCH_INACTIVE, DPP16, FLAT_SCRATCH_BASE_LO, LITERAL, LITERAL64};
use super::{Field, Format};

/// The first two words of an instruction.
pub(super) trait Bits: Copy {
    fn is(self, field: Field, value: u32) -> bool;
}

impl Bits for u64 {
    #[inline(always)]
    fn is(self, field: Field, value: u32) -> bool {
        (self >> (field.low() % 64)) as u32 & field.max() == value
    }
}

/// Compared byte by byte, which fits four times as many instructions in a vector register.
impl Bits for [u8; 8] {
    #[inline(always)]
    fn is(self, field: Field, value: u32) -> bool {
        // No field that matters to a length spans more than two bytes.
        let (first, shift) = (field.low() as usize / 8, field.low() % 8);
        let (mask, value) = (field.max() << shift, value << shift);
        (self[first] & mask as u8 == value as u8)
            & (self[(first + 1) % 8] & (mask >> 8) as u8 == (value >> 8) as u8)
    }
}

/// What a format's length depends on.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Rule {
    /// The number of words without any literal, DPP word or prefix.
    pub base: u8,
    /// The fields that may hold a constant or a selector, then [`Field::NONE`].
    pub sources: [Field; 3],
    allows_literal: bool,
    allows_literal64: bool,
    allows_dpp: bool,
    selectors: Selectors,
}

/// Masks over all source fields, with which one addition tests each for a code from 230 to 255.
#[derive(Clone, Copy)]
struct Selectors {
    /// All but the top bit of each field.
    low: u64,
    /// What makes those bits carry into the top one from 230 on.
    addend: u64,
    top: u64,
    /// The top bits that are clear in such a code: those of 9-bit fields.
    inverted: u64,
}

impl Selectors {
    const fn of(sources: &[Field]) -> Self {
        let mut masks = Self { low: 0, addend: 0, top: 0, inverted: 0 };
        each!((_index, field) in sources => {
            let top = 1 << (field.low() + field.width() - 1);
            masks.low |= top - (1 << field.low());
            masks.addend |= (256 - FLAT_SCRATCH_BASE_LO as u64) << field.low();
            masks.top |= top;
            masks.inverted |= if field.width() == 9 { top } else { 0 };
        });
        masks
    }
}

/// Sets of a format's source fields, a bit for each.
#[derive(Clone, Copy)]
pub(super) struct Announced {
    /// Those that announce a 32-bit literal or a DPP word.
    pub one_word: u8,
    /// Those that announce a 64-bit literal.
    pub two_words: u8,
}

static RULES: [Rule; Format::ALL.len()] = {
    let mut rules = [Rule::new(Format::Sopp); _];
    each!((_index, &format) in Format::ALL => { rules[format as usize] = Rule::new(format) });
    rules
};

impl Rule {
    #[inline(always)]
    pub const fn of(format: Format) -> &'static Self {
        &RULES[format as usize]
    }

    pub const fn new(format: Format) -> Self {
        let mut sources = [Field::NONE; 3];
        sources.split_at_mut(format.sources().len()).0.copy_from_slice(format.sources());
        let base = format.base_length() as u8;
        let allows_literal = !matches!(format, Format::Vopd3);
        let (allows_dpp, selectors) = (format.allows_dpp(), Selectors::of(format.sources()));
        Self { base, sources, allows_literal, allows_literal64: base == 1, allows_dpp, selectors }
    }

    /// A quick test that is false if no source field announces a word or names the flat scratch base.
    #[inline(always)]
    pub fn may_hold_selector(&self, bits: u64) -> bool {
        let Selectors { low, addend, top, inverted } = self.selectors;
        ((bits & low) + addend) & (bits ^ inverted) & top != 0
    }

    /// The set of source fields that hold `code`.
    #[inline(always)]
    pub fn naming(&self, bits: impl Bits, code: u8) -> u8 {
        let names = |index: usize| u8::from(bits.is(self.sources[index], code as u32)) << index;
        names(0) | names(1) | names(2)
    }

    #[inline(always)]
    pub fn is_dpp(&self, bits: impl Bits) -> bool {
        let names = |code: u8| bits.is(self.sources[0], code as u32);
        self.allows_dpp & (names(DPP8) | names(DPP8_FETCH_INACTIVE) | names(DPP16))
    }

    #[inline(always)]
    pub fn announced(&self, bits: impl Bits) -> Announced {
        let if_allowed = |allowed: bool, code| self.naming(bits, code) & u8::from(allowed).wrapping_neg();
        Announced {
            one_word: if_allowed(self.allows_literal, LITERAL) | u8::from(self.is_dpp(bits)),
            two_words: if_allowed(self.allows_literal64, LITERAL64),
        }
    }
}

impl Announced {
    /// The words that follow the format's own, given the `unused` source fields and the words that the opcode implies.
    #[inline(always)]
    pub fn words(self, unused: u8, implied: u8) -> u8 {
        let (one, two) = (self.one_word & !unused != 0, self.two_words & !unused != 0);
        implied.max(u8::from(one)).max(2 * u8::from(two))
    }
}

/// The words of an instruction, given the `unused` source fields and the words that its opcode implies.
#[inline(never)]
pub(super) fn length(format: Format, bits: u64, unused: u8, implied: u8) -> u8 {
    // With an arm for each format, every rule is a constant.
    const _: () = assert!(Format::ALL.len() == 19);
    seq!(N in 0..19 {
        match format as usize {
            #(N => {
                let rule = const { &Rule::new(Format::ALL[N]) };
                rule.base + rule.announced(bits).words(unused, implied)
            })*
            _ => unreachable!("every format has an arm"),
        }
    })
}

/// Whether a scale prefix is followed by one of the two WMMAs that take one. The body counts as two implied words.
#[inline(always)]
pub(super) fn is_scaled_wmma(first: impl Bits, third: impl Bits) -> bool {
    const HEAD: Field = Field::bits(31, 16);
    (first.is(HEAD, 0xCC35) | first.is(HEAD, 0xCC3A)) & (third.is(HEAD, 0xCC33) | third.is(HEAD, 0xCC88))
}
