//! Jumps computed at run time, and the functions that must keep their addresses for them.

use hotswap_interpreter::assert_equivalent;
use hotswap_support::Kernel;
use hotswap_tool::{Families, Family, Placement};

use crate::harness::{Case, kernel, kernels, launch, named, symbol};
use crate::registers::keeping_sgprs;

/// Runs the last 3, 2 or 1 of three sites.
const DUFF: &str = "computed .Lcases, 28\n.Lcases: visit 1\nvisit 2\nvisit 3\n";
const DUFF_PATHS: &[u32] = &[123, 23, 3];
const PADDING: &str = ".fill 96, 4, 0xbf9f0000\n";
const LARGE_BSS: &str = ".bss\n.zero 0x100000\n";

/// Calls the function that the selector chooses from a table of distances.
const RELATIVE_CALL: &str = "
    address s[10:11], table\ns_load_b32 s8, s[10:11], s6 offset:0 scale_offset\ns_wait_kmcnt 0
    s_ashr_i32 s9, s8, 31\ns_add_nc_u64 s[8:9], s[8:9], s[10:11]\ns_swap_pc_i64 s[30:31], s[8:9]\n";

fn neighbours(side: &str, count: usize) -> Vec<Kernel> {
    (0..count).map(|index| named(&format!("{side}{index}"), "visit 4\nfiller 4000\nfinish")).collect()
}

#[test]
fn a_label_plus_an_index_pins_its_function_and_the_report_says_why() {
    let case = kernel(&format!("{DUFF}finish"), PADDING);
    let rewritten = case.rewritten();
    rewritten.paths(DUFF_PATHS);
    assert_eq!(rewritten.placement("k"), (Placement::Pinned, "a jump computed at run time may land in it"));
    assert_eq!((rewritten.shift("k"), rewritten.report.jumps_added), (0, 6));
}

#[test]
fn trampolines_use_padding_if_the_appended_segment_is_out_of_reach() {
    kernel(&format!("{DUFF}finish"), &format!("{PADDING}{LARGE_BSS}"))
        .rewritten()
        .pins(&["k"])
        .paths(DUFF_PATHS);
}

#[test]
fn without_padding_trampolines_are_appended() {
    kernel(&format!("{DUFF}finish"), "").rewritten().pins(&["k"]).paths(DUFF_PATHS);
}

#[test]
fn without_padding_and_before_a_large_bss_a_neighbour_makes_room() {
    let case = kernel(
        &format!("{DUFF}call f\nfinish"),
        &format!("function f\ns_mov_b64 s[8:9], 0\nvisit 4\nfiller 200\nreturn\n{LARGE_BSS}"),
    );
    case.rewritten().pins(&["k"]).paths(&[1234, 234, 34]);
    kernel(&format!("{DUFF}finish"), LARGE_BSS)
        .is_refused("no chain of branches leads from it to free space");
}

#[test]
fn trampolines_need_no_sgpr() {
    let (set, sum) = keeping_sgprs(0..106);
    let body =
        format!("computed .Lcases, 4\n.Lcases: s_nop 0\n{set}visit 1\n{sum}long_filler 150000\nfinish");
    kernel(&body, "").rewritten().pins(&["k"]).paths(&[1, 1]);
}

#[test]
fn in_the_middle_of_a_large_object_neighbours_move_away() {
    let pinned = named("k", &format!("{DUFF}.rept 100\nsite\n.endr\nfinish"));
    let case =
        kernels(&[neighbours("before", 50), vec![pinned], neighbours("after", 50)].concat(), LARGE_BSS);
    let rewritten = case.rewritten();
    rewritten.pins(&["k"]).paths(DUFF_PATHS).paths_of("before49", &[4]).paths_of("after0", &[4]);
    assert_eq!(rewritten.report.jumps_added, 2 * 103);
}

#[test]
fn in_the_middle_of_a_library_neighbours_leave_a_forwarder() {
    let functions = |side: &str| -> String {
        (0..50)
            .map(|index| {
                format!("function {side}{index}\ns_mov_b64 s[8:9], 0\nstep 4\nfiller 4000\nreturn\n")
            })
            .collect()
    };
    let rest = format!("{}function f\n{DUFF}return\n{}{LARGE_BSS}", functions("before"), functions("after"));
    let case = kernel("call before49\ncall f\ncall after0\nfinish", &rest);
    // Three trampolines, and a forwarder for each direct neighbour.
    assert_eq!(case.rewritten().pins(&["f"]).paths(&[41234, 4234, 434]).report.jumps_added, 3 * 2 + 2);
}

