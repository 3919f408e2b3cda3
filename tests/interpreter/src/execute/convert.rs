//! Conversions between number formats.

use std::array::from_fn;

use hotswap_tool::isa::{Op, op};

use super::registers::{Type, VGPR};
use super::valu::Valu;
use super::vector::type_of;
use crate::machine::Machine;
use crate::number::{BF6, BF8, BF16, F16, F32, FP4, FP6, FP8, Format, Rounding, UE5M3, e8m0};
use crate::product::element;
use crate::wave::{Bank, LANES};
use crate::{End, Hazard};

/// What B0 is reported to give for the UE5M3 NaN.
const E5M3_NAN: u32 = 0x7FA3_D000;

/// The source and result formats of a conversion with E8M0 scales.
fn scaled_formats(op: Op) -> Option<(Format, Format)> {
    Some(match op {
        op::V_CVT_SCALE_PK8_F16_FP4 => (FP4, F16),
        op::V_CVT_SCALE_PK8_BF16_FP4 => (FP4, BF16),
        op::V_CVT_SCALE_PK8_F32_FP4 => (FP4, F32),
        op::V_CVT_SCALE_PK16_F16_FP6 => (FP6, F16),
        op::V_CVT_SCALE_PK16_BF16_FP6 => (FP6, BF16),
        op::V_CVT_SCALE_PK16_F32_FP6 => (FP6, F32),
        op::V_CVT_SCALE_PK16_F16_BF6 => (BF6, F16),
        op::V_CVT_SCALE_PK16_BF16_BF6 => (BF6, BF16),
        op::V_CVT_SCALE_PK16_F32_BF6 => (BF6, F32),
        op::V_CVT_SCALE_PK8_F16_FP8 => (FP8, F16),
        op::V_CVT_SCALE_PK8_BF16_FP8 => (FP8, BF16),
        op::V_CVT_SCALE_PK8_F32_FP8 => (FP8, F32),
        op::V_CVT_SCALE_PK8_F16_BF8 => (BF8, F16),
        op::V_CVT_SCALE_PK8_BF16_BF8 => (BF8, BF16),
        op::V_CVT_SCALE_PK8_F32_BF8 => (BF8, F32),
        _ => return None,
    })
}

