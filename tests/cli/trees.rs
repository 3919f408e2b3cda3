//! Folders, with what real installs have in them.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use crate::fixtures::*;
use crate::scratch::Scratch;

#[test]
fn a_copy_keeps_everything_but_the_b0_code() {
    let scratch = Scratch::with(&[
        ("in/lib/libfoo.so.1", &B0_LIBRARY),
        ("in/.hidden/kernel", &B0),
        ("in/module.py", b"MZ = 'not a program'"),
        ("in/broken.zip", b"PK\x03\x04"),
        ("in/empty", b""),
    ]);
    let long_ago = UNIX_EPOCH + Duration::from_secs(1_000_000);
    File::open(scratch.path("in/module.py")).unwrap().set_modified(long_ago).unwrap();
    fs::create_dir(scratch.path("in/nothing")).unwrap();
    fs::hard_link(scratch.path("in/lib/libfoo.so.1"), scratch.path("in/twin.so")).unwrap();
    scratch.run("mkfifo in/pipe");
    for (name, mode) in
        [("in/lib/libfoo.so.1", 0o4751), ("in/module.py", 0o440), ("in/lib", 0o550), ("in", 0o751)]
    {
        fs::set_permissions(scratch.path(name), Permissions::from_mode(mode)).unwrap();
    }

    scratch.run("hotswap rewrite in -o out").prints("2 of 2").complains("in/pipe: skipped");
    assert_eq!(
        scratch.list("out"),
        [".hidden", "broken.zip", "empty", "lib", "module.py", "nothing", "twin.so"]
    );
    assert!(scratch.read("out/.hidden/kernel") == *A0 && scratch.read("in/.hidden/kernel") == *B0);
    assert!(objects(&scratch.read("out/twin.so")).unwrap() == [A0.clone()]);
    assert_eq!(scratch.read("out/module.py"), b"MZ = 'not a program'");
    let metadata = |name| fs::metadata(scratch.path(name)).unwrap();
    assert_eq!(metadata("out/twin.so").ino(), metadata("out/lib/libfoo.so.1").ino());
    assert_eq!(metadata("out/module.py").modified().unwrap(), long_ago);
    let modes = ["out/twin.so", "out/module.py", "out/lib", "out"].map(|name| metadata(name).mode() & 0o7777);
    assert_eq!(modes, [0o751, 0o440, 0o550, 0o751]);
    scratch.run("chmod u+w in/lib out/lib");
}

#[test]
fn no_link_of_a_copy_leads_to_b0_code() {
    let scratch = Scratch::with(&[("in/lib/k.co", &B0), ("store/blob", &B0), ("store/text", b"text")]);
    let absolute = scratch.path("in/lib/k.co");
    for (name, way) in [
        ("lib/plain", "k.co"),
        ("lib64", "lib"),
        ("absolute", absolute.to_str().unwrap()),
        ("detour", "../in/lib/k.co"),
        ("blob", "../store/blob"),
        ("text", "../store/text"),
        ("dangling", "gone"),
        ("circle", "circle"),
        ("outside", "../store"),
    ] {
        symlink(way, scratch.path("in").join(name)).unwrap();
    }
    scratch.run("hotswap rewrite in -o far/out").prints("2 of 2").complains("in/outside: not examined");
    for name in ["lib/plain", "lib64/k.co", "absolute", "detour", "blob"] {
        assert!(scratch.read(format!("far/out/{name}")) == *A0, "{name}");
    }
    let way = |name| fs::read_link(scratch.path("far/out").join(name)).unwrap();
    assert_eq!(["lib64", "absolute", "dangling"].map(way), ["lib", "lib/k.co", "gone"].map(Path::new));
    assert!(way("text").is_absolute() && scratch.read("far/out/text") == b"text");
    assert!(scratch.read("store/blob") == *B0);
}

#[test]
fn a_bad_file_is_reported_and_does_not_stop_the_rest() {
    let scratch = Scratch::with(&[("in/a.co", &REFUSED), ("in/b.so", &B0_LIBRARY[..999]), ("in/c.co", &B0)]);
    let report =
        scratch.fails("hotswap inspect in missing --json", 1).complains("missing: cannot read it").json();
    assert_eq!(
        (&report["ok"], &report["totals"]["refused"], &report["totals"]["changed"]),
        (&false.into(), &1.into(), &1.into())
    );

    let run = scratch.fails("hotswap rewrite in -o out", 1);
    run.complains("in/a.co: refused").complains("in/b.so: left out").prints("not good for A0: 2 failures");
    assert!(scratch.list("out") == ["c.co"] && scratch.read("out/c.co") == *A0);
    scratch.fails("hotswap rewrite in -o kept --on-error=original", 1);
    assert!(scratch.read("kept/a.co") == *REFUSED && scratch.read("kept/b.so").len() == 999);
}

#[test]
fn the_output_must_be_free_and_apart_from_the_input() {
    let scratch = Scratch::with(&[("in/k.co", &B0), ("used/precious", b"!"), ("file", b"!")]);
    symlink("in", scratch.path("alias")).unwrap();
    for output in
        ["in", "in/", "./in/.", "in/a0", "in/new/deeper", "alias/a0", "used/../in/a0", "gone/../in/a0"]
    {
        scratch.fails(&format!("hotswap rewrite in -o {output}"), 2).complains("within the input");
    }
    for output in ["used", "file", "."] {
        scratch.fails(&format!("hotswap rewrite in -o {output}"), 2).complains("name a new or empty one");
    }
    assert_eq!([scratch.list("."), scratch.list("in")].concat(), ["alias", "file", "in", "used", "k.co"]);

    fs::create_dir(scratch.path("empty")).unwrap();
    scratch.run("hotswap rewrite alias/ -o empty/");
    assert!(scratch.read("empty/k.co") == *A0);
}

#[test]
fn file_names_stay_text() {
    let scratch = Scratch::new();
    let name = Path::new(OsStr::from_bytes(b"\x1b[2J\n\xff.co"));
    scratch.write(Path::new("in").join(name), &B0);
    let run = scratch.run("hotswap rewrite in -o out --log info");
    run.prints(r"in/\u{1b}[2J\n\xff.co").has_no_control_character();
    assert!(scratch.read(Path::new("out").join(name)) == *A0);
}

#[test]
fn a_terminal_gets_a_progress_bar_and_a_pipe_does_not() {
    let scratch = Scratch::with(&[("in/k.co", &B0), ("in/large", &vec![1; 5 << 20])]);
    assert_eq!(scratch.run("hotswap inspect in").stderr, "");
    let mut terminal = scratch.command("script --quiet --return /dev/null --command");
    terminal.arg(format!("'{}' inspect in", env!("CARGO_BIN_EXE_hotswap"))).env("TERM", "xterm");
    crate::scratch::Run::of(terminal.env_remove("NO_COLOR"), 0).prints("/5.00 MiB");
}
