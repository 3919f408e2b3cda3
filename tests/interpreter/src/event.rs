//! What a run of the original leaves for another run to match.

use crate::machine::Machine;
use crate::memory::comparable;
use crate::noise::{mix, noise};
use crate::wave::{Wave, lanes_of};
use crate::{LANES, Launch};

/// An instruction that a rewrite must keep.
#[derive(Debug)]
pub(crate) struct Event {
    pub address: u64,
    pub digest: u64,
    /// Instructions since the event before.
    pub gap: usize,
    /// What those wrote.
    pub outputs: Vec<Output>,
    /// The decision that a pilot forced on a branch.
    pub forced: Option<bool>,
}

impl Event {
    /// Interferes with a machine that has just executed this instruction, in the same way in every run.
    pub fn steer(&self, machine: &mut Machine, launch: &Launch) {
        if let (Some(branch), Some(taken)) = (machine.step.branch, self.forced) {
            machine.wave.pc = branch.destination(taken);
        }
        if !launch.revives {
            return;
        }
        if machine.wave.exec() == 0 {
            machine.wave.set_exec(u32::MAX);
        }
        let written: Vec<_> =
            machine.written_vgprs().chain(self.outputs.iter().map(|output| output.vgpr)).collect();
        for vgpr in written {
            for (lane, value) in machine.wave.vgprs[vgpr].iter_mut().enumerate() {
                if *value == 0 || !f32::from_bits(*value).is_finite() {
                    *value = noise(self.digest, (vgpr * LANES + lane) as u64);
                }
            }
        }
    }
}

/// A VGPR as an instruction that may be replaced left it.
#[derive(Debug)]
pub(crate) struct Output {
    pub address: u64,
    pub vgpr: usize,
    lanes: u32,
    digest: u64,
}

impl Output {
    pub fn of_last_step<'a>(machine: &'a Machine) -> impl Iterator<Item = Self> + 'a {
        let (address, lanes) = (machine.step.address, machine.wave.exec());
        machine.written_vgprs().map(move |vgpr| Self {
            address,
            vgpr,
            lanes,
            digest: digest(&machine.wave, vgpr, lanes),
        })
    }

    pub fn is_in(&self, wave: &Wave) -> bool {
        self.vgpr < wave.vgprs.len() && digest(wave, self.vgpr, self.lanes) == self.digest
    }
}

fn digest(wave: &Wave, vgpr: usize, lanes: u32) -> u64 {
    lanes_of(lanes).fold(0, |digest, lane| mix(digest, comparable(wave.vgprs[vgpr][lane]).into()))
}
