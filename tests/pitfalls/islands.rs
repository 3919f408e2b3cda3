//! How many islands a far branch costs, and where they may lie.

use hotswap_tool::{Families, Family};

use crate::harness::{Case, kernel, kernels, named};

/// How far from its branch an island is put, if nothing is in the way.
const HOP: u32 = 112 << 10;

/// A kernel whose branch over `middle` reaches only until a site grows. It falls through with selector 1.
fn far_branch(middle: &str) -> Case {
    kernel(
        &format!(
            "s_cmp_eq_u32 s6, 0\n.Lbranch: s_cbranch_scc1 1f\nvisit 1\n{middle}
             filler 131072-(.-.Lbranch)\n1: visit 2\nfinish"
        ),
        "",
    )
}

#[test]
fn an_island_is_stepped_over_unless_it_lies_behind_a_jump() {
    for (middle, jumps) in [("", 2), ("filler 60000\ns_branch 2f\n2:", 1)] {
        assert_eq!(far_branch(middle).rewritten().paths(&[2, 12]).report.jumps_added, jumps, "{middle}");
    }
}

#[test]
fn branches_to_one_target_share_an_island() {
    let branches = "s_cbranch_scc1 1f\n".repeat(3);
    let body =
        format!("s_cmp_eq_u32 s6, 0\n{branches}.rept 8\nsite\n.endr\nfiller 130900\n1: visit 2\nfinish");
    assert_eq!(kernel(&body, "").rewritten().paths(&[2, 2]).report.jumps_added, 2);
}

#[test]
fn a_long_jump_takes_the_fewest_hops_in_either_direction() {
    let distance = 4 * HOP - 1000;
    let forwards = format!("s_add_pc_i64 lit64({distance})\nfiller {distance}\nstep 1\nfinish");
    let backwards = format!(
        "1: step 1\nfiller {distance}\ns_sub_co_u32 s6, s6, 1\ns_cbranch_scc1 2f
         .long 0xbe804bfe\n.quad 1b - (. + 8)\n2: site\nfinish"
    );
    for (body, paths) in [(forwards, [1, 1]), (backwards, [1, 11])] {
        assert_eq!(kernel(&body, "").rewritten().paths(&paths).report.jumps_added, 3 * 2);
    }
}

#[test]
fn no_island_parts_instructions_that_belong_together() {
    let groups = [
        "address s[8:9], .Ldigit\ns_load_b32 s12, s[8:9], 0\ns_wait_kmcnt 0\nv_add_nc_u32 v1, s12, v1",
        "v_nop\nv_nop\ns_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 0",
        "s_clause 1\ns_load_b32 s12, s[0:1], 0\ns_load_b32 s13, s[0:1], 4\ns_wait_kmcnt 0",
    ];
    for group in groups {
        for lead in [12, 16, 20] {
            let middle = format!("filler {HOP}-{lead}-(.-.Lbranch)\n{group}\n.data\n.Ldigit: .long 7\n.text");
            let case = far_branch(&middle).families(Families::default().without(Family::Clause));
            assert_eq!(case.rewritten().inline().paths(&[2, 12]).report.jumps_added, 2);
        }
    }
}

#[test]
fn branches_get_islands_even_if_s_add_pc_is_kept() {
    let case = far_branch("").families(Families::default().without(Family::AddPc));
    assert_eq!(case.rewritten().paths(&[2, 12]).report.jumps_added, 2);
}

#[test]
fn no_island_lands_in_the_padding_before_a_kernel() {
    let first = named(
        "k",
        &format!("s_cmp_eq_u32 s6, 0\n.Lbranch: s_cbranch_scc1 1f\nvisit 1\nfiller {HOP}+8-(.-k)"),
    );
    let next = named("next", "site\nfiller 131072-(.-.Lbranch)\n1: visit 2\nfinish");
    kernels(&[first, next], "").rewritten().inline().paths(&[2, 2]).paths_of("next", &[2]);
}

#[test]
fn no_island_lands_late_in_a_long_clause() {
    let clause = "s_clause 31\n.rept 32\nglobal_load_b32 v6, v0, s[4:5]\n.endr\ns_wait_loadcnt 0";
    let case = far_branch(&format!("filler {HOP}-360-(.-.Lbranch)\n{clause}"));
    case.families(Families::default().without(Family::Clause)).rewritten().inline().paths(&[2, 12]);
}
