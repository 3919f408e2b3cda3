//! Every way that code gets the address of other code, or of data.

use hotswap_support::Kernel;
use hotswap_tool::{Families, Family};

use crate::harness::{kernel, kernels, launch, named};

const LEAVES: &str = "function f\nvisit 2\nreturn\nfunction g\nvisit 3\nreturn\n";
const CALL: &str = "s_swap_pc_i64 s[30:31], s[8:9]";
/// Tensile adds a distance that it first puts into another register.
const TENSILE: &str = r"
    .macro forwards low, high, label
        s_get_pc_i64 s[\low:\high]
        s_add_co_i32 s14, \label - (. + 4), 4
        s_add_co_u32 s\low, s\low, s14
        s_add_co_ci_u32 s\high, s\high, 0
    .endm
    .macro jump label
        s_get_pc_i64 s[8:9]
        s_add_co_i32 s14, \label - (. + 4), 4
        s_cmp_ge_i32 s14, 0
        s_cbranch_scc1 .Lpositive\@
        s_abs_i32 s14, s14
        s_sub_co_u32 s8, s8, s14
        s_sub_co_ci_u32 s9, s9, 0
        s_set_pc_i64 s[8:9]
    .Lpositive\@:
        s_add_co_u32 s8, s8, s14
        s_add_co_ci_u32 s9, s9, 0
        s_set_pc_i64 s[8:9]
    .endm
";

#[test]
fn a_call_may_be_spelled_in_many_ways() {
    let body = format!(
        "{TENSILE}visit 1\ncall f\nchain g\n{CALL}
         s_get_pc_i64 s[8:9]\n1: s_add_nc_u64 s[8:9], s[8:9], lit(0)\n.reloc 1b+4, R_AMDGPU_REL32, f+4\n{CALL}
         forwards 8, 9, g\n{CALL}\nsite\n{CALL}\ns_call_i64 s[30:31], h\nfinish\nfunction h\nvisit 4\nreturn"
    );
    kernel(&body, LEAVES).rewritten().inline().paths(&[1232334]);
}

#[test]
fn a_distance_may_change_its_sign() {
    let body =
        "s_get_pc_i64 s[8:9]\n1: s_add_nc_u64 s[8:9], s[8:9], lit(0)\n.reloc 1b+4, R_AMDGPU_REL32, digit+4
                s_load_b32 s8, s[8:9], 0\ns_wait_kmcnt 0\nvisit s8\nfinish";
    kernel(body, ".data\ndigit: .long 7").rewritten().inline().paths(&[7]);
}

#[test]
fn one_read_of_the_pc_that_serves_several_targets_keeps_them_in_place() {
    let offset = |label| format!("s_add_nc_u64 s[8:9], s[10:11], {label} - 1b");
    let body = format!(
        "s_get_pc_i64 s[10:11]\n1: visit 1\n{}\n{CALL}\n{}\n{CALL}\nfinish",
        offset("f"),
        offset("g")
    );
    kernel(&body, LEAVES).rewritten().pins(&["f", "g"]).paths(&[123]);
}

#[test]
fn one_read_of_the_pc_may_serve_data_and_a_stored_function_pointer() {
    let body = format!(
        "s_get_pc_i64 s[10:11]\n1: s_add_nc_u64 s[8:9], s[10:11], digit - 1b\ns_load_b32 s12, s[8:9], 0
         s_add_nc_u64 s[14:15], s[10:11], g - 1b\ns_wait_kmcnt 0\nvisit s12\nv_mov_b64 v[6:7], s[14:15]
         global_store_b64 v0, v[6:7], s[4:5] offset:512 scale_offset\ns_wait_storecnt 0
         s_load_b64 s[8:9], s[4:5], 512\ns_wait_kmcnt 0\n{CALL}\nfinish"
    );
    let rest = format!("{LEAVES}.type digit,@object\ndigit: .long 7\n.size digit, 4");
    kernel(&body, &rest).rewritten().pins(&["g"]).paths(&[73]);
}

#[test]
fn hand_written_dispatch_to_unnamed_routines_moves() {
    let body = format!(
        "{TENSILE}s_cmp_eq_u32 s6, 0\ns_cbranch_scc0 1f\nforwards 20, 21, .Lrelu\ns_branch 2f
         1: site\nforwards 20, 21, .Lgelu\n2: visit 1\ns_swap_pc_i64 s[22:23], s[20:21]\njump .Lfar
         .Lback: visit 5\ns_swap_pc_i64 s[22:23], s[20:21]\nfinish
         .Lrelu: visit 2\ns_set_pc_i64 s[22:23]\n.Lgelu: visit 3\ns_set_pc_i64 s[22:23]
         filler 140000\n.Lfar: visit 4\njump .Lback"
    );
    let case = kernel(&body, "");
    assert_eq!(case.rewritten().inline().paths(&[12452, 13453]).report.jumps_added, 0);
}

