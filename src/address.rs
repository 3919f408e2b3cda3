//! Addresses in a code object, and the map from the input's to the output's.

use std::fmt;
use std::ops::{Add, Range, Sub};

/// A virtual address, relative to the object's load base.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct Addr(pub u64);

impl Addr {
    /// The address `distance` bytes away. It wraps, as the hardware's sums do.
    pub const fn offset(self, distance: i64) -> Self {
        Self(self.0.wrapping_add_signed(distance))
    }

    /// The first multiple of `alignment` at or above this address.
    pub const fn align_up(self, alignment: u64) -> Self {
        Self(self.0.next_multiple_of(alignment))
    }
}

impl Add<Offset> for Addr {
    type Output = Addr;

    fn add(self, offset: Offset) -> Addr {
        self.offset(offset.0.into())
    }
}

impl Sub for Addr {
    type Output = i64;

    fn sub(self, other: Addr) -> i64 {
        self.0.wrapping_sub(other.0) as i64
    }
}

impl fmt::Display for Addr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Debug for Addr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A byte offset from the start of a function.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Offset(pub u32);

impl Offset {
    /// The offset as an index into the function's bytes.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

impl Add<u32> for Offset {
    type Output = Offset;

    fn add(self, bytes: u32) -> Offset {
        Offset(self.0 + bytes)
    }
}

impl Sub for Offset {
    type Output = u32;

    fn sub(self, other: Offset) -> u32 {
        self.0 - other.0
    }
}

/// From the instruction at `old` on, a function's code lies at `new`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shift {
    /// An offset in the input's function.
    pub old: Offset,
    /// The same place in the output's function.
    pub new: Offset,
}

impl Shift {
    #[inline]
    pub(crate) fn apply(shifts: &[Shift], old: Offset) -> Offset {
        match shifts[..shifts.partition_point(|shift| shift.old <= old)].last() {
            Some(shift) => shift.new + (old - shift.old),
            None => old,
        }
    }
}

/// Where one function went. Its instructions stay contiguous and in order.
#[derive(Debug, Clone, Default)]
pub struct Move {
    /// Its instructions in the input, trailing padding aside.
    pub old: Range<Addr>,
    /// Its instructions in the output.
    pub new: Range<Addr>,
    /// One entry after each edit that changed size, in order.
    pub shifts: smallvec::SmallVec<[Shift; 2]>,
}

impl Move {
    /// Where the instruction at `old` went. For a replaced one, that is its replacement's first word.
    pub fn offset(&self, old: Offset) -> Offset {
        Shift::apply(&self.shifts, old)
    }

    /// Like [`Move::offset`], for an address. Those in the padding behind the function go to its end.
    pub fn map(&self, old: Addr) -> Addr {
        if old >= self.old.end {
            return self.new.end;
        }
        self.new.start + self.offset(Offset((old - self.old.start) as u32))
    }
}

/// Code outside any function that stands in for an instruction of a pinned one.
#[derive(Debug, Clone)]
pub struct Trampoline {
    /// The replaced instruction, which is now a branch.
    pub site: Addr,
    /// The replacement and the branch back.
    pub code: Range<Addr>,
}

/// Where the input's code lies in the output. Data never moves.
#[derive(Debug, Clone, Default)]
pub struct AddressMap {
    /// Every function, moved or not, in the input's order. The output's order may differ.
    pub moves: Vec<Move>,
    /// In the order of their sites.
    pub trampolines: Vec<Trampoline>,
}

impl AddressMap {
    /// The function that has an instruction at `old`.
    pub fn function(&self, old: Addr) -> Option<&Move> {
        let after = self.moves.partition_point(|function| function.old.start <= old);
        self.moves[..after].last().filter(|function| old < function.old.end)
    }

    /// Where the instruction at `old` went; `None` for data and padding.
    pub fn map(&self, old: Addr) -> Option<Addr> {
        self.function(old).map(|function| function.map(old))
    }

    /// The pieces that the code in `old` became, one per function that it touches.
    pub fn ranges(&self, old: Range<Addr>) -> impl Iterator<Item = Range<Addr>> + '_ {
        let first = self.moves.partition_point(|function| function.old.end <= old.start);
        self.moves[first..]
            .iter()
            .take_while(move |function| function.old.start < old.end)
            .map(move |function| function.map(old.start.max(function.old.start))..function.map(old.end))
    }

    /// Whether every instruction kept its address.
    pub fn is_identity(&self) -> bool {
        self.moves.iter().all(|function| function.old == function.new && function.shifts.is_empty())
    }
}
