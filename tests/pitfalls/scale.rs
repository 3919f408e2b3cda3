//! Large objects, at sizes that a test can afford. The benchmarks have the real ones, and the times.

use std::num::NonZeroUsize;

use hotswap_support::{Kernel, Large};
use hotswap_tool::{Family, Options};

use crate::harness::{Case, kernel, kernels, named};

#[test]
fn a_library_is_rewritten_alike_by_one_and_two_threads() {
    let mut case = Case::new(Large::Library(2_300_000).build());
    case.options.jobs = NonZeroUsize::new(2);
    let rewritten = case.rewritten();
    let alone =
        hotswap_tool::rewrite(&case.input, &Options { jobs: NonZeroUsize::new(1), ..Options::default() });
    assert!(*alone.unwrap().rewritten.unwrap() == rewritten.inline().output);
    assert!(rewritten.output.len() < case.input.len() * 5 / 4);
}

#[test]
fn one_large_function_with_branches_of_all_lengths_moves() {
    Case::new(Large::Function(600_000).build()).rewritten().inline();
}

#[test]
fn of_a_thousand_kernels_only_those_with_a_site_change() {
    let case = Case::new(Large::Kernels(1000).build());
    let rewritten = case.rewritten();
    assert_eq!((rewritten.inline().report.kernel_count, rewritten.report.kernels.len()), (1000, 500));
    assert_eq!(rewritten.shift("kernel999"), 0);
}

#[test]
fn thousands_of_functions_of_s_nop_are_not_padding() {
    let functions: String = (0..2000)
        .map(|n| format!("function f{n}\n.fill 100, 4, 0xbf800000\nvisit {}\nreturn\n", n % 10))
        .collect();
    let case = kernel("call f1\ncall f1002\ncall f1999\nfinish", &functions);
    assert_eq!(case.rewritten().inline().paths(&[129]).report.patches.get(Family::Ds2Addr), 2000);
}

#[test]
fn many_kernels_may_share_one_dispatcher() {
    let callers: Vec<_> = (0..300)
        .map(|n| Kernel { vgprs: 16, ..named(&format!("k{n}"), "call dispatcher\nfinish") })
        .collect();
    let functions: String =
        (0..300).map(|n| format!("function f{n}\nvisit {}\nreturn\n", 1 + n % 9)).collect();
    let table: String = (0..300).map(|n| format!(".quad f{n}\n")).collect();
    let rest =
        format!("function dispatcher\nchoose table\ns_set_pc_i64 s[8:9]\n{functions}.data\ntable:\n{table}");
    kernels(&callers, &rest).rewritten().inline().paths_of("k299", &[1, 2, 3]);
}

#[test]
fn one_routine_may_have_hundreds_of_callers_in_its_function() {
    let body = "address s[8:9], routine\n.rept 500\ns_swap_pc_i64 s[20:21], s[8:9]\n.endr\nvisit 1\nfinish
                routine: site\ns_set_pc_i64 s[20:21]";
    kernel(body, "").rewritten().inline().paths(&[1]);
}

#[test]
fn an_object_without_a_site_is_not_copied_whatever_its_control_flow() {
    kernel("computed .Lcases, 8\n.Lcases: step 1\nstep 2\ncall f\nfinish", "function f\nreturn")
        .needs_nothing();
}

#[test]
fn an_object_past_the_size_limit_is_refused_before_it_is_read() {
    let small = kernel("site\nfinish", "").input;
    // Untouched pages cost nothing.
    let mut input = vec![0; hotswap_tool::MAX_OBJECT_SIZE + 1];
    input[..small.len()].copy_from_slice(&small);
    assert!(matches!(Case::new(input).rewrite(), Err(hotswap_tool::Error::TooLarge(_))));
}