impl Machine<'_> {
    /// Executes a conversion; returns whether `valu` is one with exact semantics.
    pub(super) fn convert(&mut self, valu: &Valu) -> Result<bool, End> {
        let (kind, values) = match valu.op {
            op::V_CVT_U32_F32 => (Type::B32, self.numbers(valu, 0, F32).map(|value| (value as u32).into())),
            op::V_CVT_I32_F32 => (Type::B32, self.numbers(valu, 0, F32).map(|value| value as i32 as u64)),
            op::V_CVT_F32_U32
            | op::V_CVT_F32_I32
            | op::V_CVT_F32_UBYTE0
            | op::V_CVT_F32_UBYTE1
            | op::V_CVT_F32_UBYTE2
            | op::V_CVT_F32_UBYTE3 => {
                let number = |word: u64| match valu.op {
                    op::V_CVT_F32_U32 => word as f64,
                    op::V_CVT_F32_I32 => (word as i32).into(),
                    op::V_CVT_F32_UBYTE0 => (word as u8).into(),
                    op::V_CVT_F32_UBYTE1 => ((word >> 8) as u8).into(),
                    op::V_CVT_F32_UBYTE2 => ((word >> 16) as u8).into(),
                    _ => ((word >> 24) as u8).into(),
                };
                (Type::B32, self.source(valu, 0, Type::B32).map(|word| self.rounded(valu, F32, number(word))))
            }
            op::V_CVT_F32_F16 | op::V_CVT_F16_F32 => {
                let (from, to) = if valu.op == op::V_CVT_F32_F16 { (F16, F32) } else { (F32, F16) };
                (type_of(to), self.numbers(valu, 0, from).map(|value| self.rounded(valu, to, value)))
            }
            op::V_CVT_PK_F16_F32 => {
                let [low, high] = [0, 1].map(|index| self.numbers(valu, index, F32));
                let half = |value| u64::from(self.wave.mode.output(F16, value, Rounding::NearestEven));
                (Type::B32, from_fn(|lane| half(low[lane]) | half(high[lane]) << 16))
            }
            op::V_CVT_F32_FP8 => {
                let (format, byte) = (self.fp8_format(valu), (valu.op_sel & 1) * 2 + (valu.op_sel >> 1 & 1));
                let widen = |word: u64| match format.decode((word >> (8 * byte)) as u32) {
                    value if value.is_nan() && format == UE5M3 => E5M3_NAN.into(),
                    value => F32.encode(value, Rounding::NearestEven).into(),
                };
                (Type::B32, self.source(valu, 0, Type::B32).map(widen))
            }
            op::V_CVT_PK_FP8_F32 | op::V_CVT_SR_FP8_F32 => {
                self.narrow_to_fp8(valu);
                return Ok(true);
            }
            op if let Some((from, to)) = scaled_formats(op) => {
                return self.convert_scaled(valu, from, to).map(|()| true);
            }
            _ => return Ok(false),
        };
        self.set_result(valu, kind, &values);
        Ok(true)
    }

    /// On B0 `clamp` selects UE5M3. A0 ignores it.
    fn fp8_format(&mut self, valu: &Valu) -> Format {
        if self.misbehaves(valu.clamp) || !valu.clamp { FP8 } else { UE5M3 }
    }

    fn narrow_to_fp8(&mut self, valu: &Valu) {
        let (format, mode) = (self.fp8_format(valu), self.wave.mode);
        let narrow = |word: u64, rounding| {
            format.encode_saturating(F32.decode(word as u32), rounding, mode.saturates())
        };
        let [a, b, _] = self.sources(valu, &[Type::B32; 2]);
        let (mask, shift, codes): (u32, _, [u32; LANES]) = if valu.op == op::V_CVT_PK_FP8_F32 {
            let pair =
                |lane| narrow(a[lane], Rounding::NearestEven) | narrow(b[lane], Rounding::NearestEven) << 8;
            (0xFFFF, (valu.op_sel >> 3) * 16, from_fn(pair))
        } else {
            (
                0xFF,
                (valu.op_sel >> 2) * 8,
                from_fn(|lane| narrow(a[lane], Rounding::Stochastic(b[lane] as u32))),
            )
        };
        self.set_vgpr_bits(mode.vgpr(Bank::Dst, valu.result), valu.lanes, mask << shift, |lane| {
            codes[lane] << shift
        });
    }

    fn convert_scaled(&mut self, valu: &Valu, from: Format, to: Format) -> Result<(), End> {
        // The scale's byte for lanes 0-15 and for lanes 16-31.
        let (bytes, is_block16) = match (from.width(), valu.op_sel as usize / 2) {
            (8, select @ 0..4) => ([[0, 2, 1, 3][select]; 2], false),
            (8, select @ 4..6) => ([[0, 1], [2, 3]][select - 4], true),
            (8, _) => return Err(End::IllegalInstruction),
            (_, select) => ([[0, 1], [2, 3], [0, 2], [1, 3]][select % 4], select % 4 >= 2),
        };
        self.fail_on_a0(is_block16, End::MissingOnA0)?;

        let count = if from.width() == 6 { 16 } else { 8 };
        let source =
            self.tuple(Bank::Src0, valu.sources[0].0, count * from.width() as usize / 32, valu.lanes);
        // Scales come from one half of the wave, whether or not its lanes are active.
        let scales = match valu.sources[1].0 {
            code @ VGPR.. => self.wide(
                Bank::Src1,
                code,
                Type::B32,
                if valu.lanes == 0 { 0 } else { 0xFFFF << (valu.op_sel % 2 * 16) },
            ),
            code => [self.scalar(valu.inst, code, Type::B32); LANES],
        };
        let mode = self.wave.mode;
        let converted = |lane: usize, index| {
            let scale =
                e8m0((scales[lane % 16 + 16 * (valu.op_sel as usize % 2)] >> (8 * bytes[lane / 16])) as u8);
            mode.output(
                to,
                from.decode(element(&source, lane, index, from.width())) * scale,
                Rounding::NearestEven,
            )
        };
        let per_vgpr = 32 / to.width() as usize;
        for vgpr in 0..count / per_vgpr {
            let packed =
                |lane| (0..per_vgpr).map(|half| converted(lane, vgpr * per_vgpr + half) << (16 * half)).sum();
            self.set_vgpr(mode.vgpr(Bank::Dst, valu.result) + vgpr, valu.lanes, packed);
        }
        let overlaps = self.usage.writes.iter().any(|register| self.usage.reads.contains(register));
        self.usage.check(Hazard::OverlappingOperands, overlaps);
        Ok(())
    }
}
