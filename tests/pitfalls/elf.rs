//! Valid but unusual ELF files.

use hotswap_support::{Kernel, assemble, assembler, compile, link};
use hotswap_tool::{Families, Family, Placement};
use object::{Object, ObjectSection};

use crate::harness::{Case, MACROS, kernel, kernels, launch, named, source};
use crate::malformed::section_header;
use crate::registers::{NEEDS_A_VGPR, NEEDS_AN_SGPR, keeping_sgprs};

const TWO_FUNCTIONS: (&str, &str) = (
    "visit 1\ncall f\naddress s[10:11], g\nv_mov_b64 v[6:7], s[10:11]\ncall apply\nfinish",
    "function f\nvisit 2\nreturn\nfunction g\ns_wait_loadcnt_dscnt 0\ns_wait_kmcnt 0\nvisit 3\nreturn
     function apply\nv_readfirstlane_b32 s8, v6\nv_readfirstlane_b32 s9, v7\ns_set_pc_i64 s[8:9]",
);

fn linked(body: &str, rest: &str, flags: &[&str]) -> Case {
    Case::new(link(assembler(), "input.s", &source(&[named("k", body)], rest), flags))
}

#[test]
fn an_object_with_only_data_needs_nothing() {
    Case::new(compile("data.c", "int zeros[100]; int ones[2] = {1, 1}; int *second = &ones[1];", &[]))
        .needs_nothing();
}

#[test]
fn a_function_without_a_descriptor_is_rewritten_within_its_own_registers() {
    let library = |body| Case::new(assemble(&format!("{MACROS}.text\n.globl f\nfunction f\n{body}\nreturn")));
    library("site").rewritten().inline();
    library("s_mov_b32 exec_lo, -1\nds_store_addtid_b32 v0\nv_mov_b32 v1, 0").rewritten().inline();
    library("ds_store_addtid_b32 v0").is_refused("no VGPR is free");
}

#[test]
fn every_executable_section_is_rewritten() {
    let other = ".section .other_text,\"ax\"\n";
    let case = kernel("step 1\ncall f\nfinish", &format!("{other}function f\nvisit 2\nreturn"));
    case.rewritten().inline().paths(&[12]);

    let source = source(&[named("k", "visit 1\nfinish")], ".text\nv_nop")
        .replace(".text\n.globl", &format!("{other}.globl"));
    Case::new(assemble(&source)).rewritten().inline().paths(&[1]);
}

#[test]
fn a_branch_or_fall_through_into_another_section_pins_both_sides() {
    let rest = ".section .other_text,\"ax\"\n.p2align 2\nfunction tail\nvisit 2\nfinish";
    for leave in ["s_branch tail", ""] {
        kernel(&format!("visit 1\n{leave}"), rest).rewritten().pins(&["k", "tail"]).paths(&[12]);
    }
}

#[test]
fn nameless_functions_of_a_stripped_object_move() {
    linked(TWO_FUNCTIONS.0, TWO_FUNCTIONS.1, &["--strip-all"]).rewritten().inline().paths(&[123]);
}

#[test]
fn linker_options_do_not_matter() {
    for flag in ["--emit-relocs", "-zmax-page-size=65536", "-zseparate-code", "--build-id"] {
        linked(TWO_FUNCTIONS.0, TWO_FUNCTIONS.1, &[flag]).rewritten().inline().paths(&[123]);
    }
}

#[test]
fn a_symbol_table_with_an_entry_size_of_zero_is_read() {
    let mut case = kernel(TWO_FUNCTIONS.0, TWO_FUNCTIONS.1);
    let entry_size = section_header(&case.input, ".symtab") + 56;
    case.input[entry_size] = 0;
    let output = case.rewrite().unwrap().rewritten.unwrap();
    hotswap_interpreter::assert_equivalent(&case.input, &output, &launch("k", 0));
}

#[test]
fn a_weak_descriptor_is_a_descriptor() {
    let source = source(&[named("k", "visit 1\nfinish")], "").replace(".globl k", ".weak k");
    let case = Case::new(assemble(&source));
    assert_eq!(case.rewritten().inline().paths(&[1]).report.kernel_count, 1);
}

