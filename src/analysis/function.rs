//! A function, as the scan leaves it.

use std::ops::Range;

use smallvec::SmallVec;

use super::discover::without_padding;
use super::words::WordSet;
use super::{Builder, Control, Jump, word};
use crate::address::{Addr, Offset};
use crate::isa::{Inst, Op, Slot, Sreg, Value, may_name_scalars, op};

/// Code that is analysed and moved as one: what a symbol names, or several such pieces that direct
/// branches or fall-through join.
#[derive(Default)]
pub struct Function<'a> {
    pub start: Addr,
    /// Its instructions, without the padding behind them.
    pub code: &'a [u8],
    /// The instructions that the scan's filter selected, in order.
    pub marks: SmallVec<[Mark; 2]>,
    /// In order.
    pub entries: SmallVec<[Entry; 1]>,
    /// Every `s_get_pc_i64`, in order.
    pub builders: Box<[Builder]>,
    /// Every jump or call that may leave the function or takes its target from registers, in order.
    pub jumps: Box<[Jump]>,
    /// Why its instructions must keep their addresses, if they must.
    pub pin: Option<Pin>,
    /// The part in which a computed jump may land on any instruction.
    pub open: Range<Offset>,
    /// Whether execution can run off its end.
    pub runs_off: bool,
    /// Whether it then runs into the first function of the next section.
    pub falls_out: bool,
    pub(super) starts: WordSet,
    pub(super) labels: WordSet,
}

/// An instruction that the scan selected.
#[derive(Debug, Clone, Copy)]
pub struct Mark {
    pub at: Offset,
    pub op: Op,
    /// The low half of its first word: the immediate of a SOPP or SOPK instruction.
    pub simm16: u16,
}

impl Mark {
    #[inline]
    pub(super) fn new(at: Offset, inst: &Inst) -> Self {
        Self { at, op: inst.op(), simm16: inst.words()[0] as u16 }
    }
}

/// A place where control may come in from outside the function.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub at: Offset,
    pub kind: EntryKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum EntryKind {
    /// The entry of the kernel with this index.
    Kernel(u32),
    /// The second entry of that kernel, 256 bytes on, for firmware that preloads arguments.
    Preload(u32),
    /// A function symbol, or a place whose address is taken.
    Callable,
}

/// Why a function keeps the address of every instruction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pin {
    ComputedJump,
    AmbiguousAddress,
    HoldsData,
    BranchAcrossSections,
}

impl Pin {
    pub fn reason(self) -> &'static str {
        match self {
            Self::ComputedJump => "a jump computed at run time may land in it",
            Self::AmbiguousAddress => "an address in it is used in a way that cannot be followed",
            Self::HoldsData => "it holds data between its instructions",
            Self::BranchAcrossSections => {
                "a branch or fall-through joins it to code that cannot move with it"
            }
        }
    }
}

