//! Walks one function of the original and the code that stands for it, in step.
//!
//! Runs that are the same in both are compared as bytes. Where they differ, the rewritten code may
//! delay, branch on its way, and run code that changes nothing live.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};

use super::reader::{Cursor, Problem, Reader, Step, drains_lds, is_delay, target};
use super::sequence::{Accepted, Sequence, Unfinished};
use super::triggers::{MULTICAST_MASK, is_variant, mask_register, trigger, writes_mode};
use super::{Finding, Pair, hazards, lds};
use crate::address::{Addr, Offset};
use crate::analysis::{Builder, Control, EntryKind, Facts, Function, Meaning, Program};
use crate::code_object::{CodeObject, ENTRY_ALIGNMENT};
use crate::isa::field::{smem, sop};
use crate::isa::{self, Class, Inst, ScalarSet, Slot, Sreg, Value, op, padding};
use crate::{Families, Family};

/// The words that may be looked at: for each byte of a function, and besides.
const FUEL_PER_BYTE: usize = 128;
const SPARE_FUEL: usize = 1 << 15;

/// What the walks of all functions share.
pub struct Walker<'w, 'a> {
    pub program: &'w Program<'a>,
    pub output: &'w CodeObject<'w>,
    pub families: Families,
    /// The places in the code that the loader relocates, in order.
    pub relocated: &'w [Pair],
}

#[derive(Default)]
pub struct Walked {
    pub findings: Vec<Finding>,
    /// Places in other functions that this one leads to.
    pub elsewhere: Vec<Pair>,
    /// How many VGPRs inserted code needs, counted from v0.
    pub vgprs: u16,
}

/// A path yet to be walked.
struct Arrival {
    at: Offset,
    cursor: Cursor,
    /// The [`Step::Fork`] that leads to it.
    fork: Option<usize>,
}

struct Walk<'w, 'a> {
    shared: &'w Walker<'w, 'a>,
    function: &'w Function<'a>,
    facts: Facts<'w, 'a>,
    reader: Reader<'w, 'w>,
    /// Where paths may meet, in order, each with its first counterpart and the step there.
    labels: Vec<(Offset, Option<(Addr, usize)>)>,
    other_counterparts: HashMap<Pair, usize>,
    pending: Vec<Arrival>,
    /// The first steps of the paths that no direct branch leads to, and their places.
    roots: Vec<(Offset, usize)>,
    /// Forks at jumps through registers, and where they lead.
    indirect: Vec<(usize, Offset)>,
    unfinished: Option<Box<Unfinished>>,
    cluster_result_is_read: OnceCell<bool>,
    walked: Walked,
}

impl Walker<'_, '_> {
    /// Walks `function` from `entries`, each of which starts one of its instructions.
    pub fn function(&self, function: &Function, entries: &[Pair]) -> Walked {
        let fuel = FUEL_PER_BYTE * function.code.len() + SPARE_FUEL;
        let mut walk = Walk {
            shared: self,
            function,
            facts: self.program.facts(function),
            reader: Reader { output: self.output, steps: Vec::with_capacity(2 * function.marks.len()), fuel },
            labels: labels(function).into_iter().map(|at| (at, None)).collect(),
            other_counterparts: HashMap::default(),
            pending: Vec::new(),
            roots: Vec::new(),
            indirect: Vec::new(),
            unfinished: None,
            cluster_result_is_read: OnceCell::new(),
            walked: Walked::default(),
        };
        for (at, _) in function.instructions(function.open.clone()) {
            // Nothing can be put before an instruction that keeps its address, so none is asked for.
            let cursor = Cursor { v_nops: 2, ..Cursor::new(function.start + at) };
            walk.pending.push(Arrival { at, cursor, fork: None });
        }
        for &entry in entries {
            let new = walk.behind_forwarder(entry).unwrap_or(entry.new);
            walk.arrive(Pair { new, ..entry }, false);
        }
        walk.run();
        walk.walked
    }
}

