//! The memory that holds a rewritten object.

use std::fmt;
use std::ops::{Deref, DerefMut};

use crate::Error;

/// The bytes of a rewritten object. Their address is stable and at least 8-aligned.
pub struct Image(memmap2::MmapMut);

impl Image {
    pub(crate) fn zeroed(size: usize) -> Result<Self, Error> {
        memmap2::MmapMut::map_anon(size).map(Self).map_err(|_| Error::OutOfMemory(size))
    }
}

impl Deref for Image {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Image {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({} bytes)", self.len())
    }
}
