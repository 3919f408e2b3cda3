//! VGPR banks: register fields have 8 bits, and MODE supplies two more for each operand role.

/// Which of MODE's four bank selectors an operand uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// First sources, and vector addresses.
    Src0,
    /// Second sources, and data sent to memory.
    Src1,
    /// Third sources, and the second data operand of a DS instruction.
    Src2,
    /// Results, accumulators, and all buffer data.
    Dst,
}

impl Role {
    /// The roles, from the low bits of `s_set_vgpr_msb` up.
    pub const ALL: [Self; 4] = [Self::Src0, Self::Src1, Self::Src2, Self::Dst];
}

/// The bank of each role, as the low byte of `s_set_vgpr_msb`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Banks(pub u8);

impl Banks {
    const MODE_SHIFT: u32 = 12;

    /// The bank of one role.
    #[inline]
    pub const fn get(self, role: Role) -> u8 {
        self.0 >> (2 * role as u8) & 3
    }

    /// These banks with one role changed.
    #[inline]
    pub const fn with(self, role: Role, bank: u8) -> Self {
        let shift = 2 * role as u8;
        Self(self.0 & !(3 << shift) | (bank & 3) << shift)
    }

    /// The banks in bits 19:12 of a MODE value, where the result's comes first.
    #[inline]
    pub const fn from_mode(mode: u32) -> Self {
        Self(((mode >> Self::MODE_SHIFT) as u8).rotate_right(2))
    }

    /// These banks as bits 19:12 of a MODE value.
    #[inline]
    pub const fn mode_bits(self) -> u32 {
        (self.0.rotate_left(2) as u32) << Self::MODE_SHIFT
    }
}

/// The banks that an instruction needs in order to reach its physical registers. Other roles may have any bank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BankNeeds {
    /// Both bits are set for each role that is bound.
    bound: Banks,
    banks: Banks,
}

impl BankNeeds {
    /// These needs, with `role` bound to `bank`.
    #[inline]
    pub const fn require(self, role: Role, bank: u8) -> Self {
        Self { bound: self.bound.with(role, 3), banks: self.banks.with(role, bank) }
    }

    /// The bank that `role` must have, if any.
    #[inline]
    pub const fn get(self, role: Role) -> Option<u8> {
        if self.bound.get(role) == 0 { None } else { Some(self.banks.get(role)) }
    }

    /// The least change to `current` that meets the needs.
    #[inline]
    pub const fn apply(self, current: Banks) -> Banks {
        Banks(current.0 & !self.bound.0 | self.banks.0)
    }
}
