//! Loads a code object as the runtime does: by program headers, dynamic relocations and descriptors.

use std::ops::Range;

use object::elf::{self, FileHeader64};
use object::read::elf::{ElfFile, ProgramHeader as _, SectionHeader as _};
use object::{
    LittleEndian as LE, Object as _, ObjectSection as _, ObjectSymbol as _, ObjectSymbolTable as _,
};
use object::{RelocationFlags, RelocationTarget};

/// Where address 0 of every object lies.
pub const LOAD_BASE: u64 = 0x7E5D_6C00_0000;
/// The most address space that an object may span.
const SPAN: u64 = 1 << 26;

const DESCRIPTOR_BYTES: u64 = 64;
const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_RELATIVE64: u32 = 13;

/// Whether `word` could be the low half of an address in an object. Code moves, so such words are
/// not compared between runs.
pub(crate) fn is_object_address(word: u32) -> bool {
    word.wrapping_sub(LOAD_BASE as u32) < SPAN as u32
}

/// What a descriptor says about starting a kernel.
#[derive(Debug, Clone)]
pub struct Descriptor {
    /// The kernel's symbol, without `.kd`.
    pub name: String,
    /// The first instruction's address in the object.
    pub entry: u64,
    /// How many VGPRs a wave gets.
    pub vgprs: usize,
    pub(crate) rsrc1: u32,
    pub(crate) properties: u16,
    pub(crate) preload: u16,
}

/// A loaded code object. Its addresses are the object's own, without [`LOAD_BASE`].
#[derive(Debug, Clone, Default)]
pub struct Program {
    image: Vec<u8>,
    code: Vec<Range<u64>>,
    /// What loads can see, in order.
    readable: Vec<Range<u64>>,
    /// The program's own constants and variables, in order.
    data: Vec<Range<u64>>,
    kernels: Vec<Descriptor>,
}

impl Program {
    /// Loads `object`.
    ///
    /// # Panics
    /// If the runtime could not load it.
    pub fn load(object: &[u8]) -> Self {
        let file = ElfFile::<FileHeader64<LE>>::parse(object).expect("a code object is an ELF file");
        let mut program = Self::default();
        for segment in file.elf_program_headers().iter().filter(|header| header.p_type(LE) == elf::PT_LOAD) {
            let range = segment.p_vaddr(LE)..segment.p_vaddr(LE) + segment.p_memsz(LE);
            assert!(range.end <= SPAN, "the object spans more than {SPAN} bytes");
            let bytes = segment.data(LE, object).expect("a segment lies within the file");
            program.image.resize(program.image.len().max(range.end.next_multiple_of(4) as usize), 0);
            program.image[range.start as usize..][..bytes.len()].copy_from_slice(bytes);
            if segment.p_flags(LE).contains(elf::PF_X) {
                program.code.push(range.clone());
            }
            program.readable.push(range);
        }
        program.relocate(&file);
        program.read_descriptors(&file);
        program
    }

    /// Takes an image as a runtime laid it out, with one kernel's name and the offset of its descriptor.
    /// The kernel must use no relocated address, since those are for the runtime's base.
    pub fn from_image(image: &[u8], kernel: &str, descriptor: usize) -> Self {
        let all = vec![Range { start: 0, end: image.len() as u64 & !3 }];
        let mut program = Self { image: image.to_vec(), code: all.clone(), readable: all, ..Self::default() };
        program.kernels.push(program.descriptor(kernel, descriptor as u64));
        program
    }

    /// Lets loads see only the program's constants and variables. A kernel fed with noise indexes its
    /// tables wildly, and would otherwise read code and headers, which a rewrite changes.
    pub fn with_only_data_readable(mut self) -> Self {
        self.readable.clone_from(&self.data);
        self
    }

    /// The kernels, by name.
    pub fn kernels(&self) -> &[Descriptor] {
        &self.kernels
    }

