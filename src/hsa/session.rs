//! What lasts from `hsa_init` to `hsa_shut_down`, and the decision on each load.

use std::sync::Arc;

use foldhash::HashMap;

use super::agents::{Gpu, Verdict};
use super::guarded::Guarded;
use super::neighbours::AmdHook;
use super::sources::{Source, Sources};
use super::sys::{self, CoreApiTable, Failure, hsa_agent_t, hsa_code_object_reader_t, hsa_executable_t};
use super::sys::{hsa_status_t, result_of};
use super::tool::{Rewrite, TOOL};
use crate::dump::Digest;
use crate::settings::{OnError, STEPPING};
use crate::{hsa_call, logging};

pub struct Session {
    /// The runtime's functions, or those of the tool beneath this one.
    pub below: CoreApiTable,
    /// The function beneath that is in no table of the runtime's, once a caller has asked for it.
    pub reader_from_file_range: Guarded<sys::ReaderFromFileRange>,
    pub readers: Sources,
    /// The deprecated counterpart of readers.
    pub code_objects: Sources,
    verdicts: Vec<(u64, Verdict)>,
    /// A hook beneath that would rewrite some objects again, and cannot be trusted with all.
    rival: Option<AmdHook>,
    /// The bytes that each executable points to. Debuggers and profilers read them long after the load.
    executables: Guarded<HashMap<u64, HashMap<Digest, Arc<Rewrite>>>>,
}

impl Session {
    pub fn new(below: CoreApiTable, gpus: &[Gpu], rival: Option<AmdHook>) -> Self {
        Self {
            below,
            reader_from_file_range: Guarded::default(),
            readers: Sources::default(),
            code_objects: Sources::default(),
            verdicts: gpus
                .iter()
                .map(|gpu| (gpu.agent.handle, gpu.verdict(TOOL.settings.stepping)))
                .collect(),
            rival,
            executables: Guarded::default(),
        }
    }

    pub fn verdict(&self, agent: hsa_agent_t) -> Verdict {
        self.verdicts.iter().find(|known| known.0 == agent.handle).map(|known| known.1).unwrap_or_else(|| {
            // SAFETY: `below` was copied from the runtime's table.
            let gpu = unsafe { Gpu::query(&self.below, agent) };
            gpu.map_or(Verdict::Other, |gpu| gpu.verdict(TOOL.settings.stepping))
        })
    }

    /// Loads `source` through `load`, which is given a reader on the rewritten bytes, or `None` if
    /// the caller's own object is to go on.
    ///
    /// # Safety
    /// The memory of `source` is alive.
    pub unsafe fn load(
        &self,
        executable: hsa_executable_t,
        verdict: Verdict,
        source: Option<&Source>,
        load: impl FnOnce(Option<hsa_code_object_reader_t>) -> hsa_status_t,
    ) -> hsa_status_t {
        if verdict.passes() {
            return load(None);
        }
        if let Some(invalid) = &TOOL.invalid {
            logging::alert(format_args!("{invalid}; the load fails"));
            return sys::HSA_STATUS_ERROR_INVALID_ARGUMENT;
        }
        // SAFETY: the caller's promise.
        match unsafe { self.substitute(executable, verdict, source) } {
            Ok(None) => load(None),
            Ok(Some(reader)) => {
                // A load that fails late is not rolled back, so there is no second try.
                let status = load(Some(reader));
                // SAFETY: the reader is ours, and the runtime has no more use for it.
                unsafe { hsa_call!(self.below.code_object_reader_destroy, reader) };
                status
            }
            Err(_) if TOOL.settings.on_error == OnError::Original => load(None),
            Err(Failure(status)) => status,
        }
    }

    /// A reader on the A0 form of `source`, if it needs one. Every error has been reported.
    unsafe fn substitute(
        &self,
        executable: hsa_executable_t,
        verdict: Verdict,
        source: Option<&Source>,
    ) -> Result<Option<hsa_code_object_reader_t>, Failure> {
        if let Verdict::Unknown(failure) = verdict {
            let cause =
                format!("cannot tell whether the agent is an A0 ({failure}); set {STEPPING} to a0 or b0");
            return Err(TOOL.failure(failure.0, cause));
        }
        if let Some(AmdHook { library, remedy, .. }) = self.rival {
            let cause = format!("AMD's {library} would rewrite the code again; {remedy}");
            return Err(TOOL.failure(sys::HSA_STATUS_ERROR, cause));
        }
        let unreadable = |cause| TOOL.failure(sys::HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER, cause);
        let source = source
            .ok_or_else(|| unreadable("the object's reader was destroyed, or made beneath hotswap".into()))?;
        // SAFETY: the promise of `load`'s caller.
        let input = unsafe { source.bytes() };
        let input = input.map_err(|error| unreadable(format!("cannot map the object's file: {error}")))?;

        let (digest, rewrite) = TOOL.rewrite(input)?;
        let Some(image) = rewrite.result().as_ref().map_err(|failure| *failure)? else { return Ok(None) };
        // Even a failed load may leave the executable pointing at the bytes.
        self.executables
            .with(|all| all.entry(executable.handle).or_default().insert(digest, Arc::clone(&rewrite)));
        // SAFETY: the bytes now live as long as the executable.
        let create = |reader| unsafe {
            hsa_call!(
                self.below.code_object_reader_create_from_memory,
                image.as_ptr().cast(),
                image.len(),
                reader
            )
        };
        let no_reader =
            |failure: Failure| TOOL.failure(failure.0, format_args!("cannot create a reader: {failure}"));
        result_of(create).map(Some).map_err(no_reader)
    }

    /// Lets go of an executable's bytes once `destroy` has succeeded.
    pub fn destroy_executable(
        &self,
        executable: hsa_executable_t,
        destroy: impl FnOnce() -> hsa_status_t,
    ) -> hsa_status_t {
        // Taken out first, because another thread may be given the same handle at once.
        let held = self.executables.with(|all| all.remove(&executable.handle));
        let status = destroy();
        if let Some(held) = held.filter(|_| status != sys::HSA_STATUS_SUCCESS) {
            self.executables.with(|all| all.entry(executable.handle).or_default().extend(held));
        }
        status
    }
}
