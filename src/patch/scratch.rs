//! Finds registers for a sequence to work in. It never uses private memory or LDS, whose sizes
//! HIP takes from the original object.
//!
//! The order is: a register that nothing reachable names; a dead one; growth that costs no wave; a
//! live one, parked in other registers; growth that keeps the largest workgroup launchable.

use super::budget::Budget;
use super::site::{Reason, Site};
use super::waits::{SA_SDST, VA_SDST};
use crate::address::Offset;
use crate::analysis::{Function, Program, find_dead_scalars};
use crate::code_object::Demand;
use crate::isa::{Arg, Encoded, Role, ScalarSet, Sreg, Vgpr, VgprSet, asm};
use crate::order::SharedSort;

const LANES: u8 = 32;
const SGPRS: u8 = 106;
/// From this size on it matters that a function's liveness takes several times its own memory.
const HUGE_FUNCTION: usize = 1 << 20;
/// s0 to s105 and VCC, but for s102 and s103: a write to those can corrupt a read of the flat scratch base.
const USABLE: ScalarSet =
    ScalarSet(ScalarSet::range(Sreg(0), SGPRS + 2).0 & !ScalarSet::range(Sreg(102), 2).0);

/// The most scratch that any one sequence takes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ScratchUse {
    pub demand: Demand,
    pub vgprs: u16,
}

impl ScratchUse {
    pub fn max(self, other: Self) -> Self {
        let (a, b) = (self.demand, other.demand);
        let demand = Demand { vgprs: a.vgprs.max(b.vgprs), sgprs: a.sgprs.max(b.sgprs) };
        Self { demand, vgprs: self.vgprs.max(other.vgprs) }
    }
}

/// The scratch VGPRs that a sequence asks for.
#[derive(Debug, Clone, Copy)]
pub struct Vgprs {
    /// Several are consecutive and start at an even register.
    pub count: u8,
    /// Whether lanes that are inactive at the site are written too.
    pub all_lanes: bool,
    /// Whether they must lie below v256, as matrix scales do.
    pub first_bank: bool,
}

impl Vgprs {
    pub const fn active(count: u8) -> Self {
        Self { count, all_lanes: false, first_bank: false }
    }

    pub const fn all_lanes(count: u8) -> Self {
        Self { all_lanes: true, ..Self::active(count) }
    }
}

/// What the current sequence has taken.
#[derive(Clone, Default)]
pub(super) struct Borrowed {
    /// Held across all sequences of the site.
    reserved: ScalarSet,
    scalars: ScalarSet,
    vectors: Vec<Vgpr>,
    parked: Vec<Parked>,
    saved_exec: Option<Arg>,
    scalars_are_idle: bool,
    vectors_are_idle: bool,
}

/// A live register, and where its value waits.
#[derive(Clone, Copy)]
enum Parked {
    Scalar { register: Sreg, home: Vgpr, lane: u8 },
    Vector { register: Vgpr, home: Vgpr, all_lanes: bool },
    Lanes { register: Vgpr, homes: [Sreg; LANES as usize] },
}

/// The lowest register of `set`, or its lowest aligned pair.
fn aligned_run(set: ScalarSet, count: u8) -> Option<Sreg> {
    let set = (set & USABLE).0;
    let firsts = if count == 1 { set } else { set & set >> 1 & (u128::MAX / 3) };
    (firsts != 0).then(|| Sreg(firsts.trailing_zeros() as u8))
}

/// A pair that code placed before a callable function's entry may overwrite.
pub fn free_pair_at_entry(program: &Program, function: &Function) -> Option<Sreg> {
    aligned_run(ScalarSet::ALL - program.facts(function).live_scalars(Offset(0)).registers, 2)
}

impl Site<'_, '_> {
    /// One scratch SGPR, or an aligned pair.
    pub fn scratch_sgprs(&mut self, count: u8) -> Result<Sreg, Reason> {
        self.free_sgprs(count)
            .or_else(|| self.park_sgprs(count))
            .ok_or("no SGPR is free, nor a VGPR to park one in")
    }

    /// An SGPR that stays taken over several sequences.
    pub(super) fn reserve_sgpr(&mut self) -> Result<Sreg, Reason> {
        let register = self
            .free_sgprs(1)
            .ok_or("its VGPR banks are unknown, and too few SGPRs are free to test them")?;
        self.borrowed.reserved = self.borrowed.scalars;
        Ok(register)
    }

