//! The command on bare code objects: statuses, outputs, controls and reports.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use hotswap_tool::Family;
use serde_json::json;

use crate::fixtures::*;
use crate::scratch::{Run, Scratch};

#[test]
fn rewrite_gives_what_the_library_gives() {
    let scratch = Scratch::with(&[("in.co", &B0), ("out.co", b"an older output")]);
    let run = scratch.run("hotswap rewrite in.co -o out.co");
    assert_eq!(run.prints("clause 1").prints("ds-2addr 1").stderr, "");
    assert!(scratch.read("out.co") == *A0 && scratch.read("in.co") == *B0);
    assert_eq!(scratch.list("."), ["in.co", "out.co"]);
}

#[test]
fn an_object_that_needs_nothing_is_copied() {
    for object in [CLEAN.clone(), A0.clone(), strict(), for_gfx942()] {
        let scratch = Scratch::with(&[("in", &object)]);
        scratch.run("hotswap rewrite in -o new/folder/out");
        assert!(scratch.read("new/folder/out") == object);
    }
}

#[test]
fn a_refusal_is_located_and_leaves_the_output_alone() {
    let scratch = Scratch::with(&[("in", &REFUSED), ("out", b"an older output")]);
    let run = scratch.fails("hotswap rewrite in -o out --json", 1);
    run.complains("hotswap: in: refused: `s_barrier_signal_isfirst -3` at 0x").complains(" in elect: ");
    let (report, object) = (run.json(), &run.json()["files"][0]["objects"][0]);
    assert_eq!((&report["ok"], &report["output"]), (&json!(false), &json!(null)));
    assert_eq!((&object["status"], &object["refusal"]["function"]), (&json!("refused"), &json!("elect")));
    assert_eq!(
        (scratch.list("."), scratch.read("out")),
        (vec!["in".into(), "out".into()], b"an older output".into())
    );
}

#[test]
fn bad_input_is_named() {
    let scratch = Scratch::with(&[
        ("empty", b""),
        ("pointer.co", b"version https://git-lfs.github.com/spec/v1"),
        ("cut.co", &B0[..B0.len() / 2]),
    ]);
    for (input, cause) in [
        ("empty", "it is empty"),
        ("pointer.co", "starts with `version https://git-lfs"),
        ("cut.co", "malformed code object"),
        ("missing", "No such file"),
        ("/dev/zero", "not a code object"),
    ] {
        scratch.fails(&format!("hotswap inspect {input}"), 1).complains(input).complains(cause);
        scratch.fails(&format!("hotswap rewrite {input} -o out"), 1).complains(input).complains(cause);
    }
    assert_eq!(scratch.list("."), ["cut.co", "empty", "pointer.co"]);
}

#[test]
fn wrong_usage_has_status_2() {
    let scratch = Scratch::with(&[("in", &B0)]);
    scratch.fails("hotswap", 2).complains("Usage");
    scratch.fails("hotswap rewrite in", 2).complains("--output");
    scratch.fails("hotswap rewrite in -o out --jobs 0", 2).complains("--jobs 0");
    scratch.fails("hotswap rewrite in -o out --disable ds2addr", 2).complains("ds-2addr");
    Run::of(scratch.command("hotswap inspect in").env("HOTSWAP_ENABLE", "nope"), 2)
        .complains("HOTSWAP_ENABLE=nope");
    assert_eq!(scratch.list("."), ["in"]);
}

#[test]
fn the_input_is_never_the_output() {
    let scratch = Scratch::with(&[("in", &B0)]);
    symlink("in", scratch.path("soft")).unwrap();
    fs::hard_link(scratch.path("in"), scratch.path("hard")).unwrap();
    for output in ["in", "./in", "soft", "hard", ".", "gone/../in"] {
        scratch.fails(&format!("hotswap rewrite in -o {output}"), 2).complains("is the input");
    }
    assert!(scratch.read("in") == *B0);
}

