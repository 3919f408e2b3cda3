//! `hotswap diff`

use hotswap_support::{Kernel, assemble, compile};

use crate::fixtures::*;
use crate::scratch::{Run, Scratch};

#[test]
fn sites_are_shown_before_and_after_without_llvm() {
    let scratch = Scratch::with(&[("in", &B0)]);
    let run = Run::of(scratch.command("hotswap diff in").env("PATH", ""), 0);
    run.prints("\nscale(float*, int):\n@@ 0x").prints(" clause\n- s_clause 0x1\n+ s_nop 0\n");
    run.prints(
        "- ds_store_2addr_b32 v0, v1, v2 offset1:1\n+ ds_store_b32 v0, v1\n+ ds_store_b32 v0, v2 offset:4\n",
    );
}

#[test]
fn a_site_has_its_source_line() {
    let source =
        "kernel void f(global int *p) {\n  p[0] = 1;\n  __asm volatile(\"s_clause 1\");\n  p[9] = 2;\n}";
    let scratch = Scratch::with(&[("in", &compile("lines.cl", source, &["-O2", "-g"]))]);
    scratch.run("hotswap diff in").prints("\nf:\n").prints("lines.cl:3\n- s_clause 0x1\n");
}

#[test]
fn a_kernel_is_chosen_by_either_of_its_names() {
    let kernel = |name: &str| Kernel { name: name.into(), ..Kernel::new("s_clause 1\ns_endpgm") };
    let object = assemble(&Kernel::source(&[kernel("_ZN4blas4gemmEv"), kernel("other")], ""));
    let scratch = Scratch::with(&[("in", &hip_bundle(&object, 3))]);
    for name in ["blas::gemm", "_ZN4blas4gemmEv", "_ZN4blas4gemmEv.kd"] {
        let run = scratch.run(&format!("hotswap diff in --kernel {name}"));
        assert!(!run.prints("=== in (bundle 0, ").prints("blas::gemm():").stdout.contains("other"));
    }
    scratch.fails("hotswap diff in --kernel gemv", 1).complains("contains `gemv`");
}

#[test]
fn a_name_that_demangles_without_end_stays_mangled() {
    // Each parameter is a pair of the one before.
    let doubling: String =
        "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars().map(|n| format!("S_IS{n}_S{n}_E")).collect();
    let name = format!("_Z1f1PIiiE{doubling}");
    let object = Kernel { name: name.clone(), ..Kernel::new("s_clause 1\ns_endpgm") }.assemble();
    Scratch::with(&[("in", &object)]).run("hotswap diff in").prints(&name);
}

#[test]
fn a_rewritten_file_is_shown_as_it_was_made() {
    let scratch = Scratch::with(&[("in", &B0_LIBRARY)]);
    scratch.run("hotswap rewrite in -o all");
    scratch.run("hotswap rewrite in -o some --disable clause");
    assert_eq!(
        scratch.run("hotswap diff in all --disable all").stdout,
        scratch.run("hotswap diff in").stdout
    );
    assert!(!scratch.run("hotswap diff in some").prints("ds-2addr").stdout.contains("s_clause"));
    assert_eq!(scratch.run("hotswap diff in in").complains("nothing changes").stdout, "");
}

#[test]
fn a_file_that_hotswap_did_not_make_is_not_explained() {
    let scratch = Scratch::with(&[("in", &B0), ("out", &A0), ("edited", &without_its_nop(&A0))]);
    assert_eq!(scratch.fails("hotswap diff in edited", 1).complains("not what this version").stdout, "");
    scratch.fails("hotswap diff out in", 1).complains("wrong way round");
}
