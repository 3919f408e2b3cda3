//! `wmma-coexec`: matrix instructions run beside the VALU, and the hardware does not check
//! dependencies between the two. A0 runs the 8-, 6- and 4-bit forms at half speed, so code spaced
//! for B0 reads stale results or overwrites live operands.
//!
//! Trigger: a dependent VALU or matrix instruction too few VALU slots after a WMMA. `v_nop` fills
//! the rest. Inserted code also keeps the one slot that a transcendental needs.

use smallvec::SmallVec;

use super::matrix;
use crate::isa::{Class, Inst, Sreg, op};
use crate::patch::footprint::{Footprint, Span, Spans};
use crate::patch::hazards::Issued;

/// An instruction that may still be executing.
#[derive(Clone, Copy, PartialEq)]
struct Producer {
    result: Span,
    sources: Spans,
    accumulator: Span,
    is_matrix: bool,
    is_inserted: bool,
    /// Slots until a matrix instruction may use its result. For a matrix producer, a VALU instruction may one earlier.
    slots: u8,
    /// Whether EXEC was written since: with no lane active, an ordinary VALU instruction takes no slot.
    only_nops_count: bool,
}

#[derive(Clone, Default)]
pub struct Window(SmallVec<[Producer; 4]>);

impl Window {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The slots that must be filled before `issued`, and whether inserted code is a party to that.
    #[inline]
    pub(in crate::patch) fn deficit(&self, issued: &Issued, operands: &Footprint) -> (u8, bool) {
        let class = issued.inst.op().class();
        let (mut most, mut involves_inserted) = (0, false);
        if matches!(class, Class::Ds | Class::Vmem) {
            return (most, involves_inserted);
        }
        for producer in self.0.iter().filter(|producer| producer.is_matrix || issued.is_inserted) {
            let reads_result = operands.reads.overlaps(producer.result);
            let overwrites = |span: Span| {
                span.overlaps(producer.result)
                    | span.overlaps(producer.accumulator)
                    | producer.sources.overlaps(span)
            };
            let slots = match (producer.is_matrix, class == Class::Wmma) {
                (true, true) if reads_result => producer.slots,
                (true, true) => 0,
                _ if reads_result
                    || operands.accumulator.overlaps(producer.result)
                    || operands.writes.iter().any(overwrites) =>
                {
                    producer.slots - u8::from(producer.is_matrix)
                }
                _ => 0,
            };
            most = most.max(slots);
            involves_inserted |= slots > 0 && (producer.is_inserted || issued.is_inserted);
        }
        (most, involves_inserted)
    }

    /// Like [`Self::deficit`], for an instruction that could be anything.
    pub fn remaining(&self) -> (u8, bool) {
        let matrices = || self.0.iter().filter(|producer| producer.is_matrix);
        (
            matrices().map(|producer| producer.slots).max().unwrap_or(0),
            matrices().any(|producer| producer.is_inserted),
        )
    }

    /// Lets `count` `v_nop` go by.
    pub fn pass(&mut self, count: u8) {
        self.advance(|_| count);
    }

    #[inline]
    fn advance(&mut self, slots: impl Fn(&Producer) -> u8) {
        self.0.retain(|producer| {
            producer.slots = producer.slots.saturating_sub(slots(producer));
            producer.slots > 0
        });
    }

    #[inline]
    pub fn note_exec_write(&mut self, inst: &Inst) {
        if !self.is_empty() && inst.scalar_effects().writes.contains(Sreg::EXEC_LO) {
            self.0.iter_mut().for_each(|producer| producer.only_nops_count = true);
        }
    }

    #[inline]
    pub(in crate::patch) fn issue(&mut self, issued: &Issued, operands: &Footprint, is_producer: bool) {
        let op = issued.inst.op();
        let is_matrix = op.class() == Class::Wmma;
        if matches!(op.class(), Class::Valu | Class::Trans | Class::Wmma) {
            self.advance(|producer| u8::from(is_matrix || op == op::V_NOP || !producer.only_nops_count));
        }
        if operands.writes.iter().next().is_none() {
            self.note_exec_write(&issued.inst);
        }
        if is_producer && let Some(slots) = if is_matrix { slots_for_wmma(&issued.inst) } else { Some(1) } {
            self.0.push(Producer {
                result: operands.result(),
                sources: operands.reads,
                accumulator: operands.accumulator,
                is_matrix,
                is_inserted: issued.is_inserted,
                slots,
                only_nops_count: false,
            });
        }
    }

    /// Keeps the worse of two paths, and says whether that is `other`'s in any respect.
    pub fn join(&mut self, other: &Self) -> bool {
        let mut changed = false;
        for new in &other.0 {
            match self.0.iter_mut().find(|old| Producer { slots: new.slots, ..**old } == *new) {
                Some(old) if old.slots >= new.slots => continue,
                Some(old) => old.slots = new.slots,
                None => self.0.push(*new),
            }
            changed = true;
        }
        changed
    }
}

/// The slots that A0 needs between `wmma` and a matrix instruction that reads its result.
fn slots_for_wmma(wmma: &Inst) -> Option<u8> {
    let for_valu = match wmma.op() {
        op::V_WMMA_F32_16X16X4_F32 => return None,
        op::V_WMMA_I32_16X16X64_IU8 => 8,
        op::V_SWMMAC_I32_16X16X128_IU8 => 4,
        op::V_WMMA_F32_16X16X128_F8F6F4 if matrix::has_8_bit_operand(wmma) => 8,
        op if matrix::K128.contains(&op) => 8,
        _ if matrix::is_sparse(wmma) => 2,
        _ => 4,
    };
    Some(for_valu + 1)
}
