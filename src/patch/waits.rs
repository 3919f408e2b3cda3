//! The fields of `s_wait_alu`, by name.

use crate::isa::{Encoded, Inst, asm, op};

/// Dependency counters to wait on until they are zero.
#[derive(Clone, Copy)]
pub struct Counters(u16);

/// VALU results on their way to VGPRs.
pub const VA_VDST: Counters = Counters(0xf << 12);
/// VALU results on their way to SGPRs.
pub const VA_SDST: Counters = Counters(0x7 << 9);
/// VGPRs that memory instructions have yet to read.
pub const VM_VSRC: Counters = Counters(0x7 << 2);
/// SALU results on their way to SGPRs.
pub const SA_SDST: Counters = Counters(1);

/// Every field at its maximum.
const WAIT_FOR_NOTHING: u16 = 0xff9f;

impl std::ops::BitOr for Counters {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Counters {
    pub fn wait(self) -> Encoded {
        asm::s_wait_alu(u32::from(WAIT_FOR_NOTHING & !self.0))
    }

    /// Whether they are zero after `inst`.
    #[inline]
    pub fn are_drained_by(self, inst: &Inst) -> bool {
        inst.op() == op::S_WAIT_IDLE || inst.op() == op::S_WAIT_ALU && inst.simm16() & self.0 == 0
    }
}
