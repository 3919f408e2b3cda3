use hotswap_tool::isa::field::{ds, scale, sop, vop3p, wmma};
use hotswap_tool::isa::{Vgpr, asm, op};

use crate::output::{Output, SITE};

const EXPERT: &str = "s_setreg_imm32_b32 hwreg(26, 0, 2), 2";
const K128: &str = "v_wmma_f32_16x16x128_fp8_bf8 v[0:7], v[16:31], v[32:47], v[8:15]";
const OTHER_WORK: &str = "does not have the original's addresses";

#[test]
fn a_split_with_a_wrong_offset_or_register() {
    let good = Output::of(SITE);
    good.with_field("ds_load_b32 v1", ds::OFFSET, 3).is_caught(OTHER_WORK);
    good.with_field("ds_load_b32 v1", ds::ADDR, 3).is_caught(OTHER_WORK);
    good.with_field("ds_load_b32 v1", ds::VDST, 4).is_caught("v1 does not get the original's result");
    good.without("ds_load_b32 v1").is_caught("ds-2addr");
    good.without("s_wait_dscnt").is_caught("ds-drain");
}

#[test]
fn halves_in_the_wrong_order() {
    let swapped = |good: Output, first, second| {
        let (first, second) = (good.find(first), good.find(second));
        good.with_words(first.0, second.1.words()).with_words(second.0, first.1.words())
    };
    let load = Output::of("ds_load_2addr_b32 v[2:3], v2 offset1:1");
    swapped(load, "ds_load_b32 v2", "ds_load_b32 v3").is_caught("before its load is waited for");
    let store = Output::of("ds_store_2addr_b32 v2, v3, v4 offset1:1");
    swapped(store, "ds_store_b32 v2, v3", "ds_store_b32 v2, v4").is_caught("comes before a store");
}

#[test]
fn a_wrong_or_unrestored_bank() {
    let good = Output::of("s_set_vgpr_msb 0x10\nds_store_2addr_b32 v2, v3, v4 offset1:1\nv_mov_b32 v0, v1");
    let switch = good.find("s_wait_xcnt").0 + 4;
    let restore = good.find("s_wait_dscnt").0 + 4;
    let msb = |banks: u32| asm::s_set_vgpr_msb(banks).inst;
    good.with_words(switch, msb(0x1010).words()).is_caught(OTHER_WORK);
    good.with_words(restore, msb(0x1400).words()).is_caught("banks or float modes are not put back");
    good.without("s_wait_xcnt").is_caught("a replayed access sees the new banks");
}

#[test]
fn a_variant_for_the_wrong_banks() {
    let good = Output::of(
        "s_cbranch_scc1 1\ns_set_vgpr_msb 0x10\nds_store_2addr_b32 v2, v3, v4 offset1:1\ns_cbranch_scc0 0",
    );
    good.with_field("s_cmp_eq_u32", sop::SSRC1, 129).is_caught("ds-2addr");
    good.without("s_cmp_lg_u32").is_caught("SCC is overwritten");
}

#[test]
fn a_live_register_as_scratch() {
    let good = Output::of("v_add_nc_u64 v[0:1], src_flat_scratch_base_lo, v[0:1]\ns_mov_b32 m0, s20");
    let moved = good.with_field("s_mov_b64", sop::SDST, 20);
    let broken = moved.with_changed("v_add_nc_u64", |add| add.with(add.operands().nth(1).unwrap().field, 20));
    broken.is_caught("s20 is overwritten while its value is still needed");
    moved.is_caught("v0 does not get the original's result");

    let good = Output::of("s_mov_b32 m0, 0\nds_store_addtid_b32 v5\nglobal_store_b32 v8, v9, s[0:1]");
    let with_scratch = |register| {
        let scratch = Vgpr(register);
        good.with_changed("v_mbcnt_lo", |_| asm::v_mbcnt_lo_u32_b32(scratch, -1, 0).inst)
            .with_changed("v_lshl_add", |_| {
                asm::v_lshl_add_u32(scratch, scratch, 2, hotswap_tool::isa::Sreg::M0).inst
            })
            .with_field("ds_store_b32", ds::ADDR, register.into())
    };
    assert_eq!(with_scratch(10).findings(), []);
    with_scratch(9).is_caught("v9 is overwritten while its value is still needed");
}

#[test]
fn a_raised_or_dropped_wait() {
    let good = Output::of(&format!("{SITE}\nv_mov_b32 v5, 0\ns_wait_dscnt 1\nv_mov_b32 v6, v0"));
    good.with_field("s_wait_dscnt 0x1", sop::SIMM16, 2).is_caught("the original has `s_wait_dscnt 0x1`");
    good.without("s_wait_dscnt 0x1").is_caught("the original has `s_wait_dscnt 0x1`");
    Output::of(&format!("{EXPERT}\nds_load_addtid_b32 v5"))
        .without("s_wait_alu depctr_va_vdst")
        .is_caught("needs a wait for the VALU result");
}

