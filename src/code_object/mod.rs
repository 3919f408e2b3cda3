//! An AMDGPU code object: a linked ELF file with kernel descriptors and metadata.

mod debug;
mod descriptor;
pub(crate) mod dwarf;
mod elf;
mod file_plan;
mod metadata;
mod note;
mod relocations;
mod symbols;
mod write;

use std::ops::Range;

use foldhash::HashMap;

pub use descriptor::{Descriptor, ENTRY_ALIGNMENT, VGPR_GRANULE, most_vgprs_for, waves_per_simd};
pub use elf::{Elf, target};
pub use metadata::KernelMetadata;
pub use note::applied_families;
pub use relocations::Relocation;
pub use symbols::{CodeSymbol, SymbolKind};
pub use write::{CodeArea, Demand, NewCode, NewSymbol, Revision, write};

use crate::address::Addr;
use crate::{Error, Text};

/// A parsed code object. Everything in it borrows from the file.
pub struct CodeObject<'a> {
    pub elf: Elf<'a>,
    /// The executable sections that have content, by address.
    pub code: Vec<CodeSection<'a>>,
    /// The functions and data objects in those sections, from both symbol tables, by address.
    pub symbols: Vec<CodeSymbol<'a>>,
    /// By entry address.
    pub kernels: Vec<Kernel<'a>>,
    pub relocations: Vec<Relocation>,
}

/// An executable section.
pub struct CodeSection<'a> {
    /// Its index in the section table.
    pub index: usize,
    pub start: Addr,
    pub bytes: &'a [u8],
}

impl CodeSection<'_> {
    pub fn range(&self) -> Range<Addr> {
        self.start..self.start.offset(self.bytes.len() as i64)
    }
}

/// A kernel: a descriptor, and what the metadata says of it.
pub struct Kernel<'a> {
    /// The descriptor's symbol without `.kd`.
    pub name: Text<'a>,
    pub descriptor_address: Addr,
    pub descriptor: Descriptor<'a>,
    pub entry: Addr,
    pub metadata: KernelMetadata,
}

impl<'a> CodeObject<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let elf = Elf::parse(bytes)?;
        let code = elf.code_sections()?;
        let relocations = relocations::read(&elf)?;
        let (symbols, mut kernels) = symbols::read(&elf, &code)?;

        let mut by_name: HashMap<_, _> = kernels.iter_mut().map(|k| (k.name.0, &mut k.metadata)).collect();
        metadata::read(&elf, |symbol, metadata| {
            let Some(slot) = symbol.strip_suffix(b".kd").and_then(|name| by_name.get_mut(name)) else {
                return Err(Error::malformed(format_args!(
                    "the metadata lists kernel `{}`, which no symbol table has",
                    Text(symbol)
                )));
            };
            **slot = metadata;
            Ok(())
        })?;
        drop(by_name);
        Ok(Self { elf, code, symbols, kernels, relocations })
    }

    /// The executable section that holds `address`.
    pub fn section_at(&self, address: Addr) -> Option<&CodeSection<'a>> {
        section_at(&self.code, address)
    }

    /// The code from `address` to the end of its section.
    pub fn code_at(&self, address: Addr) -> Option<&'a [u8]> {
        self.section_at(address).map(|section| &section.bytes[(address - section.start) as usize..])
    }

    /// The name of the kernel or function that `address` lies in or behind; empty if there is none.
    pub fn name_at(&self, address: Addr) -> Text<'a> {
        let kernel = self.kernels[..self.kernels.partition_point(|k| k.entry <= address)].last();
        let symbol = self.symbols[..self.symbols.partition_point(|s| s.address <= address)].last();
        match (kernel, symbol) {
            (Some(kernel), _) if symbol.is_none_or(|symbol| symbol.address <= kernel.entry) => kernel.name,
            (_, symbol) => symbol.map(CodeSymbol::name).unwrap_or_default(),
        }
    }
}

fn section_at<'c, 'a>(code: &'c [CodeSection<'a>], address: Addr) -> Option<&'c CodeSection<'a>> {
    let after = code.partition_point(|section| section.start <= address);
    code[..after].last().filter(|section| section.range().contains(&address))
}