#[test]
fn an_output_that_cannot_be_written_whole_does_not_appear() {
    let scratch = Scratch::with(&[("in", &B0)]);
    let mut limited = scratch.command("sh -c");
    limited
        .args([r#"trap '' XFSZ; ulimit -f 1; exec "$0" rewrite in -o out"#, env!("CARGO_BIN_EXE_hotswap")]);
    Run::of(&mut limited, 1).complains("cannot write out: File too large");
    assert_eq!(scratch.list("."), ["in"]);
}

#[test]
fn pipes_work_as_input_and_output() {
    let scratch = Scratch::new();
    let mut command = scratch.command("hotswap rewrite /dev/stdin -o /dev/stdout");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&B0).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stdout == *A0);
}

#[test]
fn a_closed_stdout_ends_the_command_quietly_and_after_the_work() {
    let scratch = Scratch::with(&[("in", &B0)]);
    for line in ["hotswap families", "hotswap inspect in", "hotswap rewrite in -o out"] {
        let (_, closed) = std::io::pipe().unwrap();
        let output = scratch.command(line).stdout(closed).output().unwrap();
        // Another test's child may hold the pipe open for a moment.
        assert!(output.status.success() || output.status.signal() == Some(libc::SIGPIPE), "{output:?}");
        assert_eq!(output.stderr, b"");
    }
    assert!(scratch.read("out") == *A0);
}

#[test]
fn triggers_of_a_family_that_is_off_are_named() {
    let scratch = Scratch::with(&[("in", &B0)]);
    scratch.run("hotswap rewrite in -o flag --disable Clause").prints("their family is off: clause=1");
    let run =
        Run::of(scratch.command("hotswap rewrite in -o variable --json").env("HOTSWAP_DISABLE", "clause"), 0);
    assert_eq!(run.json()["totals"]["left"], json!({ "clause": 1 }));
    assert!(scratch.read("flag") == scratch.read("variable") && scratch.read("flag") != *A0);
}

#[test]
fn json_has_each_kernels_resources() {
    let report = Scratch::with(&[("in", &B0)]).run("hotswap inspect in --json").json();
    let (totals, object) = (&report["totals"], &report["files"][0]["objects"][0]);
    assert_eq!((&totals["kernels"], &totals["patches"]["ds-2addr"]), (&json!(1), &json!(1)));
    assert!(totals["code_bytes_after"].as_u64() > totals["code_bytes_before"].as_u64());
    assert_eq!(
        (&object["status"], &object["report"]["output_bytes"]),
        (&json!("rewritten"), &json!(A0.len()))
    );
    let kernel = &object["report"]["kernels"][0];
    assert_eq!((&kernel["name"], &kernel["after"]["vgprs"]), (&json!("_Z5scalePfi"), &json!(64)));
}

#[test]
fn the_log_and_dumps_are_those_of_a_load() {
    let scratch = Scratch::with(&[("in", &B0)]);
    scratch
        .run("hotswap inspect in --log info --dump-dir dumps")
        .complains("kernel=_Z5scalePfi vgprs_before=64");
    let dumps: Vec<_> =
        scratch.list("dumps").iter().map(|name| scratch.read(format!("dumps/{name}"))).collect();
    assert!(dumps == [B0.clone(), A0.clone()]);
}

#[test]
fn families_lists_the_table_and_the_docs_hold_it() {
    let scratch = Scratch::new();
    let (text, listed) = (scratch.run("hotswap families"), scratch.run("hotswap families --json").json());
    for (index, family) in Family::ALL.iter().enumerate() {
        text.prints(&format!("{family} ("));
        assert_eq!(listed[index]["name"], family.to_string());
    }
    let table = scratch.run("hotswap families --markdown").stdout;
    let page = include_str!("../../docs/families.md");
    assert!(page.contains(&table), "put the output of `hotswap families --markdown` into docs/families.md");
}

#[test]
fn every_subcommand_has_examples_and_is_completed() {
    let scratch = Scratch::new();
    let help = scratch.run("hotswap --help").stdout;
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names: Vec<_> =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help").collect();
    assert!(names.contains(&"rewrite"));
    scratch.write("completions", scratch.run("hotswap completions bash").stdout.as_bytes());
    let mut bash = scratch.command("bash -c");
    bash.arg(r#". ./completions; COMP_WORDS=(hotswap ""); COMP_CWORD=1; _hotswap hotswap "" hotswap; echo "${COMPREPLY[@]}""#);
    let completed = Run::of(&mut bash, 0);
    for name in names {
        scratch.run(&format!("hotswap {name} --help")).prints("Examples:");
        completed.prints(name);
    }
}
