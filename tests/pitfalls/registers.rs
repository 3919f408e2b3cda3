//! Sites that need registers where few are free, and state that must survive them.

use std::ops::Range;

use hotswap_support::Kernel;
use hotswap_tool::{Families, Family, KernelReport};

use crate::harness::{Rewritten, kernel, kernels, named};

/// Needs a scratch VGPR, and adds to v1 what it stored.
pub const NEEDS_A_VGPR: &str = "
    s_mov_b32 m0, 0x10000\ns_nop 0\nds_store_addtid_b32 v2
    v_lshl_add_u32 v4, v0, 2, m0\nds_load_b32 v4, v4\ns_wait_dscnt 0\nv_add_nc_u32 v1, v1, v4\n";
/// Needs a scratch SGPR if s16, which holds a multicast mask, is read afterwards.
pub const NEEDS_AN_SGPR: &str = "tensor_load_to_lds s[12:15], s[16:23]\ns_wait_tensorcnt 0\n";

/// Code that gives each of these SGPRs a value, and code that adds them all to v1.
pub fn keeping_sgprs(registers: Range<u32>) -> (String, String) {
    let set = registers.clone().filter(|s| !(4..=6).contains(s)).map(|s| format!("s_mov_b32 s{s}, {s}\n"));
    (set.collect(), registers.map(|s| format!("v_add_nc_u32 v1, s{s}, v1\n")).collect())
}

/// Code that adds the first `count` VGPRs to v1, and so keeps them alive until then.
fn reading_vgprs(count: u32) -> String {
    let read =
        |v: u32| format!("s_wait_xcnt 0\ns_set_vgpr_msb {}\nv_add_nc_u32 v1, v{}, v1\n", v / 256, v % 256);
    (0..count).map(read).chain(["s_set_vgpr_msb 0\n".into()]).collect()
}

/// A kernel all of whose registers, or all but the SGPRs, are alive at a site that needs a VGPR.
fn crowded(vgprs: u32, sgprs: Range<u32>, max_workgroup: u32) -> Kernel {
    let (set, sum) = keeping_sgprs(sgprs.clone());
    let vcc = if sgprs.is_empty() { "" } else { "v_add3_u32 v1, vcc_lo, vcc_hi, v1\n" };
    let body = format!(
        "{set}s_mov_b32 m0, 0x10000\ns_nop 0\nds_store_addtid_b32 v2\n{}{sum}{vcc}visit 1\nfinish",
        reading_vgprs(vgprs)
    );
    Kernel { vgprs, max_workgroup, ..named("k", &body) }
}

fn report<'r>(rewritten: &'r Rewritten, name: &str) -> &'r KernelReport<'r> {
    rewritten.report.kernels.iter().find(|kernel| kernel.name.0 == name.as_bytes()).unwrap()
}

#[test]
fn a_far_site_in_a_kernel_that_uses_every_sgpr_is_rewritten() {
    for alive in [0..106, 12..106] {
        let (set, sum) = keeping_sgprs(alive);
        let body = format!(
            "{set}{NEEDS_AN_SGPR}visit 1\n{sum}v_add3_u32 v1, vcc_lo, vcc_hi, v1\nfiller 140000\nfinish"
        );
        kernel(&body, "").rewritten().inline().paths(&[1]);
    }
}

#[test]
fn with_all_1024_vgprs_alive_one_is_parked() {
    let case = kernels(&[crowded(1024, 0..0, 128)], "");
    let rewritten = case.rewritten();
    assert_eq!(report(rewritten.inline().paths(&[1]), "k").after.vgprs, 1024);
}

#[test]
fn growth_never_keeps_the_largest_workgroup_from_launching() {
    let case = kernels(&[crowded(128, 0..0, 1024)], "");
    assert_eq!(report(case.rewritten().paths(&[1]), "k").after.vgprs, 128);
    kernels(&[crowded(128, 0..106, 1024)], "").is_refused("would keep the kernel from launching");
}

