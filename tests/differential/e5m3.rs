//! UE5M3 conversions, against a search through the format's 255 values: every byte and every rounding boundary.

use hotswap_interpreter::{Launch, Program, Stepping, buffer, run};
use hotswap_support::Kernel;

use crate::rewritten;

/// What the destination holds before a conversion.
const OLD: u32 = 0xA1B2_C3D4;

/// The value of a code. That of 255, the NaN, is where the next value would lie.
fn value(code: u32) -> f64 {
    match code {
        0..8 => f64::from(code) * 2f64.powi(-17),
        _ => f64::from(8 + code % 8) * 2f64.powi(code as i32 / 8 - 18),
    }
}

/// Rounds `bits` down to a code, and then up if `goes_up` says so of that code and the share of a step left over.
fn narrowed(bits: u32, saturates: bool, goes_up: impl Fn(u32, f64) -> bool) -> u32 {
    let x = f64::from(f32::from_bits(bits)).abs();
    let Some(below) = (0..255).rfind(|&code| value(code) <= x) else { return 0xFF };
    let share = (x - value(below)) / (value(below + 1) - value(below));
    (below + u32::from(goes_up(below, share))).min(0xFF - u32::from(saturates))
}

fn nearest(bits: u32, saturates: bool) -> u32 {
    narrowed(bits, saturates, |below, share| share > 0.5 || share == 0.5 && below % 2 == 1)
}

fn stochastic(bits: u32, seed: u32, saturates: bool) -> u32 {
    narrowed(bits, saturates, |below, share| {
        (below > 0 || share >= 0.5) && share + f64::from(seed) / 2f64.powi(32) >= 1.0
    })
}

/// Every value and midpoint with the floats on either side, the extremes of f32, and all these negated.
fn boundaries() -> Vec<u32> {
    let points = (0..256).flat_map(|code| [value(code), value(code).midpoint(value(code + 1))]);
    let extremes =
        [f32::MIN_POSITIVE, 1e-20, 1e20, f32::MAX, f32::INFINITY, f32::NAN, f32::from_bits(0x7FFF_FFFE)];
    let centres = points.map(|point| point as f32).chain(extremes).map(f32::to_bits);
    centres
        .flat_map(|bits| [bits.saturating_sub(1), bits, bits + 1])
        .flat_map(|bits| [bits, bits | 1 << 31])
        .collect()
}

/// Runs `conversion` of v2 and v3 into v1 on each pair of `inputs`, in every mode, before and after the rewrite.
fn check(conversion: &str, inputs: &[[u32; 2]], expected: impl Fn([u32; 2], bool) -> u32) {
    let body = |mode: &str| {
        format!(
            "s_load_b128 s[4:7], s[0:1], 0
             s_load_b32 s2, s[0:1], 16
             s_wait_kmcnt 0
             {mode}
             next:
             global_load_b64 v[2:3], v0, s[6:7] scale_offset
             v_mov_b32 v1, {OLD}
             s_wait_loadcnt 0
             {conversion}
             global_store_b32 v0, v1, s[4:5] scale_offset
             v_add_nc_u32 v0, 32, v0
             v_cmp_gt_u32 vcc_lo, {}, v0
             s_cbranch_vccnz next
             s_endpgm",
            inputs.len()
        )
    };
    // The rewriter can know a mode that the descriptor sets, but not one that comes from an argument.
    let fixed = [0, 1].map(|overflow| {
        let kernel =
            Kernel { directives: format!(".amdhsa_fp16_overflow {overflow}"), ..Kernel::new(body("")) };
        (kernel.assemble(), vec![overflow << 23])
    });
    let modes = vec![0xF0, 0x80_0000, 0x05, 0x80_00FA, 0xFF];
    let variable = (Kernel::new(body("s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 24), s2")).assemble(), modes);
    let expected = [false, true]
        .map(|saturates| inputs.iter().map(|&input| expected(input, saturates)).collect::<Vec<_>>());

    for (original, modes) in fixed.into_iter().chain([variable]) {
        let [original, rewritten] = [&original, &rewritten(&original)].map(|object| Program::load(object));
        for mode in modes {
            let launch =
                Launch::default().arguments(&[buffer(0), buffer(1), mode]).words(buffer(1), inputs.concat());
            let first_error = |program, stepping| {
                let output = run(program, stepping, &launch).memory.words(buffer(0), inputs.len());
                let mut cases = inputs.iter().zip(output).zip(&expected[mode as usize >> 23]);
                cases
                    .find(|((_, output), expected)| output != *expected)
                    .map(|case| format!("{case:x?} in mode {mode:x}"))
            };
            assert_eq!(first_error(&original, Stepping::B0), None, "{conversion}");
            assert_eq!(first_error(&rewritten, Stepping::A0), None, "{conversion}");
            assert_eq!(first_error(&rewritten, Stepping::B0), None, "{conversion}");
            assert_ne!(first_error(&original, Stepping::A0), None, "{conversion}");
        }
    }
}

#[test]
fn every_byte_unpacks() {
    let inputs: Vec<_> = (0..256u32)
        .map(|byte| [u32::from_le_bytes([0, 67, 131, 201].map(|step| (byte + step) as u8)), 0])
        .collect();
    for byte in 0..4 {
        check(&format!("v_cvt_f32_fp8_e64 v1, v2 byte_sel:{byte} clamp"), &inputs, |[word, _], _| {
            match word >> (8 * byte) & 0xFF {
                0xFF => 0x7FA3_D000,
                code => (value(code) as f32).to_bits(),
            }
        });
    }
}

#[test]
fn every_boundary_rounds_to_nearest_even() {
    let boundaries = boundaries();
    let inputs: Vec<_> =
        boundaries.iter().zip(boundaries.iter().rev()).map(|(&low, &high)| [low, high]).collect();
    let pair = |[low, high]: [u32; 2], saturates| nearest(low, saturates) | nearest(high, saturates) << 8;
    check("v_cvt_pk_fp8_f32 v1.l, v2, v3 clamp", &inputs, |input, saturates| {
        OLD & 0xFFFF_0000 | pair(input, saturates)
    });
    check("v_cvt_pk_fp8_f32 v1.h, v2, v3 op_sel:[0,0,1] clamp", &inputs, |input, saturates| {
        OLD & 0xFFFF | pair(input, saturates) << 16
    });
}

#[test]
fn every_boundary_rounds_stochastically() {
    // Each input meets the seeds at both ends, and the two between which its result steps up.
    let with_seeds = |bits: u32| {
        let threshold = std::cell::Cell::new(0);
        narrowed(bits, false, |_, share| {
            threshold.replace(((1.0 - share) * 2f64.powi(32)).ceil() as u32) == 0
        });
        [0, u32::MAX, threshold.get(), threshold.get().wrapping_sub(1)].map(|seed| [bits, seed])
    };
    let inputs: Vec<_> = boundaries().into_iter().flat_map(with_seeds).collect();
    for (byte, inputs) in [(2, &inputs[..]), (0, &inputs[..256]), (1, &inputs[..256]), (3, &inputs[..256])] {
        check(
            &format!("v_cvt_sr_fp8_f32 v1, v2, v3 byte_sel:{byte} clamp"),
            inputs,
            |[bits, seed], saturates| {
                OLD & !(0xFF << (8 * byte)) | stochastic(bits, seed, saturates) << (8 * byte)
            },
        );
    }
}
