//! The fields of `s_wait_alu`, by name.

use crate::isa::field::depctr;
use crate::isa::{Encoded, Field, Inst, asm, op};

/// Dependency counters to wait on until they are zero.
#[derive(Clone, Copy)]
pub struct Counters(u16);

/// VALU results on their way to VGPRs.
pub const VA_VDST: Counters = Counters::of(depctr::VA_VDST);
/// VALU results on their way to SGPRs.
pub const VA_SDST: Counters = Counters::of(depctr::VA_SDST);
/// VGPRs that memory instructions have yet to read.
pub const VM_VSRC: Counters = Counters::of(depctr::VM_VSRC);
/// SALU results on their way to SGPRs.
pub const SA_SDST: Counters = Counters::of(depctr::SA_SDST);

/// Every field at its maximum.
const WAIT_FOR_NOTHING: u16 = 0xff9f;

impl std::ops::BitOr for Counters {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Counters {
    const fn of(field: Field) -> Self {
        Self(field.insert(0, u32::MAX) as u16)
    }

    pub fn wait(self) -> Encoded {
        asm::s_wait_alu(u32::from(WAIT_FOR_NOTHING & !self.0))
    }

    /// Whether they are zero after `inst`.
    #[inline]
    pub fn are_drained_by(self, inst: &Inst) -> bool {
        inst.op() == op::S_WAIT_IDLE || inst.op() == op::S_WAIT_ALU && inst.simm16() & self.0 == 0
    }
}
