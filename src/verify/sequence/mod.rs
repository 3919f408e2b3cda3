//! Runs inserted code beside the instruction that it replaces, until the two have done the same.

mod difference;

use std::cell::OnceCell;

use self::difference::Difference;
use super::carried::{Carried, PathBanks, SavedMask, switch};
use super::in_flight::{InFlight, registers};
use super::reader::{Cursor, Problem, Reader, Step, is_delay};
use super::triggers::{MULTICAST_MASK, mask_register, trigger};
use super::wave::{Effect, Wave};
use super::{lds, matrix};
use crate::address::{Addr, Offset};
use crate::analysis::{Facts, LiveScalars, LiveVgprs, Modes, Program};
use crate::isa::{Banks, Class, Inst, Role, Sreg, Vgpr, VgprSet, op};
use crate::{Families, Family};

/// Stands for denormal modes that are not known; it differs from the one that sequences set.
const SOME_DENORMALS: u8 = 5;

/// What is still open after a replacement whose arithmetic is not followed. Its end cannot be told,
/// so its results may be written again until an instruction of the original comes.
#[derive(Default)]
pub struct Unfinished {
    results: VgprSet,
    wave: Wave,
    has_free_products: bool,
}

/// Inserted code that has been accepted.
#[derive(Default)]
pub struct Accepted {
    pub cursor: Cursor,
    /// How many VGPRs its scratch needs, counted from v0.
    pub vgprs: u16,
    pub has_lds_in_flight: bool,
    /// The tensor load's mask register, if the mask is not put back.
    pub cleared_mask: Option<Sreg>,
    pub unfinished: Option<Box<Unfinished>>,
    pub carried: Carried,
}

/// Inserted code at one place of the original.
pub struct Sequence<'s, 'a> {
    pub program: &'s Program<'a>,
    pub facts: &'s Facts<'s, 'a>,
    pub families: Families,
    pub site: Offset,
    /// The instruction at `site` if it is replaced, and not merely preceded.
    pub replaced: Option<Inst>,
    pub earlier: Option<&'s Unfinished>,
    pub carried: &'s Carried,
    pub live_scalars: OnceCell<LiveScalars>,
    pub live_vgprs: OnceCell<Box<LiveVgprs>>,
}

/// What the replaced instruction does.
#[derive(Default)]
struct Goal {
    wave: Wave,
    /// Whether only the registers of its results are known, and not their values.
    is_opaque: bool,
    /// Whether any matrix products may make up its result.
    has_free_products: bool,
    /// For an opaque goal: the VGPRs yet to be read, and those yet to be written after that.
    unread: VgprSet,
    unwritten: VgprSet,
}

impl Sequence<'_, '_> {
    /// Checks the code at `cursor` for each of the banks that the site may be reached with.
    pub fn check(&self, reader: &mut Reader, cursor: Cursor) -> Result<Accepted, Problem> {
        let modes = self.facts.modes(self.site);
        let known = self.known_banks(modes);
        let mut accepted = self.run(reader, cursor, modes, known.unwrap_or(modes.banks.lowest()))?;
        if known.is_some() {
            return Ok(accepted);
        }
        let function = self.facts.function;
        let descriptors = function.kernels().map(|index| self.facts.object.kernels[index].descriptor);
        let sizes = descriptors.map(|kd| if kd.has_dynamic_vgprs() { Vgpr::COUNT } else { kd.vgprs() });
        let allocated = sizes.max().filter(|_| !function.is_callable()).unwrap_or(Vgpr::COUNT);
        let is_possible = |banks: &Banks| {
            let mut named = self
                .replaced
                .iter()
                .flat_map(|inst| [false, true].map(|w| registers(inst, *banks, w)))
                .flatten();
            named.all(|(first, count)| first.0 + u16::from(count) <= allocated)
                && Role::ALL
                    .iter()
                    .all(|&role| modes.banks.candidates(role).any(|bank| bank == banks.get(role)))
        };
        for banks in
            (0..=u8::MAX).map(Banks).filter(|&banks| banks != modes.banks.lowest()).filter(is_possible)
        {
            let mut again = Reader { output: reader.output, steps: Vec::new(), fuel: reader.fuel };
            let other = self.run(&mut again, cursor, modes, banks)?;
            if other.cursor.at != accepted.cursor.at || other.carried != accepted.carried {
                return Err(Problem { at: cursor.at, text: "its end depends on the VGPR banks".into() });
            }
            accepted.vgprs = accepted.vgprs.max(other.vgprs);
            if let (Some(all), Some(more)) = (&mut accepted.unfinished, other.unfinished) {
                all.results |= &more.results;
                all.wave = Wave::default();
            }
        }
        Ok(accepted)
    }

