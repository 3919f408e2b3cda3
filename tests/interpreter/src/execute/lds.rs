//! LDS instructions.

use std::array::from_fn;

use hotswap_tool::isa::{Op, op};

use super::registers::{Type, Wide};
use super::transfer::Piece::{self, *};
use crate::hazards::Unit;
use crate::instruction::Instruction;
use crate::machine::Machine;
use crate::wave::{Bank, LANES, M0, lanes_of};
use crate::{End, LDS};

#[derive(Clone, Copy)]
enum Action {
    Load,
    Store,
    /// Replaces memory by a function of it and the data, and may return what was there.
    Atomic(fn(u32, u32) -> u32, bool),
}

const EXCHANGE: Action = Action::Atomic(|_, data| data, true);

#[derive(Clone, Copy)]
enum Addressing {
    Single,
    /// Two offsets, each in units of this many pieces.
    Double(u64),
    /// M0 plus the lane's index.
    ByLane,
}

fn operation(op: Op) -> Option<(Action, Piece, Addressing)> {
    use Action::*;
    use Addressing::*;
    Some(match op {
        op::DS_LOAD_U8 => (Load, Bytes(1), Single),
        op::DS_LOAD_I8 => (Load, Signed(1), Single),
        op::DS_LOAD_U16 => (Load, Bytes(2), Single),
        op::DS_LOAD_I16 => (Load, Signed(2), Single),
        op::DS_LOAD_U16_D16 => (Load, Low(2), Single),
        op::DS_LOAD_U16_D16_HI => (Load, High(2), Single),
        op::DS_LOAD_B32 => (Load, Bytes(4), Single),
        op::DS_LOAD_B64 => (Load, Bytes(8), Single),
        op::DS_LOAD_B96 => (Load, Bytes(12), Single),
        op::DS_LOAD_B128 => (Load, Bytes(16), Single),
        op::DS_LOAD_2ADDR_B32 => (Load, Bytes(4), Double(1)),
        op::DS_LOAD_2ADDR_B64 => (Load, Bytes(8), Double(1)),
        op::DS_LOAD_2ADDR_STRIDE64_B32 => (Load, Bytes(4), Double(64)),
        op::DS_LOAD_2ADDR_STRIDE64_B64 => (Load, Bytes(8), Double(64)),
        op::DS_LOAD_ADDTID_B32 => (Load, Bytes(4), ByLane),
        op::DS_STORE_B8 => (Store, Bytes(1), Single),
        op::DS_STORE_B16 => (Store, Bytes(2), Single),
        op::DS_STORE_B8_D16_HI => (Store, High(1), Single),
        op::DS_STORE_B16_D16_HI => (Store, High(2), Single),
        op::DS_STORE_B32 => (Store, Bytes(4), Single),
        op::DS_STORE_B64 => (Store, Bytes(8), Single),
        op::DS_STORE_B96 => (Store, Bytes(12), Single),
        op::DS_STORE_B128 => (Store, Bytes(16), Single),
        op::DS_STORE_2ADDR_B32 => (Store, Bytes(4), Double(1)),
        op::DS_STORE_2ADDR_B64 => (Store, Bytes(8), Double(1)),
        op::DS_STORE_2ADDR_STRIDE64_B32 => (Store, Bytes(4), Double(64)),
        op::DS_STORE_2ADDR_STRIDE64_B64 => (Store, Bytes(8), Double(64)),
        op::DS_STORE_ADDTID_B32 => (Store, Bytes(4), ByLane),
        op::DS_STOREXCHG_RTN_B32 => (EXCHANGE, Bytes(4), Single),
        op::DS_STOREXCHG_RTN_B64 => (EXCHANGE, Bytes(8), Single),
        op::DS_STOREXCHG_2ADDR_RTN_B32 => (EXCHANGE, Bytes(4), Double(1)),
        op::DS_STOREXCHG_2ADDR_RTN_B64 => (EXCHANGE, Bytes(8), Double(1)),
        op::DS_STOREXCHG_2ADDR_STRIDE64_RTN_B32 => (EXCHANGE, Bytes(4), Double(64)),
        op::DS_STOREXCHG_2ADDR_STRIDE64_RTN_B64 => (EXCHANGE, Bytes(8), Double(64)),
        op::DS_ADD_U32 => (Atomic(u32::wrapping_add, false), Bytes(4), Single),
        op::DS_ADD_RTN_U32 => (Atomic(u32::wrapping_add, true), Bytes(4), Single),
        _ => return None,
    })
}

/// The flat address of an LDS address, whose sums wrap at 32 bits.
pub(super) fn flat(address: u64) -> u64 {
    LDS + u64::from(address as u32)
}

impl Machine<'_> {
    pub(crate) fn lds(&mut self, inst: &Instruction) -> Result<(), End> {
        self.usage.unit = Unit::Lds;
        let (exec, result) = (self.exec(), inst.field(63, 56));
        if inst.op == op::DS_BPERMUTE_B32 {
            let from = &self.addresses(inst, Bytes(4), Addressing::Single)[0];
            let data = self.tuple(Bank::Src1, inst.field(47, 40), 1, exec)[0];
            self.deliver(result, Bytes(4), &[from.map(|address| data[address as usize / 4 % LANES])]);
            return Ok(());
        }
        let Some((action, piece, addressing)) = operation(inst.op) else { return self.opaque(inst) };

        // Every source is read before any result is written.
        let addresses = self.addresses(inst, piece, addressing);
        let mut found = Vec::new();
        for (addresses, (bank, low)) in addresses.iter().zip([(Bank::Src1, 40), (Bank::Src2, 48)]) {
            let dwords = if matches!(action, Action::Load) { 0 } else { piece.dwords() };
            let data = self.tuple(bank, inst.field(low + 7, low), dwords, exec);
            match action {
                Action::Load => found.extend(self.fetch(addresses, piece)),
                Action::Store => self.put(addresses, piece, &data),
                Action::Atomic(combine, returns) => {
                    if returns
                        && lanes_of(exec).any(|lane| !addresses[lane].is_multiple_of(piece.bytes().into()))
                    {
                        return Err(End::MisalignedAtomic);
                    }
                    found.extend(self.update(addresses, &data, combine).into_iter().filter(|_| returns));
                }
            }
        }
        self.deliver(result, piece, &found);
        Ok(())
    }

    /// Each lane's address, for each half of the instruction.
    fn addresses(&mut self, inst: &Instruction, piece: Piece, addressing: Addressing) -> Vec<Wide> {
        let size = u64::from(piece.bytes());
        let bases = match addressing {
            Addressing::ByLane => {
                let base = self.sgpr(M0) & if self.misbehaves(true) { 0xFFFF } else { 0xF_FFFF };
                from_fn(|lane| u64::from(base) + size * lane as u64)
            }
            _ => self.wide(Bank::Src0, inst.field(39, 32), Type::B32, self.wave.exec()),
        };
        let Addressing::Double(stride) = addressing else {
            return vec![bases.map(|base| flat(base + u64::from(inst.field(15, 0))))];
        };
        // What A0 does with a misaligned address is not published; here it drops the low bits.
        let kept = if self.misbehaves(true) { !(size - 1) } else { u64::MAX };
        let half = |index: u32| bases.map(|base| flat((base & kept) + u64::from(index) * size * stride));
        vec![half(inst.field(7, 0)), half(inst.field(15, 8))]
    }
}
