//! Where code goes when it grows, and how branches keep reaching.

use hotswap_support::{Kernel, Trigger};
use hotswap_tool::{Families, Family, Placement};

use crate::harness::{Case, kernel, kernels, named, symbol};
use crate::registers::{NEEDS_A_VGPR, NEEDS_AN_SGPR};

/// How far a branch reaches, forwards and backwards, from the instruction after it.
const REACH: (u32, u32) = (131_068, 131_072);

/// By how many bytes `site` grows.
fn growth() -> u32 {
    let case = kernel("site\nfinish", "");
    let report = case.rewrite().unwrap().report;
    (report.code_bytes_after - report.code_bytes_before) as u32
}

#[test]
fn edits_that_keep_their_size_move_nothing() {
    let case = kernel("s_clause 0\ns_load_b32 s7, s[0:1], 8\ns_wait_kmcnt 0\nfinish", "");
    let rewritten = case.rewritten();
    assert_eq!((rewritten.placement("k").0, rewritten.shift("k")), (Placement::InPlace, 0));
}

#[test]
fn a_site_far_from_any_free_space_costs_no_jump() {
    let body = "s_mov_b32 s7, 3\n1: visit 1\ns_sub_co_u32 s7, s7, 1\ns_cmp_eq_u32 s7, 0\ns_cbranch_scc0 1b\nfiller 160000\nfinish";
    assert_eq!(kernel(body, "").rewritten().inline().paths(&[111]).report.jumps_added, 0);
}

#[test]
fn a_forward_branch_gets_an_island_exactly_when_it_stops_reaching() {
    let longest = REACH.0 - growth();
    for (span, islands) in [(longest, false), (longest + 4, true), (REACH.0, true)] {
        let body =
            format!("s_cmp_eq_u32 s6, 0\ns_cbranch_scc1 1f\nvisit 1\nfiller {span} - 28\n1: visit 2\nfinish");
        let case = kernel(&body.replace(" - ", "-"), "");
        assert_eq!(case.rewritten().inline().paths(&[2, 12]).report.jumps_added > 0, islands, "{span}");
    }
}

#[test]
fn a_backward_branch_gets_an_island_exactly_when_it_stops_reaching() {
    let longest = REACH.1 - growth();
    for (span, islands) in [(longest, false), (longest + 4, true), (REACH.1, true)] {
        let body =
            format!("1: visit 1\nfiller {}\ns_sub_co_u32 s6, s6, 1\ns_cbranch_scc0 1b\nfinish", span - 36);
        assert_eq!(
            kernel(&body, "").rewritten().inline().paths(&[1, 11]).report.jumps_added > 0,
            islands,
            "{span}"
        );
    }
}

#[test]
fn an_island_may_break_another_branch_that_just_fitted() {
    // The second branch spans no site, only the place where the first one's island goes.
    let body = format!(
        "s_cmp_eq_u32 s6, 0\ns_cbranch_scc1 1f\nvisit 1\ns_cmp_eq_u32 s6, 1\ns_cbranch_scc1 2f
         filler {}\n1: step 2\nfiller 28\n2: visit 3\nfinish",
        REACH.0 - 36
    );
    kernel(&body, "").rewritten().inline().paths(&[23, 13, 123]);
}

#[test]
fn a_call_that_stops_reaching_returns_to_its_own_place() {
    let body = format!("s_call_i64 s[30:31], f\nvisit 1\nfinish\nfiller {}", REACH.0 - 60);
    let case = kernel(&body, "function f\nvisit 2\nreturn");
    assert!(case.rewritten().inline().paths(&[21]).report.jumps_added > 0);
}

#[test]
fn a_long_jump_in_a_loop_becomes_a_chain_of_branches() {
    let body =
        "1: step 1\ns_add_pc_i64 lit64(400000)\nfiller 400000\ns_sub_co_u32 s6, s6, 1\ns_cbranch_scc1 2f
                .long 0xbe804bfe\n.quad 1b - (. + 8)\n2: finish";
    let case = kernel(body, "");
    assert_eq!(case.rewritten().inline().paths(&[1, 11, 111]).report.patches.get(Family::AddPc), 2);
}

#[test]
fn thousands_of_adjacent_sites_need_no_padding() {
    let run = "s_cmp_eq_u32 s6, 0\ns_cbranch_scc1 1f\n.rept 12000\n.long 0xd8dc0301, 0x04000002\n.endr\n1: visit 1\n";
    let case = kernel(&format!("{}finish", run.repeat(3)), "");
    assert_eq!(case.rewritten().inline().paths(&[111]).report.patches.get(Family::Ds2Addr), 36_003);
}

#[test]
fn thousands_of_branches_may_need_islands_at_once() {
    let each = |line: fn(u32) -> String| (0..2500).map(line).collect::<String>();
    let branches = each(|n| format!("s_cmp_eq_u32 s7, {}\ns_cbranch_scc1 .L{n}\n", n + 100));
    let targets = each(|n| format!(".L{n}: site\n"));
    let body = format!(
        "s_mul_i32 s7, s6, 1249\ns_add_co_u32 s7, s7, 100\n{branches}filler 80000\n{targets}step 1\nfinish"
    );
    assert!(kernel(&body, "").rewritten().inline().paths(&[1, 1, 1]).report.jumps_added > 1024);
}

#[test]
fn runs_of_s_nop_that_can_be_reached_are_not_free_space() {
    let nops = ".fill 64, 4, 0xbf800000";
    let body = format!("computed .Lnext, 0\n.Lnext: visit 1\n{nops}\ncall f\ns_branch 1f\n{nops}\n1: {nops}");
    let case = kernel(&body, &format!("function tail\nvisit 3\nfinish\nfunction f\n{nops}\nvisit 2\nreturn"));
    case.rewritten().paths(&[123]);
}