#[test]
fn neighbours_that_write_no_sgpr_are_forwarded_through_one_that_nothing_names() {
    let functions = |side: &str| -> String {
        (0..50)
            .map(|index| format!("function {side}{index}\nstep 4\n.fill 1000, 4, 0x7e000000\nreturn\n"))
            .collect()
    };
    let rest = format!("{}function f\n{DUFF}return\n{}", functions("before"), functions("after"));
    kernel("call before49\ncall f\ncall after0\nfinish", &rest)
        .rewritten()
        .pins(&["f"])
        .paths(&[41234, 4234, 434]);
}

fn spread(bytes: u32, sites: u32) -> Case {
    let body = format!("{DUFF}.rept {sites}\nlong_filler {}\nsite\n.endr\nfinish", bytes / sites);
    kernels(&[neighbours("before", 40), vec![named("k", &body)], neighbours("after", 40)].concat(), "")
}

#[test]
fn a_function_larger_than_branch_reach_gets_islands() {
    for (bytes, sites) in [(300_000, 300), (700_000, 20)] {
        spread(bytes, sites).rewritten().pins(&["k"]).paths(&[123]);
    }
}

#[test]
fn a_lone_function_larger_than_branch_reach_gets_islands() {
    kernel(&format!("{DUFF}long_filler 300000\nvisit 4\nfinish"), "").rewritten().pins(&["k"]).paths(&[1234]);
}

#[test]
fn thousands_of_sites_get_trampolines() {
    let case = kernel(&format!("{DUFF}.rept 3000\nsplit\n.endr\nvisit 4\nfinish"), "");
    case.rewritten().pins(&["k"]).paths(&[1234]);
}

#[test]
fn where_no_word_can_be_freed_for_an_island_the_object_is_refused() {
    kernel(&format!("{DUFF}filler 300000\nfinish"), "")
        .is_refused("no chain of branches leads from it to free space");
}

#[test]
fn a_pinned_function_may_call_jump_far_and_have_edits_of_every_size() {
    let body = format!(
        "{DUFF}s_clause 0\ns_load_b32 s12, s[0:1], 0\ns_wait_kmcnt 0\ns_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 0
         call f\nchain f\ns_swap_pc_i64 s[30:31], s[8:9]\ns_add_pc_i64 lit64(150000)\nlong_filler 150000\nfinish"
    );
    let case = kernel(&body, &format!("function f\ns_mov_b64 s[8:9], 0\nvisit 4\nreturn\n{PADDING}"));
    case.rewritten().pins(&["k"]).paths(&[12344, 2344]);
}

#[test]
fn functions_in_a_table_of_distances_keep_a_working_entry() {
    let rest = "function f\nvisit 1\nreturn\nfunction g\nvisit 2\nreturn
                function h\nstep 3\nreturn\n.size h, .-h\n.Lnameless: visit 4\nreturn\n.zero 1024
                .rodata\ntable: .long f - table, g - table, .Lnameless - table";
    let case = kernel(&format!("{RELATIVE_CALL}call h\nfinish"), rest);
    let rewritten = case.rewritten();
    rewritten.pins(&["h"]).paths(&[13, 23, 43]);
    let forwarded = (Placement::Inline, "a computed jump may use its old entry, which forwards to it");
    assert_eq!((rewritten.placement("f"), rewritten.shift("f")), (forwarded, 0));
}

#[test]
fn a_function_with_no_register_free_at_its_entry_is_pinned_and_not_forwarded() {
    let (set, sum) = keeping_sgprs(12..30);
    let rest = format!("function f\nvisit 1\n{sum}return\n.rodata\ntable: .long f - table");
    kernel(&format!("{set}{RELATIVE_CALL}finish"), &rest).rewritten().pins(&["f"]).paths(&[1]);
}

#[test]
fn a_trampoline_gets_islands_only_at_the_limit_of_reach() {
    let jumps = |distance: u32| {
        // The trampoline is the first thing behind the function.
        let body = format!(
            "computed .Lsite, 0\n.Lsite: visit 1\ns_branch 2f\nlong_filler 130944\n2: finish\n.org .Lsite + {distance} - 4\ns_endpgm"
        );
        let case = kernel(&body, PADDING);
        case.rewritten().pins(&["k"]).paths(&[1]).report.jumps_added
    };
    let counts = [131_056, 131_060, 131_064, 131_068, 131_072, 131_076].map(jumps);
    assert!(counts.is_sorted() && counts[0] == 2 && counts[5] > 2, "{counts:?}");
}

