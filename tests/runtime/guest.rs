//! Living in somebody else's process: lifetimes, memory and other tools.

use std::fs;
use std::os::fd::AsRawFd;

use clap::ValueEnum;
use hotswap_simulator::{Gpu, Hsa, OBSERVER, PRODUCT, Route, Simulator, library, objects};
use hotswap_tool::hsa::sys::{check, result_of};
use hotswap_tool::hsa_call;

use crate::fixtures::*;

/// More objects than the cache keeps.
const CACHE_FLUSH: u32 = 1100;

fn load_and_destroy(hsa: &Hsa, object: &[u8]) {
    hsa.executable().load(0, &hsa.reader(object, Route::Memory).unwrap()).unwrap();
}

#[test]
fn rewritten_bytes_outlive_the_cache_the_reader_and_the_shut_down() {
    let machine = Simulator::new(&[Gpu::A0]).tools(&[library(OBSERVER), library(PRODUCT)]);
    // The observer aborts the process if the bytes it was given change or vanish.
    let run = machine.env("HOTSWAP_LOG", "hotswap::object=info").call(&[&b0_kernel()], || {
        let (hsa, [object]) = (Hsa::start(), objects());
        let [destroyed, abandoned, failed] = [0, 1, 2].map(|number| variant(&object, 1 << 30 | number));
        let executable = hsa.load(&destroyed, 0, Route::File).unwrap();
        std::mem::forget(hsa.load(&abandoned, 0, Route::Memory).unwrap());
        let half_loaded = hsa.executable();
        half_loaded.load(0, &hsa.reader(&object, Route::Memory).unwrap()).unwrap();
        // Its kernel is defined already, so this load fails late.
        half_loaded.load(0, &hsa.reader(&failed, Route::Memory).unwrap()).unwrap_err();

        (0..CACHE_FLUSH).for_each(|number| load_and_destroy(&hsa, &variant(&object, number)));
        load_and_destroy(&hsa, &destroyed);
        drop((executable, half_loaded));
        load_and_destroy(&hsa, &destroyed);
        hsa.shut_down();
    });
    // One object is shared while its executable lives, and is rewritten again once that is gone.
    assert_eq!(run.lines_with("rewritten").len(), CACHE_FLUSH as usize + 4 + 1);
}

#[test]
fn a_reused_buffer_is_not_taken_for_its_former_content() {
    Simulator::new(&[Gpu::A0]).call(&[&b0_kernel()], || {
        let (hsa, [object]) = (Hsa::start(), objects());
        let mut buffer = object.clone();
        for number in [1000, 1001, 1000] {
            buffer.copy_from_slice(&variant(&object, number));
            assert!(holds(&hsa.load(&buffer, 0, Route::Memory).unwrap().read_back(), &rewritten(&buffer)));
        }
    });
}

#[test]
fn memory_stays_flat_over_10_000_loads() {
    Simulator::new(&[Gpu::A0]).call(&[&b0_kernel()], || {
        let (hsa, [object]) = (Hsa::start(), objects());
        let resident_pages_after = |cycles: std::ops::Range<u32>| -> usize {
            // Every third load brings a new object.
            cycles.for_each(|cycle| load_and_destroy(&hsa, &variant(&object, cycle / 3)));
            fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse().unwrap()
        };
        let (warm, end) = (resident_pages_after(0..4000), resident_pages_after(4000..10_000));
        // Keeping each new object would take 2000 pages.
        assert!(end < warm + 200, "{warm} pages grew to {end}");
    });
}

#[test]
fn the_runtime_can_be_started_again_and_again() {
    let run = Simulator::new(&[Gpu::A0]).env("HOTSWAP_LOG", "info").call(&[&b0_kernel()], || {
        let [object] = objects();
        let mut first_loader = None;
        for &route in Route::value_variants() {
            let hsa = Hsa::start();
            // A pointer that the host kept from the first session still works.
            let loader = first_loader.get_or_insert_with(|| hsa.loader(Route::Range));
            let file = fs::File::open("0.co").unwrap();
            let (create, file) =
                (loader.code_object_reader_create_from_file_with_offset_size, file.as_raw_fd());
            // SAFETY: the file is open, and the reader is not used again.
            unsafe {
                let reader = result_of(|reader| hsa_call!(create, file, 0, object.len(), reader)).unwrap();
                check(hsa_call!(hsa.api.code_object_reader_destroy, reader)).unwrap();
            }
            assert!(holds(&hsa.load(&object, 0, route).unwrap().read_back(), &rewritten(&object)));
            hsa.shut_down();
        }
    });
    assert_eq!([run.lines_with("is active").len(), run.lines_with("input_bytes").len()], [5, 1]);
}

