//! Where each part of the output lies in the file, and the header tables that say so.
//!
//! The order is: the input's loaded bytes, appended code, appended read-only data with the program
//! headers, the sections that are not loaded, and last the section table, from whose end loaders
//! infer the file's length.

use std::borrow::Cow;
use std::ops::Range;

use object::{elf, pod};

use super::elf::{Elf, Header, LE, RawSection, RawSegment};
use crate::address::Addr;
use crate::order::SharedSort;
use crate::parallel::Threads;
use crate::{Error, Image, MAX_OBJECT_SIZE};

pub(super) const PAGE: u64 = 4096;
const DATA_ALIGNMENT: u64 = 8;
/// One for appended code and one for appended data.
const NEW_SEGMENTS: usize = 2;

struct PlannedSection<'a> {
    header: RawSection,
    content: Content<'a>,
}

enum Content<'a> {
    /// Among the input's loaded bytes, and copied with them.
    Loaded,
    /// The same place with other content, which is no longer.
    Overwritten(Vec<u8>),
    /// Written by the caller.
    Code,
    AppendedData(Vec<u8>),
    Unloaded(Cow<'a, [u8]>),
}

pub(super) struct FilePlan<'e, 'a> {
    elf: &'e Elf<'a>,
    sections: Vec<PlannedSection<'a>>,
    segments: Vec<RawSegment>,
    /// Whole pages of vacated code that the output leaves out.
    cut: Range<usize>,
    appended_code: Range<Addr>,
    /// Starts with room for the program headers.
    appended_data: Range<Addr>,
}

/// The output with everything but its code in place.
pub(super) struct File {
    pub image: Image,
    /// The place of each executable section's bytes.
    pub code: Vec<(Addr, Range<usize>)>,
    /// The place of every section.
    sections: Vec<Range<usize>>,
    cut: Range<usize>,
}

impl File {
    /// The content of the section at `index`.
    pub fn section(&mut self, index: usize) -> &mut [u8] {
        self.image.get_mut(self.sections[index].clone()).unwrap_or_default()
    }

    /// The output's bytes from where the input's loaded byte `position` went.
    pub fn at(&mut self, position: usize) -> &mut [u8] {
        &mut self.image[after_cut(&self.cut, position)..]
    }
}

fn after_cut(cut: &Range<usize>, position: usize) -> usize {
    position - (position.clamp(cut.start, cut.end) - cut.start)
}

fn zeroed<T: pod::Pod>() -> T {
    *pod::from_bytes(&[0; 64]).expect("no ELF record is larger").0
}

impl<'e, 'a> FilePlan<'e, 'a> {
    pub fn new(elf: &'e Elf<'a>, appended_code: Range<Addr>) -> Self {
        let sections = elf.sections.iter().map(|section| PlannedSection {
            header: *section.header,
            content: match (section.is_code(), section.is_loaded()) {
                (true, _) if !section.bytes.is_empty() => Content::Code,
                (_, true) => Content::Loaded,
                (_, false) => Content::Unloaded(section.bytes.into()),
            },
        });
        // The data follows the code in the file, but on a page of its own in memory.
        let code_end = appended_code.end.align_up(DATA_ALIGNMENT);
        let data = code_end.offset(if appended_code.is_empty() { 0 } else { PAGE as i64 });
        let table_size = (elf.segments.len() + NEW_SEGMENTS) * size_of::<RawSegment>();
        Self {
            elf,
            sections: sections.collect(),
            segments: elf.segments.iter().map(|segment| *segment.header).collect(),
            cut: 0..0,
            appended_code,
            appended_data: data..data.offset(table_size as i64),
        }
    }

    /// Adds the section of the appended code, and returns its index.
    pub fn add_code_section(&mut self, name: &str, alignment: u64) -> usize {
        let Range { start, end } = self.appended_code;
        let header = self.add_section(name, elf::SHT_PROGBITS, alignment, Content::Code);
        header.sh_flags.set(LE, elf::SHF_ALLOC | elf::SHF_EXECINSTR);
        header.sh_addr.set(LE, start.0);
        header.sh_size.set(LE, (end - start) as u64);
        self.sections.len() - 1
    }