#[test]
fn a_return_address_may_wait_in_lanes() {
    let outer =
        "function outer\nv_writelane_b32 v40, s30, 0\nv_writelane_b32 v40, s31, 1\nvisit 4\ncall f\nvisit 5
                 v_readlane_b32 s31, v40, 1\nv_readlane_b32 s30, v40, 0\nreturn\n";
    kernel("visit 1\ncall outer\nvisit 6\nfinish", &format!("{outer}{LEAVES}"))
        .rewritten()
        .inline()
        .paths(&[14256]);
}

#[test]
fn a_call_target_may_wait_in_lanes_and_on_the_stack() {
    let body = "address s[10:11], g\nv_writelane_b32 v44, s10, 3\nv_writelane_b32 v44, s11, 4
                scratch_store_b32 off, v44, off\ns_wait_xcnt 0\nv_mov_b32 v44, 0\ns_mov_b64 s[10:11], 0\nvisit 1\ncall f
                scratch_load_b32 v44, off, off\ns_wait_loadcnt 0
                v_readlane_b32 s16, v44, 3\nv_readlane_b32 s17, v44, 4\ns_swap_pc_i64 s[30:31], s[16:17]\nfinish";
    let directives = ".amdhsa_enable_private_segment 1".into();
    kernels(&[Kernel { private_bytes: 16, directives, ..named("k", body) }], LEAVES)
        .rewritten()
        .inline()
        .paths(&[123]);
}

#[test]
fn every_target_of_a_table_is_rewritten() {
    let rest = "function f\nvisit 2\nreturn\n.size f, .-f\n.p2align 7\n.Lnameless: visit 3\nreturn
                .globl g\nfunction g\nvisit 4\nreturn\n.section .data.rel.ro,\"aw\"\ntable: .quad f, .Lnameless, g";
    kernel(&format!("visit 1\nchoose table\n{CALL}\nfinish"), rest).rewritten().inline().paths(&[12, 13, 14]);
}

#[test]
fn a_function_has_one_address_however_it_is_taken() {
    let body = format!(
        "s_get_pc_i64 s[8:9]\ns_add_nc_u64 s[8:9], s[8:9], g@gotpcrel+4
         s_load_b64 s[14:15], s[8:9], 0\nchoose table\naddress s[10:11], local_g
         s_cmp_eq_u64 s[8:9], s[10:11]\ns_cselect_b32 s12, 1, 0\nvisit s12\nchain local_g
         s_cmp_eq_u64 s[8:9], s[14:15]\ns_cselect_b32 s12, 1, 0\nstep s12\ns_mov_b64 s[8:9], s[14:15]
         s_mov_b64 s[10:11], 0\n{CALL}\nfinish"
    );
    let rest = format!("{LEAVES}.globl g\n.set local_g, g\n.section .data.rel.ro,\"aw\"\ntable: .quad f, g");
    kernel(&body, &rest).rewritten().inline().paths(&[13, 113]);
}

#[test]
fn a_data_address_that_is_only_compared_keeps_its_value() {
    for builder in ["address s[8:9], variable", "chain variable"] {
        let body = format!(
            "choose table\ns_mov_b64 s[10:11], s[8:9]\nsite\n{builder}\ns_cmp_eq_u64 s[8:9], s[10:11]
             s_cselect_b32 s12, 1, 2\nstep s12\nchain f\n{CALL}\nfinish"
        );
        kernel(&body, &format!("{LEAVES}.data\nvariable: .quad 0\ntable: .quad variable, 0"))
            .rewritten()
            .inline()
            .paths(&[12, 22]);
    }
}

#[test]
fn a_call_through_a_pointer_from_elsewhere_needs_no_proof() {
    let store = "address s[8:9], g\nv_mov_b64 v[6:7], s[8:9]\ns_mov_b64 s[8:9], 0
                 global_store_b64 v0, v[6:7], s[4:5] offset:512 scale_offset\ns_wait_storecnt 0";
    let body = format!("{store}\nvisit 1\ns_load_b64 s[8:9], s[4:5], 512\ns_wait_kmcnt 0\n{CALL}\nfinish");
    kernel(&body, LEAVES).rewritten().inline().paths(&[13]);
}

#[test]
fn an_entry_between_two_sites_stays_an_entry() {
    let tail = "s_wait_dscnt 0\nv_add3_u32 v1, v1, v4, v5";
    let branch =
        format!("s_cmp_eq_u32 s6, 0\ns_cbranch_scc1 1f\nstep 1\nsplit\n1: split\n{tail}\nstep 2\nfinish");
    kernel(&branch, "").rewritten().inline().paths(&[2, 12]);
    kernel(&format!("split\ns_call_i64 s[30:31], f\nsplit\n{tail}\nfinish"), LEAVES)
        .rewritten()
        .inline()
        .paths(&[2]);
    let alias = format!(
        "function f\nstep 1\nsplit\nfunction g\nsplit\n{tail}\nstep 2\nreturn\n.data\ntable: .quad f, g"
    );
    kernel(&format!("choose table\n{CALL}\nfinish"), &alias).rewritten().inline().paths(&[12, 2]);
}

