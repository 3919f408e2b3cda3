//! AMD's own rewriting hooks, which must not work on the same object as ours.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;

use super::sys::CoreApiTable;

/// One of AMD's tool libraries.
#[derive(Debug, Clone, Copy)]
pub struct AmdHook {
    /// Its file name, without a version.
    pub library: &'static str,
    /// Whether it rewrites or refuses every load, so that A0 can be left to it.
    pub complete: bool,
    /// How to be rid of it.
    pub remedy: &'static str,
}

const UNLIST: &str = "take it out of HSA_TOOLS_LIB and LD_PRELOAD";

const HOOKS: [AmdHook; 3] = [
    AmdHook {
        library: "libhsa_hotswap_rocjitsu.so",
        complete: true,
        remedy: "set HSA_HOTSWAP_DISABLE=1 before the process starts, and do not list it in HSA_TOOLS_LIB",
    },
    AmdHook { library: "libhsa-hotswap.so", complete: false, remedy: UNLIST },
    AmdHook { library: "libamd_comgr_hotswap_tool.so", complete: false, remedy: UNLIST },
];

impl AmdHook {
    /// The hook that a path, or a list of paths, names.
    pub fn named_in(paths: &[u8]) -> Option<Self> {
        HOOKS.into_iter().find(|hook| memchr::memmem::find(paths, hook.library.as_bytes()).is_some())
    }

    /// The hook that has put one of its functions into `table`. Being loaded would not prove it active.
    pub(super) fn in_table(table: &CoreApiTable) -> Option<Self> {
        let slots = [
            table.executable_load_agent_code_object.map(|function| function as *const c_void),
            table.code_object_reader_create_from_memory.map(|function| function as *const c_void),
            table.code_object_reader_destroy.map(|function| function as *const c_void),
        ];
        slots.into_iter().flatten().find_map(|function| {
            let mut info = MaybeUninit::<libc::Dl_info>::uninit();
            // SAFETY: on success `dladdr` fills `info`, whose name lives as long as the library.
            let path = unsafe {
                (libc::dladdr(function, info.as_mut_ptr()) != 0)
                    .then(|| CStr::from_ptr(info.assume_init().dli_fname))
            };
            Self::named_in(path?.to_bytes())
        })
    }
}
