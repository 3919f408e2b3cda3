//! The spacing and the drains around matrix instructions.

use hotswap_support::compile;
use hotswap_tool::{Families, Family, Options};

use crate::harness::case;

const K64: &str = "v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[8:15], v[16:23], v[24:31]";
const READ: &str = "v_mov_b32 v100, v7";
const EXPERT: &str = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2";
const DRAIN: &str = "s_wait_alu depctr_va_vdst(0)";

fn nops(count: usize) -> String {
    "v_nop \n".repeat(count)
}

#[track_caller]
fn needs(before: &str, count: usize, after: &str) {
    case(&format!("{before} \n {after}")).becomes(&format!("{before} \n {} {after}", nops(count)));
}

#[test]
fn each_kind_of_producer_gets_its_distance() {
    let scaled = |a: &str, b: &str, formats: &str| {
        format!("v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], {a}, {b}, v[0:7], 0, 0 {formats}")
    };
    let fp4 = "matrix_a_fmt:MATRIX_FMT_FP4";
    for (producer, slots) in [
        ("v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], 0".into(), 4),
        (K64.into(), 4),
        (scaled("v[8:15]", "v[24:31]", &format!("{fp4} matrix_b_fmt:MATRIX_FMT_FP4")), 4),
        (scaled("v[8:15]", "v[24:35]", &format!("{fp4} matrix_b_fmt:MATRIX_FMT_FP6")), 4),
        (scaled("v[8:15]", "v[24:39]", &format!("{fp4} matrix_b_fmt:MATRIX_FMT_BF8")), 8),
        ("v_wmma_i32_16x16x64_iu8 v[0:7], v[8:15], v[16:23], 0".into(), 8),
        ("v_swmmac_f32_16x16x128_fp8_fp8 v[0:7], v[8:15], v[16:31], v[32:33]".into(), 2),
        ("v_swmmac_i32_16x16x128_iu8 v[0:7], v[8:15], v[16:31], v[32:33]".into(), 4),
    ] {
        needs(&producer, slots, READ);
        needs(&producer, slots + 1, "v_wmma_f32_16x16x32_f16 v[40:47], v[0:7], v[48:55], 0");
    }
    case(&format!("v_wmma_f32_16x16x4_f32 v[0:7], v[8:9], v[10:11], 0 \n {READ}")).is_unchanged();
}

/// clang 22 spaces its output for A0, so its code needs nothing from our table, and needs every nop it has.
#[test]
fn the_distances_are_those_that_clang_emits() {
    for (result, call) in [
        ("float8", "wmma_f32_16x16x32_f16(0, *(global half16*)a, 0, *(global half16*)b, 0, *c, 0, 0)"),
        ("float8", "wmma_f32_16x16x64_fp8_fp8(*(global int8*)a, *(global int8*)b, 0, *c, 0, 0)"),
        ("float8", "wmma_scale_f32_16x16x128_f8f6f4(0, *a, 4, *b, 0, *c, 0, 0, 0, 0, 0, 0, 0, 0)"),
        ("float8", "wmma_scale_f32_16x16x128_f8f6f4(4, *a, 4, *b, 0, *c, 0, 0, 0, 0, 0, 0, 0, 0)"),
        ("float8", "wmma_scale_f32_16x16x128_f8f6f4(2, *a, 4, *b, 0, *c, 0, 0, 0, 0, 0, 0, 0, 0)"),
        ("int8", "wmma_i32_16x16x64_iu8(0, *(global int8*)a, 0, *(global int8*)b, *c, 0, 0)"),
        ("float8", "swmmac_f32_16x16x64_f16(0, *(global half16*)a, 0, *(global half32*)b, *c, 0, 0, 0)"),
        ("int8", "swmmac_i32_16x16x128_iu8(0, *(global int8*)a, 0, *b, *c, 0, 0, 0)"),
    ] {
        let source = format!(
            "#pragma OPENCL EXTENSION cl_khr_fp16 : enable
             typedef half half32 __attribute__((ext_vector_type(32)));
             kernel void k(global int16* a, global int16* b, global {result}* c) {{
                 {result} d = __builtin_amdgcn_{call};
                 (*c).s0 = d.s0 * d.s1;
             }}"
        );
        let mut object = compile("k.cl", &source, &["-O2"]);
        let options = Options { families: Families::NONE.with(Family::WmmaCoexec), ..Options::default() };
        let is_short = |object: &[u8]| hotswap_tool::rewrite(object, &options).unwrap().rewritten.is_some();
        assert!(!is_short(&object), "{call} gets more nops than clang gives it");
        let (v_nop, s_nop) = (0x7e00_0000_u32.to_le_bytes(), 0xbf80_0000_u32.to_le_bytes());
        *object.as_chunks_mut().0.iter_mut().rfind(|word| **word == v_nop).expect("clang adds nops") = s_nop;
        assert!(is_short(&object), "{call} gets fewer nops than clang gives it");
    }
}

