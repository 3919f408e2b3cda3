//! WMMA. The dense float forms of 8 bits or fewer are exact; the others are only timed.

use std::array::from_fn;

use super::registers::{Type, VGPR};
use crate::hazards::{Matrix, Unit};
use crate::instruction::Instruction;
use crate::machine::Machine;
use crate::number::{BF6, BF8, F16, F32, FP4, FP6, FP8, Format, Rounding, UE5M3, e8m0};
use crate::product::{TILE, Vector, element};
use crate::wave::{Bank, LANES};
use crate::{End, Stepping};

// VOP3P opcodes.
const F8F6F4: u32 = 0x33;
const SCALE: u32 = 0x35;
const SCALE16: u32 = 0x3A;
const F32_K4: u32 = 0x5D;
const IU8: u32 = 0x72;
const SPARSE_IU8: u32 = 0x7B;
/// A0's opcode field ends below this.
const FIRST_B0_ONLY: u32 = 0x80;
const M32_F4: u32 = 0x88;

const INLINE_ZERO: u32 = 128;

/// The shape of a dense product.
struct Shape {
    inputs: [Format; 2],
    result: Format,
    depth: usize,
    /// Tiles of 16 rows.
    tiles: usize,
    /// How many 8-bit elements in a row one lane holds.
    run: usize,
}

impl Shape {
    fn of(body: &Instruction) -> Result<Option<Self>, End> {
        let eight_bit = |index: u32, depth| {
            let inputs = [index >> 1, index].map(|bit| [FP8, BF8][bit as usize % 2]);
            Self { inputs, result: if index < 4 { F32 } else { F16 }, depth, tiles: 1, run: 8 }
        };
        let mixed = |inputs, tiles| Self { inputs, result: F32, depth: 128, tiles, run: 16 };
        let format =
            |code: u32| [FP8, BF8, FP6, BF6, FP4].get(code as usize).copied().ok_or(End::IllegalInstruction);
        Ok(Some(match body.field(23, 16) {
            opcode @ 0x6A..=0x71 => eight_bit(opcode - 0x6A, 64),
            opcode @ 0x80..=0x87 => eight_bit(opcode - 0x80, 128),
            F8F6F4 => {
                mixed([format(body.field(13, 11))?, format(body.field(14, 14) << 2 | body.field(60, 59))?], 1)
            }
            M32_F4 => mixed([FP4; 2], 2),
            _ => return Ok(None),
        }))
    }

    /// VALU slots before a dependent instruction. A0 runs most of these at half speed.
    fn slots(&self, stepping: Stepping) -> u32 {
        let widest = self.inputs[0].width().max(self.inputs[1].width());
        match stepping {
            Stepping::A0 if widest == 8 && self.depth == 128 => 8,
            Stepping::A0 => 4,
            Stepping::B0 if self.depth == 64 || widest == 4 && self.tiles == 1 => 1,
            Stepping::B0 => 3,
        }
    }
}