#[test]
fn a_clause_around_a_site_is_dissolved_even_with_its_family_off() {
    let body = "s_delay_alu instid0(VALU_DEP_1) | instskip(SKIP_2) | instid1(VALU_DEP_1)\ns_clause 1\nsplit\nsplit\nvisit 1
                s_clause 1\ns_load_b32 s7, s[0:1], 0\ns_load_b32 s8, s[0:1], 4\ns_wait_kmcnt 0\nfinish";
    let case = kernel(body, "").families(Families::default().without(Family::Clause));
    let rewritten = case.rewritten();
    let report = &rewritten.inline().paths(&[1]).report;
    assert_eq!((report.patches.get(Family::Clause), report.left.get(Family::Clause)), (1, 1));
}

#[test]
fn an_island_never_lands_in_a_clause_that_stays() {
    let clause = "s_clause 31\n.rept 32\nds_store_b32 v0, v0\n.endr\n.fill 500, 4, 0xbe8c0080\n";
    let body = format!(
        "s_cmp_eq_u32 s6, 0\ns_cbranch_scc1 1f\nvisit 1\n.rept 57\n{clause}.endr\nfiller 2216\n1: visit 2\nfinish"
    );
    let case = kernel(&body, "").families(Families::default().without(Family::Clause));
    assert!(case.rewritten().inline().paths(&[2, 12]).report.jumps_added > 0);
}

#[test]
fn a_kernel_that_outgrows_its_256_bytes_leaves_the_next_one_aligned() {
    let first = named("first", "visit 1\nfinish\nfiller 256-(.-first)-4\ns_endpgm");
    let case = kernels(&[first, named("k", "visit 2\nfinish")], ".zero 1024");
    let rewritten = case.rewritten();
    assert_eq!(rewritten.inline().paths(&[2]).paths_of("first", &[1]).shift("k"), 256);
}

#[test]
fn memory_is_mapped_as_far_as_a_moved_kernel_prefetches() {
    let prefetching =
        Kernel { directives: ".amdhsa_inst_pref_size 255".into(), ..named("k", "visit 1\nfinish") };
    let case = kernels(&[prefetching], "");
    let rewritten = case.rewritten();
    let program = hotswap_interpreter::Program::load(&rewritten.paths(&[1]).output);
    assert!(program.code_at(symbol(&rewritten.output, "k")).unwrap().len() >= 255 * 128);
}

#[test]
fn no_entry_prologue_is_doubled() {
    let with = |name: &str, prologue| Kernel {
        name: name.into(),
        ..Kernel::new(format!("{prologue}\nbegin\nvisit 1\nfinish"))
    };
    let all = [
        with("k", ""),
        with("written_back", "global_wb\nv_nop"),
        with("prefetched", "s_mov_b64 s[64:65], 0\nv_nop\nglobal_prefetch_b8 v0, s[64:65] scope:SCOPE_SE"),
    ];
    let case = kernels(&all, "").families(Families::default().with(Family::EntryPrologue));
    assert_eq!(case.rewritten().paths(&[1]).report.patches.get(Family::EntryPrologue), 1);
}

#[test]
fn one_site_that_cannot_be_rewritten_refuses_the_object_and_is_located() {
    let case =
        kernels(&[named("good", "site\nfinish"), named("k", "site\nbad: s_add_pc_i64 s[6:7]\nfinish")], "");
    let Err(hotswap_tool::Error::Refused(refusal)) = case.rewrite() else { panic!("not refused") };
    assert_eq!((&*refusal.function, &*refusal.instruction), ("k", "s_add_pc_i64 s[6:7]"));
    assert_eq!((refusal.address.0, refusal.family), (symbol(&case.input, "bad"), Some(Family::AddPc)));
}

#[test]
fn code_that_only_resembles_a_rewrite_is_rewritten() {
    let body = format!(
        "s_pack_hh_b32_b16 s17, 0, s17\n{NEEDS_AN_SGPR}s_cmp_eq_u32 s6, 0\ns_cbranch_scc1 1f\nv_nop\nv_nop
         1: s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 0\nvisit 1\nfinish"
    );
    let case = kernel(&body, "");
    let rewritten = case.rewritten();
    let patches = &rewritten.paths(&[1, 1]).report.patches;
    assert_eq!((patches.get(Family::TensorMulticast), patches.get(Family::SetregMode)), (1, 1));
}

/// An object with a site of each family that works on control flow or memory, and a call.
fn with_many_families() -> Case {
    let families = ["clause", "cluster-load", "setreg-mode", "add-pc", "barrier-isfirst", "monitor-sleep"];
    let sites = families.map(|family| Trigger::of(family).code).join("\n");
    let body = format!("{NEEDS_A_VGPR}{NEEDS_AN_SGPR}site\ncall f\n{sites}\nfinish");
    kernel(&body, "function f\nvisit 1\nreturn")
}

#[test]
fn each_family_works_alone_and_the_rest_can_follow() {
    let whole = with_many_families();
    let all = whole.rewritten().paths(&[1]).report.patches.clone();
    for &family in Family::ALL.iter().filter(|&&family| family != Family::DsDrain) {
        let alone = Case::new(whole.input.clone()).families(Families::NONE.with(family));
        if all.get(family) == 0 && family != Family::EntryPrologue {
            assert!(alone.rewrite().unwrap().rewritten.is_none(), "{family}");
            continue;
        }
        let first = alone.rewritten();
        assert!(first.report.patches.get(family) > 0 && !first.report.left.is_empty(), "{family}");
        let rest = Case::new(first.output);
        let output = rest.rewrite().unwrap().rewritten.unwrap();
        hotswap_interpreter::assert_equivalent(&whole.input, &output, &crate::harness::launch("k", 0));
    }
}