#[test]
fn overwriting_any_operand_is_a_hazard_and_reading_one_is_not() {
    for register in ["v0", "v15", "v16", "v31"] {
        needs(K64, 4, &format!("v_mov_b32 {register}, 0"));
    }
    needs(K64, 4, "v_dual_mov_b32 v100, 0 :: v_dual_mov_b32 v101, v3");
    needs("v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], 0, v40, v41", 8, "v_mov_b32 v41, 0");
    needs(
        "v_swmmac_f32_16x16x128_fp8_fp8 v[0:7], v[8:15], v[16:31], v[32:33]",
        3,
        "v_swmmac_f32_16x16x128_fp8_fp8 v[40:47], v[8:15], v[16:31], v[0:1]",
    );
    case(&format!("{K64} \n v_mov_b32 v32, v8 \n ds_store_b32 v32, v0 \n ds_load_b32 v8, v32"))
        .is_unchanged();
    case(&format!("{K64} \n v_wmma_f32_16x16x64_fp8_fp8 v[32:39], v[8:15], v[16:23], v[0:7]")).is_unchanged();
}

#[test]
fn only_valu_instructions_fill_slots() {
    needs(
        &format!(
            "{K64} \n v_mov_b32 v50, 0 \n v_exp_f32 v51, 0 \n s_nop 7 \n s_mov_b32 s0, 0 \n ds_load_b32 v52, v53"
        ),
        2,
        READ,
    );
    needs(&format!("{K64} \n v_wmma_f32_16x16x64_fp8_fp8 v[32:39], v[8:15], v[16:23], 0"), 3, READ);
    for write in ["s_mov_b32 exec_lo, s0", "v_cmpx_eq_u32 0, v60"] {
        let taken = usize::from(write.starts_with('v'));
        needs(&format!("{K64} \n {write} \n v_mov_b32 v50, 0 \n v_nop"), 3 - taken, READ);
    }
}

#[test]
fn registers_are_compared_in_their_banks() {
    case(&format!("s_set_vgpr_msb 0x40 \n {K64} \n {READ}")).is_unchanged();
    needs(&format!("s_set_vgpr_msb 0x40 \n {K64} \n s_set_vgpr_msb 0x4001"), 4, READ);
    needs(
        "v_wmma_f32_16x16x64_fp8_fp8 v[250:257], v[8:15], v[16:23], 0 \n s_set_vgpr_msb 1",
        4,
        "v_mov_b32 v100, v1",
    );
    needs(&format!("s_cbranch_scc1 1 \n s_set_vgpr_msb 0x40 \n {K64} \n s_set_vgpr_msb 1"), 4, READ);
}

#[test]
fn the_shortest_path_counts_across_branches_and_loops() {
    needs(&format!("{K64} \n v_nop \n s_cbranch_scc1 join \n {} join:", nops(2)), 3, READ);
    let again = format!("{K64} \n v_nop \n s_cbranch_scc1 top");
    case(&format!("top: {READ} \n {again}")).becomes(&format!("top: {} {READ} \n {again}", nops(3)));
}

