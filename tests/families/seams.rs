//! What neighbouring sites share: bank switches, and the restore of a multicast mask.

use hotswap_tool::Family;

use crate::harness::{Case, case};
use crate::semantics::{ALL_LANES, EXPERT, between, uses};

/// Its second half needs bank 1 for the result.
const CROSSING: &str = "ds_load_2addr_b64 v[254:257], v2 offset1:1";
const HALVES: &str =
    "ds_load_b64 v[254:255], v2 \n s_wait_xcnt 0 \n s_set_vgpr_msb 0x40 \n ds_load_b64 v[0:1], v2 offset:8";
const DRAIN: &str = "s_wait_dscnt 0";
const BACK: &str = "s_set_vgpr_msb 0x4000";

/// `body` in a kernel that cannot move.
fn pinned(body: &str) -> Case {
    case(&format!(
        "s_mov_b32 s2, 0 \n .Linside: {body} \n .pushsection .data \n .quad .Linside \n .popsection"
    ))
}

/// How many instructions of the whole output start with `text`, trampolines included.
fn count(case: &Case, text: &str) -> usize {
    let input = case.kernel.assemble();
    case.check_object(&input, |output, _| {
        hotswap_interpreter::assert_equivalent(&input, output, &Default::default())
    });
    let changes = hotswap_tool::changes(&input, &case.options).unwrap();
    changes.iter().flat_map(|change| &change.after).filter(|inst| inst.to_string().starts_with(text)).count()
}

#[test]
fn the_inputs_next_switch_takes_the_place_of_the_switch_back() {
    let after = format!("v_mov_b32 v1, v2 \n {}", uses([255, 256, 1, 513]));
    for gap in ["", "s_wait_alu depctr_vm_vsrc(0)", "s_add_co_u32 s2, s2, 1 \n v_nop \n s_wait_xcnt 0"] {
        for banks in ["81", "40", "00"] {
            let site = format!("{CROSSING} \n {gap} \n s_set_vgpr_msb 0x{banks}");
            let expected = format!("{HALVES} \n {DRAIN} \n {gap} \n s_set_vgpr_msb 0x40{banks}");
            between("", &after, 1024, [&site, &expected])
                .check(|_, report| assert_eq!(report.patches.to_string(), "ds-2addr=1,ds-drain=1"));
        }
    }
}

#[test]
fn the_switch_back_stays_if_anything_could_miss_it() {
    for gap in [
        "v_mov_b32 v1, v2",
        "s_getreg_b32 s2, hwreg(HW_REG_WAVE_MODE)",
        "v_nop \n v_nop \n s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 0 \n s_nop 0",
        "s_cbranch_scc1 0",
    ] {
        let rest = format!("{gap} \n s_set_vgpr_msb 0x81");
        between("", &rest, 1024, [CROSSING, &format!("{HALVES} \n {DRAIN} \n {BACK}")]);
    }
    let join = "join: s_set_vgpr_msb 0x81";
    between("s_cbranch_scc1 join", join, 1024, [CROSSING, &format!("{HALVES} \n {DRAIN} \n {BACK}")]);

    let site = format!("{CROSSING} \n s_set_vgpr_msb 0x81");
    assert_eq!(count(&pinned(&site), BACK), 1);
    case(&site).disable("ds-2addr").is_unchanged();
}

#[test]
fn the_next_site_starts_from_the_banks_in_force() {
    // Each of these loads its upper half first, as the lower one overwrites the address.
    let next = "ds_load_2addr_b64 v[254:257], v255 offset1:1";
    let site = format!("{CROSSING} \n {DRAIN} \n {next}");
    let expected = format!(
        "{HALVES} \n {DRAIN} \n ds_load_b64 v[0:1], v255 offset:8 \n {BACK} \n ds_load_b64 v[254:255], v255 \n {DRAIN}"
    );
    between("", &uses([255, 256]), 1024, [&site, &expected]);

    let with_label = case(&format!("s_cbranch_scc1 join \n {CROSSING} \n {DRAIN} \n join: {next}"));
    for apart in [with_label, pinned(&site)] {
        assert_eq!([BACK, "s_wait_xcnt"].map(|text| count(&apart, text)), [2, 2]);
    }
}

