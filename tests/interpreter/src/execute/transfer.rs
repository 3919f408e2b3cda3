//! Moves data between VGPRs and memory, for every kind of address.

use super::registers::Wide;
use crate::machine::Machine;
use crate::wave::{Bank, Lanes, lanes_of};

/// How much each lane moves, and where in its VGPR a piece of less than a word lies.
#[derive(Debug, Clone, Copy)]
pub(super) enum Piece {
    /// Zero-extended by a load.
    Bytes(u32),
    Signed(u32),
    /// In bits 15:0; a load keeps the other half.
    Low(u32),
    /// In bits 31:16; a load keeps the other half.
    High(u32),
}

impl Piece {
    pub fn bytes(self) -> u32 {
        let (Self::Bytes(bytes) | Self::Signed(bytes) | Self::Low(bytes) | Self::High(bytes)) = self;
        bytes
    }

    pub fn dwords(self) -> usize {
        self.bytes().div_ceil(4) as usize
    }
}

impl Machine<'_> {
    /// What the active lanes find at `addresses`, one entry for each word.
    pub(super) fn fetch(&self, addresses: &Wide, piece: Piece) -> Vec<Lanes> {
        let word = |dword: usize| {
            let mut words = Lanes::default();
            for lane in lanes_of(self.wave.exec()) {
                words[lane] = self.memory.load(addresses[lane].wrapping_add(4 * dword as u64));
            }
            words
        };
        (0..piece.dwords()).map(word).collect()
    }

    /// Writes fetched words to the tuple that `field` names.
    pub(super) fn deliver(&mut self, field: u32, piece: Piece, words: &[Lanes]) {
        let spare = 32 - 8 * piece.bytes().min(4);
        let (mask, shift) = match piece {
            Piece::Low(_) => (0xFFFF, 0),
            Piece::High(_) => (0xFFFF_0000, 16),
            _ => (u32::MAX, 0),
        };
        for (number, words) in (self.wave.mode.vgpr(Bank::Dst, field)..).zip(words) {
            self.set_vgpr_bits(number, self.wave.exec(), mask, |lane| match piece {
                Piece::Signed(_) => ((words[lane] << spare) as i32 >> spare) as u32,
                _ => (words[lane] & u32::MAX >> spare) << shift,
            });
        }
    }

    /// Stores the active lanes of `words`.
    pub(super) fn put(&mut self, addresses: &Wide, piece: Piece, words: &[Lanes]) {
        let shift = if matches!(piece, Piece::High(_)) { 16 } else { 0 };
        for lane in lanes_of(self.wave.exec()) {
            for (dword, words) in words.iter().enumerate() {
                let address = addresses[lane].wrapping_add(4 * dword as u64);
                self.memory.store(address, piece.bytes().min(4), words[lane] >> shift);
            }
        }
    }

    /// Combines each active lane's `data` with memory, lane after lane, and returns what each found.
    pub(super) fn update(
        &mut self,
        addresses: &Wide,
        data: &[Lanes],
        combine: fn(u32, u32) -> u32,
    ) -> Vec<Lanes> {
        let mut found = vec![Lanes::default(); data.len()];
        for lane in lanes_of(self.wave.exec()) {
            for (dword, data) in data.iter().enumerate() {
                let address = addresses[lane].wrapping_add(4 * dword as u64);
                found[dword][lane] = self.memory.load(address);
                self.memory.store(address, 4, combine(found[dword][lane], data[lane]));
            }
        }
        found
    }
}