fn labels(function: &Function) -> Vec<Offset> {
    let mut labels: Vec<_> = function.entries.iter().map(|entry| entry.at).collect();
    for &mark in &function.marks {
        labels.extend(function.branch_target(mark).and_then(|target| function.offset_of(target)));
        if matches!(Control::of(mark.op), Some(Control::Call | Control::IndirectCall)) {
            labels.push(function.next(mark.at));
        }
    }
    let targets = function.jumps.iter().flat_map(|jump| &jump.targets);
    labels.extend(targets.flat_map(|&target| function.offset_of(target)));
    labels.extend(function.instructions(function.open.clone()).map(|(at, _)| at));
    labels.sort_unstable();
    labels.dedup();
    labels
}

/// Whether `new` is what the rewritten code may have for `old`, although it would be stepped over otherwise.
#[inline]
fn stands_for(old: &Inst, new: &Inst) -> bool {
    match old.op() {
        op::S_BRANCH | op::S_ADD_PC_I64 => new.op() == op::S_BRANCH,
        op if may_become_nop(op) => new.op() == op::S_NOP,
        _ => old == new,
    }
}

fn may_become_nop(op: isa::Op) -> bool {
    matches!(op, op::S_CLAUSE | op::S_SETHALT | op::S_PREFETCH_INST_PC_REL | op::S_PREFETCH_DATA_PC_REL)
}

/// What `inst` adds to `pair`, if it adds a literal to it in place.
fn addend(inst: &Inst, pair: Sreg) -> Option<i64> {
    let value = |slot| inst.operand(slot).map(|operand| operand.value);
    let in_place = [Slot::Dst, Slot::Src0].map(value) == [Some(Value::Scalar(pair)); 2];
    match (inst.op(), value(Slot::Src1).filter(|_| in_place && inst.literal().is_some())?) {
        (op::S_ADD_NC_U64, Value::Constant(value)) => Some(value as i64),
        (op::S_SUB_NC_U64, Value::Constant(value)) => Some((value as i64).wrapping_neg()),
        _ => None,
    }
}

impl Walk<'_, '_> {
    fn run(&mut self) {
        let mut started = HashSet::default();
        while let Some(Arrival { mut at, mut cursor, fork }) = self.pending.pop() {
            let first = self.reader.steps.len();
            match fork {
                Some(fork) => self.reader.steps[fork] = Step::Fork(first),
                None if started.insert((at, cursor.at)) => self.roots.push((at, first)),
                None => continue,
            }
            self.unfinished = None;
            if let Err(Problem { at: new, text }) = self.path(&mut at, &mut cursor) {
                let family = trigger(&self.function.inst(at), self.shared.families);
                self.report(at, new, family, text);
                if self.reader.fuel == 0 {
                    return;
                }
            }
            self.reader.steps.push(Step::Stop);
        }
        self.roots.sort_unstable();
        for &(fork, to) in &self.indirect {
            if let Ok(index) = self.roots.binary_search_by_key(&to, |root| root.0) {
                self.reader.steps[fork] = Step::Fork(self.roots[index].1);
            }
        }
        let roots = self.roots.iter().map(|root| root.1);
        self.walked.findings.extend(hazards::check(
            &self.facts,
            &self.reader.steps,
            roots,
            self.shared.families,
        ));
    }

    fn report(&mut self, at: Offset, new: Addr, family: Option<Family>, problem: impl Into<String>) {
        self.walked.findings.push(Finding::new(Pair { old: self.function.start + at, new }, family, problem));
    }

    /// Notes that control may get to `place`, directly from the path being walked if it `forks`.
    fn arrive(&mut self, place: Pair, forks: bool) {
        match self.function.offset_of(place.old).filter(|&at| self.function.starts_instruction(at)) {
            Some(at) => {
                let fork = forks.then(|| self.fork());
                self.pending.push(Arrival { at, cursor: Cursor::new(place.new), fork });
            }
            None => self.walked.elsewhere.push(place),
        }
    }

    /// Adds a fork whose other way is filled in later. Until then it leads to the next step.
    fn fork(&mut self) -> usize {
        let fork = self.reader.steps.len();
        self.reader.steps.push(Step::Fork(fork + 1));
        fork
    }

