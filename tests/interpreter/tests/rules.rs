//! Each defect and hazard shows where it should, and goes away with its remedy.

use hotswap_interpreter::{End, Hazard, Launch, Mismatch, Program, Stepping, Trace, run};
use hotswap_support::Kernel;

const EXPERT: &str = "s_setreg_imm32_b32 hwreg(26, 0, 2), 2";
const REPLAY: &str = "v_nop; v_nop; s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1";
const K64: &str = "v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[16:23], v[32:39], v[8:15]";
const SCALED: &str = "v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[16:31], v[32:47], v[0:7], v48, 0";
const NOPS: &str = "v_nop; v_nop; v_nop";

/// Loads a kernel of the `;`-separated instructions.
fn load(lines: &str) -> Program {
    Program::load(&Kernel::new(lines.replace(';', "\n") + "\ns_endpgm").assemble())
}

fn hazards(lines: &str, stepping: Stepping) -> Vec<Hazard> {
    let program = load(lines);
    let run = run(&program, stepping, &Launch::default());
    assert_eq!(run.end, End::Finished, "{lines}");
    run.findings.iter().map(|finding| finding.hazard).collect()
}

/// Each case has its remedy in braces; `on_b0` says whether B0 needs it too.
fn assert_remedies(hazard: Hazard, on_b0: bool, cases: &[&str]) {
    for case in cases {
        let [before, remedy, after] = case.split(['{', '}']).collect::<Vec<_>>()[..] else {
            panic!("{case}")
        };
        let bare = format!("{before};{after}");
        assert_eq!(hazards(&bare, Stepping::A0), [hazard], "{case}");
        assert_eq!(hazards(&bare, Stepping::B0), [hazard][..on_b0.into()], "{case}");
        assert_eq!(hazards(&format!("{before};{remedy};{after}"), Stepping::A0), [], "{case}");
    }
}

#[test]
fn a_load_needs_its_wait() {
    let cases = [
        "ds_load_b32 v1, v0; ds_load_b32 v2, v0; s_wait_dscnt 1; v_mov_b32 v3, v1 {s_wait_dscnt 0} v_mov_b32 v3, v2",
        "global_load_b32 v1, v0, s[0:1]; s_wait_dscnt 0 {s_wait_loadcnt 0} ds_load_b32 v1, v0",
        "buffer_load_b32 v1, v0, s[0:3], null offen {s_wait_loadcnt_dscnt 0x3F} v_exp_f32 v2, v1",
        "s_load_b32 s2, s[0:1], 0; s_load_b32 s3, s[0:1], 4; s_wait_kmcnt 1 {s_wait_idle} s_mov_b32 s2, 0",
    ];
    assert_remedies(Hazard::LoadInFlight, true, &cases);
}

#[test]
fn a_replay_needs_its_sources_and_banks() {
    let store = format!("{REPLAY}; global_store_b32 v0, v1, s[0:1]");
    let cases = [
        "{s_wait_xcnt 0} v_mov_b32 v1, 0",
        "{s_wait_storecnt 0} s_mov_b32 s1, 0",
        "{s_branch 0} s_mov_b32 exec_lo, 1",
    ];
    for case in cases {
        assert_remedies(Hazard::SourceInReplay, true, &[&format!("{store} {case}")]);
    }
    assert_remedies(Hazard::BanksInReplay, true, &[&format!("{store} {{s_wait_xcnt 0}} s_set_vgpr_msb 1")]);
}

#[test]
fn expert_scheduling_needs_its_waits() {
    for valu in ["v_mov_b32 v0, 0", "v_mov_b32 v2, v1"] {
        let case = format!("{EXPERT}; {valu} {{s_wait_alu depctr_va_vdst(0)}} ds_load_b32 v1, v0");
        assert_remedies(Hazard::ValuInFlight, true, &[&case]);
    }
    let case = format!("{EXPERT}; ds_load_b32 v1, v0 {{s_wait_alu depctr_vm_vsrc(0)}} ds_load_b32 v0, v0");
    assert_remedies(Hazard::SourceNotRead, true, &[&case]);
    let case = format!(
        "{EXPERT}; {SCALED}; {SCALED}; {NOPS}; {NOPS}; {NOPS} {{s_wait_alu depctr_va_vdst(0)}} v_mov_b32 v48, 0"
    );
    assert_remedies(Hazard::MatrixNotDrained, false, &[&case]);
}

#[test]
fn a0_needs_more_slots_after_a_wmma() {
    let cases = [
        format!("{K64}; {NOPS}; s_nop 7 {{v_nop}} v_mov_b32 v50, v7"),
        format!("{K64}; {NOPS} {{v_mov_b32 v50, v16}} v_mov_b32 v16, 0"),
        format!(
            "{K64}; {NOPS}; s_mov_b32 exec_lo, 0; v_mov_b32 v50, 0; s_mov_b32 exec_lo, 1 {{v_nop}} v_mov_b32 v8, 0"
        ),
        format!("{K64}; {NOPS}; v_nop {{v_nop}} v_wmma_f32_16x16x32_f16 v[40:47], v[0:7], v[16:23], 0"),
        format!("{SCALED}; {SCALED}; {NOPS}; {NOPS}; v_nop {{v_nop}} v_mov_b32 v0, 0"),
    ];
    assert_remedies(Hazard::MatrixDistance, false, &cases.each_ref().map(String::as_str));
}

