//! ELF notes, and the one that records a rewrite.
//!
//! That note is a record only: it never excuses an object from the scan. Its owner is `hotswap`,
//! its type 1, and its text has the lines `version=...` and `families=...`.

use std::ops::Range;

use object::read::elf::NoteIterator;

use super::elf::{Elf, Header, LE, Section};
use crate::{Error, Families};

pub(super) const SECTION: &str = ".note.hotswap";
const OWNER: &[u8] = b"hotswap\0";
const NOTE_TYPE: u32 = 1;
const ALIGNMENT: usize = 4;

/// New bytes for one value in a note.
pub(super) type Replacement = smallvec::SmallVec<[u8; 16]>;

pub(super) fn all<'a>(section: &Section<'a>) -> Result<NoteIterator<'a, Header>, Error> {
    NoteIterator::new(LE, section.header.sh_addralign.get(LE), section.bytes)
        .map_err(|error| section.error(format_args!("has a broken note: {error}")))
}

/// Where `part`, a slice of the file, lies in it.
pub(super) fn place(elf: &Elf, part: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - elf.bytes.as_ptr().addr();
    start..start + part.len()
}

fn push(notes: &mut Vec<u8>, alignment: usize, owner: &[u8], kind: u32, content: &[u8]) {
    notes.extend([owner.len() as u32, content.len() as u32, kind].map(u32::to_le_bytes).as_flattened());
    for part in [owner, content] {
        notes.extend(part);
        notes.resize(notes.len().next_multiple_of(alignment), 0);
    }
}

/// The notes of `section` with ranges of the file replaced. `edits` are in file order.
pub(super) fn edited(
    elf: &Elf,
    section: &Section,
    edits: &[(Range<usize>, Replacement)],
) -> Result<Vec<u8>, Error> {
    let alignment = (section.header.sh_addralign.get(LE) as usize).max(ALIGNMENT);
    let mut notes = Vec::new();
    for note in all(section)? {
        let note = note.map_err(Error::malformed)?;
        let mut rest = place(elf, note.desc());
        let mut content = Vec::with_capacity(rest.len());
        let within = |position| edits.partition_point(|(range, _)| range.start < position);
        for (range, replacement) in &edits[within(rest.start)..within(rest.end)] {
            content.extend(&elf.bytes[rest.start..range.start]);
            content.extend(replacement);
            rest.start = range.end;
        }
        content.extend(&elf.bytes[rest]);
        push(&mut notes, alignment, note.name_bytes(), note.n_type(LE).0, &content);
    }
    Ok(notes)
}

/// The content of the section that records a rewrite of `elf` with `families`.
pub(super) fn record(elf: &Elf, families: Families) -> Vec<u8> {
    let all: Families = recorded(elf).into_iter().flat_map(Families::iter).chain(families.iter()).collect();
    let text = format!("version={}\nfamilies={all}\n", env!("CARGO_PKG_VERSION"));
    let mut notes = Vec::new();
    push(&mut notes, ALIGNMENT, OWNER, NOTE_TYPE, text.as_bytes());
    notes
}

fn recorded(elf: &Elf) -> Option<Families> {
    let note = all(elf.section_named(SECTION)?.1).ok()?.next().ok()??;
    let list = str::from_utf8(note.desc()).ok()?.lines().find_map(|line| line.strip_prefix("families="))?;
    // Another version may know other families.
    Some(list.split(',').flat_map(str::parse).flat_map(Families::iter).collect())
}

/// The families that were enabled when `object` was rewritten; `None` if it records no rewrite.
pub fn applied_families(object: &[u8]) -> Option<Families> {
    recorded(&Elf::parse(object).ok()?)
}
