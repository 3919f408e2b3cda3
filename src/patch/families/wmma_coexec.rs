//! `wmma-coexec`: matrix instructions run beside the VALU, and the hardware does not check
//! dependencies between the two. A0 runs the 8-, 6- and 4-bit forms at half speed, so code spaced
//! for B0 reads stale results or overwrites live operands.
//!
//! Trigger: a dependent VALU or matrix instruction too few VALU slots after a WMMA. `v_nop` fills
//! the rest. Inserted code also keeps the one slot that a transcendental needs.

use smallvec::SmallVec;

use super::matrix;
use crate::isa::{Class, Format, Inst, Sreg, op};
use crate::patch::footprint::{Footprint, InUse, Issued, Span};

/// An instruction that may still be executing.
#[derive(Clone, Copy, PartialEq)]
struct Producer {
    operands: Footprint,
    is_matrix: bool,
    is_inserted: bool,
    /// Slots until a matrix instruction may use its result. After a WMMA, a VALU instruction may one earlier.
    slots: u8,
    /// Whether EXEC was written since: with no lane active, an ordinary VALU instruction takes no slot.
    only_nops_count: bool,
}

/// The instructions that may still be executing.
#[derive(Clone, Default)]
pub(in crate::patch) struct Window {
    producers: SmallVec<[Producer; 4]>,
    /// Ordinary VALU instructions that [`Self::settle`] has yet to take off the producers' slots.
    unsettled: u8,
    /// How many of those empty the window, at the least.
    longest: u8,
}

impl Window {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.producers.is_empty()
    }

    pub fn add_registers(&self, in_use: &mut InUse) {
        self.producers.iter().for_each(|producer| in_use.add(&producer.operands));
    }

    /// The slots that must be filled before `issued`, and whether inserted code is a party to that.
    #[inline]
    pub fn deficit(&self, issued: &Issued, operands: &Footprint) -> (u8, bool) {
        let class = issued.inst.op().class();
        let (mut most, mut involves_inserted) = (0, false);
        if matches!(class, Class::Ds | Class::Vmem) {
            return (most, involves_inserted);
        }
        for producer in self.producers.iter().filter(|producer| producer.is_matrix || issued.is_inserted) {
            let (theirs, result) = (&producer.operands, producer.operands.result());
            let overwrites = |span: Span| {
                span.overlaps(result) | span.overlaps(theirs.accumulator) | theirs.reads.overlaps(span)
            };
            let depends = || operands.accumulator.overlaps(result) || operands.writes.iter().any(overwrites);
            let slots = match (producer.is_matrix && class == Class::Wmma, operands.reads.overlaps(result)) {
                (true, true) => producer.slots,
                (false, reads_result) if reads_result || depends() => {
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
        let matrices = || self.producers.iter().filter(|producer| producer.is_matrix);
        (
            matrices().map(|producer| producer.slots).max().unwrap_or(0),
            matrices().any(|producer| producer.is_inserted),
        )
    }

    /// Brings the slots up to date. It must come before any question about them.
    #[inline]
    pub fn settle(&mut self) {
        if self.unsettled != 0 {
            self.pass(0);
        }
    }

    /// Lets `count` instructions go by that take a slot whatever EXEC is.
    pub fn pass(&mut self, count: u8) {
        let (ordinary, mut longest) = (std::mem::take(&mut self.unsettled), 0);
        self.producers.retain(|producer| {
            producer.slots =
                producer.slots.saturating_sub(count + if producer.only_nops_count { 0 } else { ordinary });
            longest = longest.max(producer.slots);
            producer.slots > 0
        });
        self.longest = longest;
    }

    /// Lets `inst` go by.
    #[inline(always)]
    pub fn count(&mut self, inst: &Inst) {
        if self.is_empty() {
            return;
        }
        let (op, class) = (inst.op(), inst.op().class());
        if class == Class::Wmma || op == op::V_NOP {
            self.pass(1);
        } else if matches!(class, Class::Valu | Class::Trans) {
            self.unsettled += 1;
            if self.unsettled >= self.longest {
                self.pass(0);
            }
        }
        let may_write_exec = class == Class::Salu || matches!(inst.format(), Format::Vopc | Format::Vop3);
        if may_write_exec && !inst.is_plainly_vector() && inst.scalar_effects().writes.contains(Sreg::EXEC_LO)
        {
            self.settle();
            self.producers.iter_mut().for_each(|producer| producer.only_nops_count = true);
        }
    }

    /// Opens the window of a matrix or transcendental instruction.
    #[inline]
    pub fn start(&mut self, issued: &Issued, operands: &Footprint) {
        let (is_matrix, is_inserted) = (issued.inst.op().class() == Class::Wmma, issued.is_inserted);
        if let Some(slots) = if is_matrix { slots_for_wmma(&issued.inst) } else { Some(1) } {
            self.settle();
            self.longest = self.longest.max(slots);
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
