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
pub struct VgprSet([u64; Self::WORDS + 1]);

impl VgprSet {
    /// One more word stays empty, so that any operand lies within two.
    const WORDS: usize = Vgpr::COUNT as usize / 64;

    /// No register.
    pub const EMPTY: Self = Self([0; _]);
    /// Every register.
    pub const ALL: Self = {
        let mut all = Self([u64::MAX; _]);
        all.0[Self::WORDS] = 0;
        all
    };

    /// The first of the two words that hold a range no longer than any operand, and the range's bits in each.
    #[inline(always)]
    fn masks(first: Vgpr, count: u8) -> Option<(usize, [u64; 2])> {
        (first.0 < Vgpr::COUNT && count < 64).then(|| {
            let mask = u128::from((1u64 << count) - 1) << (first.0 % 64);
            (usize::from(first.0 / 64), [mask as u64, (mask >> 64) as u64])
        })
    }

    /// The registers of any range.
    #[cold]
    fn range(first: Vgpr, count: u8) -> Self {
        let mut set = Self::EMPTY;
        let end = first.0.saturating_add(count.into()).min(Vgpr::COUNT);
        (first.0..end).for_each(|register| set.0[usize::from(register / 64)] |= 1 << (register % 64));
        set
    }

    /// Adds `count` registers from `first`.
    #[inline(always)]
    pub fn insert(&mut self, first: Vgpr, count: u8) {
        let Some((word, [low, high])) = Self::masks(first, count) else {
            return *self |= &Self::range(first, count);
        };
        self.0[word] |= low;
        self.0[word + 1] |= high;
        self.0[Self::WORDS] = 0;
    }

    /// Removes `count` registers from `first`.
    #[inline]
    pub fn remove(&mut self, first: Vgpr, count: u8) {
        let Some((word, [low, high])) = Self::masks(first, count) else {
            return *self -= &Self::range(first, count);
        };
        self.0[word] &= !low;
        self.0[word + 1] &= !high;
    }

    /// Whether any of `count` registers from `first` is a member.
    #[inline(always)]
    pub fn intersects_range(&self, first: Vgpr, count: u8) -> bool {
        match Self::masks(first, count) {
            Some((word, [low, high])) => self.0[word] & low | self.0[word + 1] & high != 0,
            None => self.intersects(&Self::range(first, count)),
        }
    }

    /// Whether the sets share a member.
    pub fn intersects(&self, other: &Self) -> bool {
        iter::zip(&self.0, &other.0).any(|(own, other)| own & other != 0)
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
