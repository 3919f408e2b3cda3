//! Sets of registers.

use std::fmt;
use std::iter;
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub, SubAssign};

use super::{Sreg, Vgpr};

/// The positions of the set bits, lowest first.
#[inline]
pub(super) fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(position)
    })
}

/// Scalar registers and SCC, a bit for each [`Sreg`]. NULL is never a member; its bit stands for [`Sreg::SCC`].
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ScalarSet(pub u128);

impl ScalarSet {
    /// No register.
    pub const EMPTY: Self = Self(0);
    /// Every register, and SCC.
    pub const ALL: Self = Self(u128::MAX);
    /// SCC alone.
    pub const SCC: Self = Self::range(Sreg::SCC, 1);

    /// `count` registers from `first`, as far as they exist.
    #[inline]
    pub const fn range(first: Sreg, count: u8) -> Self {
        Self((!u128::MAX.unbounded_shl(count as u32)).unbounded_shl(first.0 as u32))
    }

    /// Whether `register` is a member.
    #[inline]
    pub const fn contains(self, register: Sreg) -> bool {
        self.0.unbounded_shr(register.0 as u32) & 1 != 0
    }

    /// Whether the sets share a member.
    #[inline]
    pub const fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Whether there is no member.
    #[inline]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The members, lowest first.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Sreg> {
        ones(self.0 as u64).chain(ones((self.0 >> 64) as u64).map(|bit| bit + 64)).map(|bit| Sreg(bit as u8))
    }
}

impl BitOr for ScalarSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for ScalarSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for ScalarSet {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl BitOrAssign for ScalarSet {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl SubAssign for ScalarSet {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl fmt::Debug for ScalarSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_set().entries(self.iter().map(|register| register.0)).finish()
    }
}

/// Physical vector registers. A range that runs past the last register is cut short.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct VgprSet([u64; Self::WORDS]);

impl VgprSet {
    const WORDS: usize = Vgpr::COUNT as usize / 64;

    /// No register.
    pub const EMPTY: Self = Self([0; Self::WORDS]);
    /// Every register.
    pub const ALL: Self = Self([u64::MAX; Self::WORDS]);

    /// Each word that a range touches, with the range's bits in it.
    #[inline]
    fn masks(first: Vgpr, count: u8) -> impl Iterator<Item = (usize, u64)> {
        let mut start = usize::from(first.0);
        let end = (start + usize::from(count)).min(Vgpr::COUNT.into());
        iter::from_fn(move || {
            let (word, bit) = (start / 64, start % 64);
            let taken = (start < end).then(|| (end - start).min(64 - bit))?;
            start += taken;
            Some((word, u64::MAX >> (64 - taken) << bit))
        })
    }

    /// The same without a loop, for a range within one word, as nearly every operand is.
    #[inline(always)]
    fn one_mask(first: Vgpr, count: u8) -> Option<(usize, u64)> {
        let (word, bit) = (usize::from(first.0 / 64), first.0 % 64);
        (word < Self::WORDS && bit + u16::from(count) < 64).then(|| (word, ((1 << count) - 1) << bit))
    }

    /// Adds `count` registers from `first`.
    #[inline]
    pub fn insert(&mut self, first: Vgpr, count: u8) {
        match Self::one_mask(first, count) {
            Some((word, mask)) => self.0[word] |= mask,
            None => Self::masks(first, count).for_each(|(word, mask)| self.0[word] |= mask),
        }
    }

    /// Removes `count` registers from `first`.
    #[inline]
    pub fn remove(&mut self, first: Vgpr, count: u8) {
        Self::masks(first, count).for_each(|(word, mask)| self.0[word] &= !mask);
    }

    /// Whether any of `count` registers from `first` is a member.
    #[inline]
    pub fn intersects_range(&self, first: Vgpr, count: u8) -> bool {
        let meets = |(word, mask): (usize, u64)| self.0[word] & mask != 0;
        Self::one_mask(first, count).map_or_else(|| Self::masks(first, count).any(meets), meets)
    }

    /// Whether `register` is a member.
    #[inline]
    pub fn contains(&self, register: Vgpr) -> bool {
        self.intersects_range(register, 1)
    }

    /// Whether there is no member.
    #[inline]
    pub fn is_empty(&self) -> bool {
        *self == Self::EMPTY
    }

    /// The members, lowest first.
    pub fn iter(&self) -> impl Iterator<Item = Vgpr> + use<> {
        let words = self.0.into_iter().enumerate();
        words.flat_map(|(word, bits)| ones(bits).map(move |bit| Vgpr((64 * word + bit) as u16)))
    }
}

impl BitOrAssign<&Self> for VgprSet {
    #[inline]
    fn bitor_assign(&mut self, other: &Self) {
        iter::zip(&mut self.0, &other.0).for_each(|(word, other)| *word |= other);
    }
}

impl SubAssign<&Self> for VgprSet {
    #[inline]
    fn sub_assign(&mut self, other: &Self) {
        iter::zip(&mut self.0, &other.0).for_each(|(word, other)| *word &= !other);
    }
}

impl fmt::Debug for VgprSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_set().entries(self.iter().map(|register| register.0)).finish()
    }
}
