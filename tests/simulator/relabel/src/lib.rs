//! An HSA tool that presents a gfx1030 as a gfx1250, which no packaged runtime knows yet.
//!
//! It sits beneath the product. Upwards it renames the ISA, to `SIM_PROCESSOR` if that is set, and
//! fails the revision query if `SIM_NO_REVISION` is. Downwards it relabels gfx1250 objects.

#[path = "../../tool.rs"]
mod tool;

use std::env;
use std::ffi::{CStr, c_char, c_void};

use tool::*;

const ABI_VERSION: usize = 8;
const FLAGS: usize = 48;
const HEADER_BYTES: usize = 64;
/// The machine numbers of gfx1250, gfx12-5-generic and gfx1250-strict.
const GFX1250: [u8; 3] = [0x49, 0x5b, 0xeb];
const GFX1030: u32 = 0x36;
/// Code object version 4, the newest that Debian's runtime loads.
const OLD_ABI_VERSION: u8 = 2;

#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(root: *mut HsaApiTable) -> bool {
    // SAFETY: the runtime passes its table.
    let table = unsafe { attach(root) };
    table.agent_get_info = Some(agent_get_info);
    table.isa_get_info_alt = Some(isa_get_info);
    table.executable_load_agent_code_object = Some(load_reader);
    table.executable_load_code_object = Some(load_code_object);
    true
}

unsafe extern "C" fn agent_get_info(agent: hsa_agent_t, attribute: u32, value: *mut c_void) -> hsa_status_t {
    if attribute == HSA_AMD_AGENT_INFO_ASIC_REVISION && env::var_os("SIM_NO_REVISION").is_some() {
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
    // SAFETY: the caller's arguments.
    unsafe { below().agent_get_info.unwrap()(agent, attribute, value) }
}

unsafe extern "C" fn isa_get_info(isa: hsa_isa_t, attribute: u32, value: *mut c_void) -> hsa_status_t {
    let (get, mut real) = (below().isa_get_info_alt.unwrap(), [0u8; 256]);
    // SAFETY: ISA names are far shorter than the buffer, and `value` has room for the length we give.
    unsafe {
        let status = get(isa, HSA_ISA_INFO_NAME, real.as_mut_ptr().cast());
        let processor = env::var("SIM_PROCESSOR").unwrap_or("gfx1250".into());
        let name =
            CStr::from_bytes_until_nul(&real).unwrap().to_string_lossy().replace("gfx1030", &processor)
                + "\0";
        match attribute {
            HSA_ISA_INFO_NAME_LENGTH => *value.cast() = name.len() as u32,
            HSA_ISA_INFO_NAME => value.copy_from(name.as_ptr().cast(), name.len()),
            _ => return get(isa, attribute, value),
        }
        status
    }
}

fn is_gfx1250(object: &[u8]) -> bool {
    object.len() >= HEADER_BYTES && GFX1250.contains(&object[FLAGS])
}

fn relabel(object: &mut [u8]) {
    object[ABI_VERSION] = object[ABI_VERSION].min(OLD_ABI_VERSION);
    object[FLAGS..][..4].copy_from_slice(&GFX1030.to_le_bytes());
}

unsafe extern "C" fn load_reader(
    executable: hsa_executable_t,
    agent: hsa_agent_t,
    mut reader: hsa_code_object_reader_t,
    options: *const c_char,
    loaded: *mut hsa_loaded_code_object_t,
) -> hsa_status_t {
    let below = below();
    let load = below.executable_load_agent_code_object.unwrap();
    // SAFETY: the caller's arguments, and a reader on a copy. The runtime reads that only while it loads.
    unsafe {
        // Like the runtime, read nothing for a null executable.
        if executable.handle == 0 || !is_gfx1250(bytes_of(reader)) {
            return load(executable, agent, reader, options, loaded);
        }
        let mut copy = bytes_of(reader).to_vec();
        relabel(&mut copy);
        below.code_object_reader_create_from_memory.unwrap()(copy.as_ptr().cast(), copy.len(), &mut reader);
        let status = load(executable, agent, reader, options, loaded);
        below.code_object_reader_destroy.unwrap()(reader);
        status
    }
}

unsafe extern "C" fn load_code_object(
    executable: hsa_executable_t,
    agent: hsa_agent_t,
    object: hsa_code_object_t,
    options: *const c_char,
) -> hsa_status_t {
    let header = object.handle as *mut [u8; HEADER_BYTES];
    // SAFETY: the handle is the address of the runtime's own copy of the object.
    unsafe {
        let original = *header;
        if is_gfx1250(&original) {
            relabel(&mut *header);
        }
        let status = below().executable_load_code_object.unwrap()(executable, agent, object, options);
        *header = original;
        status
    }
}
