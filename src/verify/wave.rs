//! A wave whose registers start with values that stand for "whatever was there".
//!
//! Moves, masks and address arithmetic are computed. Any other result is a digest of the operation
//! and its inputs, so two sequences agree only if they give the same operation the same values.

use smallvec::SmallVec;

use super::triggers::names_mode;
use super::{lds, matrix};
use crate::isa::field::hwreg;
use crate::isa::{Banks, Class, Inst, Operand, ScalarSet, Slot, Sreg, Value, Vgpr, op, source};

pub type Lanes = [u32; 32];

/// Some lanes are inactive, so that writes to those show. Lanes 0 and 3, which are sampled, are
/// active, and so is the last, at which a copy made lane by lane ends.
pub const INITIAL_EXEC: u32 = 0xda5a_5a5b;
const FLAT_SCRATCH_BASE: [u32; 2] = [0x9d3a_61c0, 0x0000_7f31];
const DENORMAL_SHIFT: u32 = 4;

pub fn lanes(value: impl FnMut(usize) -> u32) -> Lanes {
    std::array::from_fn(value)
}

#[inline]
pub fn mix(digest: u32, value: u32) -> u32 {
    let product = u64::from(digest ^ 0x9e37_79b9).wrapping_mul(0xd6e8_feb8_6659_fd93) ^ u64::from(value);
    (product.wrapping_mul(0xff51_afd7_ed55_8ccd) >> 32) as u32
}

/// A memory access or a matrix product.
#[derive(Clone, Copy, PartialEq)]
pub struct Effect {
    pub digest: u32,
    /// Whether it must keep its place among the others.
    pub is_ordered: bool,
}

#[derive(Clone, Default)]
pub struct Wave {
    /// The registers that were written.
    pub scalars: SmallVec<[(Sreg, u32); 4]>,
    pub vectors: Vec<(Vgpr, Lanes)>,
    pub effects: SmallVec<[Effect; 2]>,
    pub mode: u32,
    /// Bits that M0 is known not to have.
    pub m0_zeros: u32,
}

impl Wave {
    pub fn mode_of(banks: Banks, denormals: u8) -> u32 {
        banks.mode_bits() | u32::from(denormals & 0xf) << DENORMAL_SHIFT
    }

    pub fn banks(&self) -> Banks {
        Banks::from_mode(self.mode)
    }

    /// Its MODE, were it in `banks`.
    pub fn mode_with(&self, banks: Banks) -> u32 {
        self.mode & !Banks(u8::MAX).mode_bits() | banks.mode_bits()
    }

    fn denormals(&self) -> u8 {
        (self.mode >> DENORMAL_SHIFT) as u8
    }

    pub fn initial_scalar(&self, register: Sreg) -> u32 {
        match register {
            Sreg::EXEC_LO => INITIAL_EXEC,
            // Above 16 bits and above 20, but no lane's place overflows 20.
            Sreg::M0 => 0x5a53_1230 & !self.m0_zeros,
            _ => mix(1, register.0.into()) | 0x0001_0001,
        }
    }

    fn initial_lane(register: Vgpr) -> u32 {
        let mixed = mix(2, register.0.into());
        // So far neighbours differ by a constant, which a sum would not tell apart.
        (mixed ^ mixed >> 15).wrapping_mul(0x2c1b_3c6d)
    }

    pub fn initial_vector(register: Vgpr) -> Lanes {
        let first = Self::initial_lane(register);
        lanes(|lane| first ^ (lane as u32).wrapping_mul(0x0101_0101))
    }

    pub fn scalar(&self, register: Sreg) -> u32 {
        let written = self.scalars.iter().find(|entry| entry.0 == register);
        written.map_or_else(|| self.initial_scalar(register), |entry| entry.1)
    }

    pub fn exec(&self) -> u32 {
        self.scalar(Sreg::EXEC_LO)
    }

    pub fn written(&self, register: Vgpr) -> Option<&Lanes> {
        self.vectors.iter().find(|entry| entry.0 == register).map(|entry| &entry.1)
    }

    pub fn vector(&self, register: Vgpr) -> Lanes {
        self.written(register).copied().unwrap_or_else(|| Self::initial_vector(register))
    }

    pub fn set_scalar(&mut self, register: Sreg, value: u32) {
        match self.scalars.iter_mut().find(|entry| entry.0 == register) {
            Some(entry) => entry.1 = value,
            None => self.scalars.push((register, value)),
        }
    }

    pub fn set_vector(&mut self, register: Vgpr, mask: u32, values: Lanes) {
        let mut new = values;
        if mask != u32::MAX {
            let old = self.vector(register);
            new = lanes(|lane| if mask & 1 << lane != 0 { values[lane] } else { old[lane] });
        }
        match self.vectors.iter_mut().find(|entry| entry.0 == register) {
            Some(entry) => entry.1 = new,
            None => {
                // Room for the result of the largest product.
                self.vectors.reserve(if self.vectors.is_empty() { 16 } else { 1 });
                self.vectors.push((register, new));
            }
        }
    }