    fn add_section(
        &mut self,
        name: &str,
        kind: elf::SectionType,
        align: u64,
        content: Content<'a>,
    ) -> &mut RawSection {
        let mut header: RawSection = zeroed();
        header.sh_name.set(LE, self.add_string(self.elf.header.e_shstrndx.get(LE).0.into(), name));
        header.sh_type.set(LE, kind);
        header.sh_addralign.set(LE, align);
        &mut self.sections.push_mut(PlannedSection { header, content }).header
    }

    /// Appends to a string table, and returns the string's offset; 0 if the table is a loaded one.
    pub fn add_string(&mut self, table: usize, string: &str) -> u32 {
        let Some(Content::Unloaded(bytes)) = self.sections.get_mut(table).map(|table| &mut table.content)
        else {
            return 0;
        };
        let offset = bytes.len() as u32;
        bytes.to_mut().extend(string.bytes().chain([0]));
        offset
    }

    pub fn header(&mut self, index: usize) -> &mut RawSection {
        &mut self.sections[index].header
    }

    /// Gives a section other content, which for a loaded one must be no longer than the old.
    /// Loaders cannot take a section's removal, so one that is dropped stays, empty.
    pub fn replace(&mut self, index: usize, bytes: Vec<u8>) {
        let section = &mut self.sections[index];
        section.header.sh_size.set(LE, bytes.len() as u64);
        section.content = match section.content {
            Content::Unloaded(_) => Content::Unloaded(bytes.into()),
            Content::Code => return,
            _ => Content::Overwritten(bytes),
        };
        if section.header.sh_size.get(LE) == 0 {
            let flags = section.header.sh_flags.get(LE);
            section.header.sh_flags.set(LE, elf::SectionFlags(flags.0 & !elf::SHF_COMPRESSED.0));
        }
    }

    /// Replaces or adds a section that is not loaded.
    pub fn set_unloaded(&mut self, name: &str, kind: elf::SectionType, bytes: Vec<u8>) {
        match self.elf.section_named(name).filter(|(_, section)| !section.is_loaded()) {
            Some((index, _)) => self.replace(index, bytes),
            None => {
                let alignment = if kind == elf::SHT_NOTE { 4 } else { 1 };
                self.add_section(name, kind, alignment, Content::Unloaded(bytes.into()));
            }
        }
    }

    /// The address that [`Self::append_data`] gives out next.
    pub fn next_data_address(&self) -> Addr {
        self.appended_data.end.align_up(DATA_ALIGNMENT)
    }

    /// Moves a section that has outgrown its place.
    pub fn append_data(&mut self, index: usize, bytes: Vec<u8>) {
        if !self.elf.sections[index].is_loaded() {
            return self.replace(index, bytes);
        }
        let address = self.next_data_address();
        self.appended_data.end = address.offset(bytes.len() as i64);
        let section = &mut self.sections[index];
        section.header.sh_addr.set(LE, address.0);
        section.header.sh_size.set(LE, bytes.len() as u64);
        section.content = Content::AppendedData(bytes);
    }

    /// Leaves out the vacated end of a code section, from `needed` on, if it also ends its segment.
    pub fn trim_code(&mut self, index: usize, needed: Addr) {
        let section = &self.elf.sections[index];
        let unused = section.bytes.len().saturating_sub((needed - section.address) as usize);
        let page =
            self.elf.loaded().map(|segment| segment.header.p_align.get(LE)).fold(PAGE, u64::max) as usize;
        let cut = section.file.end - unused / page * page..section.file.end;
        let mut touched = self
            .elf
            .segments
            .iter()
            .zip(&mut self.segments)
            .filter(|(segment, _)| segment.file.start < cut.end && cut.start < segment.file.end);
        if let (Some((segment, header)), None) = (touched.next(), touched.next())
            && segment.file.end == cut.end
            && segment.memory.end - segment.memory.start == segment.file.len() as i64
            && self.cut.is_empty()
        {
            let size = (segment.file.len() - cut.len()) as u64;
            header.p_filesz.set(LE, size);
            header.p_memsz.set(LE, size);
            self.sections[index].header.sh_size.set(LE, (section.bytes.len() - cut.len()) as u64);
            self.cut = cut;
        }
    }

