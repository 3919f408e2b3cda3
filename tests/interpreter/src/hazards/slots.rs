//! Dependencies on WMMAs and transcendentals, which run beside the VALU.

use super::{Matrix, Register, Unit, Usage, vgprs};
use crate::wave::Wave;
use crate::{Hazard, Stepping};

/// Until when a register is in use, on some clock.
#[derive(Debug, Clone, Copy, Default)]
struct Busy {
    result: u32,
    source: u32,
}

#[derive(Debug, Clone, Copy, Default)]
struct Stamps {
    /// In VALU slots.
    matrix: Busy,
    /// In VALU slots.
    transcendental: Busy,
    /// In drains.
    narrow: Busy,
    /// The first register and the length of the D that `narrow` speaks of.
    narrow_d: (Register, usize),
}

#[derive(Debug)]
pub(crate) struct Slots {
    stepping: Stepping,
    /// VALU slots so far. It starts at 1, so that a stamp of 0 is past for every consumer.
    now: u32,
    /// `va_vdst(0)` waits so far.
    drains: u32,
    stamps: Vec<Stamps>,
}

impl Slots {
    pub fn new(stepping: Stepping, registers: usize) -> Self {
        Self { stepping, now: 1, drains: 0, stamps: vec![Stamps::default(); registers] }
    }

    /// Waits for every VALU result. That takes time, but fills no slot.
    pub fn drain(&mut self) {
        self.drains += 1;
    }

    pub fn issue(&mut self, usage: &mut Usage, wave: &Wave) {
        if self.stepping == Stepping::A0 && wave.is_expert() {
            self.check_drained(usage);
        }
        // With no lane active, an instruction that writes nothing may be skipped.
        if !usage.unit.is_valu() || usage.unit != Unit::Nop && usage.writes.is_empty() && wave.exec() == 0 {
            return;
        }
        if let Unit::Matrix(matrix) = usage.unit {
            let inputs = &usage.reads[..matrix.accumulator];
            let early = vgprs(inputs).any(|vgpr| self.stamps[vgpr].matrix.result + 1 > self.now);
            usage.check(Hazard::MatrixDistance, early);
        } else {
            let early = self.collides(&usage.reads, &usage.writes, self.now, |stamps| stamps.matrix);
            usage.check(Hazard::MatrixDistance, early);
        }
        if usage.unit != Unit::Transcendental {
            let early = self.collides(&usage.reads, &usage.writes, self.now, |stamps| stamps.transcendental);
            usage.check(Hazard::TranscendentalDistance, early);
        }

        self.now += 1;
        match usage.unit {
            Unit::Transcendental => self.occupy(usage, self.now + 1, |stamps| &mut stamps.transcendental),
            Unit::Matrix(matrix) => self.start_matrix(matrix, usage, wave),
            _ => {}
        }
    }

    fn start_matrix(&mut self, matrix: Matrix, usage: &mut Usage, wave: &Wave) {
        usage.check(Hazard::MatrixPartialExec, wave.exec() != u32::MAX);
        // With no lane active nothing could fill the slots, and the result is undefined anyway.
        if matrix.slots > 0 && wave.exec() != 0 {
            self.occupy(usage, self.now + matrix.slots, |stamps| &mut stamps.matrix);
        }
        if matrix.narrow && wave.is_expert() {
            self.occupy(usage, self.drains + 1, |stamps| &mut stamps.narrow);
            usage.writes.iter().for_each(|&vgpr| self.stamps[vgpr].narrow_d = tuple(&usage.writes));
        }
    }

    /// WMMAs that accumulate are interlocked; every other use needs the drain.
    fn check_drained(&self, usage: &mut Usage) {
        let early = match usage.unit {
            Unit::Matrix(matrix) => {
                let clashes = |&vgpr: &Register| {
                    let Stamps { narrow, narrow_d, .. } = self.stamps[vgpr];
                    narrow.source > self.drains
                        || narrow.result > self.drains && narrow_d != tuple(&usage.writes)
                };
                self.collides(&usage.reads[..matrix.accumulator], &[], self.drains, |stamps| stamps.narrow)
                    || usage.writes.iter().any(clashes)
            }
            _ => self.collides(&usage.reads, &usage.writes, self.drains, |stamps| stamps.narrow),
        };
        usage.check(Hazard::MatrixNotDrained, early);
    }

    fn collides(&self, reads: &[Register], writes: &[Register], now: u32, busy: fn(&Stamps) -> Busy) -> bool {
        let busy = |vgpr: Register| busy(&self.stamps[vgpr]);
        vgprs(reads).any(|vgpr| busy(vgpr).result > now)
            || vgprs(writes).any(|vgpr| busy(vgpr).result.max(busy(vgpr).source) > now)
    }

    fn occupy(&mut self, usage: &Usage, until: u32, busy: fn(&mut Stamps) -> &mut Busy) {
        for vgpr in vgprs(&usage.reads).filter(|vgpr| !usage.writes.contains(vgpr)) {
            let source = &mut busy(&mut self.stamps[vgpr]).source;
            *source = until.max(*source);
        }
        for vgpr in vgprs(&usage.writes) {
            let result = &mut busy(&mut self.stamps[vgpr]).result;
            *result = until.max(*result);
        }
    }
}

fn tuple(registers: &[Register]) -> (Register, usize) {
    (registers.first().copied().unwrap_or(0), registers.len())
}
