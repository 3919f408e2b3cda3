//! Each tier of the scratch allocator, in the order in which they are tried.

use std::ops::Range;

use hotswap_interpreter::Program;
use hotswap_support::{output_of, tool};

use crate::harness::{Case, case};
use crate::semantics::{ALL_LANES, EXPERT, SOME_LANES, between, uses};

/// It needs one VGPR.
const STORE: &str = "ds_store_addtid_b32 v1";
/// It needs eight in a row, in every lane.
const PRODUCT: &str = "v_wmma_f16_16x16x128_fp8_fp8 v[0:3], v[16:31], v[32:47], 0";
const WAIT_FOR_VGPRS: &str = "s_wait_loadcnt_dscnt 0 \n s_wait_xcnt 0";

fn store_through(scratch: &str) -> String {
    format!(
        "v_mbcnt_lo_u32_b32 {scratch}, -1, 0 \n v_lshl_add_u32 {scratch}, {scratch}, 2, m0
         v_bitop3_b32 {scratch}, {scratch}, m0, 0xfff00000 bitop3:0x78 \n ds_store_b32 {scratch}, v1"
    )
}

fn uses_sgprs(sgprs: Range<u8>) -> String {
    let name = |code| match code {
        106 => "vcc_lo".into(),
        107 => "vcc_hi".into(),
        _ => format!("s{code}"),
    };
    sgprs.map(|code| format!("s_cmp_eq_u32 {}, 0 \n", name(code))).collect()
}

/// A kernel that runs `site` with all its VGPRs live, and too many SGPRs to park one in the others.
fn crowded(site: &str, vgprs: u16, workgroup: u32) -> Case {
    let mut case = case(&format!("{site} \n {} {}", uses(0..vgprs), uses_sgprs(0..90))).vgprs(vgprs.into());
    case.kernel.max_workgroup = workgroup;
    case
}

/// What the output declares, and what the report says of it.
#[derive(Debug, PartialEq)]
struct Account {
    descriptor: usize,
    vgpr_count: usize,
    reused: u16,
    above: u16,
    waves_lost: u8,
}

impl Account {
    fn within(vgprs: usize, reused: u16) -> Self {
        Self { descriptor: vgprs, vgpr_count: vgprs, reused, above: 0, waves_lost: 0 }
    }

    fn of(case: &Case) -> Self {
        case.check(|output, report| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, output).unwrap();
            let notes = output_of(tool("llvm-readelf").arg("--notes").arg(file.path()));
            let count = notes.lines().find_map(|line| line.trim().strip_prefix(".vgpr_count:")).unwrap();
            let (kernel, descriptor) = (&report.kernels[0], Program::load(output).kernels()[0].vgprs);
            assert_eq!(usize::from(kernel.after.vgprs), descriptor);
            Self {
                descriptor,
                vgpr_count: count.trim().parse().unwrap(),
                reused: kernel.scratch_reused,
                above: kernel.scratch_above_kd,
                waves_lost: kernel.before.waves_per_simd - kernel.after.waves_per_simd,
            }
        })
    }
}

#[track_caller]
fn count(case: &Case, start: &str) -> usize {
    case.listing().iter().filter(|line| line.starts_with(start)).count()
}

#[test]
fn a_register_that_nothing_names_comes_first() {
    let case = between("v_mov_b32 v0, 0", &uses(1..9), 16, [STORE, &store_through("v9")]);
    assert_eq!(Account::of(&case), Account::within(16, 1));
}

#[test]
fn the_unused_end_of_the_allocation_raises_only_the_count() {
    let case = between("", &uses(0..10), 10, [STORE, &store_through("v10")]);
    assert_eq!(Account::of(&case), Account { vgpr_count: 11, ..Account::within(16, 1) });
}

#[test]
fn a_dead_register_that_no_memory_access_names_needs_no_wait() {
    let before = "ds_load_b32 v14, v0 \n v_mov_b32 v15, 0";
    let case = between(before, &uses(0..14), 16, [STORE, &store_through("v15")]);
    assert_eq!(Account::of(&case), Account::within(16, 1));
}

#[test]
fn any_other_dead_register_is_waited_for() {
    let expected = format!("{WAIT_FOR_VGPRS} \n {}", store_through("v15"));
    between("global_load_b32 v15, v0, s[0:1]", &uses(0..15), 16, [STORE, &expected]);
}

