//! A sum that rounds only when it is read, so that the order of its terms cannot matter.

use crate::number::power_of_two;

const DIGIT_BITS: usize = 32;
/// The weight of the lowest bit: below any product of two elements and two scales.
const LOWEST: i32 = -320;
const DIGITS: usize = 24;

/// A fixed-point number whose digits carry lazily.
#[derive(Default)]
pub(crate) struct ExactSum([i64; DIGITS]);

impl ExactSum {
    /// Adds `multiple * 2^exponent`.
    pub fn add(&mut self, multiple: i128, exponent: i32) {
        let position = (exponent - LOWEST) as usize;
        let mut rest = multiple << (position % DIGIT_BITS);
        let [low @ .., high] = &mut self.0[position / DIGIT_BITS..][..4] else { unreachable!() };
        for digit in low {
            *digit += i64::from(rest as u32);
            rest >>= DIGIT_BITS;
        }
        *high += rest as i64;
    }

    /// The sum, rounded to odd at more than 32 bits, which keeps a later rounding to `f32` exact.
    pub fn value(mut self) -> f64 {
        let negative = self.carry() < 0;
        if negative {
            self.0.iter_mut().for_each(|digit| *digit = -*digit);
            self.carry();
        }
        let Some(top) = self.0.iter().rposition(|&digit| digit != 0) else { return 0.0 };
        let low = top.saturating_sub(1);
        let leading = (self.0[low + 1] as u64) << DIGIT_BITS | self.0[low] as u64;
        let excess = leading.checked_ilog2().unwrap_or(0).saturating_sub(f64::MANTISSA_DIGITS - 1);
        let inexact = leading.trailing_zeros() < excess || self.0[..low].iter().any(|&digit| digit != 0);
        let weight = power_of_two(LOWEST + (low * DIGIT_BITS) as i32 + excess as i32);
        let magnitude = (leading >> excess | u64::from(inexact)) as f64 * weight;
        if negative { -magnitude } else { magnitude }
    }

    /// Brings every digit into range, and returns what carries out of the top.
    fn carry(&mut self) -> i64 {
        self.0.iter_mut().fold(0, |carry, digit| {
            let total = *digit + carry;
            *digit = i64::from(total as u32);
            total >> DIGIT_BITS
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(terms: &[(i128, i32)]) -> f32 {
        let mut sum = ExactSum::default();
        terms.iter().for_each(|&(multiple, exponent)| sum.add(multiple, exponent));
        sum.value() as f32
    }

    #[test]
    fn huge_terms_cancel_without_loss() {
        assert_eq!(sum(&[(1 << 70, 250), (-3, -149), (-1, 320)]), -3.0 * f32::from_bits(1));
    }

    #[test]
    fn a_tiny_term_breaks_a_tie() {
        let tie = ((1 << 24) + 1, 0);
        assert_eq!(sum(&[tie]), 16777216.0);
        assert_eq!(sum(&[tie, (1, -300)]), 16777218.0);
        assert_eq!(sum(&[(-tie.0, 0), (-1, -300)]), -16777218.0);
    }
}
