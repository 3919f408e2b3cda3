//! An output that is never assembled in memory.

use std::io::{self, Write};
use std::ops::Deref;

use super::Error;

/// Some bytes, borrowed or owned.
pub type Piece<'a> = Box<dyn Deref<Target = [u8]> + Send + Sync + 'a>;

/// A file as a list of pieces. What did not change stays borrowed from the input.
#[derive(Default)]
pub struct Pieces<'a> {
    pieces: Vec<Piece<'a>>,
    size: usize,
}

impl<'a> Pieces<'a> {
    /// The size of the file.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The pieces, in order.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.pieces.iter().map(|piece| &***piece)
    }

    /// Writes the file.
    pub fn write_to(&self, mut writer: impl Write) -> io::Result<()> {
        self.iter().try_for_each(|piece| writer.write_all(piece))
    }

    pub(super) fn of(bytes: impl Deref<Target = [u8]> + Send + Sync + 'a) -> Self {
        Self::from(Box::new(bytes) as Piece<'a>)
    }

    pub(super) fn append(&mut self, other: Self) {
        self.size += other.size;
        self.pieces.extend(other.pieces);
    }

    /// Appends zeros up to `size`.
    pub(super) fn pad_to(&mut self, size: usize) {
        if size > self.size {
            self.append(Self::of(vec![0; size - self.size]));
        }
    }

    /// `base` with each edit laid over it at its offset. An edit past the end lengthens it.
    pub(super) fn overlay(base: &'a [u8], mut edits: Vec<(usize, Self)>) -> Result<Self, Error> {
        edits.sort_by_key(|edit| edit.0);
        let mut output = Self::default();
        for (offset, edit) in edits {
            if offset < output.size {
                return Err(Error(format!("two structures overlap at offset {offset}")));
            }
            output.append(Self::of(base.get(output.size..offset.min(base.len())).unwrap_or_default()));
            output.pad_to(offset);
            output.append(edit);
        }
        output.append(Self::of(base.get(output.size..).unwrap_or_default()));
        Ok(output)
    }
}

impl<'a> From<Piece<'a>> for Pieces<'a> {
    fn from(piece: Piece<'a>) -> Self {
        Self { size: piece.len(), pieces: vec![piece] }
    }
}
