//! The families of matrix instructions.

use hotswap_tool::Family;

use crate::harness::case;
use crate::semantics::{ALL_LANES, EXPERT, SOME_LANES, between, either_banks, uses};

const SCALED: &str = "v_wmma_scale_f32_16x16x128_f8f6f4";
const SCALED16: &str = "v_wmma_scale16_f32_16x16x128_f8f6f4";
const BARE: &str = "v_wmma_f32_16x16x128_f8f6f4";
const FP4: &str = "matrix_a_fmt:MATRIX_FMT_FP4 matrix_b_fmt:MATRIX_FMT_FP4";
const UPPER: &str = "matrix_a_scale:MATRIX_SCALE_ROW1";
const F16: &str = "v_wmma_f16_16x16x128_fp8_fp8";
/// `v_wmma_ld_scale_paired_b32 v40, v41`, with s0 as its unused source.
const OLD_PREFIX: &str = ".long 0xcc350000, 0x00025328";

fn nops(count: usize) -> String {
    "v_nop \n".repeat(count)
}

/// Keeps only the bits of `mask` in these VGPRs, and sets those of `ones`.
fn limit(vgprs: std::ops::Range<u16>, mask: u32, ones: u32) -> String {
    vgprs.map(|v| format!("v_and_b32 v{v}, {mask}, v{v} \n v_or_b32 v{v}, {ones}, v{v} \n")).collect()
}

/// Makes v4 to v7 scales near 1, so that no block outweighs the others.
fn scales() -> String {
    limit(4..8, 0x0101_0101, 0x7e7e_7e7e)
}

#[test]
fn k128_f32_becomes_one_scaled_wmma_in_any_banks() {
    let (a, b) = ("matrix_a_fmt:MATRIX_FMT_BF8", "matrix_b_fmt:MATRIX_FMT_BF8");
    let both = format!("{a} {b}");
    for (types, formats) in [("fp8_fp8", ""), ("fp8_bf8", b), ("bf8_fp8", a), ("bf8_bf8", &both)] {
        let operands = "v[0:7], v[250:265], v[32:47], v[8:15]";
        let site =
            format!("v_wmma_f32_16x16x128_{types} {operands} matrix_a_reuse matrix_b_reuse neg_lo:[0,0,1]");
        let expected = format!("{SCALED} {operands}, 0, 0 {formats} neg_lo:[0,0,1]");
        for banks in ["", "s_set_vgpr_msb 0xe4", &either_banks(0, 0x55)] {
            case(&format!("{banks} \n {site}")).becomes(&format!("{banks} \n {expected}"));
        }
    }
    case("v_wmma_f32_16x16x128_fp8_fp8 v[0:7], v[16:31], v[32:47], 2.0 neg_hi:[0,0,1]")
        .becomes(&format!("{SCALED} v[0:7], v[16:31], v[32:47], 2.0, 0, 0 neg_hi:[0,0,1]"));
}

#[test]
fn filler_bits_may_be_zero() {
    case(".long 0xcc800000, 0x04224110")
        .becomes(&format!("{SCALED} v[0:7], v[16:31], v[32:47], v[8:15], 0, 0"));
}

#[test]
fn k128_f16_goes_through_f32() {
    let widen = (0..8).map(|e| format!("v_cvt_f32_f16 v{e}, v{}.{} \n", 12 + e / 2, ["l", "h"][e % 2]));
    let widen = widen.map(|line| line.replace("f16 ", if line.contains(".h") { "f16_e64 " } else { "f16 " }));
    let pack: String =
        (0..4).map(|j| format!("v_cvt_pk_f16_f32 v{}, v{}, v{} \n", 8 + j, 2 * j, 2 * j + 1)).collect();
    let product = |c| format!("{SCALED} v[0:7], v[16:31], v[32:47], {c}, 0, 0 \n {} {pack}", nops(8));

    let site = format!("{F16} v[8:11], v[16:31], v[32:47], v[12:15]");
    between(ALL_LANES, &uses(8..12), 48, [&site, &(widen.collect::<String>() + &product("v[0:7]"))]);

    // Without knowledge of EXEC, all lanes are turned on.
    let in_all_lanes = format!(
        "s_mov_b32 s0, exec_lo \n s_wait_xcnt 0 \n {ALL_LANES} \n {} s_mov_b32 exec_lo, s0",
        product("-2.0")
    );
    between("", &uses(8..12), 48, [&format!("{F16} v[8:11], v[16:31], v[32:47], -2.0"), &in_all_lanes]);
}

