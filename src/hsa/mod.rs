//! The interposer: what runs when the HSA runtime loads this library through `HSA_TOOLS_LIB`.
//!
//! Hooks on the creation of readers only note where an object's bytes are. The hook on a load,
//! the first to know the agent, decides and hands the runtime a reader on the rewritten bytes.

pub mod agents;
mod cache;
pub mod client;
mod guarded;
mod hooks;
pub mod neighbours;
mod session;
mod sources;
pub mod sys;
mod tool;

use std::ffi::c_char;
use std::panic::catch_unwind;

pub use tool::ACTIVE;

/// Called by the runtime within each first `hsa_init`.
///
/// # Safety
/// `table` is the runtime's API table, which no other thread changes meanwhile.
#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(
    table: *mut sys::HsaApiTable,
    _runtime_version: u64,
    _failed_tool_count: u64,
    _failed_tool_names: *const *const c_char,
) -> bool {
    // SAFETY: the caller's promise. The table is changed last, so a panic leaves it as it was.
    catch_unwind(|| unsafe { tool::attach(table) }).unwrap_or(false)
}

/// Called by the runtime within each last `hsa_shut_down`.
#[unsafe(no_mangle)]
extern "C" fn OnUnload() {
    let _ = catch_unwind(hooks::remove);
}
