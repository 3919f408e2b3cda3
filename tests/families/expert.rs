//! The waits within a sequence under expert scheduling.

use crate::harness::case;
use crate::semantics::{EXPERT, between, uses};

const RESULTS: &str = "s_wait_alu depctr_va_vdst(0)";
const SOURCES: &str = "s_wait_alu depctr_vm_vsrc(0)";

fn address(v: &str) -> String {
    format!(
        "v_mbcnt_lo_u32_b32 {v}, -1, 0 \n v_lshl_add_u32 {v}, {v}, 2, m0
         v_bitop3_b32 {v}, {v}, m0, 0xfff00000 bitop3:0x78"
    )
}

#[test]
fn scratch_is_waited_for_before_and_after_a_memory_access_reads_it() {
    let expected = format!("{SOURCES} \n {} \n {RESULTS} \n ds_store_b32 v0, v1 \n {SOURCES}", address("v0"));
    between(EXPERT, &uses(1..2), 16, ["ds_store_addtid_b32 v1", &expected]);
}

#[test]
fn an_address_in_the_sites_own_result_needs_only_the_valu_to_finish() {
    let expected =
        format!("s_wait_dscnt 0 \n s_wait_xcnt 0 \n {} \n {RESULTS} \n ds_load_b32 v1, v1", address("v1"));
    between(EXPERT, &uses(1..2), 16, ["ds_load_addtid_b32 v1", &expected]);
}

#[test]
fn a_sequence_that_ends_in_the_valu_waits_for_it() {
    let conversion =
        |scale, select| format!("v_cvt_scale_pk8_f16_fp4 v[4:7], v2, {scale} scale_sel:{select}");
    let expected =
        format!("{SOURCES} \n v_perm_b32 v0, v3, v3, 0x03010200 \n {} \n {RESULTS}", conversion("v0", 0));
    between(&format!("{EXPERT} \n s_mov_b32 exec_lo, -1"), "", 16, [&conversion("v3", 4), &expected]);
}

#[test]
fn wmmas_in_place_of_a_wmma_add_no_wait() {
    // The upper half needs a bank switch.
    let wide = case(&format!("{EXPERT} \n v_wmma_f32_32x16x128_f4 v[248:263], v[16:31], v[32:39], 0"));
    wide.is_equivalent();
    assert!(!wide.listing().iter().any(|line| line.starts_with("s_wait_alu")), "{:#?}", wide.listing());
}