#[test]
fn a_table_of_labels_works() {
    let cases = ".Lfirst: visit 1\n.Lsecond: visit 2\nfinish\n.Lthird: visit 3\nfinish";
    let case = |table| {
        kernel(
            &format!("choose table\ns_set_pc_i64 s[8:9]\n{cases}"),
            &format!(".data\ntable: .quad {table}"),
        )
    };
    case(".Lfirst, .Lthird").rewritten().inline().paths(&[12, 3]);
    // A pointer into the middle of a run of instructions could as well be one to data, with an offset.
    case(".Lfirst, .Lsecond").rewritten().pins(&["k"]).paths(&[12, 2]);
}

#[test]
fn both_entries_of_a_kernel_with_preloaded_arguments_stay_256_bytes_apart() {
    let case = |prologue: &str| {
        let body = format!(
            "{prologue}\ns_load_b32 s2, s[0:1], 0\ns_wait_kmcnt 0\ns_branch second\n.p2align 8\nsecond: begin\nvisit 1\nfinish"
        );
        let directives = ".amdhsa_user_sgpr_kernarg_preload_length 1".into();
        kernels(&[Kernel { directives, ..Kernel::new(body) }], "")
            .families(Families::default().with(Family::EntryPrologue))
    };
    let fitting = case("s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1");
    let rewritten = fitting.rewritten();
    assert_eq!(rewritten.inline().paths(&[1]).shift("second"), rewritten.shift("k"));
    assert_eq!(rewritten.report.patches.get(Family::EntryPrologue), 2);
    case(".rept 28\nsplit\n.endr").is_refused("outgrows its 256 bytes");
}

#[test]
fn a_site_may_touch_an_instruction_that_reads_the_pc() {
    let body = format!(
        "split\ns_get_pc_i64 s[8:9]\n1: split\ns_add_nc_u64 s[8:9], s[8:9], f - 1b\nsplit\n{CALL}
         split\ns_call_i64 s[30:31], h\nfinish\nh: visit 4\nreturn"
    );
    kernel(&body, LEAVES).rewritten().inline().paths(&[24]);
}

#[test]
fn instruction_prefetch_stays_aimed_at_the_moved_code() {
    let body = "split\nhint: s_prefetch_inst_pc_rel 24, null, 1\nsplit\nsplit\nsplit\nwanted: visit 1
                s_get_pc_i64 s[8:9]\nv_writelane_b32 v9, s8, 0\nv_writelane_b32 v9, s9, 1\nsite
                v_readlane_b32 s10, v9, 0\nv_readlane_b32 s11, v9, 1\ns_prefetch_inst s[10:11], 256, null, 31\nfinish";
    let case = kernel(body, "");
    let rewritten = case.rewritten();
    rewritten.inline().paths(&[1]);
    let [hint, wanted] = ["hint", "wanted"].map(|name| crate::harness::symbol(&rewritten.output, name));
    let program = hotswap_interpreter::Program::load(&rewritten.output);
    let distance = u32::from_le_bytes(program.code_at(hint).unwrap()[4..8].try_into().unwrap()) & 0xff_ffff;
    assert_eq!(hint + 8 + u64::from(distance), wanted);
}

#[test]
fn what_a_pair_holds_depends_on_the_path() {
    let one_arm = format!(
        "address s[8:9], f\ns_cmp_eq_u32 s6, 0\ns_cbranch_scc1 1f\naddress s[8:9], g\n1: visit 1\n{CALL}\nfinish"
    );
    kernel(&one_arm, LEAVES).rewritten().inline().paths(&[12, 13]);
    let back_edge = format!(
        "chain f\ns_mov_b32 s7, 2\n1: visit 1\n{CALL}\nchain g\ns_sub_co_u32 s7, s7, 1\ns_cmp_eq_u32 s7, 0\ns_cbranch_scc0 1b\nfinish"
    );
    kernel(&back_edge, LEAVES).rewritten().inline().paths(&[1213]);
    let nested = "s_call_i64 s[30:31], 1f\nvisit 3\nfinish
                  1: s_mov_b64 s[20:21], s[30:31]\ns_call_i64 s[30:31], 2f\nvisit 2\ns_set_pc_i64 s[20:21]\n2: visit 1\nreturn";
    kernel(nested, "").rewritten().inline().paths(&[123]);
}

