//! The address map, in the terms that DWARF needs.

use std::cell::Cell;
use std::ops::Range;

use super::{DwarfError, Result};
use crate::address::{Addr, AddressMap, Move};

/// Code that is contiguous in the output: part of one function, or one trampoline.
pub(super) struct Piece<'a> {
    /// Where it was. For a trampoline, this is the first byte of its site.
    pub old: Range<u64>,
    pub new: Range<u64>,
    function: Option<&'a Move>,
}

impl Piece<'_> {
    pub fn is_trampoline(&self) -> bool {
        self.function.is_none()
    }

    /// Where `old`, which is below the piece's end, went. What came before the piece goes to its start.
    #[inline]
    pub fn map(&self, old: u64) -> u64 {
        match self.function {
            Some(function) if old > self.old.start => function.map(Addr(old)).0.min(self.new.end),
            _ => self.new.start,
        }
    }
}

/// Maps addresses, and bounds the work done with them.
pub(super) struct Mapper<'a> {
    map: &'a AddressMap,
    /// Roughly, how many more bytes may be read or written.
    budget: Cell<usize>,
}

impl<'a> Mapper<'a> {
    /// A mapper for `size` bytes of DWARF.
    pub fn new(map: &'a AddressMap, size: usize) -> Self {
        // A trampoline repeats its function's frame description and every location that is live at its site.
        let budget = (1 << 20) + 32 * size + 256 * map.moves.len() + 16384 * map.trampolines.len();
        Self { map, budget: Cell::new(budget) }
    }

    /// Accounts for work. A small input can name one long list, or all of the code, any number of times.
    #[inline]
    pub fn spend(&self, bytes: usize) -> Result<()> {
        let Some(left) = self.budget.get().checked_sub(bytes) else { return Err(DwarfError::TooLarge) };
        self.budget.set(left);
        Ok(())
    }

    /// Where the instruction at `old` went. Any other address stays.
    pub fn start(&self, old: u64) -> u64 {
        self.map.map(Addr(old)).map_or_else(|| self.end(old), |new| new.0)
    }

    /// Where the instruction that ended at `old` ends now. Any other address stays.
    pub fn end(&self, old: u64) -> u64 {
        self.map.function(Addr(old).offset(-1)).map_or(old, |function| function.map(Addr(old)).0)
    }

    /// What became of the code in `old`: the functions' parts in the input's order, then the trampolines.
    #[inline]
    pub fn pieces(&self, old: Range<u64>) -> impl Iterator<Item = Piece<'a>> + use<'a> {
        // The linker puts code that it discards at address zero, from where it may seem to overlap real code.
        let (start, end) = (Addr(old.start), Addr(if old.start == 0 { 0 } else { old.end }));
        let AddressMap { moves, trampolines } = self.map;
        let functions = moves[moves.partition_point(|function| function.old.end <= start)..]
            .iter()
            .take_while(move |function| start < end && function.old.start < end)
            .map(move |function| {
                let old = start.max(function.old.start)..end.min(function.old.end);
                let new = function.map(old.start).0..function.map(old.end).0;
                Piece { old: old.start.0..old.end.0, new, function: Some(function) }
            });
        let trampolines = trampolines[trampolines.partition_point(|trampoline| trampoline.site < start)..]
            .iter()
            .take_while(move |trampoline| trampoline.site < end)
            .map(|trampoline| Piece {
                old: trampoline.site.0..trampoline.site.0 + 1,
                new: trampoline.code.start.0..trampoline.code.end.0,
                function: None,
            });
        functions.chain(trampolines).filter(|piece| !piece.new.is_empty())
    }
}
