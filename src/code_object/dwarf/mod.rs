//! Makes debug information and unwind tables follow the code.
//!
//! No entry of `.debug_info` changes its offset or size. Expressions, which hold such offsets among AMD's
//! vendor operations, can therefore be copied unread, and name indexes stay valid. Line programs, lists
//! and frame descriptions are written anew.

// gimli spells its constants as the DWARF standard does.
#![allow(non_upper_case_globals)]

mod aranges;
mod buffer;
mod frame;
mod info;
mod line;
mod lists;
mod mapper;
mod scopes;

use gimli::{EndianSlice, LittleEndian, SectionId};

pub(crate) use self::frame::{eh_frame, eh_frame_hdr};
use self::mapper::Mapper;
use crate::address::AddressMap;

type Slice<'a> = EndianSlice<'a, LittleEndian>;
type Result<T, E = DwarfError> = std::result::Result<T, E>;

const ADDRESS_SIZE: u8 = 8;

/// Why DWARF could not be repaired.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DwarfError {
    #[error("malformed DWARF: {0}")]
    Read(#[from] gimli::Error),
    #[error("a new value does not fit its DWARF encoding: {0}")]
    Write(#[from] gimli::write::Error),
    #[error("DWARF with {0} is not supported")]
    Unsupported(&'static str),
    #[error("the DWARF would grow out of all proportion")]
    TooLarge,
}

/// The new contents of the debug sections that change, by name. A section may be new; one whose
/// contents are empty is to be dropped.
pub(crate) fn debug_sections<'a>(
    section: impl Fn(&str) -> Option<&'a [u8]>,
    map: &AddressMap,
) -> Result<Vec<(&'static str, Vec<u8>)>> {
    if map.is_identity() && map.trampolines.is_empty() {
        return Ok(Vec::new());
    }
    let old = |id: SectionId| section(id.name()).unwrap_or_default();
    let frames = old(SectionId::DebugFrame);
    let mut size = frames.len();
    let mut dwarf = gimli::Dwarf::load(|id| {
        let bytes = old(id);
        size += bytes.len();
        Ok::<_, DwarfError>(Slice::new(bytes, LittleEndian))
    })?;
    dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
    let mapper = Mapper::new(map, size);

    let (lines, line_offsets) = line::rewrite(dwarf.debug_line, &mapper)?;
    let mut sections = info::rewrite(&dwarf, &old, &line_offsets, &mapper)?;
    sections.push((SectionId::DebugLine, lines));
    sections.push((SectionId::DebugAranges, aranges::rewrite(dwarf.debug_aranges, &mapper)?));
    sections.push((SectionId::DebugFrame, frame::debug_frame(frames, &mapper)?));

    let changed = sections.into_iter().filter(|(id, new)| new != old(*id));
    // This index holds addresses, and a debugger that finds none builds its own.
    let stale_index = section(".gdb_index").map(|_| (".gdb_index", Vec::new()));
    Ok(changed.map(|(id, new)| (id.name(), new)).chain(stale_index).collect())
}
