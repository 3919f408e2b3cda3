use hotswap_tool::verify::verify;
use hotswap_tool::{Families, Family};

use crate::output::{Output, SITE, kernel};

const TRIGGERS: [(Family, &str); 16] = [
    (Family::Clause, "s_clause 1\ns_load_b32 s20, s[0:1], 0\ns_load_b32 s21, s[0:1], 4"),
    (Family::ClusterLoad, "cluster_load_b32 v1, v8, s[4:5]"),
    (Family::Ds2Addr, SITE),
    (Family::DsAddtid, "ds_store_addtid_b32 v5"),
    (Family::TensorMulticast, "tensor_load_to_lds s[0:3], s[4:11]"),
    (Family::AddPc, "s_add_pc_i64 0"),
    (Family::FlatScratchBase, "v_add_nc_u64 v[0:1], src_flat_scratch_base_lo, v[0:1]"),
    (Family::SetregMode, "s_setreg_imm32_b32 hwreg(1, 25, 1), 1"),
    (Family::BarrierIsfirst, "s_barrier_signal_isfirst -3"),
    (Family::MonitorSleep, "s_monitor_sleep 0x8000"),
    (Family::CvtE5m3, "v_cvt_f32_fp8_e64 v1, v2 clamp"),
    (Family::CvtScaleBlock16, "v_cvt_scale_pk8_f16_fp4 v[0:3], v4, v6 scale_sel:5"),
    (Family::WmmaK128F16, "v_wmma_f16_16x16x128_fp8_fp8 v[100:103], v[16:31], v[32:47], v[8:11]"),
    (Family::WmmaK128F32, "v_wmma_f32_16x16x128_fp8_bf8 v[110:117], v[16:31], v[32:47], v[8:15]"),
    (Family::WmmaM32F4, "v_wmma_f32_32x16x128_f4 v[120:135], v[16:31], v[32:39], 0"),
    (Family::Vop3pxWrap, "v_wmma_f32_16x16x128_f8f6f4 v[140:147], v[16:31], v[32:47], 0"),
];

fn with_every_trigger() -> Output {
    Output::of(&TRIGGERS.map(|(_, text)| text).join("\n"))
}

#[test]
fn an_original_shows_its_triggers_and_an_output_none() {
    let Output { original, bytes } = with_every_trigger();
    let findings = verify(&original, &original, Families::default()).unwrap();
    let families: Vec<_> = findings.iter().map(|finding| finding.family).collect();
    assert_eq!(families, TRIGGERS.map(|(family, _)| Some(family)), "{findings:#?}");
    assert!(findings.iter().all(|finding| finding.function == "k" && finding.original == finding.rewritten));
    assert_eq!(verify(&original, &original, Families::NONE).unwrap(), []);
    assert_eq!(verify(&bytes, &bytes, Families::default()).unwrap(), []);
}

#[test]
fn an_unreadable_object_is_an_error_that_names_it() {
    let object = kernel("s_nop 0").assemble();
    let error = verify(&object, &object[..100], Families::default()).unwrap_err();
    assert!(error.to_string().contains("in the rewritten object"), "{error}");
    assert!(verify(b"text", &object, Families::default()).is_err());
}

#[test]
fn damage_to_either_object_never_panics() {
    let good = with_every_trigger();
    let (mut random, mut noticed) = (fastrand::Rng::with_seed(1), 0);
    let rounds = 600;
    for round in 0..rounds {
        let mut pair = good.clone();
        let code = good.section(".text");
        let bytes = if round % 2 == 0 { &mut pair.bytes } else { &mut pair.original };
        let at = if round % 3 == 0 { random.usize(..bytes.len()) } else { code + random.usize(..160) };
        bytes[at] ^= random.u8(1..);
        let verdict = verify(&pair.original, &pair.bytes, Families::default());
        noticed += usize::from(!verdict.is_ok_and(|findings| findings.is_empty()));
    }
    assert!(noticed > rounds / 2, "only {noticed} of {rounds} were noticed");
}
