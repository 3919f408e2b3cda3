//! What instructions read and write.

use hotswap_tool::isa::{Access, Class, Inst, ScalarSet, Slot, Sreg, Value, op};

use crate::llvm;

fn names(set: ScalarSet) -> String {
    let name = |register| match register {
        Sreg::VCC_LO => "vcc".into(),
        Sreg::SCC => "scc".into(),
        Sreg::M0 => "m0".into(),
        Sreg::EXEC_LO => "exec".into(),
        Sreg::EXEC_HI => "exec_hi".into(),
        Sreg(number) => number.to_string(),
    };
    if set == ScalarSet::ALL { "all".into() } else { set.iter().map(name).collect::<Vec<_>>().join(" ") }
}

/// Each case's instruction, with the rest of the case.
fn assembled<T: Copy>(cases: &[(&'static str, T)]) -> impl Iterator<Item = (Inst, T)> {
    let lines = llvm::assemble(&cases.iter().map(|case| case.0).collect::<Vec<_>>().join("\n"));
    assert_eq!(lines.len(), cases.len());
    lines.into_iter().zip(cases).map(|(line, case)| (Inst::decode(&line.bytes).unwrap(), case.1))
}

#[test]
fn scalar_effects_are_explicit_and_implicit() {
    let cases = [
        ("s_add_co_ci_u32 s0, s1, 5", "1 scc -> 0 scc"),
        ("s_mov_b64 s[2:3], null", " -> 2 3"),
        ("s_mov_b32 null, src_scc", "scc -> "),
        ("s_cmov_b32 s0, s1", "0 1 scc -> 0"),
        ("s_bitset1_b32 s0, 3", "0 -> 0"),
        ("s_addk_co_i32 s0, 3", "0 -> 0 scc"),
        ("s_and_saveexec_b32 s0, vcc_lo", "vcc exec -> 0 scc exec"),
        ("s_or_saveexec_b64 s[0:1], 0", "exec exec_hi -> 0 1 scc exec exec_hi"),
        ("s_setreg_b32 hwreg(HW_REG_WAVE_MODE), s9", "9 -> "),
        ("s_getreg_b32 s9, hwreg(HW_REG_WAVE_MODE)", " -> 9"),
        ("s_getreg_b32 s9, hwreg(HW_REG_WAVE_STATE_PRIV)", "scc -> 9"),
        ("s_barrier_signal_isfirst -1", "scc -> scc"),
        ("s_barrier_signal m0", "m0 -> "),
        ("s_sendmsg_rtn_b32 s4, sendmsg(MSG_RTN_GET_DOORBELL)", " -> 4"),
        ("s_ttracedata", "m0 -> "),
        ("s_cbranch_vccz 1", "vcc -> "),
        ("s_call_i64 s[30:31], 1", " -> 30 31"),
        ("s_movrels_b32 s0, s1", "all -> 0"),
        ("s_movreld_b32 s0, s1", "all -> all"),
        ("s_load_b96 s[4:6], s[2:3], s9", "2 3 9 -> 4 5 6"),
        ("s_prefetch_inst s[2:3], 0, null, 9", "2 3 -> "),
        ("v_cmp_eq_u32 vcc_lo, s1, v1", "1 exec -> vcc"),
        ("v_cmp_eq_u64 s3, s[4:5], v[0:1]", "4 5 exec -> 3"),
        ("v_cmpx_eq_u32_e64 v0, v1", "exec -> exec"),
        ("v_add_co_ci_u32 v0, vcc_lo, v0, v1, vcc_lo", "vcc exec -> vcc"),
        ("v_add_co_ci_u32 v0, s2, v0, v1, s4", "4 exec -> 2"),
        ("v_div_fmas_f32 v0, v0, v0, v0", "vcc exec -> "),
        ("v_readlane_b32 s0, v1, s2", "2 -> 0"),
        ("v_mov_b32 v0, v1 row_shl:1", "exec -> "),
        ("v_dual_cndmask_b32 v0, v1, v2 :: v_dual_mov_b32 v1, s7", "7 vcc exec -> "),
        ("v_dual_mov_b32 v1, 0 :: v_dual_cndmask_b32 v0, v1, v2, s6", "6 exec -> "),
        (
            "v_wmma_scale16_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], 0, s[2:3], v[40:41]",
            "2 3 exec -> ",
        ),
        ("ds_load_addtid_b32 v0", "m0 exec -> "),
        ("cluster_load_b32 v0, v1, s[4:5]", "4 5 m0 exec -> "),
        ("global_load_b32 v0, v[0:1], off", "exec -> "),
        ("buffer_load_b32 v0, off, s[4:7], m0", "4 5 6 7 m0 exec -> "),
        ("tensor_load_to_lds s[0:3], s[4:11]", "0 1 2 3 4 5 6 7 8 9 10 11 -> "),
    ];
    for (inst, expected) in assembled(&cases) {
        let effects = inst.scalar_effects();
        assert_eq!(format!("{} -> {}", names(effects.reads), names(effects.writes)), expected, "{inst}");
    }
}

#[test]
fn a_write_that_may_keep_old_bits_also_reads() {
    use Access::*;
    let cases = [
        ("v_add_f32 v0, v1, v2", Some(Write)),
        ("v_fmac_f32 v0, v1, v2", Some(ReadWrite)),
        ("v_pk_fmac_f16 v0, v1, v2", Some(ReadWrite)),
        ("v_add_f16 v0.h, v1.l, v2.l", Some(ReadWrite)),
        ("v_fma_mixhi_f16 v0, v1, v2, v3", Some(ReadWrite)),
        ("v_cvt_sr_fp8_f32 v0, v1, v2", Some(ReadWrite)),
        ("v_writelane_b32 v0, s1, 2", Some(ReadWrite)),
        ("v_mov_b32 v0, v1 row_shl:1", Some(ReadWrite)),
        ("v_movreld_b32 v0, v1", Some(ReadWrite)),
        ("v_swmmac_f32_16x16x64_f16 v[0:7], v[8:15], v[16:31], v32", Some(ReadWrite)),
        ("ds_load_u16_d16_hi v0, v1", Some(ReadWrite)),
        ("ds_load_u16 v0, v1", Some(Write)),
        ("global_load_d16_b16 v0, v[2:3], off", Some(ReadWrite)),
        ("global_load_block v[0:31], v[32:33], off", Some(ReadWrite)),
        ("global_load_async_to_lds_b32 v0, v[2:3], off", None),
        ("global_atomic_add_u32 v[2:3], v1, off", None),
        ("global_atomic_add_u32 v0, v[2:3], v1, off th:TH_ATOMIC_RETURN", Some(Write)),
        ("buffer_load_b32 v0, off, s[0:3], null", Some(Write)),
        ("buffer_store_b32 v0, off, s[0:3], null", None),
        ("buffer_atomic_add_u32 v0, off, s[0:3], null", None),
        ("buffer_atomic_add_u32 v0, off, s[0:3], null th:TH_ATOMIC_RETURN", Some(ReadWrite)),
    ];
    for (inst, expected) in assembled(&cases) {
        let written: Vec<_> = inst.operands().filter(|operand| operand.access.writes()).collect();
        assert_eq!(
            written.iter().map(|operand| operand.access).collect::<Vec<_>>(),
            expected.as_slice(),
            "{inst}"
        );
        for operand in written {
            assert!(
                matches!((operand.slot, operand.value), (Slot::Dst, Value::Vgpr { index: 0, .. })),
                "{inst}"
            );
        }
    }
}

#[test]
fn opcodes_have_their_class_and_traits() {
    let cases = [
        (op::S_GETREG_B32, Class::Salu, false, false),
        (op::S_MOVRELS_B32, Class::Salu, false, true),
        (op::S_WAIT_ALU, Class::Control, false, false),
        (op::S_PREFETCH_INST, Class::Smem, false, false),
        (op::V_RCP_F32, Class::Trans, false, false),
        (op::V_RCP_F64, Class::Valu, false, false),
        (op::V_SWAPREL_B32, Class::Valu, false, true),
        (op::V_READFIRSTLANE_B32, Class::Valu, true, false),
        (op::V_CVT_SCALE_PK8_F32_FP4, Class::Valu, true, false),
        (op::V_SWMMAC_F32_16X16X64_F16, Class::Wmma, true, false),
        (op::DS_LOAD_TR8_B64, Class::Ds, true, false),
        (op::CLUSTER_LOAD_B32, Class::Vmem, false, false),
        (op::TENSOR_STORE_FROM_LDS, Class::Tensor, false, false),
    ];
    for case @ (op, ..) in cases {
        assert_eq!((op, op.class(), op.is_cross_lane(), op.is_indexed()), case);
    }
}
