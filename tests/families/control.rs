//! The families of control flow and wave state.

use hotswap_tool::Family;
use hotswap_tool::address::Addr;
use object::{Object, ObjectSymbol};

use crate::harness::case;

const LOADS: &str = "global_load_b32 v1, v0, s[0:1] \n global_load_b32 v2, v0, s[0:1]";
const SET_MODE: &str = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1";

#[test]
fn a_clause_becomes_a_nop() {
    case(&format!("s_clause 1 \n {LOADS}")).becomes(&format!("s_nop 0 \n {LOADS}"));
}

#[test]
fn with_the_family_off_only_clauses_around_edits_go() {
    let split = "ds_load_b32 v0, v2 \n ds_load_b32 v1, v2 offset:4 \n s_wait_dscnt 0";
    let both = case(&format!(
        "s_clause 1 \n {LOADS} \n ds_load_2addr_b32 v[0:1], v2 offset1:1
         s_clause 1 \n ds_load_b32 v3, v2 \n ds_load_2addr_b32 v[0:1], v2 offset1:1"
    ))
    .disable("clause");
    both.becomes(&format!("s_clause 1 \n {LOADS} \n {split} \n s_nop 0 \n ds_load_b32 v3, v2 \n {split}"));
    both.check(|_, report| {
        assert_eq!((report.left.get(Family::Clause), report.patches.get(Family::Clause)), (1, 1))
    });
}

#[test]
fn a_mode_write_gets_the_nops_it_lacks() {
    let spaced = format!("v_nop \n v_nop \n {SET_MODE}");
    case(SET_MODE).becomes(&spaced);
    case(&format!("v_nop \n {SET_MODE}")).becomes(&spaced);
    case(&spaced).is_unchanged();
    case(&format!("v_nop \n s_nop 0 \n {SET_MODE}")).becomes(&format!("v_nop \n s_nop 0 \n {spaced}"));
    case("s_setreg_b32 hwreg(HW_REG_WAVE_MODE), s4")
        .becomes("v_nop \n v_nop \n s_setreg_b32 hwreg(HW_REG_WAVE_MODE), s4");
    case("s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2 \n s_denorm_mode 15").is_unchanged();
}

#[test]
fn nops_that_a_branch_bypasses_do_not_count() {
    let skipped = "s_cbranch_scc1 write \n v_nop \n v_nop \n write:";
    case(&format!("{skipped} {SET_MODE}")).becomes(&format!("{skipped} v_nop \n v_nop \n {SET_MODE}"));
}

#[test]
fn the_salu_reads_the_flat_scratch_base_through_its_low_selector() {
    case("s_add_nc_u64 s[0:1], s[2:3], src_flat_scratch_base_lo").is_unchanged();
    // `s_mov_b64 s[0:1], src_flat_scratch_base_hi`
    case(".long 0xBE8001E7").becomes("s_mov_b64 s[0:1], src_flat_scratch_base_lo");
}

#[test]
fn the_valu_reads_a_copy_of_the_flat_scratch_base() {
    case("s_mov_b32 s1, 0 \n v_add_nc_u64 v[0:1], src_flat_scratch_base_lo, v[0:1]").becomes(
        "s_mov_b32 s1, 0
         s_wait_alu depctr_sa_sdst(0) depctr_va_sdst(0)
         s_mov_b64 s[2:3], src_flat_scratch_base_lo
         v_add_nc_u64 v[0:1], s[2:3], v[0:1]",
    );
}

#[test]
fn what_only_looks_like_the_flat_scratch_base_is_left() {
    case(
        "v_mul_u64 v[10:11], 0xe7, v[0:1]
         v_add_nc_u64 v[0:1], v[2:3], v[230:231]
         v_mov_b32 v0, src_flat_scratch_base_hi
         s_mov_b32 s0, src_flat_scratch_base_hi",
    )
    .is_unchanged();
}

#[test]
fn add_pc_becomes_a_branch() {
    let fill = "s_code_end";
    case("s_add_pc_i64 4 \n s_nop 1").becomes("s_branch 1 \n s_nop 1");
    case("s_nop 1 \n .long 0xBE804BFF, -12").becomes(&format!("s_nop 1 \n s_branch -2 \n {fill}"));
    case(".long 0xBE804BFE, 4, 0 \n s_nop 1").becomes(&format!("s_branch 3 \n {fill} \n {fill} \n s_nop 1"));
    case("s_add_pc_i64 s[4:5]").is_refused("distance is in registers");
}

#[test]
fn add_pc_that_is_kept_follows_its_target() {
    case(&format!(".long 0xBE804BFE, 8, 0 \n {SET_MODE}"))
        .disable("add-pc")
        .becomes(&format!(".long 0xBE804BFE, 16, 0 \n v_nop \n v_nop \n {SET_MODE}"));
    case(&format!("v_mov_b32 v0, 0 \n {SET_MODE} \n .long 0xBE804BFE, -24, -1"))
        .disable("add-pc")
        .becomes(&format!("v_mov_b32 v0, 0 \n v_nop \n v_nop \n {SET_MODE} \n .long 0xBE804BFE, -32, -1"));
}