    /// The original's banks at the site, if this path can have only one set.
    fn known_banks(&self, modes: Modes) -> Option<Banks> {
        self.carried.banks.map(|banks| banks.original).or(modes.banks.known())
    }

    fn run(
        &self,
        reader: &mut Reader,
        mut cursor: Cursor,
        modes: Modes,
        banks: Banks,
    ) -> Result<Accepted, Problem> {
        let mode = Wave::mode_of(banks, modes.denormals().unwrap_or(SOME_DENORMALS));
        let mut goal = self.goal(mode).ok_or_else(|| Problem {
            at: cursor.at,
            text: "no replacement of this instruction is known".into(),
        })?;
        let earlier = self.earlier.filter(|_| goal.is_opaque || self.replaced.is_none());
        goal.has_free_products |=
            self.replaced.is_none() && earlier.is_some_and(|earlier| earlier.has_free_products);
        let mut results = earlier.map_or(VgprSet::EMPTY, |earlier| earlier.results);
        results |= &goal.unwritten;
        let mut wave = earlier.map(|earlier| earlier.wave.clone()).unwrap_or_default();
        wave.mode = goal.wave.mode_with(self.carried.other_banks().unwrap_or(banks));
        wave.m0_zeros = goal.wave.m0_zeros;
        for &SavedMask { mask, copy } in &self.carried.masks {
            wave.set_scalar(copy, wave.initial_scalar(mask));
            wave.set_scalar(mask, wave.initial_scalar(mask) & !MULTICAST_MASK);
        }

        let (mut in_flight, mut has_switched) = (InFlight::default(), self.carried.banks.is_some());
        // What was out of place when the run came nearest to its goal tells more than where it ends.
        let mut nearest: Option<(Addr, Difference)> = None;
        let failure = |nearest: Option<(Addr, Difference)>, last| {
            nearest.map_or(last, |(at, difference)| Problem { at, text: difference.to_string() })
        };
        let mut carried = loop {
            let at = cursor.at;
            let inst = reader.read(at).map_err(|problem| failure(nearest, problem))?;
            has_switched |= inst.op() == op::S_SET_VGPR_MSB;
            let banks = has_switched.then(|| wave.banks());
            reader.steps.push(Step::Inserted { site: self.site, at, inst, banks });
            if let Err(text) = self.step(&inst, &mut wave, &mut goal, &mut in_flight, cursor, modes) {
                return Err(failure(nearest, Problem { at, text: format!("`{inst}` {text}") }));
            }
            cursor.pass(&inst);
            if !goal.wave.effects.is_empty() || !goal.unwritten.is_empty() {
                continue;
            }
            let carried = self.left_for_later(&wave, &goal, modes, reader, cursor);
            match self.difference(&wave, &goal, &in_flight, &results, &carried) {
                Some(now) if nearest.is_none_or(|(_, before)| now.stage() > before.stage()) => {
                    nearest = Some((at, now))
                }
                Some(_) => {}
                None => break carried,
            }
        };
        carried.banks.take_if(|banks| banks.actual == banks.original && results.is_empty());
        let is_scratch =
            |register: &Vgpr| goal.wave.written(*register).is_none() && !results.contains(*register);
        let scratch = wave.vectors.iter().map(|entry| entry.0).filter(is_scratch);
        let vgprs = scratch.map(|register| register.0 + 1).max().unwrap_or(0);
        let load = self.replaced.filter(|inst| inst.op() == op::TENSOR_LOAD_TO_LDS);
        let cleared_mask =
            load.as_ref().map(mask_register).filter(|&mask| wave.scalar(mask) & MULTICAST_MASK == 0);
        let has_free_products = goal.has_free_products;
        let unfinished =
            (!results.is_empty()).then(|| Box::new(Unfinished { results, wave, has_free_products }));
        Ok(Accepted {
            cursor,
            vgprs,
            has_lds_in_flight: in_flight.has_lds,
            cleared_mask,
            unfinished,
            carried,
        })
    }