#[test]
fn k128_f16_pays_only_for_the_modes_that_it_may_meet() {
    let site = || case(&format!("{ALL_LANES} \n {F16} v[8:11], v[16:31], v[32:47], v[12:15]"));
    assert_eq!(site().length(), 1 + 13);
    assert_eq!(site().directives(".amdhsa_fp16_overflow 1").length(), 1 + 21);
    assert_eq!(site().directives(".amdhsa_float_denorm_mode_16_64 0").length(), 1 + 15);
}

#[test]
fn k128_f16_keeps_subnormals_and_saturates_in_every_mode() {
    let either = |write: &str| {
        format!(
            "s_load_b32 s2, s[0:1], 0 \n s_wait_kmcnt 0 \n s_cmp_eq_u32 s2, 0 \n s_cbranch_scc1 past \n {write} \n past:"
        )
    };
    let overflow = either("v_nop \n v_nop \n s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 23, 1), 1");
    let (tiny, huge) = (limit(16..48, 0x8181_8181, 0), limit(16..48, 0x0303_0303, 0x7070_7070));
    for (mode, inputs) in
        [("s_denorm_mode 3", &tiny), (&either("s_denorm_mode 1"), &tiny), (&overflow, &huge)]
    {
        for c in ["v[8:11]", "7", "0.15915494"] {
            // The addition shows the denormal mode afterwards.
            let after = format!("v_pk_add_f16 v12, v8, v9 \n {}", uses(8..13));
            case(&format!("{inputs} {mode} \n {F16} v[8:11], v[16:31], v[32:47], {c} \n {after}"))
                .is_equivalent();
        }
    }
}

#[test]
fn k128_f16_saturates_under_a_mode_that_is_known() {
    let huge = limit(16..48, 0x0303_0303, 0x7070_7070);
    case(&format!("{huge} {F16} v[8:11], v[16:31], v[32:47], 0 \n {}", uses(8..12)))
        .directives(".amdhsa_fp16_overflow 1")
        .is_equivalent();
}

#[test]
fn k128_f16_keeps_subnormals_under_a_mode_that_keeps_only_some() {
    let tiny = limit(16..48, 0x8181_8181, 0);
    for mode in [4, 8] {
        case(&format!(
            "{tiny} s_denorm_mode {mode} \n {F16} v[8:11], v[16:31], v[32:47], 7 \n {}",
            uses(8..12)
        ))
        .is_equivalent();
    }
}

#[test]
fn k128_f16_follows_its_tuples_through_the_banks() {
    let site = format!("{F16} v[254:257], v[16:31], v[32:47], v[254:257]");
    let after = uses((254..258).chain(510..514).chain(766..770));
    for banks in ["s_set_vgpr_msb 0", "s_set_vgpr_msb 0x96", &either_banks(0x41, 0x12)] {
        for before in [ALL_LANES, SOME_LANES, EXPERT] {
            case(&format!("{before} \n {banks} \n {site} \n {after}")).is_equivalent();
        }
    }
    case(&format!("s_set_vgpr_msb 0xc0 \n {site}")).is_refused("runs past the last VGPR");
}

#[test]
fn m32_becomes_two_halves() {
    let halves = |op: &str, c: [&str; 2], scales: &str, modifiers: &str| {
        format!(
            "{op} v[0:7], v[16:23], v[32:39], {}, {scales} {FP4} {modifiers}
             {op} v[8:15], v[24:31], v[32:39], {}, {scales} {FP4} {UPPER} {modifiers}",
            c[0], c[1]
        )
    };
    let (operands, c) = ("v[0:15], v[16:31], v[32:39]", ["v[48:55]", "v[56:63]"]);
    let (negated, e4m3) = (
        "neg_lo:[0,0,1] neg_hi:[0,0,1]",
        "matrix_b_scale:MATRIX_SCALE_ROW1 matrix_b_scale_fmt:MATRIX_SCALE_FMT_E4M3",
    );
    for (site, expected) in [
        (
            format!("v_wmma_f32_32x16x128_f4 {operands}, v[48:63] {negated}"),
            halves(SCALED, c, "0, 0", negated),
        ),
        (
            format!("v_wmma_scale_f32_32x16x128_f4 {operands}, 1.0, v40, s3 {UPPER} {e4m3} matrix_a_reuse"),
            halves(SCALED, ["1.0"; 2], "v40, s3", e4m3),
        ),
        (
            format!("v_wmma_scale16_f32_32x16x128_f4 {operands}, v[48:63], v[40:41], v[42:43]"),
            halves(SCALED16, c, "v[40:41], v[42:43]", ""),
        ),
        (
            format!("{OLD_PREFIX} \n v_wmma_f32_32x16x128_f4 {operands}, v[48:63]"),
            halves(SCALED, c, "v40, v41", ""),
        ),
    ] {
        for banks in ["", "s_set_vgpr_msb 0x6c", &either_banks(0, 0x55)] {
            case(&format!("{banks} \n {site}")).becomes(&format!("{banks} \n {expected}"));
        }
    }
}

