//! One site of each family, which no other family touches unless it says so.

/// Code that a family acts on.
#[derive(Debug, Clone, Copy)]
pub struct Trigger {
    /// The family's name.
    pub family: &'static str,
    /// The instructions. They use v0 to v63 and s0 to s19, and no `s_endpgm`.
    pub code: &'static str,
    /// How the family shows that it acted.
    pub sign: Sign,
}

/// What tells an applied family from one that is off.
#[derive(Debug, Clone, Copy)]
pub enum Sign {
    /// The output has these instructions in a row, and the input does not.
    Code(&'static str),
    /// A warning has this text.
    Warning(&'static str),
}

impl Trigger {
    /// The trigger of the family named `family`, which must have one.
    pub fn of(family: &str) -> Self {
        let found = TRIGGERS.iter().find(|trigger| trigger.family == family);
        *found.unwrap_or_else(|| panic!("the family {family} has no trigger among the fixtures"))
    }

    const fn new(family: &'static str, code: &'static str, replacement: &'static str) -> Self {
        Self { family, code, sign: Sign::Code(replacement) }
    }
}

const TRIGGERS: &[Trigger] = &[
    Trigger::new(
        "clause",
        "s_clause 0 \n s_load_b32 s7, s[0:1], 0 \n s_wait_kmcnt 0",
        "s_nop 0 \n s_load_b32 s7, s[0:1], 0",
    ),
    Trigger::new(
        "cluster-load",
        "cluster_load_b32 v6, v0, s[4:5] \n s_wait_loadcnt 0",
        "global_load_b32 v6, v0, s[4:5] scope:SCOPE_SE",
    ),
    Trigger::new(
        "ds-2addr",
        "ds_load_2addr_b32 v[4:5], v2 offset1:1 \n s_wait_dscnt 0",
        "ds_load_b32 v4, v2 \n ds_load_b32 v5, v2 offset:4",
    ),
    // Its sites are those that `ds-2addr` splits.
    Trigger::new("ds-drain", "ds_store_2addr_b32 v2, v4, v5 offset1:1", "s_wait_dscnt 0"),
    Trigger::new("ds-addtid", "ds_load_addtid_b32 v6 offset:8", "ds_load_b32 v6, v6 offset:8"),
    Trigger::new("tensor-multicast", "tensor_load_to_lds s[4:7], s[8:15]", "s_pack_hh_b32_b16 s8, 0, s8"),
    Trigger::new("add-pc", "s_add_pc_i64 4 \n s_nop 1", "s_branch 1 \n s_nop 1"),
    Trigger::new(
        "flat-scratch-base",
        "s_mov_b64 s[8:9], src_flat_scratch_base_hi",
        "s_mov_b64 s[8:9], src_flat_scratch_base_lo",
    ),
    Trigger::new(
        "setreg-mode",
        "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 0",
        "v_nop \n v_nop \n s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 0",
    ),
    Trigger::new(
        "barrier-isfirst",
        "s_barrier_signal_isfirst -3 \n s_barrier_wait -3",
        "s_barrier_signal -3",
    ),
    Trigger {
        family: "barrier-state",
        code: "s_get_barrier_state s7, -1",
        sign: Sign::Warning("s_get_barrier_state"),
    },
    Trigger::new("monitor-sleep", "s_monitor_sleep 0x8000", "s_monitor_sleep 127"),
    Trigger::new("sethalt", "s_sethalt 1", "s_nop 0"),
    Trigger::new("entry-prologue", "s_nop 1", "global_prefetch_b8 v0, s[64:65] scope:SCOPE_SE"),
    Trigger::new(
        "wmma-k128-f32",
        "v_wmma_f32_16x16x128_fp8_fp8 v[8:15], v[16:31], v[32:47], 0",
        "v_wmma_scale_f32_16x16x128_f8f6f4 v[8:15], v[16:31], v[32:47], 0, 0, 0",
    ),
    Trigger::new(
        "wmma-k128-f16",
        "v_wmma_f16_16x16x128_fp8_fp8 v[8:11], v[16:31], v[32:47], 0",
        "v_cvt_pk_f16_f32 v8, v0, v1",
    ),
    Trigger::new(
        "wmma-m32-f4",
        "v_wmma_f32_32x16x128_f4 v[8:23], v[24:39], v[40:47], 0",
        "v_wmma_scale_f32_16x16x128_f8f6f4 v[8:15], v[24:31], v[40:47], 0, 0, 0 \
         matrix_a_fmt:MATRIX_FMT_FP4 matrix_b_fmt:MATRIX_FMT_FP4",
    ),
    Trigger::new(
        "wmma-scale16",
        "v_wmma_scale16_f32_16x16x128_f8f6f4 v[8:15], v[16:31], v[32:47], 0, s[8:9], s[10:11]",
        "v_wmma_scale_f32_16x16x128_f8f6f4 v[8:15], v[16:31], v[32:47], 0, s8, s10",
    ),
    Trigger::new(
        "vop3px-wrap",
        "v_wmma_f32_16x16x128_f8f6f4 v[8:15], v[16:31], v[32:47], 0",
        "v_wmma_scale_f32_16x16x128_f8f6f4 v[8:15], v[16:31], v[32:47], 0, 0, 0",
    ),
    Trigger::new(
        "vop3px2-src2",
        ".long 0xCC350000, 0x00020B04 \n v_wmma_f32_16x16x128_f8f6f4 v[8:15], v[16:31], v[32:47], 0",
        ".long 0xCC350000, 0x04020B04",
    ),
    Trigger::new(
        "wmma-coexec",
        "v_wmma_f32_16x16x32_f16 v[8:15], v[16:23], v[32:39], 0 \n v_mov_b32 v6, v8",
        "v_nop \n v_nop \n v_nop \n v_nop \n v_mov_b32 v6, v8",
    ),
    Trigger::new(
        "wmma-drain",
        "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2
         v_wmma_f32_16x16x64_fp8_fp8 v[8:15], v[16:23], v[32:39], 0 \n ds_store_b32 v2, v8",
        "s_wait_alu depctr_va_vdst(0) \n ds_store_b32 v2, v8",
    ),
    Trigger::new("cvt-e5m3", "v_cvt_f32_fp8_e64 v6, v7 clamp", "v_bfe_u32 v6, v7, 0, 8"),
    Trigger::new(
        "cvt-scale-block16",
        "v_cvt_scale_pk8_f16_fp4 v[8:11], v6, v7 scale_sel:4",
        "v_cvt_scale_pk8_f16_fp4 v[8:11], v6, v0",
    ),
];