#[test]
fn growth_reaches_the_descriptor_the_metadata_and_the_report() {
    // 112 takes one byte of MessagePack and 129 two, so the second note must move.
    for vgprs in [112, 128] {
        let case = kernels(&[crowded(vgprs, 0..106, 128)], "");
        let rewritten = case.rewritten();
        let KernelReport { before, after, .. } = report(rewritten.paths(&[1]), "k");
        assert!(u32::from(after.vgprs) == vgprs + 16 && after.waves_per_simd < before.waves_per_simd);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &rewritten.output).unwrap();
        let notes =
            hotswap_support::output_of(hotswap_support::tool("llvm-readelf").arg("-n").arg(file.path()));
        assert!(notes.contains(&format!(".vgpr_count:     {}", vgprs + 1)), "{notes}");
    }
}

#[test]
fn a_shared_function_spares_the_registers_of_every_caller() {
    let caller =
        |name, vgprs| Kernel { vgprs, ..named(name, &format!("call f\n{}finish", reading_vgprs(vgprs))) };
    let shared = format!("function f\n{NEEDS_A_VGPR}step 1\nreturn");
    let case = kernels(&[caller("small", 16), caller("large", 200)], &shared);
    case.rewritten().inline().paths_of("small", &[1]).paths_of("large", &[1]);

    let through_table =
        Kernel { vgprs: 16, ..named("k", "choose table\ns_swap_pc_i64 s[30:31], s[8:9]\nfinish") };
    let shared = format!(
        "function f\ns_mov_b32 m0, 0x10000\ns_nop 0\nds_store_addtid_b32 v2\n{}step 1\nreturn",
        reading_vgprs(16)
    );
    let case = kernels(&[through_table], &format!("{shared}\n.data\ntable: .quad f"));
    assert_eq!(report(case.rewritten().inline().paths(&[1]), "k").after.vgprs, 32);
}

fn in_large_kernel(body: &str) {
    kernels(&[Kernel { vgprs: 1024, ..named("k", body) }], "").rewritten().inline().paths(&[1, 1]);
}

/// Adds v4 and v5 of every bank to v1.
const SUM_OF_BANKS: &str = r"
    s_wait_dscnt 0
    .irp banks, 0, 5, 10, 15
        s_set_vgpr_msb \banks
        v_add3_u32 v1, v4, v5, v1
    .endr
    s_set_vgpr_msb 0
    visit 1
    finish";

#[test]
fn each_operand_keeps_its_bank() {
    let sites = "split\nds_store_2addr_b32 v2, v4, v5 offset1:9\ns_wait_dscnt 0\nds_load_2addr_b64 v[254:257], v2 offset1:9";
    for banks in [0x41, 0x24, 0x99] {
        in_large_kernel(&format!("s_set_vgpr_msb {banks}\n{sites}\n{SUM_OF_BANKS}"));
    }
}

#[test]
fn paths_may_arrive_with_different_banks() {
    let join = "s_cmp_eq_u32 s6, 0\ns_cbranch_scc1 1f\ns_set_vgpr_msb 0x45\n1:";
    in_large_kernel(&format!(
        "{join} split\nds_store_2addr_b32 v2, v6, v7 offset1:9\nds_store_addtid_b32 v8\n{SUM_OF_BANKS}"
    ));
}

#[test]
fn a_write_to_mode_sets_the_banks() {
    let write = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 0x15000";
    in_large_kernel(&format!(
        "{write}\nds_store_2addr_b32 v2, v6, v7 offset1:9\n{write}\nds_store_addtid_b32 v8\nsplit\n{SUM_OF_BANKS}"
    ));
}

#[test]
fn scc_vcc_m0_and_exec_survive() {
    let (set, sum) = keeping_sgprs(0..106);
    let body = format!(
        "{set}s_mov_b32 vcc_hi, 77\ns_mov_b32 exec_lo, 0xffff\ns_cmp_eq_u32 s6, 0\n{NEEDS_A_VGPR}{NEEDS_AN_SGPR}site
         s_mov_b32 vcc_lo, 1\ns_cbranch_scc1 1f\nstep 2\n1: v_add3_u32 v1, vcc_hi, m0, v1\n{sum}step 1\nfinish"
    );
    kernel(&body, "").rewritten().inline().paths(&[1, 21]);
}

