//! Every way to the loader, and every result of a rewrite.

use clap::ValueEnum;
use hotswap_simulator::{Gpu, Hsa, Route, Simulator, objects};
use hotswap_tool::hsa::sys::*;
use hotswap_tool::hsa_call;

use crate::fixtures::*;

#[test]
fn every_route_gives_a0_the_rewritten_code_and_b0_the_original() {
    let object = b0_kernel();
    let expected = rewritten(&object);
    for &route in Route::value_variants() {
        let run = Simulator::new(&[Gpu::A0, Gpu::B0]).route(route).load(&[&object]);
        assert!(holds(run.loaded(0, 0), &expected) && !holds(run.loaded(0, 0), &object), "{route:?}");
        assert!(holds(run.loaded(0, 1), &object), "{route:?}");
        assert_eq!(run.stderr, "", "{route:?}");
    }
}

#[test]
fn every_route_fails_a_refused_object_with_one_located_message() {
    let object = refused_kernel();
    for &route in Route::value_variants() {
        let run = Simulator::new(&[Gpu::A0, Gpu::A0, Gpu::B0]).route(route).load(&[&object]);
        let statuses = [0, 1, 2].map(|gpu| run.status(0, gpu));
        assert_eq!(statuses, [HSA_STATUS_ERROR_INVALID_CODE_OBJECT, HSA_STATUS_ERROR_INVALID_CODE_OBJECT, 0]);
        let place = format!("at {:#x} in k", run.loaded(0, 2).entry("k"));
        assert_eq!(run.stderr.lines().count(), 1, "{}", run.stderr);
        assert!(
            run.stderr.contains("s_barrier_signal_isfirst") && run.stderr.contains(&place),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn a_malformed_object_fails_and_the_next_one_loads() {
    let object = b0_kernel();
    let run = Simulator::new(&[Gpu::A0]).load(&[&object[..object.len() / 2], b"no ELF at all", &object]);
    let invalid = HSA_STATUS_ERROR_INVALID_CODE_OBJECT;
    assert_eq!([0, 1, 2].map(|object| run.status(object, 0)), [invalid, invalid, 0]);
    assert_eq!(run.lines_with("malformed code object").len(), 2, "{}", run.stderr);
}

#[test]
fn an_object_that_needs_nothing_goes_on_in_the_callers_own_reader() {
    let mut strict = b0_kernel();
    strict[48] = 0xeb;
    let tools = [hotswap_simulator::OBSERVER, hotswap_simulator::PRODUCT].map(hotswap_simulator::library);
    let run =
        Simulator::new(&[Gpu::A0]).tools(&tools).call(&[&clean_kernel(), &strict, &b0_kernel()], || {
            let hsa = Hsa::start();
            for object in objects::<3>() {
                println!("observed {:p} {}", object.as_ptr(), object.len());
                hsa.load(&object, 0, Route::Memory).unwrap();
            }
        });
    let lines: Vec<_> = run.stdout.lines().collect();
    assert_eq!(lines.chunks(2).map(|pair| pair[0] == pair[1]).collect::<Vec<_>>(), [true, true, false]);
}

#[test]
fn a_load_for_the_whole_program_is_not_a_way_around() {
    let run = Simulator::new(&[Gpu::A0]).call(&[&refused_kernel()], || {
        let (hsa, [object]) = (Hsa::start(), objects());
        let (executable, reader) = (hsa.executable(), hsa.reader(&object, Route::Memory).unwrap());
        let reader = hsa_code_object_reader_t { handle: reader.handle };
        let (load, options) = (hsa.api.executable_load_program_code_object, std::ptr::null());
        // SAFETY: the handles are alive; options and the result may be null.
        let status = unsafe { hsa_call!(load, executable.handle, reader, options, std::ptr::null_mut()) };
        assert_eq!(status, HSA_STATUS_ERROR_INVALID_CODE_OBJECT);
    });
    assert_eq!(run.lines_with("s_barrier_signal_isfirst").len(), 1, "{}", run.stderr);
}

#[test]
fn a_shorter_extension_table_is_not_overrun() {
    Simulator::new(&[Gpu::A0]).call(&[], || {
        let (api, loader) = (Hsa::start().api, HSA_EXTENSION_AMD_LOADER as u16);
        let (mut by_size, mut by_version) = ([1usize; 6], [1usize; 6]);
        // SAFETY: version 1.1 of the table has five slots.
        unsafe {
            check(hsa_call!(
                api.system_get_major_extension_table,
                loader,
                1,
                40,
                by_size.as_mut_ptr().cast()
            ))
            .unwrap();
            check(hsa_call!(api.system_get_extension_table, loader, 1, 1, by_version.as_mut_ptr().cast()))
                .unwrap();
        }
        assert!([by_size, by_version].iter().all(|table| table[4] != 1 && table[5] == 1));
    });
}
