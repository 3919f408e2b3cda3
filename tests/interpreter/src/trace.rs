//! Holds a run of one object against a run of another.
//!
//! The original runs on B0. Each instruction that a rewrite must keep leaves a digest of itself, of the
//! registers it read and of all stores before it. The other object must then produce the same digests in
//! the same order, with anything but a conditional branch in between, and end with the same memory.
//! What the other instructions wrote to VGPRs must turn up too, whether or not anything reads it.
//! So addresses and dead registers may differ, and nothing else that the program could notice.

use std::fmt;

use foldhash::HashSet;
use hotswap_tool::isa::Inst;

use crate::event::{Event, Output};
use crate::machine::Machine;
use crate::{End, Finding, Hazard, Launch, Program, Run, Step, Stepping, Wave};

/// How many instructions may stand for one of the original's, every bank variant and island included.
const MOST_GROWTH: usize = 4096;

/// What a pilot wants after an instruction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Course {
    /// Go on.
    Keep,
    /// Take, or do not take, the conditional branch, whatever its condition was.
    Force(bool),
    /// End the run soon.
    Stop,
}

/// How a run departed from the original's on B0.
#[derive(Clone, PartialEq, Eq)]
pub enum Mismatch {
    /// An instruction of the original was not executed with the same inputs after the same stores.
    Missed {
        /// Its address in the original.
        address: u64,
        /// Its assembly.
        instruction: String,
        /// The last instruction that did match, in the other object.
        last_match: u64,
    },
    /// What the original's instruction at this address wrote to this VGPR never turned up there.
    Output(u64, usize),
    /// The wave stopped at this address, where or as the original did not.
    Stopped(End, u64),
    /// A rule was broken that the original keeps, or that a rewrite has to repair.
    Hazard(Finding),
    /// Memory ended up different at this address.
    Memory(u64),
}

impl fmt::Debug for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missed { address, instruction, last_match } => write!(
                f,
                "the original's `{instruction}` at {address:#x} is missing after {last_match:#x}, \
                 or its inputs or the stores before it differ"
            ),
            Self::Output(address, vgpr) => {
                write!(f, "the original's result in v{vgpr} at {address:#x} differs")
            }
            Self::Stopped(end, address) => write!(f, "{end:?} at {address:#x}"),
            Self::Hazard(finding) => finding.fmt(f),
            Self::Memory(address) => write!(f, "memory differs at {address:#x}"),
        }
    }
}

/// A run of an original object on B0.
#[derive(Debug)]
pub struct Trace<'a> {
    /// How it ended.
    pub run: Run<'a>,
    program: &'a Program,
    events: Vec<Event>,
    /// Instructions after the last event.
    tail: usize,
    /// Its own hazards, each with the index of the next event.
    hazards: HashSet<(usize, Hazard)>,
}

impl<'a> Trace<'a> {
    /// Runs a kernel along the path that its data selects.
    pub fn record(program: &'a Program, launch: &Launch) -> Self {
        Self::record_with(program, launch, |_, _| Course::Keep)
    }

    /// Runs a kernel along a path that `pilot` selects; it is asked after every instruction.
    pub fn record_with(
        program: &'a Program,
        launch: &Launch,
        mut pilot: impl FnMut(&Step, &Wave) -> Course,
    ) -> Self {
        let mut machine = Machine::new(program, Stepping::B0, launch);
        let (mut events, mut hazards, mut outputs) = (Vec::new(), HashSet::default(), Vec::new());
        let (mut gap, mut left) = (0, launch.steps);
        let end = loop {
            let known = machine.findings.len();
            let step = match machine.step() {
                Ok(step) => step,
                Err(end) => break end,
            };
            hazards.extend(machine.findings[known..].iter().map(|finding| (events.len(), finding.hazard)));
            let course = pilot(&step, &machine.wave);
            (gap, left) = (gap + 1, if course == Course::Stop { 0 } else { left.saturating_sub(1) });
            if step.replaceable {
                outputs.extend(Output::of_last_step(&machine));
            } else {
                let forced = if let Course::Force(taken) = course { Some(taken) } else { None };
                let outputs = std::mem::take(&mut outputs);
                let event = Event { address: step.address, digest: step.digest, gap, forced, outputs };
                event.steer(&mut machine, launch);
                events.push(event);
                gap = 0;
            }
            // Only at an event can the other run be stopped in the same state.
            if left == 0 && (gap == 0 || gap > launch.steps) {
                break End::OutOfSteps;
            }
        };
        Self { run: machine.finish(end), program, events, tail: gap, hazards }
    }

