//! What the simulator's two HSA tools share.

#[allow(non_camel_case_types, dead_code, clippy::all, clippy::undocumented_unsafe_blocks)]
mod sys {
    include!(concat!(env!("OUT_DIR"), "/hsa.rs"));
}

use std::sync::RwLock;

pub use sys::*;

static BELOW: RwLock<Option<CoreApiTable>> = RwLock::new(None);

/// Saves the functions beneath this tool, and returns the table for it to change.
///
/// # Safety
/// `root` is what `OnLoad` was given.
pub unsafe fn attach(root: *mut HsaApiTable) -> &'static mut CoreApiTable {
    // SAFETY: the runtime's tables are static, and nobody else uses them during `OnLoad`.
    let table = unsafe { &mut *(*root).core_ };
    *BELOW.write().unwrap() = Some(*table);
    table
}

pub fn below() -> CoreApiTable {
    BELOW.read().unwrap().unwrap()
}

/// The bytes behind a reader of any kind. Its handle is the address of their address and length,
/// which is private to the runtime: good enough for a test, and not how the product finds them.
///
/// # Safety
/// The reader is alive, and so are the bytes for as long as they are used.
pub unsafe fn bytes_of<'a>(reader: hsa_code_object_reader_t) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe {
        let [start, size] = *(reader.handle as *const [usize; 2]);
        std::slice::from_raw_parts(start as *const u8, size)
    }
}
