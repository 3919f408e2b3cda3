//! The ELF header and its two tables, checked once so that later steps can index freely.

use std::ops::Range;

use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian, elf, pod};

use super::CodeSection;
use crate::address::Addr;
use crate::order::SharedSort;
use crate::{Error, MAX_OBJECT_SIZE, Target, Text};

pub(super) const LE: LittleEndian = LittleEndian;
pub(super) type Header = elf::FileHeader64<LittleEndian>;
pub(super) type RawSegment = elf::ProgramHeader64<LittleEndian>;
pub(super) type RawSection = elf::SectionHeader64<LittleEndian>;

/// Addresses stay below this, so sums of them cannot wrap.
const ADDRESS_LIMIT: u64 = 1 << 48;

/// An ELF file whose segments and sections all lie within it.
pub struct Elf<'a> {
    pub bytes: &'a [u8],
    pub(super) header: &'a Header,
    pub segments: Vec<Segment<'a>>,
    pub sections: Vec<Section<'a>>,
}

pub struct Segment<'a> {
    pub header: &'a RawSegment,
    pub file: Range<usize>,
    pub memory: Range<Addr>,
}

impl Segment<'_> {
    pub fn is_loaded(&self) -> bool {
        self.header.p_type.get(LE) == elf::PT_LOAD
    }

    pub fn is_executable(&self) -> bool {
        self.header.p_flags.get(LE).contains(elf::PF_X)
    }
}

pub struct Section<'a> {
    pub header: &'a RawSection,
    pub name: &'a [u8],
    pub address: Addr,
    /// Empty for a section without file content.
    pub file: Range<usize>,
    pub bytes: &'a [u8],
}

impl Section<'_> {
    pub fn kind(&self) -> elf::SectionType {
        self.header.sh_type.get(LE)
    }

    pub fn is_loaded(&self) -> bool {
        self.has_flag(elf::SHF_ALLOC)
    }

    pub fn is_code(&self) -> bool {
        self.is_loaded() && self.has_flag(elf::SHF_EXECINSTR)
    }

    /// Whether it holds the program's own constants or variables.
    pub fn is_program_data(&self) -> bool {
        self.is_loaded()
            && !self.is_code()
            && self.kind() == elf::SHT_PROGBITS
            && !self.name.starts_with(b".eh_frame")
    }

    /// Whether only its name says what it holds. No other section is replaced because of its name.
    pub(super) fn goes_by_name(&self) -> bool {
        matches!(self.kind(), elf::SHT_PROGBITS | elf::SHT_NOTE) && !self.is_code()
    }

    pub(super) fn has_flag(&self, flag: elf::SectionFlags) -> bool {
        self.header.sh_flags.get(LE).contains(flag)
    }

    pub(super) fn link(&self) -> usize {
        self.header.sh_link.get(LE) as usize
    }

    pub(super) fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::malformed(format_args!("section `{}` {cause}", Text(self.name)))
    }
}

impl<'a> Section<'a> {
    /// The section as a table of `T`, whatever `sh_entsize` claims.
    pub(super) fn entries<T: pod::Pod>(&self) -> Result<&'a [T], Error> {
        pod::slice_from_all_bytes(self.bytes).map_err(|()| self.error("ends inside an entry"))
    }
}

/// The target of a code object, read from its header alone.
pub fn target(bytes: &[u8]) -> Result<Target, Error> {
    Ok(Target::from_flags(header(bytes)?.e_flags.get(LE).0))
}

fn header(bytes: &[u8]) -> Result<&Header, Error> {
    if !bytes.starts_with(&elf::ELFMAG) {
        return Err(Error::malformed("it does not start with the ELF magic"));
    }
    let (header, _) =
        pod::from_bytes::<Header>(bytes).map_err(|()| Error::malformed("it ends inside the ELF header"))?;
    require(header.e_ident.class == elf::ELFCLASS64, "the ELF class is not 64-bit")?;
    require(header.e_ident.data == elf::ELFDATA2LSB, "the ELF byte order is not little-endian")?;
    require(header.e_machine.get(LE) == elf::EM_AMDGPU, "e_machine is not AMDGPU")?;
    Ok(header)
}

fn require(holds: bool, cause: &str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::malformed(cause)) }
}

fn span(start: u64, size: u64, limit: u64) -> Option<Range<u64>> {
    start.checked_add(size).filter(|&end| end <= limit).map(|end| start..end)
}

