//! Encoders named after their instructions, with operands in assembly order.
//!
//! Each is a call of [`encode`], and panics as that does. To add one, add its line.

use super::{Arg, Encoded, encode, op};

macro_rules! encoders {
    ($($name:ident($($operand:ident),*) = $op:ident;)*) => {$(
        #[doc = concat!("`", stringify!($name $($operand),*), "`")]
        #[inline]
        #[track_caller]
        pub fn $name($($operand: impl Into<Arg>),*) -> Encoded {
            encode(op::$op, &[$($operand.into()),*])
        }
    )*};
}

encoders! {
    s_nop(count) = S_NOP;
    s_branch(words) = S_BRANCH;
    s_code_end() = S_CODE_END;
    s_endpgm() = S_ENDPGM;
    s_trap(id) = S_TRAP;
    s_set_vgpr_msb(banks) = S_SET_VGPR_MSB;
    s_wait_alu(counts) = S_WAIT_ALU;
    s_wait_dscnt(count) = S_WAIT_DSCNT;
    s_wait_xcnt(count) = S_WAIT_XCNT;
    s_wait_kmcnt(count) = S_WAIT_KMCNT;
    s_wait_loadcnt_dscnt(counts) = S_WAIT_LOADCNT_DSCNT;
    s_monitor_sleep(duration) = S_MONITOR_SLEEP;
    s_denorm_mode(mode) = S_DENORM_MODE;
    s_mov_b32(dst, src) = S_MOV_B32;
    s_mov_b64(dst, src) = S_MOV_B64;
    s_and_b32(dst, a, b) = S_AND_B32;
    s_cselect_b32(dst, if_set, if_clear) = S_CSELECT_B32;
    s_cmp_eq_u32(a, b) = S_CMP_EQ_U32;
    s_cmp_lg_u32(a, b) = S_CMP_LG_U32;
    s_pack_hh_b32_b16(dst, low, high) = S_PACK_HH_B32_B16;
    s_get_pc_i64(dst) = S_GET_PC_I64;
    s_set_pc_i64(target) = S_SET_PC_I64;
    s_add_nc_u64(dst, a, b) = S_ADD_NC_U64;
    s_sub_nc_u64(dst, a, b) = S_SUB_NC_U64;
    s_getreg_b32(dst, hwreg) = S_GETREG_B32;
    s_setreg_b32(hwreg, src) = S_SETREG_B32;
    v_nop() = V_NOP;
    v_mov_b32(dst, src) = V_MOV_B32;
    v_add_nc_u32(dst, a, b) = V_ADD_NC_U32;
    v_and_b32(dst, a, b) = V_AND_B32;
    v_xor_b32(dst, a, b) = V_XOR_B32;
    v_bitop3_b32(dst, a, b, c) = V_BITOP3_B32;
    v_lshl_add_u32(dst, value, shift, addend) = V_LSHL_ADD_U32;
    v_mbcnt_lo_u32_b32(dst, mask, addend) = V_MBCNT_LO_U32_B32;
    v_readlane_b32(dst, src, lane) = V_READLANE_B32;
    v_writelane_b32(dst, src, lane) = V_WRITELANE_B32;
    v_mov_b64(dst, src) = V_MOV_B64;
    v_sub_nc_u32(dst, a, b) = V_SUB_NC_U32;
    v_add3_u32(dst, a, b, c) = V_ADD3_U32;
    v_mad_u32_u24(dst, a, b, addend) = V_MAD_U32_U24;
    v_min_u32(dst, a, b) = V_MIN_U32;
    v_min3_u32(dst, a, b, c) = V_MIN3_U32;
    v_med3_i32(dst, a, b, c) = V_MED3_I32;
    v_lshrrev_b32(dst, shift, value) = V_LSHRREV_B32;
    v_ashrrev_i32(dst, shift, value) = V_ASHRREV_I32;
    v_bfe_u32(dst, value, first, width) = V_BFE_U32;
    v_perm_b32(dst, high, low, selector) = V_PERM_B32;
    v_mul_f32(dst, a, b) = V_MUL_F32;
    v_fma_f32(dst, a, b, addend) = V_FMA_F32;
    v_rndne_f32(dst, src) = V_RNDNE_F32;
    v_cvt_u32_f32(dst, src) = V_CVT_U32_F32;
    v_cvt_f32_f16(dst, src) = V_CVT_F32_F16;
    v_cvt_pk_f16_f32(dst, low, high) = V_CVT_PK_F16_F32;
    v_pk_minimum_f16(dst, a, b) = V_PK_MINIMUM_F16;
    v_pk_maximum_f16(dst, a, b) = V_PK_MAXIMUM_F16;
    v_wmma_ld_scale_paired_b32(a, b) = V_WMMA_LD_SCALE_PAIRED_B32;
    ds_load_b32(dst, address) = DS_LOAD_B32;
    ds_store_b32(address, data) = DS_STORE_B32;
    global_prefetch_b8(vaddr, saddr) = GLOBAL_PREFETCH_B8;
}