#[test]
fn an_entry_is_found_through_the_descriptor_without_a_name_size_or_type() {
    let all = [named("first", "visit 1\nfinish"), named("k", &format!("{NEEDS_A_VGPR}visit 2\nfinish"))];
    let source = source(&all, "").replace(".size k, .-k", "").replace(".type k,@function", "");
    Case::new(assemble(&source)).rewritten().inline().paths(&[2]).paths_of("first", &[1]);
}

#[test]
fn globals_keep_their_addresses_while_the_code_leaves_for_beyond_a_large_bss() {
    let body = "visit 1\naddress s[10:11], digit\nchain counter\ns_load_b32 s12, s[10:11], 0\ns_load_b32 s13, s[8:9], 0
                s_wait_kmcnt 0\nstep s12\nstep s13\nfinish";
    let case = kernel(body, ".data\ndigit: .long 7\n.bss\n.zero 0x400000\ncounter: .zero 4");
    let rewritten = case.rewritten();
    rewritten.inline().paths(&[170]);
    assert!(rewritten.shift("k") > 0x40_0000);
    assert_eq!((rewritten.shift("digit"), rewritten.shift("counter")), (0, 0));
}

#[test]
fn code_moves_past_four_gigabytes_of_bss_if_its_literals_are_wide_enough() {
    let case = |builder| {
        let body = format!("site\n{builder}\ns_load_b32 s12, s[8:9], 0\nfinish");
        kernel(&body, ".data\ndigit: .long 7\n.bss\n.zero 0x100000000")
    };
    assert_eq!(
        case("address s[8:9], digit").rewrite().unwrap().report.functions[0].placement,
        Placement::Inline
    );
    case("chain digit").is_refused("further away than it can encode");
}

#[test]
fn a_relocation_inside_an_instruction_follows_it() {
    let body = "visit 1\ns_mov_b64 s[8:9], f@abs64\ns_swap_pc_i64 s[30:31], s[8:9]\nfinish";
    linked(body, ".globl f\nfunction f\nvisit 2\nreturn", &["-znotext"]).rewritten().inline().paths(&[12]);
}

#[test]
fn scratch_avoids_sgprs_that_the_descriptor_or_metadata_understate() {
    let (set, sum) = keeping_sgprs(0..41);
    let body = format!("{set}{NEEDS_AN_SGPR}{sum}visit 1\nfinish");
    let understated = Kernel { sgprs: 0, ..named("k", &body) };
    let user_sgprs = Kernel { directives: ".amdhsa_user_sgpr_count 32".into(), ..named("k", &body) };
    for kernel in [understated, user_sgprs] {
        kernels(&[kernel], "").rewritten().inline().paths(&[1]);
    }
    let source = source(&[named("k", &body)], "");
    Case::new(assemble(source.split(".amdgpu_metadata").next().unwrap())).rewritten().inline().paths(&[1]);
}

#[test]
fn an_output_with_appended_code_can_be_rewritten_for_another_family() {
    let first = kernel(&format!("{NEEDS_A_VGPR}visit 1\ncall f\nfinish"), "function f\nvisit 2\nreturn")
        .families(Families::NONE.with(Family::DsAddtid));
    let second = Case::new(first.rewritten().output);
    let rewritten = second.rewritten();
    rewritten.inline().paths(&[12]);
    let file = object::File::parse(&*rewritten.output).unwrap();
    assert_eq!(file.sections().filter(|section| section.name() == Ok(".note.hotswap")).count(), 1);
}

#[test]
fn a_site_that_the_loader_writes_into_is_refused_but_its_neighbour_is_not() {
    let relocated = |place: u32| {
        let body = format!(
            "s_branch 2f\n1: filler 12\nsplit\nfiller 12\n2: visit 1\nfinish\n.reloc 1b+{place}, R_AMDGPU_ABS64, f"
        );
        linked(&body, ".globl f\nfunction f\nreturn", &["-znotext"])
    };
    for place in [12, 16] {
        relocated(place).is_refused("the loader relocates part of it");
    }
    for place in [4, 20] {
        assert!(relocated(place).rewrite().is_ok(), "{place}");
    }
}
