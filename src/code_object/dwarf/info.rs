//! `.debug_info` and `.debug_types`: finds the attributes that depend on where code lies, and
//! overwrites their values.

use gimli::constants::*;
use gimli::write::Writer;
use gimli::{AttributeValue, Dwarf, Reader, Section, SectionId, UnitRef};

use super::buffer::Buffer;
use super::line::LineOffsets;
use super::lists::Lists;
use super::scopes::Scope;
use super::{ADDRESS_SIZE, DwarfError, Mapper, Result, Slice};

/// An attribute, and where its value lies in its section.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub form: DwForm,
    pub value: AttributeValue<Slice<'a>>,
    pub offset: usize,
    pub size: usize,
}

/// The sections that units write to.
pub(super) struct Patcher<'a> {
    pub mapper: &'a Mapper<'a>,
    line_offsets: &'a LineOffsets,
    pub entries: Buffer,
    pub abbreviations: Buffer,
    addresses: Buffer,
    macros: Buffer,
    pub ranges: Lists<'a>,
    locations: Lists<'a>,
}

pub(super) fn rewrite<'a>(
    dwarf: &Dwarf<Slice<'a>>,
    old: &dyn Fn(SectionId) -> &'a [u8],
    line_offsets: &LineOffsets,
    mapper: &Mapper,
) -> Result<Vec<(SectionId, Vec<u8>)>> {
    let copy = |id| Buffer(old(id).to_vec());
    let mut patcher = Patcher {
        mapper,
        line_offsets,
        entries: copy(SectionId::DebugInfo),
        abbreviations: copy(SectionId::DebugAbbrev),
        addresses: copy(SectionId::DebugAddr),
        macros: copy(SectionId::DebugMacro),
        ranges: Lists::new(old(SectionId::DebugRngLists)),
        locations: Lists::new(old(SectionId::DebugLocLists)),
    };
    dwarf.units().try_for_each(|header| patcher.unit(dwarf.unit(header?)?.unit_ref(dwarf)))?;
    let info = std::mem::replace(&mut patcher.entries, copy(SectionId::DebugTypes));
    dwarf.type_units().try_for_each(|header| patcher.unit(dwarf.unit(header?)?.unit_ref(dwarf)))?;

    let (ranges, rnglists) = patcher.ranges.finish()?;
    let (loc, loclists) = patcher.locations.finish()?;
    Ok(vec![
        (SectionId::DebugInfo, info.0),
        (SectionId::DebugTypes, patcher.entries.0),
        (SectionId::DebugAbbrev, patcher.abbreviations.0),
        (SectionId::DebugAddr, patcher.addresses.0),
        (SectionId::DebugMacro, patcher.macros.0),
        (SectionId::DebugRanges, ranges),
        (SectionId::DebugRngLists, rnglists),
        (SectionId::DebugLoc, loc),
        (SectionId::DebugLocLists, loclists),
    ])
}

impl<'a> Patcher<'a> {
    fn unit(&mut self, unit: UnitRef<Slice>) -> Result<()> {
        if unit.dwo_id.is_some() {
            return Err(DwarfError::Unsupported("parts in a .dwo file"));
        }
        if unit.header.address_size() != ADDRESS_SIZE {
            return Err(gimli::Error::UnsupportedAddressSize(unit.header.address_size()).into());
        }
        let mut scopes = Vec::new();
        let mut entries = unit.entries_raw(None)?;
        while !entries.is_empty() {
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            self.mapper.spend(abbreviation.attributes().len())?;
            let (mut low, mut high) = (None, None);
            for &specification in abbreviation.attributes() {
                let start = entries.next_offset().0;
                let field = Field {
                    form: specification.form(),
                    value: entries.read_attribute(specification)?.value(),
                    offset: unit.header.offset().0 + start,
                    size: entries.next_offset().0 - start,
                };
                match specification.name() {
                    DW_AT_low_pc => low = Some(field),
                    DW_AT_high_pc => high = Some(field),
                    DW_AT_call_return_pc => self.address(unit, field, Mapper::end)?,
                    _ => self.attribute(unit, field)?,
                }
            }
            match (low, high) {
                (Some(low), Some(high)) => scopes.push(Scope::new(unit, abbreviation.code(), low, high)?),
                (Some(low), None) => self.address(unit, low, Mapper::start)?,
                (None, _) => {}
            }
        }
        self.scopes(unit, &scopes)
    }

