//! The choices that the encoder makes, held against LLVM's assembler.

use hotswap_tool::isa::asm::*;
use hotswap_tool::isa::field::{ds, global};
use hotswap_tool::isa::{
    Arg, BankNeeds, Banks, Role, Sreg, Vgpr, encode, encode_vop3, op, source, try_encode,
};

use crate::llvm::{self, bytes_of};

#[test]
fn each_form_and_constant_is_llvms_choice() {
    let [v1, v2, v200] = [1, 2, 200].map(|number| Arg::Vgpr(Vgpr(number)));
    let [s4, vcc, null] = [Sreg(4), Sreg::VCC_LO, Sreg::NULL].map(Arg::Scalar);
    let cases = [
        (s_nop(0), "s_nop 0"),
        (s_branch(-2), "s_branch 65534"),
        (s_set_vgpr_msb(0x4181), "s_set_vgpr_msb 0x4181"),
        (s_wait_alu(0xF19E), "s_wait_alu depctr_sa_sdst(0) depctr_va_sdst(0)"),
        (s_monitor_sleep(127), "s_monitor_sleep 0x7f"),
        (s_mov_b32(s4, 64), "s_mov_b32 s4, 64"),
        (s_mov_b32(s4, 65), "s_mov_b32 s4, 0x41"),
        (s_mov_b32(s4, u32::MAX), "s_mov_b32 s4, -1"),
        (s_mov_b32(s4, -17), "s_mov_b32 s4, 0xffffffef"),
        (s_mov_b32(s4, -4.0), "s_mov_b32 s4, -4.0"),
        (s_mov_b64(s4, -1), "s_mov_b64 s[4:5], -1"),
        (s_mov_b64(s4, u32::MAX), "s_mov_b64 s[4:5], lit64(0xffffffff)"),
        (
            s_mov_b64(s4, Arg::Special(source::FLAT_SCRATCH_BASE_LO)),
            "s_mov_b64 s[4:5], src_flat_scratch_base_lo",
        ),
        (s_add_nc_u64(s4, s4, 0x40000), "s_add_nc_u64 s[4:5], s[4:5], 0x40000"),
        (s_add_nc_u64(s4, s4, -100), "s_add_nc_u64 s[4:5], s[4:5], 0xffffffffffffff9c"),
        (s_cselect_b32(s4, 100, 100), "s_cselect_b32 s4, 0x64, 0x64"),
        (s_pack_hh_b32_b16(s4, 0, s4), "s_pack_hh_b32_b16 s4, 0, s4"),
        (s_getreg_b32(s4, 0x05C1), "s_getreg_b32 s4, hwreg(HW_REG_WAVE_MODE, 23, 1)"),
        (s_setreg_b32(0xF801, s4), "s_setreg_b32 hwreg(HW_REG_WAVE_MODE), s4"),
        (v_and_b32(v1, 0xFFFFF, v2), "v_and_b32_e32 v1, 0xfffff, v2"),
        (v_and_b32(v1, v2, 0xFFFFF), "v_and_b32_e64 v1, v2, 0xfffff"),
        (v_lshl_add_u32(v1, v1, 2, Sreg::M0), "v_lshl_add_u32 v1, v1, 2, m0"),
        (v_mbcnt_lo_u32_b32(v1, -1, 0), "v_mbcnt_lo_u32_b32 v1, -1, 0"),
        (v_writelane_b32(v1, s4, 3), "v_writelane_b32 v1, s4, 3"),
        (encode_vop3(op::V_MOV_B32, &[v1, v2]), "v_mov_b32_e64 v1, v2"),
        (encode(op::V_CNDMASK_B32, &[v1, v1, v2, vcc]), "v_cndmask_b32_e32 v1, v1, v2, vcc_lo"),
        (encode(op::V_CNDMASK_B32, &[v1, v1, v2, s4]), "v_cndmask_b32_e64 v1, v1, v2, s4"),
        (encode(op::V_CVT_F32_F16, &[v1, v2]), "v_cvt_f32_f16_e32 v1, v2.l"),
        (encode(op::V_CVT_F32_F16, &[v1, v200]), "v_cvt_f32_f16_e64 v1, v200.l"),
        (encode(op::V_CVT_F32_F16, &[v1, 0x3C00.into()]), "v_cvt_f32_f16_e32 v1, 1.0"),
        (encode(op::V_SQRT_F64, &[v2, 4.25f64.to_bits().into()]), "v_sqrt_f64_e32 v[2:3], 0x40110000"),
        (encode(op::V_FMAMK_F32, &[v1, v1, 1.into(), v2]), "v_fmamk_f32 v1, v1, 0x1, v2"),
        (encode(op::FLAT_ATOMIC_ADD_U32, &[null, v2, v1, null]), "flat_atomic_add_u32 v[2:3], v1"),
        (encode(op::SCRATCH_LOAD_B32, &[v1, null, s4]), "scratch_load_b32 v1, off, s4"),
        (ds_store_b32(v1, v2).with(ds::OFFSET, 16), "ds_store_b32 v1, v2 offset:16"),
        (global_prefetch_b8(v1, s4).with(global::SCOPE, 1), "global_prefetch_b8 v1, s[4:5] scope:SCOPE_SE"),
    ];
    let lines = llvm::assemble(&cases.map(|case| case.1).join("\n"));
    assert_eq!(lines.len(), cases.len());
    for ((encoded, text), line) in cases.into_iter().zip(lines) {
        assert_eq!((encoded.inst.to_string().as_str(), bytes_of(encoded.inst.words())), (text, line.bytes));
    }
}

