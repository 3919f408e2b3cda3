//! The HSA ABI, generated from `hsa-headers/`, and the few idioms of calling it.

use std::ffi::c_void;
use std::fmt;

pub use generated::*;

#[allow(non_camel_case_types, missing_docs, dead_code, clippy::all, clippy::undocumented_unsafe_blocks)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/hsa.rs"));
}

/// Calls a slot of a function table. An empty slot fails like any other call.
#[doc(hidden)]
#[macro_export]
macro_rules! hsa_call {
    ($slot:expr $(, $argument:expr)* $(,)?) => {
        match $slot {
            Some(function) => function($($argument),*),
            None => $crate::hsa::sys::HSA_STATUS_ERROR,
        }
    };
}

/// The status of a call that failed.
#[derive(Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("HSA status {0:#x}")]
pub struct Failure(pub hsa_status_t);

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Turns a status into a `Result`.
pub fn check(status: hsa_status_t) -> Result<(), Failure> {
    if status == HSA_STATUS_SUCCESS { Ok(()) } else { Err(Failure(status)) }
}

/// The value that `call` stores through its argument.
pub fn result_of<T: Default>(call: impl FnOnce(*mut T) -> hsa_status_t) -> Result<T, Failure> {
    let mut value = T::default();
    check(call(&raw mut value)).map(|()| value)
}

/// A text attribute, which `get` fetches in two steps: its `length`, then its `content`.
pub fn text_of(
    length: u32,
    content: u32,
    get: impl Fn(u32, *mut c_void) -> hsa_status_t,
) -> Result<String, Failure> {
    let length: u32 = result_of(|value: *mut u32| get(length, value.cast()))?;
    // Runtimes differ on whether a length counts the terminator.
    let mut bytes = vec![0u8; length as usize + 1];
    check(get(content, bytes.as_mut_ptr().cast()))?;
    Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned())
}
