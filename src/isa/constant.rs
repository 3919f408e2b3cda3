//! Inline constants and literals, whose value depends on the type of the operand.

/// How an operand widens a constant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Number {
    /// Integers of up to 32 bits, `f32`, and packed forms of both.
    B32,
    F16,
    Bf16,
    F64,
    I64,
    U64,
}

/// The code of inline 0. The codes of 1 to 64 follow, then those of -1 to -16.
const ZERO: u8 = 128;
const MINUS_ONE: u8 = 193;
const FIRST_FLOAT: u8 = 240;

/// The inline floating-point constants, the last being 1 / (2 pi).
const F64: [f64; 9] = [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, f64::from_bits(0x3FC4_5F30_6DC9_C882)];
const F16: [u16; 9] = [0x3800, 0xB800, 0x3C00, 0xBC00, 0x4000, 0xC000, 0x4400, 0xC400, 0x3118];

/// The integer that an inline code stands for.
#[inline]
pub(super) fn inline_integer(code: u8) -> Option<i64> {
    match code {
        ZERO..MINUS_ONE => Some(i64::from(code - ZERO)),
        MINUS_ONE..=208 => Some(-1 - i64::from(code - MINUS_ONE)),
        _ => None,
    }
}

/// The floating-point number that an inline code stands for.
#[inline]
pub(super) fn inline_float(code: u8) -> Option<f64> {
    F64.get(usize::from(code.wrapping_sub(FIRST_FLOAT))).copied()
}

impl Number {
    #[inline]
    pub fn is_64_bit(self) -> bool {
        matches!(self, Self::F64 | Self::I64 | Self::U64)
    }

    /// `value` cut to the operand's width. Operands of 16 bits are given 32.
    #[inline]
    pub fn truncate(self, value: u64) -> u64 {
        if self.is_64_bit() { value } else { value & u64::from(u32::MAX) }
    }

    /// The value of an inline constant.
    #[inline]
    pub fn inline(self, code: u8) -> Option<u64> {
        if let Some(integer) = inline_integer(code) {
            return Some(self.truncate(integer as u64));
        }
        let float = inline_float(code)?;
        Some(match self {
            Self::B32 => (float as f32).to_bits().into(),
            Self::Bf16 => ((float as f32).to_bits() >> 16).into(),
            Self::F16 => F16[usize::from(code - FIRST_FLOAT)].into(),
            Self::F64 | Self::I64 | Self::U64 => float.to_bits(),
        })
    }

    /// The code of the inline constant with this value.
    #[inline]
    pub fn inline_code(self, value: u64) -> Option<u8> {
        match if self.is_64_bit() { value as i64 } else { (value as i32).into() } {
            integer @ 0..=64 => Some(ZERO + integer as u8),
            integer @ -16..0 => Some(MINUS_ONE + (-1 - integer) as u8),
            _ => (FIRST_FLOAT..FIRST_FLOAT + F64.len() as u8).find(|&code| self.inline(code) == Some(value)),
        }
    }

    /// The value of a 32-bit literal.
    #[inline]
    pub fn extend(self, literal: u32) -> u64 {
        match self {
            Self::F64 => u64::from(literal) << 32,
            Self::I64 => i64::from(literal as i32) as u64,
            _ => literal.into(),
        }
    }

    /// The 32-bit literal with this value.
    #[inline]
    pub fn literal(self, value: u64) -> Option<u32> {
        let literal = if self == Self::F64 { value >> 32 } else { value } as u32;
        (self.extend(literal) == value).then_some(literal)
    }
}
