//! Distances and drains behind matrix instructions, along every path that the walk found.
//!
//! Matrix instructions run beside the VALU, and the hardware does not check what one does to the
//! other's registers. Only VALU instructions make the distance.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use smallvec::SmallVec;

use super::reader::{Step, drains_valu};
use super::{Finding, Pair, matrix};
use crate::address::{Addr, Offset};
use crate::analysis::{BankSet, Facts};
use crate::isa::{Class, Inst, Slot, Sreg, Vgpr, VgprSet, op};
use crate::{Families, Family};

/// What registers are to the instruction that is still using them.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Result,
    /// A, B or the sparse index.
    Factor,
    /// C or a scale.
    Other,
}

#[derive(Clone, Copy, PartialEq)]
enum Producer {
    Matrix,
    Transcendental { is_inserted: bool },
}

#[derive(Clone, Copy, PartialEq)]
struct Span {
    first: Vgpr,
    count: u8,
    usage: Use,
}

#[derive(Clone, Copy)]
struct Busy {
    span: Span,
    producer: Producer,
    /// The slots that a dependent matrix instruction must still wait; a VALU one needs one less.
    slots: u8,
    /// Whether EXEC may have become zero since, so that ordinary VALU instructions are skipped.
    may_skip: bool,
}

#[derive(Clone, Default)]
struct State {
    busy: Vec<Busy>,
    /// Under expert scheduling: the results and factors of narrow products since the last drain.
    undrained: Option<Box<[VgprSet; 2]>>,
}

impl State {
    fn is_idle(&self) -> bool {
        self.busy.is_empty() && self.undrained.is_none()
    }

    /// Returns whether that is news.
    fn occupy(&mut self, new: Busy) -> bool {
        match self
            .busy
            .iter_mut()
            .find(|old| (old.span, old.producer, old.may_skip) == (new.span, new.producer, new.may_skip))
        {
            Some(old) if old.slots >= new.slots => return false,
            Some(old) => old.slots = new.slots,
            None => self.busy.push(new),
        }
        true
    }

