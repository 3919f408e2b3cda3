//! Seeded values for whatever a run leaves unspecified, and the hash behind them.

/// Folds `value` into `state`. The order of the values matters.
pub(crate) fn mix(state: u64, value: u64) -> u64 {
    let product = u128::from(state ^ 0x243F_6A88_85A3_08D3) * 0x9E37_79B9_7F4A_7C15;
    let product = u128::from(product as u64 ^ (product >> 64) as u64 ^ value) * 0xD6E8_FEB8_6659_FD93;
    product as u64 ^ (product >> 64) as u64
}

/// A word that is a finite number in every float format, since a NaN would swallow any difference
/// between two runs. It is never a code address either.
pub(crate) fn noise(seed: u64, place: u64) -> u32 {
    mix(seed, place) as u32 & 0xBFBF_BFBF
}
