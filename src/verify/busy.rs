//! The registers that matrix and transcendental instructions are still using, and for how long.

use std::mem::take;

use super::Pair;
use crate::analysis::BankSet;
use crate::isa::{Class, Inst, Vgpr, VgprSet, op};

/// What registers are to the instruction that is still using them.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Result,
    /// A, B or the sparse index.
    Factor,
    /// C or a scale.
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Producer {
    Matrix,
    Transcendental { is_inserted: bool },
}

#[derive(Clone, Copy, PartialEq)]
pub struct Span {
    pub first: Vgpr,
    pub count: u8,
    pub usage: Use,
}

impl Span {
    #[inline(always)]
    pub fn meets(&self, set: &VgprSet) -> bool {
        set.intersects_range(self.first, self.count)
    }

    /// Adds it to the first set if it is a result, and else to the second.
    #[inline(always)]
    fn add_to(&self, sets: &mut [VgprSet; 2]) {
        sets[usize::from(self.usage != Use::Result)].insert(self.first, self.count);
    }
}

#[derive(Clone, Copy)]
pub struct Busy {
    pub span: Span,
    pub producer: Producer,
    /// The slots that a dependent matrix instruction must still wait; a VALU one needs one less.
    pub slots: u8,
    /// Whether EXEC may have become zero since, so that ordinary VALU instructions are skipped.
    pub may_skip: bool,
}

#[derive(Clone, Default)]
pub struct State {
    pub busy: Vec<Busy>,
    /// Under expert scheduling: the results and factors of narrow products since the last drain.
    pub undrained: Option<Box<[VgprSet; 2]>>,
}

impl State {
    /// Adds another path's state, and says whether that changed this one.
    pub fn join(&mut self, other: &Self) -> bool {
        let mut changed = false;
        for new in &other.busy {
            let key = |busy: &Busy| (busy.span, busy.producer, busy.may_skip);
            match self.busy.iter_mut().find(|old| key(old) == key(new)) {
                Some(old) if old.slots >= new.slots => continue,
                Some(old) => old.slots = new.slots,
                None => self.busy.push(*new),
            }
            changed = true;
        }
        if let Some(other) = &other.undrained {
            for (own, other) in self.undrained.get_or_insert_default().iter_mut().zip(other.iter()) {
                let before = *own;
                *own |= other;
                changed |= *own != before;
            }
        }
        changed
    }
}

/// One instruction of the rewritten code.
pub struct Issued<'i> {
    pub inst: &'i Inst,
    pub place: Pair,
    pub banks: BankSet,
    pub may_be_expert: bool,
    pub is_inserted: bool,
}

/// The most slots that go by before they are charged, which bounds how much stays busy for nothing.
const MAX_UNCHARGED: u8 = 16;

/// The state along one path. Most instructions touch nothing that is busy, and are only counted.
#[derive(Default)]
pub struct Running {
    state: State,
    /// The slots that have gone by, and are yet to be taken off everything busy.
    uncharged: u8,
    /// How many may be uncharged: until nothing is busy any more, or the limit.
    patience: u8,
    /// Whether something busy counts slots in a way of its own.
    is_uneven: bool,
    /// At least the busy and undrained registers: results, and the others.
    registers: [VgprSet; 2],
}

impl From<&State> for Running {
    fn from(state: &State) -> Self {
        let mut running = Self { state: state.clone(), ..Self::default() };
        running.charge(|_| 0);
        running
    }
}

