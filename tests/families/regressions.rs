//! Rare combinations in which an analysis can lose track of an address or of a result in flight.

use hotswap_interpreter::{Launch, assert_equivalent, buffer};
use hotswap_support::{Kernel, assemble, compile};

use crate::harness::case;
use crate::semantics::either_banks;

/// Runs the kernel `k` of `input` before and after the rewrite.
#[track_caller]
fn runs_alike(input: &[u8]) {
    case("").check_object(input, |output, _| {
        assert!(output != input, "nothing was rewritten");
        for selector in 0..2 {
            assert_equivalent(
                input,
                output,
                &Launch::default().kernel("k").arguments(&[buffer(0), selector]),
            );
        }
    });
}

/// `body` calls `f` and `g`, which grow and move, and may use the assembly in `rest`.
#[track_caller]
fn calls_alike(body: &str, rest: &str) {
    let kernel = Kernel::new(format!("begin \n site \n {body} \n finish"));
    let rest = format!("function f \n visit 1 \n return \n function g \n visit 2 \n return \n {rest}");
    runs_alike(&assemble(&format!(
        "{}{}",
        include_str!("../pitfalls/macros.s"),
        Kernel::source(&[kernel], &rest)
    )));
}

#[track_caller]
fn compiles_alike(source: &str, flags: &[&str]) {
    let source = format!("{}{source}", include_str!("../pitfalls/kernels/common.h"));
    for level in ["-O0", "-O2"] {
        println!("{level}");
        runs_alike(&compile(
            "input.cpp",
            &source,
            &[&[level, "-fno-rtti", "-fno-exceptions"], flags].concat(),
        ));
    }
}

const CALL_FIRST_LANE: &str =
    "v_readfirstlane_b32 s8, v6 \n v_readfirstlane_b32 s9, v7 \n s_swap_pc_i64 s[30:31], s[8:9]";

#[test]
fn a_function_pointer_survives_in_the_lanes_that_a_write_skips() {
    let choose = "address s[8:9], f \n v_mov_b64 v[6:7], s[8:9] \n s_mov_b32 exec_lo, -2
                  address s[8:9], g \n v_mov_b64 v[6:7], s[8:9] \n s_mov_b32 exec_lo, -1";
    calls_alike(&format!("{choose} \n {CALL_FIRST_LANE}"), "");
}

#[test]
fn a_function_pointer_may_be_picked_by_an_index_in_m0() {
    // Nothing but the comparison shows what was picked.
    let body = "address s[8:9], f \n v_mov_b32 v12, s8 \n s_mov_b32 m0, 2 \n v_movrels_b32 v6, v10
                choose pointer \n v_cmp_eq_u32 vcc_lo, s8, v6 \n v_cndmask_b32 v3, 0, 1, vcc_lo";
    calls_alike(body, ".data \n pointer: .quad f, f");
}

/// A pointer to a member is either a function's address or an offset into the vtable.
#[test]
fn a_function_pointer_may_also_go_into_an_address_of_data() {
    let body = "address s[20:21], f \n s_bitcmp1_b32 s20, 0 \n s_cbranch_scc0 1f
                s_add_nc_u64 s[20:21], s[20:21], s[4:5] \n s_load_b64 s[20:21], s[20:21], 0 \n s_wait_kmcnt 0
                1: call go";
    calls_alike(body, "function go \n s_set_pc_i64 s[20:21]");
}

#[test]
fn a_table_of_distances_is_noticed_though_another_function_makes_the_sum() {
    let rest = "function sum \n s_load_b32 s20, s[8:9], s6 offset:0 scale_offset \n s_wait_kmcnt 0
                s_ashr_i32 s21, s20, 31 \n s_add_nc_u64 s[20:21], s[20:21], s[8:9] \n return
                .rodata \n table: .long f - table, g - table";
    let body = "address s[8:9], table \n address s[10:11], sum \n s_swap_pc_i64 s[30:31], s[10:11]
                s_swap_pc_i64 s[30:31], s[20:21]";
    calls_alike(body, rest);
}

#[test]
fn relative_vtables() {
    compiles_alike(
        include_str!("../pitfalls/kernels/virtual.cpp"),
        &["-fexperimental-relative-c++-abi-vtables"],
    );
}

