//! Puts changed bundles back into a host ELF file.
//!
//! If each fits before the next, they stay where they are. Otherwise all of `.hip_fatbin` moves to a new
//! segment at the end, so that tools which read the section still find every bundle. Nothing else moves.

use std::collections::BTreeSet;
use std::ops::Range;

use object::read::elf::{FileHeader, ProgramHeader, Rela, SectionHeader, Sym};
use object::{LittleEndian as LE, Pod, U32, U64, elf};

use super::fatbin::{self, ALIGNMENT, Slot};
use super::host::{Host, Section, Wrapper};
use super::{Error, Pieces, Within};

/// The most zeros put before the new segment, and the most that it is aligned to.
const MAX_PADDING: u64 = 1 << 32;
/// No host has a larger address space.
const MAX_ADDRESS: u64 = 1 << 57;

type Segment = elf::ProgramHeader64<LE>;

/// Changes to a file, by offset.
struct Edits<'a> {
    file: &'a [u8],
    list: Vec<(usize, Pieces<'a>)>,
}

impl Edits<'_> {
    /// Changes `record`, which lies in the file.
    fn change<R: Pod>(&mut self, record: &R, change: impl FnOnce(&mut R)) {
        let mut changed = *record;
        change(&mut changed);
        let offset = std::ptr::from_ref(record).addr() - self.file.as_ptr().addr();
        self.list.push((offset, Pieces::of(object::bytes_of(&changed).to_vec())));
    }
}

/// The file with `slots` as the content of `section`. Each wrapper comes with the index of its slot.
pub(super) fn write<'a>(
    host: &Host<'a>,
    section: Section<'a>,
    slots: Vec<Slot<'a>>,
    wrappers: &[(Wrapper<'a>, usize)],
) -> Result<Pieces<'a>, Error> {
    let mut edits = Edits { file: host.file, list: Vec::new() };
    let mut old_place = Pieces::default();
    let limits = slots.iter().skip(1).map(|next| next.range.start).chain([section.bytes.len()]);
    if slots.iter().zip(limits).all(|(slot, limit)| slot.range.start + slot.bytes.size() <= limit) {
        for slot in slots {
            old_place.pad_to(slot.range.start);
            old_place.append(slot.bytes);
        }
        // The bundler rejects zeros after a compressed bundle.
        edits.change(section.header, |header| header.sh_size.set(LE, old_place.size() as u64));
    } else {
        move_section(host, section, slots, wrappers, &mut edits).within("the bundles outgrew .hip_fatbin")?;
    }
    old_place.pad_to(section.bytes.len());
    edits.list.push((section.header.sh_offset(LE) as usize, old_place));
    Pieces::overlay(host.file, edits.list)
}

fn move_section<'a>(
    host: &Host<'a>,
    section: Section<'a>,
    slots: Vec<Slot<'a>>,
    wrappers: &[(Wrapper<'a>, usize)],
    edits: &mut Edits<'a>,
) -> Result<(), Error> {
    if host.header.e_type(LE) == elf::ET_REL {
        return Err(Error::new("this file is not linked yet; rewrite the library or program instead"));
    }
    let wrapped: BTreeSet<_> = wrappers.iter().map(|wrapper| wrapper.1).collect();
    if let Some(slot) = (0..slots.len()).find(|slot| !wrapped.contains(slot)) {
        return Err(Error(format!("bundle {slot} has no wrapper, so nothing tells what refers to it")));
    }
    let old_address = section.header.sh_addr(LE);
    let old_starts: Vec<_> =
        slots.iter().map(|slot| old_address.wrapping_add(slot.range.start as u64)).collect();
    let (run, ranges) = fatbin::pack(slots);
    let size = run.size() as u64;
    let (offset, address) = append_segment(host, run, edits)?;
    edits.change(section.header, |header| {
        header.sh_offset.set(LE, offset);
        header.sh_addr.set(LE, address);
        header.sh_size.set(LE, size);
    });

    let moved = |slot: usize| address + ranges[slot].start as u64..address + ranges[slot].end as u64;
    for (wrapper, slot) in wrappers {
        retarget_wrapper(wrapper, moved(*slot).start, edits)?;
    }
    retarget_symbols(host, section, |old| old_starts.binary_search(&old).ok().map(moved), edits)
}

/// Adds a read-only segment with `content`, and returns that content's offset and address.
///
/// The program headers have no room for one more, so the new segment starts with a longer copy of them.
fn append_segment<'a>(
    host: &Host<'a>,
    content: Pieces<'a>,
    edits: &mut Edits<'a>,
) -> Result<(u64, u64), Error> {
    let mut segments = host.header.program_headers(LE, host.file).within("program headers")?.to_vec();
    let count = u16::try_from(segments.len() + 1).ok().filter(|&count| count != elf::PN_XNUM);
    let count = count.ok_or(Error::new("there are too many program headers"))?;
    let table_size = usize::from(count) * size_of::<Segment>();
    let (offset, address, alignment) = free_place(&segments, host.file.len() as u64)
        .ok_or(Error::new("the program headers leave no place for another segment"))?;
    let content_start = (offset as usize + table_size).next_multiple_of(ALIGNMENT) - offset as usize;
    let size = (content_start + content.size()) as u64;

    let word = |value| U64::new(LE, value);
    let segment = |kind, size, alignment| Segment {
        p_type: U32::new(LE, kind),
        p_flags: U32::new(LE, elf::PF_R),
        p_offset: word(offset),
        p_vaddr: word(address),
        p_paddr: word(address),
        p_filesz: word(size),
        p_memsz: word(size),
        p_align: word(alignment),
    };
    for table in segments.iter_mut().filter(|segment| segment.p_type(LE) == elf::PT_PHDR) {
        *table = segment(elf::PT_PHDR, table_size as u64, 8);
    }
    segments.push(segment(elf::PT_LOAD, size, alignment));
    edits.change(host.header, |header| {
        header.e_phoff.set(LE, offset);
        header.e_phnum.set(LE, count);
    });

    let mut bytes = Pieces::of(object::bytes_of_slice(&segments).to_vec());
    bytes.pad_to(content_start);
    bytes.append(content);
    edits.list.push((offset as usize, bytes));
    Ok((offset + content_start as u64, address + content_start as u64))
}