#[test]
fn a_branch_that_moves_into_a_trampoline_still_reaches() {
    let start =
        "s_branch .Lfar\n.Lback: visit 1\nfinish\nlong_filler 100000\n.Lfar: begin\ncomputed .Lback, 0";
    let all =
        [vec![Kernel::new(format!("{start}\nlong_filler 60000\ns_endpgm"))], neighbours("after", 2)].concat();
    let case = kernels(&all, "").families(Families::default().with(Family::EntryPrologue));
    case.rewritten().pins(&["k"]).paths(&[1]);
}

#[test]
fn a_forwarder_reaches_beyond_a_large_bss() {
    let rest = format!(
        "function f\ns_mov_b64 s[8:9], 0\nvisit 1\nreturn\n.rodata\ntable: .long f - table\n{LARGE_BSS}"
    );
    let case = kernel(&format!("{RELATIVE_CALL}call f\nfinish"), &rest);
    let rewritten = case.rewritten();
    let moved = format!("hotswap.moved.{:x}", symbol(&case.input, "f"));
    assert!(symbol(&rewritten.inline().paths(&[11]).output, &moved) > 0x10_0000);
}

#[test]
fn a_table_of_distances_is_noticed_however_its_sum_reaches_the_jump() {
    let load = "s_load_b32 s8, s[10:11], s6 offset:0 scale_offset\ns_wait_kmcnt 0\ns_ashr_i32 s9, s8, 31";
    let call = "s_swap_pc_i64 s[30:31], s[8:9]";
    let in_vgprs = "v_mov_b64 v[6:7], s[8:9]\nv_add_nc_u64 v[6:7], s[10:11], v[6:7]
                    1: v_readfirstlane_b32 s8, v6\nv_readfirstlane_b32 s9, v7\ns_cbranch_execz 1b";
    let across_a_label = "s_add_nc_u64 s[8:9], s[8:9], s[10:11]\ns_cbranch_execz 1f\n1:";
    let rest =
        "function f\ns_mov_b64 s[8:9], 0\nvisit 1\nreturn\nfunction g\ns_mov_b64 s[8:9], 0\nvisit 2\nreturn
                .rodata\ntable: .long f - table, g - table\n.data\npointer: .quad table, table";
    for base in ["address s[10:11], table", "choose pointer\ns_mov_b64 s[10:11], s[8:9]"] {
        for sum in [in_vgprs, across_a_label] {
            kernel(&format!("{base}\n{load}\n{sum}\n{call}\nfinish"), rest).rewritten().paths(&[1, 2]);
        }
    }
}

#[test]
fn a_label_plus_an_index_may_be_jumped_to_by_another_function() {
    let body = "address s[20:21], .Lcases\ns_mul_i32 s10, s6, 28\ns_mov_b32 s11, 0\ns_add_nc_u64 s[20:21], s[20:21], s[10:11]
                call go\n.Lcases: visit 1\nvisit 2\nvisit 3\nfinish";
    kernel(body, "function go\ns_set_pc_i64 s[20:21]").rewritten().pins(&["k"]).paths(DUFF_PATHS);
}

#[test]
fn a_function_may_return_past_the_instructions_after_the_call() {
    let skip = "function skip\ns_add_nc_u64 s[30:31], s[30:31], 28\nreturn";
    kernel("call skip\nvisit 1\nvisit 2\nfinish", skip).rewritten().pins(&["k"]).paths(&[2]);
}

#[test]
fn a_clause_that_stays_gets_no_branch_of_a_trampoline() {
    let body = format!("{DUFF}s_clause 1\nsplit\nsplit\nvisit 4\nfinish");
    let case = kernel(&body, "").families(Families::default().without(Family::Clause));
    assert_eq!(case.rewritten().pins(&["k"]).paths(&[1234]).report.patches.get(Family::Clause), 1);
}

/// A kernel that is pinned although no jump can land inside it, so that facts about it are known.
fn pinned_with_facts(body: &str, padding: &str) -> Case {
    let body = format!("step 0\n.Linside: {body}\nstep 1\nfinish");
    kernels(&[Kernel { vgprs: 512, ..named("k", &body) }], &format!("{padding}.data\n.quad .Linside"))
}

