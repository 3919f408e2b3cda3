//! Follows PC-derived values through a function, to see what is done with them.

use std::cell::RefCell;
use std::collections::BTreeSet;

use foldhash::HashMap;

use super::meaning::Uses;
use super::state::{Holders, Origin, Part, State};
use super::step::Step;
use super::{Builder, Jump};
use crate::Error;
use crate::address::{Addr, Offset};
use crate::analysis::constants::Registers;
use crate::analysis::discover::stray_branch;
use crate::analysis::graph::Exits;
use crate::analysis::{BlockId, Control, Facts, Function, Modes};
use crate::code_object::CodeObject;
use crate::isa::{Class, Inst, Op, Sreg, op};

/// Each round follows values through one more indirect jump.
const MAX_ROUNDS: usize = 16;

#[derive(Default)]
pub(super) struct Findings {
    pub builders: Vec<Uses>,
    /// Return points whose address went where it cannot be followed.
    pub escaped_returns: BTreeSet<Addr>,
    pub computed_jumps: Vec<Offset>,
    /// For each jump through registers: its targets, and whether it has unknown ones.
    pub jumps: HashMap<Offset, (BTreeSet<Addr>, bool)>,
}

/// Also fills in the targets of `jumps`, which in turn are edges of the graph that is solved.
pub(super) fn follow(
    object: &CodeObject,
    function: &Function,
    builders: &[Builder],
    is_followed: &dyn Fn(&Builder) -> bool,
    settled: &[Offset],
    jumps: &mut [Jump],
) -> Result<Findings, Error> {
    for round in 1.. {
        let mut findings = solve(object, function, builders, is_followed, settled, jumps);
        let mut grew = false;
        for jump in jumps
            .iter_mut()
            .filter(|jump| is_indirect(&function.inst(jump.at)) && settled.binary_search(&jump.at).is_err())
        {
            let (mut targets, unknown) = findings.jumps.remove(&jump.at).unwrap_or_default();
            let is_stray =
                |&target| function.offset_of(target).is_some_and(|at| !function.starts_instruction(at));
            if targets.iter().any(is_stray) {
                return Err(stray_branch(object, function.start + jump.at));
            }
            let new = targets.iter().filter(|target| jump.targets.binary_search(target).is_err());
            if new.into_iter().any(|&target| function.offset_of(target).is_some()) {
                grew = true;
                findings.computed_jumps.extend((round == MAX_ROUNDS).then_some(jump.at));
            }
            targets.extend(&jump.targets);
            (jump.targets, jump.unknown) = (targets.into_iter().collect(), unknown || round == MAX_ROUNDS);
        }
        if !grew || round == MAX_ROUNDS {
            findings.builders.iter_mut().for_each(|uses| uses.computes_jump |= grew);
            return Ok(findings);
        }
    }
    unreachable!("the last round returns")
}

fn is_indirect(inst: &Inst) -> bool {
    matches!(Control::of(inst.op()), Some(Control::Jump | Control::IndirectCall))
}

fn reads_pc(op: Op) -> bool {
    op == op::S_GET_PC_I64 || Control::of(op).is_some_and(|control| control != Control::Conditional)
}

fn solve(
    object: &CodeObject,
    function: &Function,
    builders: &[Builder],
    is_followed: &dyn Fn(&Builder) -> bool,
    settled: &[Offset],
    jumps: &[Jump],
) -> Findings {
    let convention = Modes::convention();
    let facts = Facts::new(object, function, jumps, &convention);
    let findings =
        Findings { builders: builders.iter().map(|_| Uses::default()).collect(), ..Findings::default() };
    let flow = RefCell::new(Flow { facts: &facts, builders, is_followed, settled, findings });
    facts.graph().forward(
        |_| State::default(),
        |block, state| flow.borrow_mut().block(block, state),
        |old, new| old.join(new, |origin, part| flow.borrow_mut().base(origin, part)),
    );
    flow.into_inner().findings
}

pub(super) struct Flow<'f, 'p, 'a> {
    pub facts: &'f Facts<'p, 'a>,
    pub builders: &'f [Builder],
    pub is_followed: &'f dyn Fn(&Builder) -> bool,
    /// Jumps whose one target in the function is known already.
    pub settled: &'f [Offset],
    pub findings: Findings,
}