    /// Walks until the path ends or meets one that has been walked.
    fn path(&mut self, at: &mut Offset, cursor: &mut Cursor) -> Result<(), Problem> {
        let function = self.function;
        let mut label = self.labels.partition_point(|label| label.0 < *at);
        let mut mark = function.marks.partition_point(|mark| mark.at < *at);
        while *at < function.size() {
            while self.labels.get(label).is_some_and(|label| label.0 < *at) {
                label += 1;
            }
            if self.labels.get(label).is_some_and(|label| label.0 == *at) {
                if self.meets_earlier_path(label, cursor)? {
                    return Ok(());
                }
                label += 1;
            }
            while function.marks.get(mark).is_some_and(|mark| mark.at < *at) {
                mark += 1;
            }
            let next_label = self.labels.get(label).map_or(function.size(), |label| label.0);
            let end = function.marks.get(mark).map_or(next_label, |mark| mark.at.min(next_label));
            if *at < end && self.unfinished.is_none() && self.pass_equal(at, end, cursor)? {
                continue;
            }
            match self.instruction(*at, cursor)? {
                Some(next) => *at = next,
                None => return Ok(()),
            }
        }
        Ok(())
    }

    fn meets_earlier_path(&mut self, label: usize, cursor: &mut Cursor) -> Result<bool, Problem> {
        let (at, first) = self.labels[label];
        let old = self.function.inst(at);
        // Each way into a MODE write needs its own `v_nop` pair.
        if self.unfinished.is_some() || writes_mode(&old) {
            return Ok(false);
        }
        self.reader.skip(cursor, at, |new| stands_for(&old, new))?;
        let here = self.reader.steps.len();
        let mut is_new = false;
        let mut start = || {
            is_new = true;
            here
        };
        let step = match first {
            None => self.labels[label].1.insert((cursor.at, start())).1,
            Some((new, step)) if new == cursor.at => step,
            Some(_) => {
                let place = Pair { old: self.function.start + at, new: cursor.at };
                *self.other_counterparts.entry(place).or_insert_with(start)
            }
        };
        if !is_new {
            self.reader.steps.push(Step::Join(step));
        }
        Ok(!is_new)
    }

    /// Steps over the instructions up to `end` that are the same in both, and says whether there were any.
    fn pass_equal(&mut self, at: &mut Offset, end: Offset, cursor: &mut Cursor) -> Result<bool, Problem> {
        let function = self.function;
        let old = &function.code[at.index()..end.index()];
        let new = self
            .reader
            .output
            .code_at(cursor.at)
            .filter(|_| cursor.at.0.is_multiple_of(4))
            .unwrap_or_default();
        let mut until = end;
        if !new.starts_with(old) {
            let equal = old.as_chunks::<4>().0.iter().zip(new.as_chunks::<4>().0).take_while(|(a, b)| a == b);
            until = function.previous(*at + 4 * equal.count() as u32 + 4).unwrap_or(*at);
        }
        if until <= *at {
            return Ok(false);
        }
        self.reader.spend((until - *at) as usize / 4, cursor.at)?;
        self.copied(*at, until, cursor.at);
        let is_v_nop = |back: u32| {
            let at = Offset(until.0 - 4 * back);
            function.word(at) >> 25 == 0x3f
                && function.starts_instruction(at)
                && function.inst(at).op() == op::V_NOP
        };
        let words = (until - *at) / 4;
        let v_nops = (1..=words.min(2)).take_while(|&back| is_v_nop(back)).count() as u8;
        let earlier = if u32::from(v_nops) == words { cursor.v_nops.min(2) } else { 0 };
        *cursor = Cursor { v_nops: v_nops + earlier, ..Cursor::new(cursor.at.offset((until - *at).into())) };
        *at = until;
        Ok(true)
    }

    /// Notes that the original's instructions from `start` to `end` lie at `new`.
    #[inline]
    fn copied(&mut self, start: Offset, end: Offset, new: Addr) {
        self.reader.steps.push(Step::Copied { old: start..end, new });
        let (relocated, old) = (self.shared.relocated, self.function.start + start);
        let within = relocated[relocated.partition_point(|place| place.old < old)..].iter();
        for &place in within.take_while(|place| place.old - old < (end - start).into()) {
            if place.new - new != place.old - old {
                self.walked.findings.push(Finding::new(place, None, "a relocation misses its instruction"));
            }
        }
    }

