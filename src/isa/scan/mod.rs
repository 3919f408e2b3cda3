//! The pass over all code that finds instruction starts and the few instructions of interest.
//!
//! Where an instruction starts depends on the one before, and a branch on its format would often be mispredicted.
//! So long code is taken a chunk at a time, in three steps:
//!
//! 1. Vector code finds the length that an instruction starting at each word would have.
//! 2. A walk follows those lengths, one load each, and meanwhile looks the opcodes up in the filter.
//! 3. The few instructions that need it are decoded.

mod chunk;
mod filter;

use chunk::{BLOCK, CHUNK, Chunk};
pub use filter::Filter;

use super::sets::ones;
use super::{DecodeError, Inst};

/// Up to this many words, decoding each instruction is quicker than measuring a chunk.
const SHORT: usize = 32;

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
    hit: impl FnMut(u32, Inst),
) -> Result<usize, (u32, DecodeError)> {
    let mut scanner = Scanner { code, filter, starts, hit };
    // An instruction that starts in the last three words may be cut short, which only decoding notices.
    let safe = stop.min(code.len().saturating_sub(12)) / 4;
    let mut word = 0;
    while word + SHORT < safe {
        word = scanner.chunk(word, safe)?;
    }
    while 4 * word < stop {
        let length = scanner.visit(word)?;
        scanner.starts[word / BLOCK] |= 1 << (word % BLOCK);
        word += length;
    }
    Ok(4 * word)
}

/// Its methods count in words.
struct Scanner<'a, F> {
    code: &'a [u8],
    filter: &'a Filter,
    starts: &'a mut [u64],
    hit: F,
}

impl<F: FnMut(u32, Inst)> Scanner<'_, F> {
    /// Decodes an instruction, reports it if it is selected, and returns its length.
    #[inline(always)]
    fn visit(&mut self, word: usize) -> Result<usize, (u32, DecodeError)> {
        let offset = 4 * word as u32;
        let code = &self.code[4 * word..];
        let inst = Inst::decode_unchecked(code);
        inst.check(code).map_err(|error| (offset, error))?;
        if self.filter.selects(&inst) {
            (self.hit)(offset, inst);
        }
        Ok(inst.size() as usize / 4)
    }

    /// Scans from `first` to `stop` or to the end of a chunk, and returns where the next instruction starts.
    fn chunk(&mut self, first: usize, stop: usize) -> Result<usize, (u32, DecodeError)> {
        let base = first - first % BLOCK;
        let mut spare = None;
        let chunk = Chunk::measure(&self.code[4 * base..], &mut spare);
        let (mut word, stop) = (first - base, (stop - base).min(CHUNK));
        while word < stop {
            let block = word - word % BLOCK;
            let mut walk = chunk.walk(word, stop.min(block + BLOCK), self.filter);
            for bit in ones(walk.to_decode) {
                let (at, before) = (block + bit, (1 << bit) - 1);
                let length = self.visit(base + at).inspect_err(|_| {
                    self.starts[(base + block) / BLOCK] |= walk.starts & before;
                })?;
                if at + length != chunk.next(at) {
                    // The walk took a field that the opcode ignores for a literal. Resume it behind this instruction.
                    (walk.starts, walk.end) = (walk.starts & (before | 1 << bit), at + length);
                    break;
                }
            }
            self.starts[(base + block) / BLOCK] |= walk.starts;
            word = walk.end;
        }
        Ok(base + word)
    }
}
