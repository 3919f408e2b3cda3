//! What a family works with: one instruction, its function's facts, and the sequence that replaces it.
//!
//! Families write sequences in physical registers. Bank switches, the waits of expert scheduling and
//! the return of borrowed registers are added here.

use super::expert::InFlight;
use super::families::Rule;
use super::scratch::Borrowed;
use super::seams::Switch;
use super::{Context, Plan, unknown_banks};
use crate::address::Offset;
use crate::analysis::{Facts, Function, HwReg, Modes};
use crate::isa::{Arg, BankNeeds, Banks, Class, Encoded, Inst, Slot, Sreg, Value, Vgpr, asm};
use crate::{Families, Family};

/// Why a site cannot be rewritten.
pub type Reason = &'static str;

/// A MODE write takes the banks from bits 19:12 of its source, so the saved field starts at bit 0.
const SAVED_MODE: HwReg = HwReg::mode(0, 20);

pub struct Site<'s, 'a> {
    pub inst: Inst,
    pub at: Offset,
    pub(super) context: &'s Context<'s, 'a>,
    pub(super) plan: &'s mut Plan,
    /// Set once the sequence turns out to involve VGPRs.
    pub(super) vector: Option<VectorState>,
    pub(super) borrowed: Borrowed,
    /// Whether the sequence is one of several that all run, each for other banks. SCC then says
    /// whether it is the one that applies; if not, no lane is active, and what ignores EXEC may
    /// write only scratch.
    pub is_guarded: bool,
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
            is_guarded: false,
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

    /// The instruction's operand in `slot`, for use in another.
    pub fn arg(&mut self, slot: Slot) -> Arg {
        match self.inst.operand(slot).map(|operand| operand.value) {
            Some(Value::Scalar(register)) => register.into(),
            Some(Value::Constant(value)) => value.into(),
            Some(Value::Special(code)) => Arg::Special(code),
            _ => self.vgpr(slot).map_or(Sreg::NULL.into(), Arg::Vgpr),
        }
    }

    /// Whether the instruction's VGPRs all lie below `limit` under `banks`.
    pub(super) fn fits(&self, banks: Banks, limit: u16) -> bool {
        self.inst.operands().all(|o| o.vgpr(banks).is_none_or(|first| first.0 + u16::from(o.dwords) <= limit))
    }

    /// [`Self::banks`], for a sequence that names the members of a tuple one by one.
    pub fn banks_of_tuples(&mut self) -> Result<Banks, Reason> {
        let banks = self.banks();
        self.fits(banks, Vgpr::COUNT).then_some(banks).ok_or("a register tuple runs past the last VGPR")
    }

    /// MODE.FP16_OVFL as an operand, unless it is known to be clear.
    pub fn fp16_overflow(&mut self) -> Result<Option<Arg>, Reason> {
        if let Some(is_set) = self.modes().fp16_overflow() {
            return Ok(is_set.then_some(Arg::Const(1)));
        }
        let bit = self.scratch_sgprs(1)?;
        self.emit(asm::s_getreg_b32(bit, HwReg::FP16_OVERFLOW.0));
        Ok(Some(bit.into()))
    }

    /// Copies the banks and the float modes to `saved`.
    pub fn save_mode(&mut self, saved: Sreg) {
        self.emit_like_original(asm::s_getreg_b32(saved, SAVED_MODE.0).inst);
    }

    pub fn restore_mode(&mut self, saved: Sreg) {
        for encoded in [asm::v_nop(), asm::v_nop(), asm::s_setreg_b32(SAVED_MODE.0, saved)] {
            self.emit_like_original(encoded.inst);
        }
        // An `s_set_vgpr_msb` directly after the write would be lost.
        self.emit(asm::s_nop(0));
        // The banks are as they were, but no analysis of the output could tell.
        if let Some(state) = &mut self.vector {
            let incoming = state.incoming;
            state.current = None;
            self.switch_banks(incoming);
        }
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
            self.plan.switches_banks = true;
            // An access that is replayed would see the new banks.
            self.plan.edits.push(asm::s_wait_xcnt(0).inst);
        }
        let from = state.current.replace(banks).unwrap_or(state.incoming);
        self.plan.edits.push(Switch { from, to: banks }.inst());
    }

    /// Keeps the old instruction, behind what is emitted.
    pub fn keep_original(&mut self) {
        self.keeps_original = true;
    }

    /// Whether a longer replacement may end up in a trampoline.
    pub fn may_be_pinned(&self) -> bool {
        self.context.may_be_pinned()
    }

    /// Counts the site for one more family than the rule's own.
    pub fn credit(&mut self, family: Family) {
        self.families = self.families.with(family);
    }

    pub fn warn(&mut self, message: &'static str) {
        let mut own = self.plan.warnings.iter().rev().take_while(|warning| warning.1 == self.at);
        if !own.any(|warning| warning.0 == message) {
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
