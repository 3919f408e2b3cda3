//! Wheels, packed and checked by Python and installed by pip.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::fixtures::*;
use crate::scratch::Scratch;

pub const WHEEL: &str = "demo-1.0-py3-none-any.whl";

/// A folder with [`WHEEL`], which holds `members`.
pub fn with_wheel(members: &[(&str, &[u8])]) -> Scratch {
    let scratch = Scratch::with(&[("source/pack.py", include_bytes!("pack.py"))]);
    let mut pack = scratch.command(&format!("python3 source/pack.py {WHEEL}"));
    for (index, (name, bytes)) in members.iter().enumerate() {
        scratch.write(format!("source/{index}"), bytes);
        pack.arg(format!("{name}=source/{index}"));
    }
    hotswap_support::output_of(&mut pack);
    scratch
}

#[test]
fn a_rewritten_wheel_installs() {
    let scratch = with_wheel(&[
        ("demo/__init__.py", b"MZ = 1\n"),
        ("demo/libdemo.so", &B0_LIBRARY),
        ("demo/.kernels/größe, \"new\".co", &B0),
        ("demo/empty", b""),
    ]);
    scratch.run(&format!("hotswap rewrite {WHEEL} -o a0/")).prints("2 of 2").prints("compiled at run time");
    scratch.run(&format!("python3 source/pack.py a0/{WHEEL}"));
    scratch
        .run(&format!("python3 -m pip install --isolated --no-index --no-compile --target site a0/{WHEEL}"));
    assert!(objects(&scratch.read("site/demo/libdemo.so")).unwrap() == [A0.clone()]);
    assert!(scratch.read("site/demo/.kernels/größe, \"new\".co") == *A0);
    assert_ne!(fs::metadata(scratch.path("site/demo/libdemo.so")).unwrap().permissions().mode() & 0o100, 0);

    scratch
        .run(&format!("hotswap rewrite a0/{WHEEL} -o again.whl"))
        .prints("0 of 2")
        .prints("from its file name");
    assert!(scratch.read("again.whl") == scratch.read(format!("a0/{WHEEL}")));
}

#[test]
fn inspect_has_a_row_per_library_also_of_a_wheel_in_a_folder() {
    let scratch = with_wheel(&[("demo/libdemo.so", &B0_LIBRARY), ("demo/clean.co", &CLEAN)]);
    fs::remove_dir_all(scratch.path("source")).unwrap();
    let run = scratch.run("hotswap inspect .");
    run.prints("demo/libdemo.so")
        .prints("demo/clean.co")
        .prints("ds-2addr 1")
        .prints("change 1 of 2 objects");
}

#[test]
fn a_refused_member_does_not_stop_the_rest() {
    let scratch = with_wheel(&[("demo/bad.co", &REFUSED), ("demo/good.co", &B0)]);
    scratch
        .fails(&format!("hotswap inspect {WHEEL}"), 1)
        .complains(":demo/bad.co: refused")
        .prints("demo/good.co");
    scratch.fails(&format!("hotswap rewrite {WHEEL} -o a0/"), 1).complains(":demo/bad.co: left out");
    assert!(
        !scratch
            .run(&format!("python3 source/pack.py a0/{WHEEL}"))
            .prints("good.co")
            .stdout
            .contains("bad.co")
    );
    scratch.fails(&format!("hotswap rewrite {WHEEL} -o a0/ --on-error original"), 1);
    scratch.run(&format!("python3 source/pack.py a0/{WHEEL}")).prints("bad.co");
}

#[test]
fn a_signature_of_the_old_record_is_dropped() {
    let scratch = with_wheel(&[("demo/k.co", &B0), ("demo-1.0.dist-info/RECORD.jws", b"{}")]);
    scratch.run(&format!("hotswap rewrite {WHEEL} -o a0/"));
    assert!(!scratch.run(&format!("python3 source/pack.py a0/{WHEEL}")).stdout.contains("jws"));
}

#[test]
fn member_names_lead_nowhere() {
    let scratch = with_wheel(&[
        ("../../up.co", &B0),
        ("x/..", &CLEAN),
        ("-\x1b[2J\n.co", &REFUSED),
        (&"long".repeat(99), &B0),
    ]);
    let run = scratch.run(&format!("hotswap extract {WHEEL} -o a/b/out"));
    run.has_no_control_character();
    assert_eq!((run.stdout.lines().count(), scratch.list("a/b/out").len()), (4, 4));
    assert!(scratch.list("a/b/out").iter().all(|name| !name.starts_with(['.', '-'])));
    scratch.fails(&format!("hotswap rewrite {WHEEL} -o a/b/copy/"), 1).has_no_control_character();
    scratch.fails(&format!("hotswap inspect {WHEEL}"), 1).has_no_control_character();
    assert_eq!(
        [scratch.list("."), scratch.list("a"), scratch.list("a/b")].concat(),
        ["a", WHEEL, "source", "b", "copy", "out"]
    );
}

#[test]
fn a_large_member_arrives_whole() {
    let object = [&B0[..], &vec![7; 20 << 20]].concat();
    let scratch = with_wheel(&[("demo/k.co", &object)]);
    for jobs in [1, 2] {
        let listed = scratch.run(&format!("hotswap extract {WHEEL} -o out{jobs} --jobs {jobs}")).stdout;
        assert!(scratch.read(listed.split('\t').next().unwrap()) == object);
    }
}

#[test]
fn a_damaged_wheel_is_named() {
    let scratch = with_wheel(&[("demo/k.co", &B0)]);
    let wheel = scratch.read(WHEEL);
    scratch.write("cut.whl", &wheel[..wheel.len() / 2]);
    scratch
        .fails("hotswap rewrite cut.whl -o out.whl", 1)
        .complains("cut.whl: zip archive (is it cut short?)");
    assert!(!scratch.path("out.whl").exists());

    // The checksum and the size in the first entry of the central directory.
    let directory = memchr::memmem::find(&wheel, b"PK\x01\x02").unwrap();
    for field in [16, 24, 27] {
        let mut wheel = wheel.clone();
        wheel[directory + field] ^= 0x41;
        scratch.write("bad.whl", &wheel);
        scratch.fails("hotswap inspect bad.whl", 1).complains("bad.whl:demo/k.co: cannot decompress");
    }
}