    /// Runs `program` along the same path, and checks that it does the same.
    pub fn replay<'b>(
        &self,
        program: &'b Program,
        stepping: Stepping,
        launch: &Launch,
    ) -> Result<Run<'b>, Mismatch> {
        let mut machine = Machine::new(program, stepping, launch);
        let (mut next, mut gap, mut last_match) = (0, 0, machine.wave.pc);
        // A run that has lost step also loses its excuses, so a hazard counts only once the next event matches.
        let mut hazard = None;
        let mut awaited: Vec<&Output> = Vec::new();
        let end = loop {
            let event = self.events.get(next);
            if gap == 0 {
                awaited.extend(event.iter().flat_map(|event| &event.outputs));
            }
            if event.is_none() && self.run.end == End::OutOfSteps {
                break End::OutOfSteps;
            }
            let known = machine.findings.len();
            let step = match machine.step() {
                Ok(step) => step,
                Err(end) => break end,
            };
            let is_new = |found: &&Finding| {
                found.hazard.is_repaired() || !self.hazards.contains(&(next, found.hazard))
            };
            hazard = hazard.or(machine.findings[known..].iter().find(is_new).copied());
            gap += 1;
            for vgpr in machine.written_vgprs() {
                awaited.retain(|output| output.vgpr != vgpr || !output.is_in(&machine.wave));
            }
            if let Some(event) = event.filter(|event| event.digest == step.digest) {
                if let Some(finding) = hazard {
                    return Err(Mismatch::Hazard(finding));
                }
                if let Some(output) = awaited.drain(..).find(|output| !output.is_in(&machine.wave)) {
                    return Err(Mismatch::Output(output.address, output.vgpr));
                }
                event.steer(&mut machine, launch);
                (next, gap, last_match) = (next + 1, 0, step.address);
            } else if step.branch.is_some()
                || gap > MOST_GROWTH * event.map_or(self.tail + 1, |event| event.gap)
            {
                break End::OutOfSteps;
            }
        };
        let run = machine.finish(end);
        // A stub without a terminator runs into padding or off the segment's end, whichever follows it.
        let is_lost = |end| matches!(end, End::IllegalInstruction | End::BadFetch);
        let ends_alike = end == self.run.end || is_lost(end) && is_lost(self.run.end);
        match self.events.get(next) {
            Some(event) if end == End::OutOfSteps || ends_alike => {
                let instruction =
                    Inst::decode(self.program.code_at(event.address).unwrap()).unwrap().to_string();
                Err(Mismatch::Missed { address: event.address, instruction, last_match })
            }
            _ if let Some(finding) = hazard => Err(Mismatch::Hazard(finding)),
            _ if !ends_alike => Err(Mismatch::Stopped(end, run.wave.pc)),
            _ => self
                .run
                .memory
                .difference(&run.memory)
                .map_or(Ok(run), |address| Err(Mismatch::Memory(address))),
        }
    }
}

/// Asserts that `original` reaches `s_endpgm` on B0, and that `rewritten` does the same as it on both steppings.
#[track_caller]
pub fn assert_equivalent(original: &[u8], rewritten: &[u8], launch: &Launch) {
    let (original, rewritten) = (Program::load(original), Program::load(rewritten));
    let trace = Trace::record(&original, launch);
    assert_eq!(trace.run.end, End::Finished, "the original on B0, at {:#x}", trace.run.wave.pc);
    for stepping in [Stepping::A0, Stepping::B0] {
        if let Err(mismatch) = trace.replay(&rewritten, stepping, launch) {
            panic!("rewritten on {stepping:?}, with seed {}: {mismatch:?}", launch.seed);
        }
    }
}

/// The first thing that goes wrong when `original` runs on A0 as it is.
pub fn defect_on_a0(original: &[u8], launch: &Launch) -> Option<Mismatch> {
    let program = Program::load(original);
    Trace::record(&program, launch).replay(&program, Stepping::A0, launch).err()
}
