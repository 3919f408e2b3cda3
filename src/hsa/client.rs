//! Opens the HSA runtime as an application does, for `hotswap doctor` and the example host.

use std::ffi::OsStr;

use libloading::Library;

use super::agents::Gpu;
use super::sys::{CoreApiTable, Failure, check};
use crate::hsa_call;

/// The runtime's name on the library search path.
pub const RUNTIME: &str = "libhsa-runtime64.so.1";

/// The runtime's exported functions. The library stays loaded, as its threads may outlive this.
#[derive(Debug, Clone, Copy)]
pub struct Runtime(CoreApiTable);

impl Runtime {
    /// Opens the runtime without starting it.
    ///
    /// # Safety
    /// `path` names an HSA runtime, or a library whose initialisers are harmless.
    pub unsafe fn open(path: &OsStr) -> Result<Self, libloading::Error> {
        // SAFETY: the caller's promise.
        let library = Box::leak(Box::new(unsafe { Library::new(path) }?));
        macro_rules! exported {
            ($($slot:ident)*) => {
                CoreApiTable {
                    // SAFETY: a slot has the type of the function it is named for.
                    $($slot: *unsafe { library.get(concat!("hsa_", stringify!($slot))) }?,)*
                    ..CoreApiTable::default()
                }
            };
        }
        Ok(Self(exported! {
            init shut_down iterate_agents agent_get_info isa_get_info_alt
            system_get_extension_table system_get_major_extension_table
            code_object_deserialize code_object_destroy code_object_reader_destroy
            code_object_reader_create_from_file code_object_reader_create_from_memory
            executable_create_alt executable_freeze executable_destroy
            executable_load_code_object executable_load_program_code_object executable_load_agent_code_object
            executable_iterate_symbols executable_symbol_get_info
        }))
    }

    /// The functions.
    pub fn api(&self) -> &CoreApiTable {
        &self.0
    }

    /// Starts the runtime, which loads the tools in `HSA_TOOLS_LIB`, and lists its GPUs.
    pub fn start(&self) -> Result<Vec<Gpu>, Failure> {
        // SAFETY: `open` filled each slot with the function it is named for.
        unsafe { check(hsa_call!(self.0.init)).and_then(|()| Gpu::all(&self.0)) }
    }
}
