//! Everything but the instructions: segments, data, descriptors, symbols, relocations and metadata.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use object::read::elf::NoteIterator;
use object::{LittleEndian as LE, elf, pod};

use super::reader::target;
use super::{Finding, Pair};
use crate::address::Addr;
use crate::analysis::{EntryKind, Pin, Program};
use crate::code_object::{CodeObject, Descriptor, Kernel, most_vgprs_for};
use crate::isa::{Class, Inst, op};
use crate::order::SharedSort;
use crate::{Error, Families, Family, Text};

/// The bytes of a descriptor that hold the distance to the entry, and the one with the VGPR count.
const ENTRY_OFFSET: Range<usize> = 16..24;
const VGPR_BLOCKS: usize = 48;
/// The ELF header's flags, and what tells the loader which ABI it follows.
const HEADER_FIELDS: [Range<usize>; 2] = [0..24, 48..52];
/// The threads of a workgroup that take one wave on each SIMD.
const THREADS_PER_ROUND: u16 = 128;
/// The most instructions, islands among them, that may lead up to the end of a kernel's prologue.
const PROLOGUE_STEPS: usize = 64;

#[derive(Default)]
pub struct Compared {
    pub findings: Vec<Finding>,
    /// What descriptors, symbols and relocations name in the code.
    pub entries: Vec<Pair>,
    /// The places in the code that the loader relocates, in order.
    pub relocated: Vec<Pair>,
}

pub fn compare(program: &Program, output: &CodeObject, families: Families) -> Result<Compared, Error> {
    let (input, mut compared) = (&program.object, Compared::default());
    compared.segments(input, output);
    compared.data(program, output);
    compared.kernels(program, output, families);
    compared.symbols(input, output);
    compared.relocations(program, output);
    if metadata(input)? != metadata(output)? {
        compared.report(Addr(0), "the metadata differs in more than register counts and the stepping");
    }
    Ok(compared)
}

/// Each kernel of the original with the one whose descriptor has the same address.
fn counterparts<'k>(
    input: &'k CodeObject,
    output: &'k CodeObject,
) -> impl Iterator<Item = (&'k Kernel<'k>, Option<&'k Kernel<'k>>)> {
    let by_address: HashMap<_, _> = output.kernels.iter().map(|k| (k.descriptor_address, k)).collect();
    input.kernels.iter().map(move |old| (old, by_address.get(&old.descriptor_address).copied()))
}

impl Compared {
    fn report(&mut self, address: Addr, problem: impl Into<String>) {
        self.findings.push(Finding::new(Pair::unmoved(address), None, problem));
    }

    fn segments(&mut self, input: &CodeObject, output: &CodeObject) {
        if HEADER_FIELDS.iter().any(|field| input.elf.bytes[field.clone()] != output.elf.bytes[field.clone()])
        {
            self.report(Addr(0), "the ELF header names another target or ABI");
        }
        let mut kept = output.elf.loaded();
        for old in input.elf.loaded() {
            let is_kept = kept.find(|new| new.memory.start >= old.memory.start).is_some_and(|new| {
                new.header.p_flags.get(LE) == old.header.p_flags.get(LE)
                    && new.memory.start == old.memory.start
                    && (old.is_executable() || new.memory == old.memory && new.file.len() == old.file.len())
            });
            if !is_kept {
                self.report(old.memory.start, "a segment has another place, size or protection");
            }
        }
        let is_executable = |object: &CodeObject, address| {
            object.elf.locate(address, 1).is_some_and(|(segment, _)| segment.is_executable())
        };
        for section in &output.code {
            let was_not = input.section_at(section.start).is_some() && !is_executable(input, section.start);
            if !is_executable(output, section.start) && !was_not {
                self.report(section.start, "code lies in a segment that is not executable");
            }
        }
    }

