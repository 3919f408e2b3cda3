//! What lasts as long as the process: the settings, the log and the rewritten objects.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use once_cell::sync::Lazy;
use tracing::{debug, info, warn};

use super::agents::Gpu;
use super::cache::{Cache, Entry};
use super::neighbours::AmdHook;
use super::session::Session;
use super::sys::{self, CoreApiTable, Failure, HsaApiTable};
use super::{guarded, hooks};
use crate::dump::{self, Digest, Side};
use crate::logging::{self, OBJECT};
use crate::settings::{Invalid, ON_ERROR, OnError, Settings};
use crate::{Error, Image};

/// The message that the tool logs once it is in charge of a runtime.
pub const ACTIVE: &str = "hotswap is active";

/// An object's form for A0: new bytes, or `None` for the original ones.
pub type Rewrite = Entry<Result<Option<Image>, Failure>>;

/// Never dropped: profilers read code objects in their exit handlers.
pub static TOOL: Lazy<Tool> = Lazy::new(Tool::start);

pub struct Tool {
    pub settings: Settings,
    /// A setting that leaves it unclear which code the user wants.
    pub invalid: Option<Invalid>,
    cache: Cache<Result<Option<Image>, Failure>>,
}

impl Tool {
    fn start() -> Self {
        let (settings, invalid) = Settings::read(std::env::var_os);
        logging::init(&settings.log);
        for invalid in &invalid {
            let effect = if invalid.affects_code() { "loads on A0 will fail" } else { "it is ignored" };
            warn!(target: logging::TOOL, "{invalid}; {effect}");
        }
        guarded::watch_forks();
        Self { settings, invalid: invalid.into_iter().find(Invalid::affects_code), cache: Cache::new() }
    }

    /// The one rewrite of `input`. What is logged about it, a refusal included, is logged once.
    pub fn rewrite(&self, input: &[u8]) -> Result<(Digest, Arc<Rewrite>), Failure> {
        let object = Digest::of(input);
        let rewrite = self.cache.get(object, || {
            let result = match catch_unwind(AssertUnwindSafe(|| self.run_engine(object, input))) {
                Ok(Ok(image)) => Ok(image),
                Ok(Err(error @ Error::OutOfMemory(_))) => {
                    return Err(self.failure(sys::HSA_STATUS_ERROR_OUT_OF_RESOURCES, error));
                }
                Ok(Err(error)) => Err(error.to_string()),
                Err(_) => Err("hotswap has a bug; HOTSWAP_DUMP_DIR saves the object for a report".into()),
            };
            let size = result.as_ref().map_or(0, |image| image.as_ref().map_or(0, |image| image.len()));
            let refuse = |cause| {
                self.failure(
                    sys::HSA_STATUS_ERROR_INVALID_CODE_OBJECT,
                    format_args!("object {object}: {cause}"),
                )
            };
            Ok((result.map_err(refuse), size))
        })?;
        debug!(target: OBJECT, %object, "load for A0");
        Ok((object, rewrite))
    }

    fn run_engine(&self, object: Digest, input: &[u8]) -> Result<Option<Image>, Error> {
        let save =
            |side, bytes| self.settings.dump_dir.iter().for_each(|to| dump::save(to, object, side, bytes));
        save(Side::Input, input);
        let start = Instant::now();
        let outcome = crate::rewrite(input, &self.settings.options)?;
        logging::report(&object, &outcome.report, start.elapsed());
        if let Some(image) = &outcome.rewritten {
            save(Side::Output, image);
        }
        Ok(outcome.rewritten)
    }

    /// Tells the user why an object gets no A0 form, and what follows from that.
    pub fn failure(&self, status: sys::hsa_status_t, cause: impl Display) -> Failure {
        match self.settings.on_error {
            OnError::Fail => logging::alert(format_args!("{cause}; the load fails")),
            OnError::Original => logging::alert(format_args!(
                "{cause}; {ON_ERROR} loads the original, which may hang or miscompute on A0"
            )),
        }
        Failure(status)
    }
}

/// Takes charge of a runtime that is starting. Returns whether the library is to stay.
///
/// # Safety
/// `root` is the runtime's API table, which no other thread changes meanwhile.
pub unsafe fn attach(root: *mut HsaApiTable) -> bool {
    let stepping = TOOL.settings.stepping;
    // SAFETY: the caller's promise. Every version of every table begins with its version.
    let (table, version) = unsafe { ((*root).core_, (*(*root).core_).version) };
    if !matches!(version.major_id, 1 | 2) || (version.minor_id as usize) < size_of::<CoreApiTable>() {
        logging::alert(format_args!(
            "this runtime's API table (version {}, {} bytes) is not supported, so no code is rewritten; \
             use `hotswap rewrite` ahead of time",
            version.major_id, version.minor_id
        ));
        return false;
    }
    // SAFETY: the table is at least as long as our declaration of it.
    let below = unsafe { *table };
    if hooks::are_in(&below) {
        return true;
    }

    // SAFETY: the slots are the runtime's, or those of a tool that stands in for them.
    let gpus = unsafe { Gpu::all(&below) };
    let needed = !gpus.as_ref().is_ok_and(|gpus| gpus.iter().all(|gpu| gpu.verdict(stepping).passes()));
    let rival = needed.then(|| AmdHook::in_table(&below)).flatten();
    if let Some(AmdHook { library, complete, remedy }) = rival {
        let effect = if complete { "hotswap stands aside" } else { "loads on A0 will fail" };
        logging::alert(format_args!("AMD's {library} is active too, so {effect}; to use hotswap, {remedy}"));
        if complete {
            return true;
        }
    }

    let gpus = gpus.unwrap_or_default();
    let describe = |gpu: &Gpu| format!("{gpu}: {}", gpu.verdict(stepping));
    info!(
        target: logging::TOOL,
        version = env!("CARGO_PKG_VERSION"),
        agents = gpus.iter().map(describe).collect::<Vec<_>>().join("; "),
        "{ACTIVE}"
    );
    // Without an A0 there is nothing to hook, and loads cost nothing more.
    if needed {
        // SAFETY: the caller's promise.
        unsafe { hooks::install(table, Session::new(below, &gpus, rival)) };
    }
    true
}
