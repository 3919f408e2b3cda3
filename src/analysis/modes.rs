//! The wave's modes at each instruction: VGPR banks, float modes and the scheduling mode.

use super::graph::Exits;
use super::{Control, EntryKind, Facts, Function, Mark, Program};
use crate::address::Offset;
use crate::code_object::Kernel;
use crate::isa::{Banks, Operand, Role, Value, Vgpr, op};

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
        let (set, clear) = (Banks(self.may_be_set).get(role), Banks(self.may_be_clear).get(role));
        (0..4).fold(0, |banks, bank| banks | u8::from(bank & !set == 0 && bank | clear == 3) << bank)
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
        let (index, mut banks) = match operand.value {
            Value::Vgpr { index, role } => (index, role.map_or(1, |role| self.of(role))),
            _ => (0, 0),
        };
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

    /// The modes after the instruction at `marks[index]`.
    #[inline(always)]
    fn after(mut self, function: &Function, index: usize) -> Self {
        let mark = function.marks[index];
        match mark.op {
            op::S_SET_VGPR_MSB => {
                let banks = BankSet::only(Banks(mark.simm16 as u8));
                // Directly after a MODE write this instruction may be lost.
                let before = function.marks[..index].last().filter(|&&before| writes_mode(before));
                let unreliable = before.is_some_and(|before| function.next(before.at) == mark.at);
                self.banks = if unreliable { banks.join(self.banks) } else { banks };
            }
            op::S_SETREG_B32 | op::S_SETREG_IMM32_B32 => {
                let literal = (mark.op == op::S_SETREG_IMM32_B32).then(|| function.word(mark.at + 4));
                self = self.written(HwReg(mark.simm16), literal);
                if writes_mode(mark) {
                    // Whatever field it names, a MODE write takes the banks from its unshifted source.
                    self.banks = literal.map_or(BankSet::ANY, |value| BankSet::only(Banks::from_mode(value)));
                }
            }
            op::S_DENORM_MODE => self = self.written(DENORMALS.field, Some(mark.simm16.into())),
            _ => {}
        }
        self
    }
}

fn writes_mode(mark: Mark) -> bool {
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
#[derive(Default)]
pub(super) struct ModeTable(smallvec::SmallVec<[(Offset, Modes); 1]>);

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
        let marks = |id| graph[id].marks.clone().map(|index| index as usize);
        let transfer = |id, modes: &mut Modes| {
            *modes = marks(id).fold(*modes, |modes, index| modes.after(function, index));
            if graph[id].leaves {
                *modes = modes.join(facts.boundary.modes());
            }
            Exits::All
        };
        let starts =
            graph.forward(at_entry, transfer, |old, new| std::mem::replace(old, old.join(*new)) != *old);

        let mut table = Self::default();
        for (id, mut modes) in graph.ids().zip(starts.into_iter().flatten()) {
            table.record(graph[id].range.start, modes);
            marks(id).for_each(|index| modes = table.step(function, index, modes));
        }
        table
    }

    /// Compiled code is back in its `usual` modes at every branch and label, and then needs no flow graph.
    fn without_graph(function: &Function, usual: Modes) -> Option<Self> {
        let (mut table, mut modes, mut since) = (Self([(Offset(0), usual)].into()), usual, Offset(0));
        for (index, mark) in function.marks.iter().enumerate() {
            let may_join = || {
                !function.open.is_empty()
                    || Control::of(mark.op).is_some()
                    || function.has_label_within(since, mark.at)
            };
            if modes != usual && may_join() {
                return None;
            }
            (modes, since) = (table.step(function, index, modes), mark.at);
        }
        (modes == usual || !function.has_label_within(since, function.size())).then_some(table)
    }

    #[inline(always)]
    fn step(&mut self, function: &Function, index: usize, before: Modes) -> Modes {
        let after = before.after(function, index);
        if after != before {
            // Any offset within the instruction serves as the start of what follows it.
            self.0.push((function.marks[index].at + 1, after));
        }
        after
    }

    fn record(&mut self, at: Offset, modes: Modes) {
        if self.0.last().is_none_or(|last| last.1 != modes) {
            self.0.push((at, modes));
        }
    }

    /// A reader for ascending offsets from `at` on.
    #[inline]
    pub fn cursor(&self, at: Offset) -> impl FnMut(Offset) -> Modes {
        let mut rest = &self.0[self.0.partition_point(|entry| entry.0 <= at) - 1..];
        move |at| {
            while rest.get(1).is_some_and(|next| next.0 <= at) {
                rest = &rest[1..];
            }
            rest[0].1
        }
    }
}
