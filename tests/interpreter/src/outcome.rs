//! How a run ends, and what it did wrong on the way.

use std::fmt;

use crate::{Memory, Wave};

/// Why a wave stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// It reached `s_endpgm`.
    Finished,
    /// It was still running when its steps ran out.
    OutOfSteps,
    /// It reached `s_trap`.
    Trap,
    /// It reached padding or a word that is no valid instruction.
    IllegalInstruction,
    /// It jumped outside the executable segments.
    BadFetch,
    /// An LDS exchange was not aligned.
    MisalignedAtomic,
    /// A0 lacks this opcode or `scale_sel`.
    MissingOnA0,
    /// A0 hangs on a load with a multicast mask.
    Multicast,
    /// A0 corrupts the wave on `s_add_pc_i64`.
    AddPc,
    /// A0 may never wake from `s_monitor_sleep` without a time limit.
    EndlessSleep,
    /// A0's trap handler would resume an f8f6f4 WMMA at a prefix that is not there.
    BareWmma,
}

/// A broken rule of ordering or allocation. On silicon the result would depend on timing; here the
/// run goes on as if the rule had been kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Hazard {
    /// A register was read or written while a load into it was in flight.
    LoadInFlight,
    /// A source of a memory instruction was overwritten while it could be replayed.
    SourceInReplay,
    /// The banks changed while a memory instruction could be replayed.
    BanksInReplay,
    /// Expert scheduling: a memory instruction did not wait for a VALU instruction (`va_vdst`).
    ValuInFlight,
    /// Expert scheduling: a VGPR was overwritten before a memory instruction had read it (`vm_vsrc`).
    SourceNotRead,
    /// Too few VALU slots lie between a WMMA and an instruction that depends on it.
    MatrixDistance,
    /// A0, expert scheduling: the registers of a WMMA of 8 bits or fewer were used before `va_vdst(0)`.
    MatrixNotDrained,
    /// A WMMA ran with lanes inactive.
    MatrixPartialExec,
    /// No VALU slot lies between a transcendental and an instruction that depends on it.
    TranscendentalDistance,
    /// A0: a write to MODE did not directly follow two `v_nop`.
    ModeWriteUnordered,
    /// `s_set_vgpr_msb` directly followed a write to MODE, and was lost.
    BankSwitchLost,
    /// A clause held an instruction of another type.
    BrokenClause,
    /// A VGPR beyond the allocation was used: a write is dropped, and a read returns v0.
    BeyondAllocation,
    /// The destination of a scaled conversion overlapped a source.
    OverlappingOperands,
}

impl Hazard {
    /// Whether a rewrite must remove it even from code that has it on B0.
    pub(crate) fn is_repaired(self) -> bool {
        matches!(self, Self::MatrixDistance | Self::MatrixNotDrained | Self::ModeWriteUnordered)
    }
}

/// A hazard, and the address of the instruction that met it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Finding {
    /// The rule that was broken.
    pub hazard: Hazard,
    /// The instruction's address in the object.
    pub address: u64,
}

impl fmt::Debug for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} at {:#x}", self.hazard, self.address)
    }
}

/// A wave that has stopped.
#[derive(Debug)]
pub struct Run<'a> {
    /// Why it stopped.
    pub end: End,
    /// The hazards it met, in order.
    pub findings: Vec<Finding>,
    /// Its registers.
    pub wave: Wave,
    /// Its memory.
    pub memory: Memory<'a>,
}

impl Run<'_> {
    /// The run itself, after asserting that it reached `s_endpgm` without a hazard.
    #[track_caller]
    pub fn clean(self) -> Self {
        assert_eq!((self.end, &self.findings[..]), (End::Finished, &[][..]), "before {:#x}", self.wave.pc);
        self
    }
}
