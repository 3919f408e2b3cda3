//! `wmma-drain`: under expert scheduling software waits for VALU results, and a schedule made for
//! B0 can touch the registers of an 8-, 6- or 4-bit WMMA before the slower A0 is done with them.
//!
//! Trigger: the first instruction after such a WMMA that uses its result or overwrites an operand.
//! A wait for all VALU results goes before it. A WMMA that only accumulates on the result needs
//! none, since the hardware interlocks that.

use super::matrix;
use crate::isa::Class;
use crate::patch::footprint::{Footprint, InUse, Issued, Span};

/// The WMMAs since the last drain.
#[derive(Clone, Default)]
pub(in crate::patch) struct Undrained {
    registers: InUse,
    /// The [key](Span::key) of each of their results.
    accumulators: Vec<u32>,
}

impl Undrained {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.accumulators.is_empty()
    }

    pub fn registers(&self) -> &InUse {
        &self.registers
    }

    pub fn clear(&mut self) {
        self.registers = InUse::default();
        self.accumulators.clear();
    }

    #[inline]
    pub fn is_touched(&self, issued: &Issued, operands: &Footprint) -> bool {
        let InUse { results, sources } = &self.registers;
        let accumulates =
            |span: Span| issued.inst.op().class() == Class::Wmma && self.accumulators.contains(&span.key());
        let overwrites = |span: Span| span.meets(sources) || span.meets(results) && !accumulates(span);
        !self.is_empty()
            && (operands.reads.iter().any(|span| span.meets(results))
                || operands.writes.iter().any(overwrites))
    }

    #[inline]
    pub fn start(&mut self, issued: &Issued, operands: &Footprint) {
        if issued.may_be_expert && matrix::is_narrow_dense(issued.inst.op()) {
            self.registers.add(operands);
            self.add_accumulator(operands.result().key());
        }
    }

    fn add_accumulator(&mut self, result: u32) {
        if !self.accumulators.contains(&result) {
            self.accumulators.push(result);
        }
    }

    pub fn join(&mut self, other: &Self) -> bool {
        let before = (self.accumulators.len(), self.registers.sources);
        other.accumulators.iter().for_each(|&result| self.add_accumulator(result));
        self.registers.results |= &other.registers.results;
        self.registers.sources |= &other.registers.sources;
        before.0 != self.accumulators.len() || before.1 != self.registers.sources
    }
}