#[test]
fn m32_switches_banks_for_a_half_that_crosses() {
    let expected = format!(
        "{SCALED} v[248:255], v[16:23], v[32:39], v[248:255], 0, 0 {FP4}
         s_wait_xcnt 0 \n s_set_vgpr_msb 0x0151
         {SCALED} v[0:7], v[24:31], v[32:39], v[0:7], 0, 0 {FP4} {UPPER}
         s_set_vgpr_msb 0x5101"
    );
    let site = "v_wmma_f32_32x16x128_f4 v[248:263], v[16:31], v[32:39], v[248:263]";
    between(
        "s_set_vgpr_msb 1",
        &format!("ds_store_b32 v1, v1 \n {}", uses(248..264)),
        1024,
        [site, &expected],
    );
    case(&format!("{} \n {site} \n {}", either_banks(0x41, 0x10), uses((248..264).chain(504..520))))
        .is_equivalent();
}

#[test]
fn m32_orders_its_halves_by_physical_overlap() {
    let site = "v_wmma_f32_32x16x128_f4 v[0:15], v[16:31], v[0:7], 0";
    let lower = format!("{SCALED} v[0:7], v[16:23], v[0:7], 0, 0, 0 {FP4}");
    let upper = format!("{SCALED} v[8:15], v[24:31], v[0:7], 0, 0, 0 {FP4} {UPPER}");
    between("", &uses(0..16), 32, [site, &format!("{upper} \n {lower}")]);
    between("s_set_vgpr_msb 4", &uses(0..16), 512, [site, &format!("{lower} \n {upper}")]);
    case(&format!("{} \n {site} \n {}", either_banks(0, 4), uses(0..16))).is_equivalent();
}

#[test]
fn m32_puts_a_half_in_scratch_when_no_order_will_do() {
    let copies =
        (0..8).step_by(2).map(|at| format!("v_mov_b64 v[{}:{}], v[{at}:{}] \n", at + 16, at + 17, at + 1));
    let expected = format!(
        "{SCALED} v[0:7], v[32:39], v[12:19], 0, 0, 0 {FP4} {UPPER}
         {SCALED} v[8:15], v[24:31], v[12:19], 0, 0, 0 {FP4} \n {} {}",
        nops(4),
        copies.collect::<String>()
    );
    let site = "v_wmma_f32_32x16x128_f4 v[8:23], v[24:39], v[12:19], 0";
    between(ALL_LANES, &uses(8..24), 48, [site, &expected]);

    // Scales are in the first bank whatever the mode says.
    let site = "v_wmma_scale_f32_32x16x128_f4 v[0:15], v[24:39], v[8:15], 0, v4, v5";
    for banks in [0x00, 0x05, 0x45] {
        case(&format!("{} s_set_vgpr_msb {banks} \n {site} \n {}", scales(), uses((0..16).chain(256..272))))
            .is_equivalent();
    }
}

#[test]
fn m32_spares_a_scale_that_one_half_overwrites() {
    for site in [
        "v_wmma_scale_f32_32x16x128_f4 v[4:19], v[24:39], v[40:47], 0, v4, 0",
        "v_wmma_scale16_f32_32x16x128_f4 v[6:21], v[24:39], v[40:47], 0, v[6:7], v[4:5]",
    ] {
        case(&format!("{} {site} \n {}", scales(), uses(4..22))).is_equivalent();
    }
}

