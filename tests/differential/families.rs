//! For each family, code that goes wrong on A0 as it is, and not once it is rewritten.

use hotswap_interpreter::{End, Hazard, Launch, Mismatch, assert_equivalent, defect_on_a0};
use hotswap_support::Kernel;
use hotswap_tool::{Families, Family, Options, rewrite};

use crate::options;

/// What the original does on A0.
#[derive(Debug, Clone, Copy, PartialEq)]
enum OnA0 {
    /// No defect of its own is published, or none that one wave can show.
    Works,
    Miscomputes,
    Stops(End),
    Races(Hazard),
}

use OnA0::*;

const EXPERT: &str = "s_setreg_imm32_b32 hwreg(26, 0, 2), 2";
const B0_DISTANCE: &str = "v_nop; v_nop; v_nop";

/// A kernel of the `;`-separated instructions, which then stores v0 to v63, s0 to s19 and M0.
fn kernel(lines: &str, directives: &str) -> Vec<u8> {
    let vgprs = (0..16)
        .map(|at| format!("global_store_b128 v0, v[{}:{}], s[0:1] offset:{}\n", 4 * at, 4 * at + 3, 16 * at));
    let sgprs = (0..20).map(|at| format!("v_writelane_b32 v1, s{at}, {at}\n"));
    let body = format!(
        "v_lshlrev_b32 v0, 18, v0\n{}\n{}\ns_wait_idle\n{}s_wait_idle\n{}\
         v_writelane_b32 v1, m0, 31\ns_wait_idle\nds_store_b32 v0, v1\ns_endpgm",
        lines.replace(';', "\n"),
        B0_DISTANCE.replace(';', "\n"),
        vgprs.collect::<String>(),
        sgprs.collect::<String>(),
    );
    Kernel { vgprs: 64, directives: directives.into(), ..Kernel::new(body) }.assemble()
}

fn check_object(family: Family, on_a0: OnA0, original: &[u8]) {
    let options = Options { families: Families::default().with(family), ..options() };
    let outcome = rewrite(original, &options).unwrap_or_else(|error| panic!("{error}"));
    assert_ne!(outcome.report.patches.get(family), 0, "only {}", outcome.report.patches);
    let mut defects = Vec::new();
    for launch in (0..3).map(Launch::seeded) {
        assert_equivalent(original, outcome.rewritten.as_deref().unwrap(), &launch);
        defects.extend(defect_on_a0(original, &launch));
    }
    let found = match defects.first() {
        None => Works,
        Some(Mismatch::Missed { .. } | Mismatch::Output(..) | Mismatch::Memory(_)) => Miscomputes,
        Some(&Mismatch::Stopped(end, _)) => Stops(end),
        Some(Mismatch::Hazard(finding)) => Races(finding.hazard),
    };
    assert_eq!(found, on_a0);
}

fn check(family: Family, on_a0: OnA0, cases: &[impl AsRef<str>]) {
    for case in cases {
        println!("{}", case.as_ref());
        check_object(family, on_a0, &kernel(case.as_ref(), ""));
    }
}

#[test]
fn clause() {
    check(
        Family::Clause,
        Works,
        &["s_clause 1; global_load_b32 v1, v0, s[0:1]; global_load_b32 v2, v0, s[2:3]"],
    );
}

#[test]
fn cluster_load() {
    let loads = [
        "cluster_load_b32 v1, v0, s[2:3] offset:-4 scale_offset",
        "cluster_load_b64 v[2:3], v[4:5], off",
        "cluster_load_b128 v[4:7], v0, s[2:3]",
        "cluster_load_async_to_lds_b8 v0, v[4:5], off; cluster_load_async_to_lds_b32 v0, v1, s[2:3] offset:4",
        "cluster_load_async_to_lds_b64 v0, v1, s[2:3]; cluster_load_async_to_lds_b128 v0, v[4:5], off offset:16",
    ];
    check(Family::ClusterLoad, Stops(End::Multicast), &loads.map(|load| format!("s_mov_b32 m0, 5; {load}")));
}