#[test]
fn a_register_that_inactive_lanes_need_serves_only_the_active_ones() {
    let after = format!("v_mov_b32 v15, 0 \n {}", uses(0..16));
    between(SOME_LANES, &after, 16, [STORE, &format!("{WAIT_FOR_VGPRS} \n {}", store_through("v15"))]);

    let in_all_lanes =
        case(&format!("{SOME_LANES} \n v_cvt_scale_pk8_f16_fp4 v[0:3], v4, v5 scale_sel:4 \n {after}"));
    let in_all_lanes = in_all_lanes.vgprs(16);
    in_all_lanes.is_equivalent();
    assert_eq!(count(&in_all_lanes, "v_perm_b32 v16"), 1);
}

#[test]
fn growth_that_costs_no_wave_comes_before_parking() {
    let case = between("", &uses(0..16), 16, [STORE, &store_through("v16")]);
    assert_eq!(
        Account::of(&case),
        Account { descriptor: 32, vgpr_count: 17, reused: 0, above: 1, waves_lost: 0 }
    );
}

#[test]
fn a_block_may_straddle_the_end_of_the_allocation() {
    let case = case(&format!("{PRODUCT} \n {}", uses(0..204))).vgprs(204);
    case.is_equivalent();
    assert_eq!(
        Account::of(&case),
        Account { descriptor: 224, vgpr_count: 212, reused: 4, above: 4, waves_lost: 0 }
    );
}

#[test]
fn live_registers_are_parked_in_scattered_free_ones() {
    let live = || (0..64).filter(|vgpr| !(48..64).contains(vgpr) || vgpr % 2 == 0);
    for before in [ALL_LANES, SOME_LANES, EXPERT] {
        let case = case(&format!("{before} \n {PRODUCT} \n {}", uses(live()))).vgprs(64);
        case.is_equivalent();
        assert_eq!([count(&case, "v_mov_b32"), count(&case, "v_readlane")], [2 * 4, 0]);
        assert_eq!(Account::of(&case), Account::within(64, 8 + 4));
        assert_eq!(count(&case, "s_mov_b32 s0, exec_lo"), usize::from(before != ALL_LANES));
    }
}

#[test]
fn with_no_vgpr_free_one_is_parked_in_sgprs() {
    let lanes = |line: fn(u8) -> String| (0..32).map(line).collect::<String>();
    let expected = format!(
        "{WAIT_FOR_VGPRS} \n {} {} \n {}",
        lanes(|lane| format!("v_readlane_b32 s{lane}, v0, {lane} \n")),
        store_through("v0"),
        lanes(|lane| format!("v_writelane_b32 v0, s{lane}, {lane} \n")),
    );
    let full = between(SOME_LANES, &uses(0..1024), 1024, [STORE, &expected]);
    assert_eq!(Account::of(&full), Account::within(1024, 1));
    case(&format!("{EXPERT} \n {STORE} \n {}", uses(0..64))).vgprs(64).is_equivalent();
}

#[test]
fn with_no_sgpr_free_one_is_parked_in_a_lane() {
    let conversion =
        |scale, select| format!("v_cvt_scale_pk8_f16_fp4 v[4:7], v2, {scale} scale_sel:{select}");
    let expected = format!(
        "s_wait_kmcnt 0 \n s_wait_xcnt 0 \n v_writelane_b32 v1, s0, 0
         s_mov_b32 s0, exec_lo \n s_wait_xcnt 0 \n {ALL_LANES} \n v_perm_b32 v0, v3, v3, 0x03010200
         s_mov_b32 exec_lo, s0 \n {}
         v_readlane_b32 s0, v1, 0 \n s_wait_alu depctr_sa_sdst(0) depctr_va_sdst(0)",
        conversion("v0", 0)
    );
    let after = uses_sgprs(0..108) + &uses(2..8);
    let case = between(SOME_LANES, &after, 16, [&conversion("v3", 4), &expected]);
    assert_eq!(Account::of(&case), Account::within(16, 2));
}

#[test]
fn growth_that_costs_a_wave_comes_last() {
    // A count of 128 takes one more byte of MessagePack than 127, and 256 one more than 255.
    for (vgprs, site, vgpr_count, descriptor, above) in
        [(64, STORE, 65, 80, 1), (127, PRODUCT, 136, 144, 8), (255, PRODUCT, 264, 272, 8)]
    {
        let case = crowded(site, vgprs, 128);
        case.is_equivalent();
        let waves_lost = (1024 / vgprs.next_multiple_of(16) - 1024 / descriptor as u16) as u8;
        assert_eq!(Account::of(&case), Account { descriptor, vgpr_count, reused: 0, above, waves_lost });
    }
}

