//! Fetches and executes one instruction at a time.

use crate::hazards::{Hazards, Unit, Usage};
use crate::instruction::{Encoding, Instruction};
use crate::noise::mix;
use crate::wave::SCALARS;
use crate::{End, Finding, Launch, Memory, Program, Run, Wave};

/// The silicon to imitate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stepping {
    /// Has every defect that the rewriter works around.
    A0,
    /// Does what the ISA guide says.
    B0,
}

/// A conditional branch that was just executed.
#[derive(Debug, Clone, Copy)]
pub struct Branch {
    /// Whether its condition held.
    pub taken: bool,
    /// Where it leads if taken.
    pub target: u64,
    /// The instruction after it.
    pub next: u64,
}

impl Branch {
    /// Where the given decision leads.
    pub fn destination(&self, taken: bool) -> u64 {
        if taken { self.target } else { self.next }
    }
}

/// An instruction that was just executed.
#[derive(Debug, Clone, Copy, Default)]
pub struct Step {
    /// Its address in the object.
    pub address: u64,
    /// What it decided, if it is a conditional branch.
    pub branch: Option<Branch>,
    /// A hash of the instruction, the registers it read and all stores so far.
    pub(crate) digest: u64,
    /// Whether a rewrite may change or drop it, or change what it reads.
    pub(crate) replaceable: bool,
}

/// A wave in the middle of a run.
#[derive(Debug)]
pub(crate) struct Machine<'a> {
    pub stepping: Stepping,
    pub wave: Wave,
    pub memory: Memory<'a>,
    pub hazards: Hazards,
    pub findings: Vec<Finding>,
    /// What the current instruction has done so far.
    pub step: Step,
    pub usage: Usage,
    /// The address after the last write to MODE.
    pub after_mode_write: Option<u64>,
    /// The SGPRs that hold, or were computed from, a multicast mask that a tensor load has read.
    pub used_masks: u128,
    pub program: &'a Program,
}

/// Runs a kernel until it stops.
pub fn run<'a>(program: &'a Program, stepping: Stepping, launch: &Launch) -> Run<'a> {
    let mut machine = Machine::new(program, stepping, launch);
    let end = (0..launch.steps).find_map(|_| machine.step().err());
    machine.finish(end.unwrap_or(End::OutOfSteps))
}

impl<'a> Machine<'a> {
    pub fn new(program: &'a Program, stepping: Stepping, launch: &Launch) -> Self {
        let (wave, memory) = launch.initial_state(program);
        let hazards = Hazards::new(stepping, wave.vgprs.len());
        let (step, usage) = Default::default();
        Self {
            stepping,
            wave,
            memory,
            hazards,
            findings: Vec::new(),
            step,
            usage,
            after_mode_write: None,
            used_masks: 0,
            program,
        }
    }

    pub fn finish(self, end: End) -> Run<'a> {
        Run { end, findings: self.findings, wave: self.wave, memory: self.memory }
    }

    /// Executes one instruction. If that stops the wave, the PC stays on it.
    pub fn step(&mut self) -> Result<Step, End> {
        let address = self.wave.pc;
        let code = self.program.code_at(address).ok_or(End::BadFetch)?;
        let inst = Instruction::decode(code).ok_or(End::IllegalInstruction)?;
        self.step = Step { address, ..Step::default() };
        self.usage.reads.clear();
        self.usage.writes.clear();
        self.wave.pc += inst.bytes;
        self.execute(&inst).inspect_err(|_| self.wave.pc = address)?;

        self.hazards.issue(&mut self.usage, &self.wave);
        self.findings.extend(self.usage.broken.drain(..).map(|hazard| Finding { hazard, address }));
        // A branch's distance and an address builder's literal change when code moves.
        let identity = if self.step.branch.is_some() { inst.head() >> 16 } else { inst.head() };
        self.step.digest = mix(mix(self.step.digest, identity), self.memory.effects());
        // An instruction that reads nothing could be taken for an inserted twin. Its readers vouch for it.
        let is_constant = self.usage.reads.is_empty() && self.step.branch.is_none();
        self.step.replaceable |= is_constant || self.usage.unit == Unit::Nop;
        self.follow_masks();
        Ok(self.step)
    }

    /// A rewrite may leave a mask cleared while only scalar arithmetic and tensor loads see it. Whatever
    /// else reads a value that came from it is still compared.
    fn follow_masks(&mut self) {
        if self.used_masks == 0 {
            return;
        }
        let sgprs = |registers: &[usize]| {
            registers.iter().fold(0, |set, &code| set | 1u128.unbounded_shl(code as u32))
        };
        let (reads, writes) = (sgprs(&self.usage.reads), sgprs(&self.usage.writes));
        if self.usage.unit == Unit::Salu && self.used_masks & reads != 0 {
            (self.step.replaceable, self.used_masks) = (true, self.used_masks | writes);
        } else {
            self.used_masks &= !writes;
        }
    }

    fn execute(&mut self, inst: &Instruction) -> Result<(), End> {
        use Encoding::*;
        match inst.encoding {
            Sopp | Sop1 | Sop2 | Sopc | Sopk => self.control(inst),
            Vop1 | Vop2 | Vopc | Vop3 | Vop3p | Vopd | Vopd3 => self.vector(inst),
            Smem => self.scalar_memory(inst),
            Ds => self.lds(inst),
            Flat | Scratch | Global | Buffer => self.vector_memory(inst),
            Tensor => self.tensor(inst),
        }
    }

    /// The VGPRs that the last instruction wrote.
    pub fn written_vgprs(&self) -> impl Iterator<Item = usize> {
        self.usage.writes.iter().filter_map(|register| register.checked_sub(SCALARS))
    }

    /// Stops an A0 wave if `defect` applies.
    pub fn fail_on_a0(&mut self, defect: bool, end: End) -> Result<(), End> {
        if self.misbehaves(defect) { Err(end) } else { Ok(()) }
    }

    /// Whether this is A0 and `defect` applies. On either stepping, a rewrite may then replace the instruction.
    pub fn misbehaves(&mut self, defect: bool) -> bool {
        self.step.replaceable |= defect;
        defect && self.stepping == Stepping::A0
    }
}
