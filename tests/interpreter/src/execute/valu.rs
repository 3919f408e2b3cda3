//! The fields of a VALU operation, whatever its format, and access to its operands.

use hotswap_tool::isa::{Op, op};

use super::registers::{Type, VGPR, Wide};
use crate::instruction::{Encoding, Instruction};
use crate::machine::Machine;
use crate::wave::{Bank, LANES, VCC, mask_of};

const LITERAL: u32 = 255;
const DPP8: u32 = 233;
const DPP8_FETCH_INACTIVE: u32 = 234;
const DPP16: u32 = 250;

/// One operation; a dual instruction has two.
#[derive(Clone, Copy)]
pub(super) struct Valu<'a> {
    pub inst: &'a Instruction,
    pub op: Op,
    pub result: u32,
    pub sources: [(u32, Bank); 3],
    /// Where a carry goes, or a comparison in a short format.
    pub carry: u32,
    /// One bit for each source.
    pub neg: u32,
    pub abs: u32,
    /// The high half, for each source and then the result.
    pub op_sel: u32,
    pub omod: u32,
    pub clamp: bool,
    /// The lanes that are written.
    pub lanes: u32,
    dpp: Option<Dpp>,
}

/// Where each lane's first source comes from.
#[derive(Clone, Copy)]
struct Dpp([Option<u8>; LANES]);

impl<'a> Valu<'a> {
    /// An operation in any format but the dual ones.
    pub fn single(inst: &'a Instruction, exec: u32) -> Self {
        let mut valu = if matches!(inst.encoding, Encoding::Vop3 | Encoding::Vop3p) {
            let codes = [32, 41, 50].map(|low| inst.field(low + 8, low));
            Self {
                carry: inst.field(14, 8),
                neg: inst.field(63, 61),
                abs: inst.field(10, 8),
                op_sel: inst.field(14, 11),
                omod: inst.field(60, 59),
                clamp: inst.bit(15),
                ..Self::plain(inst, inst.op, inst.field(7, 0), codes, exec)
            }
        } else {
            let codes = [inst.field(8, 0), VGPR + inst.field(16, 9), VCC as u32];
            Self::plain(inst, inst.op, inst.field(24, 17), codes, exec)
        };
        if let DPP8 | DPP8_FETCH_INACTIVE | DPP16 = valu.sources[0].0 {
            valu.swizzle(exec);
        }
        valu
    }

    /// The two operations of a dual instruction, if both have exact semantics.
    pub fn dual(inst: &'a Instruction, exec: u32) -> Option<[Self; 2]> {
        let byte = |low| inst.field(low + 7, low);
        let first_sources = [inst.field(8, 0), inst.field(40, 32)];
        let half = |index: usize| {
            if inst.encoding == Encoding::Vopd {
                let op = dual_op([inst.field(25, 22), inst.field(21, 17)][index])?;
                let result = [byte(56), inst.field(55, 49) << 1 | !byte(56) & 1][index];
                let codes = [first_sources[index], VGPR + byte([9, 41][index]), VCC as u32];
                return Some(Self::plain(inst, op, result, codes, exec));
            }
            let op = dual_op([inst.field(23, 18), inst.field(17, 12)][index])?;
            let [second, third, result] = [[48, 56, 64], [72, 80, 88]][index].map(byte);
            let third_code = match op {
                op::V_CNDMASK_B32 => third,
                op::V_BITOP3_B32 => 128,
                _ => VGPR + third,
            };
            let plain =
                Self::plain(inst, op, result, [first_sources[index], VGPR + second, third_code], exec);
            Some(match op {
                op::V_BITOP3_B32 => Self { neg: third & 7, abs: third >> 3 & 7, omod: third >> 6, ..plain },
                _ => Self { neg: [inst.field(43, 41), inst.field(46, 44)][index], ..plain },
            })
        };
        Some([half(0)?, half(1)?])
    }

    fn plain(inst: &'a Instruction, op: Op, result: u32, codes: [u32; 3], lanes: u32) -> Self {
        let [first, second, third] = [0, 1, 2].map(|index| (codes[index], Bank::SOURCES[index]));
        let sources = match op {
            op::V_FMAC_F32 => [first, second, (VGPR + result, Bank::Dst)],
            op::V_FMAAK_F32 => [first, second, (LITERAL, Bank::Src2)],
            op::V_FMAMK_F32 => [first, (LITERAL, Bank::Src1), (second.0, Bank::Src2)],
            _ => [first, second, third],
        };
        let (carry, dpp) = (VCC as u32, None);
        Self {
            inst,
            op,
            result,
            sources,
            carry,
            neg: 0,
            abs: 0,
            op_sel: 0,
            omod: 0,
            clamp: false,
            lanes,
            dpp,
        }
    }

    /// Whether the format has four bytes, in which bit 7 of a 16-bit VGPR's number selects its half.
    pub fn is_short(&self) -> bool {
        matches!(self.inst.encoding, Encoding::Vop1 | Encoding::Vop2 | Encoding::Vopc)
    }

