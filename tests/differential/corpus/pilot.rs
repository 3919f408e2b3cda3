//! Steers a wave to sites that its data would not lead it to, and then to its end.
//!
//! Any path through the flow graph is one on which the rewriter's facts about banks, modes and
//! liveness must hold, so this is a fairer test than starting at the site.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use hotswap_interpreter::{Course, Program, Step, Wave};
use hotswap_tool::isa::{Inst, Op, op};

pub struct Pilot<'a> {
    program: &'a Program,
    /// The sites not yet executed with an active lane.
    pub wanted: HashSet<u64>,
    /// Where each indirect jump or call went last.
    jumps: HashMap<u64, u64>,
    /// The decisions of the branches ahead.
    plan: HashMap<u64, bool>,
    /// Whether nothing is left to reach in this run.
    is_finishing: bool,
}

fn is_indirect(op: Op) -> bool {
    matches!(op, op::S_SET_PC_I64 | op::S_SWAP_PC_I64 | op::S_ADD_PC_I64)
}

impl<'a> Pilot<'a> {
    pub fn new(program: &'a Program, wanted: HashSet<u64>) -> Self {
        Self { program, wanted, jumps: HashMap::default(), plan: HashMap::default(), is_finishing: false }
    }

    /// A number that grows whenever a run finds something new.
    pub fn progress(&self) -> isize {
        self.jumps.len() as isize - self.wanted.len() as isize
    }

    /// Prepares a run from `start`; returns whether anything new can be reached from there.
    pub fn depart(&mut self, start: u64) -> bool {
        self.is_finishing = false;
        self.route(start)
    }

    pub fn steer(&mut self, step: &Step, wave: &Wave) -> Course {
        if wave.exec() != 0 {
            self.wanted.remove(&step.address);
        }
        if step.branch.is_none() {
            if self.decode(step.address).is_some_and(|inst| is_indirect(inst.op())) {
                self.jumps.insert(step.address, wave.pc);
            }
            return Course::Keep;
        }
        if !self.plan.contains_key(&step.address) && !self.route(step.address) {
            self.is_finishing = true;
            self.route(step.address);
        }
        self.plan.remove(&step.address).map_or(Course::Stop, Course::Force)
    }

    fn decode(&self, address: u64) -> Option<Inst> {
        Inst::decode(self.program.code_at(address)?).ok()
    }

    /// Plans the shortest way to a goal; returns whether there is one.
    fn route(&mut self, start: u64) -> bool {
        self.plan.clear();
        // For each instruction, the one before it and what that one decided.
        let mut came_from: HashMap<u64, (u64, Option<bool>)> = HashMap::default();
        let mut queue = VecDeque::from([start]);
        while let Some(mut at) = queue.pop_front() {
            let Some(inst) = self.decode(at) else { continue };
            let is_goal = match self.is_finishing {
                true => inst.op() == op::S_ENDPGM || inst.op() == op::S_SET_PC_I64,
                false => self.wanted.contains(&at) || is_indirect(inst.op()) && !self.jumps.contains_key(&at),
            };
            if is_goal {
                while at != start {
                    let decision;
                    (at, decision) = came_from[&at];
                    self.plan.extend(decision.map(|taken| (at, taken)));
                }
                return true;
            }
            for (to, decision) in self.successors(at, &inst).into_iter().flatten() {
                came_from.entry(to).or_insert_with(|| {
                    queue.push_back(to);
                    (at, decision)
                });
            }
        }
        false
    }

    fn successors(&self, at: u64, inst: &Inst) -> [Option<(u64, Option<bool>)>; 2] {
        let next = at + u64::from(inst.size());
        let target = next.wrapping_add_signed(4 * i64::from(inst.simm16() as i16));
        let last_jump = || self.jumps.get(&at).map(|&to| (to, None));
        match inst.op() {
            op::S_ENDPGM | op::S_TRAP | op::S_CODE_END | op::V_ILLEGAL | op::UNKNOWN => [None, None],
            op::S_BRANCH => [Some((target, None)), None],
            op::S_CALL_I64 => [Some((target, None)), Some((next, None))],
            op::S_SWAP_PC_I64 => [last_jump(), Some((next, None))],
            op::S_SET_PC_I64 | op::S_ADD_PC_I64 => [last_jump(), None],
            op::S_CBRANCH_SCC0
            | op::S_CBRANCH_SCC1
            | op::S_CBRANCH_VCCZ
            | op::S_CBRANCH_VCCNZ
            | op::S_CBRANCH_EXECZ
            | op::S_CBRANCH_EXECNZ => [Some((next, Some(false))), Some((target, Some(true)))],
            _ => [Some((next, None)), None],
        }
    }
}
