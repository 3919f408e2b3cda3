//! The codes of a source field that name neither a scalar register nor an inline constant.

/// The low half of the flat scratch base.
pub const FLAT_SCRATCH_BASE_LO: u8 = 230;
/// The high half of the flat scratch base.
pub const FLAT_SCRATCH_BASE_HI: u8 = 231;
/// A DPP8 word follows.
pub const DPP8: u8 = 233;
/// A DPP8 word follows, and inactive lanes may be read.
pub const DPP8_FETCH_INACTIVE: u8 = 234;
/// The start of the LDS aperture.
pub const SHARED_BASE: u8 = 235;
/// The end of the LDS aperture.
pub const SHARED_LIMIT: u8 = 236;
/// A DPP16 word follows.
pub const DPP16: u8 = 250;
/// SCC, as 0 or 1.
pub const SCC: u8 = 253;
/// A 64-bit literal follows. Only the one-word formats allow it.
pub const LITERAL64: u8 = 254;
/// A 32-bit literal follows.
pub const LITERAL: u8 = 255;
/// The code of v0 in a 9-bit field.
pub const VGPR: u32 = 256;
