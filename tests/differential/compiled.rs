//! Kernels that clang compiles give the results of plain Rust: as they are on B0, and rewritten on both steppings.

use hotswap_interpreter::{Launch, Program, Stepping, assert_equivalent, buffer, defect_on_a0, run};
use hotswap_support::compile;

use crate::rewritten;

fn check(name: &str, source: &str, input: &[u32], expected: &[u32]) {
    let launch = Launch::default().arguments(&[buffer(0), buffer(1)]).words(buffer(1), input.iter().copied());
    for level in ["-O0", "-O2"] {
        let original = compile(name, source, &[level, "-ffp-contract=off"]);
        let rewritten = rewritten(&original);
        for (object, stepping) in
            [(&original, Stepping::B0), (&rewritten, Stepping::A0), (&rewritten, Stepping::B0)]
        {
            let program = Program::load(object);
            let output = run(&program, stepping, &launch).clean().memory.words(buffer(0), expected.len());
            assert_eq!(output, expected, "{level} on {stepping:?}");
        }
        assert_equivalent(&original, &rewritten, &launch);
        assert!(defect_on_a0(&original, &launch).is_some());
    }
}

fn random_words(count: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count).map(|_| random.u32(..)).collect()
}

#[test]
fn integers_loops_and_unaligned_lds() {
    let input = random_words(32);
    let collatz = |&n: &u32| (n != 1).then(|| if n % 2 == 1 { 3 * n + 1 } else { n / 2 });
    let steps = |lane: usize| std::iter::successors(Some(input[lane] % 1000 + 1), collatz).count() as u32 - 1;
    let shared = |lane: usize| {
        let wide = u64::from(input[lane]) * u64::from(input[31 - lane]) + u64::from(steps(lane));
        (input[lane] / (steps(lane) + 1)) ^ (wide >> 29) as u32
    };
    let expected: Vec<_> = (0..32).map(|lane| shared((lane + 5) % 32).wrapping_add(steps(lane))).collect();
    check("integers.cl", include_str!("kernels/integers.cl"), &input, &expected);
}

#[test]
fn calls_tables_and_private_memory() {
    let input = random_words(32);
    let result = |(lane, &word): (usize, &u32)| {
        let mut values = [2, 3, 5, 7, 11, 13, 17, 19].map(|prime| word / prime);
        values.rotate_right(lane % 8);
        let chosen = if word >> 7 & 1 == 0 { &values[..] } else { &values[1..][..values[0] as usize % 8] };
        chosen.iter().fold(1000u32, |total, value| total.wrapping_mul(3).wrapping_add(*value))
    };
    let expected: Vec<_> = input.iter().enumerate().map(result).collect();
    check("calls.c", include_str!("kernels/calls.c"), &input, &expected);
}

#[test]
fn floats_and_lane_swizzles() {
    let input = random_words(32);
    let sum = |lane: usize| {
        let x = input[lane] as i32 as f32 / 16777216.0;
        let sum = (0..5).fold(0.25f32, |sum, _| sum.mul_add(0.001 * x, x.floor()));
        if sum < -3.0 { -sum } else { sum }
    };
    let result = |lane: usize| sum(lane / 16 * 16 + (lane + 15) % 16) + (input[lane] % 2048) as f32;
    let expected: Vec<_> = (0..32).map(|lane| result(lane).to_bits()).collect();
    check("floats.cl", include_str!("kernels/floats.cl"), &input, &expected);
}

#[test]
fn a_matrix_product() {
    let input: Vec<_> = random_words(1024).iter().map(|word| word & 0xF7F7_F7F7).collect();
    let value = |byte: u8| {
        let (exponent, mantissa) = (i32::from(byte >> 3 & 15), f64::from(byte & 7));
        let magnitude =
            if exponent == 0 { mantissa / 512.0 } else { (8.0 + mantissa) * 2f64.powi(exponent - 10) };
        if byte < 128 { magnitude } else { -magnitude }
    };
    let values: Vec<_> = input.iter().flat_map(|word| word.to_le_bytes()).map(value).collect();
    let vectors: Vec<_> = values.chunks(128).collect();
    let element = |row: usize, column: usize| {
        let dot: f64 = vectors[row].iter().zip(vectors[16 + column]).map(|(a, b)| a * b).sum();
        (dot + (row % 8 + row / 8 * 16 + column) as f64) as f32
    };
    let expected: Vec<_> = (0..256).map(|index| element(index / 16, index % 16).to_bits()).collect();
    check("matrix.cl", include_str!("kernels/matrix.cl"), &input, &expected);
}
