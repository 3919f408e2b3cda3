//! Entries with `DW_AT_low_pc` and `DW_AT_high_pc`, whose code may now be in several pieces.
//!
//! Such an entry gets a range list without changing size: its unit gets a new abbreviation table, in
//! which the bytes of `DW_AT_high_pc` mean `DW_AT_ranges`. All entries of that abbreviation follow.

use std::iter;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use gimli::constants::*;
use gimli::write::Writer;
use gimli::{Abbreviation, Encoding, UnitRef};

use super::buffer::Buffer;
use super::info::{Field, Patcher};
use super::{DwarfError, Result, Slice};
use crate::order::SharedSort;

// Attributes that no vendor has defined, for bytes that have lost their meaning. Readers skip them.
const UNUSED_LOW: DwAt = DW_AT_hi_user;
const UNUSED_HIGH: DwAt = DW_AT_lo_user;

pub(super) struct Scope<'a> {
    abbreviation: u64,
    low: Field<'a>,
    high: Field<'a>,
    old: Range<u64>,
}

impl<'a> Scope<'a> {
    pub fn new(unit: UnitRef<Slice<'a>>, abbreviation: u64, low: Field<'a>, high: Field<'a>) -> Result<Self> {
        let invalid = |field: Field| gimli::Error::UnsupportedAttributeForm(field.form);
        let start = unit.attr_address(low.value)?.ok_or(invalid(low))?;
        let end = match high.value.udata_value() {
            Some(length) => start.saturating_add(length),
            None => unit.attr_address(high.value)?.ok_or(invalid(high))?,
        };
        Ok(Self { abbreviation, low, high, old: start..end })
    }
}

impl Patcher<'_> {
    /// Repairs all the scopes of a unit.
    pub fn scopes(&mut self, unit: UnitRef<Slice>, scopes: &[Scope]) -> Result<()> {
        let is_split = |scope: &&Scope| self.mapper.pieces(scope.old.clone()).nth(1).is_some();
        let split: HashSet<u64> = scopes.iter().filter(is_split).map(|scope| scope.abbreviation).collect();
        for scope in scopes {
            let first = self.mapper.pieces(scope.old.clone()).next().map(|piece| piece.new);
            let start = first.as_ref().map_or_else(|| self.mapper.start(scope.old.start), |new| new.start);
            let end = first.map_or(start, |new| new.end);
            self.set_address(unit, scope.low, start)?;
            if split.contains(&scope.abbreviation) {
                self.set_ranges(unit, scope)?;
            } else if scope.high.value.udata_value().is_some() {
                self.set(scope.high, end - start)?;
            } else {
                self.set_address(unit, scope.high, end)?;
            }
        }
        if split.is_empty() { Ok(()) } else { self.replace_abbreviations(unit, &split) }
    }

    fn set_ranges(&mut self, unit: UnitRef<Slice>, scope: &Scope) -> Result<()> {
        if scope.high.fixed_size()? < unit.header.format().word_size() {
            return Err(DwarfError::Unsupported("a DW_AT_high_pc too short to become DW_AT_ranges"));
        }
        let entries = iter::once(Ok((scope.old.clone(), None)));
        let offset = self.ranges.add(unit.encoding(), unit.rnglists_base.0, entries, self.mapper)?;
        self.set(scope.high, offset as u64)
    }

    /// Appends a table with the abbreviations that `unit` uses. Other units may share its old one.
    fn replace_abbreviations(&mut self, unit: UnitRef<Slice>, split: &HashSet<u64>) -> Result<()> {
        let mut used = HashMap::default();
        let mut entries = unit.entries_raw(None)?;
        while !entries.is_empty() {
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            entries.skip_attributes(abbreviation.attributes())?;
            used.insert(abbreviation.code(), abbreviation);
        }

        let encoding = unit.encoding();
        // The table's offset follows the length, the version and, in DWARF 5, the unit's type and address size.
        let field = encoding.format.initial_length_size() + if encoding.version < 5 { 2 } else { 4 };
        let field = unit.header.offset().0 + usize::from(field);
        self.entries.write_udata_at(field, self.abbreviations.len() as u64, encoding.format.word_size())?;
        let mut used: Vec<_> = used.into_iter().collect();
        used.sort_by_number(|&(code, _)| code);
        for (code, abbreviation) in used {
            write_abbreviation(&mut self.abbreviations, abbreviation, split.contains(&code), encoding)?;
        }
        Ok(self.abbreviations.write_u8(0)?)
    }
}

fn write_abbreviation(
    out: &mut Buffer,
    old: &Abbreviation,
    is_split: bool,
    encoding: Encoding,
) -> Result<()> {
    fn write(out: &mut Buffer, name: DwAt, form: DwForm) -> Result<()> {
        out.write_uleb128(name.0.into())?;
        Ok(out.write_uleb128(form.0.into())?)
    }
    let is_unit = matches!(old.tag(), DW_TAG_compile_unit | DW_TAG_partial_unit);
    let has_entry = old.attributes().iter().any(|attribute| attribute.name() == DW_AT_entry_pc);
    let is_narrow = encoding.format.word_size() == 4;
    let offset_form = match encoding.version {
        4.. => DW_FORM_sec_offset,
        _ if is_narrow => DW_FORM_data4,
        _ => DW_FORM_data8,
    };

    out.write_uleb128(old.code())?;
    out.write_uleb128(old.tag().0.into())?;
    out.write_u8(old.has_children().into())?;
    for attribute in old.attributes() {
        match attribute.name() {
            // Only a unit may have both a range list and a low address.
            DW_AT_low_pc if is_split && !is_unit => {
                write(out, if has_entry { UNUSED_LOW } else { DW_AT_entry_pc }, attribute.form())?;
            }
            DW_AT_high_pc if is_split => {
                write(out, DW_AT_ranges, offset_form)?;
                if is_narrow && attribute.form() != DW_FORM_data4 {
                    write(out, UNUSED_HIGH, DW_FORM_data4)?;
                }
            }
            name => write(out, name, attribute.form())?,
        }
        if let Some(value) = attribute.implicit_const_value() {
            out.write_sleb128(value)?;
        }
    }
    Ok(out.write(&[0, 0])?)
}
