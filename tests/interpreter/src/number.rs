//! The float formats, all through `f64`, which holds each of their values exactly.

/// What the highest codes of a format mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Top {
    /// The top exponent holds infinity and the NaNs.
    Ieee,
    /// The highest code is NaN, and there is no infinity.
    OneNan,
    /// Every code is a number.
    Finite,
}

/// How a value between two codes is settled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rounding {
    NearestEven,
    Up,
    Down,
    TowardZero,
    /// Adds this many 2^-32 of a step, then truncates.
    Stochastic(u32),
}

/// A binary float format with subnormals.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Format {
    signed: bool,
    exponent: u32,
    mantissa: u32,
    top: Top,
}

pub(crate) const F32: Format = Format { signed: true, exponent: 8, mantissa: 23, top: Top::Ieee };
pub(crate) const F16: Format = Format { signed: true, exponent: 5, mantissa: 10, top: Top::Ieee };
pub(crate) const BF16: Format = Format { signed: true, exponent: 8, mantissa: 7, top: Top::Ieee };
pub(crate) const FP8: Format = Format { signed: true, exponent: 4, mantissa: 3, top: Top::OneNan };
pub(crate) const BF8: Format = Format { signed: true, exponent: 5, mantissa: 2, top: Top::Ieee };
pub(crate) const FP6: Format = Format { signed: true, exponent: 2, mantissa: 3, top: Top::Finite };
pub(crate) const BF6: Format = Format { signed: true, exponent: 3, mantissa: 2, top: Top::Finite };
pub(crate) const FP4: Format = Format { signed: true, exponent: 2, mantissa: 1, top: Top::Finite };
pub(crate) const UE5M3: Format = Format { signed: false, exponent: 5, mantissa: 3, top: Top::OneNan };

/// 2^`exponent`, for the exponents of normal `f64` values.
pub(crate) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The value of an E8M0 scale.
pub(crate) fn e8m0(byte: u8) -> f64 {
    if byte == 0xFF { f64::NAN } else { power_of_two(i32::from(byte) - 127) }
}

/// `a + b`, made odd if it is inexact, so that rounding it to a narrower format rounds only once.
pub(crate) fn sum_to_odd(a: f64, b: f64) -> f64 {
    let sum = a + b;
    let from_b = sum - a;
    let error = (a - (sum - from_b)) + (b - from_b);
    match sum.is_finite() && sum.to_bits() & 1 == 0 {
        true if error > 0.0 => sum.next_up(),
        true if error < 0.0 => sum.next_down(),
        _ => sum,
    }
}

impl Format {
    /// Bits per value.
    pub const fn width(self) -> u32 {
        self.signed as u32 + self.exponent + self.mantissa
    }

    /// The sign bit; zero if there is none.
    pub const fn sign(self) -> u32 {
        (self.signed as u32) << (self.exponent + self.mantissa)
    }

    /// The exponent of the smallest subnormal, of which every value is a multiple.
    pub const fn unit(self) -> i32 {
        self.lowest_exponent() - self.mantissa as i32
    }

    /// The code of the largest finite value.
    pub const fn largest(self) -> u32 {
        match self.top {
            Top::Ieee => self.magnitudes() - (1 << self.mantissa),
            Top::OneNan => self.magnitudes() - 1,
            Top::Finite => self.magnitudes(),
        }
    }

    const fn magnitudes(self) -> u32 {
        (1 << (self.exponent + self.mantissa)) - 1
    }

    const fn lowest_exponent(self) -> i32 {
        2 - (1 << (self.exponent - 1))
    }

    /// `code`, or a zero of its sign if it is subnormal.
    pub const fn flush(self, code: u32) -> u32 {
        if (code & self.magnitudes()) >> self.mantissa == 0 { code & self.sign() } else { code }
    }