    /// Adds another path's state, and says whether that changed this one.
    fn join(&mut self, other: &Self) -> bool {
        let mut changed = false;
        other.busy.iter().for_each(|&busy| changed |= self.occupy(busy));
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
struct Issued<'i> {
    inst: &'i Inst,
    place: Pair,
    banks: BankSet,
    may_be_expert: bool,
    is_inserted: bool,
}

struct Check<'c, 'a> {
    facts: &'c Facts<'c, 'a>,
    checks_slots: bool,
    checks_drains: bool,
    /// Whether transcendentals matter: compilers space their own code.
    has_inserted_valu: bool,
    findings: BTreeMap<(Pair, bool), Finding>,
}

/// Follows `steps` from each of `roots` until no path brings anything new.
pub fn check(
    facts: &Facts,
    steps: &[Step],
    roots: impl Iterator<Item = usize>,
    families: Families,
) -> Vec<Finding> {
    let [checks_slots, checks_drains] = [Family::WmmaCoexec, Family::WmmaDrain].map(|f| families.contains(f));
    let is_valu =
        |inst: &Inst| matches!(inst.op().class(), Class::Valu | Class::Trans) && inst.op() != op::V_NOP;
    let has_inserted_valu =
        steps.iter().any(|step| matches!(step, Step::Inserted { inst, .. } if is_valu(inst)));
    if !has_inserted_valu && facts.function.marks.iter().all(|mark| mark.op.class() != Class::Wmma) {
        return Vec::new();
    }
    let mut check =
        Check { facts, checks_slots, checks_drains, has_inserted_valu, findings: BTreeMap::new() };
    let mut is_target = vec![false; steps.len() + 1];
    for step in steps {
        if let Step::Join(target) = step {
            is_target[*target] = true;
        }
    }
    let (mut states, mut pending) = (BTreeMap::new(), BTreeSet::new());
    states.extend(roots.map(|root| (root, State::default())));
    pending.extend(states.keys().copied());
    let mut last = 0;
    // Finishing a sweep before going back keeps nested loops from costing a pass each.
    while let Some(first) = pending.range(last..).next().or(pending.first()).copied() {
        pending.remove(&first);
        last = first;
        let mut state = states[&first].clone();
        let mut reach = |target: usize, state: &State| {
            let is_first = !states.contains_key(&target);
            if states.entry(target).or_default().join(state) || is_first {
                pending.insert(target);
            }
        };
        for (index, step) in steps.iter().enumerate().skip(first) {
            let join = Step::Join(index);
            match *if is_target[index] && index != first { &join } else { step } {
                Step::Join(target) => {
                    reach(target, &state);
                    break;
                }
                Step::Stop => break,
                Step::Fork(target) if target == index + 1 => {}
                Step::Fork(target) => reach(target, &state),
                Step::Leave { site, at } => check.leave(&mut state, site, at),
                Step::Copied { ref old, new } => check.copied(&mut state, old.clone(), new),
                Step::Inserted { site, at, ref inst, banks } => {
                    let modes = facts.modes(site);
                    let place = Pair { old: facts.function.start + site, new: at };
                    let (banks, may_be_expert) =
                        (banks.map_or(modes.banks, BankSet::only), modes.may_be_expert());
                    check.issue(&mut state, &Issued { inst, place, banks, may_be_expert, is_inserted: true });
                }
            }
        }
    }
    check.findings.into_values().collect()
}

impl Check<'_, '_> {
    fn copied(&mut self, state: &mut State, old: Range<Offset>, new: Addr) {
        let function = self.facts.function;
        // A matrix instruction is marked, and so is a step of its own.
        let needs_look = |state: &State| self.has_inserted_valu || !state.is_idle();
        if !needs_look(state) && function.inst(old.start).op().class() != Class::Wmma {
            return;
        }
        for (at, inst, modes) in self.facts.walk(old.clone()) {
            let place = Pair { old: function.start + at, new: new.offset((at - old.start).into()) };
            let (banks, may_be_expert) = (modes.banks, modes.may_be_expert());
            self.issue(state, &Issued { inst: &inst, place, banks, may_be_expert, is_inserted: false });
            if !self.has_inserted_valu && state.is_idle() {
                return;
            }
        }
    }

    fn report(&mut self, place: Pair, family: Family, problem: impl FnOnce() -> String) {
        let key = (place, family == Family::WmmaDrain);
        self.findings.entry(key).or_insert_with(|| Finding::new(place, Some(family), problem()));
    }

    /// The code that runs next knows nothing of what is in flight.
    fn leave(&mut self, state: &mut State, site: Offset, at: Addr) {
        let place = Pair { old: self.facts.function.start + site, new: at };
        if state.busy.iter().any(|busy| busy.producer == Producer::Matrix) {
            self.report(place, Family::WmmaCoexec, || {
                "control leaves while a matrix instruction runs".into()
            });
        }
        if state.undrained.is_some() {
            self.report(place, Family::WmmaDrain, || {
                "control leaves before a matrix result is waited for".into()
            });
        }
        *state = State::default();
    }

    #[inline]
    fn issue(&mut self, state: &mut State, issued: &Issued) {
        let (inst, class) = (issued.inst, issued.inst.op().class());
        let produces = class == Class::Wmma || class == Class::Trans && self.has_inserted_valu;
        if !produces && state.is_idle() {
            return;
        }
        let is_valu = matches!(class, Class::Valu | Class::Trans | Class::Wmma);
        if class == Class::Control {
            state.undrained.take_if(|_| drains_valu(inst));
        } else if is_valu || state.undrained.is_some() && matches!(class, Class::Ds | Class::Vmem) {
            let mut spans = SmallVec::new();
            add_spans(issued, &mut spans);
            self.check_drained(state, issued, &spans);
            if is_valu {
                self.take_slot(state, issued, &spans);
            }
            if produces {
                self.produce(state, issued, &spans);
            }
        }
        let may_write_exec = class == Class::Salu || is_valu && inst.op().name().starts_with("v_cmpx");
        if may_write_exec && !state.busy.is_empty() && inst.scalar_effects().writes.contains(Sreg::EXEC_LO) {
            state.busy.iter_mut().for_each(|busy| busy.may_skip = true);
        }
    }