#[test]
fn the_inputs_last_switch_goes_straight_to_the_banks_that_a_site_needs() {
    let upper_first = "ds_load_2addr_b64 v[254:257], v255 offset1:1";
    let rest = |banks| {
        format!(
            "ds_load_b64 v[0:1], v255 offset:8 \n s_set_vgpr_msb {banks} \n ds_load_b64 v[254:255], v255 \n {DRAIN}"
        )
    };
    for gap in ["", "s_delay_alu 0 \n s_mov_b32 s2, 1"] {
        let site = format!("s_set_vgpr_msb 0x01 \n {gap} \n {upper_first}");
        let expected = format!("s_wait_xcnt 0 \n s_set_vgpr_msb 0x41 \n {gap} \n {}", rest("0x4101"));
        between("global_load_b32 v1, v0, s[0:1]", &uses(254..258), 1024, [&site, &expected]);
    }
    // Three switches in a row. The second time they end at the banks that the first site began with.
    let site = format!("{CROSSING} \n s_set_vgpr_msb 0x01 \n {upper_first}");
    let expected = format!("{HALVES} \n {DRAIN} \n s_set_vgpr_msb 0x4041 \n {}", rest("0x4101"));
    between("", &uses(254..258), 1024, [&site, &expected]);
    let site = format!("s_set_vgpr_msb 0x40 \n {CROSSING} \n s_set_vgpr_msb 0x4000 \n {upper_first}");
    assert_eq!(count(&case(&format!("{site} \n {}", uses(254..258))), "s_set_vgpr_msb 0x8040"), 1);

    for gap in ["v_mov_b32 v1, v2", "s_load_b32 s2, s[0:1], 0", "s_cbranch_scc1 0"] {
        let expected = format!("s_wait_xcnt 0 \n s_set_vgpr_msb 0x141 \n {}", rest("0x4101"));
        between(&format!("s_set_vgpr_msb 0x01 \n {gap}"), "", 1024, [upper_first, &expected]);
    }
    let with_label = case(&format!(
        "s_set_vgpr_msb 0x01 \n s_cbranch_scc1 join \n s_set_vgpr_msb 0x101 \n join: {upper_first}"
    ));
    for apart in [with_label, pinned(&format!("s_set_vgpr_msb 0x01 \n {upper_first}"))] {
        assert_eq!(count(&apart, "s_set_vgpr_msb 0x141"), 1);
    }
}

#[test]
fn xcnt_is_waited_for_again_only_if_it_may_have_risen() {
    let again = HALVES.replace("s_wait_xcnt 0", "");
    for gap in [DRAIN.into(), format!("{DRAIN} \n s_mov_b32 s2, 1")] {
        let site = format!("{CROSSING} \n {gap} \n {CROSSING}");
        between(
            "",
            "",
            1024,
            [&site, &format!("{HALVES} \n {BACK} \n {gap} \n {again} \n {DRAIN} \n {BACK}")],
        );
    }
    for access in ["s_load_b32 s2, s[0:1], 0", "global_load_b32 v1, v0, s[0:1]"] {
        let case = case(&format!("{CROSSING} \n {DRAIN} \n {access} \n {CROSSING}"));
        assert_eq!(count(&case, "s_wait_xcnt"), 2);
    }
}

#[test]
fn every_family_that_switches_banks_hands_them_on() {
    let sites = [
        "ds_store_2addr_b32 v2, v3, v4 offset1:1",
        "ds_store_addtid_b32 v5",
        "v_cvt_pk_fp8_f32 v1.l, v2, v3 clamp",
        "v_cvt_f32_fp8_e64 v1, v2 clamp",
        "v_cvt_scale_pk8_bf16_fp8 v[0:3], v[4:5], v6 scale_sel:8",
        "v_wmma_f16_16x16x128_fp8_fp8 v[0:3], v[16:31], v[32:47], v[8:11]",
        "v_wmma_f32_32x16x128_f4 v[248:263], v[16:31], v[32:39], 0",
        "v_wmma_scale16_f32_16x16x128_f8f6f4 v[0:7], v[16:31], v[32:47], v[8:15], v[50:51], v[52:53]",
    ];
    let reader = uses([0, 1, 256, 257, 258, 259, 504, 512]);
    for (site, mode) in sites.into_iter().flat_map(|site| [(site, ""), (site, EXPERT)]) {
        // The label is reached with two sets of banks.
        for next in [site, "s_set_vgpr_msb 0x61", "s_set_vgpr_msb 0x42 \n join:", "s_set_vgpr_msb 0 \n join:"]
        {
            let branch = if next.ends_with(':') { "s_cbranch_scc1 join" } else { "" };
            let body = format!(
                "{mode} \n {ALL_LANES} \n s_set_vgpr_msb 0x49 \n {branch} \n {site} \n {next} \n {reader}"
            );
            let case = case(&body).enable("wmma-scale16");
            // Its two passes round twice, so only the verifier can judge it.
            if !site.contains("scale16") {
                case.is_equivalent();
            }
            let listing = case.listing();
            let uses_banks =
                |line: &&String| line.contains(" v") || line.contains("msb") || line.contains("branch");
            let users: Vec<_> =
                listing.iter().take_while(|line| *line != "s_wait_idle").filter(uses_banks).collect();
            let wasted = users.windows(2).any(|pair| pair.iter().all(|line| line.contains("msb")));
            assert!(!wasted, "{listing:#?}");
        }
    }
}

