//! The threads and the decompression buffers that all files of a run share.

use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::ops::{Deref, DerefMut};
use std::sync::mpsc;
use std::thread;

use memmap2::{Advice, MmapMut, MmapOptions};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::{Error, MAX_DECOMPRESSED_SIZE, Within};

/// A pool of threads, started when there first are two things to do, and their buffers.
pub struct Workers {
    jobs: Option<NonZeroUsize>,
    pool: OnceCell<Option<rayon::ThreadPool>>,
    spare: Mutex<Vec<MmapMut>>,
}

impl Workers {
    /// Uses at most `jobs` threads, and at most one per core.
    pub fn new(jobs: Option<NonZeroUsize>) -> Self {
        Self { jobs, pool: OnceCell::new(), spare: Mutex::default() }
    }

    /// Applies `work` to the items in parallel, and returns the results in order.
    pub fn map<I: Send, T: Send>(&self, items: Vec<I>, work: impl Fn(I) -> T + Sync + Send) -> Vec<T> {
        let start = || {
            let cores = thread::available_parallelism().ok()?;
            let threads = self.jobs.map_or(cores, |jobs| jobs.min(cores));
            rayon::ThreadPoolBuilder::new().num_threads(threads.get()).build().ok()
        };
        match (items.len() > 1).then(|| self.pool.get_or_init(start)) {
            Some(Some(pool)) => pool.install(|| items.into_par_iter().with_max_len(1).map(work).collect()),
            _ => items.into_iter().map(work).collect(),
        }
    }

    /// How many threads the caller may use for one object: one, if the others have work of their own.
    pub fn jobs_per_object(&self) -> Option<NonZeroUsize> {
        rayon::current_thread_index().map_or(self.jobs, |_| Some(NonZeroUsize::MIN))
    }

    /// Room to decompress `size` bytes into. Fresh pages cost more than zstd does, so it is reused.
    pub(super) fn buffer(&self, size: u64) -> Result<Buffer<'_>, Error> {
        if size > MAX_DECOMPRESSED_SIZE {
            return Err(Error(format!(
                "it decompresses to {size} bytes, past the limit of {MAX_DECOMPRESSED_SIZE} bytes"
            )));
        }
        let size = size as usize;
        let spare = self.spare.lock().pop();
        let map = match spare.filter(|map| map.len() >= size) {
            Some(map) => map,
            None => {
                // Pages that are never touched cost nothing.
                let map = MmapOptions::new().len(size.next_power_of_two()).no_reserve_swap().map_anon();
                let map = map.within(format_args!("no memory for {size} bytes"))?;
                let _ = map.advise(Advice::HugePage);
                map
            }
        };
        Ok(Buffer { map: Some(map), size, workers: self })
    }
}

/// Decompressed bytes. Their memory goes back to the [`Workers`].
pub struct Buffer<'w> {
    map: Option<MmapMut>,
    size: usize,
    workers: &'w Workers,
}

impl Buffer<'_> {
    /// Takes exactly its size from `decoder`, and reads on to the end, where a decoder checks its checksum.
    pub(super) fn fill_from(&mut self, mut decoder: impl Read) -> io::Result<()> {
        const STEP: usize = 8 << 20;
        const PAGE: usize = 4096;
        if self.size <= STEP || self.workers.jobs == Some(NonZeroUsize::MIN) {
            decoder.read_exact(self)?;
        } else {
            // Inflating is serial, and faulting pages in adds a quarter to it. Another thread does that, but
            // only a step ahead, since the size may be a lie.
            let (sender, steps) = mpsc::sync_channel(1);
            let mut untouched = self.chunks_mut(STEP);
            let fault_in = move || {
                untouched.try_for_each(|step| {
                    step.iter_mut().step_by(PAGE).for_each(|byte| *byte = 0);
                    sender.send(step)
                })
            };
            thread::scope(|scope| {
                thread::Builder::new().spawn_scoped(scope, fault_in)?;
                steps.into_iter().try_for_each(|step| decoder.read_exact(step))
            })?;
        }
        if decoder.read(&mut [0])? == 0 { Ok(()) } else { Err(io::Error::other("it has more")) }
    }
}

impl Deref for Buffer<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.map.as_ref().map_or(&[], |map| &map[..self.size])
    }
}

impl DerefMut for Buffer<'_> {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.map.as_mut().map_or(&mut [], |map| &mut map[..self.size])
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        self.workers.spare.lock().extend(self.map.take());
    }
}