    fn unavailable_scalars(&self) -> ScalarSet {
        self.borrowed.scalars | self.inst.scalar_effects().named()
    }

    fn free_sgprs(&mut self, count: u8) -> Option<Sreg> {
        let (facts, shares_waves) = (self.facts(), self.function().shares_waves());
        let available = ScalarSet::ALL - self.unavailable_scalars();
        let dead = || available - facts.live_scalars(self.at).registers;
        let (first, is_idle) = if shares_waves {
            // Other functions' loads may be in flight, so no dead register is known to be idle.
            let busy = |first| Some((first, false));
            let nearby = || {
                busy(find_dead_scalars(self.function(), self.at, |dead| {
                    aligned_run(available & dead, count)
                })?)
            };
            let anywhere = || busy(aligned_run(dead(), count)?);
            let unnamed = || {
                self.budget()?;
                Some((aligned_run(available - self.context.program.shared_scalars(), count)?, true))
            };
            // Finding an unnamed register takes a pass over the whole object, but no memory.
            match self.function().code.len() {
                ..HUGE_FUNCTION => nearby().or_else(anywhere).or_else(unnamed)?,
                _ => unnamed().or_else(nearby).or_else(anywhere)?,
            }
        } else {
            let idle = aligned_run(available - facts.named_scalars(), count)
                .or_else(|| aligned_run(dead() - facts.memory_scalars(), count));
            idle.map(|first| (first, true)).or_else(|| Some((aligned_run(dead(), count)?, false)))?
        };
        self.take_sgprs(first, count, is_idle);
        Some(first)
    }

    fn take_sgprs(&mut self, first: Sreg, count: u8, is_idle: bool) {
        if !is_idle && !std::mem::replace(&mut self.borrowed.scalars_are_idle, true) {
            self.emit(asm::s_wait_kmcnt(0));
            self.emit(asm::s_wait_xcnt(0));
        }
        self.borrowed.scalars |= ScalarSet::range(first, count);
        if first.0 < SGPRS {
            let demand = &mut self.plan.scratch.demand.sgprs;
            *demand = (*demand).max((first.0 + count).into());
        }
    }

    fn park_sgprs(&mut self, count: u8) -> Option<Sreg> {
        let first = aligned_run(ScalarSet::ALL - self.unavailable_scalars(), count)?;
        let earlier = self.borrowed.parked.iter().rev().find_map(|parked| match *parked {
            Parked::Scalar { home, lane, .. } if lane + count < LANES => Some((home, lane + 1)),
            _ => None,
        });
        let lanes = Vgprs::all_lanes(1);
        let (home, first_lane) =
            earlier.or_else(|| Some((self.free_vgprs(lanes).or_else(|| self.costly_vgprs(lanes))?, 0)))?;
        self.take_sgprs(first, count, false);
        for (register, lane) in (0..count).map(|index| (first + index, first_lane + index)) {
            self.emit(asm::v_writelane_b32(home, register, u32::from(lane)));
            self.borrowed.parked.push(Parked::Scalar { register, home, lane });
        }
        Some(first)
    }

    /// Scratch VGPRs, none of them an operand of the site. Ask before changing EXEC.
    pub fn scratch_vgprs(&mut self, need: Vgprs) -> Result<Vgpr, Reason> {
        (self.free_vgprs(need).or_else(|| self.park_vgprs(need)).or_else(|| self.costly_vgprs(need)))
            .ok_or("no VGPR is free, none can be parked, and more would keep the kernel from launching")
    }

    fn budget(&self) -> Option<Budget> {
        self.context.budgets.get(self.context.program, self.context.index)
    }

    /// Without a kernel, only the registers that the function itself names are sure to exist.
    fn limits(&self) -> Budget {
        let named = || self.facts().named_vgprs().all.iter().last().map_or(0, |last| last.0 + 1);
        self.budget().unwrap_or_else(|| Budget::exactly(named()))
    }

    fn unavailable_vgprs(&self) -> VgprSet {
        let (mut set, banks) = (VgprSet::EMPTY, self.modes().banks);
        for operand in self.inst.operands() {
            banks.registers(&operand).for_each(|first| set.insert(first, operand.dwords));
        }
        self.borrowed.vectors.iter().for_each(|&register| set.insert(register, 1));
        set
    }

