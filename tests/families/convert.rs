//! The families of conversions.

use crate::harness::case;
use crate::semantics::{ALL_LANES, EXPERT, SOME_LANES, between, either_banks, uses};

const UNPACK: &str = "v_cvt_f32_fp8_e64 v1, v2 byte_sel:1 clamp";
const PACK: &str = "v_cvt_pk_fp8_f32 v1.h, v2, v3 op_sel:[0,0,1] clamp";
const STOCHASTIC: &str = "v_cvt_sr_fp8_f32 v1, v2, v3 byte_sel:2 clamp";
const SATURATING: &str = ".amdhsa_fp16_overflow 1";

/// The first VGPRs of each bank.
fn first_of_each_bank(count: u16) -> String {
    uses((0..4).flat_map(|bank| 256 * bank..256 * bank + count))
}

/// Makes v1 to v3 floats within and just around UE5M3's range.
fn in_range() -> String {
    (1..4)
        .map(|v| format!("v_and_b32 v{v}, 0x8fffffff, v{v} \n v_add_nc_u32 v{v}, 0x37000000, v{v} \n"))
        .collect()
}

#[test]
fn a_byte_is_unpacked_in_six_instructions() {
    let expected = "v_bfe_u32 v1, v2, 8, 8
                    v_lshl_add_u32 v1, v1, 20, 0x38000000
                    v_fma_f32 v0, v1, 2.0, 0xb8800000
                    v_min_num_f32 v1, v1, |v0|
                    v_sub_nc_u32 v0, v1, 0x47efff00 clamp
                    v_mad_u32_u24 v1, v0, 0x37b3d0, v1";
    between("", &uses(1..3), 16, [UNPACK, expected]);
    between("s_set_vgpr_msb 0x55", &uses(257..259), 512, [UNPACK, expected]);
}

#[test]
fn the_source_that_is_overwritten_is_packed_first() {
    let round = |source: &str, selector: u32| {
        format!(
            "v_bfe_u32 v0, {source}, 0, 31
             v_bfe_u32 v3, v0, 20, 1
             v_add3_u32 v3, v0, v3, 0xc807ffff
             v_ashrrev_i32 v3, 20, v3
             v_mul_f32 v0, 0x48000000, v0
             v_rndne_f32 v0, v0
             v_cvt_u32_f32 v0, v0
             v_min_u32 v0, 8, v0
             v_med3_i32 v3, v3, v0, 0xff
             v_perm_b32 v1, v3, v1, {selector} \n"
        )
    };
    for (sources, expected) in [
        ("v1, v2", round("v1", 0x0302_0104) + &round("v2", 0x0302_0400)),
        ("-v2, |v1|", round("v1", 0x0302_0400) + &round("v2", 0x0302_0104)),
        ("v1, v1", round("v1", 0x0302_0404)),
    ] {
        between("", &uses(1..3), 16, [&format!("v_cvt_pk_fp8_f32 v1.l, {sources} clamp"), &expected]);
    }
}

#[test]
fn knowing_fp16_overflow_shortens_a_narrowing() {
    let unknown = "s_cbranch_scc1 past \n s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 23, 1), 1 \n past:";
    for (site, lengths) in [(PACK, [20, 24, 25]), (STOCHASTIC, [13, 15, 16])] {
        let either = case(&format!("{unknown} \n {site}")).length() - 2;
        assert_eq!([case(site).length(), case(site).directives(SATURATING).length(), either], lengths);
    }
}

#[test]
fn e5m3_takes_every_kind_of_source() {
    let sources =
        ["v1", "s2", "0x40490fdb", "4.0", "-7", "m0", "exec_lo", "null", "src_scc", "src_shared_base"];
    let sites = sources.iter().flat_map(|source| {
        [
            format!("v_cvt_f32_fp8_e64 v1, {source} byte_sel:3 clamp"),
            format!("v_cvt_pk_fp8_f32 v1.l, {source}, s3 clamp"),
            format!("v_cvt_pk_fp8_f32 v1.h, v2, {source} op_sel:[0,0,1] clamp"),
            format!("v_cvt_sr_fp8_f32 v1, {source}, v1 byte_sel:1 clamp"),
            format!("v_cvt_sr_fp8_f32 v1, v3, {source} clamp"),
        ]
    });
    let body: String =
        sites.map(|site| format!("{} {SOME_LANES} \n {site} \n {}", in_range(), uses(1..4))).collect();
    case(&body).is_equivalent();
    case(&body).directives(SATURATING).is_equivalent();
}

