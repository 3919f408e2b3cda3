//! The relocations that the loader applies.

use object::{LittleEndian, elf};

use super::elf::{Elf, LE, Section};
use super::symbols::{self, RawSymbol};
use crate::Error;
use crate::address::Addr;

pub(super) type RawRelocation = elf::Rela64<LittleEndian>;

// The types of LLVM's AMDGPU usage guide that HSA loaders implement.
const NONE: u32 = 0;
const ABS32_LO: u32 = 1;
const ABS32_HI: u32 = 2;
const ABS64: u32 = 3;
const ABS32: u32 = 6;
const RELATIVE64: u32 = 13;

/// An address that the loader stores.
pub struct Relocation {
    /// Where it is stored.
    pub place: Addr,
    /// The address, if it can be one of this object's code.
    pub target: Option<Addr>,
    /// The value of the symbol that the addend counts from, if there is one.
    pub(super) symbol: Option<Addr>,
    /// Where the record lies in the file.
    pub(super) record: usize,
}

/// Whether the section holds relocations that the linker has applied and only kept for show.
pub(super) fn is_leftover(section: &Section) -> bool {
    section.kind() == elf::SHT_RELA && !section.is_loaded() && section.header.sh_info.get(LE) != 0
}

pub(super) fn read(elf: &Elf) -> Result<Vec<Relocation>, Error> {
    let mut relocations = Vec::new();
    for section in elf.sections.iter().filter(|section| !section.bytes.is_empty() && !is_leftover(section)) {
        match section.kind() {
            elf::SHT_RELA => read_section(elf, section, &mut relocations)?,
            elf::SHT_REL
            | elf::SHT_RELR
            | elf::SHT_CREL
            | elf::SHT_ANDROID_REL
            | elf::SHT_ANDROID_RELA
            | elf::SHT_ANDROID_RELR => {
                return Err(section.error("holds relocations in a format other than RELA"));
            }
            _ => {}
        }
    }
    Ok(relocations)
}

fn read_section(elf: &Elf, section: &Section, relocations: &mut Vec<Relocation>) -> Result<(), Error> {
    let table = &elf.sections[section.link()];
    let symbols: &[RawSymbol] = if table.kind() == elf::SHT_DYNSYM { table.entries()? } else { &[] };
    if !section.is_loaded() {
        return Err(section.error("holds dynamic relocations but is not loaded"));
    }
    for (index, raw) in section.entries::<RawRelocation>()?.iter().enumerate() {
        let addend = raw.r_addend.get(LE);
        let (symbol, target) = match raw.r_type(LE, false).0 {
            NONE => continue,
            RELATIVE64 => (None, Some(Addr(addend as u64))),
            ABS32_LO | ABS32_HI | ABS64 | ABS32 => {
                let symbol = (symbols.get(raw.r_sym(LE, false) as usize))
                    .ok_or_else(|| section.error(format_args!("names no dynamic symbol in entry {index}")))?;
                let in_code = symbols::home(elf, symbol).is_some_and(Section::is_code);
                let value = in_code.then(|| Addr(symbol.st_value.get(LE)));
                (value, value.map(|value| value.offset(addend)))
            }
            other => return Err(section.error(format_args!("has a relocation of unknown type {other}"))),
        };
        let record = section.file.start + index * size_of::<RawRelocation>();
        relocations.push(Relocation { place: Addr(raw.r_offset.get(LE)), target, symbol, record });
    }
    Ok(())
}