#[test]
fn ds_2addr() {
    let misaligned = [
        "ds_load_2addr_b32 v[4:5], v2 offset0:1 offset1:255",
        "ds_load_2addr_b32 v[2:3], v2 offset1:1",
        "ds_load_2addr_b64 v[0:3], v2 offset0:3 offset1:3",
        "ds_load_2addr_stride64_b32 v[2:3], v3 offset0:255",
        "ds_load_2addr_stride64_b64 v[2:5], v2 offset0:128 offset1:255",
        "ds_store_2addr_b32 v2, v3, v4 offset0:7 offset1:7",
        "ds_store_2addr_b64 v2, v[2:3], v[4:5] offset0:9 offset1:1",
        "ds_store_2addr_stride64_b32 v2, v3, v4 offset1:200",
        "ds_store_2addr_stride64_b64 v2, v[4:5], v[6:7] offset0:127 offset1:128",
    ];
    check(Family::Ds2Addr, Miscomputes, &misaligned);
    // An exchange faults on B0 too unless it is aligned.
    let aligned = [
        "ds_storexchg_2addr_rtn_b32 v[0:1], v0, v2, v3 offset1:1",
        "ds_storexchg_2addr_rtn_b32 v[2:3], v0, v3, v2 offset0:5",
        "ds_storexchg_2addr_stride64_rtn_b32 v[2:3], v0, v2, v2 offset1:3",
        "ds_storexchg_2addr_rtn_b64 v[0:3], v0, v[2:3], v[4:5] offset1:1",
        "ds_storexchg_2addr_stride64_rtn_b64 v[4:7], v0, v[6:7], v[4:5] offset0:130 offset1:1",
    ];
    check(Family::Ds2Addr, Works, &aligned);
    check(
        Family::DsDrain,
        Works,
        &["ds_load_2addr_b32 v[4:5], v0 offset1:1; ds_load_2addr_b32 v[6:7], v0 offset1:2"],
    );
}

#[test]
fn ds_addtid() {
    let cases = [
        "s_mov_b32 m0, 0x10040; ds_load_addtid_b32 v1 offset:8",
        "s_mov_b32 m0, 0x7FF30000; s_mov_b32 exec_lo, 0xF0F0; ds_store_addtid_b32 v1 offset:65532; s_mov_b32 exec_lo, -1",
        "s_mov_b32 m0, 0x2FFFFC; ds_store_addtid_b32 v1; s_mov_b32 m0, 0x10040; ds_load_addtid_b32 v1",
        "s_or_b32 m0, s2, 0x10000; ds_load_b32 v1, v0; ds_load_addtid_b32 v1; ds_store_addtid_b32 v2",
    ];
    check(Family::DsAddtid, Miscomputes, &cases);
}

#[test]
fn tensor_multicast() {
    let cases = [
        "s_or_b32 s8, s8, 3; tensor_load_to_lds s[4:7], s[8:15]",
        "s_or_b32 s24, s8, 1; tensor_load_to_lds s[4:7], s[24:31], s[12:15], s[16:19]; tensor_load_to_lds s[8:11], s[24:31]",
        "s_or_b32 s24, s8, 1; tensor_load_to_lds s[8:11], s[24:31]; tensor_store_from_lds s[8:11], s[24:31]",
        "s_or_b32 s8, s8, 3; tensor_load_to_lds s[4:7], s[8:15]; s_add_co_u32 s5, s5, 64; tensor_load_to_lds s[4:7], s[8:15]; \
         tensor_load_to_lds s[16:19], s[8:15]; v_mov_b32 v1, s8; tensor_load_to_lds s[4:7], s[8:15]",
    ];
    check(Family::TensorMulticast, Stops(End::Multicast), &cases);
}

#[test]
fn add_pc() {
    let cases = [
        "s_add_pc_i64 4; v_mov_b32 v1, 0",
        "s_add_pc_i64 far - back; back: v_mov_b32 v1, 0; s_branch done; far: s_add_pc_i64 back - done; done:",
        "s_add_pc_i64 400000; .fill 100000, 4, 0xBF9F0000",
    ];
    check(Family::AddPc, Stops(End::AddPc), &cases);
}

