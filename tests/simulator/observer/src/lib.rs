//! An HSA tool that behaves like a profiler: it keeps a pointer to each object it sees loaded, and
//! reads it again when the executable is destroyed and when the process exits.
//!
//! It prints `observed ADDRESS SIZE` for each load, and aborts if bytes have changed or are gone.

#[path = "../../tool.rs"]
mod tool;

use std::ffi::{c_char, c_int};
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering};

use tool::*;

struct Seen {
    executable: u64,
    bytes: &'static [u8],
    copy: Vec<u8>,
}

static SEEN: Mutex<Vec<Seen>> = Mutex::new(Vec::new());

/// The runtime's table, with which a benchmark can start a tool by hand.
#[unsafe(no_mangle)]
static OBSERVED_TABLE: AtomicPtr<HsaApiTable> = AtomicPtr::new(std::ptr::null_mut());

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(root: *mut HsaApiTable) -> bool {
    OBSERVED_TABLE.store(root, Ordering::Release);
    // SAFETY: the runtime passes its table.
    let table = unsafe { attach(root) };
    table.executable_load_agent_code_object = Some(load);
    table.executable_destroy = Some(destroy);
    atexit(read_again);
    true
}

extern "C" fn read_again() {
    assert!(SEEN.lock().unwrap().iter().all(|seen| seen.bytes == seen.copy), "an object changed before exit");
}

unsafe extern "C" fn load(
    executable: hsa_executable_t,
    agent: hsa_agent_t,
    reader: hsa_code_object_reader_t,
    options: *const c_char,
    loaded: *mut hsa_loaded_code_object_t,
) -> hsa_status_t {
    if executable.handle != 0 {
        // SAFETY: that the bytes outlive the executable is what is being tested.
        let bytes = unsafe { bytes_of(reader) };
        println!("observed {:p} {}", bytes.as_ptr(), bytes.len());
        SEEN.lock().unwrap().push(Seen { executable: executable.handle, bytes, copy: bytes.to_vec() });
    }
    // SAFETY: the caller's arguments.
    unsafe { below().executable_load_agent_code_object.unwrap()(executable, agent, reader, options, loaded) }
}

unsafe extern "C" fn destroy(executable: hsa_executable_t) -> hsa_status_t {
    for seen in SEEN.lock().unwrap().extract_if(.., |seen| seen.executable == executable.handle) {
        assert!(seen.bytes == seen.copy, "an object changed before its executable was destroyed");
    }
    // SAFETY: the caller's argument.
    unsafe { below().executable_destroy.unwrap()(executable) }
}
