//! Walks one function of the original and the code that stands for it, in step.
//!
//! Runs that are the same in both are compared as bytes. Where they differ, the rewritten code may
//! delay, branch on its way, and run code that changes nothing live.

mod addresses;
mod counterparts;

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};

use self::counterparts::stands_for;
use super::carried::Carried;
use super::reader::{Cursor, Problem, Reader, Step, is_scalar_work};
use super::sequence::Unfinished;
use super::triggers::{ClearedMasks, is_inert, trigger, writes_mode};
use super::{Finding, Pair, hazards};
use crate::address::{Addr, Offset};
use crate::analysis::{Control, Facts, Function, Program};
use crate::code_object::CodeObject;
use crate::isa::{Inst, op};
use crate::order::SharedSort;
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
    carried: Carried,
    cleared_masks: ClearedMasks,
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
            carried: Carried::default(),
            cleared_masks: ClearedMasks::default(),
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
        // Paths do not meet at a MODE write, so a loop that starts with one must end behind it.
        let is_setreg = matches!(mark.op, op::S_SETREG_B32 | op::S_SETREG_IMM32_B32);
        if is_setreg || matches!(Control::of(mark.op), Some(Control::Call | Control::IndirectCall)) {
            labels.push(function.next(mark.at));
        }
    }
    let targets = function.jumps.iter().flat_map(|jump| &jump.targets);
    labels.extend(targets.flat_map(|&target| function.offset_of(target)));
    labels.extend(function.instructions(function.open.clone()).map(|(at, _)| at));
    labels.sort_by_number(|label| label.0.into());
    labels.dedup();
    labels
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
            (self.unfinished, self.carried, self.cleared_masks) = Default::default();
            if let Err(Problem { at: new, text }) = self.path(&mut at, &mut cursor) {
                let family = trigger(&self.function.inst(at), self.shared.families);
                self.report(at, new, family, text);
                if self.reader.fuel == 0 {
                    return;
                }
            }
            self.reader.steps.push(Step::Stop);
        }
        self.roots.sort_by_number(|&(at, index)| u64::from(at.0) << 32 | index as u64);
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
            while function.marks.get(mark).is_some_and(|mark| mark.at < *at || is_inert(function, mark)) {
                mark += 1;
            }
            let next_label = self.labels.get(label).map_or(function.size(), |label| label.0);
            let end = function.marks.get(mark).map_or(next_label, |mark| mark.at.min(next_label));
            if *at < end && self.is_in_step() && self.pass_equal(at, end, cursor)? {
                continue;
            }
            match self.instruction(*at, cursor)? {
                Some(next) => *at = next,
                None => return Ok(()),
            }
        }
        Ok(())
    }

    /// Whether all inserted code so far has ended and left nothing to put back.
    #[inline]
    fn is_in_step(&self) -> bool {
        self.unfinished.is_none() && self.carried.is_settled()
    }

    fn meets_earlier_path(&mut self, label: usize, cursor: &mut Cursor) -> Result<bool, Problem> {
        let (at, first) = self.labels[label];
        let old = self.function.inst(at);
        // Each way into a MODE write needs its own `v_nop` pair.
        if !self.is_in_step() || writes_mode(&old) {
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
        let starts_no_access = |inst: Inst| is_scalar_work(&inst) || inst.op() == op::S_SET_VGPR_MSB;
        let replays_done =
            cursor.replays_done && function.instructions(*at..until).all(|(_, inst)| starts_no_access(inst));
        self.carried.banks = None;
        *cursor =
            Cursor { at: cursor.at.offset((until - *at).into()), v_nops: v_nops + earlier, replays_done };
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
}