#[test]
fn dpp_leaves_the_same_lanes_unwritten() {
    let controls = [
        "row_shl:3 bank_mask:0xb",
        "row_shr:1 row_mask:0x1 bound_ctrl:1",
        "quad_perm:[3,0,1,1] fi:1",
        "dpp8:[7,0,5,2,3,4,1,6]",
        "dpp8:[1,2,3,4,5,6,7,0] fi:1",
    ];
    let sites = [
        "v_cvt_f32_fp8_e64_dpp v1, v1 byte_sel:2 clamp",
        "v_cvt_pk_fp8_f32_e64_dpp v1.l, -v2, v1 clamp",
        "v_cvt_pk_fp8_f32_e64_dpp v1.h, v2, v2 op_sel:[0,0,1] clamp",
        "v_cvt_sr_fp8_f32_e64_dpp v1, v2, s3 byte_sel:3 clamp",
    ];
    for site in sites {
        let run = |control| format!("{} {SOME_LANES} \n {site} {control} \n {}", in_range(), uses(1..4));
        case(&controls.map(run).concat()).is_equivalent();
    }
}

#[test]
fn conversions_are_right_in_any_banks() {
    let sites = [
        UNPACK,
        PACK,
        STOCHASTIC,
        "v_cvt_pk_fp8_f32 v1.l, v2, v1 clamp",
        "v_cvt_sr_fp8_f32_e64_dpp v1, v1, v1 clamp row_shl:1",
        "v_cvt_scale_pk8_f16_fp4 v[4:7], v1, v2 scale_sel:7",
        "v_cvt_scale_pk8_f16_fp8 v[254:257], v[0:1], v2 scale_sel:11",
    ];
    let after = format!(
        "s_cselect_b32 s2, 1, 2 \n {} {}",
        first_of_each_bank(8),
        uses([254, 255, 510, 511, 766, 767])
    );
    for site in sites {
        for (before, banks) in
            [("", "s_set_vgpr_msb 0x9e"), (EXPERT, "s_set_vgpr_msb 0x41"), ("", &either_banks(0x04, 0x81))]
        {
            case(&format!("{before} \n {} {SOME_LANES} \n {banks} \n {site} \n {after}", in_range()))
                .is_equivalent();
        }
    }
}

#[test]
fn banks_that_the_wave_cannot_have_are_not_tested_for() {
    // Only the bank of third sources, which the conversion lacks, is not 0.
    let site = "s_mov_b32 s2, 0x80000 \n s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 2), s2 \n s_nop 0";
    let case = case(&format!("{site} \n {UNPACK} \n v_fma_f32 v2, v1, v1, 1.0 \n {}", uses(1..3))).vgprs(256);
    case.is_equivalent();
    assert!(!case.listing().iter().any(|line| line.starts_with("s_cmp")), "{:#?}", case.listing());
}

#[test]
fn other_fp8_conversions_stay() {
    let others =
        "v_cvt_f32_fp8 v1, v2 \n v_cvt_f32_fp8_e64 v1, v2 byte_sel:1 \n v_cvt_pk_fp8_f32 v1.l, v2, v3
                  v_cvt_f32_fp8 v1, v200 \n v_cvt_sr_fp8_f32 v1, v2, v3 \n v_cvt_pk_fp8_f16 v1.l, v2";
    case(others).is_unchanged();
    case(others).is_quiet();
    let from_f16 = case("v_cvt_pk_fp8_f16 v1.l, v2 clamp");
    from_f16.is_unchanged();
    from_f16.warns("from f16 to fp8");
}

