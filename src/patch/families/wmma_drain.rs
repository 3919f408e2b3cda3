//! `wmma-drain`: under expert scheduling software waits for VALU results, and a schedule made for
//! B0 can touch the registers of an 8-, 6- or 4-bit WMMA before the slower A0 is done with them.
//!
//! Trigger: the first instruction after such a WMMA that uses its result or overwrites an operand.
//! A wait for all VALU results goes before it. A WMMA that only accumulates on the result needs
//! none, since the hardware interlocks that.

use super::matrix;
use crate::isa::{Class, VgprSet};
use crate::patch::footprint::{Footprint, Span};
use crate::patch::hazards::Issued;

/// The registers of the WMMAs since the last drain.
#[derive(Clone, Default)]
pub struct Undrained {
    results: VgprSet,
    sources: VgprSet,
    /// The results again, one by one.
    accumulators: Vec<Span>,
}

impl Undrained {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.accumulators.is_empty()
    }

    pub fn clear(&mut self) {
        (self.results, self.sources) = (VgprSet::EMPTY, VgprSet::EMPTY);
        self.accumulators.clear();
    }

    #[inline]
    pub(in crate::patch) fn is_touched(&self, issued: &Issued, operands: &Footprint) -> bool {
        let accumulates = |span| issued.inst.op().class() == Class::Wmma && self.accumulators.contains(&span);
        let overwrites =
            |span: Span| span.meets(&self.sources) || span.meets(&self.results) && !accumulates(span);
        !self.is_empty()
            && (operands.reads.iter().any(|span| span.meets(&self.results))
                || operands.writes.iter().any(overwrites))
    }

    #[inline]
    pub(in crate::patch) fn issue(&mut self, issued: &Issued, operands: &Footprint) {
        if issued.inst.op().class() != Class::Wmma
            || !issued.may_be_expert
            || !matrix::is_narrow_dense(issued.inst.op())
        {
            return;
        }
        let result = operands.result();
        let separate_accumulator = Some(operands.accumulator).filter(|&accumulator| accumulator != result);
        operands.reads.iter().chain(separate_accumulator).for_each(|span| span.add_to(&mut self.sources));
        self.add_result(result);
    }

    fn add_result(&mut self, result: Span) {
        if !self.accumulators.contains(&result) {
            self.accumulators.push(result);
            result.add_to(&mut self.results);
        }
    }

    pub fn join(&mut self, other: &Self) -> bool {
        let before = (self.accumulators.len(), self.sources.clone());
        other.accumulators.iter().for_each(|&result| self.add_result(result));
        self.sources |= &other.sources;
        before.0 != self.accumulators.len() || before.1 != self.sources
    }
}