#[test]
fn a_tool_beneath_sees_the_rewritten_object_and_one_above_the_original() {
    let object = b0_kernel();
    let (ours, observer) = (library(PRODUCT), library(OBSERVER));
    for (tools, is_above) in [([ours.clone(), observer.clone()], true), ([observer, ours], false)] {
        let run = Simulator::new(&[Gpu::A0]).tools(&tools).call(&[&object], || {
            let (hsa, [object]) = (Hsa::start(), objects());
            println!("observed {:p} {}", object.as_ptr(), object.len());
            assert!(holds(&hsa.load(&object, 0, Route::Memory).unwrap().read_back(), &rewritten(&object)));
        });
        let [offered, observed] = run.stdout.lines().collect::<Vec<_>>()[..] else {
            panic!("{}", run.stdout)
        };
        assert_eq!(offered == observed, is_above);
    }
}

#[test]
fn a_second_copy_of_the_tool_finds_nothing_left_to_do() {
    let (object, machine) = (b0_kernel(), Simulator::new(&[Gpu::A0]).env("HOTSWAP_LOG", "info"));
    let tools = [copy_as(&library(PRODUCT), machine.folder(), "libcopy.so"), library(PRODUCT)];
    let run = machine.tools(&tools).route(Route::Range).load(&[&object]);
    assert!(holds(run.loaded(0, 0), &rewritten(&object)));
    assert_eq!(run.lines_with("nothing needed").len(), 1, "{}", run.stderr);
}

/// A machine on which a tool called `name` sits beneath ours.
fn above(name: &str) -> Simulator {
    let machine = Simulator::new(&[Gpu::A0]);
    let tools = [copy_as(&library(OBSERVER), machine.folder(), name), library(PRODUCT)];
    machine.tools(&tools)
}

#[test]
fn a0_is_left_to_amds_current_hook() {
    let object = b0_kernel();
    let run = above("libhsa_hotswap_rocjitsu.so.1").load(&[&object]);
    assert!(holds(run.loaded(0, 0), &object));
    let [message] = run.lines_with("stands aside")[..] else { panic!("{}", run.stderr) };
    assert!(message.contains("HSA_HOTSWAP_DISABLE=1"), "{message}");
}

#[test]
fn a0_is_not_left_to_a_hook_that_misses_routes() {
    let run = above("libhsa-hotswap.so").load(&[&b0_kernel()]);
    assert!(run.status(0, 0) != 0 && run.stderr.contains("take it out of HSA_TOOLS_LIB"), "{}", run.stderr);
}

#[test]
fn valgrind_finds_no_bad_access_and_no_leak_of_ours() {
    let valgrind = [
        "valgrind",
        "--fair-sched=yes",
        "--leak-check=full",
        "--show-leak-kinds=definite",
        "--xml=yes",
        "--xml-file=report",
    ];
    let machine = Simulator::new(&[Gpu::A0]).under(&valgrind).env("HOTSWAP_LOG", "info");
    machine.call(&[&b0_kernel(), &refused_kernel()], || {
        let (hsa, [object, refused]) = (Hsa::start(), objects());
        for &route in Route::value_variants() {
            assert!(hsa.load(&object, 0, route).is_ok() && hsa.load(&refused, 0, route).is_err());
        }
        hsa.shut_down();
    });
    let report = fs::read_to_string(machine.folder().join("report")).unwrap();
    assert!(report.contains("<state>FINISHED</state>"), "{report}");
    // The runtime has findings of its own at start-up, but none may involve a frame of ours.
    let ours: Vec<_> =
        report.split("<error>").skip(1).filter(|error| error.contains("libhotswap_tool")).collect();
    assert!(ours.is_empty(), "{}", ours.concat());
}
