//! Global memory, LDS and private memory, as the one address space that flat instructions see.
//!
//! Every address is valid and holds noise until it is written, so a kernel can run on arguments
//! that are noise too. LDS has no end either: a real one would hide wrong addresses by returning zero.

use foldhash::HashMap;

use crate::noise::{mix, noise};
use crate::program::{LOAD_BASE, Program, is_object_address};

/// The flat address of LDS byte 0.
pub const LDS: u64 = 0x1000 << 48;
/// The flat address of lane 0's private byte 0; bits 56:52 select the lane.
pub const PRIVATE: u64 = 0x2000_0123_4560_0000;

/// The memory of one run.
#[derive(Debug, Clone)]
pub struct Memory<'a> {
    program: &'a Program,
    seed: u64,
    /// By aligned address.
    written: HashMap<u64, u32>,
    /// A sum over all that the wave stored or sent out.
    effects: u64,
}

/// `word`, with every address in the object made alike.
pub(crate) fn comparable(word: u32) -> u32 {
    if is_object_address(word) { LOAD_BASE as u32 } else { word }
}

impl<'a> Memory<'a> {
    pub(crate) fn new(program: &'a Program, seed: u64) -> Self {
        Self { program, seed, written: HashMap::default(), effects: 0 }
    }

    /// `count` words from `address` on.
    pub fn words(&self, address: u64, count: usize) -> Vec<u32> {
        (0..count as u64).map(|index| self.load(address + 4 * index)).collect()
    }

    /// The four bytes at `address`, which need not be aligned.
    pub fn load(&self, address: u64) -> u32 {
        let (aligned, shift) = (address & !3, address % 4 * 8);
        match shift {
            0 => self.word(aligned),
            _ => self.word(aligned) >> shift | self.word(aligned.wrapping_add(4)) << (32 - shift),
        }
    }

    /// Stores the low `bytes` of `value`, at most four.
    pub(crate) fn store(&mut self, address: u64, bytes: u32, value: u32) {
        let mask = u32::MAX >> (32 - 8 * bytes);
        self.record(mix(address, u64::from(bytes) << 32 | u64::from(comparable(value & mask))));
        let (aligned, shift) = (address & !3, address % 4 * 8);
        let (mask, value) = (u64::from(mask) << shift, u64::from(value & mask) << shift);
        for (aligned, mask, value) in
            [(aligned, mask, value), (aligned.wrapping_add(4), mask >> 32, value >> 32)]
        {
            let kept = match mask as u32 {
                0 => continue,
                u32::MAX => 0,
                mask => self.word(aligned) & !mask,
            };
            self.written.insert(aligned, kept | value as u32);
        }
    }

    /// Notes something that the world outside the wave can see.
    pub(crate) fn record(&mut self, effect: u64) {
        self.effects = self.effects.wrapping_add(effect);
    }

    /// A digest of all effects so far. Their order does not count, since the halves of a split
    /// exchange may swap; where it matters, the contents differ.
    pub(crate) fn effects(&self) -> u64 {
        self.effects
    }

    /// The lowest address at which the contents differ, addresses in the object aside.
    pub(crate) fn difference(&self, other: &Memory) -> Option<u64> {
        let addresses = self.written.keys().chain(other.written.keys()).copied();
        addresses.filter(|&address| comparable(self.word(address)) != comparable(other.word(address))).min()
    }

    fn word(&self, address: u64) -> u32 {
        let known = self.written.get(&address).copied();
        known
            .or_else(|| self.program.word(address.wrapping_sub(LOAD_BASE)))
            .unwrap_or_else(|| noise(self.seed, address))
    }
}