impl Machine<'_> {
    pub(super) fn matrix(&mut self, inst: &Instruction) -> Result<(), End> {
        let prefix = matches!(inst.field(23, 16), SCALE | SCALE16).then_some(inst);
        let body = &Instruction { bits: inst.bits >> if prefix.is_some() { 64 } else { 0 }, ..*inst };
        let opcode = body.field(23, 16);
        if prefix.is_some() && !matches!(opcode, F8F6F4 | M32_F4) {
            return Err(End::IllegalInstruction);
        }
        self.fail_on_a0(opcode >= FIRST_B0_ONLY, End::MissingOnA0)?;
        self.fail_on_a0(opcode == F8F6F4 && prefix.is_none(), End::BareWmma)?;
        // A rewrite clears reuse bits and sets the prefix's unused source.
        self.step.replaceable |= inst.field(14, 13) != 0 || prefix.is_some();
        self.usage.unit = Unit::Valu;

        let Some(shape) = Shape::of(body)? else {
            let slots = match opcode {
                F32_K4 => 0,
                IU8 => 8,
                0x65..=0x69 | 0x73..SPARSE_IU8 => 2,
                _ => 4,
            };
            self.usage.unit = Unit::Matrix(Matrix { slots, narrow: false, accumulator: 0 });
            return self.opaque(inst);
        };
        let rows = self.vectors(body, prefix, &shape, 0)?;
        let columns = self.vectors(body, prefix, &shape, 1)?;
        let timing =
            Matrix { slots: shape.slots(self.stepping), narrow: true, accumulator: self.usage.reads.len() };
        self.usage.unit = Unit::Matrix(timing);
        self.accumulate(body, &shape, &rows, &columns);
        Ok(())
    }

    /// The rows of A (`side` 0) or the columns of B (`side` 1).
    fn vectors(
        &mut self,
        body: &Instruction,
        prefix: Option<&Instruction>,
        shape: &Shape,
        side: usize,
    ) -> Result<Vec<Vector>, End> {
        let (format, tiles) = (shape.inputs[side], [shape.tiles, 1][side]);
        let per_tile = shape.depth * format.width() as usize / 64;
        let field = body.field([40, 49][side], [32, 41][side]);
        let registers = self.tuple(Bank::SOURCES[side], field, per_tile * tiles, u32::MAX);
        let scales = match prefix {
            Some(prefix) => self.scales(prefix, side)?,
            None => from_fn(|_| vec![1.0]),
        };
        let upper_lanes = tiles == 1 && prefix.is_some_and(|prefix| prefix.bit([11, 59][side]));
        let run = if format.width() < 8 { 32 } else { shape.run };
        let vector = |index: usize| {
            let scales = scales[index + TILE * usize::from(upper_lanes)].clone();
            Vector::gather(
                &registers[index / TILE * per_tile..][..per_tile],
                index % TILE,
                format,
                run,
                scales,
            )
        };
        Ok((0..TILE * tiles).map(vector).collect())
    }

    /// The scales that each lane holds. Their VGPRs ignore the banks.
    fn scales(&mut self, prefix: &Instruction, side: usize) -> Result<[Vec<f64>; LANES], End> {
        let blocks = if prefix.field(23, 16) == SCALE { 4 } else { 8 };
        let decode: fn(u32) -> f64 = match [prefix.field(62, 61), prefix.field(9, 8)][side] {
            0 => |byte| e8m0(byte as u8),
            1 => |byte| UE5M3.decode(byte),
            2 => |byte| FP8.decode(byte),
            _ => return Err(End::IllegalInstruction),
        };
        let uniform = match prefix.field([40, 49][side], [32, 41][side]) {
            INLINE_ZERO => 1.0,
            code @ VGPR.. => {
                let numbers = ((code - VGPR) as usize..).take(blocks / 4);
                let registers: Vec<_> = numbers.map(|number| self.vgpr(number, u32::MAX)).collect();
                return Ok(from_fn(|lane| {
                    (0..blocks).map(|block| decode(element(&registers, lane, block, 8))).collect()
                }));
            }
            code => decode(self.scalar(prefix, code, Type::B32) as u32),
        };
        Ok(from_fn(|_| vec![uniform; blocks]))
    }

    /// Reads C, and writes D in every lane.
    fn accumulate(&mut self, body: &Instruction, shape: &Shape, rows: &[Vector], columns: &[Vector]) {
        let (format, mode) = (shape.result, self.wave.mode);
        let per_vgpr = 32 / format.width() as usize;
        let count = rows.len() / 2 / per_vgpr;
        let c = match body.field(58, 50) {
            code @ VGPR.. => self.tuple(Bank::Src2, code, count, u32::MAX),
            code if format == F32 => vec![[self.scalar(body, code, Type::B32) as u32; LANES]; count],
            code => vec![[(self.scalar(body, code, Type::B16) as u32 & 0xFFFF) * 0x1_0001; LANES]; count],
        };
        let d = |lane: usize, index: usize| {
            let c = format.decode(element(&c, lane, index, format.width()));
            let c = if body.bit(10) { c.abs() } else { c } * if body.bit(63) { -1.0 } else { 1.0 };
            let row = &rows[index / 8 * TILE + lane / TILE * 8 + index % 8];
            let sum = row.dot(&columns[lane % TILE], c).into();
            format.encode_saturating(sum, Rounding::NearestEven, format == F16 && mode.saturates())
        };
        for vgpr in 0..count {
            let packed =
                |lane| (0..per_vgpr).map(|half| d(lane, vgpr * per_vgpr + half) << (16 * half)).sum();
            self.set_vgpr(mode.vgpr(Bank::Dst, body.field(7, 0)) + vgpr, u32::MAX, packed);
        }
    }
}
