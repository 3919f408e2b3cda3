//! The words that fill the room between functions.

/// What linkers fill with. It traps if executed.
pub const ZERO: u32 = 0;
/// `s_code_end`, which traps too.
pub const CODE_END: u32 = 0xbf9f_0000;
/// `s_nop 0`, which assemblers align with.
pub const NOP: u32 = 0xbf80_0000;