#[test]
fn a_bare_wmma_is_wrapped_and_a_branch_lands_on_the_prefix() {
    let operands = "v[0:7], v[16:27], v[32:39], v[0:7]";
    let formats = "matrix_a_fmt:MATRIX_FMT_BF6 matrix_b_fmt:MATRIX_FMT_FP4";
    let (site, expected) =
        (format!("{BARE} {operands} {formats}"), format!("{SCALED} {operands}, 0, 0 {formats}"));
    between("s_branch here \n s_nop 0 \n here:", &uses(0..8), 48, [&site, &expected]);
    case(&site).disable("vop3px-wrap").is_unchanged();
}

#[test]
fn the_unused_source_of_a_prefix_is_set_in_place() {
    let operands = "v[0:7], v[16:31], v[48:63], 0";
    let old = case(&format!("{OLD_PREFIX} \n {BARE} {operands}"));
    old.becomes(&format!("{SCALED} {operands}, v40, v41"));
    old.check(|_, report| assert_eq!(report.patches.to_string(), "vop3px2-src2=1"));
    case(&format!("{SCALED} {operands}, v40, v41")).is_unchanged();

    let wide = || case(&format!("{OLD_PREFIX} \n v_wmma_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], 0"));
    wide().check(|_, report| assert_eq!(report.patches.to_string(), "wmma-m32-f4=1,vop3px2-src2=1"));
    wide()
        .disable("wmma-m32-f4")
        .becomes("v_wmma_scale_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], 0, v40, v41");
}

#[test]
fn reuse_bits_go_wherever_matrix_code_changes() {
    let others = |reuse: &str| {
        format!(
            "v_wmma_f32_16x16x32_f16 v[64:71], v[16:23], v[32:39], 0 {reuse}
             {SCALED} v[72:79], v[16:31], v[32:47], 0, v4, v5 {reuse}
             {SCALED} v[80:87], v[16:23], v[32:39], 0, v4, v5 {FP4} \n"
        )
    };
    let (reusing, cleared) = (others("matrix_a_reuse matrix_b_reuse"), others(""));
    case(&format!("{reusing} s_clause 0 \n s_load_b32 s2, s[0:1], 0"))
        .becomes(&format!("{reusing} s_nop 0 \n s_load_b32 s2, s[0:1], 0"));
    let operands = "v[0:7], v[16:31], v[32:47], 0";
    case(&format!("{reusing} {BARE} {operands}")).becomes(&format!("{cleared} {SCALED} {operands}, 0, 0"));

    // Here the bits are on a WMMA that gets spacing, and on one that is fixed in place.
    let (first, second) = (
        "v_wmma_f32_16x16x32_f16 v[0:7], v[16:23], v[32:39], 0",
        "v_wmma_f32_16x16x32_f16 v[8:15], v[0:7], v[32:39], 0",
    );
    let operands = "v[64:71], v[16:31], v[48:63], 0";
    case(&format!("{first} \n {second} matrix_b_reuse \n .long 0xcc352000, 0x00025328 \n {BARE} {operands}"))
        .becomes(&format!("{first} \n {} {second} \n {SCALED} {operands}, v40, v41", nops(5)));
}

#[test]
fn what_has_no_published_meaning_is_refused_or_warned_of() {
    for prefix in ["v_wmma_ld_scale_paired_b32 v1, v2", "v_wmma_ld_scale16_paired_b64 v[2:3], v[4:5]"] {
        case(prefix).is_refused("must be followed directly");
        case(&format!("{prefix} \n v_wmma_f32_16x16x128_fp8_fp8 v[0:7], v[16:31], v[32:47], 0"))
            .is_refused("must be followed directly");
    }
    for opcode in ["33", "80", "84", "88"] {
        case(&format!(".long 0xcc{opcode}8000, 0x04224110")).is_refused("bit 15");
    }
    case(".long 0xcc358000, 0x04010080, 0xcc330000, 0x04224110").is_refused("bit 15");
    case(".long 0xcc350000, 0x04010080, 0xcc338000, 0x04224110").is_refused("bit 15");

    let scaled = |scales| case(&format!("{SCALED} v[0:7], v[16:31], v[32:47], 0, {scales}"));
    scaled("v1, 2").warns("constant other than 0");
    scaled("v1, 2").is_unchanged();
    scaled("0, s3").is_quiet();
    case("v_wmma_scale_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], 0, 1.0, 0")
        .warns("constant other than 0");
}