#[test]
fn the_remaining_rules_hold() {
    let write = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 2), 0";
    assert_remedies(
        Hazard::ModeWriteUnordered,
        false,
        &[&format!("v_nop; s_nop 0; v_nop {{v_nop}} {write}")],
    );
    assert_remedies(
        Hazard::BankSwitchLost,
        true,
        &[&format!("{NOPS}; {write} {{s_nop 0}} s_set_vgpr_msb 1")],
    );
    assert_remedies(Hazard::TranscendentalDistance, true, &["v_exp_f32 v1, v2 {v_nop} v_mov_b32 v2, 0"]);
    assert_remedies(
        Hazard::BrokenClause,
        true,
        &["s_clause 1; ds_load_b32 v1, v0 {ds_load_b32 v2, v0} s_mov_b32 s2, 0"],
    );
    assert_remedies(
        Hazard::BeyondAllocation,
        true,
        &["s_set_vgpr_msb 0x40 {s_set_vgpr_msb 0x4000} v_mov_b32 v1, 0"],
    );
    assert_remedies(
        Hazard::MatrixPartialExec,
        true,
        &[&format!("s_mov_b32 exec_lo, 1 {{s_mov_b32 exec_lo, -1}} {K64}")],
    );
}

#[test]
fn a_mask_may_stay_cleared_until_a_result_depends_on_it() {
    for (operation, is_right) in [("s_lshr_b32 s20, s8, 16", true), ("s_lshr_b32 s20, s8, 15", false)] {
        let [original, cleared] = ["", "s_pack_hh_b32_b16 s8, 0, s8"].map(|clear| {
            load(&format!("s_or_b32 s8, s8, 0x8000; {clear}; tensor_load_to_lds s[4:7], s[8:15]; {operation}; v_mov_b32 v1, s20"))
        });
        let launch = Launch::default();
        assert_eq!(
            Trace::record(&original, &launch).replay(&cleared, Stepping::A0, &launch).is_ok(),
            is_right
        );
    }
}

#[test]
fn a_wrong_rewrite_is_caught() {
    let around = |site: &str| {
        load(&format!(
            "s_mov_b32 m0, 0; s_cmp_eq_u32 0, 0; v_mul_u32_u24 v0, 16, v0; {site}; s_wait_dscnt 0; v_add3_u32 v4, v1, v2, v3
             s_cbranch_scc0 1; s_nop 0; ds_store_b32 v0, v4"
        ))
    };
    let original = around(
        "ds_store_2addr_b32 v0, v5, v6 offset0:2 offset1:2; ds_load_addtid_b32 v8 offset:1024; ds_load_2addr_b32 v[2:3], v0 offset1:1",
    );
    let launch = Launch::default();
    let trace = Trace::record(&original, &launch);
    let right = "ds_store_b32 v0, v5 offset:8; ds_store_b32 v0, v6 offset:8; ds_load_addtid_b32 v8 offset:1024; ds_load_b32 v2, v0; ds_load_b32 v3, v0 offset:4";
    let verdict =
        |from: &str, to: &str| trace.replay(&around(&right.replace(from, to)), Stepping::A0, &launch).err();

    assert_eq!(
        verdict("offset:4", "offset:4; v_mov_b32 v9, 0; s_mov_b32 s9, 0; s_branch 1; s_code_end"),
        None
    );
    for wrong in [
        "offset:8",
        "offset:4; v_mov_b32 v1, 0",
        "offset:4; s_cmp_eq_u32 0, 1",
        "offset:4; s_mov_b32 exec_lo, 7",
    ] {
        assert!(matches!(verdict("offset:4", wrong), Some(Mismatch::Missed { .. })), "{wrong}");
    }
    // Nothing reads v8, and it is wrong all the same.
    assert!(matches!(verdict("v8", "v9"), Some(Mismatch::Output(_, 8))));
    assert!(matches!(verdict("v5", "v7"), Some(Mismatch::Missed { .. })));
    assert!(matches!(verdict("offset:4", "offset:4; v_mov_b32 v9, v3"), Some(Mismatch::Hazard(_))));
    assert!(matches!(
        verdict("offset:4", "offset:4; s_code_end"),
        Some(Mismatch::Stopped(End::IllegalInstruction, _))
    ));
    let swapped = verdict("v5 offset:8; ds_store_b32 v0, v6", "v6 offset:8; ds_store_b32 v0, v5");
    assert!(matches!(swapped, Some(Mismatch::Memory(_))));
}