    fn data(&mut self, program: &Program, output: &CodeObject) {
        let input = &program.object;
        let sections = input.elf.sections.iter().filter(|section| {
            section.is_loaded()
                && !section.is_code()
                && !matches!(
                    section.kind(),
                    elf::SHT_DYNSYM | elf::SHT_SYMTAB | elf::SHT_RELA | elf::SHT_NOTE
                )
                && !section.name.starts_with(b".eh_frame")
        });
        let mut ranges: Vec<_> = sections
            .map(|section| section.address..section.address.offset(section.bytes.len() as i64))
            .collect();
        ranges.extend(program.data.iter().cloned());
        for function in program.functions.iter().filter(|function| function.pin == Some(Pin::HoldsData)) {
            let facts = program.facts(function);
            let unreachable = facts.graph().blocks.iter().filter(|block| !block.reachable);
            ranges.extend(
                unreachable.map(|block| function.start + block.range.start..function.start + block.range.end),
            );
        }

        let mut descriptors: Vec<_> = input.kernels.iter().map(|kernel| kernel.descriptor_address).collect();
        descriptors.sort_by_number(|address| address.0);
        for Range { mut start, end } in ranges {
            let first = descriptors.partition_point(|at| at.offset(Descriptor::SIZE as i64) <= start);
            for &stop in descriptors[first..].iter().take_while(|&&at| at < end).chain([&end]) {
                self.bytes(input, output, start..stop.max(start));
                start = stop.offset(Descriptor::SIZE as i64);
            }
        }
    }

    fn bytes(&mut self, input: &CodeObject, output: &CodeObject, range: Range<Addr>) {
        let size = (range.end - range.start) as usize;
        let [old, new] = [&input.elf, &output.elf]
            .map(|elf| elf.locate(range.start, size).map(|(_, file)| &elf.bytes[file]).unwrap_or_default());
        if old != new {
            let equal = old.iter().zip(new).take_while(|(old, new)| old == new).count();
            self.report(range.start.offset(equal as i64), "data differs");
        }
    }

    fn kernels(&mut self, program: &Program, output: &CodeObject, families: Families) {
        let input = &program.object;
        // Firmware that preloads arguments starts 256 bytes on.
        let second_entries: HashSet<_> = (program.functions.iter())
            .flat_map(|function| function.entries.iter().map(move |entry| (function, entry)))
            .filter(|(_, entry)| matches!(entry.kind, EntryKind::Preload(_)))
            .map(|(function, entry)| function.start + entry.at)
            .collect();
        if output.kernels.len() > input.kernels.len() {
            self.report(Addr(0), "the rewritten object has more kernels");
        }
        for (old, new) in counterparts(input, output) {
            let Some(new) = new else {
                self.report(old.descriptor_address, format!("kernel `{}` is missing", old.name));
                continue;
            };
            let entry = Pair { old: old.entry, new: new.entry };
            self.entries.push(entry);
            let mut report = |family, problem: &str| self.findings.push(Finding::new(entry, family, problem));
            let fixed = |kernel: &Kernel| {
                let mut bytes = *kernel.descriptor.0;
                bytes[ENTRY_OFFSET].fill(0);
                bytes[VGPR_BLOCKS] &= 0xc0;
                bytes
            };
            if fixed(old) != fixed(new) {
                report(None, "the descriptor differs in more than the entry and the VGPR count");
            }
            let (before, after) = (old.descriptor.vgprs(), new.descriptor.vgprs());
            let threads = old.metadata.max_flat_workgroup_size.map_or(0, |threads| threads.value);
            if after < before {
                report(None, "the descriptor allocates fewer VGPRs");
            } else if after > before
                && after > most_vgprs_for(threads.div_ceil(THREADS_PER_ROUND).min(255) as u8)
            {
                report(None, "with its new VGPR count the kernel's largest workgroup cannot launch");
            }
            if families.contains(Family::EntryPrologue) && !has_prologue(output, new.entry) {
                report(Some(Family::EntryPrologue), "the kernel starts without a prologue");
            }
            let second = Pair { old: old.entry.offset(256), new: new.entry.offset(256) };
            if second_entries.contains(&second.old) {
                self.entries.push(second);
            }
        }
    }