    /// The kernel called `name`, or else the first by name.
    pub(crate) fn kernel(&self, name: Option<&str>) -> &Descriptor {
        let index =
            name.map_or(Ok(0), |name| self.kernels.binary_search_by(|kernel| (*kernel.name).cmp(name)));
        index.ok().and_then(|index| self.kernels.get(index)).unwrap_or_else(|| panic!("no kernel {name:?}"))
    }

    /// The executable bytes from `address` to the end of its segment.
    pub fn code_at(&self, address: u64) -> Option<&[u8]> {
        let segment = self.code.iter().find(|range| range.contains(&address) && address.is_multiple_of(4))?;
        Some(&self.image[address as usize..segment.end as usize])
    }

    /// The readable word at the aligned `address`.
    pub(crate) fn word(&self, address: u64) -> Option<u32> {
        if address >= SPAN {
            return None;
        }
        let range = self.readable.get(self.readable.partition_point(|range| range.end <= address))?;
        (range.start < address + 4).then(|| u32::from_le_bytes(self.bytes(address)))
    }

    fn bytes<const N: usize>(&self, address: u64) -> [u8; N] {
        *self.image[address as usize..].first_chunk().expect("the address is loaded")
    }

    fn relocate(&mut self, file: &ElfFile<FileHeader64<LE>>) {
        for (place, relocation) in file.dynamic_relocations().into_iter().flatten() {
            let symbol = match relocation.target() {
                RelocationTarget::Symbol(index) => {
                    file.dynamic_symbol_table().unwrap().symbol_by_index(index).unwrap().address()
                }
                _ => 0,
            };
            let RelocationFlags::Elf { r_type } = relocation.flags() else { unreachable!() };
            assert!([R_AMDGPU_ABS64, R_AMDGPU_RELATIVE64].contains(&r_type.0), "relocation type {r_type:?}");
            let value = (LOAD_BASE + symbol).wrapping_add_signed(relocation.addend());
            self.image[place as usize..][..8].copy_from_slice(&value.to_le_bytes());
        }
    }

    fn descriptor(&self, name: &str, at: u64) -> Descriptor {
        let rsrc1 = u32::from_le_bytes(self.bytes(at + 48));
        Descriptor {
            name: name.to_owned(),
            entry: at.wrapping_add(u64::from_le_bytes(self.bytes(at + 16))),
            vgprs: (rsrc1 as usize % 64 + 1) * 16,
            rsrc1,
            properties: u16::from_le_bytes(self.bytes(at + 56)),
            preload: u16::from_le_bytes(self.bytes(at + 58)),
        }
    }

    /// Finds the kernels, and the data that lies between their descriptors.
    fn read_descriptors(&mut self, file: &ElfFile<FileHeader64<LE>>) {
        let mut places = Vec::new();
        for symbol in file.dynamic_symbols() {
            let Some(name) = symbol.name().ok().and_then(|name| name.strip_suffix(".kd")) else { continue };
            self.kernels.push(self.descriptor(name, symbol.address()));
            places.push(symbol.address());
        }
        self.kernels.sort_by(|a, b| a.name.cmp(&b.name));
        places.sort_unstable();

        for section in file.sections() {
            let (kind, flags) =
                (section.elf_section_header().sh_type(LE), section.elf_section_header().sh_flags(LE));
            let is_data = [elf::SHT_PROGBITS, elf::SHT_NOBITS].contains(&kind)
                && flags & (elf::SHF_ALLOC | elf::SHF_EXECINSTR) == elf::SHF_ALLOC
                && !section.name().is_ok_and(|name| name.starts_with(".eh_frame"));
            if is_data {
                let mut rest = section.address()..section.address() + section.size();
                for &place in &places {
                    if rest.contains(&place) {
                        self.data.push(rest.start..place);
                        rest.start = place + DESCRIPTOR_BYTES;
                    }
                }
                self.data.push(rest);
            }
        }
        self.data.retain(|range| !range.is_empty());
        self.data.sort_by_key(|range| range.start);
    }
}