const LOAD: &str = "tensor_load_to_lds s[0:3], s[4:11]";
const SAVE: &str = "s_mov_b32 s12, s4 \n s_pack_hh_b32_b16 s4, 0, s4 \n s_wait_alu depctr_sa_sdst(0)";
const RESTORE: &str = "s_mov_b32 s4, s12 \n s_wait_alu depctr_sa_sdst(0)";
const READER: &str = "v_mov_b32 v1, s4 \n ds_store_b32 v0, v1";
const MASK: &str = "s_or_b32 s4, s4, 3";

#[test]
fn a_run_of_tensor_loads_shares_one_save_and_restore() {
    let long = "v_add_nc_u32 v1, s5, v1 \n".repeat(40);
    for gap in ["", "s_add_co_u32 s2, s2, 64 \n s_wait_tensorcnt 0", &long] {
        for loads in [2, 4] {
            let run = vec![LOAD; loads].join(&format!("\n {gap} \n"));
            between(MASK, READER, 8, [&run, &format!("{SAVE} \n {run} \n {RESTORE}")])
                .check(|_, report| assert_eq!(report.patches.get(Family::TensorMulticast), 2));
        }
    }
}

#[test]
fn a_run_goes_on_across_sites_that_leave_its_copy_alone() {
    for other in [CROSSING, "tensor_load_to_lds s[0:3], s[16:23]"] {
        let case = case(&format!("{MASK} \n {LOAD} \n {other} \n {LOAD} \n {READER}"));
        assert_eq!(count(&case, "s_mov_b32"), 2);
    }
}

#[test]
fn a_run_ends_at_whatever_needs_the_mask_or_its_copy() {
    let alone = format!("{SAVE} \n {LOAD} \n {RESTORE}");
    for gap in [READER, "s_or_b32 s4, s4, 4", "tensor_store_from_lds s[0:3], s[4:11]", "s_cbranch_scc1 0"] {
        between(
            MASK,
            READER,
            8,
            [&format!("{LOAD} \n {gap} \n {LOAD}"), &format!("{alone} \n {gap} \n {alone}")],
        );
    }
    let run = format!("{LOAD} \n {LOAD} \n {READER}");
    // With every SGPR named, the copy goes to a dead one.
    let all_named: String = (12..106).map(|index| format!("s_mov_b32 s{index}, 0 \n")).collect();
    let other = "tensor_load_to_lds s[0:3], s[16:23]";
    for apart in [
        case(&format!("s_cbranch_scc1 second \n {LOAD} \n second: {LOAD} \n {READER}")),
        case(&format!("{all_named} s_mov_b64 vcc, 0 \n {LOAD} \n s_mov_b32 s12, 1 \n {LOAD} \n {READER}")),
        case(&format!("{LOAD} \n {other} \n {LOAD} \n {READER} \n v_mov_b32 v1, s16")),
        pinned(&run),
    ] {
        assert_eq!(count(&apart, "s_mov_b32 s4,"), 2);
    }
    case(&run).disable("tensor-multicast").is_unchanged();
}

#[test]
fn a_two_address_access_that_is_left_behind_a_site_needs_no_drain() {
    for site in [
        "v_cvt_scale_pk8_bf16_fp8 v[18:21], v[12:13], v51 scale_sel:8",
        "v_wmma_f16_16x16x128_fp8_fp8 v[24:27], v[0:15], v[0:15], 0",
    ] {
        for banks in ["0", "0x40", "0x41"] {
            let body = format!(
                "{ALL_LANES} \n s_set_vgpr_msb {banks} \n {site} \n ds_store_2addr_b32 v2, v3, v4 offset1:1"
            );
            let listing = case(&body).disable("ds-2addr").listing();
            assert!(listing.last().unwrap().starts_with("ds_store_2addr_b32"), "{listing:#?}");
        }
    }
}