fn file_span(bytes: &[u8], start: u64, size: u64) -> Option<Range<usize>> {
    span(start, size, bytes.len() as u64).map(|range| range.start as usize..range.end as usize)
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        if bytes.len() > MAX_OBJECT_SIZE {
            return Err(Error::TooLarge(bytes.len() as u64));
        }
        let header = header(bytes)?;
        require(usize::from(header.e_ehsize.get(LE)) == size_of::<Header>(), "e_ehsize is not 64")?;
        require(header.e_type.get(LE) == elf::ET_DYN, "it is not linked: e_type is not ET_DYN")?;
        require(header.e_phnum.get(LE) != elf::PN_XNUM, "e_phnum is PN_XNUM, which HSA loaders do not read")?;
        require(header.e_shnum.get(LE) != 0 && header.e_shoff.get(LE) != 0, "it has no section table")?;
        let elf =
            Self { bytes, header, segments: segments(header, bytes)?, sections: sections(header, bytes)? };
        require(elf.loaded().next().is_some(), "it has no loadable segment")?;
        let in_order = elf.loaded().zip(elf.loaded().skip(1)).all(|(a, b)| a.memory.end <= b.memory.start);
        require(in_order, "its loadable segments overlap or are not in address order")?;
        Ok(elf)
    }

    /// The loadable segments, by address.
    pub fn loaded(&self) -> impl Iterator<Item = &Segment<'a>> {
        self.segments.iter().filter(|segment| segment.is_loaded())
    }

    /// The first address above all segments.
    pub fn memory_end(&self) -> Addr {
        self.loaded().last().map_or(Addr(0), |segment| segment.memory.end)
    }

    /// The segment whose file bytes cover `size` bytes at `address`, and their place in the file.
    pub fn locate(&self, address: Addr, size: usize) -> Option<(&Segment<'a>, Range<usize>)> {
        self.loaded().find_map(|segment| {
            let within =
                span(address.0.checked_sub(segment.memory.start.0)?, size as u64, segment.file.len() as u64)?;
            let start = segment.file.start + within.start as usize;
            Some((segment, start..start + size))
        })
    }

    pub fn section_named(&self, name: &str) -> Option<(usize, &Section<'a>)> {
        self.sections
            .iter()
            .enumerate()
            .find(|(_, section)| section.name == name.as_bytes() && section.goes_by_name())
    }

    /// Code is chosen by flags, never by name.
    pub(super) fn code_sections(&self) -> Result<Vec<CodeSection<'a>>, Error> {
        let mut code = Vec::new();
        for (index, section) in self.sections.iter().enumerate() {
            if !section.is_code() || section.bytes.is_empty() {
                continue;
            }
            if self.locate(section.address, section.bytes.len()).is_none_or(|(_, file)| file != section.file)
            {
                return Err(section.error("holds code, but no segment loads it at its address"));
            }
            if !section.address.0.is_multiple_of(4) {
                return Err(section.error("holds code at an address that is not a multiple of 4"));
            }
            code.push(CodeSection { index, start: section.address, bytes: section.bytes });
        }
        code.sort_by_number(|section| section.start.0);
        Ok(code)
    }
}

fn segments<'a>(header: &Header, bytes: &'a [u8]) -> Result<Vec<Segment<'a>>, Error> {
    let table = header.program_headers(LE, bytes).map_err(Error::malformed)?;
    let read = |(index, header): (usize, &'a RawSegment)| {
        let kind = header.p_type.get(LE);
        let error =
            |cause| Error::malformed(format_args!("program header {index} (type {:#x}) {cause}", kind.0));
        let (file_size, memory_size) = (header.p_filesz.get(LE), header.p_memsz.get(LE));
        let file = file_span(bytes, header.p_offset.get(LE), file_size)
            .ok_or_else(|| error("runs past the end of the file"))?;
        let memory = span(header.p_vaddr.get(LE), memory_size, ADDRESS_LIMIT)
            .ok_or_else(|| error("runs past the end of the address space"))?;
        if kind == elf::PT_LOAD && file_size > memory_size {
            return Err(error("has p_filesz above p_memsz"));
        }
        Ok(Segment { header, file, memory: Addr(memory.start)..Addr(memory.end) })
    };
    table.iter().enumerate().map(read).collect()
}

fn sections<'a>(header: &Header, bytes: &'a [u8]) -> Result<Vec<Section<'a>>, Error> {
    let table = header.sections(LE, bytes).map_err(Error::malformed)?;
    let read = |header: &'a RawSection| {
        let name = table.section_name(LE, header).map_err(Error::malformed)?;
        let mut section =
            Section { header, name, address: Addr(header.sh_addr.get(LE)), file: 0..0, bytes: &[] };
        if let Some((start, size)) = header.file_range(LE).filter(|_| section.kind() != elf::SHT_NULL) {
            section.file = file_span(bytes, start, size)
                .ok_or_else(|| section.error("runs past the end of the file"))?;
            section.bytes = &bytes[section.file.clone()];
        }
        if span(section.address.0, header.sh_size.get(LE), ADDRESS_LIMIT).is_none() {
            return Err(section.error("runs past the end of the address space"));
        }
        if section.link() >= table.len() {
            return Err(section.error(format_args!("has sh_link {}, which names no section", section.link())));
        }
        Ok(section)
    };
    let sections: Vec<_> = table.iter().map(read).collect::<Result<_, _>>()?;

    let is_null = |first: &Section| pod::bytes_of(first.header).iter().all(|&byte| byte == 0);
    require(sections.first().is_some_and(is_null), "its first section header is not all zeros")?;
    let names = sections.get(usize::from(header.e_shstrndx.get(LE).0));
    require(names.is_some_and(|names| names.kind() == elf::SHT_STRTAB), "e_shstrndx names no string table")?;

    // Overlap would let one byte be code and data at once, or multiply the output's size.
    let mut in_file: Vec<_> = sections.iter().filter(|section| !section.bytes.is_empty()).collect();
    in_file.sort_by_number(|section| section.file.start as u64);
    let mut end = size_of::<Header>();
    for section in in_file {
        if section.file.start < end {
            return Err(section.error("overlaps the header or another section in the file"));
        }
        end = section.file.end;
    }
    Ok(sections)
}