    /// The VGPR field and the shift of operand `index`, where 3 is the result.
    fn half(&self, index: usize, field: u32, kind: Type) -> (u32, u32) {
        match kind {
            Type::B16 if self.is_short() => (field & 0x7F, (field >> 7 & 1) * 16),
            Type::B16 => (field, (self.op_sel >> index & 1) * 16),
            _ => (field, 0),
        }
    }

    fn swizzle(&mut self, exec: u32) {
        let (kind, word) = (self.sources[0].0, self.inst.trailer() as usize);
        let from = |lane: usize| {
            if kind == DPP16 {
                dpp16(word >> 8 & 0x1FF, lane)
            } else {
                Some(lane & !7 | word >> (8 + lane % 8 * 3) & 7)
            }
        };
        let fetches_inactive = if kind == DPP16 { word >> 18 & 1 != 0 } else { kind == DPP8_FETCH_INACTIVE };
        let is_valid = |&from: &usize| fetches_inactive || exec >> from & 1 != 0;
        let from = std::array::from_fn(|lane| from(lane).filter(is_valid).map(|from| from as u8));
        if kind == DPP16 {
            let is_enabled = |lane: usize| word >> (28 + lane / 16) & word >> (24 + lane / 4 % 4) & 1 != 0;
            self.lanes &= mask_of(|lane| is_enabled(lane) && (from[lane].is_some() || word >> 19 & 1 != 0));
            if self.is_short() {
                let two_bits = |first: usize| (word >> first & 1 | word >> (first + 1) & 2) as u32;
                (self.neg, self.abs) = (two_bits(20), two_bits(21));
            }
        }
        (self.sources[0].0, self.dpp) = (VGPR + (word & 0xFF) as u32, Some(Dpp(from)));
    }
}

/// The lane that `lane` reads, if it lies within the row.
fn dpp16(control: usize, lane: usize) -> Option<usize> {
    let (own, amount) = (lane % 16, control % 16);
    let from = match control {
        0x000..=0x0FF => own & !3 | control >> (own % 4 * 2) & 3,
        0x101..=0x10F => own + amount,
        0x111..=0x11F => own.wrapping_sub(amount),
        0x121..=0x12F => (own + 16 - amount) % 16,
        0x140 => own ^ 15,
        0x141 => own ^ 7,
        0x150..=0x15F => amount,
        _ => own ^ amount,
    };
    (from < 16).then(|| lane - own + from)
}

fn dual_op(code: u32) -> Option<Op> {
    Some(match code {
        0 => op::V_FMAC_F32,
        1 => op::V_FMAAK_F32,
        2 => op::V_FMAMK_F32,
        3 => op::V_MUL_F32,
        4 => op::V_ADD_F32,
        5 => op::V_SUB_F32,
        6 => op::V_SUBREV_F32,
        8 => op::V_MOV_B32,
        9 => op::V_CNDMASK_B32,
        10 => op::V_MAX_NUM_F32,
        11 => op::V_MIN_NUM_F32,
        16 => op::V_ADD_NC_U32,
        17 => op::V_LSHLREV_B32,
        18 => op::V_BITOP3_B32,
        19 => op::V_FMA_F32,
        20 => op::V_SUB_NC_U32,
        21 => op::V_LSHRREV_B32,
        22 => op::V_ASHRREV_I32,
        23 => op::V_MAX_I32,
        24 => op::V_MIN_I32,
        _ => return None,
    })
}

impl Machine<'_> {
    /// Source `index` in the lanes that are written.
    pub(super) fn source(&mut self, valu: &Valu, index: usize, kind: Type) -> Wide {
        let (code, bank) = valu.sources[index];
        if code < VGPR {
            let shift = if valu.is_short() { 0 } else { valu.half(index, code, kind).1 };
            return [self.scalar(valu.inst, code, kind) >> shift & kind.mask(); LANES];
        }
        let (field, shift) = valu.half(index, code, kind);
        let values = match valu.dpp.filter(|_| index == 0) {
            None => self.wide(bank, field, kind, valu.lanes),
            Some(Dpp(from)) => {
                let is_read =
                    |own| (0..LANES).any(|lane| valu.lanes >> lane & 1 != 0 && from[lane] == Some(own as u8));
                let values = self.wide(bank, field, kind, mask_of(is_read));
                from.map(|lane| lane.map_or(0, |lane| values[lane as usize]))
            }
        };
        values.map(|value| value >> shift & kind.mask())
    }

    /// The same with `abs` and `neg` applied.
    pub(super) fn modified(&mut self, valu: &Valu, index: usize, kind: Type) -> Wide {
        let sign = |modifier: u32| u64::from(modifier >> index & 1) << kind.mask().ilog2();
        self.source(valu, index, kind).map(|value| value & !sign(valu.abs) ^ sign(valu.neg))
    }

    pub(super) fn set_result(&mut self, valu: &Valu, kind: Type, values: &Wide) {
        let (field, shift) = valu.half(3, valu.result, kind);
        let first = self.wave.mode.vgpr(Bank::Dst, field);
        for dword in 0..kind.dwords() {
            let value = |lane: usize| (values[lane] >> (32 * dword) << shift) as u32;
            self.set_vgpr_bits(first + dword, valu.lanes, (kind.mask() << shift) as u32, value);
        }
    }
}