#[test]
fn scale16_is_kept_unless_asked_for() {
    let site = || case(&format!("{SCALED16} v[8:15], v[16:31], v[32:47], 0, s[2:3], 0"));
    site().is_unchanged();
    site().enable("wmma-scale16").becomes(&format!("{SCALED} v[8:15], v[16:31], v[32:47], 0, s2, 0"));
}

#[test]
fn scale16_becomes_two_masked_passes() {
    let masked = |parity| -> String {
        let source = |at: usize| if at / 2 % 2 == parity { format!("v{}", 16 + at) } else { "0".into() };
        (0..8).map(|at| format!("v_mov_b32 v{at}, {} \n", source(at))).collect()
    };
    let site = format!("{SCALED16} v[8:15], v[16:23], v[32:39], 1.0, v[40:41], s[2:3] {FP4} neg_lo:[0,0,1]");
    case(&format!("{ALL_LANES} \n {site}")).enable("wmma-scale16").becomes(&format!(
        "{ALL_LANES} \n v_perm_b32 v24, v41, v40, 0x06040200 \n {}
         {SCALED} v[8:15], v[0:7], v[32:39], 1.0, v24, s2 {FP4} neg_lo:[0,0,1] \n {}
         v_perm_b32 v24, v41, v40, 0x07050301 \n {}
         {SCALED} v[8:15], v[0:7], v[32:39], v[8:15], v24, s2 {FP4}",
        masked(0),
        nops(4),
        masked(1)
    ));
}

#[test]
fn scale16_is_exact_where_the_sums_are() {
    // Each format's VGPRs, and the bits to keep and to set so that its elements are few powers of two apart.
    let formats = [
        ("FP8", 16, 0x8787_8787, 0x3838_3838),
        ("BF8", 16, 0x8383_8383, 0x3c3c_3c3c),
        ("FP6", 12, u32::MAX, 0),
        ("FP4", 8, u32::MAX, 0),
    ];
    for (a, a_size, a_mask, a_ones) in formats {
        for (b, b_size, b_mask, b_ones) in formats {
            // An infinity, which must not meet a zero.
            let infinity = if b == "BF8" { "v_writelane_b32 v33, 0x7c, 3" } else { "" };
            let inputs =
                limit(16..32, a_mask, a_ones) + &limit(32..48, b_mask, b_ones) + &scales() + infinity;
            let d = if a == b { "v[16:23]" } else { "v[8:15]" };
            let (a_last, b_last) = (15 + a_size, 31 + b_size);
            let site = format!(
                "{SCALED16} {d}, v[16:{a_last}], v[32:{b_last}], 2.0, v[4:5], v[6:7] \
                 matrix_a_fmt:MATRIX_FMT_{a} matrix_b_fmt:MATRIX_FMT_{b} {UPPER} neg_lo:[0,0,1]"
            );
            case(&format!("{inputs} \n {site} \n {}", uses(4..48))).enable("wmma-scale16").is_equivalent();
        }
    }
}

#[test]
fn scale16_composes_with_the_32_row_form() {
    for (banks, b) in [
        ("s_set_vgpr_msb 0", 40),
        ("s_set_vgpr_msb 0", 12),
        ("s_set_vgpr_msb 0x49", 40),
        (&either_banks(0, 0x40), 12),
    ] {
        let site = format!(
            "v_wmma_scale16_f32_32x16x128_f4 v[8:23], v[24:39], v[{b}:{}], 0.5, v[4:5], v[6:7]",
            b + 7
        );
        let case = case(&format!("{} {banks} \n {site} \n {}", scales(), uses((4..48).chain(264..280))));
        let case = case.enable("wmma-scale16");
        case.is_equivalent();
        case.check(|_, report| {
            assert_eq!([Family::WmmaM32F4, Family::WmmaScale16].map(|f| report.patches.get(f)), [1, 1])
        });
        assert!(!case.listing().iter().any(|line| line.contains("scale16")));
    }
}

#[test]
fn scale16_stays_within_the_scratch_that_it_masks_an_8_bit_matrix_in() {
    let inputs = limit(16..48, 0x8787_8787, 0x3838_3838) + &scales();
    let site = format!("{SCALED16} v[8:15], v[16:31], v[32:47], 0, v[4:5], v[6:7]");
    case(&format!("{inputs} {site} \n {}", uses((4..48).chain(64..68))))
        .enable("wmma-scale16")
        .is_equivalent();
}
