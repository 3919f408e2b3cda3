//! Seeded mixtures of everything that the layout must fit together.

use std::fmt::Write;

use fastrand::Rng;
use hotswap_interpreter::assert_equivalent;

use crate::harness::{Case, kernels, launch, named};

const FUNCTIONS: usize = 12;

/// A body of random size with sites, a branch over part of it, and perhaps a reason to be pinned.
fn body(rng: &mut Rng, name: &str, may_compute_jumps: bool) -> String {
    let mut body = String::from("s_cmp_eq_u32 s6, 0\ns_cbranch_scc1 1f\n");
    let longest = *rng.choice(&[8, 64, 64, 600, 600, 5000, 130_000]).unwrap();
    for _ in 0..rng.usize(..4) {
        write!(body, "site\nlong_filler {}\n", rng.usize(..longest / 3)).unwrap();
    }
    let middle = match rng.u8(..8) {
        0 if may_compute_jumps => format!("computed .L{name}, 28\n.L{name}: visit 1\nvisit 2"),
        1 => format!("step 3\n.L{name}: site\n.data\n.quad .L{name}\n.text"),
        2 => "chain variable\ns_load_b32 s12, s[8:9], 0\ns_wait_kmcnt 0\nstep s12".into(),
        3 => "s_add_pc_i64 lit64(20)\nsite".into(),
        4 => "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 0".into(),
        _ => String::new(),
    };
    format!("{body}1: {middle}\nstep {}\n", rng.u8(..10))
}

fn mixture(seed: u64) -> Case {
    let mut rng = Rng::with_seed(seed);
    let may_compute_jumps = rng.bool();
    let (mut calls, mut rest) = (String::new(), String::new());
    for index in 0..FUNCTIONS {
        let name = format!("f{index}");
        let before = [
            "",
            "",
            ".p2align 7",
            ".zero 40",
            ".fill 96, 4, 0xbf9f0000",
            ".type d#,@object\nd#: .long -1\n.size d#, 4",
        ];
        let (before, body) =
            (rng.choice(before).unwrap().replace('#', &name), body(&mut rng, &name, may_compute_jumps));
        write!(rest, "{before}\nfunction {name}\n{body}return\n.size {name}, .-{name}\n.data\np{name}: .quad {name}, {name}\n.text\n").unwrap();
        let builder = rng.choice(["address s[8:9], ", "chain ", "choose p"]).unwrap();
        writeln!(calls, "{builder}{name}\ns_swap_pc_i64 s[30:31], s[8:9]").unwrap();
    }
    write!(
        rest,
        ".fill 96, 4, 0xbf9f0000\n.data\nvariable: .long 7\n.bss\n.zero {}",
        rng.choice([4, 1 << 20]).unwrap()
    )
    .unwrap();
    let kernel =
        |name| named(name, &format!("site\n{}{calls}finish", body(&mut rng, name, may_compute_jumps)));
    kernels(&["k", "other"].map(kernel), &rest)
}

#[test]
fn any_mixture_of_moved_pinned_and_forwarded_functions_runs_as_before() {
    for seed in 0..8 {
        println!("seed {seed}");
        let case = mixture(seed);
        let rewritten = case.rewritten();
        for (kernel, selector) in [("k", 0), ("other", 1)] {
            assert_equivalent(&case.input, &rewritten.output, &launch(kernel, selector));
        }
    }
}
