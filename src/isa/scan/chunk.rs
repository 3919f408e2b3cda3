//! Lengths for every word of a stretch of code, found many at a time, and the walk along them.

use std::hint::select_unpredictable;

use seq_macro::seq;

use super::filter::{Filter, SCRATCH_BASE, SELECTED};
use crate::isa::Format;
use crate::isa::index::IMPLIED_LITERALS;
use crate::isa::inst::padded;
use crate::isa::length::{Announced, Bits, Rule, is_scaled_wmma};
use crate::isa::source::{FLAT_SCRATCH_BASE_HI, FLAT_SCRATCH_BASE_LO};

/// The words that one `u64` of flags covers.
pub(super) const BLOCK: usize = 64;
/// The words measured at once. A position just past them fits in a byte.
pub(super) const CHUNK: usize = 3 * BLOCK;
/// The words read for that: a length depends on the two that follow, and vectors come in round sizes.
const WINDOW: usize = CHUNK + BLOCK;

type Window = [u8; 4 * WINDOW];

/// What is known of each word if an instruction starts there.
pub(super) struct Chunk<'a> {
    window: &'a Window,
    /// Where the following instruction starts.
    next: [u8; CHUNK],
    flags: [u8; CHUNK],
}

/// The outcome of a walk, with a bit for each word of the block.
pub(super) struct Walk {
    pub starts: u64,
    pub to_decode: u64,
    /// The word after the last instruction.
    pub end: usize,
}

impl<'a> Chunk<'a> {
    /// Measures the start of `code`. If that is short, it is copied to `spare` and padded.
    #[inline(always)]
    pub fn measure(code: &'a [u8], spare: &'a mut Option<Window>) -> Self {
        let window = padded(code, spare);
        let mut chunk = Self { window, next: [0; _], flags: [0; _] };
        measure_all(window, &mut chunk.next, &mut chunk.flags);
        chunk
    }

    #[inline(always)]
    pub fn next(&self, word: usize) -> usize {
        self.next[word].into()
    }

    /// Walks from the word `first` to `stop`, within one block.
    #[inline(never)]
    pub fn walk(&self, first: usize, stop: usize, filter: &Filter) -> Walk {
        let (words, _) = self.window.as_chunks();
        let mut walk = Walk { starts: 0, to_decode: 0, end: first };
        while walk.end < stop.min(CHUNK) {
            let bit = 1 << (walk.end % BLOCK);
            let shared = self.flags[walk.end] & filter.flags(u32::from_le_bytes(words[walk.end]));
            walk.starts |= bit;
            walk.to_decode |= select_unpredictable(shared == 0, 0, bit);
            walk.end = self.next(walk.end);
        }
        walk
    }
}

/// Both loops are written for the compiler to vectorise.
#[multiversion::multiversion(targets("x86_64+avx512bw+avx512vl+avx512vbmi", "x86_64+avx2"))]
fn measure_all(window: &Window, next: &mut [u8; CHUNK], flags: &mut [u8; CHUNK]) {
    let (words, _) = window.as_chunks::<4>();
    // The first byte of every word, then the second, and so on.
    let [mut a, mut b, mut c, mut d] = [[0; WINDOW]; 4];
    for index in 0..WINDOW {
        let word = u32::from_le_bytes(words[index]);
        (a[index], b[index], c[index], d[index]) =
            (word as u8, (word >> 8) as u8, (word >> 16) as u8, (word >> 24) as u8);
    }
    let bytes = |at: usize| [a[at], b[at], c[at], d[at], a[at + 1], b[at + 1], c[at + 1], d[at + 1]];
    for index in 0..CHUNK {
        let third = [a[index + 2], b[index + 2], c[index + 2], d[index + 2], 0, 0, 0, 0];
        let (length, word_flags) = measure_one(bytes(index), third);
        (next[index], flags[index]) = (index as u8 + length, word_flags);
    }
}

/// The length and flags of the instruction with these first and third words, supposing that it uses all source fields.
///
/// The loops are unrolled so that every rule is a constant.
#[inline(always)]
fn measure_one(first: [u8; 8], third: [u8; 8]) -> (u8, u8) {
    const _: () = assert!(Format::ALL.len() == 19 && IMPLIED_LITERALS.len() == 13);
    let (mut base, mut announced, mut scratch) = (1, Announced { one_word: 0, two_words: 0 }, 0);
    seq!(N in 0..19 {
        let ((field, value), rule) = const { &(Format::ALL[N].identity(), Rule::new(Format::ALL[N])) };
        if first.is(*field, *value) {
            (base, announced) = (rule.base, rule.announced(first));
            scratch = rule.naming(first, FLAT_SCRATCH_BASE_LO) | rule.naming(first, FLAT_SCRATCH_BASE_HI);
        }
    });
    let mut implied = 2 * u8::from(is_scaled_wmma(first, third));
    seq!(N in 0..13 {
        let (_, field, opcode, words) = const { IMPLIED_LITERALS[N] };
        let (identity, value) = const { IMPLIED_LITERALS[N].0.identity() };
        implied |= words * u8::from(first.is(identity, value) & first.is(field, opcode));
    });
    let flags =
        announced.one_word | announced.two_words | SELECTED | if scratch == 0 { 0 } else { SCRATCH_BASE };
    (base + announced.words(0, implied), flags)
}
