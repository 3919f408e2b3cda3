use hotswap_support::Kernel;

use crate::output::{Output, SITE, kernel};

const REST: &str = "
    .type f,@function
    .globl f
    .protected f
    f: v_mov_b32 v0, 7
    s_set_pc_i64 s[30:31]
    .size f, .-f
    .data
    .p2align 3
    counter: .quad 5
    table: .quad f";

/// The kernel grows, so `f` and the builders move.
fn moved() -> Output {
    let body = format!(
        "{SITE}
        s_get_pc_i64 s[4:5]
        s_add_nc_u64 s[4:5], s[4:5], counter@rel64+4
        s_load_b32 s6, s[4:5], 0
        s_get_pc_i64 s[8:9]
        s_add_nc_u64 s[8:9], s[8:9], f@rel64+4
        s_swap_pc_i64 s[30:31], s[8:9]"
    );
    Output::of_object(kernel(&body), REST)
}

#[test]
fn stale_addresses() {
    let good = moved();
    let shifted =
        |text| good.with_changed(text, |add| add.with_literal(add.literal().unwrap().wrapping_add(4)));
    shifted("s_add_nc_u64 s[4:5]").is_caught("it builds the address");
    shifted("s_add_nc_u64 s[8:9]").is_caught("the original has `v_mov_b32");
    for table in [".symtab", ".dynsym", ".rela.dyn"] {
        good.with_stale(table).is_caught("the original has `v_mov_b32");
    }
}

#[test]
fn changed_data_descriptors_and_metadata() {
    let good = moved();
    good.with_bytes(good.symbol("counter"), &[6]).is_caught("data differs");
    for size in [0, 4] {
        good.with_bytes(good.symbol("k.kd") + size, &[64]).is_caught("the descriptor differs");
    }
    good.with_bytes(good.symbol("k.kd") + 48, &[0]).is_caught("fewer VGPRs");
    let key = b".group_segment_fixed_size";
    let value = good.bytes.windows(key.len()).position(|bytes| bytes == key).unwrap() + key.len();
    good.with_bytes(value, &[64]).is_caught("the metadata differs");
}

#[test]
fn an_allocation_that_was_not_grown() {
    let stores: String =
        (0..4).map(|i| format!("global_store_b128 v0, v[{}:{}], s[0:1]\n", 4 * i, 4 * i + 3)).collect();
    let good =
        Output::of_object(Kernel { vgprs: 16, ..kernel(&format!("ds_store_addtid_b32 v5\n{stores}")) }, "");
    good.with_bytes(good.symbol("k.kd") + 48, &[0])
        .is_caught("needs 17 VGPRs, but the descriptor allocates 16");
    good.with_stale(".note").is_caught("needs 17 VGPRs, but the metadata declares 16");
}
