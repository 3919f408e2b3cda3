//! The wave's modes at each instruction: VGPR banks, float modes and the scheduling mode.

use std::ops::Range;

use smallvec::SmallVec;

use super::graph::Exits;
use super::{Control, EntryKind, Facts, Function, Mark, Program};
use crate::address::Offset;
use crate::code_object::Kernel;
use crate::isa::{Banks, Operand, Role, Tuple, Value, Vgpr, op};

/// A field of a hardware register, as `s_getreg*` and `s_setreg*` encode it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HwReg(pub u16);

impl HwReg {
    const MODE: u16 = 1;
    const SCHED_MODE: u16 = 26;
    pub const FP16_OVERFLOW: Self = Self::mode(23, 1);

    /// `width` bits of MODE, from bit `first` on.
    pub const fn mode(first: u16, width: u16) -> Self {
        Self(Self::MODE | first << 6 | (width - 1) << 11)
    }

    fn id(self) -> u16 {
        self.0 & 0x3f
    }

    pub fn is_mode(self) -> bool {
        self.id() == Self::MODE
    }

    fn first(self) -> u32 {
        u32::from(self.0 >> 6 & 31)
    }

    /// Its bits of the register.
    fn mask(self) -> u32 {
        u32::MAX >> (31 - (self.0 >> 11)) << self.first()
    }
}

/// For each operand role, the banks that it may be in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BankSet {
    /// Of the eight bits of [`Banks`], those that may be 1, and those that may be 0.
    may_be_set: u8,
    may_be_clear: u8,
}

impl BankSet {
    pub const ANY: Self = Self { may_be_set: u8::MAX, may_be_clear: u8::MAX };

    #[inline]
    pub fn only(banks: Banks) -> Self {
        Self { may_be_set: banks.0, may_be_clear: !banks.0 }
    }

    #[inline]
    fn join(self, other: Self) -> Self {
        Self {
            may_be_set: self.may_be_set | other.may_be_set,
            may_be_clear: self.may_be_clear | other.may_be_clear,
        }
    }

    /// A bit for each bank that `role` may be in.
    #[inline]
    fn of(self, role: Role) -> u8 {
        /// For the two bits of a role, the banks in which no other is set, and no other is clear.
        const SET: [u8; 4] = [0b0001, 0b0011, 0b0101, 0b1111];
        const CLEAR: [u8; 4] = [0b1000, 0b1100, 0b1010, 0b1111];
        let bits = |banks| usize::from(Banks(banks).get(role));
        SET[bits(self.may_be_set)] & CLEAR[bits(self.may_be_clear)]
    }

    /// The banks, if there is just one possibility.
    #[inline]
    pub fn known(self) -> Option<Banks> {
        (self.may_be_set & self.may_be_clear == 0).then(|| self.lowest())
    }

    /// One of the possibilities.
    #[inline]
    pub fn lowest(self) -> Banks {
        Banks(!self.may_be_clear)
    }

    /// The banks that `role` may be in.
    #[inline]
    pub fn candidates(self, role: Role) -> impl Iterator<Item = u8> + use<> {
        (0..4).filter(move |bank| self.of(role) >> bank & 1 != 0)
    }

    /// The registers that a VGPR operand may start at; none for other operands.
    #[inline]
    pub fn registers(self, operand: &Operand) -> impl Iterator<Item = Vgpr> + use<> {
        match operand.value {
            Value::Vgpr { index, role } => Self::in_banks(index, self.of_any(role)),
            _ => Self::in_banks(0, 0),
        }
    }

    /// The registers that a tuple may start at.
    #[inline(always)]
    pub fn starts(self, tuple: &Tuple) -> impl Iterator<Item = Vgpr> + use<> {
        Self::in_banks(tuple.index, self.of_any(tuple.role))
    }

    #[inline(always)]
    fn of_any(self, role: Option<Role>) -> u8 {
        role.map_or(1, |role| self.of(role))
    }

    #[inline(always)]
    fn in_banks(index: u8, mut banks: u8) -> impl Iterator<Item = Vgpr> {
        std::iter::from_fn(move || {
            let bank = (banks != 0).then(|| banks.trailing_zeros() as u16)?;
            banks &= banks - 1;
            Some(Vgpr(bank * 256 + u16::from(index)))
        })
    }
}

/// What is known of the wave's modes at one place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Modes {
    pub banks: BankSet,
    /// The tracked bits of MODE and SCHED_MODE that may be 1, and those that may be 0.
    may_be_set: u8,
    may_be_clear: u8,
}

/// Some bits of a hardware register, and where [`Modes`] keeps them.
struct Tracked {
    field: HwReg,
    shift: u32,
}

