//! What loaders need of an output: the HSA runtime, which checks little, and stricter readers of ELF.

use std::ops::Range;

use hotswap_simulator::{Gpu, Simulator};
use hotswap_support::tool;
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind, elf};

type File<'a> = ElfFile64<'a, LE>;

fn memory(segment: &elf::ProgramHeader64<LE>) -> Range<u64> {
    segment.p_vaddr(LE)..segment.p_vaddr(LE) + segment.p_memsz(LE)
}

fn loaded<'a>(file: &File<'a>) -> Vec<&'a elf::ProgramHeader64<LE>> {
    file.elf_program_headers().iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD).collect()
}

pub fn assert_sound(input: &[u8], output: &[u8]) {
    let (old, new) = (File::parse(input).unwrap(), File::parse(output).unwrap());
    assert_headers(&new, output.len() as u64);
    assert_symbols(&new);
    for section in
        old.sections().filter(|s| matches!(s.kind(), SectionKind::Data | SectionKind::UninitializedData))
    {
        let same = new.section_by_index(section.index()).unwrap();
        assert_eq!(
            (same.address(), same.size(), same.data()),
            (section.address(), section.size(), section.data())
        );
    }
    assert!(readelf_warnings(output) == 0 || readelf_warnings(output) <= readelf_warnings(input));
}

fn assert_headers(file: &File, size: u64) {
    let (header, segments) = (file.elf_header(), loaded(file));
    let section_table_end = header.e_shoff(LE) + 64 * u64::from(header.e_shnum(LE));
    assert_eq!(section_table_end, size, "older runtimes take the end of the section table for the file's");
    for (before, after) in segments.iter().zip(&segments[1..]) {
        assert!(memory(before).end.next_multiple_of(4096) <= memory(after).start, "segments share a page");
    }
    for segment in &segments {
        assert_eq!(segment.p_vaddr(LE) % segment.p_align(LE), segment.p_offset(LE) % segment.p_align(LE));
        assert!(
            segment.p_filesz(LE) <= segment.p_memsz(LE)
                && segment.p_offset(LE) + segment.p_filesz(LE) <= size
        );
    }
    let holder = |address: u64, offset: u64, size: u64| {
        segments.iter().find(|segment| {
            address.checked_sub(segment.p_vaddr(LE)).is_some_and(|within| {
                within + size <= segment.p_filesz(LE) && segment.p_offset(LE) + within == offset
            })
        })
    };
    for segment in file.elf_program_headers().iter().filter(|segment| segment.p_filesz(LE) != 0) {
        assert!(
            holder(segment.p_vaddr(LE), segment.p_offset(LE), segment.p_filesz(LE)).is_some(),
            "{segment:?}"
        );
        if segment.p_type(LE) == elf::PT_PHDR {
            assert_eq!(segment.file_range(LE), (header.e_phoff(LE), 56 * u64::from(header.e_phnum(LE))));
        }
    }
    for section in file.elf_section_table().iter().skip(1) {
        assert_ne!(section.sh_type(LE), elf::SHT_NULL, "the runtime crashes on a second null section");
        let flags = section.sh_flags(LE);
        if let Some((offset, size @ 1..)) = section.file_range(LE).filter(|_| flags.contains(elf::SHF_ALLOC))
        {
            let segment = holder(section.sh_addr(LE), offset, size).expect("a segment loads the section");
            assert_eq!(segment.p_flags(LE).contains(elf::PF_X), flags.contains(elf::SHF_EXECINSTR));
        }
    }
}

fn assert_symbols(file: &File) {
    let end = memory(loaded(file).last().unwrap()).end;
    for symbol in file.symbols().chain(file.dynamic_symbols()).filter(|symbol| symbol.size() != 0) {
        let (name, section) =
            (symbol.name().unwrap(), file.section_by_index(symbol.section_index().unwrap()).unwrap());
        let within = symbol.address().checked_sub(section.address());
        assert!(
            within.is_some_and(|within| within + symbol.size() <= section.size()),
            "{name} leaves its section"
        );
        if symbol.kind() == SymbolKind::Data && name.ends_with(".kd") {
            let descriptor = section.data_range(symbol.address(), 64).unwrap().unwrap();
            let entry =
                symbol.address().wrapping_add(u64::from_le_bytes(descriptor[16..24].try_into().unwrap()));
            let prefetch = 128 * u64::from(u16::from_le_bytes([descriptor[44], descriptor[45]]) >> 4 & 0xff);
            assert!(entry.is_multiple_of(256) && entry + prefetch <= end, "the entry of {name}");
        }
    }
    let mut dynamic: Vec<_> = file.dynamic_symbols().map(|s| (s.name().unwrap(), s.address())).collect();
    dynamic.sort_unstable();
    for symbol in file.symbols().filter(ObjectSymbol::is_global) {
        assert!(
            dynamic.binary_search(&(symbol.name().unwrap(), symbol.address())).is_ok(),
            "the tables differ"
        );
    }
}

fn readelf_warnings(object: &[u8]) -> usize {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, object).unwrap();
    let output = tool("llvm-readelf").args(["-lSsrdnW", "--dyn-syms"]).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stderr.iter().filter(|&&byte| byte == b'\n').count()
}

/// The real runtime loads `object` as it is, and its code arrives.
pub fn assert_loads(object: &[u8]) {
    let run = Simulator::new(&[Gpu::A0]).tools(&[]).load(&[object]);
    let (image, file) = (&run.loaded(0, 0).image, File::parse(object).unwrap());
    let relocated: Vec<_> =
        file.dynamic_relocations().into_iter().flatten().map(|(place, _)| place).collect();
    for section in file.sections().filter(|section| section.kind() == SectionKind::Text) {
        let (start, code) = (section.address(), section.data().unwrap());
        let is_relocated = relocated.iter().any(|place| (start..start + section.size()).contains(place));
        assert!(is_relocated || image[start as usize..].starts_with(code));
    }
}
