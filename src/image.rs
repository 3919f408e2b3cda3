//! The memory that holds a rewritten object.

use std::fmt;
use std::ops::{Deref, DerefMut};

use memmap2::{Advice, MmapMut};

use crate::Error;
use crate::parallel::Threads;

const HUGE_PAGE: usize = 2 << 20;
const POPULATED_AT_ONCE: usize = 4 * HUGE_PAGE;

/// The bytes of a rewritten object. Their address is stable and page-aligned.
pub struct Image {
    pages: MmapMut,
    size: usize,
}

impl Image {
    /// Faulting fresh pages in one by one would cost more than the whole rewrite, so they are huge
    /// where that adds at most half to the size, and populated ahead of use.
    pub(crate) fn zeroed(size: usize, threads: Threads) -> Result<Self, Error> {
        let huge = (size + (size / 2).min(HUGE_PAGE - 1)) / HUGE_PAGE * HUGE_PAGE;
        // Linux aligns a mapping for huge pages if its length is a multiple of theirs.
        let length = if huge == 0 { size } else { size.next_multiple_of(HUGE_PAGE) };
        let pages = MmapMut::map_anon(length).map_err(|_| Error::OutOfMemory(size))?;
        // Advice that the kernel does not take costs only time.
        if huge != 0 {
            let _ = pages.advise_range(Advice::HugePage, 0, huge);
        }
        threads.try_map(size.div_ceil(POPULATED_AT_ONCE), |index| {
            let start = index * POPULATED_AT_ONCE;
            let _ = pages.advise_range(Advice::PopulateWrite, start, POPULATED_AT_ONCE.min(size - start));
            Ok(())
        })?;
        Ok(Self { pages, size })
    }
}

impl Deref for Image {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.pages[..self.size]
    }
}

impl DerefMut for Image {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.pages[..self.size]
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({} bytes)", self.size)
    }
}
