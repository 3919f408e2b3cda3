//! The VGPRs that one instruction touches, in a form that is quick to compare.

use super::hazards::Issued;
use crate::isa::{Class, Slot, Vgpr, VgprSet};

const ALL_BANKS: u16 = 1023;
const ONE_BANK: u16 = 255;

/// Consecutive VGPRs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Span {
    first: u16,
    count: u8,
    /// The bits of `first` that are known: without the bank, it stands for that place in each.
    known: u16,
}

impl Span {
    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        let known = self.known & other.known;
        let reaches =
            |a: Self, b: Self| b.first.wrapping_sub(a.first) & known < a.count.into() && b.count != 0;
        reaches(self, other) | reaches(other, self)
    }

    #[inline]
    fn firsts(self) -> impl Iterator<Item = Vgpr> {
        (0..if self.known == ALL_BANKS { 1 } else { 4 })
            .map(move |bank| Vgpr((self.first & self.known) + 256 * bank))
    }

    #[inline]
    pub fn add_to(self, set: &mut VgprSet) {
        self.firsts().for_each(|first| set.insert(first, self.count));
    }

    #[inline]
    pub fn meets(self, set: &VgprSet) -> bool {
        self.firsts().any(|first| set.intersects_range(first, self.count))
    }
}

/// A few spans.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Spans {
    spans: [Span; 8],
    count: u8,
}

impl Spans {
    #[inline]
    fn push(&mut self, span: Span) {
        self.spans[usize::from(self.count)] = span;
        self.count += 1;
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Span> + '_ {
        self.spans[..self.count.into()].iter().copied()
    }

    #[inline]
    pub fn overlaps(&self, span: Span) -> bool {
        self.iter().any(|own| own.overlaps(span))
    }
}

#[derive(Default)]
pub(super) struct Footprint {
    /// All but a matrix instruction's accumulator.
    pub reads: Spans,
    pub writes: Spans,
    /// A dense WMMA's C, whose reading the hardware interlocks with other WMMAs.
    pub accumulator: Span,
}

impl Footprint {
    #[inline]
    pub fn new(Issued { inst, banks, .. }: &Issued) -> Self {
        let (mut footprint, op) = (Self::default(), inst.op());
        if op.class() == Class::Unknown || op.is_indexed() {
            let half_of_each_bank = |first| Span { first, count: 128, known: ONE_BANK };
            [0, 128].map(half_of_each_bank).into_iter().for_each(|span| footprint.writes.push(span));
            return footprint;
        }
        // A sparse WMMA accumulates in its result, and has its index where the dense ones have C.
        let is_matrix = op.class() == Class::Wmma;
        let mut accumulates_in_result = false;
        for operand in inst.operands() {
            let mut registers = banks.registers(&operand);
            let Some(first) = registers.next() else { continue };
            let known = if registers.next().is_none() { ALL_BANKS } else { ONE_BANK };
            let span = Span { first: first.0, count: operand.dwords, known };
            if operand.access.writes() {
                accumulates_in_result = operand.access.reads();
                footprint.writes.push(span);
            } else if is_matrix && operand.slot == Slot::Src2 && !accumulates_in_result {
                footprint.accumulator = span;
            } else {
                footprint.reads.push(span);
            }
        }
        footprint
    }

    /// The result of an instruction that has one.
    pub fn result(&self) -> Span {
        self.writes.spans[0]
    }
}
