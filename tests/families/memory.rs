//! The families of LDS, cluster and tensor operations.

use crate::harness::case;

#[test]
fn every_two_address_form_is_split() {
    for (form, width, unit) in
        [("b32", 1, 4), ("stride64_b32", 1, 256), ("b64", 2, 8), ("stride64_b64", 2, 512)]
    {
        let (stride, bits) = form.split_at(form.len() - 3);
        let v = |first: u32, count: u32| format!("v[{first}:{}]", first + count - 1);
        let (low, high, a, b) = (v(4, width), v(4 + width, width), v(10, width), v(20, width));
        let (both, first, second) = (v(4, 2 * width), 3 * unit, 127 * unit);
        case(&format!("ds_load_2addr_{form} {both}, v1 offset0:3 offset1:127")).becomes(&format!(
            "ds_load_{bits} {low}, v1 offset:{first}
             ds_load_{bits} {high}, v1 offset:{second}
             s_wait_dscnt 0"
        ));
        case(&format!("ds_store_2addr_{form} v1, {a}, {b} offset0:3 offset1:127")).becomes(&format!(
            "ds_store_{bits} v1, {a} offset:{first}
             ds_store_{bits} v1, {b} offset:{second}
             s_wait_dscnt 0"
        ));
        case(&format!("ds_storexchg_2addr_{stride}rtn_{bits} {both}, v1, {a}, {b} offset0:3 offset1:127"))
            .becomes(&format!(
                "ds_storexchg_rtn_{bits} {low}, v1, {a} offset:{first}
             ds_storexchg_rtn_{bits} {high}, v1, {b} offset:{second}
             s_wait_dscnt 0"
            ));
    }
}

#[test]
fn the_half_that_overwrites_the_address_goes_last() {
    for address in ["v2", "v3"] {
        case(&format!("ds_load_2addr_b64 v[2:5], {address} offset1:1")).becomes(&format!(
            "ds_load_b64 v[4:5], {address} offset:8 \n ds_load_b64 v[2:3], {address} \n s_wait_dscnt 0"
        ));
    }
    case("ds_load_2addr_b64 v[2:5], v4 offset1:1")
        .becomes("ds_load_b64 v[2:3], v4 \n ds_load_b64 v[4:5], v4 offset:8 \n s_wait_dscnt 0");
}

#[test]
fn expert_scheduling_waits_before_the_address_is_overwritten() {
    let expert = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2";
    case(&format!("{expert} \n ds_load_2addr_b32 v[2:3], v2 offset1:1")).becomes(&format!(
        "{expert}
         ds_load_b32 v3, v2 offset:4
         s_wait_alu depctr_vm_vsrc(0)
         ds_load_b32 v2, v2
         s_wait_dscnt 0"
    ));
}

#[test]
fn the_second_datum_takes_its_bank_along() {
    case("s_set_vgpr_msb 0x24 \n ds_store_2addr_b32 v1, v2, v3 offset1:1").becomes(
        "s_set_vgpr_msb 0x24
         ds_store_b32 v1, v2
         s_wait_xcnt 0
         s_set_vgpr_msb 0x2428
         ds_store_b32 v1, v3 offset:4
         s_wait_dscnt 0
         s_set_vgpr_msb 0x2824",
    );
}

#[test]
fn a_result_may_run_into_the_next_bank() {
    case("s_set_vgpr_msb 0x41 \n ds_load_2addr_b64 v[254:257], v1 offset1:1").becomes(
        "s_set_vgpr_msb 0x41
         ds_load_b64 v[254:255], v1
         s_wait_xcnt 0
         s_set_vgpr_msb 0x4181
         ds_load_b64 v[0:1], v1 offset:8
         s_wait_dscnt 0
         s_set_vgpr_msb 0x8141",
    );
}

#[test]
fn a_mode_write_sets_the_banks_whatever_field_it_names() {
    let write = "v_nop \n v_nop \n s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 0x40001";
    case(&format!("{write} \n ds_store_2addr_b32 v1, v2, v3 offset1:1")).becomes(&format!(
        "{write}
         ds_store_b32 v1, v2
         s_wait_xcnt 0
         s_set_vgpr_msb 0x1014
         ds_store_b32 v1, v3 offset:4
         s_wait_dscnt 0
         s_set_vgpr_msb 0x1410"
    ));
}

#[test]
fn a_load_needs_no_knowledge_of_the_banks() {
    let join = "s_cbranch_scc1 1 \n s_set_vgpr_msb 0x41";
    case(&format!("{join} \n ds_load_2addr_b32 v[2:3], v2 offset1:1"))
        .becomes(&format!("{join} \n ds_load_b32 v3, v2 offset:4 \n ds_load_b32 v2, v2 \n s_wait_dscnt 0"));
}

