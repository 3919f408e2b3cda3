//! Flat, global, scratch and cluster instructions. Buffer instructions are only timed.

use std::array::from_fn;

use hotswap_tool::isa::{Op, op};

use super::lds::flat;
use super::registers::{Type, Wide};
use super::transfer::Piece::{self, *};
use crate::hazards::{Counter, Unit};
use crate::instruction::{Encoding, Instruction};
use crate::machine::Machine;
use crate::wave::{Bank, LANES, M0, NULL};
use crate::{End, PRIVATE};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Load,
    Store,
    ToLds,
    FromLds,
    Add,
}

/// The opcodes of `cluster_load*`.
const CLUSTER: std::ops::RangeInclusive<u32> = 0x67..=0x6D;

fn operation(op: Op) -> Option<(Action, Piece)> {
    use Action::*;
    Some(match op {
        op::GLOBAL_LOAD_U8 | op::FLAT_LOAD_U8 | op::SCRATCH_LOAD_U8 => (Load, Bytes(1)),
        op::GLOBAL_LOAD_I8 | op::FLAT_LOAD_I8 | op::SCRATCH_LOAD_I8 => (Load, Signed(1)),
        op::GLOBAL_LOAD_U16 | op::FLAT_LOAD_U16 | op::SCRATCH_LOAD_U16 => (Load, Bytes(2)),
        op::GLOBAL_LOAD_I16 | op::FLAT_LOAD_I16 | op::SCRATCH_LOAD_I16 => (Load, Signed(2)),
        op::GLOBAL_LOAD_D16_U8 | op::FLAT_LOAD_D16_U8 | op::SCRATCH_LOAD_D16_U8 => (Load, Low(1)),
        op::GLOBAL_LOAD_D16_B16 | op::FLAT_LOAD_D16_B16 | op::SCRATCH_LOAD_D16_B16 => (Load, Low(2)),
        op::GLOBAL_LOAD_D16_HI_U8 | op::FLAT_LOAD_D16_HI_U8 | op::SCRATCH_LOAD_D16_HI_U8 => (Load, High(1)),
        op::GLOBAL_LOAD_D16_HI_B16 | op::FLAT_LOAD_D16_HI_B16 | op::SCRATCH_LOAD_D16_HI_B16 => {
            (Load, High(2))
        }
        op::GLOBAL_LOAD_B32 | op::FLAT_LOAD_B32 | op::SCRATCH_LOAD_B32 | op::CLUSTER_LOAD_B32 => {
            (Load, Bytes(4))
        }
        op::GLOBAL_LOAD_B64 | op::FLAT_LOAD_B64 | op::SCRATCH_LOAD_B64 | op::CLUSTER_LOAD_B64 => {
            (Load, Bytes(8))
        }
        op::GLOBAL_LOAD_B96 | op::FLAT_LOAD_B96 | op::SCRATCH_LOAD_B96 => (Load, Bytes(12)),
        op::GLOBAL_LOAD_B128 | op::FLAT_LOAD_B128 | op::SCRATCH_LOAD_B128 | op::CLUSTER_LOAD_B128 => {
            (Load, Bytes(16))
        }
        op::GLOBAL_STORE_B8 | op::FLAT_STORE_B8 | op::SCRATCH_STORE_B8 => (Store, Bytes(1)),
        op::GLOBAL_STORE_B16 | op::FLAT_STORE_B16 | op::SCRATCH_STORE_B16 => (Store, Bytes(2)),
        op::GLOBAL_STORE_D16_HI_B8 | op::FLAT_STORE_D16_HI_B8 | op::SCRATCH_STORE_D16_HI_B8 => {
            (Store, High(1))
        }
        op::GLOBAL_STORE_D16_HI_B16 | op::FLAT_STORE_D16_HI_B16 | op::SCRATCH_STORE_D16_HI_B16 => {
            (Store, High(2))
        }
        op::GLOBAL_STORE_B32 | op::FLAT_STORE_B32 | op::SCRATCH_STORE_B32 => (Store, Bytes(4)),
        op::GLOBAL_STORE_B64 | op::FLAT_STORE_B64 | op::SCRATCH_STORE_B64 => (Store, Bytes(8)),
        op::GLOBAL_STORE_B96 | op::FLAT_STORE_B96 | op::SCRATCH_STORE_B96 => (Store, Bytes(12)),
        op::GLOBAL_STORE_B128 | op::FLAT_STORE_B128 | op::SCRATCH_STORE_B128 => (Store, Bytes(16)),
        op::GLOBAL_LOAD_ASYNC_TO_LDS_B8 | op::CLUSTER_LOAD_ASYNC_TO_LDS_B8 => (ToLds, Bytes(1)),
        op::GLOBAL_LOAD_ASYNC_TO_LDS_B32 | op::CLUSTER_LOAD_ASYNC_TO_LDS_B32 => (ToLds, Bytes(4)),
        op::GLOBAL_LOAD_ASYNC_TO_LDS_B64 | op::CLUSTER_LOAD_ASYNC_TO_LDS_B64 => (ToLds, Bytes(8)),
        op::GLOBAL_LOAD_ASYNC_TO_LDS_B128 | op::CLUSTER_LOAD_ASYNC_TO_LDS_B128 => (ToLds, Bytes(16)),
        op::GLOBAL_STORE_ASYNC_FROM_LDS_B8 => (FromLds, Bytes(1)),
        op::GLOBAL_STORE_ASYNC_FROM_LDS_B32 => (FromLds, Bytes(4)),
        op::GLOBAL_STORE_ASYNC_FROM_LDS_B64 => (FromLds, Bytes(8)),
        op::GLOBAL_STORE_ASYNC_FROM_LDS_B128 => (FromLds, Bytes(16)),
        op::GLOBAL_ATOMIC_ADD_U32 | op::FLAT_ATOMIC_ADD_U32 => (Add, Bytes(4)),
        _ => return None,
    })
}

