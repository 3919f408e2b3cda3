//! Host ELF files: the bundles in `.hip_fatbin`, and the wrappers that lead HIP to them.

use std::collections::BTreeMap;

use object::read::elf::{FileHeader, Rela, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex, elf};

use super::fatbin::{self, Fatbin};
use super::{Error, Operation, Transformed, Within, Workers, relocate};

const FATBIN: &str = ".hip_fatbin";
const WRAPPERS: &str = ".hipFatBinSegment";
/// The magic and version of a wrapper whose bundle is in the same file. The bundle's address follows.
const WRAPPER_START: &[u8; 8] = b"FPIH\x01\0\0\0";

type Header = elf::FileHeader64<LE>;

pub(super) struct Host<'a> {
    pub file: &'a [u8],
    pub header: &'a Header,
    pub sections: SectionTable<'a, Header>,
}

/// A section that has bytes in the file.
#[derive(Clone, Copy)]
pub(super) struct Section<'a> {
    pub index: SectionIndex,
    pub header: &'a elf::SectionHeader64<LE>,
    pub bytes: &'a [u8],
}

/// The pointer in one wrapper.
pub(super) struct Wrapper<'a> {
    pub field: &'a [u8; 8],
    /// The dynamic relocation that fills the field, unless it holds the address itself.
    pub relocation: Option<&'a elf::Rela64<LE>>,
    /// The bundle's address.
    pub target: u64,
}

impl<'a> Host<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self, Error> {
        let header = Header::parse(file).within("host ELF header")?;
        let sections = header.sections(LE, file).within("host ELF sections (is the file cut short?)")?;
        Ok(Self { file, header, sections })
    }

    /// The section called `name`, unless it has no bytes, as in a split debug file.
    pub fn section(&self, name: &str) -> Result<Option<Section<'a>>, Error> {
        let Some((index, header)) = self.sections.section_by_name(LE, name.as_bytes()) else {
            return Ok(None);
        };
        let bytes = header.data(LE, self.file).within(name)?;
        Ok((!bytes.is_empty()).then_some(Section { index, header, bytes }))
    }

    /// The wrappers that point into this file. An unlinked file has no addresses yet, and so none.
    fn wrappers(&self) -> Result<Vec<Wrapper<'a>>, Error> {
        let section = self.section(WRAPPERS)?.filter(|_| self.header.e_type(LE) != elf::ET_REL);
        let Some(section) = section else { return Ok(Vec::new()) };
        // Sanitizers put gaps between wrappers, so there is no stride to rely on.
        let mut wrappers = BTreeMap::new();
        for (index, pair) in section.bytes.as_chunks::<8>().0.windows(2).enumerate() {
            if pair[0] == *WRAPPER_START {
                let address = section.header.sh_addr(LE).wrapping_add(8 * (index as u64 + 1));
                let target = u64::from_le_bytes(pair[1]);
                wrappers.insert(address, Wrapper { field: &pair[1], relocation: None, target });
            }
        }
        let is_dynamic = |table: &&elf::SectionHeader64<LE>| table.sh_flags(LE).contains(elf::SHF_ALLOC);
        // `.rela.dyn` comes before `.rela.plt`, and holds all relocations of data.
        let table =
            self.sections.iter().filter(is_dynamic).find_map(|table| table.rela(LE, self.file).transpose());
        let (relocations, symbols) =
            table.transpose().within("relocations")?.unwrap_or((&[], SectionIndex(0)));
        let symbols = self.sections.symbol_table_by_index(LE, self.file, symbols);
        for relocation in relocations {
            let Some(wrapper) = wrappers.get_mut(&relocation.r_offset(LE)) else { continue };
            let base = match relocation.r_sym(LE, false) {
                0 => 0,
                index => {
                    let symbol = symbols.and_then(|symbols| symbols.symbol(SymbolIndex(index as usize)));
                    symbol.within("a wrapper's symbol")?.st_value(LE)
                }
            };
            wrapper.target = base.wrapping_add_signed(relocation.r_addend(LE));
            wrapper.relocation = Some(relocation);
        }
        Ok(wrappers.into_values().filter(|wrapper| wrapper.target != 0).collect())
    }
}

pub(super) fn transform<'a, T: Send>(
    file: &'a [u8],
    workers: &Workers,
    operation: &Operation<'_, T>,
) -> Result<Transformed<'a, T>, Error> {
    let host = Host::parse(file)?;
    if host.sections.is_empty() && memchr::memmem::find(file, b"\0__hipRegisterFatBinary\0").is_some() {
        return Err(Error::new("it registers GPU code, but has no section headers to find that by"));
    }
    let section = host.section(FATBIN)?;
    let (address, run) = section.map_or((0, &[][..]), |section| (section.header.sh_addr(LE), section.bytes));
    let Fatbin { results, slots, changed } = fatbin::transform(run, workers, operation).within(FATBIN)?;

    // HIP follows the wrappers. One that leads anywhere else leads to code that was not examined.
    let wrappers = host.wrappers()?.into_iter().map(|wrapper| {
        let offset = wrapper.target.wrapping_sub(address);
        match slots.binary_search_by_key(&offset, |slot| slot.range.start as u64) {
            Ok(slot) => Ok((wrapper, slot)),
            Err(_) => Err(Error(format!(
                "{WRAPPERS} points to {:#x}, where {FATBIN} has no bundle",
                wrapper.target
            ))),
        }
    });
    let wrappers = wrappers.collect::<Result<Vec<_>, _>>()?;
    let output = section.filter(|_| changed).map(|section| relocate::write(&host, section, slots, &wrappers));
    Ok(Transformed { results, output: output.transpose()? })
}