    /// What a run that ends at `cursor` may leave for later code to put back: nothing that the
    /// next instruction does put back.
    fn left_for_later(
        &self,
        wave: &Wave,
        goal: &Goal,
        modes: Modes,
        reader: &mut Reader,
        cursor: Cursor,
    ) -> Carried {
        let load = self.replaced.filter(|inst| inst.op() == op::TENSOR_LOAD_TO_LDS);
        let own = load.as_ref().map(mask_register);
        let earlier = self.carried.masks.iter().map(|saved| saved.mask).filter(|&mask| Some(mask) != own);
        let masks = earlier.chain(own).filter_map(|mask| {
            let value = wave.initial_scalar(mask);
            let cleared = value & !MULTICAST_MASK;
            let copy = wave.scalars.iter().find(|entry| entry.1 == value)?.0;
            (wave.scalar(mask) == cleared
                && goal.wave.scalar(mask) == value
                && self.shows(mask, cleared, wave))
            .then_some(SavedMask { mask, copy })
        });
        let banks = self.known_banks(modes).map(|original| PathBanks { original, actual: wave.banks() });
        let carried = Carried { banks, masks: masks.collect() };
        let function = self.facts.function;
        let next = self.site + self.replaced.map_or(0, |inst| inst.size());
        let mut may_end = || {
            // A switch or a delay that may stand for the original's next instruction is left to it.
            let old = function.inst(next);
            let adjoins = !function.is_label(next) && function.pin.is_none() && !self.program.computes_jumps;
            switch(&old).is_some() && adjoins
                || reader.peek(cursor.at, &old).is_some_and(|inst| !carried.is_put_back_by(&inst))
        };
        if carried.is_settled() || next < function.size() && may_end() {
            return carried;
        }
        Carried {
            banks: banks.map(|banks| PathBanks { actual: banks.original, ..banks }),
            ..Carried::default()
        }
    }

    fn goal(&self, mode: u32) -> Option<Goal> {
        let mut goal = Goal::default();
        goal.wave.mode = mode;
        let Some(inst) = &self.replaced else { return Some(goal) };
        match trigger(inst, Families::ALL)? {
            Family::DsAddtid
                if self.facts.constant(Sreg::M0, self.site).masked(!lds::ADDTID_BASE) == Some(0) =>
            {
                goal.wave.m0_zeros = !lds::ADDTID_BASE;
            }
            Family::TensorMulticast => {
                let mask = mask_register(inst);
                goal.wave.set_scalar(mask, goal.wave.scalar(mask) & !MULTICAST_MASK);
            }
            Family::WmmaK128F16 | Family::CvtE5m3 | Family::CvtScaleBlock16 => goal.is_opaque = true,
            _ if self.families.contains(Family::WmmaScale16) && matrix::has_block16_scales(inst) => {
                (goal.is_opaque, goal.has_free_products) = (true, true);
            }
            _ => {}
        }
        goal.wave.execute(inst)?;
        if inst.op() == op::TENSOR_LOAD_TO_LDS {
            goal.wave.scalars.clear();
        }

        if goal.is_opaque {
            let banks = goal.wave.banks();
            let sources = inst.operands().filter(|operand| !operand.access.writes());
            for (first, count) in sources.filter_map(|operand| Some((operand.vgpr(banks)?, operand.dwords))) {
                goal.unread.insert(first, count);
            }
            goal.wave.vectors.drain(..).for_each(|(register, _)| goal.unwritten.insert(register, 1));
            // What an unfinished replacement will leave in its results is not known here.
            let is_open = |register| self.earlier.is_some_and(|earlier| earlier.results.contains(register));
            goal.has_free_products |= self.earlier.is_some() && goal.unread.iter().any(is_open);
        }
        if goal.has_free_products {
            goal.wave.effects.clear();
        }
        Some(goal)
    }

