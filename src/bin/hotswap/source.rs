//! From symbols and addresses back to the source: demangled names and line numbers.

use std::fmt;

use gimli::{EndianSlice, LittleEndian};
use hotswap_tool::Text;
use hotswap_tool::address::Addr;
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection};

/// The line tables of a code object.
pub struct Lines<'a>(addr2line::Context<EndianSlice<'a, LittleEndian>>);

impl<'a> Lines<'a> {
    /// `None` if the debug information cannot be read, as when it is compressed.
    pub fn of(object: &'a [u8]) -> Option<Self> {
        let file = ElfFile64::<object::LittleEndian>::parse(object).ok()?;
        let dwarf = gimli::Dwarf::load(|id| {
            let bytes = file.section_by_name(id.name()).map_or(Ok(&[][..]), |section| section.data());
            bytes.map(|bytes| EndianSlice::new(bytes, LittleEndian))
        });
        addr2line::Context::from_dwarf(dwarf.ok()?).ok().map(Self)
    }

    /// The `file:line` of the instruction at `address`.
    pub fn at(&self, address: Addr) -> Option<String> {
        let location = self.0.find_location(address.0).ok()??;
        Some(format!("{}:{}", Text(location.file?.as_bytes()), location.line?))
    }
}

/// A C++ symbol as its source spells it; any other as it is.
pub fn demangled(symbol: Text<'_>) -> String {
    let mut name = Bounded(String::new());
    // Without the prefix, a kernel called `f` would be read as the type `float`.
    let parsed = symbol.0.starts_with(b"_Z").then(|| cpp_demangle::Symbol::new(symbol.0).ok()).flatten();
    match parsed.map(|parsed| parsed.structured_demangle(&mut name, &Default::default())) {
        Some(Ok(())) => Text(name.0.as_bytes()).to_string(),
        _ => symbol.to_string(),
    }
}

/// A string that refuses to grow large: a short symbol can stand for an exponentially long name.
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        const MAX_SIZE: usize = 64 << 10;
        self.0.push_str(text);
        if self.0.len() <= MAX_SIZE { Ok(()) } else { Err(fmt::Error) }
    }
}
