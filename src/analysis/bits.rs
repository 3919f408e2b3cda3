//! A 32-bit value of which some bits are known.

use std::ops::{BitAnd, BitOr, Not};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Bits {
    ones: u32,
    zeros: u32,
}

impl Bits {
    pub const UNKNOWN: Self = Self { ones: 0, zeros: 0 };

    pub const fn known(value: u32) -> Self {
        Self { ones: value, zeros: !value }
    }

    pub fn value(self) -> Option<u32> {
        self.masked(u32::MAX)
    }

    /// The bits of `mask`, if all of them are known.
    pub fn masked(self, mask: u32) -> Option<u32> {
        ((self.ones | self.zeros) & mask == mask).then_some(self.ones & mask)
    }

    /// What two paths agree on.
    pub(super) fn join(self, other: Self) -> Self {
        Self { ones: self.ones & other.ones, zeros: self.zeros & other.zeros }
    }

    /// This value with the bits of `mask` taken from `other`.
    pub(super) fn insert(self, mask: u32, other: Self) -> Self {
        self & Self::known(!mask) | other & Self::known(mask)
    }

    pub(super) fn shift_left(self, by: u32) -> Self {
        Self { ones: self.ones << by, zeros: !(!self.zeros << by) }
    }

    pub(super) fn shift_right(self, by: u32) -> Self {
        Self { ones: self.ones >> by, zeros: !(!self.zeros >> by) }
    }

    /// The result of an operation whose low bits depend only on the operands' low bits.
    pub(super) fn arithmetic(self, other: Self, operation: fn(u32, u32) -> u32) -> Self {
        let both = (self.ones | self.zeros) & (other.ones | other.zeros);
        let low = both & !both.wrapping_add(1);
        let result = operation(self.ones, other.ones);
        Self { ones: result & low, zeros: !result & low }
    }
}

impl Not for Bits {
    type Output = Self;

    fn not(self) -> Self {
        Self { ones: self.zeros, zeros: self.ones }
    }
}

impl BitAnd for Bits {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self { ones: self.ones & other.ones, zeros: self.zeros | other.zeros }
    }
}

impl BitOr for Bits {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        !(!self & !other)
    }
}
