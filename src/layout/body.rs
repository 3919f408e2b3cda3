//! One function laid out with its edits in line, relative to its own start.

use std::ops::Range;

use smallvec::SmallVec;

use super::encode::CORRECTION_SIZE;
use super::islands::{self, Islands};
use crate::address::{Offset, Shift};
use crate::analysis::{self, Builder, EntryKind, Function, Meaning};
use crate::code_object::{CodeObject, ENTRY_ALIGNMENT};
use crate::isa::padding;
use crate::order::SharedSort;
use crate::patch::{Edit, Edits};
use crate::{Error, Families};

/// Room that the layout makes before the instruction at `at`. Branches to that land behind it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gap {
    pub at: Offset,
    pub kind: GapKind,
    pub size: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum GapKind {
    /// Corrects the value of the `s_get_pc_i64` before it.
    Correction,
    Islands,
    /// Aligns a kernel entry, in place of this many bytes of old padding from `at` on.
    Alignment(u32),
}

/// A place where the output differs from a plain copy.
pub enum Splice<'s> {
    Edit(&'s Edit),
    Gap(&'s Gap),
}

impl Splice<'_> {
    /// The old bytes that it stands in for.
    #[inline]
    pub fn old(&self) -> Range<Offset> {
        match self {
            Self::Edit(edit) => edit.at..edit.at + edit.replaced,
            Self::Gap(Gap { at, kind: GapKind::Alignment(replaced), .. }) => *at..*at + *replaced,
            Self::Gap(gap) => gap.at..gap.at,
        }
    }
}

/// Edits and gaps in one order.
#[inline]
pub fn splices<'s>(edits: &'s [Edit], gaps: &'s [Gap]) -> impl Iterator<Item = Splice<'s>> {
    let (mut edits, mut gaps) = (edits.iter().peekable(), gaps.iter().peekable());
    std::iter::from_fn(move || match gaps.next_if(|gap| edits.peek().is_none_or(|edit| gap.at <= edit.at)) {
        Some(gap) => Some(Splice::Gap(gap)),
        None => edits.next().map(Splice::Edit),
    })
}

#[derive(Default)]
pub struct Body {
    pub size: Offset,
    pub shifts: SmallVec<[Shift; 2]>,
    pub gaps: Vec<Gap>,
    pub islands: Option<Box<Islands>>,
}

/// Whether a builder has no literal of its own in which a move can be made up for.
pub fn needs_correction(builder: &Builder) -> bool {
    builder.addend.is_none() && builder.meaning != Meaning::Hint
}

pub fn correction(builder: &Builder) -> Gap {
    Gap { at: builder.at + 4, kind: GapKind::Correction, size: CORRECTION_SIZE }
}

impl Body {
    pub fn unmoved(function: &Function) -> Self {
        Self { size: function.size(), ..Self::default() }
    }

    pub fn inline(
        object: &CodeObject,
        function: &Function,
        edits: &Edits,
        families: Families,
    ) -> Result<Self, Error> {
        let mut gaps: Vec<_> =
            function.builders.iter().filter(|builder| needs_correction(builder)).map(correction).collect();
        gaps.extend(alignments(function));
        let mut body = Self { gaps, ..Self::default() };
        body.measure(object, function, edits)?;
        islands::relax(object, function, edits, families, &mut body)?;

        for entry in function.entries.iter().filter(|entry| matches!(entry.kind, EntryKind::Preload(_))) {
            let first = Offset(entry.at.0 - ENTRY_ALIGNMENT as u32);
            if u64::from(body.offset(entry.at) - body.offset(first)) != ENTRY_ALIGNMENT {
                let reason = "the code before the kernel's second entry outgrows its 256 bytes";
                return Err(analysis::refusal(object, function.start + entry.at, None, reason));
            }
        }
        Ok(body)
    }

    pub fn offset(&self, old: Offset) -> Offset {
        Shift::apply(&self.shifts, old)
    }

    /// Works out the size, the shifts and the size of each alignment.
    pub fn measure(&mut self, object: &CodeObject, function: &Function, edits: &Edits) -> Result<(), Error> {
        self.gaps.sort_by_value();
        self.gaps.dedup();
        self.shifts.clear();
        let (mut growth, mut alignments) = (0i64, Vec::new());
        for splice in splices(edits.iter().as_slice(), &self.gaps) {
            let old = splice.old();
            let (size, first_shifted) = match splice {
                // Branches to a kept instruction land on the edit, so only its second byte is shifted.
                Splice::Edit(edit) => (edit.size(), old.end.max(old.start + 1)),
                Splice::Gap(Gap { kind: GapKind::Alignment(_), .. }) => {
                    let start = (function.start + old.start).offset(growth);
                    (*alignments.push_mut((start.align_up(ENTRY_ALIGNMENT) - start) as u32), old.end)
                }
                Splice::Gap(gap) => (gap.size, old.end),
            };
            if size != old.end - old.start {
                growth += i64::from(size) - i64::from(old.end - old.start);
                self.shifts.push(Shift {
                    old: first_shifted,
                    new: Offset((i64::from(first_shifted.0) + growth) as u32),
                });
            }
        }
        let aligning = self.gaps.iter_mut().filter(|gap| matches!(gap.kind, GapKind::Alignment(_)));
        aligning.zip(alignments).for_each(|(gap, size)| gap.size = size);
        let size = u32::try_from(i64::from(function.size().0) + growth);
        self.size =
            Offset(size.map_err(|_| {
                analysis::refusal(object, function.start, None, "its function outgrows 4 GiB")
            })?);
        Ok(())
    }

    pub fn jumps_added(&self) -> usize {
        self.islands.as_ref().map_or(0, |islands| islands.jumps())
    }
}

/// A function with a kernel entry keeps its own address modulo 256; entries further in are padded.
fn alignments(function: &Function) -> impl Iterator<Item = Gap> {
    let inner =
        function.entries.iter().filter(|entry| entry.kind != EntryKind::Callable && entry.at != Offset(0));
    inner.map(|entry| {
        let mut at = entry.at;
        while let Some(before) = function.previous(at)
            && matches!(function.word(before), padding::NOP | padding::ZERO | padding::CODE_END)
            && (function.word(before) == padding::NOP
                || function.previous(before).is_some_and(|b| function.word(b) == function.word(before)))
            && !function.is_label(before)
            && entry.at - before < ENTRY_ALIGNMENT as u32
        {
            at = before;
        }
        Gap { at, kind: GapKind::Alignment(entry.at - at), size: 0 }
    })
}
