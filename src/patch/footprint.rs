//! The VGPRs that instructions touch, in forms that are quick to compare.

use crate::analysis::BankSet;
use crate::isa::{Banks, Class, Inst, Operand, Slot, Value, Vgpr, VgprSet};

const ALL_BANKS: u16 = 1023;
const ONE_BANK: u16 = 255;

/// An instruction of the final code.
pub(super) struct Issued {
    pub inst: Inst,
    pub banks: BankSet,
    pub may_be_expert: bool,
    pub is_inserted: bool,
}

/// Consecutive VGPRs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Span {
    first: u16,
    count: u8,
    /// The bits of `first` that are known: without the bank, it stands for that place in each.
    known: u16,
}

impl Span {
    /// If one role's bank is unknown all count as unknown, which is how the output will look.
    #[inline(always)]
    fn of(operand: &Operand, banks: Option<Banks>) -> Option<Self> {
        let is_known = banks.is_some() || matches!(operand.value, Value::Vgpr { role: None, .. });
        let first = operand.vgpr(banks.unwrap_or_default())?.0;
        Some(Self { first, count: operand.dwords, known: if is_known { ALL_BANKS } else { ONE_BANK } })
    }

    /// A number that only equal spans share, which is quicker to search for.
    #[inline]
    pub fn key(self) -> u32 {
        u32::from(self.first) << 16 | u32::from(self.count) << 8 | u32::from(self.known >> 8)
    }

    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        let known = self.known & other.known;
        let reaches =
            |a: Self, b: Self| (b.first.wrapping_sub(a.first) & known < a.count.into()) & (b.count != 0);
        reaches(self, other) | reaches(other, self)
    }

    #[inline]
    fn in_each_bank(self) -> impl Iterator<Item = Vgpr> {
        (0..4).map(move |bank| Vgpr(self.first + 256 * bank))
    }

    #[inline]
    pub fn add_to(self, set: &mut VgprSet) {
        match self.known {
            ALL_BANKS => set.insert(Vgpr(self.first), self.count),
            _ => self.in_each_bank().for_each(|first| set.insert(first, self.count)),
        }
    }

    #[inline]
    pub fn meets(self, set: &VgprSet) -> bool {
        match self.known {
            ALL_BANKS => set.intersects_range(Vgpr(self.first), self.count),
            _ => self.in_each_bank().any(|first| set.intersects_range(first, self.count)),
        }
    }
}

/// At most `N` spans.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Spans<const N: usize> {
    spans: [Span; N],
    count: u8,
}

impl<const N: usize> Spans<N> {
    const EMPTY: Self = Self { spans: [Span { first: 0, count: 0, known: 0 }; N], count: 0 };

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

/// One instruction's VGPRs.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Footprint {
    /// All that it only reads, but for a matrix instruction's accumulator.
    pub reads: Spans<6>,
    pub writes: Spans<2>,
    /// A dense WMMA's C, whose reading the hardware interlocks with other WMMAs.
    pub accumulator: Span,
}

impl Footprint {
    #[inline]
    pub fn new(issued: &Issued) -> Self {
        let mut footprint = Self { reads: Spans::EMPTY, writes: Spans::EMPTY, accumulator: Span::default() };
        if issued.inst.may_touch_any_vgpr() {
            [0, 128]
                .into_iter()
                .for_each(|first| footprint.writes.push(Span { first, count: 128, known: ONE_BANK }));
            return footprint;
        }
        // A sparse WMMA accumulates in its result, and has its index where the dense ones have C.
        let (mut has_accumulator, banks) = (issued.inst.op().class() == Class::Wmma, issued.banks.known());
        for operand in issued.inst.operands() {
            let Some(span) = Span::of(&operand, banks) else { continue };
            if operand.access.writes() {
                has_accumulator &= !operand.access.reads();
                footprint.writes.push(span);
            } else if has_accumulator && operand.slot == Slot::Src2 {
                footprint.accumulator = span;
            } else {
                footprint.reads.push(span);
            }
        }
        footprint
    }

    /// The result of an instruction that has one.
    #[inline]
    pub fn result(&self) -> Span {
        self.writes.spans[0]
    }
}

/// The registers of instructions that may still be executing.
#[derive(Clone, Default)]
pub(super) struct InUse {
    pub results: VgprSet,
    /// Those that are read, unless as the accumulator of the same result.
    pub sources: VgprSet,
}

impl InUse {
    #[inline]
    pub fn add(&mut self, operands: &Footprint) {
        let result = operands.result();
        result.add_to(&mut self.results);
        operands.reads.iter().for_each(|span| span.add_to(&mut self.sources));
        if operands.accumulator != result {
            operands.accumulator.add_to(&mut self.sources);
        }
    }

    /// Whether `issued` uses a result or overwrites a source.
    #[inline(always)]
    pub fn conflicts_with(&self, issued: &Issued) -> bool {
        let (mut conflicts, banks) = (issued.inst.may_touch_any_vgpr(), issued.banks.known());
        for operand in issued.inst.operands() {
            if let Some(span) = Span::of(&operand, banks) {
                conflicts |=
                    span.meets(&self.results) || operand.access.writes() && span.meets(&self.sources);
            }
        }
        conflicts
    }
}