    /// Finds what stands for the instruction at `at`, and returns where the path goes on.
    fn instruction(&mut self, at: Offset, cursor: &mut Cursor) -> Result<Option<Offset>, Problem> {
        let old = self.function.inst(at);
        if let Some(entry) = self.entry_behind_padding(at) {
            return Ok(Some(entry));
        }
        let mut first_problem = None;
        loop {
            let new = self.reader.skip(cursor, at, |new| stands_for(&old, new))?;
            if self.is_counterpart(&old, &new) {
                return self.counterpart(at, &old, &new, cursor);
            }
            if has_sequence(&old) {
                match self.inserted(at, Some(old), cursor) {
                    Ok(has_lds_in_flight) => {
                        if has_lds_in_flight && lds::is_two_address(old.op()) {
                            self.check_drain(at, *cursor)?;
                        }
                        return Ok(Some(at + old.size()));
                    }
                    Err(problem) if self.unfinished.is_none() && self.left(at, &old, *cursor).is_some() => {
                        return Err(first_problem.unwrap_or(problem));
                    }
                    Err(problem) => drop(first_problem.get_or_insert(problem)),
                }
            }
            let from = cursor.at;
            if let Err(problem) = self.inserted(at, None, cursor) {
                return Err(first_problem.unwrap_or_else(|| match self.unfinished {
                    Some(_) => problem,
                    None => missing(&old, &new, from),
                }));
            }
            if self.unfinished.is_none() {
                first_problem.get_or_insert_with(|| missing(&old, &new, from));
            }
        }
    }

    /// The kernel entry that the filler at `at` only serves to align. The first trap is no filler.
    fn entry_behind_padding(&self, at: Offset) -> Option<Offset> {
        let (function, word) = (self.function, self.function.word(at));
        let repeats = || function.previous(at).is_some_and(|before| function.word(before) == word);
        if word != padding::NOP && !(matches!(word, padding::ZERO | padding::CODE_END) && repeats()) {
            return None;
        }
        let entry = function.entries.get(function.entries.partition_point(|entry| entry.at <= at))?;
        let is_near = u64::from(entry.at - at) <= ENTRY_ALIGNMENT && entry.at <= function.size();
        (entry.kind != EntryKind::Callable && is_near && function.is_padding(at..entry.at))
            .then_some(entry.at)
    }

    fn is_counterpart(&self, old: &Inst, new: &Inst) -> bool {
        old == new
            || stands_for(old, new)
            || match (old.op(), Control::of(old.op())) {
                (op::S_ADD_PC_I64, _) => new.op() == old.op() && target(old, Addr(0)).is_some(),
                (_, Some(Control::Conditional | Control::Call)) => {
                    old.with(sop::SIMM16, new.simm16().into()) == *new
                }
                (op::S_PREFETCH_INST_PC_REL | op::S_PREFETCH_DATA_PC_REL, _) => {
                    old.with(smem::IOFFSET, new.get(smem::IOFFSET)) == *new
                }
                _ => is_variant(old, new),
            }
    }

    /// The enabled family of which `inst`, standing for the instruction at `at`, is still a trigger.
    fn left(&self, at: Offset, inst: &Inst, cursor: Cursor) -> Option<Family> {
        trigger(inst, self.shared.families).filter(|family| match family {
            Family::SetregMode => cursor.v_nops < 2,
            Family::TensorMulticast => {
                self.facts.constant(mask_register(inst), at).masked(MULTICAST_MASK) != Some(0)
            }
            _ => true,
        })
    }