#[test]
fn flat_scratch_base() {
    let cases = [
        "s_mov_b64 s[2:3], src_flat_scratch_base_hi",
        "v_add_nc_u64 v[2:3], src_flat_scratch_base_lo, v[2:3]",
        "v_mov_b64 v[2:3], src_flat_scratch_base_hi; v_mov_b32 v4, src_flat_scratch_base_lo",
        "v_cmp_gt_u64 s2, v[2:3], src_flat_scratch_base_lo; v_mul_u64 v[2:3], src_flat_scratch_base_lo, s[4:5]",
        "v_add_f64 v[2:3], src_flat_scratch_base_lo, v[4:5]",
    ];
    check(Family::FlatScratchBase, Miscomputes, &cases);
}

#[test]
fn setreg_mode() {
    let cases = [
        "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 2), 1; v_mul_f32 v1, v2, v3",
        "s_and_b32 s2, s2, 15; v_nop; s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), s2; v_add_f32 v1, v2, v3",
    ];
    check(Family::SetregMode, Races(Hazard::ModeWriteUnordered), &cases);
}

#[test]
fn barrier_isfirst() {
    // Only a program that ignores SCC can be rewritten, and A0's garbage does such a program no harm.
    let signal = "s_barrier_signal_isfirst -3; s_barrier_wait -3";
    check(Family::BarrierIsfirst, Works, &[signal]);
    let original = kernel(&format!("{signal}; s_cselect_b32 s2, 1, 2"), "");
    assert!(defect_on_a0(&original, &Launch::default()).is_some());
    assert!(rewrite(&original, &options()).is_err());
}

#[test]
fn monitor_sleep() {
    check(Family::MonitorSleep, Stops(End::EndlessSleep), &["s_monitor_sleep 0x8000"]);
}

#[test]
fn sethalt_and_entry_prologue() {
    check(Family::Sethalt, Works, &["s_sethalt 1"]);
    check(Family::EntryPrologue, Works, &["v_add_nc_u32 v1, s1, v0"]);
}

#[test]
fn wmma_k128_f32() {
    let cases = [
        "v_wmma_f32_16x16x128_fp8_fp8 v[8:15], v[16:31], v[32:47], 0",
        "v_wmma_f32_16x16x128_fp8_bf8 v[8:15], v[16:31], v[32:47], v[48:55] matrix_a_reuse neg_lo:[0,0,1]",
        "v_wmma_f32_16x16x128_bf8_fp8 v[8:15], v[16:31], v[32:47], v[8:15] matrix_b_reuse neg_hi:[0,0,1]",
        "v_wmma_f32_16x16x128_bf8_bf8 v[24:31], v[16:31], v[32:47], -4.0",
    ];
    check(Family::WmmaK128F32, Stops(End::MissingOnA0), &cases);
}

#[test]
fn wmma_k128_f16() {
    // Large elements overflow f16, and small ones give its subnormals.
    let sizes = ["", "v_or_b32 v16, 0x70707070, v16; v_or_b32 v32, 0x70707070, v32"];
    let tiny: String = (16..48).map(|at| format!("v_and_b32 v{at}, 0x81818181, v{at};")).collect();
    let products = [
        "v_wmma_f16_16x16x128_fp8_fp8 v[8:11], v[16:31], v[32:47], 0",
        "v_wmma_f16_16x16x128_fp8_bf8 v[8:11], v[16:31], v[32:47], v[8:11] neg_lo:[0,0,1] neg_hi:[0,0,1]",
        "v_wmma_f16_16x16x128_bf8_fp8 v[16:19], v[16:31], v[32:47], 0.15915494",
        "v_wmma_f16_16x16x128_bf8_bf8 v[8:11], v[16:31], v[32:47], 3",
    ];
    let unknown_mode =
        "s_and_b32 s2, s2, 0x8000FF; v_nop; v_nop; s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 24), s2";
    let modes =
        [("", ""), ("", ".amdhsa_fp16_overflow 1\n.amdhsa_float_denorm_mode_16_64 0"), (unknown_mode, "")];
    for (mode, directives) in modes {
        for size in sizes.iter().copied().chain([&*tiny]) {
            for product in products {
                let case = format!("{mode}; {size}; {product}; {B0_DISTANCE}; v_add_f16 v1.l, v2.l, v3.l");
                println!("{case} with {directives}");
                check_object(Family::WmmaK128F16, Stops(End::MissingOnA0), &kernel(&case, directives));
            }
        }
    }
}