#[test]
fn the_window_is_filled_before_control_leaves() {
    needs(&format!("{K64} \n v_nop"), 4, "s_swap_pc_i64 s[30:31], s[0:1]");
}

#[test]
fn inserted_code_keeps_its_distance_even_with_the_family_off() {
    let load = "ds_load_addtid_b32 v8";
    let first_write = |listing: Vec<String>| {
        listing.iter().take_while(|line| !line.starts_with("v_mbcnt")).filter(|line| *line == "v_nop").count()
    };
    assert_eq!(first_write(case(&format!("{K64} \n {load}")).disable("wmma-coexec").listing()), 4);
    assert_eq!(first_write(case(&format!("v_exp_f32 v1, v8 \n {load}")).listing()), 1);
    assert_eq!(first_write(case(&format!("v_exp_f32 v1, v9 \n {load}")).listing()), 0);
    case(&format!("{K64} \n {READ}")).disable("wmma-coexec").check(|_, report| {
        assert_eq!((report.patches.is_empty(), report.left.get(Family::WmmaCoexec)), (true, 1));
    });
}

#[test]
fn the_drain_waits_for_the_first_dependent_instruction() {
    let unrelated = "v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[8:15], v[16:23], v[0:7] \n ds_store_b32 v40, v8";
    for dependent in
        ["ds_store_b32 v40, v0", "ds_load_b32 v8, v40", "ds_load_b32 v24, v40", "ds_load_b32 v7, v40"]
    {
        let code = |drain: &str| {
            format!("{EXPERT} \n {K64} \n {unrelated} \n {drain} \n {dependent} \n {dependent}")
        };
        case(&code("")).becomes(&code(DRAIN));
        case(&code("s_wait_alu depctr_va_vdst(1)"))
            .becomes(&code(&format!("s_wait_alu depctr_va_vdst(1) \n {DRAIN}")));
        case(&code("")).disable("wmma-drain").is_unchanged();
    }
}

#[test]
fn the_drain_is_only_for_narrow_forms_that_may_run_in_expert_mode() {
    let store = "ds_store_b32 v40, v0";
    case(&format!("{K64} \n {store}")).is_unchanged();
    case(&format!("{EXPERT} \n v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], 0 \n {store}"))
        .is_unchanged();
    case(&format!(
        "{EXPERT} \n s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 0 \n {K64} \n {store}"
    ))
    .is_unchanged();
    let maybe = format!("s_cbranch_scc1 2 \n {EXPERT} \n {K64}");
    case(&format!("{maybe} \n {store}")).becomes(&format!("{maybe} \n {DRAIN} \n {store}"));
}

#[test]
fn the_drain_follows_loop_edges() {
    let code = |drain: &str| {
        format!("{EXPERT} \n top: {drain} \n ds_load_b32 v8, v40 \n {K64} \n s_cbranch_scc1 top")
    };
    case(&code("")).becomes(&code(DRAIN));
}

#[test]
fn a_site_under_partly_unknown_banks_is_spaced_once_and_for_all() {
    let code = "s_set_vgpr_msb 4 \n s_cbranch_scc1 1 \n s_set_vgpr_msb 5
                v_cvt_pk_fp8_f32 v1.l, v2, v3 clamp
                v_wmma_f32_16x16x32_f16 v[8:15], v[32:39], v[16:23], 0
                v_mov_b32 v16, 0";
    case(code).check(|_, report| assert_eq!(report.patches.get(Family::WmmaCoexec), 1));
}

#[test]
fn an_indexed_instruction_may_touch_any_register() {
    needs(K64, 4, "v_movrels_b32 v100, v101");
    case(&format!("{K64} \n s_movrels_b32 s0, s1")).is_unchanged();
}

#[test]
fn a_write_may_overlap_several_operands_at_once() {
    needs("v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], v[0:7]", 4, "v_mov_b32 v0, 0");
    needs("v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], v[8:15]", 4, "v_mov_b32 v8, 0");
}

