//! `wmma-drain`: under expert scheduling software waits for VALU results, and a schedule made for
//! B0 can touch the registers of an 8-, 6- or 4-bit WMMA before the slower A0 is done with them.
//!
//! Trigger: the first instruction after such a WMMA that uses its result or overwrites an operand.
//! A wait for all VALU results goes before it. A WMMA that only accumulates on the result needs
//! none, since the hardware interlocks that.

use smallvec::SmallVec;

use super::matrix;
use crate::isa::Class;
use crate::patch::footprint::{Footprint, InUse, Issued, Span, Uses};

/// The WMMAs since the last drain, if there are any.
#[derive(Clone, Default)]
pub(in crate::patch) struct Undrained(Option<Box<Wmmas>>);

#[derive(Clone)]
struct Wmmas {
    registers: InUse,
    /// The [key](Span::key) of each of their results.
    accumulators: SmallVec<[u32; 16]>,
}

impl Undrained {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn registers(&self) -> &InUse {
        self.0.as_ref().map_or(&InUse::NONE, |wmmas| &wmmas.registers)
    }

    pub fn clear(&mut self) {
        self.0 = None;
    }

    /// `may_read_result` is false if the caller knows that it reads none.
    #[inline]
    pub fn is_touched(&self, issued: &Issued, operands: &Footprint, may_read_result: bool) -> bool {
        let Some(Wmmas { registers, accumulators }) = self.0.as_deref() else { return false };
        let accumulates =
            |span: Span| issued.inst.op().class() == Class::Wmma && accumulators.contains(&span.key());
        let overwrites = |span: Span| {
            let uses = registers.uses(span);
            uses.include(Uses::SOURCE) || uses.include(Uses::RESULT) && !accumulates(span)
        };
        may_read_result && registers.has_result_read_by(operands) || operands.writes.iter().any(overwrites)
    }

    /// Adds an instruction that touches none of the others.
    #[inline]
    pub fn start(&mut self, issued: &Issued, operands: &Footprint) {
        if issued.may_be_expert && matrix::is_narrow_dense(issued.inst.op()) {
            let wmmas = self.0.get_or_insert_with(|| {
                Box::new(Wmmas { registers: InUse::NONE, accumulators: SmallVec::new() })
            });
            // If its result is in use, it can only be as one of the accumulators.
            if !wmmas.registers.uses(operands.result()).include(Uses::RESULT) {
                wmmas.accumulators.push(operands.result().key());
            }
            wmmas.registers.add(operands);
        }
    }

    pub fn join(&mut self, other: &Self) -> bool {
        let Some(other) = &other.0 else { return false };
        let Some(own) = &mut self.0 else { return self.0.replace(other.clone()).is_none() };
        let before = own.accumulators.len();
        for &result in &other.accumulators {
            if !own.accumulators.contains(&result) {
                own.accumulators.push(result);
            }
        }
        own.registers.join(&other.registers) || before != own.accumulators.len()
    }
}