#[test]
fn a_store_under_unknown_banks_runs_once_for_each() {
    let listing =
        case("s_cbranch_scc1 1 \n s_set_vgpr_msb 0x10 \n ds_store_2addr_b32 v1, v2, v3 offset1:1").listing();
    let count = |start| listing.iter().filter(|line| line.starts_with(start)).count();
    assert_eq!(
        (count("ds_store_b32"), count("s_cselect_b32 exec_lo"), count("s_setreg_b32")),
        (4, 2, 1),
        "{listing:#?}"
    );
}

#[test]
fn an_offset_past_16_bits_moves_into_the_address() {
    let claim = "s_wait_dscnt 0 \n s_wait_xcnt 0";
    case("ds_load_2addr_stride64_b64 v[4:7], v1 offset0:127 offset1:128").becomes(&format!(
        "ds_load_b64 v[4:5], v1 offset:65024
         {claim}
         v_add_nc_u32 v6, 0x10000, v1
         ds_load_b64 v[6:7], v6
         s_wait_dscnt 0"
    ));
    case("ds_load_2addr_stride64_b64 v[4:7], v1 offset0:128 offset1:255").becomes(&format!(
        "{claim}
         v_add_nc_u32 v6, 0x10000, v1
         ds_load_b64 v[4:5], v6
         ds_load_b64 v[6:7], v6 offset:65024
         s_wait_dscnt 0"
    ));
    case("ds_load_2addr_stride64_b64 v[4:7], v6 offset0:128 offset1:1").becomes(&format!(
        "{claim}
         v_add_nc_u32 v4, 0x10000, v6
         ds_load_b64 v[4:5], v4
         ds_load_b64 v[6:7], v6 offset:512
         s_wait_dscnt 0"
    ));
    case("ds_store_2addr_stride64_b64 v0, v[2:3], v[4:5] offset0:1 offset1:129").becomes(
        "v_add_nc_u32 v1, 0x10000, v0
         ds_store_b64 v0, v[2:3] offset:512
         ds_store_b64 v1, v[4:5] offset:512
         s_wait_dscnt 0",
    );
}

#[test]
fn an_exchange_keeps_the_other_halfs_operands() {
    case("ds_storexchg_2addr_rtn_b32 v[2:3], v1, v4, v2 offset1:1").becomes(
        "ds_storexchg_rtn_b32 v3, v1, v2 offset:4 \n ds_storexchg_rtn_b32 v2, v1, v4 \n s_wait_dscnt 0",
    );
    case("ds_storexchg_2addr_rtn_b32 v[2:3], v1, v3, v2 offset1:1").becomes(
        "v_mov_b32 v0, v3
         ds_storexchg_rtn_b32 v3, v1, v2 offset:4
         ds_storexchg_rtn_b32 v2, v1, v0
         s_wait_dscnt 0",
    );
}

#[test]
fn an_exchange_at_one_address_returns_the_old_value_twice() {
    let exchange = case("ds_storexchg_2addr_rtn_b32 v[2:3], v1, v4, v5 offset0:2 offset1:2");
    exchange.becomes(
        "ds_storexchg_rtn_b32 v3, v1, v5 offset:8 \n s_wait_dscnt 0 \n s_wait_xcnt 0 \n v_mov_b32 v2, v3",
    );
    exchange.warns("names one address twice");
}

#[test]
fn a_run_of_splits_is_drained_once_and_no_count_is_raised() {
    let split = |at| format!("ds_load_b32 v{at}, v9 \n ds_load_b32 v{}, v9 offset:4", at + 1);
    let run = |end| {
        case(&format!(
            "ds_load_2addr_b32 v[0:1], v9 offset1:1
             ds_load_b32 v8, v9
             ds_load_2addr_b32 v[2:3], v9 offset1:1
             {end}"
        ))
    };
    let body = format!("{} \n ds_load_b32 v8, v9 \n {}", split(0), split(2));
    run("s_wait_dscnt 1").becomes(&format!("{body} \n s_wait_dscnt 0 \n s_wait_dscnt 1"));
    run("s_wait_loadcnt_dscnt 0x100").becomes(&format!("{body} \n s_wait_loadcnt_dscnt 0x100"));
    run("s_wait_dscnt 1").disable("ds-drain").becomes(&format!("{body} \n s_wait_dscnt 1"));
}