#[test]
fn growth_stops_where_the_largest_workgroup_would_not_launch() {
    assert_eq!(Account::of(&crowded(STORE, 128, 896)).descriptor, 144);
    crowded(STORE, 128, 1024).is_refused("keep the kernel from launching");
    crowded(STORE, 256, 512).is_refused("keep the kernel from launching");
}

#[test]
fn a_site_is_refused_when_every_register_is_live() {
    crowded(STORE, 1024, 32).is_refused("no VGPR is free");
    let site = "v_cvt_scale_pk8_f16_fp4 v[4:7], v2, v3 scale_sel:4";
    case(&format!("{site} \n {} {}", uses(1..1024), uses_sgprs(0..108))).is_refused("no SGPR is free");
}

#[test]
fn scratch_sgprs_raise_the_count_but_vcc_does_not() {
    let copy = "v_mov_b64 v[0:1], src_flat_scratch_base_lo";
    let sgprs_after = |mut case: Case, sgprs| {
        case.kernel.sgprs = sgprs;
        case.check(|_, report| report.kernels[0].after.sgprs)
    };
    assert_eq!(sgprs_after(case(&format!("{copy} \n {}", uses_sgprs(0..10))), 10), 12);
    assert_eq!(sgprs_after(case(&format!("{copy} \n {}", uses_sgprs(0..106))), 106), 106);
    assert_eq!(sgprs_after(case("").enable("entry-prologue"), 10), 66);
}

#[test]
fn a_parked_pair_is_none_of_the_sites_operands() {
    for site in [
        "v_mul_u64 v[2:3], src_flat_scratch_base_lo, s[0:1]",
        "v_cmp_gt_u64 s0, v[2:3], src_flat_scratch_base_lo",
    ] {
        let case = case(&format!("{site} \n {} {}", uses_sgprs(0..108), uses(2..4)));
        case.is_equivalent();
        assert_eq!(
            [count(&case, "v_writelane_b32 v0, s2, 0"), count(&case, "v_writelane_b32 v0, s3, 1")],
            [1, 1]
        );
    }
}

#[test]
fn sgprs_that_are_parked_one_after_another_share_a_vgpr() {
    let unknown_modes = "s_cbranch_scc1 past \n s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 23, 1), 1
                         s_nop 0 \n s_denorm_mode 1 \n past:";
    let case = case(&format!("{unknown_modes} {PRODUCT} \n {} {}", uses_sgprs(0..108), uses(0..8)));
    case.is_equivalent();
    let parked: Vec<_> = case.listing().into_iter().filter(|line| line.starts_with("v_writelane")).collect();
    assert_eq!(parked, [0, 1, 2].map(|lane| format!("v_writelane_b32 v48, s{lane}, {lane}")));
}

#[test]
fn parked_vgprs_come_back_before_the_parked_sgpr_that_holds_exec() {
    let live = (0..64).filter(|vgpr| *vgpr != 5 && (*vgpr < 48 || vgpr % 2 == 0));
    let case = case(&format!("{SOME_LANES} \n {PRODUCT} \n {} {}", uses_sgprs(0..108), uses(live))).vgprs(64);
    case.is_equivalent();
    assert_eq!([count(&case, "v_mov_b32"), count(&case, "v_writelane")], [2 * 4, 1]);
}

#[test]
fn a_register_that_inactive_lanes_need_is_no_home_for_all_lanes() {
    let overwritten: String = (49..64).step_by(2).map(|vgpr| format!("v_mov_b32 v{vgpr}, 0 \n")).collect();
    case(&format!("{SOME_LANES} \n {PRODUCT} \n {overwritten} {}", uses(0..64))).vgprs(64).is_equivalent();
}

#[test]
fn the_pair_that_shadows_the_flat_scratch_base_is_passed_over_and_vcc_comes_last() {
    for (live, pair) in [(0..102, "s[104:105]"), (0..106, "vcc")] {
        let case = case(&format!("v_mov_b64 v[0:1], src_flat_scratch_base_lo \n {}", uses_sgprs(live)));
        assert_eq!(count(&case, &format!("s_mov_b64 {pair},")), 1, "{:#?}", case.listing());
    }
}
