//! A 32-bit value of which some bits are known.

use std::ops::{BitAnd, BitOr, Not};

/// The bits known to be 1 and, above them, those known to be 0. In one word, joins are one instruction.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Bits(u64);

impl Bits {
    pub const UNKNOWN: Self = Self(0);

    const fn new(ones: u32, zeros: u32) -> Self {
        Self((zeros as u64) << 32 | ones as u64)
    }

    fn ones(self) -> u32 {
        self.0 as u32
    }

    fn zeros(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub const fn known(value: u32) -> Self {
        Self::new(value, !value)
    }

    pub fn value(self) -> Option<u32> {
        self.masked(u32::MAX)
    }

    /// The bits of `mask`, if all of them are known.
    pub fn masked(self, mask: u32) -> Option<u32> {
        ((self.ones() | self.zeros()) & mask == mask).then_some(self.ones() & mask)
    }

    /// What two paths agree on.
    pub(super) fn join(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// Joins each of `new` into its like in `old`, and says whether that changed any.
    pub(super) fn join_all<const N: usize>(old: &mut [Self; N], new: &[Self; N]) -> bool {
        let mut lost = 0;
        for (old, new) in old.iter_mut().zip(new) {
            lost |= old.0 & !new.0;
            *old = old.join(*new);
        }
        lost != 0
    }

    /// This value with the bits of `mask` taken from `other`.
    pub(super) fn insert(self, mask: u32, other: Self) -> Self {
        self & Self::known(!mask) | other & Self::known(mask)
    }

    pub(super) fn shift_left(self, by: u32) -> Self {
        Self::new(self.ones() << by, !(!self.zeros() << by))
    }

    pub(super) fn shift_right(self, by: u32) -> Self {
        Self::new(self.ones() >> by, !(!self.zeros() >> by))
    }

    /// The result of an operation whose low bits depend only on the operands' low bits.
    #[inline]
    pub(super) fn arithmetic(self, other: Self, operation: fn(u32, u32) -> u32) -> Self {
        let both = (self.ones() | self.zeros()) & (other.ones() | other.zeros());
        let low = both & !both.wrapping_add(1);
        let result = operation(self.ones(), other.ones());
        Self::new(result & low, !result & low)
    }
}

impl Not for Bits {
    type Output = Self;

    fn not(self) -> Self {
        Self::new(self.zeros(), self.ones())
    }
}

impl BitAnd for Bits {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self::new(self.ones() & other.ones(), self.zeros() | other.zeros())
    }
}

impl BitOr for Bits {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        !(!self & !other)
    }
}