    /// Runs one inserted instruction, or says what is wrong with it.
    fn step(
        &self,
        inst: &Inst,
        wave: &mut Wave,
        goal: &mut Goal,
        in_flight: &mut InFlight,
        cursor: Cursor,
        modes: Modes,
    ) -> Result<(), &'static str> {
        let (banks, is_active) = (wave.banks(), wave.exec() != 0);
        in_flight.issue(inst, banks, is_active, cursor, modes.may_be_expert())?;
        // Code that chooses by the banks cannot know the previous ones.
        if switch(inst).is_some_and(|[previous, _]| previous != banks)
            && (modes.banks.known().is_some() || self.carried.banks.is_some() && in_flight.saved_modes == 0)
            && !self.is_late_copy(inst, banks)
        {
            return Err("does not name the previous banks, which the trap handler reads");
        }
        // If a pinned kernel starts with a branch, its prologue is met on the way to that branch's target.
        let function = self.facts.function;
        let may_be_prologue = || {
            // The prologue's `v_nop` is taken for one that the kernel starts with.
            let v_nop = function.previous(self.site).filter(|&at| function.inst(at).op() == op::V_NOP);
            function.has_entry(self.site)
                || v_nop.is_some_and(|at| function.has_entry(at))
                || function.pin.is_some() && self.families.contains(Family::EntryPrologue)
        };
        if is_delay(inst) || inst.op() == op::GLOBAL_PREFETCH_B8 && may_be_prologue() {
            return Ok(());
        }
        match trigger(inst, self.families) {
            Some(Family::SetregMode) if cursor.v_nops < 2 => return Err("lacks the two `v_nop` before it"),
            None | Some(Family::SetregMode | Family::TensorMulticast) => {}
            Some(_) => return Err("cannot run on A0"),
        }
        wave.execute(inst).ok_or("is no part of a replacement")?;
        for effect in wave.effects.drain(..).filter(|_| !goal.has_free_products) {
            let expected = &mut goal.wave.effects;
            let index = expected.iter().position(|&other: &Effect| other == effect);
            let Some(index) = index else {
                // Code that chooses by the banks cannot turn a WMMA off, only leave its result unused.
                if in_flight.saved_modes > 0 && inst.op().class() == Class::Wmma {
                    continue;
                }
                return Err("does not have the original's addresses, registers or formats");
            };
            if effect.is_ordered && index > 0 {
                return Err("comes before a store that it follows in the original");
            }
            expected.remove(index);
        }
        if goal.is_opaque && is_active {
            registers(inst, banks, false).for_each(|(first, count)| goal.unread.remove(first, count));
            if goal.unread.is_empty() {
                registers(inst, banks, true).for_each(|(first, count)| goal.unwritten.remove(first, count));
            } else {
                // A result may be written before another part's sources are read.
                let early = registers(inst, banks, true)
                    .flat_map(|(first, count)| (0..count).map(move |i| first + i.into()));
                for register in early {
                    if goal.unwritten.iter().nth(1).is_some() {
                        goal.unwritten.remove(register, 1);
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether `switch`, met in `banks`, stands for one of the original's, for which a switch of an
    /// unfinished replacement was taken. Its high byte is the original's business.
    fn is_late_copy(&self, switch: &Inst, banks: Banks) -> bool {
        let before = self.facts.function.marks_in(Offset(0)..self.site).iter().rev();
        before.take_while(|mark| mark.op == switch.op()).any(|mark| {
            mark.simm16 >> 8 == switch.simm16() >> 8
                && self.facts.modes(mark.at).banks.known().is_none_or(|own| own == banks)
        })
    }
}
