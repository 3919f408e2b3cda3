//! `.debug_line`. Headers are copied, so file numbers and string offsets stay; each piece of code gets a
//! sequence of its own.

use gimli::constants::*;
use gimli::leb128::write::Leb128;
use gimli::write::Writer;
use gimli::{ColumnType, DebugLine, DebugLineOffset, LineEncoding, LineRow, Section};

use super::buffer::Buffer;
use super::mapper::Piece;
use super::{ADDRESS_SIZE, DwarfError, Mapper, Result, Slice};

/// The old and the new offset of each line program, in order.
pub(super) struct LineOffsets(Vec<(usize, usize)>);

impl LineOffsets {
    pub fn map(&self, old: usize) -> Result<u64> {
        let index = self.0.binary_search_by_key(&old, |offsets| offsets.0);
        Ok(self.0[index.map_err(|_| gimli::Error::NoEntryAtGivenOffset(old as u64))?].1 as u64)
    }
}

/// Rewrites every program, whether or not a unit refers to it.
pub(super) fn rewrite(section: DebugLine<Slice>, mapper: &Mapper) -> Result<(Vec<u8>, LineOffsets)> {
    let old = section.reader().slice();
    let mut out = Buffer::replacing(old);
    let mut offsets = Vec::new();
    let mut sequence = Vec::new();
    let mut offset = 0;
    while offset < old.len() {
        offsets.push((offset, out.len()));
        let program = section.program(DebugLineOffset(offset), ADDRESS_SIZE, None, None)?;
        let header = program.header();
        let (encoding, opcode_base) = (header.line_encoding(), header.opcode_base());
        if encoding.maximum_operations_per_instruction != 1 || opcode_base <= DW_LNS_fixed_advance_pc.0 {
            return Err(DwarfError::Unsupported("a line table for another kind of machine"));
        }
        let start = offset + usize::from(header.format().initial_length_size());
        offset = start + header.unit_length();
        let header_bytes = &old[start..offset - header.raw_program_buf().len()];
        let files = header.file_names().len();

        out.with_length(header.format(), |out| {
            out.write(header_bytes)?;
            let mut encoder = Encoder { out, encoding, opcode_base };
            let mut rows = program.rows();
            sequence.clear();
            while let Some((_, row)) = rows.next_row()? {
                if !row.end_sequence() {
                    sequence.push(*row);
                    continue;
                }
                let start = sequence.first().unwrap_or(row).address();
                for piece in mapper.pieces(start..row.address()) {
                    mapper.spend(32)?;
                    encoder.sequence(&sequence, &piece)?;
                }
                sequence.clear();
            }
            if rows.header().file_names().len() != files {
                return Err(DwarfError::Unsupported("DW_LNE_define_file"));
            }
            Ok(())
        })?;
    }
    Ok((out.0, LineOffsets(offsets)))
}

/// The registers of the line number machine that last from one row to the next.
struct Registers {
    address: u64,
    file: u64,
    line: u64,
    column: u64,
    isa: u64,
    is_statement: bool,
}

struct Encoder<'a> {
    out: &'a mut Buffer,
    encoding: LineEncoding,
    opcode_base: u8,
}