#[test]
fn distances_count_from_the_replacement_of_a_wmma() {
    // The upper half fills one of the lower half's four slots.
    let wide = "v_wmma_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], 0";
    for before in ["", "s_monitor_sleep 0x8000"] {
        let listing = case(&format!("{before} \n {wide} \n {READ}")).listing();
        assert_eq!(listing.iter().filter(|line| *line == "v_nop").count(), 3, "{listing:#?}");
    }
}

#[test]
fn a_k128_wmma_that_is_kept_gets_the_distance_of_its_replacement() {
    let kept = "v_wmma_f32_16x16x128_fp8_fp8 v[0:7], v[16:31], v[32:47], 0";
    case(&format!("{kept} \n {READ}"))
        .disable("wmma-k128-f32")
        .becomes(&format!("{kept} \n {} {READ}", nops(8)));
}

#[test]
fn the_shorter_path_counts_whichever_reaches_the_join_first() {
    for (taken, fallen) in [(1, 3), (3, 1)] {
        let (taken, fallen) = (nops(taken), nops(fallen));
        needs(
            &format!("{K64} \n s_cbranch_scc1 other \n {fallen} s_branch join \n other: {taken} join:"),
            3,
            READ,
        );
    }
}

#[test]
fn inserted_code_that_depends_on_nothing_forces_no_spacing_with_the_family_off() {
    let inserted = "v_wmma_f32_16x16x128_fp8_fp8 v[40:47], v[48:63], v[64:79], 0";
    case(&format!("{inserted} \n {K64} \n {READ}")).disable("wmma-coexec").check(|_, report| {
        assert_eq!([&report.patches, &report.left].map(|counts| counts.get(Family::WmmaCoexec)), [0, 1]);
    });
}

#[test]
fn a_drain_is_owed_across_blocks_and_long_after_the_window() {
    let far = format!("{EXPERT} \n {K64} \n {} s_cbranch_scc1 next \n v_nop \n next:", nops(8));
    let inexact = "v_wmma_f32_16x16x64_fp8_fp8 v[4:11], v[40:47], v[48:55], 0";
    let shifted = far.replace("v[8:15]", "v[56:63]");
    for (before, user) in [(&far, "ds_store_b32 v40, v0"), (&shifted, inexact)] {
        case(&format!("{before} {user}")).becomes(&format!("{before} {DRAIN} \n {user}"));
    }
}

#[test]
fn a_loop_edge_may_bring_only_new_sources_to_drain() {
    let other = "v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[40:47], v[48:55], v[0:7]";
    let (first, second) = (format!("{K64} \n {}", nops(5)), format!("{other} \n {}", nops(5)));
    let code = |drain: &str| {
        format!("{EXPERT} \n {first} top: {drain} \n ds_load_b32 v40, v60 \n {second} s_cbranch_scc1 top")
    };
    case(&code("")).becomes(&code(DRAIN));
}

#[test]
fn scalar_code_that_leaves_exec_alone_lets_the_valu_fill_slots() {
    needs(&format!("{K64} \n s_mov_b32 s0, 0 \n v_mov_b32 v50, 0 \n v_mov_b32 v51, 0"), 2, READ);
}

#[test]
fn a_sequence_of_only_valu_instructions_leaves_a_transcendental_its_slot() {
    assert_eq!(case("v_exp_f32 v5, v1 \n v_cvt_f32_fp8_e64 v1, v2 clamp").listing()[1], "v_nop");
}

#[test]
fn transcendentals_behind_exec_writes_do_not_pile_up() {
    let pairs = "v_exp_f32 v1, v2 \n s_mov_b32 exec_lo, s0 \n".repeat(600);
    let listing = case(&format!("ds_load_addtid_b32 v8 \n {pairs}")).listing();
    assert_eq!(listing.iter().filter(|line| *line == "v_nop").count(), 2);
}
