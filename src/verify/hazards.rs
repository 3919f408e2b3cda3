//! Distances and drains behind matrix instructions, along every path that the walk found.
//!
//! Matrix instructions run beside the VALU, and the hardware does not check what one does to the
//! other's registers. Only VALU instructions make the distance.

use std::fmt;
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::busy::{Busy, Issued, Producer, Running, Span, State, Use};
use super::reader::{Step, drains_valu};
use super::{Finding, Pair, matrix};
use crate::address::{Addr, Offset};
use crate::analysis::{BankSet, Facts, ModeCursor, Modes, Worklist};
use crate::isa::{Access, Class, Inst, Slot, op};
use crate::{Families, Family};

struct Check<'c, 'a> {
    facts: &'c Facts<'c, 'a>,
    /// The place that was last asked for its modes, and a reader for those behind it.
    modes: Option<(Offset, ModeCursor<'c>)>,
    checks_slots: bool,
    checks_drains: bool,
    /// Whether transcendentals matter: compilers space their own code.
    has_inserted_valu: bool,
    /// The registers of the instruction at hand.
    spans: Vec<Span>,
    findings: Vec<Finding>,
    reported: HashSet<(Pair, Family)>,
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
    let (modes, spans, findings, reported) = Default::default();
    let mut check =
        Check { facts, modes, checks_slots, checks_drains, has_inserted_valu, spans, findings, reported };
    let mut is_target = vec![false; steps.len() + 1];
    for step in steps {
        if let Step::Join(target) = step {
            is_target[*target] = true;
        }
    }
    let (mut states, mut pending) = (HashMap::default(), Worklist::new(steps.len() + 1));
    for root in roots {
        states.insert(root, State::default());
        pending.insert(root);
    }
    while let Some(first) = pending.pop_first() {
        let mut state = Running::from(&states[&first]);
        check.modes = None;
        let mut reach = |target: usize, state: &mut Running| {
            let is_first = !states.contains_key(&target);
            if states.entry(target).or_default().join(state.settled()) || is_first {
                pending.insert(target);
            }
        };
        for (index, step) in steps.iter().enumerate().skip(first) {
            let join = Step::Join(index);
            match *if is_target[index] && index != first { &join } else { step } {
                Step::Join(target) => {
                    reach(target, &mut state);
                    break;
                }
                Step::Stop => break,
                Step::Fork(target) if target == index + 1 => {}
                Step::Fork(target) => reach(target, &mut state),
                Step::Leave { site, at } => check.leave(&mut state, site, at),
                Step::Copied { ref old, new } => check.copied(&mut state, old.clone(), new),
                Step::Inserted { site, at, ref inst, banks } => {
                    let modes = check.modes(site);
                    let place = Pair { old: facts.function.start + site, new: at };
                    let (banks, may_be_expert) =
                        (banks.map_or(modes.banks, BankSet::only), modes.may_be_expert());
                    check.issue(&mut state, &Issued { inst, place, banks, may_be_expert, is_inserted: true });
                }
            }
        }
    }
    check.findings
}

impl Check<'_, '_> {
    #[inline]
    fn modes(&mut self, at: Offset) -> Modes {
        self.modes.take_if(|(last, _)| *last > at);
        let (last, cursor) = self.modes.get_or_insert_with(|| (at, self.facts.mode_cursor(at)));
        *last = at;
        cursor.at(at)
    }

    fn copied(&mut self, state: &mut Running, old: Range<Offset>, new: Addr) {
        let function = self.facts.function;
        let (mut at, mut marks) = (old.start, None);
        while at < old.end {
            if !self.has_inserted_valu && state.is_idle() {
                let marks = marks.get_or_insert_with(|| {
                    function.marks_from(at).iter().take_while(|mark| mark.at < old.end)
                });
                let Some(matrix) = marks.find(|mark| mark.at >= at && mark.op.class() == Class::Wmma) else {
                    return;
                };
                at = matrix.at;
            }
            let inst = function.inst_inline(at);
            let (place, modes) =
                (Pair { old: function.start + at, new: new.offset((at - old.start).into()) }, self.modes(at));
            let (banks, may_be_expert) = (modes.banks, modes.may_be_expert());
            self.issue(state, &Issued { inst: &inst, place, banks, may_be_expert, is_inserted: false });
            at = at + inst.size();
        }
    }

    #[cold]
    fn report(&mut self, place: Pair, family: Family, problem: fmt::Arguments) {
        if self.reported.insert((place, family)) {
            self.findings.push(Finding::new(place, Some(family), problem.to_string()));
        }
    }

