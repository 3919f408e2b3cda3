//! What a family works with: one instruction, its function's facts, and the sequence that replaces it.
//!
//! Families write sequences in physical registers. Bank switches, the waits of expert scheduling and
//! the return of borrowed registers are added here.

use super::expert::InFlight;
use super::families::Rule;
use super::scratch::Borrowed;
use super::{Context, Plan, unknown_banks};
use crate::address::Offset;
use crate::analysis::{Facts, Function, Modes};
use crate::isa::{BankNeeds, Banks, Class, Encoded, Inst, Slot, Vgpr, asm};
use crate::{Families, Family};

/// Why a site cannot be rewritten.
pub type Reason = &'static str;

pub struct Site<'s, 'a> {
    pub inst: Inst,
    pub at: Offset,
    pub(super) context: &'s Context<'s, 'a>,
    pub(super) plan: &'s mut Plan,
    /// Set once the sequence turns out to involve VGPRs.
    pub(super) vector: Option<VectorState>,
    pub(super) borrowed: Borrowed,
    keeps_original: bool,
    families: Families,
}

#[derive(Clone)]
pub(super) struct VectorState {
    /// The banks that the sequence is written for.
    pub incoming: Banks,
    /// `None` if they must be set before any VGPR is used.
    pub current: Option<Banks>,
    pub switched: bool,
    in_flight: Option<Box<InFlight>>,
}

impl<'s, 'a> Site<'s, 'a> {
    #[inline]
    pub(super) fn new(context: &'s Context<'s, 'a>, plan: &'s mut Plan, at: Offset) -> Self {
        let (inst, borrowed) = (context.function.inst(at), Borrowed::default());
        Self {
            inst,
            at,
            context,
            plan,
            vector: None,
            borrowed,
            keeps_original: false,
            families: Families::NONE,
        }
    }

    pub fn function(&self) -> &'s Function<'a> {
        self.context.function
    }

    pub fn facts(&self) -> &'s Facts<'s, 'a> {
        &self.context.facts
    }

    pub fn modes(&self) -> Modes {
        self.facts().modes(self.at)
    }

    pub fn is_enabled(&self, family: Family) -> bool {
        self.context.families.contains(family)
    }

    /// The banks at the site. Where they are unknown, the rule runs once for each possibility.
    #[inline]
    pub fn banks(&mut self) -> Banks {
        self.vector_state().incoming
    }

    /// The first physical register of the instruction's operand in `slot`, if that is a VGPR.
    pub fn vgpr(&mut self, slot: Slot) -> Option<Vgpr> {
        self.inst.operand(slot)?.vgpr(self.banks())
    }

    #[inline]
    fn vector_state(&mut self) -> &mut VectorState {
        if self.vector.is_none() {
            let modes = self.modes();
            self.assume_banks(modes, modes.banks.lowest());
        }
        self.vector.as_mut().expect("it was just set")
    }

    pub(super) fn assume_banks(&mut self, modes: Modes, banks: Banks) {
        let in_flight = modes.may_be_expert().then(|| Box::new(InFlight::new(&self.inst, banks)));
        self.vector = Some(VectorState { incoming: banks, current: Some(banks), switched: false, in_flight });
    }

    /// Adds an instruction to the sequence.
    #[inline]
    pub fn emit(&mut self, Encoded { inst, needs }: Encoded) {
        if needs != BankNeeds::default() || inst.op().class() == Class::Wmma {
            self.plan.adds_valu |= inst.op().class() == Class::Valu;
            let state = self.vector_state();
            let banks = needs.apply(state.current.unwrap_or(state.incoming));
            self.switch_banks(banks);
            if let Some(counters) =
                self.vector_state().in_flight.as_mut().and_then(|state| state.issue(&inst, banks))
            {
                self.plan.edits.push(counters.wait().inst);
            }
        }
        self.plan.edits.push(inst);
    }

    /// Adds an instruction that has the old one's VGPR operands in the same roles, so that it is
    /// right whatever the banks are, and needs no other waits.
    #[inline]
    pub fn emit_like_original(&mut self, inst: Inst) {
        if let Some(state) = &self.vector {
            self.switch_banks(state.incoming);
        }
        self.plan.edits.push(inst);
    }

    #[inline]
    fn switch_banks(&mut self, banks: Banks) {
        let Some(state) = self.vector.as_mut().filter(|state| state.current != Some(banks)) else { return };
        if !std::mem::replace(&mut state.switched, true) {
            // An access that is replayed would see the new banks.
            self.plan.edits.push(asm::s_wait_xcnt(0).inst);
        }
        // The trap handler takes the previous banks from the high byte.
        let previous = state.current.replace(banks).unwrap_or(state.incoming);
        self.plan.edits.push(asm::s_set_vgpr_msb(u32::from(previous.0) << 8 | u32::from(banks.0)).inst);
    }

    /// Keeps the old instruction, behind what is emitted.
    pub fn keep_original(&mut self) {
        self.keeps_original = true;
    }

    /// Counts the site for one more family than the rule's own.
    pub fn credit(&mut self, family: Family) {
        self.families = self.families.with(family);
    }

    pub fn warn(&mut self, message: &'static str) {
        if self.plan.warnings.last() != Some(&(message, self.at)) {
            self.plan.warnings.push((message, self.at));
        }
    }

    /// Lets `rule` write the sequence, and records the edit. A rule that emits nothing makes none.
    #[inline]
    pub(super) fn rewrite(&mut self, rule: &Rule) -> Result<(), Reason> {
        let start = self.plan.edits.position();
        self.run(rule)?;
        if self.vector.is_some() && self.modes().banks.known().is_none() {
            self.plan.edits.take_from(start);
            unknown_banks::rewrite(self, rule)?;
        }
        if self.keeps_original || self.plan.edits.position() != start {
            self.credit(rule.family);
            let replaced = if self.keeps_original { 0 } else { self.inst.size() };
            self.plan.edits.finish(start, self.at, replaced, self.families);
            self.families.iter().for_each(|family| self.plan.patches.add(family, 1));
        }
        Ok(())
    }

    /// Writes one whole sequence, which leaves everything as it found it.
    #[inline]
    pub(super) fn run(&mut self, rule: &Rule) -> Result<(), Reason> {
        (rule.rewrite)(self)?;
        self.finish_sequence()
    }

    #[inline]
    pub(super) fn finish_sequence(&mut self) -> Result<(), Reason> {
        let scratch = self.return_borrowed()?;
        let Some(state) = &self.vector else { return Ok(()) };
        let (incoming, is_set) = (state.incoming, state.current.is_some());
        if let Some(counters) = state.in_flight.as_ref().and_then(|state| state.finish(scratch.into_iter())) {
            self.plan.edits.push(counters.wait().inst);
        }
        if is_set {
            self.switch_banks(incoming);
        }
        Ok(())
    }
}
