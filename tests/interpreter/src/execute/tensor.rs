//! The tensor data mover.
//!
//! The whole descriptor, but for the multicast mask, counts as an effect that two runs must share.
//! A load also copies the start of its tile as a plain 2D one, so that LDS depends on it.

use hotswap_tool::isa::op;

use super::lds::flat;
use crate::End;
use crate::hazards::Unit;
use crate::instruction::Instruction;
use crate::machine::Machine;
use crate::noise::mix;
use crate::wave::NULL;

/// A descriptor made of noise may name gigabytes.
const MOST_BYTES: usize = 2048;

impl Machine<'_> {
    pub(crate) fn tensor(&mut self, inst: &Instruction) -> Result<(), End> {
        self.usage.unit = Unit::Tensor;
        let mut words = Vec::new();
        for (low, count) in [(64, 4), (72, 8), (80, 4), (88, 4)] {
            let first = inst.field(low + 7, low) as usize;
            words.extend(
                (first..first + count).map(|code| if first == NULL { 0 } else { self.sgpr(code).into() }),
            );
        }
        let is_load = inst.op == op::TENSOR_LOAD_TO_LDS;
        if is_load {
            self.step.replaceable = true;
            self.used_masks |= 1u128.unbounded_shl(inst.field(79, 72));
            self.fail_on_a0(words[4] & 0xFFFF != 0, End::Multicast)?;
            words[4] &= !0xFFFF;
        }
        self.memory.record(words.iter().copied().fold(is_load.into(), mix));
        if is_load {
            self.copy_tile(&words[..4], &words[4..12]);
        }
        Ok(())
    }

    fn copy_tile(&mut self, places: &[u64], shape: &[u64]) {
        let (lds, global) = (places[1], places[2] | (places[3] & 0x1FF_FFFF) << 32);
        let element = 1 << (shape[0] >> 16 & 3);
        let (row_bytes, rows) = ((shape[3] >> 16) * element, (shape[4] & 0xFFFF).max(1));
        let stride = (shape[5] | (shape[6] & 0xFFFF) << 32) * element;
        for at in (0..row_bytes * rows).take(MOST_BYTES).step_by(4) {
            let word =
                self.memory.load(global.wrapping_add((at / row_bytes).wrapping_mul(stride) + at % row_bytes));
            self.memory.store(flat(lds + at), 4, word);
        }
    }
}
