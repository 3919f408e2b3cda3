//! Register names.

use std::ops::Add;

/// A physical vector register, 0 to 1023.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Vgpr(pub u16);

impl Vgpr {
    /// How many there are.
    pub const COUNT: u16 = 1024;

    /// The bank of 256 registers that holds it.
    #[inline]
    pub const fn bank(self) -> u8 {
        (self.0 >> 8) as u8
    }

    /// Its number within the bank, which is what an instruction encodes.
    #[inline]
    pub const fn index(self) -> u8 {
        self.0 as u8
    }
}

impl Add<u16> for Vgpr {
    type Output = Self;

    #[inline]
    fn add(self, count: u16) -> Self {
        Self(self.0 + count)
    }
}

/// A scalar register by its operand code, 0 to 127. Codes below 106 are the SGPRs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sreg(pub u8);

impl Sreg {
    /// The lane mask that short compares and carries use.
    pub const VCC_LO: Self = Self(106);
    /// The upper half of VCC, which wave32 code may use freely.
    pub const VCC_HI: Self = Self(107);
    /// The first of the trap handler's 16 registers.
    pub const TTMP0: Self = Self(108);
    /// Reads as zero and discards writes. In an address field it means "none".
    pub const NULL: Self = Self(124);
    /// The implicit operand of indexed moves, messages and some memory instructions.
    pub const M0: Self = Self(125);
    /// The active lanes.
    pub const EXEC_LO: Self = Self(126);
    /// The upper half of EXEC, which wave32 ignores.
    pub const EXEC_HI: Self = Self(127);
    /// The condition code. It has a meaning only in a [`ScalarSet`](super::ScalarSet), where it takes NULL's place.
    pub const SCC: Self = Self::NULL;
}

impl Add<u8> for Sreg {
    type Output = Self;

    #[inline]
    fn add(self, count: u8) -> Self {
        Self(self.0 + count)
    }
}
