//! Sorting that shares its code.

/// The standard sorts are compiled anew for each element type and key, at 5 to 10 KB apiece. With
/// every key made a number and cached, one copy serves the whole library.
pub trait SortByNumber<T> {
    /// A stable sort.
    fn sort_by_number(&mut self, key: impl Fn(&T) -> u64);
}

impl<T> SortByNumber<T> for [T] {
    fn sort_by_number(&mut self, key: impl Fn(&T) -> u64) {
        if !self.is_sorted_by_key(&key) {
            self.sort_by_cached_key(key);
        }
    }
}
