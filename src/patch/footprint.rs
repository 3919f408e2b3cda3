//! The VGPRs that instructions touch, in forms that are quick to compare.

use crate::isa::{Banks, Class, Inst, Slot, Tuple, Vgpr};

const ALL_BANKS: u16 = 1023;
const ONE_BANK: u16 = 255;

/// An instruction of the final code.
pub(super) struct Issued<'i> {
    pub inst: &'i Inst,
    /// `None` if any is unknown.
    pub banks: Option<Banks>,
    pub may_be_expert: bool,
    pub is_inserted: bool,
}

/// Consecutive VGPRs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Span {
    first: u16,
    count: u8,
    /// Without its bank, it stands for that place in each.
    lacks_bank: bool,
}

impl Span {
    const EMPTY: Self = Self { first: 0, count: 0, lacks_bank: false };

    /// If one role's bank is unknown all count as unknown, which is how the output will look.
    #[inline(always)]
    fn of(tuple: &Tuple, banks: Option<Banks>) -> Self {
        let lacks_bank = banks.is_none() && tuple.role.is_some();
        Self { first: tuple.first(banks.unwrap_or_default()).0, count: tuple.dwords, lacks_bank }
    }

    /// A number that only equal spans share, which is quicker to search for.
    #[inline]
    pub fn key(self) -> u32 {
        u32::from(self.first) | u32::from(self.count) << 16 | u32::from(self.lacks_bank) << 24
    }

    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        let known = if self.lacks_bank | other.lacks_bank { ONE_BANK } else { ALL_BANKS };
        let reaches =
            |a: Self, b: Self| (b.first.wrapping_sub(a.first) & known < a.count.into()) & (b.count != 0);
        reaches(self, other) | reaches(other, self)
    }

    /// Its first register and `N` masks with a byte for each, if that many cover it and its bank is known.
    #[inline(always)]
    fn as_bytes<const N: usize>(self) -> Option<(usize, [u64; N])> {
        static MASKS: [[u64; 2]; 17] = {
            let (mut masks, mut count) = ([[0; 2]; 17], 1);
            while count < masks.len() {
                let mask = u128::MAX >> (128 - 8 * count);
                masks[count] = [mask as u64, (mask >> 64) as u64];
                count += 1;
            }
            masks
        };
        let masks = MASKS[..=8 * N].get(usize::from(self.count)).filter(|_| !self.lacks_bank)?;
        Some((usize::from(self.first & ALL_BANKS), *masks.first_chunk()?))
    }

    /// Calls `visit` with pieces that have such a mask.
    #[inline(always)]
    fn for_each_piece(self, mut visit: impl FnMut(Self)) {
        for bank in 0..if self.lacks_bank { 4 } else { 1 } {
            let (mut first, mut left) = (self.first + 256 * bank, self.count);
            while left > 0 {
                visit(Self { first, count: left.min(8), lacks_bank: false });
                (first, left) = (first + 8, left.saturating_sub(8));
            }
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
    const EMPTY: Self = Self { spans: [Span::EMPTY; N], count: 0 };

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
    /// Whether it is a sparse WMMA, which accumulates in its result and has its index where the dense ones have C.
    pub is_sparse: bool,
}

impl Footprint {
    pub const EMPTY: Self =
        Self { reads: Spans::EMPTY, writes: Spans::EMPTY, accumulator: Span::EMPTY, is_sparse: false };

    /// Fills an empty footprint. It is not returned, as a copy of what was just written in pieces stalls.
    #[inline(always)]
    pub fn fill(&mut self, issued: &Issued) {
        if issued.inst.may_touch_any_vgpr() {
            return [0, 128]
                .into_iter()
                .for_each(|first| self.writes.push(Span { first, count: 128, lacks_bank: true }));
        }
        let is_matrix = issued.inst.op().class() == Class::Wmma;
        issued.inst.for_each_tuple(
            #[inline(always)]
            |tuple| {
                let span = Span::of(&tuple, issued.banks);
                if tuple.access.writes() {
                    self.is_sparse = is_matrix && tuple.access.reads();
                    self.writes.push(span);
                } else if tuple.slot == Slot::Src2 && is_matrix && !self.is_sparse {
                    self.accumulator = span;
                } else {
                    self.reads.push(span);
                }
            },
        );
    }

    /// The result of an instruction that has one.
    #[inline]
    pub fn result(&self) -> Span {
        self.writes.spans[0]
    }
}

/// What up to eight registers are to running instructions, in a byte each.
#[derive(Clone, Copy)]
pub(super) struct Uses(u64);

impl Uses {
    pub const RESULT: Self = Self(u64::from_ne_bytes([1; 8]));
    /// It is read, unless as the accumulator of the same result.
    pub const SOURCE: Self = Self(u64::from_ne_bytes([2; 8]));

    #[inline(always)]
    pub fn include(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// The registers of instructions that may still be executing. With a byte of [`Uses`] for each, an operand is
/// looked up in one load.
#[derive(Clone)]
pub(super) struct InUse([u8; Vgpr::COUNT as usize + 16]);

impl InUse {
    pub const NONE: Self = Self([0; _]);

    #[inline(always)]
    fn eight(&self, first: usize) -> u64 {
        u64::from_le_bytes(*self.0[first..].first_chunk().expect("there are spare bytes"))
    }

    #[inline(always)]
    fn mark(&mut self, span: Span, uses: Uses) {
        let Some((first, [low, high])) = span.as_bytes() else { return self.mark_in_pieces(span, uses) };
        let mut mark_eight = |first: usize, mask: u64| {
            let marked = self.eight(first) | mask & uses.0;
            self.0[first..first + 8].copy_from_slice(&marked.to_le_bytes());
        };
        mark_eight(first, low);
        if high != 0 {
            mark_eight(first + 8, high);
        }
    }

    #[cold]
    fn mark_in_pieces(&mut self, span: Span, uses: Uses) {
        span.for_each_piece(|piece| self.mark(piece, uses));
    }

    /// All that the registers of `span` are.
    #[inline(always)]
    pub fn uses(&self, span: Span) -> Uses {
        self.uses_within::<2>(span)
    }

    /// The same, and quick for up to `8 * N` registers.
    #[inline(always)]
    fn uses_within<const N: usize>(&self, span: Span) -> Uses {
        match span.as_bytes::<N>() {
            Some((first, masks)) => {
                Uses((0..N).fold(0, |all, index| all | self.eight(first + 8 * index) & masks[index]))
            }
            None => self.uses_in_pieces(span.first, span.count, span.lacks_bank),
        }
    }

    #[cold]
    fn uses_in_pieces(&self, first: u16, count: u8, lacks_bank: bool) -> Uses {
        let mut all = 0;
        Span { first, count, lacks_bank }.for_each_piece(|piece| all |= self.uses(piece).0);
        Uses(all)
    }

    pub fn add(&mut self, operands: &Footprint) {
        let result = operands.result();
        self.mark(result, Uses::RESULT);
        operands.reads.iter().for_each(|span| self.mark(span, Uses::SOURCE));
        if operands.accumulator != result {
            self.mark(operands.accumulator, Uses::SOURCE);
        }
    }

    /// Adds `other`, and says whether that is news.
    pub fn join(&mut self, other: &Self) -> bool {
        let mut news = 0;
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            news |= other & !*own;
            *own |= other;
        }
        news != 0
    }

    /// Whether `inst` uses a result or overwrites a source.
    #[inline(always)]
    pub fn conflicts_with(&self, inst: &Inst, banks: Banks) -> bool {
        let mut conflicts = 0;
        inst.for_each_tuple(
            #[inline(always)]
            |tuple| {
                let forbidden = if tuple.access.writes() { !0 } else { Uses::RESULT.0 };
                conflicts |= self.uses_within::<1>(Span::of(&tuple, Some(banks))).0 & forbidden;
            },
        );
        conflicts != 0 || inst.may_touch_any_vgpr()
    }

    /// Whether an instruction reads a result, other than as a matrix instruction's accumulator.
    #[inline(always)]
    pub fn has_result_read_by(&self, operands: &Footprint) -> bool {
        operands.reads.iter().any(|span| self.uses(span).include(Uses::RESULT))
    }
}
