//! Words that are padding, data, or instructions that nobody knows.

use hotswap_interpreter::{End, Program, Stepping, run};
use object::{Object, ObjectSection};

use crate::harness::{Rewritten, kernel, launch, symbol};

fn traps(rewritten: &Rewritten) {
    let program = Program::load(&rewritten.output);
    let run = run(&program, Stepping::A0, &launch("k", 0));
    assert_eq!((run.end, run.wave.vgprs[3][0]), (End::IllegalInstruction, 1));
}

fn holds(object: &[u8], words: &[u32]) -> bool {
    let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let file = object::File::parse(object).unwrap();
    file.sections().any(|section| section.data().unwrap().windows(bytes.len()).any(|window| window == bytes))
}

#[test]
fn zero_words_between_functions_are_padding() {
    let case = kernel("visit 1\ncall f\nfinish", ".zero 256\nfunction f\nvisit 2\nreturn\n.zero 256");
    let rewritten = case.rewritten();
    rewritten.inline().paths(&[12]);
    assert_eq!(rewritten.shift("k"), 0);
}

#[test]
fn code_that_ran_into_a_zero_word_or_off_the_end_still_traps() {
    let next = "function f\nvisit 2\nfinish";
    traps(&kernel("visit 1", &format!(".zero 64\n{next}")).rewritten());
    traps(&kernel("visit 1\ns_nop 0\n.long 0\ns_endpgm", next).rewritten());
    traps(&kernel("visit 1", "").rewritten());
}

#[test]
fn an_unknown_instruction_is_copied_whole() {
    // A VOP3 whose second word reads as a far branch, and one whose second word starts a site.
    for second in [0xbfa0_7e7f, 0xd8dc_0201_u32] {
        let case = kernel(&format!("site\n.long 0xd7ff0000, {second}\nsite\nfinish"), "");
        let rewritten = case.rewritten();
        assert_eq!(rewritten.inline().report.patches.get(hotswap_tool::Family::Ds2Addr), 2);
        assert!(holds(&rewritten.output, &[0xd7ff_0000, second]));
    }
}

#[test]
fn a_register_out_of_range_is_copied() {
    let case = kernel("site\n.byte 0x02, 0x04, 0xe0, 0x7f\nsite\nfinish", "");
    assert!(holds(&case.rewritten().inline().output, &[0x7fe0_0402]));
}

const READS_TABLE: &str = "visit 1\naddress s[8:9], table\ns_load_b32 s8, s[8:9], s6 offset:0 scale_offset\ns_wait_kmcnt 0\nstep s8\ncall f\nfinish";

#[test]
fn a_data_object_in_the_code_stays_and_is_not_decoded() {
    let rest = ".type table,@object\ntable: .long 7, 0, 0xd8dc0301, 0xfc000000\n.size table, 16\nfunction f\nvisit 2\nreturn";
    let case = kernel(READS_TABLE, rest);
    let rewritten = case.rewritten();
    rewritten.inline().paths(&[172, 102]);
    assert_eq!(symbol(&rewritten.output, "table"), symbol(&case.input, "table"));
}

#[test]
fn nameless_data_in_the_code_keeps_even_its_zeros() {
    let after = "function f\nvisit 2\nreturn";
    let case = kernel(READS_TABLE, &format!("table: .long 7, 0, 0, 0\n{after}"));
    case.rewritten().pins(&["k"]).paths(&[172, 102, 102, 102]);
    kernel(READS_TABLE, &format!("table: .long 0, 0\n{after}")).rewritten().inline().paths(&[102, 102]);
}

#[test]
fn nameless_data_that_reads_as_a_site_is_refused() {
    kernel(READS_TABLE, "table: split\nfunction f\nreturn").is_refused("it may be data");
}
