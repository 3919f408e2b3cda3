//! The order in which a solver visits things.

/// Indices to visit, in sweeps from low to high. Finishing a sweep before going back keeps many
/// loops around the same code from costing one pass each.
pub struct Worklist {
    bits: Vec<u64>,
    count: usize,
    position: usize,
}

impl Worklist {
    pub fn new(size: usize) -> Self {
        Self { bits: vec![0; size / 64 + 1], count: 0, position: 0 }
    }

    pub fn insert(&mut self, index: usize) {
        if self.count == 0 {
            self.position = index;
        }
        self.count += usize::from(self.bits[index / 64] >> (index % 64) & 1 == 0);
        self.bits[index / 64] |= 1 << (index % 64);
    }

    pub fn pop_first(&mut self) -> Option<usize> {
        self.count = self.count.checked_sub(1)?;
        loop {
            let ahead = self.bits[self.position / 64] >> (self.position % 64);
            if ahead != 0 {
                let index = self.position + ahead.trailing_zeros() as usize;
                self.bits[index / 64] &= !(1 << (index % 64));
                self.position = index + 1;
                return Some(index);
            }
            self.position = (self.position / 64 + 1) % self.bits.len() * 64;
        }
    }
}