    fn attribute<'s>(&mut self, unit: UnitRef<Slice<'s>>, field: Field<'s>) -> Result<()> {
        let (encoding, mapper) = (unit.encoding(), self.mapper);
        match field.value {
            AttributeValue::Addr(_) | AttributeValue::DebugAddrIndex(_) => {
                self.address(unit, field, Mapper::start)
            }
            AttributeValue::DebugLineRef(old) => self.set(field, self.line_offsets.map(old.0)?),
            AttributeValue::DebugMacroRef(offset) => self.macro_header(unit, offset.0),
            AttributeValue::DebugRngListsBase(old) => {
                let base = self.ranges.base(encoding.format, old.0, mapper)?;
                self.set(field, base as u64)
            }
            AttributeValue::DebugLocListsBase(old) => {
                let base = self.locations.base(encoding.format, old.0, mapper)?;
                self.set(field, base as u64)
            }
            AttributeValue::RangeListsRef(old) => {
                let offset = self.range_list(unit, unit.ranges_offset_from_raw(old))?;
                self.set(field, offset as u64)
            }
            AttributeValue::DebugRngListsIndex(index) => {
                let offset = self.range_list(unit, unit.ranges_offset(index)?)?;
                self.ranges.set_index(index.0, offset)
            }
            AttributeValue::LocationListsRef(old) => {
                let offset = self.location_list(unit, old)?;
                self.set(field, offset as u64)
            }
            AttributeValue::DebugLocListsIndex(index) => {
                let offset = self.location_list(unit, unit.locations_offset(index)?)?;
                self.locations.set_index(index.0, offset)
            }
            AttributeValue::SecOffset(_) => Err(DwarfError::Unsupported("an offset into an unknown section")),
            _ => Ok(()),
        }
    }

    fn range_list(&mut self, unit: UnitRef<Slice>, old: gimli::RangeListsOffset) -> Result<usize> {
        let entries = unit.ranges(old)?.map(|range| range.map(|range| (range.begin..range.end, None)));
        self.ranges.add(unit.encoding(), unit.rnglists_base.0, entries, self.mapper)
    }

    fn location_list(&mut self, unit: UnitRef<Slice>, old: gimli::LocationListsOffset) -> Result<usize> {
        let entries = unit
            .locations(old)?
            .map(|entry| entry.map(|entry| (entry.range.begin..entry.range.end, Some(entry.data.0.slice()))));
        self.locations.add(unit.encoding(), unit.loclists_base.0, entries, self.mapper)
    }

    /// A macro table names its files through a line program.
    fn macro_header(&mut self, unit: UnitRef<Slice>, offset: usize) -> Result<()> {
        const OFFSET_SIZE_FLAG: u8 = 1;
        const LINE_OFFSET_FLAG: u8 = 2;
        let section = unit.dwarf.debug_macro.reader();
        let mut header = *section;
        header.skip(offset)?;
        let (_version, flags) = (header.read_u16()?, header.read_u8()?);
        if flags & LINE_OFFSET_FLAG != 0 {
            let size = if flags & OFFSET_SIZE_FLAG != 0 { 8 } else { 4 };
            let field = header.offset_from(*section);
            self.macros.write_udata_at(
                field,
                self.line_offsets.map(header.read_sized_offset(size)?)?,
                size,
            )?;
        }
        Ok(())
    }

    fn address<'s>(
        &mut self,
        unit: UnitRef<Slice<'s>>,
        field: Field<'s>,
        map: fn(&Mapper<'a>, u64) -> u64,
    ) -> Result<()> {
        match unit.attr_address(field.value)? {
            Some(old) => self.set_address(unit, field, map(self.mapper, old)),
            None => Ok(()),
        }
    }

    /// Overwrites an address that has been read, wherever it is kept.
    pub fn set_address(&mut self, unit: UnitRef<Slice>, field: Field, address: u64) -> Result<()> {
        let AttributeValue::DebugAddrIndex(index) = field.value else { return self.set(field, address) };
        Ok(self.addresses.write_u64_at(unit.addr_base.0 + index.0 * usize::from(ADDRESS_SIZE), address)?)
    }

    pub fn set(&mut self, field: Field, value: u64) -> Result<()> {
        Ok(self.entries.write_udata_at(field.offset, value, field.fixed_size()?)?)
    }
}

impl Field<'_> {
    /// The size of a value that is a plain little-endian number.
    pub fn fixed_size(&self) -> Result<u8> {
        match self.form {
            DW_FORM_addr | DW_FORM_sec_offset | DW_FORM_data1 | DW_FORM_data2 | DW_FORM_data4
            | DW_FORM_data8 => Ok(self.size as u8),
            _ => Err(DwarfError::Unsupported("an address or offset of variable size")),
        }
    }
}
