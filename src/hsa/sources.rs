//! Where the bytes behind the runtime's readers are.

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};
use std::sync::Arc;

use foldhash::HashMap;
use memmap2::{Mmap, MmapOptions};

use super::guarded::Guarded;
use super::sys::{HSA_STATUS_SUCCESS, hsa_status_t};

/// The bytes of a code object. Noting them reads none.
pub enum Source {
    Memory {
        start: *const u8,
        size: usize,
    },
    /// A mapping of our own, since the caller may close its descriptor at once.
    File(io::Result<Mmap>),
}

// SAFETY: the memory is only read, and its owner keeps it unchanged for every thread's loads.
unsafe impl Send for Source {}
// SAFETY: as above.
unsafe impl Sync for Source {}

impl Source {
    /// Maps `size` bytes of an open file from `offset`; 0 means the rest.
    ///
    /// # Safety
    /// `file` is open, and does not change while a reader on it lives.
    pub unsafe fn file(file: RawFd, offset: usize, size: usize) -> Self {
        // SAFETY: the caller's promise; the descriptor is not closed here.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(file) });
        Self::File(file.metadata().and_then(|metadata| {
            // Pages past the end of the file would fault.
            let rest = (metadata.len() as usize).saturating_sub(offset);
            let size = if size == 0 { rest } else { size.min(rest) };
            // SAFETY: the caller's promise.
            unsafe { MmapOptions::new().offset(offset as u64).len(size).map_copy_read_only(&*file) }
        }))
    }

    /// # Safety
    /// Memory that the source points to is still alive, as HSA demands during a load.
    pub unsafe fn bytes(&self) -> Result<&[u8], &io::Error> {
        match self {
            // SAFETY: the caller's promise. The runtime accepted the pointer, so it is not null.
            Self::Memory { start, size } => Ok(unsafe { std::slice::from_raw_parts(*start, *size) }),
            Self::File(mapping) => mapping.as_deref(),
        }
    }
}

/// The sources of live handles of one kind.
///
/// A rewrite gives another thread far more time to destroy a handle in mid-load than the runtime
/// alone would. So whichever of the two finishes last destroys the runtime's object.
#[derive(Default)]
pub struct Sources(Guarded<HashMap<u64, Arc<Source>>>);

impl Sources {
    pub fn insert(&self, handle: u64, source: Source) {
        self.0.with(|sources| sources.insert(handle, Arc::new(source)));
    }

    /// Runs `load` with the handle's source, if it has one.
    pub fn lend(
        &self,
        handle: u64,
        load: impl FnOnce(Option<&Source>) -> hsa_status_t,
        destroy: impl FnOnce() -> hsa_status_t,
    ) -> hsa_status_t {
        let source = self.0.with(|sources| sources.get(&handle).cloned());
        let status = load(source.as_deref());
        if source.and_then(Arc::into_inner).is_some() {
            destroy();
        }
        status
    }

    /// Forgets the handle before it is destroyed, because the runtime reuses it at once.
    pub fn remove(&self, handle: u64, destroy: impl FnOnce() -> hsa_status_t) -> hsa_status_t {
        match self.0.with(|sources| sources.remove(&handle)).map(Arc::into_inner) {
            Some(None) => HSA_STATUS_SUCCESS,
            _ => destroy(),
        }
    }
}
