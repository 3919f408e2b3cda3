//! Instructions without exact semantics write a hash of their opcode and inputs to their outputs.
//!
//! That is no use for checking a result, but two runs still agree only if the inputs do. The hash is
//! of the whole wave's inputs, and that of a load also covers every store before it.

use hotswap_tool::isa::{Banks, Class, Operand, ScalarSet, Slot, Sreg, Value, op};

use super::registers::Type;
use crate::End;
use crate::hazards::Unit;
use crate::instruction::Instruction;
use crate::machine::Machine;
use crate::noise::{mix, noise};
use crate::wave::{EXEC, LANES, M0, SCALARS};

pub(super) fn writes_vgprs(inst: &Instruction) -> bool {
    inst.decoded
        .operands()
        .any(|operand| operand.access.writes() && matches!(operand.value, Value::Vgpr { .. }))
}

impl Machine<'_> {
    pub(super) fn opaque(&mut self, inst: &Instruction) -> Result<(), End> {
        let class = inst.op.class();
        match inst.op {
            op::UNKNOWN => return Err(End::IllegalInstruction),
            op::S_GET_BARRIER_STATE | op::S_SENDMSG_RTN_B32 | op::S_SENDMSG_RTN_B64 => {
                self.usage.unit = Unit::ScalarMemory
            }
            _ => {}
        }
        let written = if class == Class::Wmma { u32::MAX } else { self.wave.exec() };
        self.read_operands(
            inst,
            if inst.decoded.is_cross_lane() && written != 0 { u32::MAX } else { written },
        );

        // An indexed move could touch any register; it is taken to touch those it names.
        let mut implied =
            if inst.op.is_indexed() { Default::default() } else { inst.decoded.scalar_effects() };
        implied.reads |= ScalarSet::range(Sreg(M0 as u8), inst.op.is_indexed().into());
        for operand in inst.decoded.operands() {
            if let Value::Scalar(first) = operand.value {
                let named = ScalarSet::range(first, operand.dwords);
                (implied.reads, implied.writes) = (implied.reads - named, implied.writes - named);
            }
        }
        for register in implied.reads.iter() {
            let _observed =
                if register == Sreg::SCC { self.scc().into() } else { self.sgpr(register.0.into()) };
        }

        let mut hash = mix(mix(self.step.digest, inst.op.index() as u64), inst.trailer());
        if matches!(class, Class::Smem | Class::Ds | Class::Vmem) {
            hash = mix(hash, self.memory.effects());
            if inst.decoded.operand(Slot::Data).is_some()
                || inst.decoded.operands().any(|operand| operand.access.writes() && operand.access.reads())
            {
                self.memory.record(hash);
            }
        }
        self.write_operands(inst, hash, written);
        for register in implied.writes.iter() {
            let value = noise(hash, register.0.into());
            match register {
                Sreg::SCC => self.wave.scc = value & 1 != 0,
                Sreg::EXEC_LO => self.set_sgpr(EXEC, value & written),
                _ => self.set_sgpr(register.0.into(), value),
            }
        }
        Ok(())
    }

    fn read_operands(&mut self, inst: &Instruction, lanes: u32) {
        let mut operands: Vec<_> = inst.decoded.operands().filter(|operand| operand.access.reads()).collect();
        // A sparse WMMA accumulates in its result, a dense one in its third source; either is read last.
        let accumulator = if operands.first().is_some_and(|first| first.slot == Slot::Dst) {
            Slot::Dst
        } else {
            Slot::Src2
        };
        operands.sort_by_key(|operand| operand.slot == accumulator);
        for operand in operands {
            if let (Unit::Matrix(matrix), true) = (&mut self.usage.unit, operand.slot == accumulator) {
                matrix.accumulator = self.usage.reads.len();
            }
            for register in self.registers(&operand) {
                match register.checked_sub(SCALARS) {
                    Some(number) => _ = self.vgpr(number, lanes),
                    None => _ = self.sgpr(register),
                }
            }
            if let Value::Special(code) = operand.value {
                self.scalar(inst, code.into(), if operand.dwords == 2 { Type::U64 } else { Type::B32 });
            }
        }
    }

    fn write_operands(&mut self, inst: &Instruction, hash: u64, lanes: u32) {
        for operand in inst.decoded.operands().filter(|operand| operand.access.writes()) {
            let mask = if operand.slot == Slot::Sdst { lanes } else { u32::MAX };
            for register in self.registers(&operand) {
                let value = |lane| noise(hash, (register * LANES + lane) as u64);
                match register.checked_sub(SCALARS) {
                    Some(number) => self.set_vgpr(number, lanes, value),
                    None => self.set_sgpr(register, value(0) & mask),
                }
            }
        }
    }

    /// The registers that an operand names, numbered as in a usage.
    fn registers(&self, operand: &Operand) -> std::ops::Range<usize> {
        let count = usize::from(operand.dwords);
        match (operand.vgpr(Banks::from_mode(self.wave.mode.0)), operand.value) {
            (Some(first), _) => SCALARS + usize::from(first.0)..SCALARS + usize::from(first.0) + count,
            (_, Value::Scalar(first)) => first.0.into()..SCALARS.min(usize::from(first.0) + count),
            _ => 0..0,
        }
    }
}
