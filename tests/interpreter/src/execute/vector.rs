//! Executes VALU instructions.

use std::array::from_fn;

use hotswap_tool::isa::{Class, op};

use super::alu::{self, Float, Saturating};
use super::registers::{Type, VGPR, Wide};
use super::valu::Valu;
use crate::End;
use crate::hazards::Unit;
use crate::instruction::{Encoding, Instruction};
use crate::machine::Machine;
use crate::number::{F32, Format};
use crate::wave::{LANES, mask_of};

/// The operand type that holds a value of `format`.
pub(super) fn type_of(format: Format) -> Type {
    if format == F32 { Type::B32 } else { Type::B16 }
}

impl Machine<'_> {
    pub(crate) fn vector(&mut self, inst: &Instruction) -> Result<(), End> {
        self.usage.unit = match inst.op {
            op::V_ILLEGAL => return Err(End::IllegalInstruction),
            op::V_NOP => Unit::Nop,
            op if op.class() == Class::Wmma => return self.matrix(inst),
            op if op.class() == Class::Trans => Unit::Transcendental,
            _ => Unit::Valu,
        };
        let exec = self.exec();
        let is_done = match inst.encoding {
            Encoding::Vopd | Encoding::Vopd3 => {
                Valu::dual(inst, exec).is_some_and(|halves| self.lane_wise(halves))
            }
            _ => {
                let valu = Valu::single(inst, exec);
                inst.op == op::V_NOP
                    || self.lane_wise([valu])
                    || self.compare(&valu)
                    || self.across_lanes(&valu)
                    || self.convert(&valu)?
            }
        };
        if is_done { Ok(()) } else { self.opaque(inst) }
    }

    /// Executes operations side by side, if all of them are lane-wise and have exact semantics.
    fn lane_wise<const N: usize>(&mut self, operations: [Valu; N]) -> bool {
        let results = operations.each_ref().map(|valu| self.evaluate(valu));
        if results.iter().any(Option::is_none) {
            return false;
        }
        for (valu, (kind, values)) in operations.iter().zip(results.iter().flatten()) {
            self.set_result(valu, *kind, values);
        }
        true
    }

    fn evaluate(&mut self, valu: &Valu) -> Option<(Type, Wide)> {
        let kind = match valu.op {
            op::V_MOV_B16 | op::V_CNDMASK_B16 | op::V_BITOP3_B16 => Type::B16,
            _ => Type::B32,
        };
        let values = match valu.op {
            op::V_MOV_B32 | op::V_MOV_B16 => self.modified(valu, 0, kind),
            op::V_CNDMASK_B32 | op::V_CNDMASK_B16 => {
                let choices = [0, 1].map(|index| self.modified(valu, index, kind));
                let mask = self.scalar(valu.inst, valu.sources[2].0, Type::B32);
                from_fn(|lane| choices[(mask >> lane & 1) as usize][lane])
            }
            op::V_BITOP3_B32 | op::V_BITOP3_B16 => {
                let table = valu.omod << 6 | valu.abs << 3 | valu.neg;
                let [a, b, c] = self.sources(valu, &[kind; 3]);
                let pick = |value: u64, row: u32| if row & 1 != 0 { value } else { !value };
                let rows = || (0..8).filter(|row| table >> row & 1 != 0);
                from_fn(|at| {
                    rows().fold(0, |all, row| {
                        all | pick(a[at], row >> 2) & pick(b[at], row >> 1) & pick(c[at], row)
                    })
                })
            }
            op::V_MBCNT_LO_U32_B32 => {
                let [mask, addend, _] = self.sources(valu, &[kind; 2]);
                from_fn(|lane| u64::from((mask[lane] & ((1 << lane) - 1)).count_ones()) + addend[lane])
            }
            op if let Some((kind, sources, function)) = alu::integer(op) => {
                let [a, b, c] = self.sources(valu, sources);
                return Some((kind, from_fn(|lane| function(a[lane], b[lane], c[lane]))));
            }
            op if let Some(operation) = alu::saturating(op) => return Some(self.saturating(valu, operation)),
            op if valu.inst.encoding == Encoding::Vop3p => return Some(self.packed(valu, alu::float(op)?)),
            op => return Some(self.float(valu, alu::float(op)?)),
        };
        Some((kind, values))
    }

    pub(super) fn sources(&mut self, valu: &Valu, kinds: &[Type]) -> [Wide; 3] {
        from_fn(|index| kinds.get(index).map_or([0; LANES], |&kind| self.source(valu, index, kind)))
    }

    fn saturating(&mut self, valu: &Valu, (kind, is_signed, sources, function): Saturating) -> (Type, Wide) {
        let carries_in =
            matches!(valu.op, op::V_ADD_CO_CI_U32 | op::V_SUB_CO_CI_U32 | op::V_SUBREV_CO_CI_U32);
        let carries_out = matches!(
            valu.op,
            op::V_ADD_CO_U32 | op::V_SUB_CO_U32 | op::V_SUBREV_CO_U32 | op::V_MAD_CO_U64_U32
        );
        let [a, b, mut c] = self.sources(valu, sources);
        if carries_in {
            let carries = self.scalar(valu.inst, valu.sources[2].0, Type::B32);
            c = from_fn(|lane| carries >> lane & 1);
        }
        let exact: [i128; LANES] = from_fn(|lane| function(a[lane], b[lane], c[lane]));
        let highest = i128::from(kind.mask() >> u32::from(is_signed));
        let lowest = if is_signed { !highest } else { 0 };
        if carries_in || carries_out {
            self.set_sgpr(
                valu.carry as usize,
                valu.lanes & mask_of(|lane| !(lowest..=highest).contains(&exact[lane])),
            );
        }
        (kind, exact.map(|value| if valu.clamp { value.clamp(lowest, highest) } else { value } as u64))
    }

    fn float(&mut self, valu: &Valu, (format, count, function): Float) -> (Type, Wide) {
        let [a, b, c] =
            from_fn(|index| if index < count { self.numbers(valu, index, format) } else { [0.0; LANES] });
        (type_of(format), from_fn(|lane| self.rounded(valu, format, function(a[lane], b[lane], c[lane]))))
    }

    /// A float source, with its modifiers and the denormal mode applied.
    pub(super) fn numbers(&mut self, valu: &Valu, index: usize, format: Format) -> [f64; LANES] {
        self.modified(valu, index, type_of(format)).map(|code| self.wave.mode.input(format, code as u32))
    }

    /// A float result, with its modifiers and the rounding and denormal modes applied.
    pub(super) fn rounded(&self, valu: &Valu, format: Format, value: f64) -> u64 {
        let scaled = value * [1.0, 2.0, 4.0, 0.5][valu.omod as usize];
        let value = if !valu.clamp {
            scaled
        } else if scaled > 0.0 {
            scaled.min(1.0)
        } else {
            0.0
        };
        let code = self.wave.mode.output(format, value, self.wave.mode.rounding(format));
        if valu.omod == 0 { code.into() } else { format.flush(code).into() }
    }

    fn packed(&mut self, valu: &Valu, (format, count, function): Float) -> (Type, Wide) {
        let (width, mode) = (format.width(), self.wave.mode);
        let kind = if format == F32 { Type::U64 } else { Type::B32 };
        let sources: [Wide; 3] = from_fn(|index| match valu.sources[index].0 {
            _ if index >= count => [0; LANES],
            VGPR.. => self.source(valu, index, kind),
            code if format == F32 => [self.scalar(valu.inst, code, Type::B32) * (1 << 32 | 1); LANES],
            code => [self.scalar(valu.inst, code, Type::B16); LANES],
        });
        // The high half's selects lie in the fields of `omod` and `op_sel`, and its negations in that of `abs`.
        let halves = [(valu.op_sel, valu.neg), (valu.omod | valu.op_sel >> 1 & 4, valu.abs)];
        let mut unscaled = *valu;
        unscaled.omod = 0;
        let half = |lane: usize, (select, neg): (u32, u32)| {
            let [a, b, c] = from_fn(|index| {
                let code = (sources[index][lane] >> ((select >> index & 1) * width)) as u32;
                mode.input(format, code ^ ((neg >> index & 1) * format.sign()))
            });
            self.rounded(&unscaled, format, function(a, b, c))
        };
        (kind, from_fn(|lane| half(lane, halves[0]) | half(lane, halves[1]) << width))
    }
}
