//! Range lists and location lists. New ones hold absolute addresses, so they depend on no base.

use std::ops::Range;

use gimli::constants::*;
use gimli::write::{InitialLengthOffset, Writer};
use gimli::{Encoding, Format, LittleEndian, Reader};

use super::buffer::Buffer;
use super::{ADDRESS_SIZE, Mapper, Result, Slice};

/// A range of the input's code and, in a location list, the expression that holds there.
pub(super) type Entry<'a> = (Range<u64>, Option<&'a [u8]>);

/// How gimli presents `DW_LLE_default_location`.
const EVERYWHERE: Range<u64> = 0..u64::MAX;

/// The lists of one kind, in the section of DWARF 5 and in that of earlier versions.
pub(super) struct Lists<'a> {
    old: &'a [u8],
    bare: Buffer,
    tables: Buffer,
    open: Option<Table>,
}

/// A DWARF 5 header, with the array of offsets behind it. Several units may share one.
struct Table {
    format: Format,
    length: InitialLengthOffset,
    start: usize,
    old_base: usize,
    base: usize,
    count: usize,
}

impl<'a> Lists<'a> {
    /// `old` is the input's DWARF 5 section.
    pub fn new(old: &'a [u8]) -> Self {
        Self { old, bare: Buffer::default(), tables: Buffer::default(), open: None }
    }

    /// The new place of the array of offsets at `old_base`, which is zero for a unit that has none.
    pub fn base(&mut self, format: Format, old_base: usize, mapper: &Mapper) -> Result<usize> {
        if let Some(table) = &self.open
            && table.format == format
            && (old_base == 0 || old_base == table.old_base)
        {
            return Ok(table.base);
        }
        self.close()?;
        let mut count = 0;
        if let Some(field) = old_base.checked_sub(size_of::<u32>()) {
            let mut old = Slice::new(self.old, LittleEndian);
            old.skip(field)?;
            count = old.read_u32()? as usize;
        }
        let array_size = count * usize::from(format.word_size());
        mapper.spend(array_size)?;

        let out = &mut self.tables;
        let length = out.write_initial_length(format)?;
        let start = out.len();
        out.write_u16(5)?;
        out.write(&[ADDRESS_SIZE, 0])?;
        out.write_u32(count as u32)?;
        let base = out.len();
        // An index that nothing uses leads to this empty list.
        (0..count).try_for_each(|_| out.write_udata(array_size as u64, format.word_size()))?;
        out.write_u8(DW_RLE_end_of_list.0)?;
        self.open = Some(Table { format, length, start, old_base, base, count });
        Ok(base)
    }

    /// Writes what became of a list, and returns its offset. `old_base` is that of its unit.
    pub fn add<'e>(
        &mut self,
        encoding: Encoding,
        old_base: usize,
        entries: impl Iterator<Item = gimli::Result<Entry<'e>>>,
        mapper: &Mapper,
    ) -> Result<usize> {
        let is_bare = encoding.version < 5;
        if !is_bare {
            self.base(encoding.format, old_base, mapper)?;
        }
        let out = if is_bare { &mut self.bare } else { &mut self.tables };
        let offset = out.len();
        if is_bare {
            // This selects the base address zero.
            write_bare(out, u64::MAX, 0, None)?;
        }
        for entry in entries {
            let (old, expression) = entry?;
            let cost = 16 + expression.map_or(0, <[u8]>::len);
            mapper.spend(cost)?;
            if old == EVERYWHERE && !is_bare && expression.is_some() {
                write_tagged(out, None, expression)?;
            }
            for piece in mapper.pieces(old) {
                mapper.spend(cost)?;
                match is_bare {
                    true => write_bare(out, piece.new.start, piece.new.end, expression)?,
                    false => write_tagged(out, Some(piece.new), expression)?,
                }
            }
        }
        match is_bare {
            true => write_bare(out, 0, 0, None)?,
            false => out.write_u8(DW_RLE_end_of_list.0)?,
        }
        Ok(offset)
    }

    /// Makes `index` of the current unit's array lead to the list at `offset`.
    pub fn set_index(&mut self, index: usize, offset: usize) -> Result<()> {
        let table = self.open.as_ref().filter(|table| index < table.count);
        let table = table.ok_or(gimli::Error::OffsetOutOfBounds(index as u64))?;
        let size = table.format.word_size();
        let field = table.base + index * usize::from(size);
        Ok(self.tables.write_udata_at(field, offset.wrapping_sub(table.base) as u64, size)?)
    }

    /// The section of DWARF 4 and earlier, and that of DWARF 5.
    pub fn finish(mut self) -> Result<(Vec<u8>, Vec<u8>)> {
        self.close()?;
        Ok((self.bare.0, self.tables.0))
    }

    fn close(&mut self) -> Result<()> {
        let Some(table) = self.open.take() else { return Ok(()) };
        let length = self.tables.len() - table.start;
        Ok(self.tables.write_initial_length_at(table.length, length as u64, table.format)?)
    }
}

fn write_bare(out: &mut Buffer, start: u64, end: u64, expression: Option<&[u8]>) -> Result<()> {
    out.write_u64(start)?;
    out.write_u64(end)?;
    if let Some(expression) = expression {
        out.write_udata(expression.len() as u64, 2)?;
        out.write(expression)?;
    }
    Ok(())
}

fn write_tagged(out: &mut Buffer, range: Option<Range<u64>>, expression: Option<&[u8]>) -> Result<()> {
    match range {
        Some(range) => {
            out.write_u8(if expression.is_some() { DW_LLE_start_length.0 } else { DW_RLE_start_length.0 })?;
            out.write_u64(range.start)?;
            out.write_uleb128(range.end - range.start)?;
        }
        None => out.write_u8(DW_LLE_default_location.0)?,
    }
    if let Some(expression) = expression {
        out.write_uleb128(expression.len() as u64)?;
        out.write(expression)?;
    }
    Ok(())
}