#[test]
fn a_dropped_or_changed_instruction() {
    let good = Output::of(&format!("{SITE}\nv_mov_b32 v5, v6\nglobal_store_b32 v8, v5, s[0:1]"));
    good.without("v_mov_b32").is_caught("the original has `v_mov_b32");
    good.with_changed("v_mov_b32", |_| asm::v_mov_b32(Vgpr(5), Vgpr(7)).inst)
        .is_caught("the original has `v_mov_b32");
}

#[test]
fn a_branch_that_is_off_by_one_instruction() {
    let good = Output::of(&format!(
        "s_cbranch_scc1 over\n{SITE}\nv_mov_b32 v5, 1\nover: v_add_nc_u32 v5, 1, v5\nglobal_store_b32 v8, v5, s[0:1]"
    ));
    let distance = u32::from(good.find("s_cbranch_scc1").1.simm16());
    for wrong in [distance - 1, distance + 1] {
        good.with_field("s_cbranch_scc1", sop::SIMM16, wrong).is_caught("the original has `v_add_nc_u32");
    }
    good.with_changed("s_cbranch_scc1", |branch| branch.with_op(op::S_CBRANCH_SCC0))
        .is_caught("s_cbranch_scc0");
}

#[test]
fn an_island_that_leads_astray() {
    let filler =
        ".rept 4000\nds_load_2addr_b32 v[0:1], v2 offset1:1\n.rept 5\nv_mov_b32 v3, v0\n.endr\n.endr";
    let good = Output::of(&format!("s_cbranch_scc1 far\n{filler}\nfar: global_store_b32 v8, v5, s[0:1]"));
    let island = good.find("s_branch").0 + 4;
    let word = u32::from_le_bytes(good.bytes[island..][..4].try_into().unwrap());
    good.with_words(island, &[word + 3]).is_caught("the original has `global_store_b32");
}

#[test]
fn a_multicast_mask_that_is_not_cleared_or_not_put_back() {
    let good = Output::of("tensor_load_to_lds s[0:3], s[4:11]\ns_add_co_u32 m0, s4, 1");
    good.without("s_pack_hh").is_caught("tensor-multicast");
    good.with_field("s_pack_hh", sop::SSRC1, 5).is_caught(OTHER_WORK);
    good.without("s_wait_alu").is_caught("needs a wait for the SGPR");
    good.without("s_mov_b32 s4").is_caught("s4 is overwritten");

    let load = "tensor_load_to_lds s[0:3], s[4:11]";
    let good = Output::of(&format!("{load}\n{load}\ns_or_b32 s4, s4, s20\n{load}"));
    let second_clear = good.find("s_or_b32").0 + 4;
    good.with_words(second_clear, asm::s_nop(0).inst.words()).is_caught("is left");
}

#[test]
fn a_matrix_product_with_other_operands() {
    let good = Output::of(K128);
    good.with_field("v_wmma", wmma::B_FORMAT_LOW, 3).is_caught(OTHER_WORK);
    good.with_field("v_wmma", vop3p::SRC0, 256 + 18).is_caught(OTHER_WORK);
    good.with_field("v_wmma", vop3p::SRC0.in_prefix(), 256).is_caught(OTHER_WORK);
    good.with_field("v_wmma", wmma::NEG_C, 1).is_caught("v0 does not get the original's result");
    Output::of("v_wmma_scale_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], v[48:63], v40, v41")
        .with_field("v_wmma_scale_f32_16x16x128_f8f6f4 v[8:15]", scale::A_ROW.in_prefix(), 0)
        .is_caught(OTHER_WORK);
}

#[test]
fn a_missing_hazard_slot_or_drain() {
    let reader = "v_mov_b32 v50, v0";
    Output::of(&format!("{K128}\n{reader}")).without("v_nop").is_caught("needs 1 more `v_nop`");
    Output::of(&format!("again: {reader}\n{K128}\ns_cbranch_scc1 again"))
        .without("v_nop")
        .is_caught("needs 1 more");
    Output::of(&format!("{EXPERT}\n{K128}\n{reader}"))
        .without("s_wait_alu depctr_va_vdst")
        .is_caught("wmma-drain");
    Output::of("s_setreg_imm32_b32 hwreg(1, 25, 1), 1").without("v_nop").is_caught("setreg-mode");
}

#[test]
fn a_conversion_that_spoils_a_live_register_or_never_ends() {
    let good = Output::of("v_cvt_pk_fp8_f32 v1.l, v2, v3 clamp\nglobal_store_b32 v8, v1, s[0:1]");
    good.with_field("v_bfe_u32", hotswap_tool::isa::field::vop3::VDST, 8).is_caught("cvt-e5m3");
    good.without("v_perm_b32").without("v_perm_b32").is_caught("cvt-e5m3");
}