#[test]
fn a_partial_write_or_an_indexed_read_keeps_a_register_alive() {
    let each = |line: &str| (4..16).map(|v| line.replace('#', &v.to_string()) + "\n").collect::<String>();
    let sum = each("v_add_nc_u32 v1, v#, v1");
    let uses = [
        format!("s_mov_b32 exec_lo, 1\n{}s_mov_b32 exec_lo, -1\n{sum}", each("v_mov_b32 v#, 0")),
        each("v_writelane_b32 v#, s6, 1") + &sum,
        each("v_mov_b16 v#.l, 0") + &sum,
        each("s_mov_b32 m0, #\nv_movrels_b32 v2, v0\nv_add_nc_u32 v1, v2, v1"),
    ];
    for uses in uses {
        let body = format!("s_mov_b32 m0, 0x10000\ns_nop 0\nds_store_addtid_b32 v2\n{uses}step 1\nfinish");
        kernels(&[Kernel { vgprs: 16, ..named("k", &body) }], "").rewritten().inline().paths(&[1]);
    }
}

#[test]
fn a_dead_register_is_not_taken_while_it_is_busy() {
    let store = "s_mov_b32 m0, 0x10000\ns_nop 0\nds_store_addtid_b32 v2\ns_wait_loadcnt 0";
    let loads = "global_load_b128 v[4:7], v0, s[4:5]\nglobal_load_b128 v[8:11], v0, s[4:5]\nglobal_load_b128 v[12:15], v0, s[4:5]";
    let matrix = "v_wmma_f32_16x16x4_f32 v[8:15], v[4:5], v[6:7], 0";
    for busy in [loads, matrix, "v_exp_f32 v4, v5"] {
        let body = format!("{busy}\n{store}\nstep 1\nfinish");
        kernels(&[Kernel { vgprs: 16, ..named("k", &body) }], "").rewritten().inline().paths(&[1]);
    }
}

#[test]
fn the_first_half_of_a_split_spares_the_inputs_of_the_second() {
    let sum = "s_wait_dscnt 0\nv_add3_u32 v1, v4, v5, v1\nstep 1\nfinish";
    for site in ["ds_load_2addr_b32 v[4:5], v4 offset1:1", "ds_load_2addr_b32 v[4:5], v5 offset1:1"] {
        kernel(&format!("v_mov_b32 v4, v2\nv_mov_b32 v5, v2\n{site}\n{sum}"), "")
            .rewritten()
            .inline()
            .paths(&[1]);
    }
    let exchange = "v_lshlrev_b32 v6, 3, v0\nds_storexchg_2addr_rtn_b32 v[4:5], v6, v5, v4 offset1:1";
    kernel(&format!("site\n{exchange}\n{sum}"), "").rewritten().inline().paths(&[1]);
}

#[test]
fn a_wait_after_splits_waits_for_no_less() {
    let (single, double) = (
        |v: u32| format!("ds_load_b32 v{v}, v0\n"),
        |v: u32| format!("ds_load_2addr_b32 v[{v}:{}], v2 offset1:3\n", v + 1),
    );
    let kernels_with = |splits: u32| {
        let loads: String = (0..3)
            .map(|at| if splits >> at & 1 != 0 { double(6 + 2 * at) } else { single(6 + 2 * at) })
            .collect();
        let body = format!(
            "{loads}s_branch 1f\n1: s_wait_dscnt 1\nv_add3_u32 v1, v6, v8, v9\ns_wait_dscnt 0\nv_add_nc_u32 v1, v1, v10\nstep 1\nfinish"
        );
        named(&format!("k{splits}"), &body)
    };
    let case = kernels(&(1..8).map(kernels_with).collect::<Vec<_>>(), "")
        .families(Families::default().without(Family::DsDrain));
    let rewritten = case.rewritten();
    for splits in 1..8 {
        rewritten.paths_of(&format!("k{splits}"), &[1]);
    }
}
