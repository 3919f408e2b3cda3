//! What clang makes of C++ and OpenCL, with and without optimisation and symbols. None of it is pinned.

use hotswap_support::{link, tool};
use hotswap_tool::Family;

use crate::harness::{Case, launch};

fn compile(name: &str, source: &str, flags: &[&str], linker_flags: &[&str]) -> Case {
    let mut compiler = tool("clang");
    compiler.args(["--target=amdgcn-amd-amdhsa", "-mcpu=gfx1250", "-nogpulib", "-fPIC", "-c"]).args(flags);
    Case::new(link(compiler, name, source, linker_flags))
}

fn check(source: &str, result: impl Fn(u32) -> u32) {
    let source = format!("{}{source}", include_str!("kernels/common.h"));
    let expected: Vec<_> = (0..32).map(result).collect();
    for (level, strip) in [("-O0", "--no-undefined"), ("-O2", "--no-undefined"), ("-O2", "--strip-all")] {
        println!("{level} {strip}");
        let case = compile("input.cpp", &source, &[level, "-fno-rtti", "-fno-exceptions"], &[strip]);
        case.rewritten().inline().computes(&launch("k", 0), &expected);
    }
}

#[test]
fn virtual_calls() {
    check(include_str!("kernels/virtual.cpp"), |lane| (1 + 5 * (lane % 2)) * (lane * lane + 1) + 2);
}

#[test]
fn function_pointers() {
    check(include_str!("kernels/pointers.cpp"), |lane| {
        let chosen = [2 * lane, lane + 1, lane * lane][lane as usize % 3];
        2 * chosen + [9, 4][lane as usize % 2] + 1 + 1000 * u32::from(lane % 3 == 2) + 10000 * (1 - lane % 2)
    });
}

#[test]
fn recursion() {
    check(include_str!("kernels/recursion.cpp"), |lane| {
        2 * [0, 1, 1, 2, 3, 5][lane as usize % 6] + 1 - lane % 5 % 2
    });
}

#[test]
fn folded_negative_offsets_and_a_large_bss() {
    check(include_str!("kernels/offsets.cpp"), |lane| 4 * (31 - lane));
}

#[test]
fn a_switch_and_long_branches() {
    let result = |lane: u32| {
        (0..3).fold(lane, |value: u32, round| match (lane + round) % 6 {
            0 => value.wrapping_add(7),
            1 => value.wrapping_mul(3) ^ 5,
            2 => value ^ 5,
            4 => value << 1,
            _ => value.wrapping_sub(1),
        })
    };
    for level in ["-O0", "-O2"] {
        let case = compile("input.cl", include_str!("kernels/branches.cl"), &[level], &[]);
        let rewritten = case.rewritten();
        rewritten.inline().computes(&launch("k", 3), &(0..32).map(result).collect::<Vec<_>>());
        assert!(rewritten.report.patches.get(Family::AddPc) > 0);
    }
}