    fn live_vgprs(&self, need: Vgprs) -> VgprSet {
        let mut live = self.facts().live_vgprs(self.at);
        if need.all_lanes && !self.facts().exec_is_full(self.at) {
            live.active_lanes |= &live.inactive_lanes;
        }
        live.active_lanes
    }

    /// The possible first registers below `limit` that avoid `busy`, those that need no bank switch first.
    fn blocks(&mut self, need: Vgprs, limit: u16, busy: &VgprSet) -> impl Iterator<Item = Vgpr> + use<> {
        let limit = if need.first_bank { limit.min(256) } else { limit };
        let preferred = u16::from(self.banks().get(Role::Dst)) * 256;
        let (mut avoided, step) = (self.unavailable_vgprs(), if need.count > 1 { 2 } else { 1 });
        avoided |= busy;
        let firsts = (preferred..limit).step_by(step).chain((0..preferred.min(limit)).step_by(step));
        firsts.map(Vgpr).filter(move |&first| {
            first.0 + u16::from(need.count) <= limit && !avoided.intersects_range(first, need.count)
        })
    }

    fn unnamed_vgprs(&mut self, need: Vgprs, limit: u16) -> Option<Vgpr> {
        self.budget()?;
        let shares_waves = self.function().shares_waves();
        let named =
            if shares_waves { self.context.program.shared_vgprs() } else { &self.facts().named_vgprs().all };
        let first = self.blocks(need, limit, named).next()?;
        Some(self.take_vgprs(first, need.count, true))
    }

    fn dead_vgprs(&mut self, need: Vgprs, limit: u16) -> Option<Vgpr> {
        let live = self.live_vgprs(need);
        let in_memory = &self.facts().named_vgprs().in_memory_accesses;
        let is_idle = |first: &Vgpr| !in_memory.intersects_range(*first, need.count);
        let idle = self.blocks(need, limit, &live).find(is_idle).filter(|_| !self.function().shares_waves());
        let first = idle.or_else(|| self.blocks(need, limit, &live).next())?;
        Some(self.take_vgprs(first, need.count, idle.is_some()))
    }

    fn vgprs_below(&mut self, need: Vgprs, limit: u16) -> Option<Vgpr> {
        self.unnamed_vgprs(need, limit).or_else(|| self.dead_vgprs(need, limit))
    }

    fn free_vgprs(&mut self, need: Vgprs) -> Option<Vgpr> {
        let limits = self.limits();
        self.vgprs_below(need, limits.allocated).or_else(|| self.vgprs_below(need, limits.free))
    }

    fn costly_vgprs(&mut self, need: Vgprs) -> Option<Vgpr> {
        self.vgprs_below(need, self.limits().launchable)
    }

    fn take_vgprs(&mut self, first: Vgpr, count: u8, is_idle: bool) -> Vgpr {
        if !is_idle && !std::mem::replace(&mut self.borrowed.vectors_are_idle, true) {
            self.emit(asm::s_wait_loadcnt_dscnt(0));
            self.emit(asm::s_wait_xcnt(0));
        }
        self.borrowed.vectors.extend((0..count.into()).map(|index| first + index));
        let demand = Demand { vgprs: first.0 + u16::from(count), sgprs: 0 };
        self.plan.scratch =
            self.plan.scratch.max(ScratchUse { demand, vgprs: self.borrowed.vectors.len() as u16 });
        first
    }

    /// Takes the block with the fewest live registers, and moves those to scattered free VGPRs or,
    /// lane by lane, to SGPRs. If there is too little room for that, nothing is taken.
    fn park_vgprs(&mut self, need: Vgprs) -> Option<Vgpr> {
        let live = self.live_vgprs(need);
        let members = |first: Vgpr| (0..need.count.into()).map(move |index| first + index);
        let live_members = |first| members(first).filter(|&register| live.contains(register));
        let first = self
            .blocks(need, self.limits().allocated, &VgprSet::EMPTY)
            .min_by_key(|&first| live_members(first).count())?;

        let before =
            (self.plan.edits.position(), self.plan.scratch, self.borrowed.clone(), self.vector.clone());
        self.take_vgprs(first, need.count, false);
        if live_members(first).try_for_each(|register| self.park_vgpr(register, need.all_lanes)).is_none() {
            self.plan.edits.take_from(before.0);
            (_, self.plan.scratch, self.borrowed, self.vector) = before;
            return None;
        }
        Some(first)
    }