    /// Lays the file out and fills it. Memory stays mapped up to `mapped_until` at least.
    pub fn write(mut self, mapped_until: Addr, threads: Threads) -> Result<File, Error> {
        let elf = self.elf;
        let loaded_sections = elf.sections.iter().filter(|section| section.is_loaded());
        let table_end = elf.header.e_phoff.get(LE) as usize + size_of_val(&*self.segments);
        let loaded_end = (elf.loaded().map(|segment| segment.file.end))
            .chain(loaded_sections.map(|section| section.file.end))
            .fold(size_of::<Header>(), usize::max);
        let appends = !self.appended_code.is_empty()
            || mapped_until > elf.memory_end()
            || table_end > loaded_end
            || self.sections.iter().any(|section| matches!(section.content, Content::AppendedData(_)));

        let mut header = *elf.header;
        let mut end = after_cut(&self.cut, loaded_end) as u64;
        let code_offset = end.next_multiple_of(PAGE);
        let data_offset =
            code_offset + (self.appended_code.end.align_up(DATA_ALIGNMENT) - self.appended_code.start) as u64;
        if appends {
            end = data_offset + (self.appended_data.end - self.appended_data.start) as u64;
        }
        let end = self.place_sections(code_offset, data_offset, end);
        self.follow_sections();
        let table_offset = match appends {
            true => self.add_segments(code_offset, data_offset, mapped_until),
            false => after_cut(&self.cut, header.e_phoff.get(LE) as usize) as u64,
        };
        if self.sections.len() >= usize::from(elf::SHN_LORESERVE)
            || self.segments.len() >= usize::from(elf::PN_XNUM)
        {
            return Err(Error::malformed("its header tables have no room for another entry"));
        }
        let section_table = end.next_multiple_of(DATA_ALIGNMENT);
        header.e_phoff.set(LE, table_offset);
        header.e_phnum.set(LE, self.segments.len() as u16);
        header.e_shoff.set(LE, section_table);
        header.e_shnum.set(LE, self.sections.len() as u16);

        let size = section_table + (self.sections.len() * size_of::<RawSection>()) as u64;
        if size > 2 * MAX_OBJECT_SIZE as u64 {
            return Err(Error::TooLarge(size));
        }
        let mut file = File {
            image: Image::zeroed(size as usize, threads)?,
            code: Vec::new(),
            sections: Vec::new(),
            cut: self.cut.clone(),
        };
        self.copy_loaded(&mut file, loaded_end);
        let mut put =
            |offset: u64, bytes: &[u8]| file.image[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        put(0, pod::bytes_of(&header));
        put(table_offset, pod::bytes_of_slice(&self.segments));
        for (index, PlannedSection { header, content }) in self.sections.iter().enumerate() {
            let offset = header.sh_offset.get(LE);
            let range = offset as usize..offset.saturating_add(header.sh_size.get(LE)) as usize;
            file.sections.push(range.clone());
            put(section_table + (index * size_of::<RawSection>()) as u64, pod::bytes_of(header));
            match content {
                Content::Loaded => {}
                Content::Overwritten(bytes) | Content::AppendedData(bytes) if !bytes.is_empty() => {
                    put(offset, bytes)
                }
                Content::Overwritten(_) | Content::AppendedData(_) => {}
                Content::Unloaded(bytes) => put(offset, bytes),
                Content::Code => {
                    file.code.push((Addr(header.sh_addr.get(LE)), range));
                }
            }
        }
        Ok(file)
    }

    /// Sets each section's file offset. Those that are not loaded start at `end`; returns their end.
    fn place_sections(&mut self, code_offset: u64, data_offset: u64, mut end: u64) -> u64 {
        for (index, PlannedSection { header, content }) in self.sections.iter_mut().enumerate().skip(1) {
            let offset = match content {
                Content::Code if index >= self.elf.sections.len() => code_offset,
                Content::Loaded | Content::Overwritten(_) | Content::Code => {
                    after_cut(&self.cut, header.sh_offset.get(LE) as usize) as u64
                }
                Content::AppendedData(_) => data_offset + header.sh_addr.get(LE) - self.appended_data.start.0,
                Content::Unloaded(bytes) => {
                    let offset = end.next_multiple_of(header.sh_addralign.get(LE).clamp(1, DATA_ALIGNMENT));
                    header.sh_size.set(LE, bytes.len() as u64);
                    end = offset + bytes.len() as u64;
                    offset
                }
            };
            header.sh_offset.set(LE, offset);
        }
        end
    }

    /// Updates the old segments. One that only points at a section, as PT_NOTE does, goes with it.
    fn follow_sections(&mut self) {
        for (old, header) in self.elf.segments.iter().zip(&mut self.segments) {
            header.p_offset.set(LE, after_cut(&self.cut, old.file.start) as u64);
            if !matches!(header.p_type.get(LE), elf::PT_NOTE | elf::PT_GNU_EH_FRAME) {
                continue;
            }
            let moved = self.elf.sections.iter().zip(&self.sections).find(|(section, new)| {
                !section.file.is_empty()
                    && old.file.contains(&section.file.start)
                    && (section.file == old.file || matches!(new.content, Content::AppendedData(_)))
            });
            if let Some((_, PlannedSection { header: section, .. })) = moved {
                let address = Addr(section.sh_addr.get(LE));
                aim(
                    header,
                    section.sh_offset.get(LE),
                    address..address.offset(section.sh_size.get(LE) as i64),
                );
            }
        }
    }

    /// Returns the file offset of the program headers, which have outgrown their place.
    fn add_segments(&mut self, code_offset: u64, data_offset: u64, mapped_until: Addr) -> u64 {
        let segment = |flags, offset, memory| {
            let mut header: RawSegment = zeroed();
            header.p_type.set(LE, elf::PT_LOAD);
            header.p_flags.set(LE, flags);
            header.p_align.set(LE, PAGE);
            aim(&mut header, offset, memory);
            header
        };
        let code = segment(elf::PF_R | elf::PF_X, code_offset, self.appended_code.clone());
        let mut data = segment(elf::PF_R, data_offset, self.appended_data.clone());
        data.p_memsz.set(LE, (mapped_until.max(self.appended_data.end) - self.appended_data.start) as u64);
        let new = (!self.appended_code.is_empty()).then_some(code).into_iter().chain([data]);
        let after_loads =
            self.elf.segments.iter().rposition(|segment| segment.is_loaded()).map_or(0, |last| last + 1);
        self.segments.splice(after_loads..after_loads, new);

        let table =
            self.appended_data.start..self.appended_data.start.offset(size_of_val(&*self.segments) as i64);
        for header in self.segments.iter_mut().filter(|header| header.p_type.get(LE) == elf::PT_PHDR) {
            aim(header, data_offset, table.clone());
        }
        data_offset
    }

    /// Copies the input's loaded bytes but for the code, which is written once, by the caller.
    fn copy_loaded(&self, file: &mut File, loaded_end: usize) {
        let code = self.elf.sections.iter().filter(|section| section.is_code() && !section.file.is_empty());
        let mut gaps: Vec<_> = code.map(|section| section.file.clone()).collect();
        gaps.sort_by_number(|gap| gap.start as u64);
        gaps.push(loaded_end..loaded_end);
        let mut start = 0;
        for gap in gaps {
            file.at(start)[..gap.start - start].copy_from_slice(&self.elf.bytes[start..gap.start]);
            start = gap.end;
        }
    }
}

fn aim(header: &mut RawSegment, offset: u64, memory: Range<Addr>) {
    let size = (memory.end - memory.start) as u64;
    header.p_offset.set(LE, offset);
    header.p_vaddr.set(LE, memory.start.0);
    header.p_paddr.set(LE, memory.start.0);
    header.p_filesz.set(LE, size);
    header.p_memsz.set(LE, size);
}
