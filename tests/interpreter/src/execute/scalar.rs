//! The scalar ALU and scalar loads.

use hotswap_tool::isa::{Op, op};

use super::registers::Type::{self, *};
use crate::End;
use crate::hazards::Unit;
use crate::instruction::{Encoding, Instruction};
use crate::machine::Machine;
use crate::wave::EXEC;

/// What an operation does with SCC.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scc {
    Kept,
    NonZero,
    /// Set if the result, computed without bounds, fits no `u32`.
    Carry,
    /// The same for an `i32`.
    Overflow,
}

/// The result's type, the sources' types, and the function of the sources.
type Operation = (Type, &'static [Type], Scc, fn(u64, u64) -> u64);

fn signed(value: u64) -> i64 {
    (value as i32).into()
}

/// Bit field `offset`, `width` of `value`, sign-extended from its top bit.
pub(super) fn signed_field(value: i64, offset: u64, width: u64) -> u64 {
    let spare = 64 - width.min(64) as u32;
    (value >> offset).unbounded_shl(spare).unbounded_shr(spare) as u64
}

/// The index of the lowest set bit, or -1.
pub(super) fn first_one(value: u32) -> u64 {
    if value == 0 { u64::MAX } else { value.trailing_zeros().into() }
}

fn operation(op: Op) -> Option<Operation> {
    use Scc::*;
    const ONE: &[Type] = &[B32];
    const TWO: &[Type] = &[B32, B32];
    const WIDE: &[Type] = &[U64, U64];
    Some(match op {
        op::S_MOV_B32 | op::S_MOVK_I32 => (B32, ONE, Kept, |a, _| a),
        op::S_MOV_B64 => (U64, &[U64], Kept, |a, _| a),
        op::S_ADD_CO_U32 | op::S_ADD_CO_CI_U32 => (B32, TWO, Carry, |a, b| a + b),
        op::S_SUB_CO_U32 | op::S_SUB_CO_CI_U32 => (B32, TWO, Carry, u64::wrapping_sub),
        op::S_ADD_CO_I32 | op::S_ADDK_CO_I32 => (B32, TWO, Overflow, |a, b| (signed(a) + signed(b)) as u64),
        op::S_SUB_CO_I32 => (B32, TWO, Overflow, |a, b| (signed(a) - signed(b)) as u64),
        op::S_ADD_NC_U64 => (U64, WIDE, Kept, u64::wrapping_add),
        op::S_SUB_NC_U64 => (U64, WIDE, Kept, u64::wrapping_sub),
        op::S_MUL_I32 | op::S_MULK_I32 => (B32, TWO, Kept, |a, b| a * b),
        op::S_MUL_HI_U32 => (B32, TWO, Kept, |a, b| (a * b) >> 32),
        op::S_MUL_HI_I32 => (B32, TWO, Kept, |a, b| ((signed(a) * signed(b)) >> 32) as u64),
        op::S_MUL_U64 => (U64, WIDE, Kept, u64::wrapping_mul),
        op::S_LSHL1_ADD_U32 => (B32, TWO, Carry, |a, b| (a << 1) + b),
        op::S_LSHL2_ADD_U32 => (B32, TWO, Carry, |a, b| (a << 2) + b),
        op::S_LSHL3_ADD_U32 => (B32, TWO, Carry, |a, b| (a << 3) + b),
        op::S_LSHL4_ADD_U32 => (B32, TWO, Carry, |a, b| (a << 4) + b),
        op::S_ABS_I32 => (B32, ONE, NonZero, |a, _| signed(a).unsigned_abs()),
        op::S_NOT_B32 => (B32, ONE, NonZero, |a, _| !a),
        op::S_NOT_B64 => (U64, &[U64], NonZero, |a, _| !a),
        op::S_AND_B32 | op::S_AND_SAVEEXEC_B32 => (B32, TWO, NonZero, |a, b| a & b),
        op::S_OR_B32 | op::S_OR_SAVEEXEC_B32 => (B32, TWO, NonZero, |a, b| a | b),
        op::S_XOR_B32 | op::S_XOR_SAVEEXEC_B32 => (B32, TWO, NonZero, |a, b| a ^ b),
        op::S_AND_NOT1_B32 | op::S_AND_NOT1_SAVEEXEC_B32 => (B32, TWO, NonZero, |a, b| a & !b),
        op::S_OR_NOT1_B32 | op::S_OR_NOT1_SAVEEXEC_B32 => (B32, TWO, NonZero, |a, b| a | !b),
        op::S_NAND_B32 => (B32, TWO, NonZero, |a, b| !(a & b)),
        op::S_NOR_B32 => (B32, TWO, NonZero, |a, b| !(a | b)),
        op::S_XNOR_B32 => (B32, TWO, NonZero, |a, b| !(a ^ b)),
        op::S_AND_B64 => (U64, WIDE, NonZero, |a, b| a & b),
        op::S_OR_B64 => (U64, WIDE, NonZero, |a, b| a | b),
        op::S_XOR_B64 => (U64, WIDE, NonZero, |a, b| a ^ b),
        op::S_LSHL_B32 => (B32, TWO, NonZero, |a, b| a << (b % 32)),
        op::S_LSHR_B32 => (B32, TWO, NonZero, |a, b| a >> (b % 32)),
        op::S_ASHR_I32 => (B32, TWO, NonZero, |a, b| (signed(a) >> (b % 32)) as u64),
        op::S_LSHL_B64 => (U64, &[U64, B32], NonZero, |a, b| a << (b % 64)),
        op::S_LSHR_B64 => (U64, &[U64, B32], NonZero, |a, b| a >> (b % 64)),
        op::S_ASHR_I64 => (U64, &[I64, B32], NonZero, |a, b| (a as i64 >> (b % 64)) as u64),
        op::S_BFE_U32 => {
            (B32, TWO, NonZero, |a, b| a >> (b % 32) & !u64::MAX.unbounded_shl(b as u32 >> 16 & 0x7F))
        }
        op::S_BFE_I32 => (B32, TWO, NonZero, |a, b| signed_field(signed(a), b % 32, b >> 16 & 0x7F)),
        op::S_BFM_B32 => (B32, TWO, Kept, |a, b| ((1 << (a % 32)) - 1) << (b % 32)),
        op::S_BITSET0_B32 => (B32, TWO, Kept, |bit, old| old & !(1 << (bit % 32))),
        op::S_BITSET1_B32 => (B32, TWO, Kept, |bit, old| old | 1 << (bit % 32)),
        op::S_BREV_B32 => (B32, ONE, Kept, |a, _| (a as u32).reverse_bits().into()),
        op::S_BCNT1_I32_B32 => (B32, ONE, NonZero, |a, _| a.count_ones().into()),
        op::S_CTZ_I32_B32 => (B32, ONE, Kept, |a, _| first_one(a as u32)),
        op::S_CLZ_I32_U32 => (B32, ONE, Kept, |a, _| first_one((a as u32).reverse_bits())),
        op::S_SEXT_I32_I8 => (B32, ONE, Kept, |a, _| a as i8 as u64),
        op::S_SEXT_I32_I16 => (B32, ONE, Kept, |a, _| a as i16 as u64),
        op::S_PACK_LL_B32_B16 => (B32, TWO, Kept, |a, b| b << 16 | a & 0xFFFF),
        op::S_PACK_LH_B32_B16 => (B32, TWO, Kept, |a, b| b & 0xFFFF_0000 | a & 0xFFFF),
        op::S_PACK_HL_B32_B16 => (B32, TWO, Kept, |a, b| b << 16 | a >> 16),
        op::S_PACK_HH_B32_B16 => (B32, TWO, Kept, |a, b| b & 0xFFFF_0000 | a >> 16),
        _ => return None,
    })
}

/// The sources' type, and a relation between them.
type Condition = (Type, fn(u64, u64) -> bool);

/// The condition of a comparison, or under which a minimum or maximum is its first source.
fn condition(op: Op) -> Option<Condition> {
    Some(match op {
        op::S_CMP_EQ_I32 | op::S_CMP_EQ_U32 => (B32, |a, b| a == b),
        op::S_CMP_LG_I32 | op::S_CMP_LG_U32 => (B32, |a, b| a != b),
        op::S_CMP_EQ_U64 => (U64, |a, b| a == b),
        op::S_CMP_LG_U64 => (U64, |a, b| a != b),
        op::S_CMP_GT_I32 => (B32, |a, b| signed(a) > signed(b)),
        op::S_CMP_GE_I32 | op::S_MAX_I32 => (B32, |a, b| signed(a) >= signed(b)),
        op::S_CMP_LT_I32 | op::S_MIN_I32 => (B32, |a, b| signed(a) < signed(b)),
        op::S_CMP_LE_I32 => (B32, |a, b| signed(a) <= signed(b)),
        op::S_CMP_GT_U32 => (B32, |a, b| a > b),
        op::S_CMP_GE_U32 | op::S_MAX_U32 => (B32, |a, b| a >= b),
        op::S_CMP_LT_U32 | op::S_MIN_U32 => (B32, |a, b| a < b),
        op::S_CMP_LE_U32 => (B32, |a, b| a <= b),
        op::S_BITCMP0_B32 => (B32, |a, b| a >> (b % 32) & 1 == 0),
        op::S_BITCMP1_B32 => (B32, |a, b| a >> (b % 32) & 1 == 1),
        _ => return None,
    })
}

impl Machine<'_> {
    pub(super) fn scalar_alu(&mut self, inst: &Instruction) -> Result<(), End> {
        let (codes, result) = ([inst.field(7, 0), inst.field(15, 8)], inst.field(22, 16));
        if let Some(operation) = operation(inst.op) {
            self.compute(inst, operation);
        } else if let Some((kind, holds)) = condition(inst.op) {
            let [a, b] = codes.map(|code| self.scalar(inst, code, kind));
            self.wave.scc = holds(a, b);
            if inst.encoding == Encoding::Sop2 {
                self.set_scalar(result, kind, if self.wave.scc { a } else { b });
            }
        } else if let op::S_CSELECT_B32 | op::S_CSELECT_B64 | op::S_CMOV_B32 | op::S_CMOV_B64 = inst.op {
            let kind = if matches!(inst.op, op::S_CSELECT_B32 | op::S_CMOV_B32) { B32 } else { U64 };
            let otherwise = if inst.encoding == Encoding::Sop2 { codes[1] } else { result };
            let chosen = if self.scc() { codes[0] } else { otherwise };
            let value = self.scalar(inst, chosen, kind);
            self.set_scalar(result, kind, value);
        } else {
            return self.opaque(inst);
        }
        Ok(())
    }

    fn compute(&mut self, inst: &Instruction, (kind, sources, scc, function): Operation) {
        let result = inst.field(22, 16);
        let sets_bit = matches!(inst.op, op::S_BITSET0_B32 | op::S_BITSET1_B32);
        let saves_exec = inst.encoding == Encoding::Sop1 && sources.len() == 2 && !sets_bit;
        let a = match inst.encoding {
            Encoding::Sopk => (inst.signed(15, 0) as u32).into(),
            _ => self.scalar(inst, inst.field(7, 0), sources[0]),
        };
        let second = match inst.encoding {
            Encoding::Sop2 => inst.field(15, 8),
            _ if saves_exec => EXEC as u32,
            _ => result,
        };
        let b = sources.get(1).map_or(0, |&kind| self.scalar(inst, second, kind));
        let carry = matches!(inst.op, op::S_ADD_CO_CI_U32 | op::S_SUB_CO_CI_U32) && self.scc();
        let value = function(a, b + u64::from(carry));
        self.wave.scc = match scc {
            Scc::Kept => self.wave.scc,
            Scc::NonZero => value & kind.mask() != 0,
            Scc::Carry => value >> 32 != 0,
            Scc::Overflow => signed(value) != value as i64,
        };
        if saves_exec {
            self.set_sgpr(EXEC, value as u32);
        }
        self.set_scalar(result, kind, if saves_exec { b } else { value });
    }

    pub(crate) fn scalar_memory(&mut self, inst: &Instruction) -> Result<(), End> {
        self.usage.unit = Unit::ScalarMemory;
        let (bytes, extend): (u64, fn(u32) -> u32) = match inst.op {
            op::S_LOAD_U8 => (1, |word| word & 0xFF),
            op::S_LOAD_I8 => (1, |word| word as i8 as u32),
            op::S_LOAD_U16 => (2, |word| word & 0xFFFF),
            op::S_LOAD_I16 => (2, |word| word as i16 as u32),
            op::S_LOAD_B32 => (4, |word| word),
            op::S_LOAD_B64 => (8, |word| word),
            op::S_LOAD_B96 => (12, |word| word),
            op::S_LOAD_B128 => (16, |word| word),
            op::S_LOAD_B256 => (32, |word| word),
            op::S_LOAD_B512 => (64, |word| word),
            op::S_PREFETCH_INST | op::S_PREFETCH_INST_PC_REL | op::S_PREFETCH_DATA_PC_REL => {
                self.usage.unit = Unit::Sequencer;
                return Ok(());
            }
            _ => return self.opaque(inst),
        };
        let base = self.scalar(inst, 2 * inst.field(5, 0), U64);
        let offset = self.scalar(inst, inst.field(63, 57), B32) * if inst.bit(56) { bytes } else { 1 };
        let parts = [base, inst.signed(55, 32) as u64, offset].map(|part| part & !(bytes.min(4) - 1));
        let address = parts.into_iter().fold(0, u64::wrapping_add);
        for dword in 0..bytes.div_ceil(4) {
            let word = extend(self.memory.load(address.wrapping_add(4 * dword)));
            self.set_sgpr(inst.field(12, 6) as usize + dword as usize, word);
        }
        Ok(())
    }
}