impl Encoder<'_> {
    /// Writes the part of a sequence that describes `piece`.
    fn sequence(&mut self, rows: &[LineRow], piece: &Piece) -> Result<()> {
        let is_statement = self.encoding.default_is_stmt;
        let mut state =
            Registers { address: piece.new.start, file: 1, line: 1, column: 0, isa: 0, is_statement };
        self.extended(DW_LNE_set_address, &piece.new.start.to_le_bytes());

        // A row that began elsewhere still applies, but is no second place for a breakpoint.
        let own = piece.old.start + u64::from(piece.is_trampoline());
        let (before, rows) = rows.split_at(rows.partition_point(|row| row.address() < own));
        if let Some(row) = before.last()
            && rows.first().is_none_or(|next| next.address() != piece.old.start)
        {
            self.row(&mut state, row, piece.new.start, false)?;
        }
        for row in rows.iter().take_while(|row| row.address() < piece.old.end) {
            let flags = [
                (row.basic_block(), DW_LNS_set_basic_block),
                (row.prologue_end(), DW_LNS_set_prologue_end),
                (row.epilogue_begin(), DW_LNS_set_epilogue_begin),
            ];
            for (is_set, opcode) in flags {
                if is_set {
                    self.out.write_u8(opcode.0)?;
                }
            }
            self.row(&mut state, row, piece.map(row.address()), row.is_stmt())?;
        }
        let steps = self.steps(&mut state, piece.new.end);
        self.standard(DW_LNS_advance_pc, steps);
        self.extended(DW_LNE_end_sequence, &[]);
        Ok(())
    }

    #[inline]
    fn row(&mut self, state: &mut Registers, row: &LineRow, address: u64, is_statement: bool) -> Result<()> {
        let column = match row.column() {
            ColumnType::LeftEdge => 0,
            ColumnType::Column(column) => column.get(),
        };
        self.set(DW_LNS_set_file, &mut state.file, row.file_index());
        self.set(DW_LNS_set_column, &mut state.column, column);
        self.set(DW_LNS_set_isa, &mut state.isa, row.isa());
        if std::mem::replace(&mut state.is_statement, is_statement) != is_statement {
            self.out.write_u8(DW_LNS_negate_stmt.0)?;
        }
        if row.discriminator() != 0 {
            self.extended(DW_LNE_set_discriminator, Leb128::unsigned(row.discriminator()).bytes());
        }

        let line = row.line().map_or(0, u64::from);
        let mut lines = line.wrapping_sub(std::mem::replace(&mut state.line, line)) as i64;
        let steps = self.steps(state, address);
        if lines != 0 && self.special(lines, 0).is_none() {
            self.out.write_u8(DW_LNS_advance_line.0)?;
            self.out.write_sleb128(std::mem::take(&mut lines))?;
        }
        let opcode = self.special(lines, steps).unwrap_or_else(|| {
            self.standard(DW_LNS_advance_pc, steps);
            self.special(lines, 0).unwrap_or(DW_LNS_copy.0)
        });
        Ok(self.out.write_u8(opcode)?)
    }

    /// By how much the caller must advance to reach `address`, in units of the shortest instruction.
    #[inline]
    fn steps(&mut self, state: &mut Registers, address: u64) -> u64 {
        let distance = address.saturating_sub(state.address);
        state.address += distance;
        let unit = u64::from(self.encoding.minimum_instruction_length);
        if distance.is_multiple_of(unit) {
            return distance / unit;
        }
        self.extended(DW_LNE_set_address, &state.address.to_le_bytes());
        0
    }

    /// The one-byte opcode that advances by `lines` and `steps` and adds a row, if there is one.
    #[inline]
    fn special(&self, lines: i64, steps: u64) -> Option<u8> {
        let LineEncoding { line_base, line_range, .. } = self.encoding;
        let line =
            u8::try_from(lines.checked_sub(line_base.into())?).ok().filter(|&line| line < line_range)?;
        u8::try_from(steps).ok()?.checked_mul(line_range)?.checked_add(line)?.checked_add(self.opcode_base)
    }

    #[inline]
    fn set(&mut self, opcode: DwLns, register: &mut u64, value: u64) {
        if std::mem::replace(register, value) != value {
            self.standard(opcode, value);
        }
    }

    #[inline]
    fn standard(&mut self, opcode: DwLns, operand: u64) {
        self.out.0.push(opcode.0);
        Leb128::unsigned(operand).bytes().iter().for_each(|&byte| self.out.0.push(byte));
    }

    fn extended(&mut self, opcode: DwLne, operand: &[u8]) {
        self.out.0.extend([0, 1 + operand.len() as u8, opcode.0]);
        self.out.0.extend(operand);
    }
}