    /// The original's symbols must all be there, in order; others may lie between them.
    fn symbols(&mut self, input: &CodeObject, output: &CodeObject) {
        let tables = input.elf.sections.iter().enumerate();
        for (index, table) in
            tables.filter(|(_, table)| matches!(table.kind(), elf::SHT_SYMTAB | elf::SHT_DYNSYM))
        {
            let link = table.header.sh_link.get(LE) as usize;
            let content =
                |index: usize| output.elf.sections.get(index).map_or(&[][..], |section| section.bytes);
            let names = input.elf.sections[link].bytes;
            if !content(link).starts_with(names) {
                self.report(table.address, "the names of the symbols differ");
            }
            let [old, new] = [table.bytes, content(index)]
                .map(|bytes| pod::slice_from_all_bytes::<elf::Sym64<LE>>(bytes).unwrap_or_default());
            let mut new = new.iter();
            for old in old {
                let identity =
                    |symbol: &elf::Sym64<LE>| (symbol.st_name.get(LE), symbol.st_info, symbol.st_other);
                let name = || {
                    let onwards = names.get(old.st_name.get(LE) as usize..).unwrap_or_default();
                    Text(
                        onwards[..onwards.len().min(super::MAX_NAME)]
                            .split(|&byte| byte == 0)
                            .next()
                            .unwrap_or_default(),
                    )
                };
                let address = Addr(old.st_value.get(LE));
                let Some(new) = new.find(|new| identity(new) == identity(old)) else {
                    self.report(address, format!("symbol `{}` is missing", name()));
                    break;
                };
                let place = Pair { old: address, new: Addr(new.st_value.get(LE)) };
                let home = input.elf.sections.get(usize::from(old.st_shndx.get(LE).0));
                let is_sound = match (home.is_some_and(|home| home.is_code()), old.st_info.st_type()) {
                    (true, elf::STT_FUNC) if input.section_at(address).is_some() => {
                        self.entries.push(place);
                        let room =
                            |object: &CodeObject, at| object.code_at(at).map_or(0, |code| code.len() as u64);
                        new.st_size.get(LE) <= room(output, place.new)
                            || old.st_size.get(LE) > room(input, address)
                    }
                    (true, elf::STT_FUNC | elf::STT_NOTYPE) => true,
                    _ => place.old == place.new && old.st_size.get(LE) == new.st_size.get(LE),
                };
                if !is_sound {
                    self.findings.push(Finding::new(
                        place,
                        None,
                        format!("symbol `{}` has a wrong extent", name()),
                    ));
                }
            }
        }
    }

    fn relocations(&mut self, program: &Program, output: &CodeObject) {
        let input = &program.object;
        if input.relocations.len() != output.relocations.len() {
            return self.report(Addr(0), "the number of relocations differs");
        }
        for (old, new) in input.relocations.iter().zip(&output.relocations) {
            let place = Pair { old: old.place, new: new.place };
            if program.function_at(old.place).is_some() {
                self.relocated.push(place);
            } else if old.place != new.place {
                self.findings.push(Finding::new(place, None, "a relocation has another place"));
            }
            self.entries.extend(old.target.zip(new.target).map(|(old, new)| Pair { old, new }));
        }
        self.relocated.sort_by_number(|pair| pair.new.0);
        self.relocated.sort_by_number(|pair| pair.old.0);

        // Those that name no code must be the same in every field but the place.
        let mut targets = input.relocations.iter().zip(&output.relocations);
        for (old, new) in records(input).zip(records(output)) {
            let Some((parsed, other)) = targets.next() else { break };
            let is_same = old.r_info.get(LE) == new.r_info.get(LE)
                && (parsed.target.is_some() && other.target.is_some()
                    || old.r_addend.get(LE) == new.r_addend.get(LE));
            if !is_same {
                self.report(parsed.place, "a relocation has another type, symbol or addend");
            }
        }
    }
}