#[test]
fn addtid_computes_its_address() {
    let address = |v| format!("v_mbcnt_lo_u32_b32 {v}, -1, 0 \n v_lshl_add_u32 {v}, {v}, 2, m0");
    case("ds_load_addtid_b32 v5 offset:16").becomes(&format!(
        "s_wait_dscnt 0 \n s_wait_xcnt 0 \n {}
         v_bitop3_b32 v5, v5, m0, 0xfff00000 bitop3:0x78 \n ds_load_b32 v5, v5 offset:16",
        address("v5")
    ));
    case("s_mov_b32 m0, 0x20000 \n ds_store_addtid_b32 v0 offset:16")
        .becomes(&format!("s_mov_b32 m0, 0x20000 \n {} \n ds_store_b32 v1, v0 offset:16", address("v1")));
}

#[test]
fn addtid_points_every_role_at_its_temporary() {
    case("s_set_vgpr_msb 0x80 \n ds_load_addtid_b32 v5").becomes(
        "s_set_vgpr_msb 0x80
         s_wait_dscnt 0
         s_wait_xcnt 0
         v_mbcnt_lo_u32_b32 v5, -1, 0
         s_wait_xcnt 0
         s_set_vgpr_msb 0x8082
         v_lshl_add_u32 v5, v5, 2, m0
         v_bitop3_b32 v5, v5, m0, 0xfff00000 bitop3:0x78
         ds_load_b32 v5, v5
         s_set_vgpr_msb 0x8280",
    );
}

#[test]
fn cluster_loads_become_global_loads_that_still_miss() {
    for (name, operands) in [
        ("load_b32", "v1, v[2:3], off offset:-8"),
        ("load_b64", "v[0:1], v2, s[4:5] scale_offset"),
        ("load_b128", "v[4:7], v2, s[4:5] th:TH_LOAD_NT"),
        ("load_async_to_lds_b8", "v1, v[2:3], off"),
        ("load_async_to_lds_b32", "v1, v2, s[4:5] offset:4"),
        ("load_async_to_lds_b64", "v1, v[2:3], off"),
        ("load_async_to_lds_b128", "v1, v2, s[4:5]"),
    ] {
        case(&format!("cluster_{name} {operands}"))
            .becomes(&format!("global_{name} {operands} scope:SCOPE_SE"));
    }
    case("cluster_load_b32 v1, v2, s[4:5] scope:SCOPE_SYS")
        .becomes("global_load_b32 v1, v2, s[4:5] scope:SCOPE_SYS");
}

const LOAD: &str = "tensor_load_to_lds s[0:3], s[4:11]";
const CLEAR: &str = "s_pack_hh_b32_b16 s4, 0, s4 \n s_wait_alu depctr_sa_sdst(0)";

#[test]
fn a_mask_that_only_tensor_loads_read_stays_cleared() {
    let edit = "s_or_b32 s4, s4, s20 \n s_bitset1_b32 s4, 18 \n s_cmp_eq_u32 s1, 0";
    case(&format!("{LOAD} \n {edit} \n {LOAD}"))
        .becomes(&format!("{CLEAR} \n {LOAD} \n {edit} \n {CLEAR} \n {LOAD}"));
}

#[test]
fn a_run_of_loads_shares_one_clear() {
    let run = format!("{LOAD} \n s_add_co_u32 s2, s2, 64 \n {LOAD}");
    case(&run).becomes(&format!("{CLEAR} \n {run}"));
    let select = "s_cselect_b32 s4, s4, s20";
    case(&format!("{LOAD} \n {select} \n {LOAD}"))
        .becomes(&format!("{CLEAR} \n {LOAD} \n {select} \n {CLEAR} \n {LOAD}"));
    let bypass = "s_cbranch_scc1 second";
    case(&format!("{bypass} \n {LOAD} \n second: {LOAD}"))
        .becomes(&format!("{bypass} \n {CLEAR} \n {LOAD} \n second: {CLEAR} \n {LOAD}"));
}

/// Left cleared, the first mask would turn into 3 where the original code has 0.
#[test]
fn a_mask_that_is_later_inverted_is_restored() {
    let listing = case(&format!("s_mov_b32 s4, 3 \n {LOAD} \n s_xor_b32 s4, s4, 3 \n {LOAD}")).listing();
    assert!(listing.contains(&"s_mov_b32 s4, s12".into()), "{listing:#?}");
}