    /// Steps over `new`, the one instruction that stands for `old`.
    fn counterpart(
        &mut self,
        at: Offset,
        old: &Inst,
        new: &Inst,
        cursor: &mut Cursor,
    ) -> Result<Option<Offset>, Problem> {
        let (place, next) = (Pair { old: self.function.start + at, new: cursor.at }, at + old.size());
        if let Some(family) = self.left(at, new, *cursor) {
            self.report(at, place.new, Some(family), format!("`{new}` is left"));
        }
        self.copied(at, next, place.new);
        cursor.pass(new);
        // These may be mistaken for their like in a replacement that has not ended.
        if !is_delay(old) && !matches!(old.op(), op::S_SET_VGPR_MSB | op::S_DENORM_MODE) {
            (self.unfinished, cursor.replays_done) = (None, false);
        }
        let problem = |text: &str| Err(Problem { at: place.new, text: format!("`{new}` {text}") });
        match (old.op(), new.op()) {
            (op::V_ILLEGAL, _) => return Ok(None),
            (op::S_GET_PC_I64, _) => {
                if let Ok(index) = self.function.builders.binary_search_by_key(&at, |builder| builder.at) {
                    return self.builder(self.function.builders[index], cursor).map(Some);
                }
            }
            (_, op::S_PREFETCH_DATA_PC_REL) => {
                let aim = |inst: &Inst, at: Addr| at.offset(inst.get_signed(smem::IOFFSET).into());
                if aim(old, place.old) != aim(new, place.new) {
                    return problem("no longer names its data");
                }
            }
            (_, op::S_CLAUSE) if !self.shared.families.contains(Family::Clause) => {
                let members = usize::from(old.simm16() & 0x3f) + 1;
                let old =
                    self.function.instructions(next..self.function.size()).map(|(_, inst)| inst.op().class());
                let new = isa::instructions(self.reader.output.code_at(cursor.at).unwrap_or_default());
                if old
                    .zip(new)
                    .take(members)
                    .any(|(old, (_, new))| new.map(|new| new.op().class()) != Ok(old))
                {
                    return problem("covers inserted code");
                }
            }
            (op::S_BARRIER_SIGNAL_ISFIRST, op::S_BARRIER_SIGNAL) if self.reads_cluster_result(at) => {
                return problem("does not set SCC, which is read");
            }
            _ => {}
        }
        Ok(Control::of(old.op()).map_or(Some(next), |control| self.transfer(at, control, old, new, place)))
    }

    fn reads_cluster_result(&self, signal: Offset) -> bool {
        let reads_scc = |at| self.facts.live_scalars_after(at).registers.contains(Sreg::SCC);
        reads_scc(signal)
            || *self.cluster_result_is_read.get_or_init(|| {
                let mut all = self.function.instructions(Offset(0)..self.function.size());
                all.any(|(at, inst)| {
                    inst.op() == op::S_BARRIER_WAIT && inst.simm16() as i16 == -3 && reads_scc(at)
                })
            })
    }

    /// Notes where a branch, call or jump leads, and returns where the path goes on without it.
    fn transfer(
        &mut self,
        at: Offset,
        control: Control,
        old: &Inst,
        new: &Inst,
        place: Pair,
    ) -> Option<Offset> {
        let function = self.function;
        let jump =
            function.jumps.binary_search_by_key(&at, |jump| jump.at).ok().map(|index| &function.jumps[index]);
        if jump.is_some_and(|jump| jump.leaves(function)) {
            self.reader.steps.push(Step::Leave { site: at, at: place.new });
        }
        if matches!(control, Control::Jump | Control::IndirectCall) {
            for to in jump.into_iter().flat_map(|jump| &jump.targets).flat_map(|&to| function.offset_of(to)) {
                let fork = self.fork();
                self.indirect.push((fork, to));
            }
        } else if control != Control::End {
            match (target(old, place.old), target(new, place.new)) {
                (Some(old), Some(new)) => self.arrive(Pair { old, new }, true),
                (None, None) if place.old == place.new => {}
                _ => self.report(at, place.new, None, format!("`{new}` does not lead where it did")),
            }
        }
        let next = at + old.size();
        if matches!(control, Control::Call | Control::IndirectCall) && next < function.size() {
            self.arrive(Pair { old: function.start + next, new: place.new.offset(new.size().into()) }, false);
        }
        (control == Control::Conditional).then_some(next)
    }

    /// Checks the address that a builder makes. `cursor` is behind its `s_get_pc_i64`.
    fn builder(&mut self, builder: Builder, cursor: &mut Cursor) -> Result<Offset, Problem> {
        let (function, behind) = (self.function, builder.at + 4);
        let mut value = Pair { old: function.start + behind, new: cursor.at };
        let mut next = behind;
        if let Some(old) = builder.addend {
            let add = self.reader.skip(cursor, behind, |_| false)?;
            let new =
                addend(&add, builder.pair).ok_or_else(|| missing(&function.inst(behind), &add, cursor.at))?;
            value = Pair { old: value.old.offset(old), new: value.new.offset(new) };
            next = function.next(behind);
            self.copied(behind, next, cursor.at);
            cursor.pass(&add);
        } else {
            let add = self.reader.read(cursor.at)?;
            let is_original = behind < function.size()
                && function.inst(behind) == add
                && !self.reader.read(cursor.at.offset(add.size().into())).is_ok_and(|after| after == add);
            if let Some(correction) = addend(&add, builder.pair).filter(|_| !is_original) {
                value.new = value.new.offset(correction);
                cursor.pass(&add);
            }
        }
        match builder.meaning {
            Meaning::Fixed if value.old != value.new => {
                let problem = format!("it builds the address {} in place of {}", value.new, value.old);
                self.report(builder.at, cursor.at, None, problem);
            }
            Meaning::Code(old) => self.arrive(Pair { old, new: old.offset(value.new - value.old) }, false),
            Meaning::Fixed | Meaning::Hint => {}
        }
        Ok(next)
    }

