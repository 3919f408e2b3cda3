//! Writes the output object: everything that names code follows it through the address map.

use std::ops::Range;

use object::{elf, pod};

use super::elf::{LE, Section};
use super::file_plan::{File, FilePlan, PAGE};
use super::relocations::{self, RawRelocation};
use super::symbols::{self, RawSymbol};
use super::{CodeObject, Descriptor, ENTRY_ALIGNMENT, debug, note};
use crate::address::{Addr, AddressMap};
use crate::order::SharedSort;
use crate::parallel::Threads;
use crate::{Error, Families, Image, Warning};

const APPENDED_SECTION: &str = ".text.hotswap";

/// Where the output's code lies.
pub struct NewCode {
    pub map: AddressMap,
    /// The code that did not fit into the old sections; empty if all did.
    pub appended: Range<Addr>,
    /// For each old code section, where the part that is still needed ends.
    pub needed_until: Vec<Addr>,
    /// Instruction prefetch may read up to here.
    pub mapped_until: Addr,
    /// Old entries that stay in use, each now a jump to its moved function. By address.
    pub forwarders: Vec<Range<Addr>>,
    pub symbols: Vec<NewSymbol>,
}

impl NewCode {
    /// What a pointer to `old` becomes.
    pub fn pointer(&self, old: Addr) -> Addr {
        if self.forwarder(old).is_some() { old } else { self.map.map(old).unwrap_or(old) }
    }

    fn forwarder(&self, old: Addr) -> Option<&Range<Addr>> {
        let index = self.forwarders.binary_search_by_key(&old, |jump| jump.start).ok()?;
        Some(&self.forwarders[index])
    }

    /// What a symbol over `old` covers in the output.
    fn extent(&self, old: Range<Addr>) -> Range<Addr> {
        if let Some(jump) = self.forwarder(old.start) {
            return jump.clone();
        }
        let moves = &self.map.moves;
        // A label at a function's very end belongs to it.
        match moves[..moves.partition_point(|function| function.old.start <= old.start)].last() {
            Some(function)
                if old.start < function.old.end || old.is_empty() && old.start == function.old.end =>
            {
                function.map(old.start)..function.map(old.end)
            }
            _ => old,
        }
    }
}

/// A name for code that the input did not have.
pub struct NewSymbol {
    pub name: String,
    pub code: Range<Addr>,
}

/// How many registers of each kind inserted code uses, counted from 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Demand {
    pub vgprs: u16,
    pub sgprs: u16,
}

/// Everything in which the output differs from the input, its instructions aside.
pub struct Revision<'r> {
    pub code: &'r NewCode,
    /// One per kernel.
    pub demands: &'r [Demand],
    pub families: Families,
    /// Whether no trigger is left, so that kernels may be tagged as A0.
    pub complete: bool,
}

/// An executable section of the output, to be filled with instructions.
pub struct CodeArea<'i> {
    pub start: Addr,
    pub bytes: &'i mut [u8],
}

impl CodeObject<'_> {
    /// Where code that does not fit into the old sections goes.
    pub fn appended_start(&self) -> Addr {
        self.elf.memory_end().align_up(PAGE)
    }
}

/// Builds the output. `fill` gets its executable sections, by address, and writes all of each.
pub fn write(
    object: &CodeObject,
    revision: &Revision,
    warnings: &mut Vec<Warning>,
    threads: Threads,
    fill: impl FnOnce(Vec<CodeArea>) -> Result<(), Error>,
) -> Result<Image, Error> {
    let (elf, code) = (&object.elf, revision.code);
    let mut plan = FilePlan::new(elf, code.appended.clone());
    let appended =
        (!code.appended.is_empty()).then(|| plan.add_code_section(APPENDED_SECTION, ENTRY_ALIGNMENT));
    for (section, &needed) in object.code.iter().zip(&code.needed_until) {
        plan.trim_code(section.index, needed);
    }
    let code_moves = !code.map.is_identity() || !code.map.trampolines.is_empty();
    if code_moves {
        add_symbols(object, code, &mut plan);
        debug::follow_code(elf, &code.map, &mut plan, warnings);
    }
    for (index, _) in elf.sections.iter().enumerate().filter(|(_, section)| relocations::is_leftover(section))
    {
        plan.replace(index, Vec::new());
    }
    plan.set_unloaded(note::SECTION, elf::SHT_NOTE, note::record(elf, revision.families));
    let metadata = revise_metadata(object, revision, &mut plan)?;

    let mut file = plan.write(code.mapped_until, threads)?;
    fill(code_areas(&mut file))?;
    for (range, bytes) in metadata {
        file.at(range.start)[..bytes.len()].copy_from_slice(&bytes);
    }
    if code_moves {
        place_symbols(object, code, appended, &mut file);
    }
    revise_descriptors(object, revision, &mut file);
    revise_relocations(object, code, &mut file);
    Ok(file.image)
}

fn code_areas(file: &mut File) -> Vec<CodeArea<'_>> {
    file.code.sort_by_number(|(_, range)| range.start as u64);
    let (mut rest, mut position) = (&mut *file.image, 0);
    let mut areas = Vec::new();
    for (start, range) in &file.code {
        let (bytes, after) = rest[range.start - position..].split_at_mut(range.len());
        areas.push(CodeArea { start: *start, bytes });
        (rest, position) = (after, range.end);
    }
    areas.sort_by_number(|area| area.start.0);
    areas
}

