//! Register access. All of it is logged, for the hazard rules and for the step's digest.

use crate::Hazard;
use crate::hazards::Unit;
use crate::instruction::Instruction;
use crate::machine::Machine;
use crate::memory::{LDS, PRIVATE, comparable};
use crate::noise::mix;
use crate::number::{F16, F32, Rounding};
use crate::program::{LOAD_BASE, is_object_address};
use crate::wave::{Bank, EXEC, LANES, Lanes, NULL, SCALARS, lanes_of};

/// The operand code of v0.
pub(super) const VGPR: u32 = 256;
const FLAT_SCRATCH_BASE_LO: u32 = 230;
const FLAT_SCRATCH_BASE_HI: u32 = 231;

/// An operand's width, and how a constant is widened to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Type {
    B16,
    B32,
    U64,
    I64,
}

impl Type {
    pub fn dwords(self) -> usize {
        if matches!(self, Self::B16 | Self::B32) { 1 } else { 2 }
    }

    pub fn mask(self) -> u64 {
        if self == Self::B16 { 0xFFFF } else { u64::MAX >> (64 - 32 * self.dwords()) }
    }
}

/// An operand of up to 64 bits in each lane.
pub(super) type Wide = [u64; LANES];

impl Machine<'_> {
    pub(super) fn observe(&mut self, value: u64) {
        self.step.digest = mix(self.step.digest, value);
    }

    pub(super) fn scc(&mut self) -> bool {
        self.observe(self.wave.scc.into());
        self.wave.scc
    }

    pub(super) fn exec(&mut self) -> u32 {
        self.sgpr(EXEC)
    }

    pub(super) fn sgpr(&mut self, code: usize) -> u32 {
        let Some(&value) = self.wave.sgprs.get(code).filter(|_| code != NULL) else { return 0 };
        self.usage.reads.push(code);
        self.observe(comparable(value).into());
        // The constants and carries that build an address change when code moves.
        let is_address = is_object_address(value) || u64::from(value) == LOAD_BASE >> 32;
        self.step.replaceable |= is_address && self.usage.unit == Unit::Salu;
        value
    }

    pub(super) fn set_sgpr(&mut self, code: usize, value: u32) {
        if code < SCALARS && code != NULL {
            self.usage.writes.push(code);
            self.wave.sgprs[code] = value;
        }
    }

    pub(super) fn set_scalar(&mut self, code: u32, kind: Type, value: u64) {
        for dword in (0..kind.dwords()).filter(|_| code as usize != NULL) {
            self.set_sgpr(code as usize + dword, (value >> (32 * dword)) as u32);
        }
    }

    /// The value of a source that is no VGPR. Types of 16 bits still give all 32.
    pub(super) fn scalar(&mut self, inst: &Instruction, code: u32, kind: Type) -> u64 {
        let is_wide = kind.dwords() == 2;
        let value = match code {
            _ if code as usize == NULL => 0,
            0..128 if is_wide => {
                u64::from(self.sgpr(code as usize)) | u64::from(self.sgpr(code as usize + 1)) << 32
            }
            0..128 => self.sgpr(code as usize).into(),
            128..=192 => u64::from(code - 128),
            193..=208 => (192 - i64::from(code)) as u64,
            FLAT_SCRATCH_BASE_LO | FLAT_SCRATCH_BASE_HI if is_wide => self.flat_scratch_base(code),
            FLAT_SCRATCH_BASE_LO => PRIVATE,
            FLAT_SCRATCH_BASE_HI => PRIVATE >> 32,
            235 => LDS,
            236 => LDS | u64::from(u32::MAX),
            240..=248 => {
                let value =
                    [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.15915494309189532][code as usize - 240];
                match kind {
                    Type::B16 => F16.encode(value, Rounding::NearestEven).into(),
                    Type::B32 => F32.encode(value, Rounding::NearestEven).into(),
                    _ => value.to_bits(),
                }
            }
            253 => self.scc().into(),
            254 => inst.trailer(),
            255 if kind == Type::I64 => inst.trailer() as i32 as u64,
            255 => (inst.trailer() as u32).into(),
            _ => 0,
        };
        if is_wide { value } else { (value as u32).into() }
    }

    /// A0 gives the whole base only to the SALU, and only through the low selector.
    fn flat_scratch_base(&mut self, code: u32) -> u64 {
        let is_wrong = self.misbehaves(code == FLAT_SCRATCH_BASE_HI || self.usage.unit.is_valu());
        let value = if is_wrong { PRIVATE >> 32 } else { PRIVATE };
        // As a register pair is observed, so that a hashed result does not depend on staging.
        self.observe((value as u32).into());
        self.observe(value >> 32);
        value
    }

    /// The given lanes of a physical VGPR; the others read as zero.
    pub(super) fn vgpr(&mut self, number: usize, lanes: u32) -> Lanes {
        let mut values = [0; LANES];
        if lanes != 0 {
            let number = if self.is_allocated(number) { number } else { 0 };
            self.usage.reads.push(SCALARS + number);
            let mut sum = 0u64;
            for (lane, value) in values.iter_mut().enumerate() {
                *value = if lanes & 1 << lane != 0 { self.wave.vgprs[number][lane] } else { 0 };
                let weight = (2 * lane as u32 + 1).wrapping_mul(0x9E37_79B1);
                sum = sum.wrapping_add(u64::from(comparable(*value)).wrapping_mul(weight.into()));
            }
            self.observe(sum);
        }
        values
    }

    /// The tuple of `count` VGPRs that a field names.
    pub(super) fn tuple(&mut self, bank: Bank, field: u32, count: usize, lanes: u32) -> Vec<Lanes> {
        let first = self.wave.mode.vgpr(bank, field);
        (first..first + count).map(|number| self.vgpr(number, lanes)).collect()
    }

    /// One VGPR or a pair.
    pub(super) fn wide(&mut self, bank: Bank, field: u32, kind: Type, lanes: u32) -> Wide {
        let number = self.wave.mode.vgpr(bank, field);
        let low = self.vgpr(number, lanes);
        let high = self.vgpr(number + 1, if kind.dwords() == 2 { lanes } else { 0 });
        std::array::from_fn(|lane| u64::from(high[lane]) << 32 | u64::from(low[lane]))
    }

    pub(super) fn set_vgpr(&mut self, number: usize, lanes: u32, value: impl Fn(usize) -> u32) {
        self.set_vgpr_bits(number, lanes, u32::MAX, value);
    }

    /// Writes the bits under `mask`, and keeps the rest.
    pub(super) fn set_vgpr_bits(
        &mut self,
        number: usize,
        lanes: u32,
        mask: u32,
        value: impl Fn(usize) -> u32,
    ) {
        if lanes != 0 && self.is_allocated(number) {
            self.usage.writes.push(SCALARS + number);
            let register = &mut self.wave.vgprs[number];
            lanes_of(lanes).for_each(|lane| register[lane] = register[lane] & !mask | value(lane) & mask);
        }
    }

    fn is_allocated(&mut self, number: usize) -> bool {
        let is_allocated = number < self.wave.vgprs.len();
        self.usage.check(Hazard::BeyondAllocation, !is_allocated);
        is_allocated
    }
}
