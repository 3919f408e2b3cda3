//! Shares one rewrite among all loads of the same bytes.
//!
//! The key is a hash of every byte. Options are no part of it, as a process has only one set.

use std::collections::VecDeque;
use std::process;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use once_cell::sync::OnceCell;

use super::guarded::Guarded;
use crate::dump::Digest;

/// The most bytes kept for objects that no executable holds.
const BUDGET: usize = 256 << 20;
/// The least that an entry counts for, which bounds their number.
const MIN_WEIGHT: usize = BUDGET / 1024;

/// The result for one object. It can be found for as long as anyone holds it.
pub struct Entry<T> {
    result: OnceCell<T>,
    /// The process whose thread is to fill `result`; a forked child must not wait for that thread.
    process: u32,
}

impl<T> Entry<T> {
    pub fn result(&self) -> &T {
        self.result.get().expect("only finished entries are handed out")
    }
}

pub struct Cache<T>(Guarded<Index<T>>);

struct Index<T> {
    entries: HashMap<Digest, Weak<Entry<T>>>,
    /// The newest entries with their weights, held so that they outlive their executables.
    newest: VecDeque<(Arc<Entry<T>>, usize)>,
    weight: usize,
}

impl<T> Cache<T> {
    pub fn new() -> Self {
        Self(Guarded::new(Index { entries: HashMap::default(), newest: VecDeque::new(), weight: 0 }))
    }

    /// The entry for `digest`. If there is none, one caller runs `compute`, which gives the result
    /// and its size, and the others wait. An error is not remembered.
    pub fn get<E>(
        &self,
        digest: Digest,
        compute: impl FnOnce() -> Result<(T, usize), E>,
    ) -> Result<Arc<Entry<T>>, E> {
        let process = process::id();
        let entry = self.0.with(|index| index.find_or_add(digest, process));
        let mut new_size = None;
        entry.result.get_or_try_init(|| {
            let (result, size) = compute()?;
            new_size = Some(size);
            Ok(result)
        })?;
        if let Some(size) = new_size {
            // Unmapping takes time, so what is evicted is dropped outside the lock.
            drop(self.0.with(|index| index.hold(&entry, size.max(MIN_WEIGHT))));
        }
        Ok(entry)
    }
}

impl<T> Index<T> {
    fn find_or_add(&mut self, digest: Digest, process: u32) -> Arc<Entry<T>> {
        let found = self.entries.get(&digest).and_then(Weak::upgrade);
        if let Some(entry) = found.filter(|entry| entry.process == process || entry.result.get().is_some()) {
            return entry;
        }
        if self.entries.len() == self.entries.capacity() {
            self.entries.retain(|_, entry| entry.strong_count() > 0);
            self.entries.reserve(self.entries.len());
        }
        let entry = Arc::new(Entry { result: OnceCell::new(), process });
        self.entries.insert(digest, Arc::downgrade(&entry));
        entry
    }

    /// Holds on to `entry`, and returns what had to make room.
    fn hold(&mut self, entry: &Arc<Entry<T>>, weight: usize) -> Vec<Arc<Entry<T>>> {
        let mut evicted = Vec::new();
        if weight <= BUDGET {
            self.newest.push_back((Arc::clone(entry), weight));
            self.weight += weight;
        }
        while let Some((oldest, weight)) = self.newest.pop_front_if(|_| self.weight > BUDGET) {
            self.weight -= weight;
            evicted.push(oldest);
        }
        evicted
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread;

    use super::*;

    /// The entry for `key`, which becomes `value` of `size` bytes if it has to be computed.
    fn get(cache: &Cache<u32>, key: u32, value: u32, size: usize) -> Arc<Entry<u32>> {
        cache.get(Digest::of(&key.to_le_bytes()), || Ok::<_, ()>((value, size))).unwrap()
    }

    #[test]
    fn the_oldest_goes_when_the_budget_is_spent() {
        let cache = Cache::new();
        (0..3).for_each(|key| drop(get(&cache, key, 1, BUDGET / 2)));
        assert_eq!([2, 1, 0].map(|key| *get(&cache, key, 2, 0).result()), [1, 1, 2]);
    }

    #[test]
    fn small_entries_are_bounded_in_number() {
        let cache = Cache::new();
        (0..50_000).for_each(|key| drop(get(&cache, key, 1, 0)));
        assert!(cache.0.with(|index| index.newest.len() == 1024 && index.entries.len() < 8192));
    }

    #[test]
    fn an_object_too_large_to_keep_is_shared_while_it_is_held() {
        let cache = Cache::new();
        let held = get(&cache, 0, 1, BUDGET + 1);
        assert_eq!(*get(&cache, 0, 2, 0).result(), 1);
        drop(held);
        assert_eq!(*get(&cache, 0, 3, 0).result(), 3);
    }

    #[test]
    fn an_error_is_not_remembered() {
        let cache = Cache::new();
        assert!(cache.get(Digest::of(&0u32.to_le_bytes()), || Err(())).is_err());
        assert_eq!(*get(&cache, 0, 7, 0).result(), 7);
    }

    #[test]
    fn other_objects_do_not_wait() {
        let cache = Cache::new();
        let (sender, receiver) = mpsc::channel();
        let slow = cache.get(Digest::of(b"slow"), || {
            thread::scope(|scope| drop(scope.spawn(|| sender.send(*get(&cache, 0, 7, 0).result()))));
            receiver.try_recv().map(|value| (value, 0))
        });
        assert_eq!(*slow.unwrap().result(), 7);
    }
}