#[test]
fn a_mask_that_is_read_again_is_restored() {
    for reader in [
        "v_mov_b32 v0, s4",
        "s_and_b32 s4, s4, 1 \n s_cselect_b32 s5, 1, 0",
        "tensor_store_from_lds s[0:3], s[4:11]",
    ] {
        case(&format!("{LOAD} \n {reader}")).becomes(&format!(
            "s_mov_b32 s12, s4 \n {CLEAR} \n {LOAD} \n s_mov_b32 s4, s12 \n s_wait_alu depctr_sa_sdst(0) \n {reader}"
        ));
    }
}

#[test]
fn a_mask_known_to_be_zero_on_every_path_needs_nothing() {
    case(&format!("s_and_b32 s4, s20, 0xffff0000 \n s_or_b32 s4, s4, 0x20000 \n {LOAD}")).is_unchanged();
    case(&format!("s_lshl_b32 s4, s20, 16 \n {LOAD}")).is_unchanged();
    let one_path = "s_cbranch_scc1 1 \n s_mov_b32 s4, 0";
    case(&format!("{one_path} \n {LOAD}")).becomes(&format!("{one_path} \n {CLEAR} \n {LOAD}"));
    case(&format!("s_mov_b32 s4, 0 \n again: {LOAD} \n s_mov_b32 s4, 3 \n s_cbranch_scc1 again")).becomes(
        &format!("s_mov_b32 s4, 0 \n again: {CLEAR} \n {LOAD} \n s_mov_b32 s4, 3 \n s_cbranch_scc1 again"),
    );
}

#[test]
fn a_descriptor_whose_mask_cannot_be_cleared_is_refused() {
    case(".long 0xD0710001, 0x7C000000, 0x7C7C7C00").is_refused("not eight ordinary SGPRs");
    case("tensor_load_to_lds s[4:7], s[4:11]").is_refused("another descriptor group");
}

#[test]
fn the_mask_and_the_rest_of_its_group_must_be_ordinary_sgprs() {
    let load = |group: u32| case(&format!(".long 0xD0710001, 0x7C000000, {}", 0x7C7C_0000 | group << 8));
    load(98).check(|_, report| assert_eq!(report.patches.to_string(), "tensor-multicast=1"));
    for group in [99, 100, 128 + 8] {
        load(group).is_refused("not eight ordinary SGPRs");
    }
}

#[test]
fn a_load_with_another_descriptor_clears_its_own_mask() {
    let (other, clear_other) = ("tensor_load_to_lds s[0:3], s[12:19]", CLEAR.replace("s4", "s12"));
    case(&format!("{LOAD} \n {other}")).becomes(&format!("{CLEAR} \n {LOAD} \n {clear_other} \n {other}"));
}

#[test]
fn a_result_may_end_at_the_last_vgpr_but_not_beyond() {
    let in_last_bank = |site| case(&format!("s_set_vgpr_msb 0xc0 \n {site} offset1:1"));
    in_last_bank("ds_load_2addr_b64 v[252:255], v1").is_equivalent();
    for site in
        ["ds_load_2addr_b64 v[254:257], v1", "ds_storexchg_2addr_rtn_b64 v[254:257], v1, v[2:3], v[4:5]"]
    {
        in_last_bank(site).is_refused("runs past the last VGPR");
    }
}

#[test]
fn only_two_values_for_one_address_draw_a_warning_and_only_one() {
    case("ds_store_2addr_b32 v1, v2, v3 offset1:1 \n ds_store_2addr_b32 v1, v2, v2 \n ds_load_2addr_b32 v[2:3], v1")
        .is_quiet();
    // The rule runs once for each possibility.
    case("s_cbranch_scc1 1 \n s_set_vgpr_msb 0x10 \n ds_store_2addr_b32 v1, v2, v3")
        .check(|_, report| assert_eq!(report.warnings.iter().map(|w| w.count).collect::<Vec<_>>(), [1]));
}

#[test]
fn an_exchange_keeps_its_order_if_its_operands_only_adjoin() {
    case("ds_storexchg_2addr_rtn_b32 v[2:3], v1, v4, v1 offset1:1").becomes(
        "ds_storexchg_rtn_b32 v2, v1, v4 \n ds_storexchg_rtn_b32 v3, v1, v1 offset:4 \n s_wait_dscnt 0",
    );
}

#[test]
fn a_plain_ds_operation_does_not_stand_in_for_the_drain() {
    let next = "ds_load_b32 v8, v9 \n v_nop";
    case(&format!("ds_load_2addr_b32 v[0:1], v9 offset1:1 \n {next}"))
        .becomes(&format!("ds_load_b32 v0, v9 \n ds_load_b32 v1, v9 offset:4 \n s_wait_dscnt 0 \n {next}"));
}
