//! The arithmetic of a dense float WMMA, and where its elements lie in registers.
//!
//! The matrix unit's order of summation is not published. Every opcode here sums exactly and rounds
//! once, so a rewrite that keeps the products and scales gives the same bits, and a split along K does not.

use crate::exact_sum::ExactSum;
use crate::number::{F32, Format, power_of_two};
use crate::wave::Lanes;

/// Columns of every product, and rows of one tile.
pub(crate) const TILE: usize = 16;

/// Element `index` of the little-endian bit string that a lane holds across `registers`.
pub(crate) fn element(registers: &[Lanes], lane: usize, index: usize, width: u32) -> u32 {
    let (register, bit) = (index * width as usize / 32, index * width as usize % 32);
    let next = registers.get(register + 1).map_or(0, |next| next[lane]);
    ((u64::from(next) << 32 | u64::from(registers[register][lane])) >> bit) as u32
        & (u32::MAX >> (32 - width))
}

/// A row of A or a column of B.
pub(crate) struct Vector {
    values: Vec<f64>,
    /// The same values in units of `2^unit`, unless one is not finite.
    multiples: Option<Vec<i64>>,
    unit: i32,
    /// One for each block of K.
    scales: Vec<f64>,
}

impl Vector {
    /// Vector `index` of the matrix in `registers`, whose two lanes take turns to hold `run` elements.
    pub fn gather(registers: &[Lanes], index: usize, format: Format, run: usize, scales: Vec<f64>) -> Self {
        let length = registers.len() * 64 / format.width() as usize;
        let code = |k| {
            element(registers, index + TILE * (k / run % 2), k / (2 * run) * run + k % run, format.width())
        };
        let values: Vec<_> = (0..length).map(|k| format.decode(code(k))).collect();
        let multiple = |value: &f64| value.is_finite().then(|| (value * power_of_two(-format.unit())) as i64);
        Self { multiples: values.iter().map(multiple).collect(), values, unit: format.unit(), scales }
    }

    /// `addend` plus the scaled dot product, rounded to nearest-even.
    pub fn dot(&self, other: &Vector, addend: f64) -> f32 {
        let block = self.values.len() / self.scales.len();
        let scales = || self.scales.iter().zip(&other.scales).map(|(a, b)| a * b);
        let all_finite = addend.is_finite() && scales().all(f64::is_finite);
        let (Some(a), Some(b), true) = (&self.multiples, &other.multiples, all_finite) else {
            // The result is infinite or NaN, so rounding plays no part.
            let blocks = self.values.chunks(block).zip(other.values.chunks(block));
            let dots = blocks.map(|(a, b)| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>());
            return (addend + dots.zip(scales()).map(|(dot, scale)| dot * scale).sum::<f64>()) as f32;
        };
        let mut sum = ExactSum::default();
        let (multiple, exponent) = split(addend, F32.width());
        sum.add(multiple, exponent);
        for ((a, b), scale) in a.chunks(block).zip(b.chunks(block)).zip(scales()) {
            let dot: i128 = a.iter().zip(b).map(|(&a, &b)| i128::from(a) * i128::from(b)).sum();
            let (multiple, exponent) = split(scale, 8);
            sum.add(dot * multiple, exponent + self.unit + other.unit);
        }
        sum.value() as f32
    }
}

/// A value of at most `bits` significant bits, as a multiple of a power of two.
fn split(value: f64, bits: u32) -> (i128, i32) {
    let exponent = if value == 0.0 { 0 } else { (value.abs().to_bits() >> 52) as i32 - 1022 - bits as i32 };
    (((value * power_of_two(-exponent)) as i64).into(), exponent)
}
