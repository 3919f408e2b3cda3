//! `hotswap doctor`.

use hotswap_simulator::{Gpu, OBSERVER, PRODUCT, Simulator, library};

use crate::fixtures::*;

/// Runs the doctor, and holds its exit code and words against what is expected.
#[track_caller]
fn expect(machine: &Simulator, arguments: &[&str], code: i32, words: &[&str]) -> String {
    let mut command = machine.command(HOTSWAP);
    let (actual, text) =
        outcome(command.arg("doctor").args(arguments).env("HOTSWAP_LIBRARY", library(PRODUCT)));
    assert_eq!(actual, Some(code), "{text}");
    words.iter().for_each(|word| assert!(text.contains(word), "no `{word}` in:\n{text}"));
    text
}

#[test]
fn a_healthy_machine_has_its_gpus_listed_and_the_tool_proven_active() {
    let machine = Simulator::new(&[Gpu::A0, Gpu::Other]).tools(&[]);
    let words = ["as `hotswap run`", "GPU 0: gfx1250 revision 0: A0", "GPU 1: gfx1031", "was active"];
    assert!(!expect(&machine, &[], 0, &words).contains("warning"));
}

#[test]
fn what_a_bare_tools_variable_leaves_open_is_named() {
    let words =
        ["as it is", "set HSA_TOOLS_ROCPROFILER_V1_TOOLS=1", "set HSA_HOTSWAP_DISABLE=1", "off: clause"];
    let machine = Simulator::new(&[Gpu::A0]).env("HSA_HOTSWAP_DISABLE", "False");
    expect(&machine, &["--disable", "clause"], 0, &words);
}

#[test]
fn a_list_that_the_runtime_misreads_is_explained() {
    let machine = |list: String| Simulator::new(&[Gpu::A0]).env("HSA_TOOLS_LIB", list);
    let ours = library(PRODUCT).display().to_string();
    expect(&machine(format!("other.so:{ours}")), &[], 1, &["not colons", "NOT active"]);
    expect(&machine(format!("{ours} other\\")), &[], 1, &["ends in a backslash"]);
}

#[test]
fn amds_hook_is_named() {
    let machine = Simulator::new(&[Gpu::A0]);
    let hook = copy_as(&library(OBSERVER), machine.folder(), "libhsa_hotswap_rocjitsu.so");
    expect(&machine.tools(&[hook]), &[], 1, &["names AMD's rewriter", "stands aside", "NOT active"]);
}

#[test]
fn an_unknown_stepping_is_a_failure_with_a_remedy() {
    let machine = Simulator::new(&[Gpu::A0]).env("SIM_NO_REVISION", "1");
    expect(&machine, &[], 1, &["stepping unknown", "set HOTSWAP_STEPPING"]);
    expect(&machine, &["--stepping", "a0"], 0, &["A0, code is rewritten"]);
}

#[test]
fn a_missing_runtime_or_gpu_is_said_plainly() {
    let machine = Simulator::new(&[]);
    expect(&machine, &["--runtime", "/no/such/runtime.so"], 1, &["No HSA runtime", "/no/such/runtime.so"]);
    expect(&machine, &[], 1, &["No GPU", "/dev/kfd"]);
}

#[test]
fn a_program_that_drops_the_tool_is_found_out() {
    let machine = Simulator::new(&[Gpu::A0]).tools(&[]);
    expect(&machine, &["--", HOTSWAP, "doctor", "--probe"], 0, &["was active"]);
    expect(&machine, &["--", "env", "-u", "HSA_TOOLS_LIB", HOTSWAP, "doctor", "--probe"], 1, &["NOT active"]);
}

#[test]
fn the_objects_of_a_program_are_counted() {
    let (doctor, tool) = ([HOTSWAP, "doctor", "--"], library(PRODUCT));
    let machine = Simulator::new(&[Gpu::A0]).tools(&[]).env("HOTSWAP_LIBRARY", tool).under(&doctor);
    let run = machine.load(&[&b0_kernel(), &clean_kernel()]);
    assert!(run.stdout.contains("objects rewritten: 1; needing nothing: 1"), "{}", run.stdout);
}