impl Function<'_> {
    pub fn size(&self) -> Offset {
        Offset(self.code.len() as u32)
    }

    pub fn range(&self) -> Range<Addr> {
        self.start..self.start + self.size()
    }

    /// The offset of `address`, if it lies in this function.
    #[inline]
    pub fn offset_of(&self, address: Addr) -> Option<Offset> {
        let offset = (address - self.start) as u64;
        (offset < self.code.len() as u64).then_some(Offset(offset as u32))
    }

    pub fn starts_instruction(&self, at: Offset) -> bool {
        self.starts.contains(at)
    }

    /// Whether control may arrive at `at` other than from the instruction before, computed jumps aside.
    pub fn is_label(&self, at: Offset) -> bool {
        self.labels.contains(at)
    }

    /// The first label in `range`, but for one at its start.
    pub(super) fn next_label(&self, range: Range<Offset>) -> Option<Offset> {
        self.labels.within(range.start + 4..range.end).next()
    }

    /// Whether a label lies after the instruction at `from`, up to and including `to`.
    pub(super) fn has_label_within(&self, from: Offset, to: Offset) -> bool {
        self.next_label(from..to + 1).is_some()
    }

    #[inline(never)]
    pub fn inst(&self, at: Offset) -> Inst {
        self.inst_inline(at)
    }

    /// [`Self::inst`] for the loops that visit every instruction. The decoder is too large to inline elsewhere.
    #[inline(always)]
    pub fn inst_inline(&self, at: Offset) -> Inst {
        let code = &self.code[at.index()..];
        debug_assert!(Inst::decode(code).is_ok(), "the scan decoded it");
        Inst::decode_unchecked(code)
    }

    /// The first word of the instruction at `at`.
    #[inline]
    pub fn word(&self, at: Offset) -> u32 {
        word(self.code, at)
    }

    /// Where instructions start in `range`.
    #[inline(always)]
    pub fn offsets(&self, range: Range<Offset>) -> impl Iterator<Item = Offset> {
        self.starts.within(range)
    }

    /// The instructions that start in `range`.
    #[inline]
    pub fn instructions(&self, range: Range<Offset>) -> impl Iterator<Item = (Offset, Inst)> {
        self.offsets(range).map(|at| (at, self.inst(at)))
    }

    /// Those of [`Self::offsets`] whose instruction may do more to scalar registers than read EXEC.
    #[inline(always)]
    pub fn scalar_offsets(&self, range: Range<Offset>) -> impl Iterator<Item = Offset> {
        self.starts.sifted(range, |base, starts| may_name_scalars(&self.code[base.index()..], starts))
    }

    /// Whether an instruction that starts in `range` may change `register`.
    pub fn writes(&self, range: Range<Offset>, register: Sreg) -> bool {
        self.scalar_offsets(range).any(|at| self.inst(at).scalar_effects().writes.contains(register))
    }

    /// Whether all that runs between the instructions at `from` and `to` is what lies between them.
    pub fn is_straight(&self, from: Offset, to: Offset) -> bool {
        !self.has_label_within(from, to) && self.controls(from..to).next().is_none()
    }

    /// Where the instruction after the one at `at` starts, or the function ends.
    #[inline]
    pub fn next(&self, at: Offset) -> Offset {
        // The longest instruction has four words, and the fourth bit stands in for the function's end.
        let following = self.starts.bits_from(at + 4) | 1 << 3;
        (at + (4 + 4 * following.trailing_zeros())).min(self.size())
    }

    /// Whether `range` holds nothing but filler.
    pub fn is_padding(&self, range: Range<Offset>) -> bool {
        without_padding(&self.code[range.start.index()..range.end.index()]) == 0
    }

    /// Where the instruction before `at` starts.
    pub fn previous(&self, at: Offset) -> Option<Offset> {
        (1..=4).flat_map(|words| at.0.checked_sub(4 * words)).map(Offset).find(|&at| self.starts.contains(at))
    }

    /// The instructions that always run directly before the one at `at`, nearest first.
    pub fn leading_to(&self, mut at: Offset) -> impl Iterator<Item = (Offset, Inst)> {
        std::iter::from_fn(move || {
            at = self.previous(at).filter(|_| !self.is_label(at))?;
            Some((at, self.inst(at))).filter(|(_, inst)| Control::of(inst.op()).is_none())
        })
    }

    pub fn marks_in(&self, range: Range<Offset>) -> &[Mark] {
        let onwards = self.marks_from(range.start);
        &onwards[..onwards.partition_point(|mark| mark.at < range.end)]
    }

    pub fn marks_from(&self, at: Offset) -> &[Mark] {
        &self.marks[self.marks.partition_point(|mark| mark.at < at)..]
    }

    /// The instructions in `range` that pass control on.
    pub(super) fn controls(&self, range: Range<Offset>) -> impl Iterator<Item = (Mark, Control)> {
        self.marks_in(range).iter().filter_map(|&mark| Some((mark, Control::of(mark.op)?)))
    }

    /// Where the direct branch or call at `mark` leads.
    #[inline]
    pub fn branch_target(&self, mark: Mark) -> Option<Addr> {
        let address = self.start + mark.at;
        match Control::of(mark.op)? {
            Control::Branch if mark.op == op::S_ADD_PC_I64 => self.add_pc_target(mark.at),
            Control::Branch | Control::Conditional | Control::Call => {
                Some(address.offset(4 + 4 * i64::from(mark.simm16 as i16)))
            }
            _ => None,
        }
    }

    #[inline(never)]
    fn add_pc_target(&self, at: Offset) -> Option<Addr> {
        let inst = self.inst(at);
        let Value::Constant(distance) = inst.operand(Slot::Src0)?.value else { return None };
        // Unlike other 64-bit operations, this one extends the sign of a 32-bit literal.
        let distance = if inst.size() == 8 { i64::from(distance as i32) } else { distance as i64 };
        Some((self.start + at).offset(inst.size().into()).offset(distance))
    }

    /// The indices of the kernels that start in this function.
    pub fn kernels(&self) -> impl Iterator<Item = usize> {
        self.entries.iter().filter_map(|entry| match entry.kind {
            EntryKind::Kernel(index) => Some(index as usize),
            _ => None,
        })
    }

    pub fn is_callable(&self) -> bool {
        !self.open.is_empty() || self.entries.iter().any(|entry| entry.kind == EntryKind::Callable)
    }

    /// Whether a wave that runs this function may also run another.
    pub fn shares_waves(&self) -> bool {
        self.is_callable() || self.falls_out || self.jumps.iter().any(|jump| jump.leaves(self))
    }

    pub fn has_entry(&self, at: Offset) -> bool {
        self.entries.binary_search_by_key(&at, |entry| entry.at).is_ok()
    }

    pub(super) fn add_entry(&mut self, at: Offset, kind: EntryKind) {
        let entry = Entry { at, kind };
        if let Err(index) = self.entries.binary_search(&entry) {
            self.entries.insert(index, entry);
            self.labels.insert(at);
        }
    }
}

pub(super) fn index_at(functions: &[Function], address: Addr) -> Option<usize> {
    let index = functions.partition_point(|function| function.start <= address).checked_sub(1)?;
    functions[index].offset_of(address).map(|_| index)
}
