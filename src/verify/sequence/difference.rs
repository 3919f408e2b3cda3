//! Whether later code could tell what a sequence has done from what the original does.

use std::fmt;

use super::{Goal, Sequence};
use crate::isa::{Sreg, Vgpr, VgprSet, op};
use crate::verify::carried::Carried;
use crate::verify::in_flight::InFlight;
use crate::verify::triggers::MULTICAST_MASK;
use crate::verify::wave::{INITIAL_EXEC, Lanes, Wave};

impl Sequence<'_, '_> {
    /// What the code after the site could tell `wave` from the goal by. `free` registers may hold
    /// anything, and what is `carried` is not looked at.
    pub(super) fn difference(
        &self,
        wave: &Wave,
        goal: &Goal,
        in_flight: &InFlight,
        free: &VgprSet,
        carried: &Carried,
    ) -> Option<Difference> {
        let expected = &goal.wave;
        let unequal =
            expected.vectors.iter().filter(|(register, values)| wave.written(*register) != Some(values));
        for &(register, ref values) in unequal {
            if self.lanes_differ(&wave.vector(register), values, || true, || self.is_live(register, false)) {
                return Some(Difference::Result(Register::Vector(register)));
            }
        }
        if let Some(&(register, _)) = expected.scalars.iter().find(|entry| wave.scalar(entry.0) != entry.1) {
            return Some(Difference::Result(Register::Scalar(register)));
        }
        let banks = carried.other_banks().unwrap_or(expected.banks());
        if wave.mode != expected.mode_with(banks) || in_flight.saved_modes > 0 {
            return Some(Difference::Mode);
        }
        let is_saved = |register| carried.masks.iter().any(|saved| saved.mask == register);
        let scalars =
            wave.scalars.iter().filter(|entry| expected.scalar(entry.0) != entry.1 && !is_saved(entry.0));
        if let Some(&(register, _)) =
            scalars.into_iter().find(|&&(register, value)| self.shows(register, value, wave))
        {
            return Some(Difference::Overwritten(Register::Scalar(register)));
        }
        let others = wave
            .vectors
            .iter()
            .filter(|entry| expected.written(entry.0).is_none() && !free.contains(entry.0));
        for &(register, ref values) in others {
            let (active, inactive) = (|| self.is_live(register, true), || self.is_live(register, false));
            if self.lanes_differ(values, &Wave::initial_vector(register), active, inactive) {
                return Some(Difference::Overwritten(Register::Vector(register)));
            }
        }
        None
    }

    fn lanes_differ(
        &self,
        actual: &Lanes,
        expected: &Lanes,
        active_matter: impl Fn() -> bool,
        inactive_matter: impl Fn() -> bool,
    ) -> bool {
        if actual == expected {
            return false;
        }
        let differing =
            (0..32).fold(0, |mask, lane| mask | u32::from(actual[lane] != expected[lane]) << lane);
        differing & INITIAL_EXEC != 0 && active_matter()
            || differing & !INITIAL_EXEC != 0
                && if self.facts.exec_is_full(self.site) {
                    // Then there are no inactive lanes, but a single lane can still be overwritten.
                    differing & !INITIAL_EXEC != !INITIAL_EXEC && active_matter()
                } else {
                    active_matter() || inactive_matter()
                }
    }

    fn is_live(&self, register: Vgpr, in_active_lanes: bool) -> bool {
        if !self.facts.named_vgprs().all.contains(register) && !self.facts.function.shares_waves() {
            return false;
        }
        let live = self.live_vgprs.get_or_init(|| match self.replaced {
            Some(_) => self.facts.live_vgprs_after(self.site).into(),
            None => self.facts.live_vgprs(self.site).into(),
        });
        if in_active_lanes { &live.active_lanes } else { &live.inactive_lanes }.contains(register)
            && (!self.facts.function.shares_waves() || self.program.shared_vgprs().contains(register))
    }

    /// Whether later code can see that `register` now holds `value`.
    pub(super) fn shows(&self, register: Sreg, value: u32, wave: &Wave) -> bool {
        let live = self.live_scalars.get_or_init(|| match self.replaced {
            Some(_) => self.facts.live_scalars_after(self.site),
            None => self.facts.live_scalars(self.site),
        });
        let is_cleared_mask = self.replaced.is_some_and(|inst| inst.op() == op::TENSOR_LOAD_TO_LDS)
            && value == wave.initial_scalar(register) & !MULTICAST_MASK;
        if is_cleared_mask { live.low_halves } else { live.registers }.contains(register)
            && (!self.facts.function.shares_waves() || self.program.shared_scalars().contains(register))
    }
}

#[derive(Clone, Copy)]
pub(super) enum Register {
    Scalar(Sreg),
    Vector(Vgpr),
}

/// Why a run has not reached its goal.
#[derive(Clone, Copy)]
pub(super) enum Difference {
    Result(Register),
    Mode,
    Overwritten(Register),
}

impl Difference {
    /// How far a run has come that has only this left to do.
    pub fn stage(self) -> u8 {
        match self {
            Self::Result(_) => 0,
            Self::Mode => 1,
            Self::Overwritten(_) => 2,
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (register, problem) = match *self {
            Self::Result(register) => (register, "does not get the original's result"),
            Self::Mode => return f.write_str("the VGPR banks or float modes are not put back"),
            Self::Overwritten(register) => (register, "is overwritten while its value is still needed"),
        };
        match register {
            Register::Scalar(Sreg::SCC) => write!(f, "SCC {problem}"),
            Register::Scalar(Sreg::M0) => write!(f, "M0 {problem}"),
            Register::Scalar(Sreg::VCC_LO | Sreg::VCC_HI) => write!(f, "VCC {problem}"),
            Register::Scalar(Sreg::EXEC_LO | Sreg::EXEC_HI) => write!(f, "EXEC {problem}"),
            Register::Scalar(Sreg(number)) => write!(f, "s{number} {problem}"),
            Register::Vector(Vgpr(number)) => write!(f, "v{number} {problem}"),
        }
    }
}
