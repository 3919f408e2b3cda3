//! Moves between lanes and between registers.

use hotswap_tool::isa::op;

use super::registers::Type;
use super::valu::Valu;
use crate::machine::Machine;
use crate::wave::{Bank, LANES, M0};

impl Machine<'_> {
    /// Executes such a move; returns whether `valu` is one.
    pub(super) fn across_lanes(&mut self, valu: &Valu) -> bool {
        let source = self.wave.mode.vgpr(Bank::Src0, valu.sources[0].0);
        let result = self.wave.mode.vgpr(Bank::Dst, valu.result);
        let mut scalar = |index: usize| self.scalar(valu.inst, valu.sources[index].0, Type::B32) as usize;
        match valu.op {
            op::V_READLANE_B32 | op::V_READFIRSTLANE_B32 => {
                let lane = if valu.op == op::V_READLANE_B32 {
                    scalar(1)
                } else {
                    valu.lanes.trailing_zeros() as usize
                };
                let value = self.vgpr(source, 1 << (lane % LANES))[lane % LANES];
                self.set_sgpr(valu.result as usize, value);
            }
            op::V_WRITELANE_B32 => {
                let (value, lane) = (scalar(0), scalar(1));
                self.set_vgpr(result, 1 << (lane % LANES), |_| value as u32);
            }
            op::V_SWAP_B32 => {
                let [from_source, from_result] = [source, result].map(|number| self.vgpr(number, valu.lanes));
                self.set_vgpr(result, valu.lanes, |lane| from_source[lane]);
                self.set_vgpr(source, valu.lanes, |lane| from_result[lane]);
            }
            op::V_MOVRELS_B32 => {
                let number = source + self.sgpr(M0) as usize;
                let values = self.vgpr(number, valu.lanes);
                self.set_vgpr(result, valu.lanes, |lane| values[lane]);
            }
            op::V_MOVRELD_B32 => {
                let (number, values) = (result + self.sgpr(M0) as usize, self.source(valu, 0, Type::B32));
                self.set_vgpr(number, valu.lanes, |lane| values[lane] as u32);
            }
            _ => return false,
        }
        true
    }
}