    /// Adds `count` registers from `first` to a digest, by their first lanes.
    pub fn digest(&self, digest: u32, first: Vgpr, count: u16) -> u32 {
        // In a weighted sum, the few registers that were written can be put right afterwards.
        let weight = |index: u16| u32::from(index).wrapping_mul(0x9e37_79ba).wrapping_add(1);
        let initial = |index: u16| Self::initial_lane(first + index);
        let mut sum =
            (0..count).fold(0u32, |sum, index| sum.wrapping_add(initial(index).wrapping_mul(weight(index))));
        for (register, values) in &self.vectors {
            let index = register.0.wrapping_sub(first.0);
            if index < count {
                sum = sum.wrapping_add(values[0].wrapping_sub(initial(index)).wrapping_mul(weight(index)));
            }
        }
        mix(digest, sum)
    }

    pub fn operand_digest(&self, digest: u32, operand: &Operand) -> u32 {
        match operand.vgpr(self.banks()) {
            Some(first) => self.digest(digest, first, operand.dwords.into()),
            None => (0..operand.dwords).map(|part| self.uniform(operand, part)).fold(digest, mix),
        }
    }

    /// One word of an operand that is no VGPR.
    fn uniform(&self, operand: &Operand, part: u8) -> u32 {
        match operand.value {
            Value::Scalar(first) => self.scalar(Sreg(first.0.wrapping_add(part))),
            Value::Constant(value) => (value >> (32 * part.min(1))) as u32,
            Value::Special(source::FLAT_SCRATCH_BASE_LO | source::FLAT_SCRATCH_BASE_HI)
                if operand.dwords == 2 =>
            {
                FLAT_SCRATCH_BASE[usize::from(part % 2)]
            }
            Value::Special(code) => mix(3, code.into()),
            Value::Vgpr { .. } | Value::Null => 0,
        }
    }

    fn source(&self, inst: &Inst, slot: Slot) -> Lanes {
        let Some(operand) = inst.operand(slot) else { return [0; 32] };
        operand.vgpr(self.banks()).map_or_else(|| [self.uniform(&operand, 0); 32], |first| self.vector(first))
    }

    /// Runs `inst`; `None` if it is nothing that a replacement is made of.
    pub fn execute(&mut self, inst: &Inst) -> Option<()> {
        let ignores_exec = matches!(inst.op(), op::V_READLANE_B32 | op::V_WRITELANE_B32);
        match inst.op().class() {
            _ if inst.op().is_indexed() => return None,
            Class::Control => match inst.op() {
                op::S_SET_VGPR_MSB => self.mode = Self::mode_of(Banks(inst.simm16() as u8), self.denormals()),
                op::S_DENORM_MODE => self.mode = Self::mode_of(self.banks(), inst.simm16() as u8),
                _ => return None,
            },
            Class::Valu | Class::Trans | Class::Ds if self.exec() == 0 && !ignores_exec => {}
            Class::Salu => self.scalar_operation(inst)?,
            Class::Valu | Class::Trans => self.vector_operation(inst).unwrap_or_else(|| self.opaque(inst)),
            Class::Ds => lds::execute(self, inst)?,
            Class::Wmma => matrix::execute(self, inst)?,
            Class::Tensor => {
                let digest = inst.words().iter().copied().fold(self.signature(inst), mix);
                self.effects.push(Effect { digest, is_ordered: true });
            }
            Class::Smem | Class::Vmem | Class::Unknown => return None,
        }
        Some(())
    }

