//! The registers of a wave.

use crate::number::{F32, Format, Rounding};

/// Lanes in a wave.
pub const LANES: usize = 32;
/// One VGPR.
pub type Lanes = [u32; LANES];

// Operand codes of the scalar registers that have names.
pub(crate) const VCC: usize = 106;
pub(crate) const TTMP: usize = 108;
pub(crate) const NULL: usize = 124;
pub(crate) const M0: usize = 125;
pub(crate) const EXEC: usize = 126;
pub(crate) const SCALARS: usize = 128;

/// The architectural state.
#[derive(Debug, Clone)]
pub struct Wave {
    /// The next instruction's address in the object.
    pub pc: u64,
    /// By operand code: s0 to s105, VCC, the trap temporaries, NULL, M0 and EXEC.
    pub sgprs: [u32; SCALARS],
    /// The allocated VGPRs, by physical number.
    pub vgprs: Vec<Lanes>,
    /// The scalar condition code.
    pub scc: bool,
    /// The MODE register.
    pub mode: Mode,
    /// The SCHED_MODE register.
    pub scheduling: u32,
}

impl Wave {
    /// The active lanes.
    pub fn exec(&self) -> u32 {
        self.sgprs[EXEC]
    }

    /// Sets the active lanes.
    pub fn set_exec(&mut self, lanes: u32) {
        self.sgprs[EXEC] = lanes;
    }

    /// Whether software, not hardware, orders VALU and memory instructions.
    pub(crate) fn is_expert(&self) -> bool {
        self.scheduling & 3 == 2
    }
}

/// The lanes whose bits are set in `mask`.
pub(crate) fn lanes_of(mask: u32) -> impl Iterator<Item = usize> {
    (0..LANES).filter(move |lane| mask >> lane & 1 != 0)
}

/// The mask of the lanes for which `test` holds.
pub(crate) fn mask_of(test: impl Fn(usize) -> bool) -> u32 {
    (0..LANES).fold(0, |mask, lane| mask | u32::from(test(lane)) << lane)
}

/// Which bank field of MODE extends a VGPR number, as that field's lowest bit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Bank {
    Dst = 12,
    Src0 = 14,
    Src1 = 16,
    Src2 = 18,
}

impl Bank {
    pub const SOURCES: [Bank; 3] = [Bank::Src0, Bank::Src1, Bank::Src2];
}

/// The MODE register.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mode(pub u32);

impl Mode {
    pub(crate) const BANKS: u32 = 0xFF << Bank::Dst as u32;
    pub(crate) const FP16_OVFL: u32 = 1 << 23;
    const REPLAY: u32 = 1 << 25;

    /// Sets the banks from the low byte of an `s_set_vgpr_msb` immediate.
    pub(crate) fn set_banks(&mut self, banks: u8) {
        self.replace(Self::BANKS, u32::from(banks.rotate_left(2)) << Bank::Dst as u32);
    }

    pub(crate) fn replace(&mut self, mask: u32, bits: u32) {
        self.0 = self.0 & !mask | bits & mask;
    }

    /// The physical VGPR that an 8-bit field names.
    pub(crate) fn vgpr(self, bank: Bank, field: u32) -> usize {
        ((self.0 >> bank as u32 & 3) << 8 | field & 0xFF) as usize
    }

    pub(crate) fn saturates(self) -> bool {
        self.0 & Self::FP16_OVFL != 0
    }

    /// Whether memory instructions may still be replayed while later ones run.
    pub(crate) fn replays(self) -> bool {
        self.0 & Self::REPLAY != 0
    }

    pub(crate) fn rounding(self, format: Format) -> Rounding {
        [Rounding::NearestEven, Rounding::Up, Rounding::Down, Rounding::TowardZero][self.field(0, format)]
    }

    /// The value of an ALU input, flushed if the denormal mode says so.
    pub(crate) fn input(self, format: Format, code: u32) -> f64 {
        format.decode(if self.field(4, format) & 1 == 0 { format.flush(code) } else { code })
    }

    /// The code of an ALU result. FP16_OVFL saturates 16-bit overflow but keeps a true infinity.
    pub(crate) fn output(self, format: Format, value: f64, rounding: Rounding) -> u32 {
        let code =
            format.encode_saturating(value, rounding, format != F32 && self.saturates() && value.is_finite());
        if self.field(4, format) & 2 == 0 { format.flush(code) } else { code }
    }

    /// Of the two 2-bit fields from bit `lowest` on, the first is for f32.
    fn field(self, lowest: u32, format: Format) -> usize {
        (self.0 >> (lowest + if format == F32 { 0 } else { 2 }) & 3) as usize
    }
}