#[test]
fn narrow_sources_swap_two_scale_bytes() {
    let conversion =
        |scale: &str, select| format!("v_cvt_scale_pk16_f16_fp6 v[8:15], v[2:4], {scale} scale_sel:{select}");
    let swap = "v_perm_b32 v0, v6, v6, 0x03010200";
    for select in [4, 7, 13] {
        let (site, converted) = (conversion("v6", select), conversion("v0", select & 3));
        between(ALL_LANES, &uses(8..16), 16, [&site, &format!("{swap} \n {converted}")]);
        let in_all_lanes = format!(
            "s_mov_b32 s0, exec_lo \n s_wait_xcnt 0 \n {ALL_LANES} \n {swap} \n s_mov_b32 exec_lo, s0"
        );
        between(SOME_LANES, &uses(8..16), 16, [&site, &format!("{in_all_lanes} \n {converted}")]);
    }
    between("", &uses(8..16), 16, [&conversion("0x7c7d7e7f", 5), &conversion("0x7c7e7d7f", 1)]);
    between(
        "s_mov_b32 s2, 0x7c7d7e7f",
        &uses(8..16),
        16,
        [&conversion("s2", 6), &conversion("0x7c7e7d7f", 2)],
    );
    between("s_mov_b32 s2, 0x7c7d7d7f", &uses(8..16), 16, [&conversion("s2", 6), &conversion("s2", 2)]);
    for scale in ["s2", "exec_lo", "1.0"] {
        case(&format!("s_mov_b32 exec_lo, s3 \n {} \n {}", conversion(scale, 5), uses(8..16)))
            .is_equivalent();
    }
    case(&[0, 3, 8, 11].map(|select| conversion("v6", select)).join("\n")).is_unchanged();
    case(&conversion("1.0", 4)).warns("inline constant");
}

#[test]
fn eight_bit_sources_convert_each_half_of_the_wave() {
    let conversion = |d: &str, scale: &str, select| {
        format!("v_cvt_scale_pk8_bf16_bf8 {d}, v[4:5], {scale} scale_sel:{select} \n")
    };
    let site = |scale, select| conversion("v[8:11]", scale, select);
    let merge: String = (0..4)
        .map(|at| format!("v_mov_b32_dpp v{}, v{at} quad_perm:[0,1,2,3] row_mask:2 \n", 8 + at))
        .collect();
    for select in 8..12 {
        let expected = conversion("v[0:3]", "v6", select - 4) + &site("v6", select - 8) + &merge;
        let case = between(SOME_LANES, &uses(8..12), 16, [&site("v6", select), &expected]);
        if matches!(select, 9 | 10) { case.warns("9 and 10") } else { case.is_quiet() }
    }
    between("", &uses(8..12), 16, [&site("0x7c7c7e7f", 10), &site("0x7c7c7e7f", 2)]).is_quiet();
    case(&(site("0x7c7c7e7f", 8) + &uses(8..12))).is_equivalent();
    case(&(0..8).map(|select| site("v6", select)).collect::<String>()).is_unchanged();
    case(&site("v6", 12)).is_refused("reserved");
}

#[test]
fn every_scaled_conversion_is_covered() {
    let sources = [
        ("pk8", "fp4", 0, 4),
        ("pk8", "fp8", 1, 8),
        ("pk8", "bf8", 1, 8),
        ("pk16", "fp6", 2, 4),
        ("pk16", "bf6", 2, 4),
    ];
    let mut body = "v_and_b32 v1, 0x03030303, v1 \n v_or_b32 v1, 0x7c7c7c7c, v1 \n".to_owned();
    for (pack, source, last, select) in sources {
        for (result, elements_per_vgpr) in [("f16", 2), ("bf16", 2), ("f32", 1)] {
            let end = 16 + if pack == "pk8" { 8 } else { 16 } / elements_per_vgpr;
            body += &format!(
                "v_cvt_scale_{pack}_{result}_{source} v[16:{}], v[2:{}], v1 scale_sel:{select} \n",
                end - 1,
                2 + last
            );
            body += &uses(16..end);
        }
    }
    case(&body).is_equivalent();
    case(&body).check(|_, report| assert_eq!(report.patches.to_string(), "cvt-scale-block16=15"));
}

#[test]
fn a_special_source_is_read_as_it_is() {
    assert_eq!(
        case("v_cvt_f32_fp8_e64 v1, src_shared_limit clamp").listing()[0],
        "v_bfe_u32 v1, src_shared_limit, 0, 8"
    );
}