/// Whether new symbols go into `table`, and at which index: local ones come first.
fn room_for_symbols(table: &Section) -> Option<usize> {
    let locals = (table.header.sh_info.get(LE) as usize).min(table.bytes.len() / size_of::<RawSymbol>());
    (table.kind() == elf::SHT_SYMTAB && !table.is_loaded()).then_some(locals)
}

/// Adds the new symbols, named but not yet placed. They are untyped, since nothing may call them.
fn add_symbols(object: &CodeObject, code: &NewCode, plan: &mut FilePlan) {
    for (index, table) in object.elf.sections.iter().enumerate() {
        let Some(first) = room_for_symbols(table).filter(|_| !code.symbols.is_empty()) else { continue };
        let mut added = vec![RawSymbol::default(); code.symbols.len()];
        for (symbol, new) in added.iter_mut().zip(&code.symbols) {
            symbol.st_name.set(LE, plan.add_string(table.link(), &new.name));
        }
        let (before, after) = table.bytes.split_at(first * size_of::<RawSymbol>());
        plan.header(index).sh_info.set(LE, (first + added.len()) as u32);
        plan.replace(index, [before, pod::bytes_of_slice(&added), after].concat());
    }
}

fn place_symbols(object: &CodeObject, code: &NewCode, appended: Option<usize>, file: &mut File) {
    let elf = &object.elf;
    let cover = |symbol: &mut RawSymbol, range: Range<Addr>| {
        symbol.st_value.set(LE, range.start.0);
        symbol.st_size.set(LE, (range.end - range.start) as u64);
        let section = match object.section_at(range.start) {
            Some(section) => Some(section.index),
            None => appended.filter(|_| range.start >= code.appended.start),
        };
        if let Some(index) = section {
            symbol.st_shndx.set(LE, elf::SymbolSection(index as u16));
        }
    };
    for (index, table) in elf.sections.iter().enumerate().filter(|(_, section)| symbols::is_table(section)) {
        let entries: &mut [RawSymbol] =
            pod::slice_from_all_bytes_mut(file.section(index)).unwrap_or_default();
        for symbol in entries.iter_mut() {
            let is_place = matches!(symbol.st_info.st_type(), elf::STT_FUNC | elf::STT_NOTYPE);
            if is_place && symbols::home(elf, symbol).is_some_and(Section::is_code) {
                let start = symbol.st_value.get(LE);
                cover(symbol, code.extent(Addr(start)..Addr(start.saturating_add(symbol.st_size.get(LE)))));
            }
        }
        if let Some(first) = room_for_symbols(table) {
            entries
                .iter_mut()
                .skip(first)
                .zip(&code.symbols)
                .for_each(|(symbol, new)| cover(symbol, new.code.clone()));
        }
    }
}

/// Rebuilds any note that has to grow, and returns the edits to make where the others lie.
fn revise_metadata(
    object: &CodeObject,
    revision: &Revision,
    plan: &mut FilePlan,
) -> Result<Vec<(Range<usize>, note::Replacement)>, Error> {
    let mut edits = Vec::new();
    for (kernel, demand) in object.kernels.iter().zip(revision.demands) {
        let metadata = &kernel.metadata;
        edits.extend(metadata.vgpr_count.and_then(|count| count.raised(demand.vgprs)));
        edits.extend(metadata.sgpr_count.and_then(|count| count.raised(demand.sgprs)));
        let tag = metadata.b0_tag.filter(|_| revision.complete).map(|position| position.get() as usize);
        edits.extend(tag.map(|position| (position..position + 1, b"A"[..].into())));
    }
    for (index, section) in object.elf.sections.iter().enumerate().filter(|(_, s)| s.kind() == elf::SHT_NOTE)
    {
        let is_here = |range: &Range<usize>| section.file.contains(&range.start);
        if edits
            .iter()
            .any(|(range, bytes)| is_here(range) && (range.len() != bytes.len() || !section.is_loaded()))
        {
            let mut own: Vec<_> = edits.extract_if(.., |(range, _)| is_here(range)).collect();
            own.sort_by_number(|(range, _)| range.start as u64);
            plan.append_data(index, note::edited(&object.elf, section, &own)?);
        }
    }
    Ok(edits)
}

fn revise_descriptors(object: &CodeObject, revision: &Revision, file: &mut File) {
    for (kernel, demand) in object.kernels.iter().zip(revision.demands) {
        let entry = revision.code.pointer(kernel.entry);
        let bytes = kernel.descriptor.revised(kernel.descriptor_address, entry, demand.vgprs);
        file.at(note::place(&object.elf, kernel.descriptor.0).start)[..Descriptor::SIZE]
            .copy_from_slice(&bytes);
    }
}

fn revise_relocations(object: &CodeObject, code: &NewCode, file: &mut File) {
    for relocation in &object.relocations {
        let (raw, _) =
            pod::from_bytes_mut::<RawRelocation>(file.at(relocation.record)).expect("it was read there");
        raw.r_offset.set(LE, code.map.map(relocation.place).unwrap_or(relocation.place).0);
        if let Some(target) = relocation.target {
            let base = relocation.symbol.map_or(Addr(0), |symbol| code.extent(symbol..symbol).start);
            raw.r_addend.set(LE, code.pointer(target) - base);
        }
    }
}
