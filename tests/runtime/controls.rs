//! The `HOTSWAP_*` variables and the log.

use std::fs;

use hotswap_simulator::{Gpu, Hsa, Route, Simulator, objects};
use hotswap_tool::dump::Digest;
use serde_json::Value;

use crate::fixtures::*;

fn a0() -> Simulator {
    Simulator::new(&[Gpu::A0])
}

#[test]
fn a_family_that_is_off_leaves_its_triggers_and_says_so() {
    let object = b0_kernel();
    let run = Simulator::new(&[Gpu::A0, Gpu::B0]).env("HOTSWAP_DISABLE", " Clause,,").load(&[&object]);
    let (on_a0, on_b0) = (run.loaded(0, 0).code("k"), run.loaded(0, 1).code("k"));
    assert!(
        on_a0[..4] == on_b0[..4] && on_a0.len() > on_b0.len(),
        "the clause stays and the DS load is split"
    );
    assert_eq!(run.lines_with("left=clause=1").len(), 1, "{}", run.stderr);
}

#[test]
fn an_unknown_family_fails_a0_loads_even_if_originals_are_allowed() {
    let machine = Simulator::new(&[Gpu::A0, Gpu::B0]).env("HOTSWAP_ON_ERROR", "original");
    let run = machine.env("HOTSWAP_ENABLE", "ds2addr").load(&[&b0_kernel()]);
    assert!(run.status(0, 0) != 0 && run.status(0, 1) == 0);
    let [error] = run.lines_with("ERROR")[..] else { panic!("{}", run.stderr) };
    assert!(error.contains("HOTSWAP_ENABLE=ds2addr") && error.contains("ds-2addr"), "{error}");
}

#[test]
fn the_original_can_be_loaded_on_request() {
    let object = refused_kernel();
    let run = a0().env("HOTSWAP_ON_ERROR", "original").load(&[&object]);
    assert!(holds(run.loaded(0, 0), &object));
    assert_eq!(run.lines_with("may hang or miscompute").len(), 1, "{}", run.stderr);
}

#[test]
fn a_refusal_reaches_stderr_wherever_the_log_goes() {
    let object = refused_kernel();
    for (name, value) in
        [("HOTSWAP_LOG", "off"), ("HOTSWAP_LOG_FILE", "log"), ("HOTSWAP_LOG_FILE", "/dev/null")]
    {
        let run = a0().env(name, value).load(&[&object]);
        assert_eq!(run.lines_with("s_barrier_signal_isfirst").len(), 1, "{name}: {}", run.stderr);
    }
}

#[test]
fn the_json_log_has_each_kernels_statistics() {
    let machine =
        a0().env("HOTSWAP_LOG", "info").env("HOTSWAP_LOG_FORMAT", "json").env("HOTSWAP_LOG_FILE", "%p.log");
    let object = b0_kernel();
    let run = machine.call(&[&object], || {
        let [object] = objects();
        Hsa::start().load(&object, 0, Route::Memory).unwrap();
        print!("{}.log", std::process::id());
    });
    assert_eq!(run.stderr, "");
    let log = fs::read_to_string(machine.folder().join(run.stdout)).unwrap();
    let events: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [tool, whole, kernel] = &events[..] else { panic!("{log}") };
    assert_eq!(tool["message"], "hotswap is active");
    assert_eq!(whole["object"], Digest::of(&object).to_string());
    assert_eq!([&whole["input_bytes"], &whole["output_bytes"]], [object.len(), rewritten(&object).len()]);
    assert_eq!([&kernel["kernel"], &kernel["object"]], [&"k".into(), &whole["object"]]);
    assert!(kernel["patches"].as_str().unwrap().starts_with("clause=1,ds-2addr=1"), "{kernel}");
    for (field, value) in
        [("vgprs_before", 64), ("vgprs_after", 64), ("scratch_above_kd", 0), ("waves_after", 16)]
    {
        assert_eq!(kernel[field], value, "{field}");
    }
}

#[test]
fn inputs_and_outputs_are_dumped() {
    let (object, refused) = (b0_kernel(), refused_kernel());
    let machine = a0().env("HOTSWAP_DUMP_DIR", "new/folder");
    machine.load(&[&object, &refused]);
    let folder = machine.folder().join("new/folder");
    let dumped = |input, side| fs::read(folder.join(format!("{}.{side}.co", Digest::of(input)))).unwrap();
    assert!(dumped(&object, "in") == object && dumped(&object, "out") == rewritten(&object));
    assert!(dumped(&refused, "in") == refused);
    assert_eq!(fs::read_dir(folder).unwrap().count(), 3);
}

#[test]
fn an_unwritable_log_or_dump_folder_costs_only_a_warning() {
    let object = b0_kernel();
    // The object's own file is no folder, not even for root.
    for (name, value, warning) in [
        ("HOTSWAP_LOG_FILE", "0.co/log", "HOTSWAP_LOG_FILE: cannot open"),
        ("HOTSWAP_LOG_FILE", "/dev/full", "hotswap is active"),
        ("HOTSWAP_DUMP_DIR", "0.co/dumps", "HOTSWAP_DUMP_DIR: cannot write"),
        ("HOTSWAP_LOG_FORMAT", "yaml", "expected one of text, json"),
    ] {
        let run = a0().env("HOTSWAP_LOG", "info").env(name, value).load(&[&object]);
        assert!(holds(run.loaded(0, 0), &rewritten(&object)));
        assert!(run.stderr.contains(warning), "{name}={value}: {}", run.stderr);
    }
}

#[test]
fn variables_are_read_once() {
    a0().call(&[&b0_kernel()], || {
        Hsa::start().shut_down();
        // SAFETY: the runtime's threads have ended, and there are no others.
        unsafe { std::env::set_var("HOTSWAP_DISABLE", "all") };
        let (hsa, [object]) = (Hsa::start(), objects());
        assert!(holds(&hsa.load(&object, 0, Route::Memory).unwrap().read_back(), &rewritten(&object)));
    });
}

#[test]
fn a_hosts_own_subscriber_is_neither_used_nor_disturbed() {
    let run = a0().env("HOTSWAP_LOG", "info").call(&[], || {
        let subscriber = tracing_subscriber::fmt().with_writer(std::io::stdout).finish();
        tracing::subscriber::set_global_default(subscriber).unwrap();
        Hsa::start();
        tracing::info!("from the host");
    });
    assert!(run.stdout.contains("from the host") && !run.stdout.contains("is active"), "{}", run.stdout);
    assert!(run.stderr.contains("is active") && !run.stderr.contains("from the host"), "{}", run.stderr);
}
