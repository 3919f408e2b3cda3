//! The waits that a sequence needs under expert scheduling, where the hardware no longer tracks
//! VGPRs between VALU and memory instructions.

use super::waits::{Counters, VA_VDST, VM_VSRC};
use crate::isa::{Banks, Class, Inst, Vgpr, VgprSet};

/// What one sequence has in flight.
#[derive(Clone, Default)]
pub(super) struct InFlight {
    has_valu: bool,
    /// Whether memory instructions from before the site are known to have read their sources.
    earlier_reads_done: bool,
    memory_reads: VgprSet,
    /// What the replaced instruction wrote. The code around it already waits for that.
    results: VgprSet,
}

fn registers(inst: &Inst, banks: Banks, written: bool) -> impl Iterator<Item = (Vgpr, u8)> {
    let operands =
        inst.operands().filter(move |o| if written { o.access.writes() } else { o.access.reads() });
    operands.filter_map(move |operand| Some((operand.vgpr(banks)?, operand.dwords)))
}

impl InFlight {
    pub fn new(replaced: &Inst, banks: Banks) -> Self {
        let mut results = VgprSet::EMPTY;
        registers(replaced, banks, true).for_each(|(first, count)| results.insert(first, count));
        Self { results, ..Self::default() }
    }

    /// The wait that must come before `inst`, which is then counted as issued.
    pub fn issue(&mut self, inst: &Inst, banks: Banks) -> Option<Counters> {
        let class = inst.op().class();
        let (mut overwrites_source, mut writes_scratch, mut writes_any) = (false, false, false);
        for (first, count) in registers(inst, banks, true) {
            overwrites_source |= self.memory_reads.intersects_range(first, count);
            writes_scratch |= !self.results.contains(first);
            writes_any = true;
        }
        let sources = (overwrites_source || writes_scratch && !self.earlier_reads_done).then_some(VM_VSRC);
        if sources.is_some() {
            (self.memory_reads, self.earlier_reads_done) = (VgprSet::EMPTY, true);
        }
        match class {
            Class::Ds | Class::Vmem => {
                registers(inst, banks, false)
                    .for_each(|(first, count)| self.memory_reads.insert(first, count));
                both(sources, std::mem::take(&mut self.has_valu).then_some(VA_VDST))
            }
            _ => {
                // A WMMA in place of a WMMA is covered by the waits that the old one had.
                self.has_valu |= writes_any && (class != Class::Wmma || writes_scratch);
                sources
            }
        }
    }

    /// The wait that ends the sequence: the code after it knows nothing of its work or its `scratch`.
    pub fn finish(&self, scratch: impl Iterator<Item = Vgpr>) -> Option<Counters> {
        let reads_scratch = scratch.into_iter().any(|register| self.memory_reads.contains(register));
        both(self.has_valu.then_some(VA_VDST), reads_scratch.then_some(VM_VSRC))
    }
}

fn both(a: Option<Counters>, b: Option<Counters>) -> Option<Counters> {
    a.into_iter().chain(b).reduce(|a, b| a | b)
}
