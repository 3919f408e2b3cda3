//! The functions that stand in the runtime's table: one for each way an object reaches the loader.
//!
//! A hook is called under the contract of the HSA function whose slot it has, and passes its
//! arguments to that function beneath it. That is the "contract" in the safety comments here.

use std::ffi::{c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::agents::Verdict;
use super::guarded::Guarded;
use super::session::Session;
use super::sources::Source;
use super::sys::{self, CoreApiTable, HSA_STATUS_SUCCESS, LoaderTable, hsa_file_t};
use super::sys::{
    hsa_agent_t as Agent, hsa_code_object_reader_t as Reader, hsa_code_object_t as CodeObject,
    hsa_executable_t as Executable, hsa_loaded_code_object_t as Loaded, hsa_status_t as Status,
};
use crate::hsa_call;

/// The latest session. It outlives `OnUnload`, after which profilers may still read its objects.
static SESSION: Guarded<Option<Arc<Session>>> = Guarded::new(None);
/// The table that holds the hooks, or null.
static TABLE: AtomicPtr<CoreApiTable> = AtomicPtr::new(ptr::null_mut());

/// Each hook has the name of its slot.
macro_rules! slots {
    ($($slot:ident)*) => {
        /// # Safety
        /// `table` is the runtime's, and the session's `below` is a copy of it.
        pub unsafe fn install(table: *mut CoreApiTable, session: Session) {
            drop(SESSION.with(|current| current.replace(Arc::new(session))));
            TABLE.store(table, Ordering::Release);
            // SAFETY: the caller's promise.
            unsafe { $((*table).$slot = Some($slot);)* }
        }

        /// Puts back what the slots held, except where a tool above still has them.
        pub fn remove() {
            // SAFETY: the runtime's table is static, and at shut-down no other thread uses it.
            let table = unsafe { TABLE.swap(ptr::null_mut(), Ordering::AcqRel).as_mut() };
            let (Some(table), Some(session)) = (table, session()) else { return };
            $(if holds!(table.$slot, $slot) {
                table.$slot = session.below.$slot;
            })*
        }

        pub fn are_in(table: &CoreApiTable) -> bool {
            $(holds!(table.$slot, $slot))||*
        }
    };
}

macro_rules! holds {
    ($slot:expr, $hook:ident) => {
        $slot.is_some_and(|held| held as *const () == $hook as *const ())
    };
}

slots! {
    system_get_extension_table system_get_major_extension_table
    code_object_reader_create_from_memory code_object_reader_create_from_file code_object_reader_destroy
    code_object_deserialize code_object_destroy
    executable_load_agent_code_object executable_load_program_code_object executable_load_code_object
    executable_destroy
}

fn session() -> Option<Arc<Session>> {
    SESSION.with(|session| session.clone())
}

/// Runs the body of a hook. No panic gets past here.
fn hook(body: impl FnOnce(&Session) -> Status) -> Status {
    let run = || session().map_or(sys::HSA_STATUS_ERROR_NOT_INITIALIZED, |session| body(&session));
    catch_unwind(AssertUnwindSafe(run)).unwrap_or(sys::HSA_STATUS_ERROR)
}

fn on_success(status: Status, then: impl FnOnce()) -> Status {
    if status == HSA_STATUS_SUCCESS {
        then();
    }
    status
}

unsafe extern "C" fn system_get_extension_table(
    extension: u16,
    major: u16,
    minor: u16,
    table: *mut c_void,
) -> Status {
    // SAFETY: the contract. From version 1.2 the loader's table is at least as long as ours.
    hook(|session| unsafe {
        let status = hsa_call!(session.below.system_get_extension_table, extension, major, minor, table);
        // For a version it does not know, the runtime refuses.
        on_success(status, || hook_loader(session, extension, major, (minor >= 2).then_some(table)))
    })
}

unsafe extern "C" fn system_get_major_extension_table(
    extension: u16,
    major: u16,
    size: usize,
    table: *mut c_void,
) -> Status {
    // SAFETY: the contract, by which `table` has `size` bytes.
    hook(|session| unsafe {
        let status = hsa_call!(session.below.system_get_major_extension_table, extension, major, size, table);
        let table = (size >= size_of::<LoaderTable>()).then_some(table);
        on_success(status, || hook_loader(session, extension, major, table))
    })
}

/// Hooks the reader function in a caller's copy of an extension's table, if it is the loader's.
unsafe fn hook_loader(session: &Session, extension: u16, major: u16, table: Option<*mut c_void>) {
    let (sys::HSA_EXTENSION_AMD_LOADER, 1, Some(table)) = (u32::from(extension), major, table) else {
        return;
    };
    // SAFETY: callers pass a table only if it is long enough, and the runtime has filled it.
    let slot =
        unsafe { &mut (*table.cast::<LoaderTable>()).code_object_reader_create_from_file_with_offset_size };
    if slot.is_some() && !holds!(slot, reader_from_file_range) {
        session.reader_from_file_range.with(|below| *below = slot.replace(reader_from_file_range));
    }
}

unsafe extern "C" fn reader_from_file_range(
    file: hsa_file_t,
    offset: usize,
    size: usize,
    reader: *mut Reader,
) -> Status {
    // SAFETY: the contract. Success means that the file is open and `reader` was written.
    hook(|session| unsafe {
        // A caller may keep this pointer from an earlier session, in which case nobody has asked yet.
        if session.reader_from_file_range.with(|below| below.is_none()) {
            let (extension, mut table) = (sys::HSA_EXTENSION_AMD_LOADER as u16, LoaderTable::default());
            system_get_major_extension_table(extension, 1, size_of_val(&table), (&raw mut table).cast());
        }
        let status =
            hsa_call!(session.reader_from_file_range.with(|below| *below), file, offset, size, reader);
        on_success(status, || session.readers.insert((*reader).handle, Source::file(file, offset, size)))
    })
}

unsafe extern "C" fn code_object_reader_create_from_file(file: hsa_file_t, reader: *mut Reader) -> Status {
    // SAFETY: the contract. Success means that the file is open and `reader` was written.
    hook(|session| unsafe {
        let status = hsa_call!(session.below.code_object_reader_create_from_file, file, reader);
        on_success(status, || session.readers.insert((*reader).handle, Source::file(file, 0, 0)))
    })
}

unsafe extern "C" fn code_object_reader_create_from_memory(
    start: *const c_void,
    size: usize,
    reader: *mut Reader,
) -> Status {
    // SAFETY: the contract. Success means that `reader` was written.
    hook(|session| unsafe {
        let status = hsa_call!(session.below.code_object_reader_create_from_memory, start, size, reader);
        on_success(status, || {
            session.readers.insert((*reader).handle, Source::Memory { start: start.cast(), size })
        })
    })
}

unsafe extern "C" fn code_object_reader_destroy(reader: Reader) -> Status {
    // SAFETY: the contract.
    hook(|session| unsafe {
        session.readers.remove(reader.handle, || hsa_call!(session.below.code_object_reader_destroy, reader))
    })
}

unsafe extern "C" fn code_object_deserialize(
    bytes: *mut c_void,
    size: usize,
    options: *const c_char,
    object: *mut CodeObject,
) -> Status {
    // SAFETY: the contract. Success means that `object` was written.
    hook(|session| unsafe {
        on_success(hsa_call!(session.below.code_object_deserialize, bytes, size, options, object), || {
            // The caller may free its bytes now. The handle is the address of the runtime's copy.
            let handle = (*object).handle;
            session.code_objects.insert(handle, Source::Memory { start: handle as *const u8, size });
        })
    })
}

unsafe extern "C" fn code_object_destroy(object: CodeObject) -> Status {
    // SAFETY: the contract.
    hook(|session| unsafe {
        session.code_objects.remove(object.handle, || hsa_call!(session.below.code_object_destroy, object))
    })
}

/// Loads with `reader`, or with one on its rewritten bytes.
unsafe fn load_reader(
    session: &Session,
    executable: Executable,
    verdict: Verdict,
    reader: Reader,
    load: impl FnOnce(Reader) -> Status,
) -> Status {
    // SAFETY: a reader's memory is alive during its loads, and `lend` destroys it only if its owner asked.
    unsafe {
        session.readers.lend(
            reader.handle,
            |source| session.load(executable, verdict, source, |ours| load(ours.unwrap_or(reader))),
            || hsa_call!(session.below.code_object_reader_destroy, reader),
        )
    }
}

unsafe extern "C" fn executable_load_agent_code_object(
    executable: Executable,
    agent: Agent,
    reader: Reader,
    options: *const c_char,
    loaded: *mut Loaded,
) -> Status {
    // SAFETY: the contract.
    hook(|session| unsafe {
        load_reader(session, executable, session.verdict(agent), reader, |reader| {
            hsa_call!(
                session.below.executable_load_agent_code_object,
                executable,
                agent,
                reader,
                options,
                loaded
            )
        })
    })
}

/// Every agent sees what is loaded for the program, and code for A0 is right for B0 too.
unsafe extern "C" fn executable_load_program_code_object(
    executable: Executable,
    reader: Reader,
    options: *const c_char,
    loaded: *mut Loaded,
) -> Status {
    // SAFETY: the contract.
    hook(|session| unsafe {
        load_reader(session, executable, Verdict::A0, reader, |reader| {
            hsa_call!(session.below.executable_load_program_code_object, executable, reader, options, loaded)
        })
    })
}

unsafe extern "C" fn executable_load_code_object(
    executable: Executable,
    agent: Agent,
    object: CodeObject,
    options: *const c_char,
) -> Status {
    // SAFETY: the contract. The runtime's copy is alive until `lend` is done with it.
    hook(|session| unsafe {
        let below = &session.below;
        let load = |ours| match ours {
            None => hsa_call!(below.executable_load_code_object, executable, agent, object, options),
            Some(reader) => {
                hsa_call!(
                    below.executable_load_agent_code_object,
                    executable,
                    agent,
                    reader,
                    options,
                    ptr::null_mut()
                )
            }
        };
        session.code_objects.lend(
            object.handle,
            |source| session.load(executable, session.verdict(agent), source, load),
            || hsa_call!(below.code_object_destroy, object),
        )
    })
}

unsafe extern "C" fn executable_destroy(executable: Executable) -> Status {
    // SAFETY: the contract.
    hook(|session| unsafe {
        session.destroy_executable(executable, || hsa_call!(session.below.executable_destroy, executable))
    })
}
