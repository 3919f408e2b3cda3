//! Gives each function its address: in order within the old text, using up its padding, with the
//! smallest functions that cover the overflow in an appended segment.

use std::collections::BTreeMap;
use std::ops::Range;

use super::body::Body;
use super::encode::FORWARDER_SIZE;
use super::{FETCH_AHEAD, Mobility, pinned};
use crate::address::Addr;
use crate::analysis::{Function, Program};
use crate::code_object::ENTRY_ALIGNMENT;
use crate::order::SharedSort;
use crate::patch::Plan;

/// An instruction cache line; a function keeps its alignment up to this.
const CACHE_LINE: u64 = 128;

/// The executable memory that holds no function.
pub struct Room {
    /// From start to end, in the old sections. Only kept where a pinned function could use it.
    free: BTreeMap<Addr, Addr>,
    appended_end: Addr,
    /// The end of what is in use, for each old section by its end.
    used: BTreeMap<Addr, Addr>,
}

impl Room {
    pub fn new(program: &Program) -> Self {
        Self { free: BTreeMap::new(), appended_end: program.object.appended_start(), used: BTreeMap::new() }
    }

    pub fn appended_end(&self) -> Addr {
        self.appended_end
    }

    pub fn used_until(&self, section: Range<Addr>) -> Addr {
        self.used.get(&section.end).copied().unwrap_or(section.end)
    }

    /// Takes `size` bytes from within `window`: its lowest free ones, or its highest.
    pub fn take(&mut self, size: i64, window: Range<Addr>, lowest: bool) -> Option<Addr> {
        let start = self.find(size, window, lowest)?;
        self.occupy(start..start.offset(size));
        Some(start)
    }

    /// Takes the `size` free bytes nearest to `address`.
    pub fn take_near(&mut self, size: i64, address: Addr) -> Addr {
        let above = self.find(size, address..Addr(u64::MAX), true);
        let nearest = self
            .find(size, Addr(0)..address, false)
            .into_iter()
            .chain(above)
            .min_by_key(|&start| (start - address).abs());
        let start = nearest.unwrap_or(self.appended_end);
        self.occupy(start..start.offset(size));
        start
    }

    fn find(&self, size: i64, window: Range<Addr>, lowest: bool) -> Option<Addr> {
        let first = self.free.range(..window.start).next_back().map_or(window.start, |(&start, _)| start);
        let ranges = self.free.range(first..window.end).map(|(&start, &end)| start..end);
        let clipped = ranges.map(|range| range.start.max(window.start)..range.end.min(window.end));
        let mut large = clipped.filter(|range| range.start.offset(size) <= range.end);
        let appended = Some(self.appended_end)
            .filter(|&start| window.start <= start && start.offset(size) <= window.end);
        if lowest {
            large.next().map(|range| range.start).or(appended)
        } else {
            appended.or_else(|| large.next_back().map(|range| range.end.offset(-size)))
        }
    }

    fn occupy(&mut self, taken: Range<Addr>) {
        let Some((&start, &end)) =
            self.free.range(..=taken.start).next_back().filter(|(_, end)| **end >= taken.end)
        else {
            return self.appended_end = taken.end;
        };
        self.free.remove(&start);
        self.free
            .extend([(start, taken.start), (taken.end, end)].into_iter().filter(|(start, end)| start < end));
        if let Some((_, used)) = self.used.range_mut(taken.end..).next() {
            *used = taken.end.max(*used);
        }
    }
}

/// The ranges in order, with those that touch made one.
pub fn merged(mut ranges: Vec<Range<Addr>>) -> Vec<Range<Addr>> {
    ranges.sort_by_number(|range| range.start.0);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        if touches {
            last.end = last.end.max(next.end);
        }
        touches
    });
    ranges
}

/// A function that may move.
struct Item {
    index: usize,
    old: Addr,
    size: i64,
    /// It keeps its address modulo this.
    modulus: u64,
}

impl Item {
    fn new(index: usize, function: &Function, body: &Body) -> Self {
        let natural = 1 << function.start.0.trailing_zeros().min(CACHE_LINE.ilog2());
        let modulus = if function.kernels().next().is_some() { ENTRY_ALIGNMENT } else { natural };
        // One that can run off its end must find a trap there.
        Self {
            index,
            old: function.start,
            size: i64::from(body.size.0) + 4 * i64::from(function.runs_off),
            modulus,
        }
    }

    fn aligned(&self, address: Addr) -> Addr {
        address.offset((self.old - address) & (self.modulus as i64 - 1))
    }

