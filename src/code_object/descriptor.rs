//! The kernel descriptor, and the occupancy that follows from it.

use crate::address::Addr;

/// Every kernel entry is a multiple of this.
pub const ENTRY_ALIGNMENT: u64 = 256;
/// VGPRs are allocated in blocks of this many.
pub const VGPR_GRANULE: u16 = 16;

const VGPRS_PER_SIMD: u16 = 1024;
const MAX_WAVES_PER_SIMD: u16 = 16;

const LDS_BYTES: usize = 0;
const PRIVATE_BYTES: usize = 4;
const ENTRY_OFFSET: usize = 16;
const RSRC3: usize = 44;
const RSRC1: usize = 48;
/// Kernel properties in the low half, kernel-argument preload in the high one.
const PROPERTIES: usize = 56;
const VGPR_BLOCKS: u8 = 0x3f;

/// The bytes at a `.kd` symbol.
#[derive(Clone, Copy)]
pub struct Descriptor<'a>(pub &'a [u8; Descriptor::SIZE]);

impl Descriptor<'_> {
    pub const SIZE: usize = 64;

    fn bytes<const N: usize>(self, at: usize) -> [u8; N] {
        std::array::from_fn(|index| self.0[at + index])
    }

    fn bits(self, word: usize, first: u32, count: u32) -> u32 {
        u32::from_le_bytes(self.bytes(word)) >> first & u32::MAX >> (32 - count)
    }

    pub fn lds_bytes(self) -> u32 {
        self.bits(LDS_BYTES, 0, 32)
    }

    pub fn private_bytes(self) -> u32 {
        self.bits(PRIVATE_BYTES, 0, 32)
    }

    /// The entry of the kernel whose descriptor lies at `address`.
    pub fn entry(self, address: Addr) -> Addr {
        address.offset(i64::from_le_bytes(self.bytes(ENTRY_OFFSET)))
    }

    /// How many VGPRs a wave is given.
    pub fn vgprs(self) -> u16 {
        (u16::from(self.0[RSRC1] & VGPR_BLOCKS) + 1) * VGPR_GRANULE
    }

    /// MODE bits 7:4 at launch.
    pub fn denormal_mode(self) -> u8 {
        self.bits(RSRC1, 16, 4) as u8
    }

    /// MODE.FP16_OVFL at launch.
    pub fn fp16_overflow(self) -> bool {
        self.bits(RSRC1, 26, 1) != 0
    }

    /// Whether the kernel sizes its VGPR allocation itself while it runs.
    pub fn has_dynamic_vgprs(self) -> bool {
        self.bits(RSRC3, 17, 1) != 0
    }

    /// How many bytes from the entry on are fetched at launch.
    pub fn prefetch_bytes(self) -> u32 {
        self.bits(RSRC3, 4, 8) * 128
    }

    pub fn preloads_arguments(self) -> bool {
        self.bits(PROPERTIES, 16, 7) != 0
    }

    /// This descriptor, at `address`, with another entry and at least `vgprs` registers.
    pub(super) fn revised(self, address: Addr, entry: Addr, vgprs: u16) -> [u8; Descriptor::SIZE] {
        let mut bytes = *self.0;
        bytes[ENTRY_OFFSET..][..8].copy_from_slice(&(entry - address).to_le_bytes());
        let blocks = vgprs.max(self.vgprs()).div_ceil(VGPR_GRANULE) - 1;
        bytes[RSRC1] = bytes[RSRC1] & !VGPR_BLOCKS | blocks as u8;
        bytes
    }
}

/// How many waves with an allocation of `vgprs` fit on a SIMD.
pub fn waves_per_simd(vgprs: u16) -> u8 {
    (VGPRS_PER_SIMD / vgprs).min(MAX_WAVES_PER_SIMD) as u8
}

/// The largest allocation with which `waves` fit on a SIMD.
pub fn most_vgprs_for(waves: u8) -> u16 {
    VGPRS_PER_SIMD / u16::from(waves.max(1)) / VGPR_GRANULE * VGPR_GRANULE
}
