//! The pass over all code that finds instruction starts and the few instructions of interest.

use super::row::each;
use super::{DecodeError, Inst, Op};

/// Which instructions [`scan`] reports.
pub struct Filter {
    ops: [bool; Op::COUNT],
}

impl Filter {
    /// Selects `ops`, and any instruction that [names the flat scratch base](Inst::names_flat_scratch_base).
    pub const fn new(ops: &[Op]) -> Self {
        let mut filter = Self { ops: [false; Op::COUNT] };
        each!((_index, op) in ops => { filter.ops[op.index()] = true });
        filter
    }

    /// Whether `inst` is selected.
    #[inline]
    pub fn selects(&self, inst: &Inst) -> bool {
        self.ops[inst.op().index()] || inst.names_flat_scratch_base()
    }
}

/// Steps over the instructions that start below the byte offset `stop`, and returns the offset where the last ends.
///
/// Sets a bit of `starts` for each, one bit standing for one word, and calls `hit` with the byte offset of each
/// that `filter` selects. An error comes with the offset of the instruction at fault.
///
/// # Panics
/// If `starts` is shorter than `stop.div_ceil(256)`.
pub fn scan(
    code: &[u8],
    stop: usize,
    filter: &Filter,
    starts: &mut [u64],
    mut hit: impl FnMut(u32, Inst),
) -> Result<usize, (u32, DecodeError)> {
    let mut offset = 0;
    while offset < stop {
        let inst = Inst::decode(&code[offset..]).map_err(|error| (offset as u32, error))?;
        starts[offset / 256] |= 1 << (offset / 4 % 64);
        if filter.selects(&inst) {
            hit(offset as u32, inst);
        }
        offset += inst.size() as usize;
    }
    Ok(offset)
}
