//! The decision for each agent.

use hotswap_simulator::{Gpu, Hsa, Route, Simulator, objects};
use hotswap_tool::hsa::sys::HSA_STATUS_ERROR_INVALID_EXECUTABLE;

use crate::fixtures::*;

#[test]
fn each_gpu_of_a_mixed_machine_gets_its_own_code() {
    let (object, other) = (b0_kernel(), other_gpu_kernel());
    let machine = Simulator::new(&[Gpu::Other, Gpu::B0, Gpu::A0]).env("HOTSWAP_LOG", "info");
    let run = machine.route(Route::File).load(&[&object, &other]);
    assert!(holds(run.loaded(0, 1), &object) && holds(run.loaded(0, 2), &rewritten(&object)));
    assert!(holds(run.loaded(1, 0), &other));
    assert!(run.loaded(1, 0).uri.starts_with("file://"), "the caller's reader keeps its URI");

    let agents = "gfx1031 revision 0: code is untouched; gfx1250 revision 1: B0, code is untouched; \
                  gfx1250 revision 0: A0, code is rewritten";
    assert!(
        matches!(run.lines_with("hotswap is active")[..], [line] if line.contains(agents)),
        "{}",
        run.stderr
    );
}

#[test]
fn a_load_for_another_agent_reads_no_byte() {
    Simulator::new(&[Gpu::A0, Gpu::B0, Gpu::Other]).call(&[], || {
        let (hsa, memory) = (Hsa::start(), memmap2::MmapMut::map_anon(1 << 16).unwrap());
        // SAFETY: the mapping is ours. Reading it from now on ends the process, which is the test.
        assert_eq!(unsafe { libc::mprotect(memory.as_ptr() as _, memory.len(), libc::PROT_NONE) }, 0);
        let reader = hsa.reader(&memory, Route::Memory).unwrap();
        for gpu in [1, 2] {
            assert_eq!(hsa.load_into_nothing(gpu, &reader), HSA_STATUS_ERROR_INVALID_EXECUTABLE);
        }
    });
}

#[test]
fn an_agent_named_strict_is_an_a0_whatever_its_revision() {
    let object = b0_kernel();
    let run = Simulator::new(&[Gpu::B0]).env("SIM_PROCESSOR", "gfx1250-strict").load(&[&object]);
    assert!(holds(run.loaded(0, 0), &rewritten(&object)));
}

#[test]
fn a_failing_revision_query_fails_loads_on_gfx1250_alone() {
    let machine = Simulator::new(&[Gpu::B0, Gpu::Other]).env("SIM_NO_REVISION", "1");
    let run = machine.call(&[&b0_kernel(), &other_gpu_kernel()], || {
        let (hsa, [object, other]) = (Hsa::start(), objects());
        assert!(hsa.load(&object, 0, Route::Memory).is_err());
        assert!(hsa.load(&other, 1, Route::Memory).is_ok());
    });
    assert_eq!(run.lines_with("set HOTSWAP_STEPPING").len(), 1, "{}", run.stderr);
}

#[test]
fn the_stepping_can_be_overridden() {
    let object = b0_kernel();
    let machine = Simulator::new(&[Gpu::B0]).env("SIM_NO_REVISION", "1").env("HOTSWAP_STEPPING", "A0");
    assert!(holds(machine.load(&[&object]).loaded(0, 0), &rewritten(&object)));
    let machine = Simulator::new(&[Gpu::A0]).env("HOTSWAP_STEPPING", "b0");
    assert!(holds(machine.load(&[&object]).loaded(0, 0), &object));
}
