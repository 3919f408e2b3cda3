//! Bounds-checked reading of little-endian headers.

use std::ops::Range;

use super::Error;

/// Reads fields one after another.
pub(super) struct Fields<'a> {
    bytes: &'a [u8],
    pub position: usize,
}

impl<'a> Fields<'a> {
    pub fn at(bytes: &'a [u8], position: usize) -> Self {
        Self { bytes, position }
    }

    pub fn bytes(&mut self, size: u64) -> Result<&'a [u8], Error> {
        let range = range_in(self.bytes, self.position as u64, size)?;
        self.position = range.end;
        Ok(&self.bytes[range])
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let bytes = self.bytes(N as u64)?;
        Ok(std::array::from_fn(|index| bytes[index]))
    }

    pub fn u16(&mut self) -> Result<u16, Error> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32, Error> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64, Error> {
        self.array().map(u64::from_le_bytes)
    }
}

/// The `size` bytes at `offset`, if `bytes` has them.
pub(super) fn range_in(bytes: &[u8], offset: u64, size: u64) -> Result<Range<usize>, Error> {
    match offset.checked_add(size) {
        Some(end) if end <= bytes.len() as u64 => Ok(offset as usize..end as usize),
        _ => {
            Err(Error(format!("cut short: {size} bytes at offset {offset} pass the end at {}", bytes.len())))
        }
    }
}

/// Refuses payloads that share bytes: a small file could otherwise ask for any amount of work.
pub(super) fn check_disjoint(payloads: impl Iterator<Item = Range<usize>>) -> Result<(), Error> {
    let mut payloads: Vec<_> = payloads.filter(|payload| !payload.is_empty()).collect();
    payloads.sort_unstable_by_key(|payload| payload.start);
    match payloads.windows(2).find(|pair| pair[0].end > pair[1].start) {
        Some(pair) => Err(Error(format!("two payloads overlap at offset {}", pair[1].start))),
        None => Ok(()),
    }
}
