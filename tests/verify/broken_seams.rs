//! Sites that share a bank switch or a restore, and must not.

use hotswap_tool::isa::field::sop;
use hotswap_tool::isa::{Sreg, Vgpr, asm, padding};

use crate::output::{Output, kernel};

const CROSSING: &str = "ds_load_2addr_b64 v[254:257], v2 offset1:1";
const BACK: &str = "s_set_vgpr_msb 0x4000";
const NOT_PUT_BACK: &str = "banks or float modes are not put back";
const LOAD: &str = "tensor_load_to_lds s[0:3], s[4:11]";
const READER: &str = "v_mov_b32 v1, s4\nds_store_b32 v0, v1";

#[test]
fn a_shared_switch_with_the_wrong_banks() {
    let good = Output::of(&format!("{CROSSING}\ns_set_vgpr_msb 0x41\nv_mov_b32 v1, v2\nds_store_b32 v1, v1"));
    let with = |banks| good.with_field("s_set_vgpr_msb 0x4041", sop::SIMM16, banks);
    with(0x0041).is_caught("does not name the previous banks");
    with(0x4001).is_caught(NOT_PUT_BACK);
    good.without("s_set_vgpr_msb 0x4041").is_caught(NOT_PUT_BACK);

    let good = Output::of(&format!("{CROSSING}\nds_load_2addr_b64 v[254:257], v255 offset1:1"));
    good.with_field(BACK, sop::SIMM16, 0).is_caught("does not name the previous banks");
}

#[test]
fn a_switch_shared_across_a_vgpr_user_or_a_label() {
    let merged = |before: &str, gap: &str| {
        Output::of(&format!("{before}\n{CROSSING}\n{gap}\ns_set_vgpr_msb 0x41\nds_store_b32 v1, v1"))
            .without(BACK)
            .with_field("s_set_vgpr_msb 0x41", sop::SIMM16, 0x4041)
    };
    merged("", "v_mov_b32 v1, v2").is_caught(NOT_PUT_BACK);
    merged("", "s_getreg_b32 s2, hwreg(1)").is_caught(NOT_PUT_BACK);
    merged("", "s_cbranch_scc1 0").is_caught(NOT_PUT_BACK);
    merged("s_cbranch_scc1 join", "join:").is_caught("the original has `s_set_vgpr_msb 0x41`");
}

#[test]
fn a_switch_of_the_original_that_serves_a_site_too_early() {
    let site = "ds_load_2addr_b64 v[254:257], v255 offset1:1";
    let good = Output::of(&format!("s_set_vgpr_msb 0x01\ns_mov_b32 s2, s3\n{site}"));
    good.without("s_wait_xcnt").is_caught("the original has `s_set_vgpr_msb 1`");
    good.with_field("s_set_vgpr_msb 0x41", sop::SIMM16, 0x141)
        .is_caught("the original has `s_set_vgpr_msb 1`");
    good.with_field("s_set_vgpr_msb 0x41", sop::SIMM16, 0x81).is_caught("ds-2addr");

    let user = asm::v_mov_b32(Vgpr(1), Vgpr(2)).inst;
    let original = kernel(&format!("s_set_vgpr_msb 0x01\n{user}\n{site}\nds_store_b32 v1, v1")).assemble();
    Output { original, ..good.with_changed("s_mov_b32", |_| user) }.is_caught(NOT_PUT_BACK);
}

#[test]
fn a_wait_for_xcnt_dropped_behind_an_access() {
    let good = Output::of(&format!("{CROSSING}\nglobal_store_b32 v8, v9, s[0:1]\n{CROSSING}"));
    let second_wait = good.find("global_store_b32").0 + 12 + 8;
    good.with_words(second_wait, &[padding::NOP]).is_caught("a replayed access sees the new banks");
}

/// The output for a run of two loads, with `gap` put between them in it and in its original.
fn run_across(gap: &str, word: u32) -> Output {
    let body = |gap| format!("{LOAD}\n{gap}\n{LOAD}\n{READER}");
    let good = Output::of(&body("s_sleep 1"));
    Output { original: kernel(&body(gap)).assemble(), ..good.with_words(good.find("s_sleep").0, &[word]) }
}

#[test]
fn a_restore_shared_across_a_user_of_the_mask_or_its_copy() {
    let (mask, copy, other) = (Sreg(4), Sreg(12), Sreg(20));
    let across =
        |encoded: hotswap_tool::isa::Encoded| run_across(&encoded.inst.to_string(), encoded.inst.words()[0]);
    assert_eq!(across(asm::s_mov_b32(other, 1)).findings(), []);
    for gap in [asm::v_mov_b32(Vgpr(2), mask), asm::s_mov_b32(copy, 1), asm::s_and_b32(mask, mask, other)] {
        across(gap).is_caught("s4 is overwritten");
    }
    run_across("s_cbranch_scc1 0", 0xbfa2_0000).is_caught("s4 is overwritten");
}

#[test]
fn a_run_that_is_entered_half_way_or_not_restored() {
    let good = Output::of(&format!("s_sleep 1\n{LOAD}\n{LOAD}\n{READER}"));
    good.without("s_mov_b32 s4").is_caught("s4 is overwritten");
    good.without("s_mov_b32 s12").is_caught("s4 is overwritten");
    good.with_field("s_mov_b32 s4", sop::SSRC0, 13).is_caught("s4 is overwritten");

    // The branch skips the save, the clear, its wait and the first load.
    let original = kernel(&format!("s_cbranch_scc1 second\n{LOAD}\nsecond: {LOAD}\n{READER}")).assemble();
    Output { original, ..good.with_words(good.find("s_sleep").0, &[0xbfa2_0006]) }.is_caught("is left");
}

#[test]
fn a_load_behind_the_restore_of_a_run() {
    let good = Output::of(&format!("{LOAD}\n{LOAD}\n{READER}\n{LOAD}"));
    let clear = good.find("ds_store_b32").0 + 8;
    good.with_words(clear, &[padding::NOP]).is_caught("is left");
}
