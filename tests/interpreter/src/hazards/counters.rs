//! Dependencies that are resolved by waiting on a counter.

use std::collections::VecDeque;

use super::{Register, Unit, Usage, vgprs};
use crate::Hazard;
use crate::wave::Wave;

/// Something that a wait instruction names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Counter {
    Load,
    Store,
    Ds,
    /// Scalar memory, which returns out of order.
    Km,
    Async,
    /// Memory instructions that may yet be replayed.
    X,
    /// Memory instructions that have not read their VGPRs.
    VmVsrc,
    /// VALU instructions that have not written their VGPRs.
    VaVdst,
}

use Counter::*;

const COUNTERS: usize = Counter::ALL.len();
/// Issue stalls rather than let a counter pass this.
const MOST_IN_FLIGHT: usize = 63;

impl Counter {
    pub const ALL: [Counter; 8] = [Load, Store, Ds, Km, Async, X, VmVsrc, VaVdst];
}

/// Operations are numbered from 1 on each counter, and complete in that order.
#[derive(Debug)]
pub(crate) struct Counters {
    issued: [u32; COUNTERS],
    done: [u32; COUNTERS],
    /// For each operation in flight, the numbers on [`X`] and [`VmVsrc`] that complete with it.
    implied: [VecDeque<[u32; 2]>; COUNTERS],
    /// For each register, the last operation on each counter that holds it.
    held: Vec<[u32; COUNTERS]>,
    /// For each register, the last operation on [`VaVdst`] that reads it.
    read_by_valu: Vec<u32>,
}

impl Counters {
    pub fn new(registers: usize) -> Self {
        let none = [0; COUNTERS];
        Self {
            issued: none,
            done: none,
            implied: Default::default(),
            held: vec![none; registers],
            read_by_valu: vec![0; registers],
        }
    }

    /// Waits until at most `left` operations remain.
    pub fn wait(&mut self, counter: Counter, left: u32) {
        if counter == Km && left > 0 {
            return;
        }
        self.complete(counter, self.issued[counter as usize].saturating_sub(left));
        while self.implied[counter as usize].len() > left as usize {
            let [replay, source] = self.implied[counter as usize].pop_front().unwrap();
            self.complete(X, replay);
            self.complete(VmVsrc, source);
        }
    }

    pub fn is_idle(&self, counter: Counter) -> bool {
        self.done[counter as usize] == self.issued[counter as usize]
    }

    pub fn issue(&mut self, usage: &mut Usage, wave: &Wave) {
        self.check(usage, wave);
        let counters: &[Counter] = match usage.unit {
            Unit::ScalarMemory => &[Km],
            Unit::Lds => &[Ds],
            Unit::VectorMemory(counter) => &[counter],
            Unit::Flat(counter) => &[counter, Ds],
            Unit::Flow => return self.wait(X, 0),
            unit if unit.is_valu()
                && wave.is_expert()
                && vgprs(&usage.reads).chain(vgprs(&usage.writes)).count() > 0 =>
            {
                let number = self.start(VaVdst, vgprs(&usage.writes));
                return vgprs(&usage.reads).for_each(|vgpr| self.read_by_valu[vgpr] = number);
            }
            _ => return,
        };
        let mut implied = [0; 2];
        if usage.unit != Unit::Lds && wave.mode.replays() {
            implied[0] = self.start(X, usage.reads.iter().copied());
        }
        if usage.unit != Unit::ScalarMemory && wave.is_expert() {
            implied[1] = self.start(VmVsrc, vgprs(&usage.reads));
        }
        for &counter in counters {
            self.start(counter, usage.writes.iter().copied());
            self.implied[counter as usize].push_back(implied);
            self.wait(counter, MOST_IN_FLIGHT as u32);
        }
    }

    fn check(&self, usage: &mut Usage, wave: &Wave) {
        let read = |counter| usage.reads.iter().any(|&register| self.holds(counter, register));
        let written = |counter| usage.writes.iter().any(|&register| self.holds(counter, register));
        // Loads of one kind land in order, so the later one wins without a wait.
        let ordered = match usage.unit {
            Unit::Lds => Some(Ds),
            Unit::VectorMemory(counter) => Some(counter),
            _ => None,
        };
        let loading = [Load, Ds, Km]
            .into_iter()
            .any(|on| !self.is_idle(on) && (read(on) || Some(on) != ordered && written(on)));
        let is_vmem = matches!(usage.unit, Unit::VectorMemory(_) | Unit::Flat(_));
        let replaying = !is_vmem && written(X);
        let valu_reads = |&register: &Register| self.read_by_valu[register] > self.done[VaVdst as usize];
        let racing = wave.is_expert()
            && (is_vmem || usage.unit == Unit::Lds)
            && (read(VaVdst) || written(VaVdst) || usage.writes.iter().any(valu_reads));
        let unread = wave.is_expert() && written(VmVsrc);
        usage.check(Hazard::LoadInFlight, loading);
        usage.check(Hazard::SourceInReplay, replaying);
        usage.check(Hazard::ValuInFlight, racing);
        usage.check(Hazard::SourceNotRead, unread);
    }

    fn holds(&self, counter: Counter, register: Register) -> bool {
        self.held[register][counter as usize] > self.done[counter as usize]
    }

    fn start(&mut self, counter: Counter, registers: impl Iterator<Item = Register>) -> u32 {
        self.issued[counter as usize] += 1;
        let number = self.issued[counter as usize];
        registers.for_each(|register| self.held[register][counter as usize] = number);
        number
    }

    fn complete(&mut self, counter: Counter, number: u32) {
        self.done[counter as usize] = self.done[counter as usize].max(number);
    }
}