#[test]
fn what_holds_at_a_site_still_holds_behind_its_trampoline() {
    let bodies = [
        "v_nop\ns_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 0",
        "s_mov_b32 s16, 0\nsite\ntensor_load_to_lds s[12:15], s[16:23]\ns_wait_tensorcnt 0",
        "s_set_vgpr_msb 0x40\nsplit\nds_store_2addr_b32 v2, v6, v7 offset1:9\ns_wait_dscnt 0\ns_set_vgpr_msb 0",
        "v_wmma_f32_16x16x32_f16 v[8:15], v[16:23], v[24:31], 0\nsite\nv_add_nc_u32 v1, v1, v8",
        "v_wmma_f32_16x16x128_fp8_fp8 v[8:15], v[16:31], v[32:47], 0\nv_add_nc_u32 v1, v1, v8",
    ];
    for body in bodies {
        pinned_with_facts(body, PADDING).rewritten().pins(&["k"]).paths(&[1]);

        // Facts are not followed into an appended segment and back, so a second rewrite may add guards.
        let case = pinned_with_facts(body, "");
        let first = Case::new(case.rewrite().unwrap().rewritten.unwrap().to_vec());
        let second = first.rewrite().unwrap().rewritten;
        for output in [&*first.input, second.as_deref().unwrap_or(&first.input)] {
            assert_equivalent(&case.input, output, &launch("k", 0));
        }
    }
}

#[test]
fn a_trampoline_has_a_symbol_named_after_its_site() {
    let case = kernel("computed first, 0\nfirst: visit 1\nfinish", PADDING);
    let rewritten = case.rewritten();
    let trampoline =
        symbol(&rewritten.output, &format!("hotswap.trampoline.{:x}", symbol(&case.input, "first")));
    assert!(trampoline > symbol(&rewritten.output, "first"));
    assert_eq!(rewritten.report.code_bytes_after, rewritten.report.code_bytes_before + 16 + 4);
}

#[test]
fn a_function_that_cannot_move_is_in_place_if_its_edits_keep_their_sizes() {
    let body = "computed 1f, 0\n1: s_monitor_sleep 0x8000\nstep 1\nfinish";
    let case = kernels(&[named("k", body), named("other", "visit 2\nfinish")], PADDING);
    assert_eq!(case.rewritten().paths(&[1]).placement("k").0, Placement::InPlace);
}

#[test]
fn a_forwarder_takes_any_pair_that_is_dead_at_the_entry() {
    let (set, sum) = keeping_sgprs(12..30);
    let rest =
        format!("function f\ns_mov_b64 s[8:9], 0\nvisit 1\n{sum}return\n.rodata\ntable: .long f - table");
    kernel(&format!("{set}{RELATIVE_CALL}finish"), &rest).rewritten().inline().paths(&[1]);
}

#[test]
fn a_pinned_function_may_build_a_data_address_with_a_carry_chain() {
    let body = format!("{DUFF}chain digit\ns_load_b32 s12, s[8:9], 0\ns_wait_kmcnt 0\nstep s12\nfinish");
    kernel(&body, ".data\ndigit: .long 7").rewritten().pins(&["k"]).paths(&[1237, 237]);
}

#[test]
fn a_kept_s_add_pc_with_its_distance_in_registers_pins_its_function() {
    let body = "s_mul_i32 s8, s6, 28\ns_mov_b32 s9, 0\ns_add_pc_i64 s[8:9]\nvisit 1\nvisit 2\nfinish";
    kernel(body, PADDING).families(Families::default().without(Family::AddPc)).rewritten().pins(&["k"]);
}

#[test]
fn padding_too_small_for_a_trampoline_can_hold_its_islands() {
    let other = "function f\ncomputed 1f, 0\n1: filler 100000\nreturn";
    let case =
        kernel("computed 1f, 0\n1: visit 1\nfiller 100000\nfinish", &format!(".zero 8\n{other}\n{PADDING}"));
    assert_eq!(case.rewritten().pins(&["k"]).paths(&[1]).report.jumps_added, 4);
}

#[test]
fn no_word_that_may_be_data_is_given_up_for_an_island() {
    let body = "visit 1\naddress s[8:9], table\ns_load_b32 s8, s[8:9], 0\nfinish\ntable: .long 7\nlong_filler 300000";
    kernel(body, "").is_refused("no chain of branches leads from it to free space");
}