#[test]
fn only_the_cluster_barrier_loses_its_unread_result() {
    let isfirst_cluster = ".long 0xBE804FC3";
    case("s_barrier_signal_isfirst -1 \n s_barrier_wait -1 \n s_cselect_b32 s0, 1, 0").is_unchanged();
    case(&format!("{isfirst_cluster} \n s_barrier_wait -3"))
        .becomes("s_barrier_signal -3 \n s_barrier_wait -3");
    let read = "s_barrier_wait -3 \n s_cselect_b32 s0, 1, 0";
    case(&format!("{isfirst_cluster} \n {read}")).is_refused("SCC may be read");
    case(&format!("{isfirst_cluster} \n s_cmp_eq_u32 0, 1 \n {read}")).is_refused("SCC may be read");
}

#[test]
fn the_state_of_a_fixed_barrier_draws_a_warning() {
    let query = case("s_get_barrier_state s0, -1");
    query.warns("s_get_barrier_state");
    query.is_unchanged();
    for quiet in
        [case("s_get_barrier_state s0, m0 \n s_get_barrier_state s0, 0"), query.disable("barrier-state")]
    {
        quiet.check(|_, report| assert_eq!(report.warnings, []));
    }
}

#[test]
fn an_endless_sleep_is_bounded() {
    case("s_monitor_sleep 0x8000").becomes("s_monitor_sleep 127");
    case("s_monitor_sleep 5 \n s_sleep 0x8000").is_unchanged();
}

#[test]
fn a_halt_is_kept_unless_asked_and_warned_of_beside_a_scaled_wmma() {
    case("s_sethalt 1").enable("sethalt").becomes("s_nop 0");
    case("s_sethalt 1").check(|_, report| assert!(report.warnings.is_empty() && report.patches.is_empty()));
    let wmma = "v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], v[0:7], 0, 0";
    case(&format!("s_sethalt 1 \n {wmma}")).warns("s_sethalt");
    case(wmma).check(|_, report| assert_eq!(report.warnings, []));
}

#[test]
fn the_entry_prologue_is_added_on_request_and_never_doubled() {
    let prologue = "s_mov_b64 s[64:65], 0 \n v_nop \n global_prefetch_b8 v0, s[64:65] scope:SCOPE_SE";
    case(LOADS).is_unchanged();
    case(SET_MODE)
        .enable("entry-prologue")
        .becomes(&format!("{prologue} \n s_wait_xcnt 0 \n v_nop \n v_nop \n {SET_MODE}"));
    for existing in ["global_wb \n v_nop", "global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE \n v_nop", prologue]
    {
        case(&format!("{existing} \n {LOADS}")).enable("entry-prologue").is_unchanged();
    }
    case("global_prefetch_b8 v[0:1], off scope:SCOPE_SE \n v_nop").warns("wild address");
}

#[test]
fn a_kernel_may_start_like_the_entry_prologue() {
    let prologue = "s_mov_b64 s[64:65], 0 \n v_nop \n global_prefetch_b8 v0, s[64:65] scope:SCOPE_SE";
    for body in ["v_nop \n v_mov_b32 v1, 0", "v_nop \n v_nop \n v_mov_b32 v1, 0"] {
        case(body).enable("entry-prologue").becomes(&format!("{prologue} \n s_wait_xcnt 0 \n {body}"));
    }
}

#[test]
fn the_entry_prologue_does_not_clobber_a_loop() {
    case("top: s_add_co_u32 s64, s64, 1 \n s_cbranch_scc1 top")
        .enable("entry-prologue")
        .is_refused("s[64:65] is in use");
}

#[test]
fn what_is_read_after_another_barriers_wait_is_not_the_cluster_barriers_result() {
    let other = "s_barrier_signal_isfirst -1 \n s_barrier_wait -1 \n s_cselect_b32 s0, 1, 0";
    case(&format!("{other} \n s_barrier_signal_isfirst -3 \n s_barrier_wait -3"))
        .becomes(&format!("{other} \n s_barrier_signal -3 \n s_barrier_wait -3"));
}

#[test]
fn a_warning_counts_its_sites_and_points_at_the_first() {
    let wmma = "v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], v[0:7], 0, 0";
    for site in ["s_sethalt 1", "s_get_barrier_state s0, -1"] {
        case(&format!("{wmma} \n first: {site} \n {site}")).check(|output, report| {
            let first = object::File::parse(output).unwrap().symbol_by_name("first").unwrap().address();
            let [warning] = &report.warnings[..] else { panic!("{:?}", report.warnings) };
            assert_eq!((warning.address, warning.count), (Some(Addr(first)), 2));
        });
    }
}

#[test]
fn a_sound_entry_prologue_draws_no_warning() {
    case("global_wb \n v_nop").is_quiet();
    case("global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE \n v_nop").is_quiet();
}

#[test]
fn a_prologue_behind_other_vector_work_does_not_count() {
    case("v_mov_b32 v1, 0 \n global_wb \n v_nop")
        .enable("entry-prologue")
        .check(|_, report| assert_eq!(report.patches.get(Family::EntryPrologue), 1));
}

#[test]
fn a_loop_may_start_with_a_mode_write() {
    let rest = format!("{SET_MODE} \n v_mov_b32 v0, 0 \n s_cbranch_scc1 top");
    case(&format!("top: {rest}")).becomes(&format!("top: v_nop \n v_nop \n {rest}"));
}