    /// The value of the low bits of `code`.
    pub fn decode(self, code: u32) -> f64 {
        let magnitude = code & self.magnitudes();
        let value = if magnitude <= self.largest() {
            let binade = (magnitude >> self.mantissa).saturating_sub(1);
            f64::from(magnitude - (binade << self.mantissa)) * power_of_two(self.unit() + binade as i32)
        } else if self.top == Top::Ieee && magnitude == self.largest() + 1 {
            f64::INFINITY
        } else {
            f64::NAN
        };
        if code & self.sign() == 0 { value } else { -value }
    }

    /// The code for `value`. A format without a sign takes the magnitude. Overflow gives infinity, or NaN
    /// where there is none. NaN payloads are not published, so all NaNs get one code.
    pub fn encode(self, value: f64, rounding: Rounding) -> u32 {
        let sign = if value.is_sign_negative() { self.sign() } else { 0 };
        if value.is_nan() {
            return (self.largest() + 1) | 1 << (self.mantissa - 1);
        }
        if value.is_infinite() {
            return sign | (self.largest() + 1);
        }
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).max(self.lowest_exponent());
        let steps = value.abs() * power_of_two(self.mantissa as i32 - exponent);
        let (steps, limit) = match (rounding, sign != 0) {
            (Rounding::NearestEven, _) => (steps.round_ties_even(), self.largest() + 1),
            (Rounding::Up, false) | (Rounding::Down, true) => (steps.ceil(), self.largest() + 1),
            (Rounding::Stochastic(_), _) if steps < 0.5 => (0.0, 0),
            (Rounding::Stochastic(seed), _) => {
                (steps + f64::from(seed) * power_of_two(-32), self.largest() + 1)
            }
            _ => (steps, self.largest()),
        };
        let code = (((exponent - self.lowest_exponent()) as u64) << self.mantissa) + steps as u64;
        sign | code.min(limit.into()) as u32
    }

    /// Like [`Format::encode`], but with `saturate` overflow and infinity give the largest finite value.
    pub fn encode_saturating(self, value: f64, rounding: Rounding, saturate: bool) -> u32 {
        let code = self.encode(value, rounding);
        if saturate && !value.is_nan() && code & self.magnitudes() > self.largest() { code - 1 } else { code }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::noise::mix;

    #[test]
    fn largest_values_are_the_published_ones() {
        let largest = [F16, FP8, BF8, FP6, BF6, FP4, UE5M3].map(|format| format.decode(format.largest()));
        assert_eq!(largest, [65504.0, 448.0, 57344.0, 7.5, 28.0, 6.0, 114688.0]);
    }

    #[test]
    fn every_number_survives_a_round_trip() {
        for format in [F16, BF16, FP8, BF8, FP6, BF6, FP4, UE5M3] {
            for code in (0..1 << format.width()).filter(|&code| !format.decode(code).is_nan()) {
                assert_eq!(format.encode(format.decode(code), Rounding::NearestEven), code, "{format:?}");
            }
        }
    }

    #[test]
    fn a_fused_multiply_add_rounds_as_the_host_does() {
        for case in 0..200_000 {
            let [a, b, c] = [0, 1, 2].map(|operand| f32::from_bits(mix(case, operand) as u32));
            // Every other case nearly cancels.
            let c = if case % 2 == 0 { c } else { -(a * b) };
            let exact = sum_to_odd(f64::from(a) * f64::from(b), c.into());
            let (ours, host) = (f32::from_bits(F32.encode(exact, Rounding::NearestEven)), a.mul_add(b, c));
            assert!(ours.to_bits() == host.to_bits() || ours.is_nan() && host.is_nan(), "{a} * {b} + {c}");
        }
    }

    #[test]
    fn directed_rounding_brackets_the_value() {
        let modes = [Rounding::Up, Rounding::Down, Rounding::TowardZero];
        assert_eq!(modes.map(|mode| F16.encode(-1.0001, mode)), [0xBC00, 0xBC01, 0xBC00]);
        assert_eq!(modes.map(|mode| F16.encode(1e9, mode)), [0x7C00, 0x7BFF, 0x7BFF]);
    }
}
