//! Sorting that shares its code.

use std::cmp::Ordering;

/// The standard sorts are compiled anew for each element type and key, at 5 to 10 KB apiece. These
/// sort the elements' indices in their place, so that one copy serves the whole library.
pub trait SharedSort<T> {
    /// A stable sort.
    fn sort_by_number(&mut self, key: impl Fn(&T) -> u64);

    fn sort_by_value(&mut self)
    where
        T: Ord;
}

impl<T> SharedSort<T> for [T] {
    fn sort_by_number(&mut self, key: impl Fn(&T) -> u64) {
        if !self.is_sorted_by_key(&key) {
            permute(self, order_by_number(self.len(), &|index| key(&self[index])));
        }
    }

    fn sort_by_value(&mut self)
    where
        T: Ord,
    {
        if !self.is_sorted() {
            permute(self, order_by(self.len(), &|a, b| self[a].cmp(&self[b])));
        }
    }
}

#[inline(never)]
fn order_by_number(count: usize, key: &dyn Fn(usize) -> u64) -> Vec<usize> {
    let mut keys: Vec<_> = (0..count).map(|index| (key(index), index)).collect();
    keys.sort_unstable();
    keys.into_iter().map(|(_, index)| index).collect()
}

#[inline(never)]
fn order_by(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut order: Vec<_> = (0..count).collect();
    order.sort_unstable_by(|&a, &b| compare(a, b));
    order
}

/// Puts the item that `order` names in each place, one cycle at a time.
#[inline(never)]
fn permute<T>(items: &mut [T], mut order: Vec<usize>) {
    for start in 0..items.len() {
        let mut place = start;
        while let from = std::mem::replace(&mut order[place], place)
            && from != start
        {
            items.swap(place, from);
            place = from;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_standard_sorts() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in 0..200 {
            let items: Vec<_> = (0..count).map(|_| (random.u64(..20), random.u8(..))).collect();
            let [mut ours, mut standard] = [items.clone(), items.clone()];
            ours.sort_by_number(|item| item.0);
            standard.sort_by_key(|item| item.0);
            assert_eq!(ours, standard);
            ours = items;
            ours.sort_by_value();
            standard.sort();
            assert_eq!(ours, standard);
        }
    }
}