impl Running {
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.state.busy.is_empty() && self.state.undrained.is_none()
    }

    #[inline]
    pub fn undrained(&mut self) -> &mut Option<Box<[VgprSet; 2]>> {
        &mut self.state.undrained
    }

    pub fn settled(&mut self) -> &State {
        if self.uncharged > 0 {
            self.charge(|_| 0);
        }
        &self.state
    }

    #[inline(always)]
    pub fn occupy(&mut self, mut busy: Busy) {
        busy.slots += self.uncharged;
        self.watch(&busy);
        self.state.busy.push(busy);
    }

    #[inline(always)]
    fn watch(&mut self, busy: &Busy) {
        self.patience = self.patience.max(busy.slots).min(MAX_UNCHARGED);
        self.is_uneven |= busy.may_skip || busy.producer != Producer::Matrix;
        busy.span.add_to(&mut self.registers);
    }

    #[inline(always)]
    pub fn leave_undrained(&mut self, span: &Span) {
        span.add_to(self.state.undrained.get_or_insert_default());
        span.add_to(&mut self.registers);
    }

    /// Whether an instruction that is no matrix one needs more than to be counted.
    #[inline(never)]
    pub fn concerns(&self, issued: &Issued) -> bool {
        let Some(banks) = issued.banks.known() else { return true };
        let (mut concerns, [results, others]) = (self.is_uneven, &self.registers);
        issued.inst.for_each_tuple(
            #[inline(always)]
            |tuple| {
                let meets = |set: &VgprSet| set.intersects_range(tuple.first(banks), tuple.dwords);
                concerns |= meets(results) || tuple.access.writes() && meets(others);
            },
        );
        concerns
    }

    /// Lets a VALU instruction go by that depends on nothing busy.
    #[inline(always)]
    pub fn pass_unconcerned(&mut self) {
        if !self.state.busy.is_empty() {
            self.uncharged += 1;
            if self.uncharged >= self.patience {
                self.settled();
            }
        }
    }

    /// Takes the uncharged slots off everything busy, and as many more as `passed` says.
    fn charge(&mut self, passed: impl Fn(&mut Busy) -> u8) {
        let (mut all, uncharged) = (take(&mut self.state.busy), take(&mut self.uncharged));
        (self.patience, self.is_uneven) = (0, false);
        self.registers = self.state.undrained.as_deref().copied().unwrap_or_default();
        all.retain_mut(|busy| {
            busy.slots = busy.slots.saturating_sub(uncharged).saturating_sub(passed(busy));
            busy.slots > u8::from(busy.span.usage != Use::Result)
        });
        all.iter().for_each(|busy| self.watch(busy));
        self.state.busy = all;
    }

    #[inline(always)]
    pub fn note_exec_write(&mut self, inst: &Inst) {
        if !self.state.busy.is_empty() && inst.writes_exec() {
            self.charge(|busy| {
                busy.may_skip = true;
                0
            });
        }
    }

    /// Lets a VALU instruction with these `spans` go by, and returns how many slots it came too early.
    #[inline(always)]
    pub fn take_slot(&mut self, issued: &Issued, spans: &[Span]) -> u8 {
        let reads_result = |span: &Span| span.usage == Use::Factor && span.meets(&self.registers[0]);
        if self.is_uneven || issued.inst.op().class() != Class::Wmma || spans.iter().any(reads_result) {
            return self.take_slot_exactly(issued, spans);
        }
        self.pass_unconcerned();
        0
    }

    #[inline(never)]
    fn take_slot_exactly(&mut self, issued: &Issued, spans: &[Span]) -> u8 {
        let is_matrix = issued.inst.op().class() == Class::Wmma;
        let mut lacking = 0;
        for busy in &self.state.busy {
            let slots = match busy.producer {
                Producer::Matrix => busy.slots.saturating_sub(self.uncharged + u8::from(!is_matrix)),
                Producer::Transcendental { is_inserted } => u8::from(is_inserted || issued.is_inserted),
            };
            let depends = |span: &Span| {
                let Span { first, count, usage } = busy.span;
                first.0 < span.first.0 + u16::from(span.count)
                    && span.first.0 < first.0 + u16::from(count)
                    && match busy.producer {
                        Producer::Matrix if is_matrix => usage == Use::Result && span.usage == Use::Factor,
                        Producer::Matrix => usage == Use::Result || span.usage == Use::Result,
                        Producer::Transcendental { .. } => {
                            (usage == Use::Result) != (span.usage == Use::Result)
                        }
                    }
            };
            if slots > lacking && spans.iter().any(depends) {
                lacking = slots;
            }
        }
        self.charge(|busy| {
            let passed = lacking + u8::from(is_matrix || !busy.may_skip || issued.inst.op() == op::V_NOP);
            // A matrix instruction is only valid with every lane active.
            busy.may_skip &= !is_matrix;
            // A skipped instruction does not delay, but then the transcendental had no lanes either.
            if busy.producer == Producer::Matrix { passed } else { u8::MAX }
        });
        lacking
    }
}