const DENORMALS: Tracked = Tracked { field: HwReg::mode(4, 4), shift: 0 };
const FP16_OVERFLOW: Tracked = Tracked { field: HwReg::FP16_OVERFLOW, shift: 4 };
const SCHEDULING: Tracked = Tracked { field: HwReg(HwReg::SCHED_MODE | 1 << 11), shift: 5 };

impl Modes {
    /// What the calling convention promises a function whose callers are unknown.
    pub(super) fn convention() -> Self {
        let unknown = Self { banks: BankSet::only(Banks(0)), may_be_set: u8::MAX, may_be_clear: u8::MAX };
        unknown.written(SCHEDULING.field, Some(0))
    }

    fn at_launch(kernel: &Kernel) -> Self {
        Self::convention()
            .written(DENORMALS.field, Some(kernel.descriptor.denormal_mode().into()))
            .written(FP16_OVERFLOW.field, Some(kernel.descriptor.fp16_overflow().into()))
    }

    /// These modes after a write to `field`, the banks aside.
    #[inline]
    fn written(mut self, field: HwReg, source: Option<u32>) -> Self {
        for tracked in [DENORMALS, FP16_OVERFLOW, SCHEDULING] {
            let own =
                |bits: u32| ((bits & tracked.field.mask()) >> tracked.field.first() << tracked.shift) as u8;
            let changed = if tracked.field.id() == field.id() { own(field.mask()) } else { 0 };
            let value = source.map(|source| own(source << field.first()));
            self.may_be_set = self.may_be_set & !changed | value.unwrap_or(u8::MAX) & changed;
            self.may_be_clear = self.may_be_clear & !changed | !value.unwrap_or(0) & changed;
        }
        self
    }

    #[inline]
    fn value(self, tracked: Tracked) -> Option<u8> {
        let own = |bits: u8| bits >> tracked.shift & (tracked.field.mask() >> tracked.field.first()) as u8;
        (own(self.may_be_set & self.may_be_clear) == 0).then_some(own(self.may_be_set))
    }

    /// MODE bits 7:4, as `s_denorm_mode` takes them.
    pub fn denormals(self) -> Option<u8> {
        self.value(DENORMALS)
    }

    pub fn fp16_overflow(self) -> Option<bool> {
        self.value(FP16_OVERFLOW).map(|bit| bit != 0)
    }

    /// Whether software, not hardware, may be in charge of waits between VALU and memory instructions.
    #[inline]
    pub fn may_be_expert(self) -> bool {
        self.value(SCHEDULING) != Some(0)
    }

    fn join(self, other: Self) -> Self {
        Self {
            banks: self.banks.join(other.banks),
            may_be_set: self.may_be_set | other.may_be_set,
            may_be_clear: self.may_be_clear | other.may_be_clear,
        }
    }

    /// The modes after the instruction at `mark`, if it is one that may change them.
    #[inline(always)]
    fn after(self, function: &Function, (before, mark): Neighbours) -> Option<Self> {
        match mark.op {
            op::S_SET_VGPR_MSB => {
                let banks = BankSet::only(Banks(mark.simm16 as u8));
                // Directly after a MODE write this instruction may be lost.
                let unreliable =
                    before.is_some_and(|before| writes_mode(before) && function.next(before.at) == mark.at);
                Some(Self { banks: if unreliable { banks.join(self.banks) } else { banks }, ..self })
            }
            op::S_SETREG_B32 | op::S_SETREG_IMM32_B32 => Some(self.after_setreg(function, mark)),
            op::S_DENORM_MODE => Some(self.written(DENORMALS.field, Some(mark.simm16.into()))),
            _ => None,
        }
    }

    #[inline(never)]
    fn after_setreg(self, function: &Function, mark: &Mark) -> Self {
        let literal = (mark.op == op::S_SETREG_IMM32_B32).then(|| function.word(mark.at + 4));
        let mut after = self.written(HwReg(mark.simm16), literal);
        if writes_mode(mark) {
            // Whatever field it names, a MODE write takes the banks from its unshifted source.
            after.banks = literal.map_or(BankSet::ANY, |value| BankSet::only(Banks::from_mode(value)));
        }
        after
    }
}

/// The mark before another, if there is one, and that other.
type Neighbours<'m> = (Option<&'m Mark>, &'m Mark);

#[inline(always)]
fn with_previous<'f>(function: &'f Function, indices: Range<u32>) -> impl Iterator<Item = Neighbours<'f>> {
    let (earlier, marks) = function.marks[..indices.end as usize].split_at(indices.start as usize);
    let mut previous = earlier.last();
    marks.iter().map(move |mark| (previous.replace(mark), mark))
}

#[inline(always)]
fn writes_mode(mark: &Mark) -> bool {
    matches!(mark.op, op::S_SETREG_B32 | op::S_SETREG_IMM32_B32) && HwReg(mark.simm16).is_mode()
}

