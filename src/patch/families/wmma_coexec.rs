//! `wmma-coexec`: matrix instructions run beside the VALU, and the hardware does not check
//! dependencies between the two. A0 runs the 8-, 6- and 4-bit forms at half speed, so code spaced
//! for B0 reads stale results or overwrites live operands.
//!
//! Trigger: a dependent VALU or matrix instruction too few VALU slots after a WMMA. `v_nop` fills
//! the rest. Inserted code also keeps the one slot that a transcendental needs.

use std::mem::take;

use super::matrix;
use crate::isa::{Class, Inst, op};
use crate::patch::footprint::{Footprint, InUse, Issued, Span};

/// The slots after which a window is settled although it is not empty, which bounds its size.
const SETTLE_AFTER: u8 = 24;
/// Far more than can run at once.
const MAX_PRODUCERS: usize = 256;

/// An instruction that may still be executing.
#[derive(Clone, Copy, PartialEq)]
struct Producer {
    operands: Footprint,
    is_matrix: bool,
    is_inserted: bool,
    /// Slots until a matrix instruction may use its result, counted from when the window was last settled.
    /// After a WMMA, a VALU instruction may one earlier.
    slots: u8,
    /// Whether EXEC was written since: with no lane active, an ordinary VALU instruction takes no slot.
    only_nops_count: bool,
}

impl Producer {
    #[inline]
    fn slots_left(&self, (certain, ordinary): (u8, u8)) -> u8 {
        self.slots.saturating_sub(certain + if self.only_nops_count { 0 } else { ordinary })
    }
}

/// The instructions that may still be executing.
#[derive(Clone, Default)]
pub(in crate::patch) struct Window {
    /// Until the window is settled, also some that are done.
    producers: Vec<Producer>,
    /// The slots gone by since then: those that count whatever EXEC is, and those of ordinary VALU instructions.
    certain: u8,
    ordinary: u8,
    /// The most slots that a producer has.
    longest: u8,
}

impl Window {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.producers.is_empty()
    }

    /// Whether transcendentals have piled up behind writes to EXEC. One `v_nop` ends them all.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.producers.len() > MAX_PRODUCERS
    }

    pub fn add_registers(&self, in_use: &mut InUse) {
        self.running().for_each(|(producer, _)| in_use.add(&producer.operands));
    }

    /// The producers that are not done, each with the slots it has left.
    #[inline]
    fn running(&self) -> impl Iterator<Item = (&Producer, u8)> {
        self.producers
            .iter()
            .map(|producer| (producer, producer.slots_left((self.certain, self.ordinary))))
            .filter(|(_, left)| *left > 0)
    }

    /// The slots that must be filled before `issued`, and whether inserted code is a party to that.
    #[inline]
    pub fn deficit(&self, issued: &Issued, operands: &Footprint) -> (u8, bool) {
        let class = issued.inst.op().class();
        let (mut most, mut involves_inserted) = (0, false);
        if matches!(class, Class::Ds | Class::Vmem) {
            return (most, involves_inserted);
        }
        for (producer, left) in
            self.running().filter(|(producer, _)| producer.is_matrix || issued.is_inserted)
        {
            let (theirs, result) = (&producer.operands, producer.operands.result());
            let overwrites = |span: Span| {
                span.overlaps(result) | span.overlaps(theirs.accumulator) | theirs.reads.overlaps(span)
            };
            let depends = || operands.accumulator.overlaps(result) || operands.writes.iter().any(overwrites);
            let slots = match (producer.is_matrix && class == Class::Wmma, operands.reads.overlaps(result)) {
                (true, true) => left,
                (false, reads_result) if reads_result || depends() => left - u8::from(producer.is_matrix),
                _ => 0,
            };
            most = most.max(slots);
            involves_inserted |= slots > 0 && (producer.is_inserted || issued.is_inserted);
        }
        (most, involves_inserted)
    }

    /// Like [`Self::deficit`], for an instruction that could be anything.
    pub fn remaining(&self) -> (u8, bool) {
        let matrices = || self.running().filter(|(producer, _)| producer.is_matrix);
        (
            matrices().map(|(_, left)| left).max().unwrap_or(0),
            matrices().any(|(producer, _)| producer.is_inserted),
        )
    }

    /// Drops the producers that are done, and counts the others' slots from now.
    pub fn settle(&mut self) {
        let passed = (take(&mut self.certain), take(&mut self.ordinary));
        self.longest = 0;
        self.producers.retain_mut(|producer| {
            producer.slots = producer.slots_left(passed);
            self.longest = self.longest.max(producer.slots);
            producer.slots > 0
        });
    }

    /// Lets `count` instructions go by that take a slot whatever EXEC is.
    #[inline]
    pub fn pass(&mut self, count: u8) {
        self.certain += count;
        self.settle_if_due();
    }

    #[inline(always)]
    fn settle_if_due(&mut self) {
        if self.certain + self.ordinary >= self.longest.min(SETTLE_AFTER) {
            self.settle();
        }
    }

    /// Lets `inst` go by.
    #[inline(always)]
    pub fn count(&mut self, inst: &Inst, class: Class) {
        if self.is_empty() {
            return;
        }
        if class == Class::Wmma || inst.op() == op::V_NOP {
            self.pass(1);
        } else if matches!(class, Class::Valu | Class::Trans) {
            self.ordinary += 1;
            self.settle_if_due();
        }
        if inst.writes_exec() {
            self.settle();
            self.producers.iter_mut().for_each(|producer| producer.only_nops_count = true);
        }
    }

    /// Opens the window of a matrix or transcendental instruction.
    #[inline]
    pub fn start(&mut self, issued: &Issued, operands: &Footprint) {
        let (is_matrix, is_inserted) = (issued.inst.op().class() == Class::Wmma, issued.is_inserted);
        if let Some(slots) = if is_matrix { slots_for_wmma(issued.inst, operands.is_sparse) } else { Some(1) }
        {
            let slots = slots + self.certain + self.ordinary;
            self.longest = self.longest.max(slots);
            if self.producers.len() == self.producers.capacity() {
                self.producers.reserve(SETTLE_AFTER.into());
            }
            self.producers.push(Producer {
                operands: *operands,
                is_matrix,
                is_inserted,
                slots,
                only_nops_count: false,
            });
        }
    }

    /// Keeps the worse of two settled paths, and says whether that is `other`'s in any respect.
    pub fn join(&mut self, other: &Self) -> bool {
        let mut changed = false;
        for new in &other.producers {
            match self.producers.iter_mut().find(|old| Producer { slots: new.slots, ..**old } == *new) {
                Some(old) if old.slots >= new.slots => continue,
                Some(old) => old.slots = new.slots,
                None => self.producers.push(*new),
            }
            changed = true;
        }
        self.longest = self.longest.max(other.longest);
        changed
    }
}

/// The slots that A0 needs between `wmma` and a matrix instruction that reads its result.
#[inline]
fn slots_for_wmma(wmma: &Inst, is_sparse: bool) -> Option<u8> {
    let for_valu = match wmma.op() {
        op::V_WMMA_F32_16X16X4_F32 => return None,
        op::V_WMMA_I32_16X16X64_IU8 => 8,
        op::V_SWMMAC_I32_16X16X128_IU8 => 4,
        op::V_WMMA_F32_16X16X128_F8F6F4 if matrix::has_8_bit_operand(wmma) => 8,
        op if matrix::K128.contains(&op) => 8,
        _ if is_sparse => 2,
        _ => 4,
    };
    Some(for_valu + 1)
}