    /// The code that runs next knows nothing of what is in flight.
    fn leave(&mut self, state: &mut Running, site: Offset, at: Addr) {
        let (place, left) = (Pair { old: self.facts.function.start + site, new: at }, state.settled());
        if left.busy.iter().any(|busy| busy.producer == Producer::Matrix) {
            self.report(
                place,
                Family::WmmaCoexec,
                format_args!("control leaves while a matrix instruction runs"),
            );
        }
        if left.undrained.is_some() {
            self.report(
                place,
                Family::WmmaDrain,
                format_args!("control leaves before a matrix result is waited for"),
            );
        }
        *state = Running::default();
    }

    #[inline(always)]
    fn issue(&mut self, state: &mut Running, issued: &Issued) {
        match issued.inst.op().class() {
            Class::Control => drop(state.undrained().take_if(|_| drains_valu(issued.inst))),
            Class::Wmma => self.issue_valu(state, issued, true),
            Class::Trans if self.has_inserted_valu => self.issue_valu(state, issued, true),
            Class::Valu | Class::Trans if state.is_idle() => {}
            Class::Valu | Class::Trans if state.concerns(issued) => self.issue_valu(state, issued, false),
            Class::Valu | Class::Trans => {
                state.pass_unconcerned();
                state.note_exec_write(issued.inst);
            }
            Class::Ds | Class::Vmem if state.undrained().is_some() && state.concerns(issued) => {
                self.read_spans(issued);
                self.check_drained(state, issued);
            }
            Class::Salu => state.note_exec_write(issued.inst),
            _ => {}
        }
    }

    #[inline(never)]
    fn issue_valu(&mut self, state: &mut Running, issued: &Issued, produces: bool) {
        self.read_spans(issued);
        self.check_drained(state, issued);
        let lacking = state.take_slot(issued, &self.spans);
        if lacking > 0 {
            let problem = format_args!("`{}` needs {lacking} more `v_nop` before it", issued.inst);
            self.report(issued.place, Family::WmmaCoexec, problem);
        }
        if produces {
            self.produce(state, issued);
        }
        state.note_exec_write(issued.inst);
    }

    /// Finds the VGPRs that an instruction may touch. For any but a matrix instruction, all it reads is `Other`.
    #[inline(never)]
    fn read_spans(&mut self, issued: &Issued) {
        let (is_matrix, mut is_sparse) = (issued.inst.op().class() == Class::Wmma, false);
        self.spans.clear();
        issued.inst.for_each_tuple(
            #[inline(always)]
            |tuple| {
                is_sparse |= tuple.access == Access::ReadWrite;
                let usage = match tuple.slot {
                    _ if tuple.access.writes() => Use::Result,
                    Slot::Src0 | Slot::Src1 if is_matrix => Use::Factor,
                    Slot::Src2 if is_matrix && is_sparse => Use::Factor,
                    _ => Use::Other,
                };
                for first in issued.banks.starts(&tuple) {
                    self.spans.push(Span { first, count: tuple.dwords, usage });
                }
            },
        );
    }

    #[inline(always)]
    fn check_drained(&mut self, state: &mut Running, issued: &Issued) {
        let Some([results, factors]) = state.undrained().as_deref() else { return };
        let is_matrix = issued.inst.op().class() == Class::Wmma;
        let conflicts = |span: &Span| match span.usage {
            Use::Result => span.meets(factors) || !is_matrix && span.meets(results),
            Use::Factor => span.meets(results),
            Use::Other => !is_matrix && span.meets(results),
        };
        if self.spans.iter().any(conflicts) {
            let problem =
                format_args!("`{}` uses a matrix instruction's registers before a wait for it", issued.inst);
            self.report(issued.place, Family::WmmaDrain, problem);
            *state.undrained() = None;
        }
    }

    fn produce(&mut self, state: &mut Running, issued: &Issued) {
        let is_matrix = issued.inst.op().class() == Class::Wmma;
        let (producer, slots) = match is_matrix {
            true => (Producer::Matrix, matrix::slots(issued.inst)),
            false => (Producer::Transcendental { is_inserted: issued.is_inserted }, Some(1)),
        };
        if let Some(slots) = slots.filter(|_| self.checks_slots) {
            self.spans
                .iter()
                .for_each(|&span| state.occupy(Busy { span, producer, slots: slots + 1, may_skip: false }));
        }
        if is_matrix && self.checks_drains && issued.may_be_expert && matrix::is_narrow(issued.inst) {
            self.spans
                .iter()
                .filter(|span| span.usage != Use::Other)
                .for_each(|span| state.leave_undrained(span));
        }
    }
}