    fn scalar_operation(&mut self, inst: &Inst) -> Option<()> {
        let [a, b] = [Slot::Src0, Slot::Src1].map(|slot| self.source(inst, slot)[0]);
        let scc = self.scalar(Sreg::SCC);
        let (results, condition) = match inst.op() {
            op::S_MOV_B32 => ([a, 0], None),
            op::S_MOV_B64 => {
                let source = inst.operand(Slot::Src0)?;
                ([a, self.uniform(&source, 1)], None)
            }
            op::S_AND_B32 => ([a & b, 0], Some(a & b)),
            op::S_PACK_HH_B32_B16 => ([a >> 16 | b & 0xffff_0000, 0], None),
            // SCC holds any value here, so that saving and restoring it can be told from luck.
            op::S_CSELECT_B32 if (a, b) == (1, 0) => ([scc, 0], None),
            op::S_CSELECT_B32 => ([if scc != 0 { a } else { b }, 0], None),
            op::S_CMP_LG_U32 => ([0; 2], Some(a ^ b)),
            op::S_CMP_EQ_U32 => ([0; 2], Some((a == b).into())),
            op::S_GETREG_B32 if names_mode(inst) => {
                ([(self.mode & field_mask(inst)) >> inst.get(hwreg::OFFSET), 0], None)
            }
            op::S_SETREG_B32 if names_mode(inst) => {
                let value = self.uniform(&inst.operands().next()?, 0);
                self.mode =
                    self.mode & !field_mask(inst) | value << inst.get(hwreg::OFFSET) & field_mask(inst);
                // Whatever field it names, the banks come from the unshifted source.
                self.mode = self.mode_with(Banks::from_mode(value));
                return Some(());
            }
            op::S_SENDMSG_RTN_B32 | op::S_SENDMSG_RTN_B64 | op::S_BARRIER_SIGNAL_ISFIRST => return None,
            op if crate::analysis::Control::of(op).is_some() || inst.scalar_effects().writes.is_empty() => {
                return None;
            }
            _ => {
                self.opaque(inst);
                return Some(());
            }
        };
        if let Some(Operand { value: Value::Scalar(first), dwords, .. }) = inst.operand(Slot::Dst) {
            (0..dwords).zip(results).for_each(|(part, value)| self.set_scalar(first + part, value));
        }
        condition.into_iter().for_each(|value| self.set_scalar(Sreg::SCC, value));
        Some(())
    }

    /// `None` if the result is not computed.
    fn vector_operation(&mut self, inst: &Inst) -> Option<()> {
        if inst.op() == op::V_MOV_B64 && !inst.is_dpp() {
            let [result, source] = [Slot::Dst, Slot::Src0].map(|slot| inst.operand(slot)?.vgpr(self.banks()));
            let (result, source) = (result?, source?);
            let pair = [self.vector(source), self.vector(source + 1)];
            (0..).zip(pair).for_each(|(part, values)| self.set_vector(result + part, self.exec(), values));
            return Some(());
        }
        let operation: fn(u32, u32, u32, usize) -> u32 = match inst.op() {
            _ if inst.is_dpp() => return None,
            op::V_MOV_B32 | op::V_READLANE_B32 | op::V_WRITELANE_B32 => |a, _, _, _| a,
            op::V_ADD_NC_U32 => |a, b, _, _| a.wrapping_add(b),
            op::V_AND_B32 => |a, b, _, _| a & b,
            op::V_BITOP3_B32 if inst.truth_table() == 0x78 => |a, b, c, _| a ^ b & c,
            op::V_LSHL_ADD_U32 => |a, b, c, _| a.wrapping_shl(b).wrapping_add(c),
            op::V_MBCNT_LO_U32_B32 => |a, b, _, lane| (a & !(u32::MAX << lane)).count_ones().wrapping_add(b),
            _ => return None,
        };
        let [a, b, c] = [Slot::Src0, Slot::Src1, Slot::Src2].map(|slot| self.source(inst, slot));
        let values = lanes(|lane| operation(a[lane], b[lane], c[lane], lane));
        let (result, chosen) = (inst.operand(Slot::Dst)?, b[0] % 32);
        match (inst.op(), result.value) {
            (op::V_READLANE_B32, Value::Scalar(register)) => {
                self.set_scalar(register, values[chosen as usize])
            }
            (op::V_WRITELANE_B32, _) => self.set_vector(result.vgpr(self.banks())?, 1 << chosen, values),
            _ => self.set_vector(result.vgpr(self.banks())?, self.exec(), values),
        }
        Some(())
    }

    /// A digest of the operation, its modifiers and the values that it reads.
    fn signature(&self, inst: &Inst) -> u32 {
        let read = inst.operands().filter(|operand| operand.access.reads());
        let inputs = read.fold(0, |digest, operand| self.operand_digest(digest, &operand));
        let bare = inst.operands().fold(*inst, |inst, operand| inst.with(operand.field, 0));
        bare.words().iter().copied().fold(inputs, mix)
    }

    fn opaque(&mut self, inst: &Inst) {
        let (mut value, exec) = (self.signature(inst), self.exec());
        let mut next = || {
            value = mix(value, 4);
            value
        };
        for operand in inst.operands().filter(|operand| operand.access.writes()) {
            let Some(first) = operand.vgpr(self.banks()) else { continue };
            for part in 0..operand.dwords.into() {
                let value = next();
                self.set_vector(first + part, exec, lanes(|lane| value ^ lane as u32));
            }
        }
        let written: ScalarSet = inst.scalar_effects().writes;
        written.iter().for_each(|register| self.set_scalar(register, next()));
    }
}

/// The bits of a hardware register that `s_getreg_b32` or `s_setreg*` names.
pub fn field_mask(inst: &Inst) -> u32 {
    u32::MAX >> (31 - inst.get(hwreg::SIZE)) << inst.get(hwreg::OFFSET)
}