impl Flow<'_, '_, '_> {
    fn block(&mut self, id: BlockId, state: &mut State) -> Exits {
        let (facts, block) = (self.facts, &self.facts.graph()[id]);
        let marks = &facts.function.marks[block.marks.start as usize..block.marks.end as usize];
        let mut start = block.range.start;
        if state.is_empty() {
            start = marks.iter().find(|mark| reads_pc(mark.op)).map_or(block.range.end, |mark| mark.at);
        }
        let mut holders = state.holders();
        let mut scalar = facts.function.scalar_offsets(start..block.range.end);
        let mut next_scalar = scalar.next().unwrap_or(block.range.end);
        loop {
            // Unless a VGPR holds something, only instructions that name scalar registers matter.
            let at = if holders.include_vectors() { start } else { next_scalar };
            if at >= block.range.end {
                break;
            }
            let inst = facts.function.inst_inline(at);
            let is_scalar = at == next_scalar;
            if is_scalar {
                next_scalar = scalar.next().unwrap_or(block.range.end);
            }
            if is_scalar && self.matters_as_scalar(&inst, state, &holders) || holders.include_vector_of(&inst)
            {
                Step { flow: self, state, at, inst }.run();
                holders = state.holders();
            }
            start = at + inst.size();
        }
        match marks.last() {
            Some(mark) if matches!(mark.op, op::S_CBRANCH_SCC0 | op::S_CBRANCH_SCC1) && !state.is_empty() => {
                match self.scc_after_builder(mark.at) {
                    Some(scc) if scc == (mark.op == op::S_CBRANCH_SCC1) => Exits::Taken,
                    Some(_) => Exits::Next,
                    None => Exits::All,
                }
            }
            _ => Exits::All,
        }
    }

    #[inline(never)]
    fn matters_as_scalar(&mut self, inst: &Inst, state: &State, holders: &Holders) -> bool {
        if inst.op().is_indexed() || inst.op().class() == Class::Unknown {
            // It may copy any register.
            state.all().for_each(|(_, origin, part)| self.escape(origin, part));
        }
        holders.include_scalar_of(inst) || inst.op().class() == Class::Salu && reads_pc(inst.op())
    }

    /// Generated assembly picks between adding and subtracting a distance by testing its constant sign.
    fn scc_after_builder(&self, branch: Offset) -> Option<bool> {
        let function = self.facts.function;
        let (builder, _) =
            function.leading_to(branch).take(8).find(|(_, inst)| inst.op() == op::S_GET_PC_I64)?;
        let mut registers = Registers::UNKNOWN;
        function
            .instructions(builder..branch)
            .for_each(|(_, inst)| registers.step(&inst, inst.scalar_effects().writes));
        registers.get(Sreg::SCC).value().map(|scc| scc != 0)
    }

    fn address(&self, origin: Origin, distance: i64) -> Addr {
        let at = match origin {
            Origin::Builder(index) => self.builders[index as usize].at,
            Origin::Call(at) => Offset(at),
        };
        (self.facts.function.start + at).offset(4).offset(distance)
    }

    pub fn uses(&mut self, origin: Origin) -> Option<&mut Uses> {
        let Origin::Builder(index) = origin else { return None };
        Some(&mut self.findings.builders[index as usize])
    }

    /// The address that `part` is half of.
    pub fn whole(&self, origin: Origin, part: Part) -> Option<Addr> {
        match part {
            Part::Low(distance) => Some(self.address(origin, distance.into())),
            _ => None,
        }
    }

    pub fn base(&mut self, origin: Origin, part: Part) {
        let address = self.whole(origin, part);
        self.uses(origin).into_iter().for_each(|uses| uses.bases.extend(address));
    }

    pub fn escape(&mut self, origin: Origin, part: Part) {
        let address = self.whole(origin, part);
        match self.uses(origin) {
            Some(uses) if part == Part::Computed => uses.leaves_computed_value = true,
            Some(uses) => uses.escaped.extend(address),
            None => self.findings.escaped_returns.extend(address),
        }
    }
}