impl Machine<'_> {
    pub(crate) fn vector_memory(&mut self, inst: &Instruction) -> Result<(), End> {
        let unit = if inst.encoding == Encoding::Flat { Unit::Flat } else { Unit::VectorMemory };
        self.usage.unit = unit(Counter::Async);
        let exec = self.exec();
        match operation(inst.op) {
            Some((action, piece)) => self.transfer(inst, action, piece, exec)?,
            // It may fault on a wild address, but it is no load that a wait could name.
            None if matches!(inst.op, op::GLOBAL_PREFETCH_B8 | op::FLAT_PREFETCH_B8) => {
                self.usage.unit = Unit::Sequencer;
                return Ok(());
            }
            None => self.opaque(inst)?,
        }
        let loads = inst.op == op::GLOBAL_INV || super::opaque::writes_vgprs(inst);
        if !matches!(operation(inst.op), Some((Action::ToLds | Action::FromLds, _))) {
            self.usage.unit = unit(if loads { Counter::Load } else { Counter::Store });
        }
        Ok(())
    }

    fn transfer(&mut self, inst: &Instruction, action: Action, piece: Piece, exec: u32) -> Result<(), End> {
        if inst.encoding == Encoding::Global && CLUSTER.contains(&inst.field(21, 14)) {
            // On B0 the mask changes who else gets the data, and nothing for this wave.
            self.step.replaceable = true;
            let mask = self.sgpr(M0) & 0xFFFF;
            self.fail_on_a0(mask != 0, End::Multicast)?;
        }
        let addresses = self.flat_addresses(inst, piece, exec);
        let (result, data) = (inst.field(39, 32), inst.field(62, 55));
        let in_lds = |bases: Wide| bases.map(|base| flat(base.wrapping_add_signed(inst.signed(95, 72))));
        match action {
            Action::Load => self.deliver(result, piece, &self.fetch(&addresses, piece)),
            Action::Store => {
                let words = self.tuple(Bank::Src1, data, piece.dwords(), exec);
                self.put(&addresses, piece, &words);
            }
            Action::ToLds => {
                let to = in_lds(self.wide(Bank::Dst, result, Type::B32, exec));
                self.put(&to, piece, &self.fetch(&addresses, piece));
            }
            Action::FromLds => {
                let from = in_lds(self.wide(Bank::Src1, data, Type::B32, exec));
                self.put(&addresses, piece, &self.fetch(&from, piece));
            }
            Action::Add => {
                let words = self.tuple(Bank::Src1, data, 1, exec);
                let found = self.update(&addresses, &words, u32::wrapping_add);
                if inst.bit(52) {
                    self.deliver(result, piece, &found);
                }
            }
        }
        Ok(())
    }

    fn flat_addresses(&mut self, inst: &Instruction, piece: Piece, exec: u32) -> Wide {
        let (saddr, vaddr, offset) = (inst.field(6, 0), inst.field(71, 64), inst.signed(95, 72));
        let is_scratch = inst.encoding == Encoding::Scratch;
        if !is_scratch && saddr as usize == NULL {
            return self
                .wide(Bank::Src0, vaddr, Type::U64, exec)
                .map(|address| address.wrapping_add_signed(offset));
        }
        let base = self.scalar(inst, saddr, if is_scratch { Type::B32 } else { Type::U64 });
        let indices = if is_scratch && !inst.bit(49) {
            [0; LANES]
        } else {
            self.wide(Bank::Src0, vaddr, Type::B32, exec)
        };
        let scale = if inst.bit(48) { piece.bytes().into() } else { 1 };
        from_fn(|lane| match base.wrapping_add_signed(i64::from(indices[lane] as i32) * scale + offset) {
            private if is_scratch => PRIVATE + ((lane as u64) << 52) + u64::from(private as u32),
            address => address,
        })
    }
}