    fn park_vgpr(&mut self, register: Vgpr, all_lanes: bool) -> Option<()> {
        if let Some(home) = self.free_vgprs(Vgprs { all_lanes, ..Vgprs::active(1) }) {
            self.copy(home, register, all_lanes).ok()?;
            self.borrowed.parked.push(Parked::Vector { register, home, all_lanes });
            return Some(());
        }
        let mut homes = [Sreg::NULL; LANES as usize];
        for (home, lane) in homes.iter_mut().zip(0u32..) {
            *home = self.free_sgprs(1)?;
            self.emit(asm::v_readlane_b32(*home, register, lane));
        }
        self.borrowed.parked.push(Parked::Lanes { register, homes });
        Some(())
    }

    fn copy(&mut self, to: Vgpr, from: Vgpr, all_lanes: bool) -> Result<(), Reason> {
        let copy = |site: &mut Self| {
            site.emit(asm::v_mov_b32(to, from));
            Ok(())
        };
        // Even in a guarded sequence that does not apply, a WMMA overwrites its scratch.
        if all_lanes && (self.is_guarded || !self.facts().exec_is_full(self.at)) {
            return self.with_exec(asm::s_mov_b32(Sreg::EXEC_LO, -1), copy);
        }
        copy(self)
    }

    /// Runs what `body` emits with every lane active. It must not ask for VGPRs.
    pub fn in_all_lanes(&mut self, body: impl FnOnce(&mut Self) -> Result<(), Reason>) -> Result<(), Reason> {
        if self.facts().exec_is_full(self.at) {
            body(self)
        } else if self.is_guarded {
            self.with_exec(asm::s_cselect_b32(Sreg::EXEC_LO, -1, 0), body)
        } else {
            self.with_exec(asm::s_mov_b32(Sreg::EXEC_LO, -1), body)
        }
    }

    /// EXEC as the site has it, for use as data within [`Self::in_all_lanes`].
    pub fn outer_exec(&self) -> Arg {
        self.borrowed.saved_exec.unwrap_or(Sreg::EXEC_LO.into())
    }

    fn with_exec(
        &mut self,
        write: Encoded,
        body: impl FnOnce(&mut Self) -> Result<(), Reason>,
    ) -> Result<(), Reason> {
        let saved = match self.borrowed.saved_exec {
            Some(saved) => saved,
            None => {
                let register = self.scratch_sgprs(1)?;
                self.emit(asm::s_mov_b32(register, Sreg::EXEC_LO));
                // An access that is replayed would see the new EXEC.
                self.emit(asm::s_wait_xcnt(0));
                *self.borrowed.saved_exec.insert(register.into())
            }
        };
        self.emit(write);
        body(self)?;
        self.emit(asm::s_mov_b32(Sreg::EXEC_LO, saved));
        Ok(())
    }

    /// Makes the site's own destination safe for a VALU instruction to write. An earlier DS load
    /// into it may still be in flight, since DS results arrive in order.
    pub fn wait_for_destination(&mut self) {
        self.emit(asm::s_wait_dscnt(0));
        self.emit(asm::s_wait_xcnt(0));
    }

    /// Restores what was parked, and returns the VGPRs that served as scratch.
    #[inline]
    pub(super) fn return_borrowed(&mut self) -> Result<Vec<Vgpr>, Reason> {
        // SGPRs come last, as one of them may hold the EXEC that restoring a VGPR needs.
        self.borrowed.parked.sort_by_number(|parked| u64::from(!matches!(parked, Parked::Scalar { .. })));
        while let Some(parked) = self.borrowed.parked.pop() {
            self.unpark(parked)?;
        }
        let reserved = self.borrowed.reserved;
        let fresh = Borrowed { reserved, scalars: reserved, ..Borrowed::default() };
        Ok(std::mem::replace(&mut self.borrowed, fresh).vectors)
    }

    fn unpark(&mut self, parked: Parked) -> Result<(), Reason> {
        match parked {
            Parked::Scalar { register, home, lane } => {
                self.emit(asm::v_readlane_b32(register, home, u32::from(lane)));
                self.emit((VA_SDST | SA_SDST).wait());
            }
            Parked::Vector { register, home, all_lanes } => self.copy(register, home, all_lanes)?,
            Parked::Lanes { register, homes } => {
                homes
                    .into_iter()
                    .zip(0u32..)
                    .for_each(|(home, lane)| self.emit(asm::v_writelane_b32(register, home, lane)));
            }
        }
        Ok(())
    }
}
