//! Which registers may hold parts of which PC-derived addresses.

use smallvec::SmallVec;

use crate::isa::{Inst, ScalarSet, Sreg, Vgpr};
use crate::order::SharedSort;

/// More values than this from one origin in one place are no longer told apart, which ends loops.
const MAX_VALUES: usize = 4;
/// The most VGPRs that an operand spans.
const MAX_TUPLE: u8 = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Scalar(u8),
    /// All lanes of a VGPR.
    Vector(u16),
    Lane(u16, u8),
}

impl Place {
    pub fn scalar(register: Sreg) -> Self {
        Self::Scalar(register.0)
    }
}

/// The instruction that read the PC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    /// The builder with this index.
    Builder(u32),
    /// The call at this offset.
    Call(u32),
}

/// A 32-bit part of the PC plus a distance.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    /// Anything computed from it in a way that is not followed.
    Computed,
    Low(i32),
    High(i64),
    /// The carry out of `Low(from)` plus `addend`, or the borrow if `subtracts`.
    Carry {
        from: i32,
        addend: u32,
        subtracts: bool,
    },
}

/// One thing that a place may hold; `None` is anything that is not derived from the PC.
pub(super) type Content = Option<(Origin, Part)>;
pub(super) type Contents = SmallVec<[Content; 2]>;

/// Sorted. A place that is not listed holds `None`.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct State(Vec<(Place, Content)>);

impl State {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn holders(&self) -> Holders {
        let mut holders = Holders { scalars: ScalarSet::EMPTY, vectors: None };
        for &(place, _) in &self.0 {
            match place {
                Place::Scalar(register) => holders.scalars |= ScalarSet(1 << register),
                Place::Vector(register) | Place::Lane(register, _) => {
                    let distances = holders.vectors.get_or_insert([u8::MAX; 256]);
                    for distance in 0..MAX_TUPLE {
                        let nearest = &mut distances[usize::from((register as u8).wrapping_sub(distance))];
                        *nearest = distance.min(*nearest);
                    }
                }
            }
        }
        holders
    }

    fn span(&self, first: Place, last: Place) -> std::ops::Range<usize> {
        self.0.partition_point(|entry| entry.0 < first)..self.0.partition_point(|entry| entry.0 <= last)
    }

    pub fn get(&self, place: Place) -> Contents {
        let contents: Contents = self.0[self.span(place, place)].iter().map(|entry| entry.1).collect();
        if contents.is_empty() { Contents::from_elem(None, 1) } else { contents }
    }

    /// Everything in any lane of a VGPR.
    pub fn lanes(&self, register: Vgpr) -> impl Iterator<Item = Content> {
        self.0[self.span(Place::Lane(register.0, 0), Place::Lane(register.0, 31))].iter().map(|entry| entry.1)
    }

    pub fn all(&self) -> impl Iterator<Item = (Place, Origin, Part)> {
        self.0.iter().filter_map(|&(place, content)| content.map(|(origin, part)| (place, origin, part)))
    }

    pub fn set(&mut self, place: Place, mut contents: Contents) {
        if let Place::Vector(register) = place {
            self.0.drain(self.span(Place::Lane(register, 0), Place::Lane(register, 31)));
        }
        contents.sort_by_value();
        contents.dedup();
        if contents[..] == [None] {
            contents.clear();
        }
        self.0.splice(self.span(place, place), contents.into_iter().map(|content| (place, content)));
    }

    /// Adds what another path brings. `blurred` is told of each value that is given up for `Computed`.
    pub fn join(&mut self, other: &Self, mut blurred: impl FnMut(Origin, Part)) -> bool {
        if self == other {
            return false;
        }
        let absent_from = |state: &Self, place| state.span(place, place).is_empty().then_some((place, None));
        let mut added: Vec<_> = (other.0.iter().copied())
            .chain(self.places().flat_map(|place| absent_from(other, place)))
            .chain(other.places().flat_map(|place| absent_from(self, place)))
            .filter(|entry| self.0.binary_search(entry).is_err())
            .collect();
        added.sort_by_value();
        let mut changed = false;
        let origin = |entry: &(Place, Content)| (entry.0, entry.1.map(|(origin, _)| origin));
        for new in added.chunk_by(|a, b| origin(a) == origin(b)) {
            let key = origin(&new[0]);
            let old = self.0.partition_point(|entry| origin(entry) < key)
                ..self.0.partition_point(|entry| origin(entry) <= key);
            let mut values: SmallVec<[_; MAX_VALUES]> =
                self.0[old.clone()].iter().chain(new).copied().collect();
            values.sort_by_value();
            if values.len() > MAX_VALUES || matches!(values[0].1, Some((_, Part::Computed))) {
                for (origin, part) in values.iter_mut().flat_map(|entry| &mut entry.1) {
                    blurred(*origin, std::mem::replace(part, Part::Computed));
                }
                values.truncate(1);
            }
            changed |= self.0[old.clone()] != values[..];
            self.0.splice(old, values);
        }
        changed
    }

    /// The places that are listed, each once.
    fn places(&self) -> impl Iterator<Item = Place> {
        let after = |&place: &Place| self.0.get(self.span(place, place).end).map(|entry| entry.0);
        std::iter::successors(self.0.first().map(|entry| entry.0), after)
    }
}

/// The registers that hold anything of interest, VGPRs whatever their bank.
pub(super) struct Holders {
    scalars: ScalarSet,
    /// For each place in a bank, how many registers on the next holder is.
    vectors: Option<[u8; 256]>,
}

impl Holders {
    #[inline(always)]
    pub fn include_vectors(&self) -> bool {
        self.vectors.is_some()
    }

    #[inline(always)]
    pub fn include_scalar_of(&self, inst: &Inst) -> bool {
        inst.scalar_effects().named().intersects(self.scalars)
    }

    #[inline(always)]
    pub fn include_vector_of(&self, inst: &Inst) -> bool {
        let (Some(distances), mut is_named) = (&self.vectors, false) else { return false };
        inst.for_each_tuple(|tuple| is_named |= distances[usize::from(tuple.index)] < tuple.dwords);
        is_named
    }
}