/// Makes v4 to v7 E8M0 scales near 1, so that no block outweighs the others.
fn with_scales(product: &str) -> String {
    let scales =
        (4..8).map(|at| format!("v_and_b32 v{at}, 0x03030303, v{at}; v_or_b32 v{at}, 0x7C7C7C7C, v{at};"));
    scales.collect::<String>() + product
}

#[test]
fn wmma_m32_f4() {
    let cases = [
        "v_wmma_f32_32x16x128_f4 v[8:23], v[24:39], v[40:47], v[48:63] neg_lo:[0,0,1]",
        "v_wmma_f32_32x16x128_f4 v[32:47], v[16:31], v[8:15], v[24:39]",
        "v_wmma_scale_f32_32x16x128_f4 v[8:23], v[24:39], v[40:47], 1.0, v4, v5 matrix_b_scale:MATRIX_SCALE_ROW1",
        "v_wmma_scale_f32_32x16x128_f4 v[8:23], v[24:39], v[40:47], v[8:23], s2, v5 \
         matrix_a_scale_fmt:MATRIX_SCALE_FMT_E5M3 matrix_b_scale_fmt:MATRIX_SCALE_FMT_E5M3",
        "v_wmma_scale16_f32_32x16x128_f4 v[8:23], v[24:39], v[40:47], v[8:23], v[4:5], v[6:7]",
        "v_wmma_scale16_f32_32x16x128_f4 v[6:21], v[24:39], v[20:27], 0, v[4:5], v[6:7]",
    ];
    check(Family::WmmaM32F4, Stops(End::MissingOnA0), &cases.map(with_scales));
}

#[test]
fn wmma_scale16() {
    // Two passes round twice, so the sums are kept small enough to be exact.
    let formats = "matrix_a_fmt:MATRIX_FMT_FP4 matrix_b_fmt:MATRIX_FMT_FP4";
    let product = format!(
        "v_wmma_scale16_f32_16x16x128_f8f6f4 v[8:15], v[16:23], v[32:39], 1.0, v[4:5], v[6:7] {formats}"
    );
    check(Family::WmmaScale16, Works, &[with_scales(&product)]);
}

#[test]
fn vop3px_wrap() {
    let cases = [
        "v_wmma_f32_16x16x128_f8f6f4 v[8:15], v[16:31], v[32:47], v[8:15]",
        "v_wmma_f32_16x16x128_f8f6f4 v[8:15], v[16:27], v[32:39], 0 matrix_a_fmt:MATRIX_FMT_BF6 matrix_b_fmt:MATRIX_FMT_FP4",
    ];
    check(Family::Vop3pxWrap, Stops(End::BareWmma), &cases);
}

#[test]
fn vop3px2_src2() {
    let case = with_scales(
        ".long 0xCC350000, 0x00020B04; v_wmma_f32_16x16x128_f8f6f4 v[8:15], v[16:31], v[32:47], 0",
    );
    check(Family::Vop3px2Src2, Works, &[case]);
}

#[test]
fn wmma_coexec() {
    let producer = "v_wmma_f32_16x16x64_fp8_fp8 v[8:15], v[16:23], v[32:39], v[48:55]; v_nop";
    let consumers = [
        "v_mov_b32 v1, v15",
        "v_dual_mov_b32 v1, v2 :: v_dual_mov_b32 v16, v3",
        "s_cmp_eq_u32 s2, s2; s_cbranch_scc1 1; v_nop; v_mov_b32 v48, 0",
        "s_mov_b32 exec_lo, 0; v_mov_b32 v1, 0; v_mov_b32 v2, 0; v_mov_b32 v3, 0; s_mov_b32 exec_lo, -1; v_exp_f32 v1, v8",
        "v_nop; v_wmma_f32_16x16x32_f16 v[56:63], v[8:15], v[16:23], 0; v_nop",
    ];
    check(
        Family::WmmaCoexec,
        Races(Hazard::MatrixDistance),
        &consumers.map(|consumer| format!("{producer}; {consumer}")),
    );
}

