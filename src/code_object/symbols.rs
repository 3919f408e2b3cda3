//! Functions, data in code and kernels, as the two symbol tables name them.

use foldhash::HashSet;
use object::{LittleEndian, elf};

use super::elf::{Elf, LE, Section};
use super::{CodeSection, Descriptor, ENTRY_ALIGNMENT, Kernel, KernelMetadata, section_at};
use crate::address::Addr;
use crate::order::SharedSort;
use crate::{Error, Text};

pub(super) type RawSymbol = elf::Sym64<LittleEndian>;

/// A typed symbol inside an executable section.
pub struct CodeSymbol<'a> {
    pub address: Addr,
    /// Zero in most hand-written code.
    pub size: u64,
    pub kind: SymbolKind,
    /// The string table from the name on. Names are long and rarely wanted.
    name_onwards: &'a [u8],
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SymbolKind {
    Function,
    Data,
}

impl<'a> CodeSymbol<'a> {
    pub fn name(&self) -> Text<'a> {
        Text(until_nul(self.name_onwards))
    }
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

pub(super) fn is_table(section: &Section) -> bool {
    matches!(section.kind(), elf::SHT_SYMTAB | elf::SHT_DYNSYM)
}

/// The section that defines `symbol`; `None` for undefined and absolute ones.
pub(super) fn home<'e, 'a>(elf: &'e Elf<'a>, symbol: &RawSymbol) -> Option<&'e Section<'a>> {
    let index = symbol.st_shndx.get(LE);
    elf.sections.get(usize::from(index.0)).filter(|_| !index.is_special())
}

/// Loaders differ in which table they read, so a descriptor in either one counts and must be sound.
pub(super) fn read<'a>(
    elf: &Elf<'a>,
    code: &[CodeSection],
) -> Result<(Vec<CodeSymbol<'a>>, Vec<Kernel<'a>>), Error> {
    let (mut symbols, mut kernels) = (Vec::new(), Vec::new());
    let mut earlier_descriptors = HashSet::default();
    for table in elf.sections.iter().filter(|section| is_table(section)) {
        earlier_descriptors.extend(kernels.iter().map(|kernel: &Kernel| kernel.descriptor_address));
        let names = Some(&elf.sections[table.link()]).filter(|names| names.kind() == elf::SHT_STRTAB);
        let names = names.ok_or_else(|| table.error("is not linked to a string table"))?.bytes;
        for symbol in table.entries::<RawSymbol>()? {
            let kind = match symbol.st_info.st_type() {
                elf::STT_FUNC => SymbolKind::Function,
                elf::STT_OBJECT => SymbolKind::Data,
                _ => continue,
            };
            let Some(section) = home(elf, symbol) else { continue };
            let (address, mut size) = (Addr(symbol.st_value.get(LE)), symbol.st_size.get(LE));
            let name_onwards = (names.get(symbol.st_name.get(LE) as usize..))
                .ok_or_else(|| table.error("has a symbol whose name lies outside its string table"))?;
            if kind == SymbolKind::Data {
                if earlier_descriptors.contains(&address) {
                    continue;
                }
                if let Some(name) = until_nul(name_onwards).strip_suffix(b".kd") {
                    kernels.push(kernel(elf, code, Text(name), address)?);
                    size = Descriptor::SIZE as u64;
                }
            }
            let symbol = CodeSymbol { address, size, kind, name_onwards };
            let in_code = section_at(code, address).is_some();
            if kind == SymbolKind::Function && !(address.0.is_multiple_of(4) && (in_code || size == 0)) {
                let name = symbol.name();
                return Err(Error::malformed(format_args!(
                    "function `{name}` at {address} is not in aligned code"
                )));
            }
            if in_code && section.is_code() {
                symbols.push(symbol);
            }
        }
    }
    // Of several symbols at one address the largest speaks for all.
    symbols.sort_by_number(|symbol| symbol.address.0);
    symbols.dedup_by(|other, kept| {
        let is_alias = other.address == kept.address;
        if is_alias && (other.kind, !other.size) < (kept.kind, !kept.size) {
            std::mem::swap(other, kept);
        }
        is_alias
    });
    symbols.shrink_to_fit();
    kernels.sort_by_number(|kernel| kernel.entry.0);
    Ok((symbols, kernels))
}

fn kernel<'a>(
    elf: &Elf<'a>,
    code: &[CodeSection],
    name: Text<'a>,
    address: Addr,
) -> Result<Kernel<'a>, Error> {
    let error =
        |cause| Error::malformed(format_args!("the descriptor of kernel `{name}` at {address} {cause}"));
    let descriptor = (elf.locate(address, Descriptor::SIZE))
        .and_then(|(_, file)| elf.bytes[file].try_into().ok())
        .map(Descriptor)
        .ok_or_else(|| error("is not within a loaded segment"))?;
    let entry = descriptor.entry(address);
    if section_at(code, entry).is_none() {
        return Err(error("has its entry outside the code"));
    }
    if !entry.0.is_multiple_of(ENTRY_ALIGNMENT) {
        return Err(error("has an entry that is not 256-byte aligned"));
    }
    Ok(Kernel { name, descriptor_address: address, descriptor, entry, metadata: KernelMetadata::default() })
}
