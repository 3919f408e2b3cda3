//! The changes to one function's instructions.

use std::ops::Range;

use crate::address::Offset;
use crate::isa::{self, Inst};
use crate::order::SharedSort;
use crate::{Families, Family};

/// New instructions at the place of one old instruction. Branches to it land on their first word.
#[derive(Debug, Clone)]
pub struct Edit {
    pub at: Offset,
    /// The size of the old instruction, or 0 if it stays, behind the new ones.
    pub replaced: u32,
    pub families: Families,
    code: Range<u32>,
}

impl Edit {
    pub fn size(&self) -> u32 {
        self.code.end - self.code.start
    }
}

/// An instruction to add, `count` times, before the one `within` bytes into the edit at `at`.
#[derive(Clone, Copy)]
pub(super) struct Insertion {
    pub at: Offset,
    pub within: u32,
    pub inst: Inst,
    pub count: u8,
    pub family: Family,
}

/// At most one edit per instruction, in order.
#[derive(Default)]
pub struct Edits {
    list: Vec<Edit>,
    /// The edits' instructions, and behind them those of the edit being written.
    code: Vec<u8>,
}

/// A place in the edit being written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Position(u32);

impl Edits {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Edit> {
        self.list.iter()
    }

    /// The edits to the instructions in `range`.
    pub fn within(&self, range: Range<Offset>) -> &[Edit] {
        let first = self.list.partition_point(|edit| edit.at < range.start);
        &self.list[first..first + self.list[first..].partition_point(|edit| edit.at < range.end)]
    }

    pub fn at(&self, at: Offset) -> Option<&Edit> {
        self.list.binary_search_by_key(&at, |edit| edit.at).ok().map(|index| &self.list[index])
    }

    #[inline]
    pub fn code(&self, edit: &Edit) -> &[u8] {
        &self.code[edit.code.start as usize..edit.code.end as usize]
    }

    /// An edit's instructions, each with its offset in it.
    pub fn instructions(&self, edit: &Edit) -> impl Iterator<Item = (u32, Inst)> {
        isa::instructions(self.code(edit))
            .map(|(within, inst)| (within, inst.expect("edits hold whole instructions")))
    }

    pub(super) fn position(&self) -> Position {
        Position(self.code.len() as u32)
    }

    #[inline]
    pub(super) fn push(&mut self, inst: Inst) {
        inst.words().iter().for_each(|word| self.code.extend_from_slice(&word.to_le_bytes()));
    }

    /// Removes and returns what was pushed since `start`.
    pub(super) fn take_from(&mut self, start: Position) -> Vec<u8> {
        self.code.split_off(start.0 as usize)
    }

    /// Makes an edit of what was pushed since `start`. Out of order, it needs a [`Self::sort`].
    pub(super) fn finish(&mut self, start: Position, at: Offset, replaced: u32, families: Families) {
        // Most functions of a library have just one edit, and a vector would start with room for four.
        self.list.reserve_exact(usize::from(self.list.capacity() == 0));
        self.list.push(Edit { at, replaced, families, code: start.0..self.code.len() as u32 });
    }

    pub(super) fn sort(&mut self) {
        self.list.sort_by_number(|edit| edit.at.0.into());
    }

    fn index_of(&self, at: Offset) -> usize {
        self.list.binary_search_by_key(&at, |edit| edit.at).expect("there is an edit")
    }

    /// Takes the last `bytes` off the edit at `at`.
    pub(super) fn shorten(&mut self, at: Offset, bytes: u32) {
        let index = self.index_of(at);
        self.list[index].code.end -= bytes;
    }

    /// Gives the edit at `at` other instructions.
    pub(super) fn set_code(&mut self, at: Offset, code: &[Inst]) {
        let (index, start) = (self.index_of(at), self.position());
        code.iter().for_each(|&inst| self.push(inst));
        self.list[index].code = start.0..self.position().0;
    }

    /// Leaves the instruction at `at` as it was.
    pub(super) fn remove(&mut self, at: Offset) {
        self.list.remove(self.index_of(at));
    }

    /// Replaces instructions that have no edit yet by others of the same size.
    pub(super) fn replace_all(&mut self, replacements: Vec<(Offset, Inst)>, family: Family) {
        for &(at, inst) in &replacements {
            let start = self.position();
            self.push(inst);
            self.finish(start, at, inst.size(), Families::NONE.with(family));
        }
        self.sort();
    }

    /// Changes the instruction `within` bytes into the edit at `at` to one of the same size. That
    /// may be the old instruction, kept behind the edit.
    pub(super) fn amend(&mut self, at: Offset, within: u32, inst: Inst) {
        let index = self.index_of(at);
        let mut code = self.list[index].code.clone();
        if within == code.end - code.start {
            let start = self.position();
            self.code.extend_from_within(code.start as usize..code.end as usize);
            self.push(inst);
            code = start.0..self.position().0;
            (self.list[index].code, self.list[index].replaced) = (code.clone(), inst.size());
        }
        let target = self.code[(code.start + within) as usize..].as_chunks_mut().0;
        target.iter_mut().zip(inst.words()).for_each(|(bytes, word)| *bytes = word.to_le_bytes());
    }

    /// Adds `insertions`, which are in order.
    pub(super) fn insert(&mut self, insertions: &[Insertion]) {
        let mut old = std::mem::take(&mut self.list).into_iter().peekable();
        for group in insertions.chunk_by(|a, b| a.at == b.at) {
            let at = group[0].at;
            self.list.extend(std::iter::from_fn(|| old.next_if(|edit| edit.at < at)));
            let empty = Edit { at, replaced: 0, families: Families::NONE, code: 0..0 };
            let Edit { replaced, mut families, code, .. } =
                old.next_if(|edit| edit.at == at).unwrap_or(empty);
            let (start, mut copied) = (self.position(), code.start as usize);
            for insertion in group {
                let until = (code.start + insertion.within) as usize;
                self.code.extend_from_within(std::mem::replace(&mut copied, until)..until);
                (0..insertion.count).for_each(|_| self.push(insertion.inst));
                families = families.with(insertion.family);
            }
            self.code.extend_from_within(copied..code.end as usize);
            self.finish(start, at, replaced, families);
        }
        self.list.extend(old);
    }
}