#[test]
fn wmma_drain() {
    let producer = "v_wmma_f32_16x16x64_bf8_bf8 v[8:15], v[16:23], v[32:39], v[8:15]";
    let consumers = [
        "v_mov_b32 v1, v8",
        "v_mov_b32 v32, 0",
        "v_mov_b32 v1, 0; s_wait_alu depctr_va_vdst(1); ds_store_b32 v0, v8",
    ];
    let cases = consumers
        .map(|consumer| format!("{EXPERT}; {producer}; {producer}; {B0_DISTANCE}; v_nop; {consumer}"));
    check(Family::WmmaDrain, Races(Hazard::MatrixNotDrained), &cases);
}

#[test]
fn cvt_e5m3() {
    let cases = [
        "v_cvt_f32_fp8_e64 v1, v1 byte_sel:1 clamp; v_cvt_f32_fp8_e64 v2, s2 byte_sel:2 clamp; v_cvt_f32_fp8_e64 v3, 0x1234 clamp",
        "v_cvt_pk_fp8_f32 v1.l, v1, v2 clamp; v_cvt_pk_fp8_f32 v2.l, v3, v2 clamp; v_cvt_pk_fp8_f32 v3.l, v3, v3 clamp",
        "v_cvt_pk_fp8_f32 v1.h, -s2, 0x40490FDB op_sel:[0,0,1] clamp; v_cvt_pk_fp8_f32 v2.l, 1.0, |v3| clamp",
        "v_cvt_sr_fp8_f32 v1, v1, v2 byte_sel:3 clamp; v_cvt_sr_fp8_f32 v2, 0x3F9E0652, v2 clamp; v_cvt_sr_fp8_f32 v3, s2, s3 clamp",
        "s_mov_b32 exec_lo, 0x0FF0F0F3; v_cvt_pk_fp8_f32_e64_dpp v1.l, v2, v3 clamp row_shl:3 bank_mask:0xB; s_mov_b32 exec_lo, -1",
        "v_cvt_f32_fp8_e64_dpp v1, v1 byte_sel:3 clamp dpp8:[7,0,5,2,3,4,1,6]",
    ];
    check(Family::CvtE5m3, Miscomputes, &cases);
}

#[test]
fn cvt_scale_block16() {
    let narrow = [4, 5, 6, 7, 13].map(|select| {
        format!(
            "v_cvt_scale_pk8_f16_fp4 v[8:11], v1, v4 scale_sel:{select}
             v_cvt_scale_pk16_f32_bf6 v[16:31], v[32:34], v5 scale_sel:{select}
             v_cvt_scale_pk8_bf16_fp4 v[12:15], v1, 0x7C7D7E7F scale_sel:{select}"
        )
    });
    let eight_bit = [8, 9, 10, 11].map(|select| {
        format!(
            "v_cvt_scale_pk8_f32_fp8 v[8:15], v[2:3], v4 scale_sel:{select}
             v_cvt_scale_pk8_bf16_bf8 v[16:19], v[2:3], s2 scale_sel:{select}"
        )
    });
    // The ISA guide forbids a result that overlaps a source, but Triton emits it.
    let overlapping = [
        "v_cvt_scale_pk8_bf16_fp4 v[4:7], v5, v4 scale_sel:5".to_owned(),
        "v_cvt_scale_pk8_bf16_fp8 v[2:5], v[2:3], v4 scale_sel:8".to_owned(),
    ];
    for exec in ["-1", "0x00F3C00F"] {
        let cases = narrow.iter().chain(&eight_bit).chain(&overlapping);
        let cases = cases
            .map(|case| with_scales(&format!("s_mov_b32 exec_lo, {exec}; {case}; s_mov_b32 exec_lo, -1")));
        check(Family::CvtScaleBlock16, Stops(End::MissingOnA0), &cases.collect::<Vec<_>>());
    }
}
