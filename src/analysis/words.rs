//! Sets of places in a function.

use std::ops::Range;

use smallvec::SmallVec;

use crate::address::Offset;

/// One bit per word of a function.
#[derive(Default, Clone)]
pub(super) struct WordSet(pub SmallVec<[u64; 2]>);

impl WordSet {
    pub fn covering(bytes: usize) -> Self {
        Self(SmallVec::from_elem(0, bytes.div_ceil(256)))
    }

    #[inline]
    pub fn contains(&self, at: Offset) -> bool {
        at.0.is_multiple_of(4)
            && self.0.get(at.index() / 256).is_some_and(|bits| bits >> (at.0 / 4 % 64) & 1 != 0)
    }

    /// The 64 bits from that of `at` on.
    #[inline]
    pub fn bits_from(&self, at: Offset) -> u64 {
        let word = |index| u128::from(self.0.get(index).copied().unwrap_or(0));
        ((word(at.index() / 256) | word(at.index() / 256 + 1) << 64) >> (at.0 / 4 % 64)) as u64
    }

    #[inline]
    pub fn insert(&mut self, at: Offset) {
        if let Some(bits) = self.0.get_mut(at.index() / 256) {
            *bits |= 1 << (at.0 / 4 % 64);
        }
    }

    /// The members in `range`, in order.
    #[inline(always)]
    pub fn within(&self, range: Range<Offset>) -> impl Iterator<Item = Offset> {
        self.sifted(range, |_, bits| bits)
    }

    /// Those of them that `sift` keeps. It is given up to 64 at once, and the offset that the lowest bit stands for.
    #[inline(always)]
    pub fn sifted(
        &self,
        range: Range<Offset>,
        sift: impl Fn(Offset, u64) -> u64,
    ) -> impl Iterator<Item = Offset> {
        let (next, end) = (range.start.0.div_ceil(4), range.end.0.div_ceil(4).min(64 * self.0.len() as u32));
        Members { words: &self.0, sift, bits: 0, base: Offset(0), unread: next..end }
    }
}

struct Members<'s, F> {
    words: &'s [u64],
    sift: F,
    bits: u64,
    /// The offset that the lowest of `bits` stands for.
    base: Offset,
    /// The positions of the bits that are still to come.
    unread: Range<u32>,
}

impl<F: Fn(Offset, u64) -> u64> Iterator for Members<'_, F> {
    type Item = Offset;

    #[inline(always)]
    fn next(&mut self) -> Option<Offset> {
        while self.bits == 0 {
            let Range { start, end } = self.unread;
            if start >= end {
                return None;
            }
            let count = (end - start).min(64 - start % 64);
            let bits = self.words[start as usize / 64] >> (start % 64) & u64::MAX >> (64 - count);
            (self.base, self.unread.start) = (Offset(4 * start), start + count);
            self.bits = (self.sift)(self.base, bits);
        }
        let at = self.base + 4 * self.bits.trailing_zeros();
        self.bits &= self.bits - 1;
        Some(at)
    }
}
