//! Damaged files get an error that names the damage.

use hotswap_support::{assembler, link};
use hotswap_tool::Error;
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, elf};

use crate::harness::{Case, kernel, named, source};

const TABLE: &str = "function f\nreturn\n.data\n.quad f";

fn sound() -> Vec<u8> {
    kernel("visit 1\nfinish", TABLE).input
}

/// The file offset of a section's header.
pub fn section_header(object: &[u8], name: &str) -> usize {
    let file = ElfFile64::<LE>::parse(object).unwrap();
    file.elf_header().e_shoff(LE) as usize + 64 * file.section_by_name(name).unwrap().index().0
}

fn content(object: &[u8], name: &str) -> usize {
    ElfFile64::<LE>::parse(object).unwrap().section_by_name(name).unwrap().file_range().unwrap().0 as usize
}

fn program_header(object: &[u8], kind: elf::ProgramType) -> usize {
    let file = ElfFile64::<LE>::parse(object).unwrap();
    64 + 56 * file.elf_program_headers().iter().position(|header| header.p_type(LE) == kind).unwrap()
}

fn damaged(object: &[u8], offset: usize, bytes: &[u8]) -> Case {
    let mut input = object.to_vec();
    input[offset..][..bytes.len()].copy_from_slice(bytes);
    Case::new(input)
}

#[test]
fn a_damaged_header_is_named() {
    let object = sound();
    let (text, symbols) = (section_header(&object, ".text"), section_header(&object, ".symtab"));
    let (dynamic, load) = (program_header(&object, elf::PT_DYNAMIC), program_header(&object, elf::PT_LOAD));
    let huge = &(u64::MAX - 8).to_le_bytes();
    let cases: [(usize, &[u8], &str); 17] = [
        (1, b"X", "ELF magic"),
        (4, &[1], "class is not 64-bit"),
        (5, &[2], "byte order"),
        (16, &[1], "not linked"),
        (52, &[60], "e_ehsize"),
        (56, &[0xff, 0xff], "PN_XNUM"),
        (60, &[0, 0], "no section table"),
        (text + 32, huge, "`.text` runs past the end of the file"),
        (text + 16, huge, "`.text` runs past the end of the address space"),
        (symbols + 24, &object[text + 24..][..8], "overlaps"),
        (symbols + 40, &[99], "`.symtab` has sh_link 99"),
        (symbols + 40, &[1], "`.symtab` is not linked to a string table"),
        (section_header(&object, ".note") - 64 + 24, huge, "first section header is not all zeros"),
        (section_header(&object, ".shstrtab") + 4, &[1], "e_shstrndx names no string table"),
        (dynamic + 8, huge, "(type 0x2) runs past the end of the file"),
        (load + 40, &[1, 0, 0], "p_filesz above p_memsz"),
        (load + 16, &[0, 0, 1], "not in address order"),
    ];
    for (offset, bytes, cause) in cases {
        damaged(&object, offset, bytes).is_malformed(cause);
    }
}

#[test]
fn every_truncation_is_an_error() {
    let object = sound();
    for length in 0..object.len() {
        assert!(matches!(Case::new(object[..length].into()).rewrite(), Err(Error::Malformed(_))), "{length}");
    }
}

#[test]
fn damaged_metadata_is_named() {
    let object = sound();
    let map = content(&object, ".note") + 20;
    damaged(&object, map + 1, &[0x91]).is_malformed("a map keyed by an array");
    damaged(&object, map, &[0xdf, 0xff, 0xff, 0xff, 0xff]).is_malformed("MessagePack");
    damaged(&object, map, &[&[0x81, 0xa1, b'x'][..], &[0x91; 40]].concat())
        .is_malformed("nested more than 32");
    damaged(&object, map - 16, &[0xff, 0xff]).is_malformed("broken note");
}

#[test]
fn a_descriptor_must_be_sound_in_both_symbol_tables() {
    let object = sound();
    let file = ElfFile64::<LE>::parse(&*object).unwrap();
    for (table, mut symbols) in [(".symtab", file.symbols()), (".dynsym", file.dynamic_symbols())] {
        let index = symbols.find(|symbol| symbol.name() == Ok("k.kd")).unwrap().index().0;
        damaged(&object, content(&object, table) + 24 * index + 8, &[0, 0, 0x77])
            .is_malformed("descriptor of kernel `k`");
    }
    let entry = content(&object, ".rodata") + 16;
    damaged(&object, entry, &[object[entry] + 4]).is_malformed("not 256-byte aligned");
    damaged(&object, entry + 3, &[1]).is_malformed("entry outside the code");
}

#[test]
fn relocations_that_are_not_understood_are_not_passed_on() {
    let object = sound();
    damaged(&object, content(&object, ".rela.dyn") + 8, &[77]).is_malformed("unknown type 77");
    let source = source(&[named("k", "site\nfinish")], "function f\nreturn\n.data\n.p2align 3\n.quad f");
    for flag in ["--pack-dyn-relocs=relr", "--pack-dyn-relocs=android", "-zrel"] {
        Case::new(link(assembler(), "input.s", &source, &[flag])).is_malformed("other than RELA");
    }
}

#[test]
fn a_table_is_not_dropped_for_having_the_name_of_debug_information() {
    let mut case = kernel("site\nfinish", ".section .debug_info\n.long 8, -1, -1");
    let (from, to) = (section_header(&case.input, ".debug_info"), section_header(&case.input, ".strtab"));
    case.input.copy_within(from..from + 4, to);
    let rewritten = case.rewritten();
    assert!(rewritten.report.warnings[0].message.starts_with("dropped the debug information"));
    assert!(rewritten.shift("k") > 0);
}

#[test]
fn code_that_ends_inside_an_instruction_is_located() {
    for cut in [".long 0xbe8000ff", ".long 0xd8dc0301", ".long 0xbe8001fe, 1", ".short 0x1234"] {
        kernel("site\nfinish", &format!("function f\n{cut}"))
            .is_malformed("in `f`: the code ends inside an instruction");
    }
    // The literal would be the next function's first word.
    kernel("site\nfinish", "function f\n.long 0xbe8000ff\nfunction g\nreturn").is_malformed("in `f`");
}

#[test]
fn a_word_of_no_format_is_located() {
    kernel("site\n.long 0xfc000000\nfinish", "")
        .is_malformed("in `k`: the word 0xfc000000 starts no gfx1250");
}

#[test]
fn a_branch_into_an_instruction_or_out_of_the_code_is_refused() {
    for branch in
        ["s_branch 1", "s_branch 1000", "s_branch -1000", "s_branch -30000", "s_call_i64 s[30:31], 1"]
    {
        kernel(&format!("{branch}\nsite\nfinish"), "").is_refused("not the start of an instruction");
    }
}