    fn check_drained(&mut self, state: &mut State, issued: &Issued, spans: &[Span]) {
        let Some([results, factors]) = state.undrained.as_deref() else { return };
        let is_matrix = issued.inst.op().class() == Class::Wmma;
        let conflicts = |span: &Span| {
            let meets = |set: &VgprSet| set.intersects_range(span.first, span.count);
            match span.usage {
                Use::Result => meets(factors) || !is_matrix && meets(results),
                Use::Factor => meets(results),
                Use::Other => !is_matrix && meets(results),
            }
        };
        if spans.iter().any(conflicts) {
            let problem =
                || format!("`{}` uses a matrix instruction's registers before a wait for it", issued.inst);
            self.report(issued.place, Family::WmmaDrain, problem);
            state.undrained = None;
        }
    }

    fn take_slot(&mut self, state: &mut State, issued: &Issued, spans: &[Span]) {
        let is_matrix = issued.inst.op().class() == Class::Wmma;
        let mut lacking = 0;
        for busy in &state.busy {
            let slots = match busy.producer {
                Producer::Matrix => busy.slots - u8::from(!is_matrix),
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
        if lacking > 0 {
            let problem = || format!("`{}` needs {lacking} more `v_nop` before it", issued.inst);
            self.report(issued.place, Family::WmmaCoexec, problem);
        }
        state.busy.retain_mut(|busy| {
            let passed = lacking + u8::from(is_matrix || !busy.may_skip || issued.inst.op() == op::V_NOP);
            // A matrix instruction is only valid with every lane active.
            busy.may_skip &= !is_matrix;
            // A skipped instruction does not delay, but then the transcendental had no lanes either.
            busy.slots =
                if busy.producer == Producer::Matrix { busy.slots.saturating_sub(passed) } else { 0 };
            busy.slots > u8::from(busy.span.usage != Use::Result)
        });
    }

    fn produce(&mut self, state: &mut State, issued: &Issued, spans: &[Span]) {
        let is_matrix = issued.inst.op().class() == Class::Wmma;
        let (producer, slots) = match is_matrix {
            true => (Producer::Matrix, matrix::slots(issued.inst)),
            false => (Producer::Transcendental { is_inserted: issued.is_inserted }, Some(1)),
        };
        if let Some(slots) = slots.filter(|_| self.checks_slots) {
            for &span in spans {
                state.occupy(Busy { span, producer, slots: slots + 1, may_skip: false });
            }
        }
        if is_matrix && self.checks_drains && issued.may_be_expert && matrix::is_narrow(issued.inst) {
            let sets = state.undrained.get_or_insert_default();
            for span in spans.iter().filter(|span| span.usage != Use::Other) {
                sets[usize::from(span.usage == Use::Factor)].insert(span.first, span.count);
            }
        }
    }
}

/// The VGPRs that an instruction may touch. For any but a matrix instruction, all it reads is `Other`.
#[inline]
fn add_spans(issued: &Issued, spans: &mut SmallVec<[Span; 8]>) {
    let is_matrix = issued.inst.op().class() == Class::Wmma;
    for operand in issued.inst.operands() {
        let usage = match operand.slot {
            _ if operand.access.writes() => Use::Result,
            Slot::Src0 | Slot::Src1 if is_matrix => Use::Factor,
            Slot::Src2 if is_matrix && matrix::is_sparse(issued.inst) => Use::Factor,
            _ => Use::Other,
        };
        spans.extend(issued.banks.registers(&operand).map(|first| Span {
            first,
            count: operand.dwords,
            usage,
        }));
    }
}
