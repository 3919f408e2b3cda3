//! Branches, waits, barriers and the hardware registers.

use hotswap_tool::isa::op;

use super::registers::Type;
use crate::hazards::{Counter, Unit};
use crate::instruction::{Encoding, Instruction};
use crate::machine::{Branch, Machine};
use crate::noise::{mix, noise};
use crate::wave::{Mode, VCC};
use crate::{End, Hazard, LOAD_BASE, Stepping};

const MODE: u32 = 1;
const SCHED_MODE: u32 = 26;
/// Holds the cluster id, and 0 outside a cluster.
const IB_STS2: u32 = 28;
const CLUSTER_BARRIER: i32 = -3;

impl Machine<'_> {
    /// Executes an instruction of a scalar ALU or control format.
    pub(crate) fn control(&mut self, inst: &Instruction) -> Result<(), End> {
        let follows_mode_write = self.after_mode_write.take() == Some(self.step.address);
        let (immediate, source, result) = (inst.field(15, 0), inst.field(7, 0), inst.field(22, 16));
        let (next, target) = (self.wave.pc, self.wave.pc.wrapping_add_signed(4 * inst.signed(15, 0)));
        self.usage.unit = if inst.encoding == Encoding::Sopp { Unit::Sequencer } else { Unit::Salu };
        match inst.op {
            op::S_ENDPGM | op::S_ENDPGM_SAVED => return Err(End::Finished),
            op::S_TRAP => return Err(End::Trap),
            op::S_CODE_END => return Err(End::IllegalInstruction),

            op::S_BRANCH => self.jump(target),
            op::S_CBRANCH_SCC0 | op::S_CBRANCH_SCC1 => {
                let taken = self.scc() == (inst.op == op::S_CBRANCH_SCC1);
                self.branch(Branch { taken, target, next });
            }
            op::S_CBRANCH_VCCZ | op::S_CBRANCH_VCCNZ => {
                let taken = (self.sgpr(VCC) == 0) == (inst.op == op::S_CBRANCH_VCCZ);
                self.branch(Branch { taken, target, next });
            }
            op::S_CBRANCH_EXECZ | op::S_CBRANCH_EXECNZ => {
                let taken = (self.exec() == 0) == (inst.op == op::S_CBRANCH_EXECZ);
                self.branch(Branch { taken, target, next });
            }
            op::S_GET_PC_I64 => {
                self.step.replaceable = true;
                self.set_scalar(result, Type::U64, LOAD_BASE + next);
            }
            op::S_SET_PC_I64 | op::S_SWAP_PC_I64 | op::S_CALL_I64 => {
                let target = match inst.op {
                    op::S_CALL_I64 => target,
                    _ => self.scalar(inst, source, Type::U64).wrapping_sub(LOAD_BASE),
                };
                if inst.op != op::S_SET_PC_I64 {
                    self.set_scalar(result, Type::U64, LOAD_BASE + next);
                }
                self.jump(target);
            }
            op::S_ADD_PC_I64 => {
                self.fail_on_a0(true, End::AddPc)?;
                let distance = self.scalar(inst, source, Type::I64);
                self.jump(next.wrapping_add(distance));
            }

            op::S_SET_VGPR_MSB if follows_mode_write => self.usage.check(Hazard::BankSwitchLost, true),
            op::S_SET_VGPR_MSB => {
                self.usage.check(Hazard::BanksInReplay, !self.hazards.counters.is_idle(Counter::X));
                self.wave.mode.set_banks(immediate as u8);
            }
            op::S_ROUND_MODE => self.wave.mode.replace(0x0F, immediate),
            op::S_DENORM_MODE => self.wave.mode.replace(0xF0, immediate << 4),
            op::S_GETREG_B32 => self.get_register(inst),
            op::S_SETREG_IMM32_B32 => self.set_register(inst, inst.trailer() as u32),
            op::S_SETREG_B32 => {
                let value = self.sgpr(result as usize);
                self.set_register(inst, value);
            }

            // A lone wave passes every barrier at once, and is the first to arrive.
            op::S_BARRIER_SIGNAL | op::S_BARRIER_SIGNAL_ISFIRST => {
                let id = self.scalar(inst, source, Type::B32) as i32;
                self.signal(0, id as u32);
                if inst.op == op::S_BARRIER_SIGNAL_ISFIRST {
                    self.wave.scc = !self.misbehaves(id == CLUSTER_BARRIER);
                }
            }
            op::S_BARRIER_WAIT | op::S_SENDMSG => self.signal(inst.field(31, 16), immediate),
            op::S_MONITOR_SLEEP => self.fail_on_a0(inst.bit(15), End::EndlessSleep)?,
            op::S_CLAUSE => self.hazards.start_clause(inst.field(5, 0) + 1),
            _ if inst.encoding == Encoding::Sopp => self.wait(inst),
            _ => return self.scalar_alu(inst),
        }
        Ok(())
    }

    fn jump(&mut self, target: u64) {
        (self.usage.unit, self.step.replaceable, self.wave.pc) = (Unit::Flow, true, target);
    }

    fn branch(&mut self, branch: Branch) {
        (self.usage.unit, self.step.branch) = (Unit::Flow, Some(branch));
        self.wave.pc = branch.destination(branch.taken);
    }

    fn signal(&mut self, kind: u32, id: u32) {
        self.usage.unit = Unit::Flow;
        self.memory.record(mix(kind.into(), id.into()));
    }

    /// Executes a wait. The other hints do nothing.
    fn wait(&mut self, inst: &Instruction) {
        use Counter::*;
        let (low, high) = (inst.field(5, 0), inst.field(13, 8));
        let (va_vdst, vm_vsrc) = (inst.field(15, 12), inst.field(4, 2));
        let waits: &[(Counter, u32)] = match inst.op {
            op::S_WAIT_LOADCNT => &[(Load, low)],
            op::S_WAIT_STORECNT => &[(Store, low)],
            op::S_WAIT_DSCNT => &[(Ds, low)],
            op::S_WAIT_KMCNT => &[(Km, low)],
            op::S_WAIT_ASYNCCNT => &[(Async, low)],
            op::S_WAIT_XCNT => &[(X, low)],
            op::S_WAIT_LOADCNT_DSCNT => &[(Load, high), (Ds, low)],
            op::S_WAIT_STORECNT_DSCNT => &[(Store, high), (Ds, low)],
            op::S_WAIT_IDLE => &Counter::ALL.map(|counter| (counter, 0)),
            op::S_WAIT_ALU => &[(VaVdst, va_vdst), (VmVsrc, vm_vsrc)],
            _ => &[],
        };
        // A field of all ones waits for nothing.
        for &(counter, left) in waits.iter().filter(|wait| ![(VaVdst, 15), (VmVsrc, 7)].contains(wait)) {
            self.hazards.counters.wait(counter, left);
            if (counter, left) == (VaVdst, 0) {
                self.hazards.slots.drain();
            }
        }
    }

    fn get_register(&mut self, inst: &Instruction) {
        let (id, offset, mask) = hardware_field(inst);
        let value = match id {
            MODE => self.wave.mode.0,
            SCHED_MODE => self.wave.scheduling,
            IB_STS2 => 0,
            _ => noise(0, id.into()),
        };
        self.set_sgpr(inst.field(22, 16) as usize, (value & mask) >> offset);
    }

    fn set_register(&mut self, inst: &Instruction, value: u32) {
        let (id, offset, mask) = hardware_field(inst);
        match id {
            MODE => {
                self.usage.check(
                    Hazard::ModeWriteUnordered,
                    self.stepping == Stepping::A0 && self.hazards.nops < 2,
                );
                self.wave.mode.replace(mask, value << offset);
                // Whatever field is named, the banks come from the unshifted source.
                self.wave.mode.replace(Mode::BANKS, value);
                self.after_mode_write = Some(self.wave.pc);
            }
            SCHED_MODE => self.wave.scheduling = self.wave.scheduling & !mask | value << offset & mask,
            _ => {}
        }
    }
}

/// The register that `s_getreg` or `s_setreg` names, and the offset and mask of the field in it.
fn hardware_field(inst: &Instruction) -> (u32, u32, u32) {
    let offset = inst.field(10, 6);
    (inst.field(5, 0), offset, u32::MAX >> (31 - inst.field(15, 11)) << offset)
}