#[test]
fn function_pointers_chosen_by_divergent_code() {
    let source = "
        NOINLINE static unsigned f(unsigned x) { return site(x + 1); }
        NOINLINE static unsigned g(unsigned x) { return site(x * 3); }
        NOINLINE static unsigned h(unsigned x) { return site(x ^ 9); }
        KERNEL k(global_uint *out) {
            unsigned lane = site(__builtin_amdgcn_workitem_id_x());
            auto chosen = f;
            if (lane % 3 == 1) { chosen = g; out[lane + 32] = 1; }
            if (lane % 5 == 1) { chosen = h; out[lane + 64] = 1; }
            out[lane] = chosen(lane);
        }";
    compiles_alike(source, &[]);
}

#[test]
fn pointers_to_members() {
    let source = "
        struct S {
            NOINLINE unsigned f(unsigned x) { return site(x + 1); }
            NOINLINE unsigned g(unsigned x) { return site(x * 3); }
            virtual unsigned h(unsigned x) { return site(x ^ 9); }
        };
        KERNEL k(global_uint *out, unsigned long selector) {
            unsigned lane = site(__builtin_amdgcn_workitem_id_x());
            S s;
            out[lane] = (s.*(selector ? &S::f : lane % 2 ? &S::g : &S::h))(lane);
        }";
    compiles_alike(source, &[]);
}

#[test]
fn a_dead_sgpr_that_a_message_has_yet_to_fill_is_not_idle() {
    let all_named: String =
        (0..54).map(|pair| 2 * pair).map(|n| format!("s_mov_b64 s[{n}:{}], 0 \n", n + 1)).collect();
    let body = format!(
        "{} s_sendmsg_rtn_b64 s[0:1], sendmsg(MSG_RTN_GET_REALTIME) \n tensor_load_to_lds s[16:19], s[20:27]
         s_wait_kmcnt 0 \n s_cmp_eq_u32 s0, s20",
        all_named.replace("s[106:107]", "vcc").replace("s_mov_b64 s[20:21], 0", "s_mov_b64 s[20:21], -1")
    );
    let listing = case(&body).listing();
    let saves = |line: &&String| line.starts_with("s_mov_b32") && line.ends_with(", s20");
    assert_eq!(listing.iter().find(saves).unwrap(), "s_mov_b32 s2, s20");
}

#[test]
fn a_test_of_the_banks_waits_for_the_scc_of_a_barrier() {
    let body = format!(
        "{} \n s_barrier_signal_isfirst -1 \n ds_store_2addr_b32 v1, v2, v3 offset1:1 \n s_barrier_wait -1
         s_cselect_b32 s3, 1, 0",
        either_banks(0, 0x10)
    );
    let listing = case(&body).listing();
    let position = |start| listing.iter().position(|line| line.starts_with(start)).unwrap();
    let between = &listing[position("s_barrier_signal_isfirst")..position("s_cselect_b32")];
    assert!(between.iter().any(|line| line.starts_with("s_wait_kmcnt")), "{between:?}");
}

#[test]
fn function_pointers_pass_through_a_dual_select() {
    let body =
        "address s[8:9], f \n address s[10:11], g \n v_mov_b64 v[6:7], s[8:9] \n v_mov_b64 v[8:9], s[10:11]
                v_cmp_gt_u32 vcc_lo, 7, v0 \n v_dual_cndmask_b32 v6, v6, v8 :: v_dual_cndmask_b32 v7, v7, v9
                choose pointers \n v_cmp_eq_u64 vcc_lo, s[8:9], v[6:7] \n v_cndmask_b32 v3, 0, 1, vcc_lo";
    calls_alike(body, ".data \n pointers: .quad f, g");
}

#[test]
fn a_scalar_result_is_not_left_to_one_of_several_variants() {
    // With no pair free, the copy of the base takes parked SGPRs, and parking depends on the banks.
    let evens: String = (0..53).map(|pair| format!("s_cmp_eq_u32 s{}, 0 \n", 2 * pair)).collect();
    let site = "v_cmp_eq_u64 s1, src_flat_scratch_base_lo, v[0:1]";
    case(&format!("{} \n {site} \n {evens} s_cmp_eq_u32 vcc_lo, s1", either_banks(0, 0x44)))
        .is_refused("would overwrite its scalar result");
}