#[test]
fn operands_that_fit_no_form_are_refused() {
    let (v1, s4) = (Arg::Vgpr(Vgpr(1)), Arg::Scalar(Sreg(4)));
    let cases: [(_, &[Arg]); 9] = [
        (op::S_MOV_B32, &[s4]),
        (op::S_MOV_B32, &[s4, v1]),
        (op::S_MOV_B32, &[s4, Arg::Const(1 << 32)]),
        (op::S_BRANCH, &[Arg::Const(1 << 16)]),
        (op::S_CSELECT_B32, &[s4, 100.into(), 101.into()]),
        (op::V_MOV_B32, &[Vgpr(1024).into(), v1]),
        (op::V_MIN_U64, &[v1, v1, Arg::Const(1 << 32)]),
        (op::V_WMMA_LD_SCALE_PAIRED_B32, &[Vgpr(256).into(), v1]),
        (op::UNKNOWN, &[]),
    ];
    for (op, args) in cases {
        assert_eq!(try_encode(op, args), None, "{op:?} {args:?}");
    }
}

#[test]
fn physical_registers_become_bank_needs() {
    let encoded = v_lshl_add_u32(Vgpr(0x301), Vgpr(0x102), 2, Vgpr(3));
    assert_eq!(encoded.inst.to_string(), "v_lshl_add_u32 v1, v2, 2, v3");
    assert_eq!(Role::ALL.map(|role| encoded.needs.get(role)), [Some(1), None, Some(0), Some(3)]);
    let banks = encoded.needs.apply(Banks(0b01_10_10_10));
    assert_eq!(banks, Banks(0b11_00_10_01));
    let named: Vec<_> = encoded.inst.operands().filter_map(|operand| operand.vgpr(banks)).collect();
    assert_eq!(named, [Vgpr(0x301), Vgpr(0x102), Vgpr(3)]);
    assert_eq!(s_nop(0).needs, BankNeeds::default());
}

#[test]
fn mode_holds_the_results_bank_first() {
    let banks = Banks(0).with(Role::Dst, 1).with(Role::Src0, 2).with(Role::Src2, 3);
    assert_eq!(banks.mode_bits(), 1 << 12 | 2 << 14 | 3 << 18);
    assert_eq!(Banks::from_mode(banks.mode_bits() | 0xFFF0_0FFF), banks);
}