#[test]
fn functions_that_fall_or_branch_into_each_other_move_together() {
    let rest = "function f\nvisit 2\n.p2align 6\nfunction g\nvisit 3\ns_branch h\n.zero 64\nfunction h\nvisit 4\nreturn
                .bss\n.zero 0x100000";
    kernel("call f\ncall g\nfinish", rest).rewritten().inline().paths(&[23434]);
    let all = [named("k", "visit 1"), named("next", "visit 2\nfinish")];
    kernels(&all, "").rewritten().inline().paths(&[2]).paths_of("next", &[2]);
}

#[test]
fn a_negative_offset_may_make_a_data_address_point_into_the_code() {
    // `table - distance` is `inside`, in turn an instruction of another function, its entry, and a second word.
    for inside in ["f + 8", "f", "f + 4"] {
        let rest = format!(
            "{LEAVES}.data\ntable: .long 7\ndistance: .long 0\n.reloc distance, R_AMDGPU_REL32, {inside} + 4"
        );
        let index = "address s[10:11], distance\ns_load_b32 s10, s[10:11], 0\ns_wait_kmcnt 0\ns_sub_co_i32 s10, 0, s10";
        let base = format!(
            "s_get_pc_i64 s[8:9]\ns_add_nc_u64 s[8:9], s[8:9], {}+4",
            inside.replacen('f', "f@rel64", 1)
        );
        let read = format!(
            "{index}\n{base}\ns_load_b32 s12, s[8:9], s10\ns_wait_kmcnt 0\nvisit s12\ncall f\nfinish"
        );
        kernel(&read, &rest).rewritten().inline().paths(&[72]);
        let passed_on = format!(
            "{index}\n{base}\ns_mov_b32 s11, 0\ns_add_nc_u64 s[14:15], s[8:9], s[10:11]\ncall reader\ncall f\nfinish"
        );
        let reader = "function reader\ns_load_b32 s12, s[14:15], 0\ns_wait_kmcnt 0\nvisit s12\nreturn\n";
        kernel(&passed_on, &format!("{reader}{rest}")).rewritten().inline().paths(&[72]);
    }
}

#[test]
fn a_relocated_data_pointer_that_points_into_the_code_keeps_its_value() {
    let body = "choose pointer\naddress s[10:11], distance\ns_load_b32 s10, s[10:11], 0\ns_wait_kmcnt 0
                s_sub_co_i32 s10, 0, s10\ns_load_b32 s12, s[8:9], s10\ns_wait_kmcnt 0\nvisit s12\ncall f\nfinish";
    let data = ".data\npointer: .quad f + 8\ntable: .long 7\ndistance: .long 0\n.reloc distance, R_AMDGPU_REL32, f + 12";
    kernel(body, &format!("{LEAVES}{data}")).rewritten().paths(&[72]);
}

#[test]
fn s_add_pc_becomes_a_branch_in_every_encoding() {
    let body = "step 1\ns_add_pc_i64 8\nstep 9\ns_add_pc_i64 lit(8)\nstep 9\ns_add_pc_i64 lit64(16)
                .Lback: step 3\ns_branch 1f\ns_nop 0\nstep 2\n.long 0xbe804bff, .Lback - (. + 4)\n1: finish";
    let case = kernel(body, "");
    assert_eq!(case.rewritten().pins(&[]).paths(&[123]).report.patches.get(Family::AddPc), 4);
    kernel("s_add_pc_i64 s[6:7]\nfinish", "").is_refused("its distance is in registers");
}

#[test]
fn a_kept_s_add_pc_still_reaches_its_target() {
    let case = kernel("s_add_pc_i64 lit(20)\nsite\n1: site\nstep 1\ns_add_pc_i64 20\nsite\nfinish", "")
        .families(Families::default().without(Family::AddPc));
    let rewritten = case.rewritten();
    let [before, after] = [&case.input, &rewritten.output].map(|object| {
        let program = hotswap_interpreter::Program::load(object);
        let run = hotswap_interpreter::run(&program, hotswap_interpreter::Stepping::B0, &launch("k", 0));
        run.clean().memory.words(hotswap_interpreter::buffer(0), 64)
    });
    assert_eq!((before[0], before), (1, after));
}

#[test]
fn a_32_bit_distance_to_data_turns_into_a_subtraction_when_the_code_passes_it() {
    // `s_add_nc_u64 s[8:9], s[8:9], digit - 1b`
    let body = "s_get_pc_i64 s[8:9]\n1: .long 0xa988ff08, 0\n.reloc 1b+4, R_AMDGPU_REL32, digit+4
                s_load_b32 s8, s[8:9], 0\ns_wait_kmcnt 0\nvisit s8\nfinish";
    let case = kernel(body, ".data\ndigit: .long 7");
    let rewritten = case.rewritten();
    assert_eq!(rewritten.paths(&[7]).report.code_bytes_after, rewritten.report.code_bytes_before + 8);
}