/// The offset, address and alignment of a segment behind all else in the file and in memory.
fn free_place(segments: &[Segment], file_size: u64) -> Option<(u64, u64, u64)> {
    let loads = || segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD);
    let (first, last) = (loads().next()?, loads().next_back()?);
    let alignment = loads().map(|load| load.p_align(LE)).max()?.max(ALIGNMENT as u64);
    let memory_end = loads().map(|load| load.p_vaddr(LE).saturating_add(load.p_memsz(LE))).max()?;
    if !alignment.is_power_of_two() || alignment > MAX_PADDING || memory_end > MAX_ADDRESS {
        return None;
    }
    let mut offset = file_size.next_multiple_of(alignment);
    let mut address = memory_end.next_multiple_of(alignment);
    // Linux before 5.18 takes a program's headers to be as far from its start in memory as in the file.
    if segments.iter().any(|segment| segment.p_type(LE) == elf::PT_INTERP) {
        let base = first.p_vaddr(LE).checked_sub(first.p_offset(LE))?;
        offset = offset.max(address.checked_sub(base)?);
        address = offset + base;
    }
    // GNU strip puts the headers straight behind the last segment's bytes, and spoils the file unless
    // that agrees with their address.
    let skew = (last.p_offset(LE).wrapping_add(last.p_filesz(LE)) % alignment).next_multiple_of(8);
    (offset - file_size <= MAX_PADDING).then_some((offset + skew, address + skew, alignment))
}

fn retarget_wrapper(wrapper: &Wrapper<'_>, target: u64, edits: &mut Edits<'_>) -> Result<(), Error> {
    if u64::from_le_bytes(*wrapper.field) == wrapper.target {
        edits.change(wrapper.field, |field| *field = target.to_le_bytes());
    }
    match wrapper.relocation {
        Some(relocation) if relocation.r_sym(LE, false) == 0 => {
            edits.change(relocation, |relocation| relocation.r_addend.set(LE, target as i64));
        }
        Some(relocation) if relocation.r_addend(LE) != 0 => {
            return Err(Error::new("a wrapper points to its bundle by an offset from a symbol"));
        }
        // The symbol moves with the bundle, or the field alone holds the address.
        _ => {}
    }
    Ok(())
}

/// Moves the symbols that name a bundle.
fn retarget_symbols(
    host: &Host<'_>,
    section: Section<'_>,
    moved: impl Fn(u64) -> Option<Range<u64>>,
    edits: &mut Edits<'_>,
) -> Result<(), Error> {
    for kind in [elf::SHT_DYNSYM, elf::SHT_SYMTAB] {
        let symbols = host.sections.symbols(LE, host.file, kind).within("symbols")?;
        for (index, symbol) in symbols.enumerate() {
            let is_inside = symbols.symbol_section(LE, symbol, index) == Ok(Some(section.index));
            let Some(bundle) = moved(symbol.st_value(LE)).filter(|_| is_inside) else { continue };
            edits.change(symbol, |symbol| {
                symbol.st_value.set(LE, bundle.start);
                if symbol.st_size(LE) != 0 {
                    symbol.st_size.set(LE, bundle.end - bundle.start);
                }
            });
        }
    }
    Ok(())
}