/// Knows the modes in which control may pass from one function to another.
pub(super) trait Boundary {
    fn modes(&self) -> Modes;
}

impl Boundary for Modes {
    fn modes(&self) -> Modes {
        *self
    }
}

/// The calling convention resets the banks, but hand-written code may not, so the truth is collected
/// from every call and return. Each bit is either set or kept, so one round is enough.
pub(super) fn at_boundaries(program: &Program) -> Modes {
    let sharing = || program.functions.iter().filter(|function| function.shares_waves());
    let launches =
        sharing().flat_map(Function::kernels).map(|index| Modes::at_launch(&program.object.kernels[index]));
    let assumed = launches.reduce(Modes::join).unwrap_or_else(Modes::convention);
    sharing().fold(assumed, |all, function| {
        let facts = Facts::new(&program.object, function, &function.jumps, &assumed);
        let exits = function.jumps.iter().filter(|jump| jump.leaves(function));
        exits.map(|jump| facts.modes(jump.at)).fold(all, Modes::join)
    })
}

/// The modes of one function: each entry holds from its offset up to the next.
pub(super) struct ModeTable(SmallVec<[(Offset, Modes); 1]>);

impl ModeTable {
    pub fn new(facts: &Facts) -> Self {
        let function = facts.function;
        let at_entry = |kind| match kind {
            EntryKind::Kernel(index) | EntryKind::Preload(index) => {
                Modes::at_launch(&facts.object.kernels[index as usize])
            }
            EntryKind::Callable => facts.boundary.modes(),
        };

        let usual = at_entry(function.entries[0].kind);
        if function.entries.iter().all(|entry| at_entry(entry.kind) == usual)
            && (!function.shares_waves() || facts.boundary.modes() == usual)
            && let Some(table) = Self::without_graph(function, usual)
        {
            return table;
        }

        let graph = facts.graph();
        let marks = |id| with_previous(function, graph[id].marks.clone());
        let transfer = |id, modes: &mut Modes| {
            *modes = marks(id).fold(*modes, |modes, marks| modes.after(function, marks).unwrap_or(modes));
            if graph[id].leaves {
                *modes = modes.join(facts.boundary.modes());
            }
            Exits::All
        };
        let starts =
            graph.forward(at_entry, transfer, |old, new| std::mem::replace(old, old.join(*new)) != *old);

        let mut table = Self(SmallVec::with_capacity(function.marks.len()));
        for (id, mut modes) in graph.ids().zip(starts.into_iter().flatten()) {
            table.record(graph[id].range.start, modes);
            marks(id).for_each(|marks| modes = table.step(function, marks, modes));
        }
        table
    }

    /// Compiled code is back in its `usual` modes at every branch and label, and then needs no flow graph.
    fn without_graph(function: &Function, usual: Modes) -> Option<Self> {
        let (mut table, mut modes, mut since) = (Self([(Offset(0), usual)].into()), usual, Offset(0));
        for marks @ (_, mark) in with_previous(function, 0..function.marks.len() as u32) {
            let may_join = || {
                !function.open.is_empty()
                    || Control::of(mark.op).is_some()
                    || function.has_label_within(since, mark.at)
            };
            if modes != usual && may_join() {
                return None;
            }
            (modes, since) = (table.step(function, marks, modes), mark.at);
        }
        (modes == usual || !function.has_label_within(since, function.size())).then_some(table)
    }

    #[inline(always)]
    fn step(&mut self, function: &Function, marks: Neighbours, before: Modes) -> Modes {
        let Some(after) = before.after(function, marks) else { return before };
        // Any offset within the instruction serves as the start of what follows it.
        self.0.push((marks.1.at + 1, after));
        after
    }

    fn record(&mut self, at: Offset, modes: Modes) {
        if self.0.last().is_none_or(|last| last.1 != modes) {
            self.0.push((at, modes));
        }
    }

    /// A reader for ascending offsets from `at` on.
    #[inline]
    pub fn cursor(&self, at: Offset) -> ModeCursor<'_> {
        let (behind, ahead) = self.0.split_at(self.0.partition_point(|entry| entry.0 <= at));
        ModeCursor { current: behind.last().expect("the first entry is at offset 0").1, ahead }
    }
}

/// Reads the modes at ascending offsets.
pub struct ModeCursor<'t> {
    current: Modes,
    ahead: &'t [(Offset, Modes)],
}

impl ModeCursor<'_> {
    #[inline(always)]
    pub fn at(&mut self, at: Offset) -> Modes {
        while let [(from, modes), later @ ..] = self.ahead
            && *from <= at
        {
            (self.current, self.ahead) = (*modes, later);
        }
        self.current
    }

    /// The offset up to which the modes last read hold.
    #[inline(always)]
    pub fn next_change(&self) -> Offset {
        self.ahead.first().map_or(Offset(u32::MAX), |next| next.0)
    }
}
