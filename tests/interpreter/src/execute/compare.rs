//! Vector comparisons, whose opcodes spell out a type and the relations that count as true.

use std::cmp::Ordering;

use super::registers::Type;
use super::valu::Valu;
use crate::instruction::Encoding;
use crate::machine::Machine;
use crate::number::{F16, F32};
use crate::wave::{EXEC, LANES, mask_of};

/// Added to the opcode of a comparison that writes EXEC.
const CMPX: u32 = 0x80;

impl Machine<'_> {
    /// Executes a comparison of integers, f16 or f32; returns whether `valu` is one.
    pub(super) fn compare(&mut self, valu: &Valu) -> bool {
        let (opcode, result) = match valu.inst.encoding {
            Encoding::Vopc => (valu.inst.field(24, 17), valu.carry),
            Encoding::Vop3 if valu.inst.field(25, 24) == 0 => (valu.inst.field(23, 16), valu.result),
            _ => return false,
        };
        let (orders, relations): ([Option<Ordering>; LANES], _) = match opcode % CMPX / 16 {
            group @ (0 | 1) => {
                let [a, b] = [0, 1].map(|index| self.numbers(valu, index, [F16, F32][group as usize]));
                (std::array::from_fn(|lane| a[lane].partial_cmp(&b[lane])), opcode % 16)
            }
            group @ 3..=5 => {
                let is_signed = opcode & 8 == 0;
                let kind =
                    [Type::B16, Type::B32, if is_signed { Type::I64 } else { Type::U64 }][group as usize - 3];
                let sign = u64::from(is_signed) << kind.mask().ilog2();
                let [a, b, _] = self.sources(valu, &[kind; 2]);
                (std::array::from_fn(|lane| Some((a[lane] ^ sign).cmp(&(b[lane] ^ sign)))), opcode % 8)
            }
            _ => return false,
        };
        // One bit each for less, equal, greater and unordered.
        let holds = |lane: usize| relations >> orders[lane].map_or(3, |order| order as i32 + 1) & 1 != 0;
        self.set_sgpr(if opcode >= CMPX { EXEC } else { result as usize }, valu.lanes & mask_of(holds));
        true
    }
}
