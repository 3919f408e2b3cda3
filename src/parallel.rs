//! Work on independent items with threads that end with the call, as a guest library must.

use std::num::NonZeroUsize;
use std::thread;

use parking_lot::Mutex;

use crate::Error;

/// Below this much code per thread, starting one costs more than it saves.
const BYTES_PER_THREAD: usize = 1 << 20;
/// Batches per thread: enough to even out their load, few enough to keep the lock cold.
const BATCHES_PER_THREAD: usize = 32;

/// How many threads one rewrite uses.
#[derive(Debug, Clone, Copy)]
pub struct Threads(usize);

impl Threads {
    pub const ONE: Self = Self(1);

    pub fn for_work(code_bytes: usize, limit: Option<NonZeroUsize>) -> Self {
        match code_bytes / BYTES_PER_THREAD {
            0 | 1 => Self::ONE,
            useful => Self(
                limit.or_else(|| thread::available_parallelism().ok()).map_or(1, usize::from).min(useful),
            ),
        }
    }

    /// Runs `work` on every item. Of several errors the first item's is returned, whatever the timing.
    pub fn try_for_each<T: Send>(
        self,
        items: &mut [T],
        work: impl Fn(usize, &mut T) -> Result<(), Error> + Sync,
    ) -> Result<(), Error> {
        let size = items.len().div_ceil(self.0 * BATCHES_PER_THREAD).max(1);
        let helpers = self.0.min(items.len()).saturating_sub(1);
        let batches = Mutex::new(items.chunks_mut(size).enumerate());
        let worker = || loop {
            let (number, batch) = batches.lock().next()?;
            for (item, index) in batch.iter_mut().zip(number * size..) {
                if let Err(error) = work(index, item) {
                    return Some((index, error));
                }
            }
        };
        first_error(helpers, &worker).map_or(Ok(()), |(_, error)| Err(error))
    }

    /// The results of `work` for `0..count`, in order.
    pub fn try_map<T: Send + Default>(
        self,
        count: usize,
        work: impl Fn(usize) -> Result<T, Error> + Sync,
    ) -> Result<Vec<T>, Error> {
        let mut results = Vec::new();
        results.resize_with(count, T::default);
        self.try_for_each(&mut results, |index, result| {
            *result = work(index)?;
            Ok(())
        })?;
        Ok(results)
    }
}

/// An error, and the index of the item that it is about.
type Failure = Option<(usize, Error)>;

/// Runs `worker` on this thread and on `helpers` more.
fn first_error(helpers: usize, worker: &(dyn Fn() -> Failure + Sync)) -> Failure {
    thread::scope(|scope| {
        // If a thread cannot be started, the others do its share.
        let helpers: Vec<_> =
            (0..helpers).flat_map(|_| thread::Builder::new().spawn_scoped(scope, worker)).collect();
        let own = worker();
        let others = helpers
            .into_iter()
            .map(|helper| helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        others.chain([own]).flatten().min_by_key(|(index, _)| *index)
    })
}