    /// Where a far jump that stands at a function's old entry leads.
    fn behind_forwarder(&mut self, entry: Pair) -> Option<Addr> {
        let at = self.function.offset_of(entry.old).filter(|_| entry.old == entry.new)?;
        let mut code =
            isa::instructions(self.reader.output.code_at(entry.new)?).map_while(|(_, inst)| inst.ok());
        let wait = code.next().filter(|wait| is_delay(wait) && *wait != self.function.inst(at))?;
        let get_pc = code.next().filter(|inst| inst.op() == op::S_GET_PC_I64)?;
        let Value::Scalar(pair) = get_pc.operand(Slot::Dst)?.value else { return None };
        let (distance, jump) = (addend(&code.next()?, pair)?, code.next()?);
        let is_forwarder = jump.op() == op::S_SET_PC_I64
            && jump.operand(Slot::Src0)?.value == Value::Scalar(pair)
            && !self.facts.live_scalars(at).registers.intersects(ScalarSet::range(pair, 2));
        is_forwarder.then(|| entry.new.offset((wait.size() + get_pc.size()).into()).offset(distance))
    }

    /// Steps over inserted code, and says whether it leaves an LDS operation in flight.
    fn inserted(
        &mut self,
        site: Offset,
        replaced: Option<Inst>,
        cursor: &mut Cursor,
    ) -> Result<bool, Problem> {
        let Walker { program, families, .. } = *self.shared;
        let (live_scalars, live_vgprs) = Default::default();
        let (facts, earlier) = (&self.facts, self.unfinished.as_deref());
        let sequence =
            Sequence { program, facts, families, site, replaced, earlier, live_scalars, live_vgprs };
        let recorded = self.reader.steps.len();
        let checked = sequence.check(&mut self.reader, *cursor);
        let Accepted { cursor: behind, vgprs, has_lds_in_flight, unfinished } =
            checked.inspect_err(|_| self.reader.steps.truncate(recorded))?;
        (*cursor, self.unfinished, self.walked.vgprs) = (behind, unfinished, self.walked.vgprs.max(vgprs));
        Ok(has_lds_in_flight)
    }

    /// The last split in a run of LDS operations is waited for before any other work.
    fn check_drain(&mut self, split: Offset, cursor: Cursor) -> Result<(), Problem> {
        let function = self.function;
        let later = function.instructions(split + 8..function.size()).map(|(_, inst)| inst.op());
        let mut run = later.take_while(|op| op.class() == Class::Ds);
        if !self.shared.families.contains(Family::DsDrain) || run.any(lds::is_two_address) {
            return Ok(());
        }
        let mut at = cursor.at;
        loop {
            let inst = self.reader.read(at)?;
            at = match inst.op() {
                _ if drains_lds(&inst) => return Ok(()),
                op::S_BRANCH => target(&inst, at).unwrap_or(at),
                op if op.class() == Class::Ds || is_delay(&inst) => at.offset(inst.size().into()),
                _ => break,
            };
        }
        self.report(split, cursor.at, Some(Family::DsDrain), "no `s_wait_dscnt 0` follows the split");
        Ok(())
    }
}

/// Whether `old` may be replaced by code that is checked by running it.
fn has_sequence(old: &Inst) -> bool {
    trigger(old, Families::ALL).is_some_and(|family| {
        family == Family::FlatScratchBase
            || !matches!(old.op().class(), Class::Control | Class::Salu | Class::Vmem)
    })
}

fn missing(old: &Inst, new: &Inst, at: Addr) -> Problem {
    Problem { at, text: format!("`{new}` stands where the original has `{old}`") }
}
