//! `hotswap verify`: how objects are paired, and how findings are told.

use std::fs;

use crate::fixtures::*;
use crate::kpack::prefix;
use crate::scratch::{Run, Scratch};
use crate::wheels::{WHEEL, with_wheel};

#[test]
fn whatever_rewrite_makes_passes() {
    let scratch = with_wheel(&[("demo/libdemo.so", &B0_LIBRARY), ("demo/k.co", &B0)]);
    scratch.write("bundle", &hip_bundle(&B0, 0));
    for (input, objects) in [("source/1", 1), ("source/0", 1), ("bundle", 1), (WHEEL, 2), ("source", 2)] {
        let output = format!("{}.a0", input.replace('/', "-"));
        scratch.run(&format!("hotswap rewrite {input} -o {output}"));
        let verdict = scratch.run(&format!("hotswap verify {input} {output} --json")).json();
        assert_eq!((&verdict["ok"], &verdict["objects"]), (&true.into(), &objects.into()), "{input}");
    }
}

#[test]
fn markers_are_followed_on_both_sides() {
    let scratch = prefix();
    scratch.run("hotswap rewrite rocm/lib/libfoo.so -o out");
    for copy in ["out", "out/lib/libfoo.so"] {
        scratch.run(&format!("hotswap verify rocm/lib/libfoo.so {copy}")).prints("Checked 2 gfx1250 objects");
    }
    fs::remove_dir_all(scratch.path("out/.kpack")).unwrap();
    scratch.fails("hotswap verify rocm/lib/libfoo.so out/lib/libfoo.so", 1).complains("copy lacks it");
}

#[test]
fn a_wrong_instruction_is_a_located_finding() {
    let scratch =
        Scratch::with(&[("in", &hip_bundle(&B0, 3)), ("out", &hip_bundle(&without_its_nop(&A0), 3))]);
    scratch.fails("hotswap verify in out", 1).prints(&format!("in (bundle 0, {GFX1250}): ")).prints("0x");
    let finding = &scratch.fails("hotswap verify in out --json", 1).json()["findings"][0];
    assert!(finding["place"] == format!("bundle 0, {GFX1250}") && finding["finding"].is_object());
}

#[test]
fn a_copy_cannot_excuse_itself_from_a_family() {
    let scratch = Scratch::with(&[("in", &B0)]);
    scratch.fails("hotswap verify in in", 1);
    scratch.run("hotswap rewrite in -o out --disable clause");
    scratch.fails("hotswap verify in out", 1).prints("clause");
    scratch.run("hotswap verify in out --disable clause");
}

#[test]
fn payloads_must_correspond() {
    let scratch =
        Scratch::with(&[("in", &hip_bundle(&B0, 0)), ("bare", &A0), ("cut", &hip_bundle(&A0, 0)[..5000])]);
    scratch
        .fails("hotswap verify in bare", 1)
        .complains("copy lacks it")
        .complains("bare: the original lacks it");
    scratch.fails("hotswap verify in cut", 1).complains("cut: bundle 0");
    scratch.write("other", &bundle(&[(GFX1250, &A0), (GFX942, b"changed")], 0, 4096));
    scratch.fails("hotswap verify in other", 1).complains("not for gfx1250, yet its counterpart differs");
    scratch.write("strict", &hip_bundle(&strict(), 0));
    scratch.fails("hotswap verify in strict", 1).complains("counterpart is no gfx1250 code object");
}

#[test]
#[ignore = "needs a corpus"]
fn a_copy_of_the_corpus_passes_and_needs_nothing_more() {
    let corpus = std::env::var_os("HOTSWAP_CORPUS").expect("HOTSWAP_CORPUS must name a folder of objects");
    let corpus = fs::canonicalize(corpus).unwrap();
    let scratch = Scratch::new();
    let first = Run::of(scratch.command("hotswap rewrite -o out --json").arg(&corpus), 0).json();
    assert_ne!(first["totals"]["objects"], 0, "the corpus holds no gfx1250 object");
    let verdict = Run::of(scratch.command("hotswap verify --json").arg(&corpus).arg("out"), 0).json();
    assert!(verdict["objects"].as_u64() >= first["totals"]["objects"].as_u64());
    let second = scratch.run("hotswap inspect out --json").json();
    assert_eq!(
        (&second["totals"]["objects"], &second["totals"]["changed"]),
        (&first["totals"]["objects"], &0.into())
    );
}