/// The records of the relocations that the loader applies.
fn records<'a>(object: &'a CodeObject) -> impl Iterator<Item = &'a elf::Rela64<LE>> {
    let tables =
        object.elf.sections.iter().filter(|section| section.kind() == elf::SHT_RELA && section.is_loaded());
    let all = tables
        .flat_map(|table| pod::slice_from_all_bytes::<elf::Rela64<LE>>(table.bytes).unwrap_or_default());
    all.filter(|record| record.r_type(LE, false).0 != 0)
}

/// Whether a `v_nop` and a harmless access come before any other vector work.
fn has_prologue(output: &CodeObject, mut at: Addr) -> bool {
    let (mut has_nop, mut has_access) = (false, false);
    for _ in 0..PROLOGUE_STEPS {
        let Some(inst) = output.code_at(at).and_then(|code| Inst::decode(code).ok()) else { break };
        let mut next = at.offset(inst.size().into());
        match inst.op() {
            op::V_NOP => has_nop = true,
            op::GLOBAL_WB | op::GLOBAL_PREFETCH_B8 => has_access = true,
            op::S_BRANCH => next = target(&inst, at).unwrap_or(next),
            op if op.class() == Class::Salu => {}
            _ => break,
        }
        at = next;
    }
    has_nop && has_access
}

/// The content of AMD's notes, without the register counts and with every stepping as A0.
fn metadata(object: &CodeObject) -> Result<Vec<u8>, Error> {
    let mut changes: Vec<(Range<usize>, &[u8])> = Vec::new();
    for metadata in object.kernels.iter().map(|kernel| &kernel.metadata) {
        changes.extend(
            [metadata.vgpr_count, metadata.sgpr_count]
                .into_iter()
                .flatten()
                .map(|count| (count.file(), &b""[..])),
        );
        changes.extend(metadata.b0_tag.map(|at| (at.get() as usize..at.get() as usize + 1, &b"A"[..])));
    }
    changes.sort_by_number(|change| change.0.start as u64);
    let (file, mut content) = (object.elf.bytes, Vec::new());
    for section in object.elf.sections.iter().filter(|section| section.kind() == elf::SHT_NOTE) {
        let notes = NoteIterator::<elf::FileHeader64<LE>>::new(
            LE,
            section.header.sh_addralign.get(LE),
            section.bytes,
        );
        for note in notes.map_err(Error::malformed)? {
            let note = note.map_err(Error::malformed)?;
            if !note.name().starts_with(b"AMD") || note.desc().is_empty() {
                continue;
            }
            let mut at = note.desc().as_ptr().addr() - file.as_ptr().addr();
            let end = at + note.desc().len();
            let within = changes[changes.partition_point(|change| change.0.start < at)..].iter();
            for (range, replacement) in within.take_while(|change| change.0.end <= end) {
                content.extend(file.get(at..range.start).unwrap_or_default());
                content.extend(*replacement);
                at = range.end;
            }
            content.extend(&file[at..end]);
        }
    }
    Ok(content)
}

/// Holds each kernel's allocation against the `scratch` VGPRs of every function that it can reach.
pub fn check_allocations(
    program: &Program,
    output: &CodeObject,
    mut scratch: Vec<u16>,
    findings: &mut Vec<Finding>,
) {
    if scratch.iter().all(|&vgprs| vgprs == 0) {
        return;
    }
    program.call_graph().push_up(&mut scratch, u16::max);
    for (old, new) in counterparts(&program.object, output) {
        let (Some(new), Some(function)) = (new, program.function_at(old.entry)) else { continue };
        let (needed, allocated) = (scratch[function], new.descriptor.vgprs());
        let problem = match new.metadata.vgpr_count {
            _ if needed > allocated => format!("the descriptor allocates {allocated}"),
            Some(declared) if needed > declared.value => format!("the metadata declares {}", declared.value),
            _ => continue,
        };
        let problem = format!("inserted code needs {needed} VGPRs, but {problem}");
        findings.push(Finding::new(Pair { old: old.entry, new: new.entry }, None, problem));
    }
}