    /// The first place from `cursor` on that avoids `obstacles`, which are dropped once passed.
    fn fit(&self, mut cursor: Addr, obstacles: &mut &[Range<Addr>]) -> Addr {
        loop {
            let start = self.aligned(cursor);
            match obstacles.split_first() {
                Some((obstacle, rest)) if obstacle.start < start.offset(self.size) => {
                    (cursor, *obstacles) = (cursor.max(obstacle.end), rest)
                }
                _ => return start,
            }
        }
    }
}

/// Returns each function's new start, and leaves in `room` what they do not take.
pub fn place(
    program: &Program,
    plans: &[Plan],
    bodies: &[Body],
    mobility: &[Mobility],
    room: &mut Room,
) -> Vec<Addr> {
    let functions = &program.functions;
    let mut starts: Vec<_> = functions.iter().map(|function| function.start).collect();
    let has_pins = mobility.iter().any(|mobility| matches!(mobility, Mobility::Pinned(_)));
    let mut evicted = Vec::new();
    for section in program.object.code.iter().map(|section| section.range()) {
        let position = |address| functions.partition_point(|function| function.start < address);
        let data = |address| program.data.partition_point(|data| data.start < address);
        let mut occupied = program.data[data(section.start)..data(section.end)].to_vec();
        let (mut items, mut wanted, mut old_end) = (Vec::new(), Vec::new(), section.start);
        for index in position(section.start)..position(section.end) {
            let function = &functions[index];
            old_end = function.range().end;
            match mobility[index] {
                Mobility::Free => {}
                Mobility::Forwarded(_) => {
                    occupied.push(function.start..function.start.offset(FORWARDER_SIZE))
                }
                Mobility::Stays => occupied.push(function.range()),
                Mobility::Pinned(_) => {
                    occupied.push(function.range());
                    wanted.push(pinned::surroundings(function, &plans[index]));
                }
            }
            if matches!(mobility[index], Mobility::Free | Mobility::Forwarded(_)) {
                items.push(Item::new(index, function, &bodies[index]));
            }
        }

        // The padding that covers instruction fetch at the section's end stays.
        let space = section.start..section.end.offset(-FETCH_AHEAD.min(section.end - old_end));
        let obstacles = merged(occupied.iter().cloned().chain(wanted).collect());
        let mut slack = evict(&mut items, &space, &obstacles, &mut evicted);
        let (mut cursor, mut obstacles) = (space.start, &obstacles[..]);
        let mut used = occupied.iter().map(|range| range.end).fold(section.start, Addr::max);
        for item in items {
            let mut ahead = obstacles;
            let tight = item.fit(cursor, &mut ahead);
            // With room to spare, a function keeps its address.
            let start = if (1..=slack).contains(&(item.old - tight)) {
                item.fit(item.old, &mut ahead)
            } else {
                tight
            };
            if start.offset(item.size) > space.end {
                evicted.push(item);
                continue;
            }
            slack -= start - tight;
            (starts[item.index], cursor, obstacles) = (start, start.offset(item.size), ahead);
            used = used.max(cursor);
            occupied.extend(has_pins.then_some(start..cursor));
        }
        room.used.insert(section.end, used);
        if has_pins {
            let bounds = merged(
                occupied
                    .into_iter()
                    .chain([section.start..section.start, section.end..section.end])
                    .collect(),
            );
            let gaps = bounds
                .iter()
                .zip(&bounds[1..])
                .map(|(before, after)| (before.end.align_up(4), Addr(after.start.0 & !3)));
            room.free.extend(gaps.filter(|(start, end)| start < end));
        }
    }

    evicted.sort_by_number(|item| item.index as u64);
    for item in evicted {
        starts[item.index] = item.aligned(room.appended_end);
        room.appended_end = starts[item.index].offset(item.size);
    }
    starts
}

/// Moves items to `evicted` until the rest should fit, and returns the bytes then to spare.
fn evict(
    items: &mut Vec<Item>,
    space: &Range<Addr>,
    mut obstacles: &[Range<Addr>],
    evicted: &mut Vec<Item>,
) -> i64 {
    let end =
        items.iter().fold(space.start, |cursor, item| item.fit(cursor, &mut obstacles).offset(item.size));
    let mut overflow = end - space.end;
    if overflow <= 0 {
        return -overflow;
    }
    let mut by_size: Vec<_> = items.iter().map(|item| (item.size, item.index)).collect();
    by_size.sort_by_number(|&(size, _)| size as u64);
    let mut chosen = Vec::new();
    while overflow > 0 && !by_size.is_empty() {
        let covering = by_size.partition_point(|&(size, _)| size < overflow).min(by_size.len() - 1);
        let (size, index) = by_size.remove(covering);
        overflow -= size;
        chosen.push(index);
    }
    chosen.sort_by_number(|&index| index as u64);
    evicted.extend(items.extract_if(.., |item| chosen.binary_search(&item.index).is_ok()));
    0
}
