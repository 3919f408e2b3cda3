//! The ordering rules that hardware leaves to software.
//!
//! Instructions take effect at once. Each leaves a [`Usage`] of the registers it really touched, and
//! the rules are checked against those, with everything taken to be as slow as it may be.

mod counters;
mod slots;

pub(crate) use counters::Counter;

use crate::wave::{SCALARS, Wave};
use crate::{Hazard, Stepping};

/// A scalar operand code, or [`SCALARS`] plus a physical VGPR number.
pub(crate) type Register = usize;

/// What executes an instruction.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Unit {
    /// Waits, hints and bank switches.
    #[default]
    Sequencer,
    Salu,
    /// Branches, calls, barriers and messages, all of which drain XCNT.
    Flow,
    /// `v_nop`.
    Nop,
    Valu,
    Transcendental,
    Matrix(Matrix),
    ScalarMemory,
    Lds,
    VectorMemory(Counter),
    /// Counts on DScnt too.
    Flat(Counter),
    Tensor,
}

/// The timing of a WMMA.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Matrix {
    /// VALU slots needed before a dependent VALU instruction. A dependent WMMA needs one more.
    pub slots: u32,
    /// Whether it is dense, with float inputs of 8 bits or fewer.
    pub narrow: bool,
    /// Where the registers of C start in [`Usage::reads`]; they come last.
    pub accumulator: usize,
}

/// What one instruction touched.
#[derive(Debug, Default)]
pub(crate) struct Usage {
    pub unit: Unit,
    pub reads: Vec<Register>,
    pub writes: Vec<Register>,
    /// The rules it broke.
    pub broken: Vec<Hazard>,
}

impl Usage {
    pub fn check(&mut self, hazard: Hazard, broken: bool) {
        if broken && !self.broken.contains(&hazard) {
            self.broken.push(hazard);
        }
    }
}

/// What is in flight.
#[derive(Debug)]
pub(crate) struct Hazards {
    pub counters: counters::Counters,
    pub slots: slots::Slots,
    /// `v_nop` instructions directly before this one.
    pub nops: u32,
    /// Instructions left in the current clause, and its type once it is known.
    clause: (u32, Option<std::mem::Discriminant<Unit>>),
}

impl Hazards {
    pub fn new(stepping: Stepping, vgprs: usize) -> Self {
        let registers = SCALARS + vgprs;
        let (counters, slots) = (counters::Counters::new(registers), slots::Slots::new(stepping, registers));
        Self { counters, slots, nops: 0, clause: (0, None) }
    }

    pub fn start_clause(&mut self, length: u32) {
        // The count includes `s_clause` itself, which is issued next.
        self.clause = (length + 1, None);
    }

    /// Checks an instruction that has just run, and puts it in flight.
    pub fn issue(&mut self, usage: &mut Usage, wave: &Wave) {
        self.counters.issue(usage, wave);
        self.slots.issue(usage, wave);
        self.nops = if usage.unit == Unit::Nop { self.nops + 1 } else { 0 };

        let (left, kind) = &mut self.clause;
        if *left > 0 && usage.unit != Unit::Sequencer {
            let own = std::mem::discriminant(if usage.unit.is_valu() { &Unit::Valu } else { &usage.unit });
            let is_scalar = matches!(usage.unit, Unit::Salu | Unit::Flow);
            usage.check(Hazard::BrokenClause, is_scalar || *kind.get_or_insert(own) != own);
        }
        *left = left.saturating_sub(1);
    }
}

impl Unit {
    pub fn is_valu(self) -> bool {
        matches!(self, Self::Nop | Self::Valu | Self::Transcendental | Self::Matrix(_))
    }
}

/// The VGPRs among `registers`.
fn vgprs(registers: &[Register]) -> impl Iterator<Item = Register> + '_ {
    registers.iter().copied().filter(|&register| register >= SCALARS)
}
