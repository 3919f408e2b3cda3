//! Loads from many threads, and what may happen in the middle of a rewrite.

use std::fs;
use std::io::{self, PipeReader, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use hotswap_simulator::{Gpu, Hsa, Route, Simulator, objects};
use hotswap_tool::hsa::sys::{HSA_STATUS_ERROR_INVALID_EXECUTABLE, check, hsa_code_object_reader_t};
use hotswap_tool::hsa_call;

use crate::fixtures::*;

#[test]
fn eight_gpus_and_64_threads_share_one_rewrite() {
    let run = Simulator::new(&[Gpu::A0; 8]).env("HOTSWAP_LOG", "info").call(&[&b0_kernel()], || {
        let (hsa, [object]) = (&Hsa::start(), &objects());
        let (expected, start) = (&rewritten(object), &Barrier::new(64));
        thread::scope(|scope| {
            for thread in 0..64 {
                scope.spawn(move || {
                    let (own_copy, route) =
                        (object.clone(), [Route::Memory, Route::File, Route::Range][thread % 3]);
                    start.wait();
                    assert!(holds(&hsa.load(&own_copy, thread % 8, route).unwrap().read_back(), expected));
                });
            }
        });
    });
    assert_eq!(run.lines_with("input_bytes").len(), 1, "{}", run.stderr);
}

/// Holds a rewrite up for as long as a test likes: stderr becomes a full pipe, on which the
/// rewrite's first line about a kernel, or its refusal, blocks.
struct Stall {
    stderr: OwnedFd,
    pipe: PipeReader,
}

impl Stall {
    fn machine() -> Simulator {
        Simulator::new(&[Gpu::A0]).env("HOTSWAP_LOG", "hotswap::kernel=info").env("HOTSWAP_DUMP_DIR", "begun")
    }

    /// Runs `meanwhile` in the middle of the rewrite that `load` starts on another thread.
    fn during(load: impl FnOnce() + Send, meanwhile: impl FnOnce(&Self)) {
        // A panic's message would block too.
        std::panic::set_hook(Box::new(|panic| {
            println!("{panic}");
            std::process::abort();
        }));
        let (pipe, mut writer) = io::pipe().unwrap();
        let mut stall = Self { stderr: io::stderr().as_fd().try_clone_to_owned().unwrap(), pipe };
        // SAFETY: these calls only concern descriptors of ours. The alarm ends a process that hangs.
        unsafe {
            libc::alarm(120);
            writer.write_all(&vec![0; libc::fcntl(writer.as_raw_fd(), libc::F_GETPIPE_SZ) as usize]).unwrap();
            libc::dup2(writer.as_raw_fd(), libc::STDERR_FILENO);
        }
        drop(writer);
        thread::scope(|scope| {
            let loader = scope.spawn(load);
            while !Path::new("begun").exists() {
                thread::sleep(Duration::from_millis(1));
            }
            meanwhile(&stall);
            assert!(!loader.is_finished());
            stall.restore_stderr();
            io::copy(&mut stall.pipe, &mut io::sink()).unwrap();
        });
    }

    fn restore_stderr(&self) {
        // SAFETY: both descriptors are open.
        unsafe { libc::dup2(self.stderr.as_raw_fd(), libc::STDERR_FILENO) };
    }
}

#[test]
fn other_objects_do_not_wait_for_a_rewrite() {
    Stall::machine().call(&[&b0_kernel(), &clean_kernel()], || {
        let (hsa, [slow, other]) = (Hsa::start(), objects());
        Stall::during(
            || assert!(hsa.load(&slow, 0, Route::Memory).is_ok()),
            |_| assert!(hsa.load(&other, 0, Route::Memory).is_ok()),
        );
    });
}

#[test]
fn another_thread_may_destroy_the_reader_during_a_rewrite() {
    // The refused object then goes on in that very reader.
    for (object, refused) in [(b0_kernel(), false), (refused_kernel(), true)] {
        let expected = if refused { object.clone() } else { rewritten(&object) };
        Stall::machine().env("HOTSWAP_ON_ERROR", "original").call(&[&object, &expected], || {
            let (hsa, [object, expected]) = (Hsa::start(), objects());
            let (executable, reader) =
                (hsa.executable(), ManuallyDrop::new(hsa.reader(&object, Route::File).unwrap()));
            let handle = hsa_code_object_reader_t { handle: reader.handle };
            Stall::during(
                || executable.load(0, &reader).unwrap(),
                // SAFETY: nobody else destroys the reader.
                |_| check(unsafe { hsa_call!(hsa.api.code_object_reader_destroy, handle) }).unwrap(),
            );
            executable.freeze().unwrap();
            assert!(holds(&executable.read_back(), &expected));
            assert!(!fs::read_to_string("/proc/self/maps").unwrap().contains("/#"), "the file is unmapped");
        });
    }
}

/// Runs `child` in a forked process, and returns whether that said yes.
fn in_fork(child: impl FnOnce() -> bool) -> bool {
    let mut status = -1;
    // SAFETY: the child leaves through `_exit`; that the tool works in it is what is being tested.
    unsafe {
        match libc::fork() {
            0 => {
                libc::alarm(30);
                libc::_exit(i32::from(!child()))
            }
            process => libc::waitpid(process, &mut status, 0) == process && status == 0,
        }
    }
}

#[test]
fn a_child_forked_during_a_rewrite_does_its_own() {
    let run = Stall::machine().call(&[&b0_kernel()], || {
        let (hsa, [object]) = (Hsa::start(), objects());
        let reader = hsa.reader(&object, Route::Memory).unwrap();
        // The runtime itself cannot load in a child, so reaching it is all that can be asked.
        let reaches_runtime = || hsa.load_into_nothing(0, &reader) == HSA_STATUS_ERROR_INVALID_EXECUTABLE;
        Stall::during(
            || assert!(hsa.load(&object, 0, Route::Memory).is_ok()),
            |stall| {
                assert!(in_fork(|| {
                    stall.restore_stderr();
                    reaches_runtime()
                }));
            },
        );
    });
    assert!(!run.lines_with("vgprs_before").is_empty(), "{}", run.stderr);
}

#[test]
fn a_child_never_inherits_a_held_lock() {
    Simulator::new(&[Gpu::A0, Gpu::B0]).call(&[&clean_kernel()], || {
        let (hsa, [object]) = (Hsa::start(), objects());
        let reader = hsa.reader(&object, Route::Memory).unwrap();
        let reaches_runtime = || hsa.load_into_nothing(1, &reader) == HSA_STATUS_ERROR_INVALID_EXECUTABLE;
        thread::scope(|scope| {
            let forker = scope.spawn(|| assert!((0..100).all(|_| in_fork(reaches_runtime))));
            while !forker.is_finished() {
                assert!(reaches_runtime());
            }
        });
    });
}
