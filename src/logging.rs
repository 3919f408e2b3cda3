//! The log that the library and the command share.
//!
//! The shared library carries its own copy of `tracing`, so its subscriber and a host's never meet.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::Serialize;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, error, info, warn};
use tracing_subscriber::Registry;
use tracing_subscriber::fmt::format::{DefaultFields, Format, Writer};
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent};
use tracing_subscriber::layer::SubscriberExt;

use crate::settings::{LOG_FILE, LogFormat, LogSettings};
use crate::{KernelReport, Report, Text};

/// The target of events about the tool itself: its start, its settings and the agents.
pub const TOOL: &str = "hotswap::tool";
/// The target of events about one code object.
pub const OBJECT: &str = "hotswap::object";
/// The target of events about one kernel.
pub const KERNEL: &str = "hotswap::kernel";
/// Every target.
pub const TARGETS: [&str; 3] = [TOOL, OBJECT, KERNEL];

/// The message for an object that was changed.
pub const REWRITTEN: &str = "rewritten";
/// The message for an object that goes on as it is.
pub const NOTHING_NEEDED: &str = "nothing needed";

static ERRORS_REACH_STDERR: AtomicBool = AtomicBool::new(false);

/// Starts the log, unless one is running. A file that cannot be opened costs a warning, and
/// stderr takes its place.
pub fn init(settings: &LogSettings) {
    let opened = settings.file.as_deref().map(with_process_id).map(|path| {
        let file = File::options().create(true).append(true).open(&path);
        file.map_err(|error| format!("cannot open {}: {error}", Text(path.as_os_str().as_bytes())))
    });
    let (file, failure) = opened.transpose().map_or_else(|cause| (None, Some(cause)), |file| (file, None));
    let shows_errors = TARGETS.iter().all(|target| settings.filter.would_enable(target, &Level::ERROR));
    let errors_reach_stderr = file.is_none() && shows_errors;

    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::sync::Arc::new(Sink(file)))
        .event_format(Lines(settings.format));
    let subscriber = tracing_subscriber::registry().with(lines).with(settings.filter.clone());
    if tracing::subscriber::set_global_default(subscriber).is_ok() {
        ERRORS_REACH_STDERR.store(errors_reach_stderr, Ordering::Relaxed);
    }
    if let Some(cause) = failure {
        warn!(target: TOOL, "{LOG_FILE}: {cause}; logging to stderr");
    }
}

/// Logs an error that the user must see: it is on stderr once, wherever the log goes.
pub fn alert(message: impl Display) {
    error!(target: TOOL, "{message}");
    if !ERRORS_REACH_STDERR.load(Ordering::Relaxed) {
        let _ = (&Sink(None)).write_all(format!("hotswap: {message}\n").as_bytes());
    }
}

/// Logs the rewrite of `object`, which took `elapsed`: a line for it, one for each changed kernel,
/// and its warnings. The name must display without control characters.
pub fn report(object: &dyn Display, report: &Report<'_>, elapsed: Duration) {
    let changed = !report.patches.is_empty() || !report.functions.is_empty();
    info!(
        target: OBJECT,
        %object,
        micros = elapsed.as_micros() as u64,
        input_bytes = report.input_bytes,
        output_bytes = report.output_bytes,
        kernels = report.kernel_count,
        kernels_changed = report.kernels.len(),
        patches = %report.patches,
        "{}",
        if changed { REWRITTEN } else { NOTHING_NEEDED }
    );
    report.kernels.iter().for_each(|changed| kernel(object, changed));
    for warning in &report.warnings {
        warn!(target: OBJECT, %object, "{warning}");
    }
    if !report.left.is_empty() {
        warn!(target: OBJECT, %object, left = %report.left, "triggers are left because their family is off");
    }
}

fn kernel(object: &dyn Display, kernel: &KernelReport<'_>) {
    let KernelReport { name, before, after, scratch_reused, scratch_above_kd, patches } = kernel;
    info!(
        target: KERNEL,
        %object,
        kernel = %name,
        vgprs_before = before.vgprs,
        vgprs_after = after.vgprs,
        scratch_reused,
        scratch_above_kd,
        sgprs_before = before.sgprs,
        sgprs_after = after.sgprs,
        private_bytes = after.private_bytes,
        waves_before = before.waves_per_simd,
        waves_after = after.waves_per_simd,
        %patches,
        "patched"
    );
}

fn with_process_id(pattern: &Path) -> PathBuf {
    pattern.to_str().map_or(pattern.into(), |text| text.replace("%p", &std::process::id().to_string()).into())
}

/// Writes events in either format. The stock JSON layer would add a twentieth to the library, for spans and floats.
struct Lines(LogFormat);

impl FormatEvent<Registry, DefaultFields> for Lines {
    fn format_event(
        &self,
        context: &FmtContext<Registry, DefaultFields>,
        mut line: Writer,
        event: &Event,
    ) -> fmt::Result {
        match self.0 {
            LogFormat::Text => Format::default().format_event(context, line, event),
            LogFormat::Json => {
                let (mut timestamp, mut members) = (String::new(), Members(Vec::new()));
                SystemTime.format_time(&mut Writer::new(&mut timestamp))?;
                members.add("timestamp", &*timestamp);
                members.add("level", event.metadata().level().as_str());
                event.record(&mut members);
                members.add("target", event.metadata().target());
                writeln!(line, "{{{}}}", members.0.join(","))
            }
        }
    }
}

/// The members of a JSON object. The log's fields are counts and text.
struct Members(Vec<String>);

impl Members {
    fn add(&mut self, name: &str, value: impl Serialize) {
        self.0.extend(serde_json::to_string(&value).map(|value| format!("\"{name}\":{value}")));
    }
}

impl Visit for Members {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field.name(), value);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field.name(), value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

/// A file, or else stderr. It takes no lock, which `io::stderr` does and a forked child could
/// inherit held. A line is one `write`, so threads and processes do not interleave.
struct Sink(Option<File>);

impl Write for &Sink {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if let Some(Ok(written)) = self.0.as_ref().map(|mut file| file.write(line)) {
            return Ok(written);
        }
        // SAFETY: the pointer and length are those of a live slice.
        let written = unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
        // With stderr closed there is nobody to tell.
        Ok(usize::try_from(written).unwrap_or(line.len()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
