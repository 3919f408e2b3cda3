//! The variables that put the library in charge of a process, for `run`, `env` and `doctor`.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, anyhow};

use crate::controls::Controls;

pub const TOOLS: &str = "HSA_TOOLS_LIB";
/// Without it, a runtime that finds a profiler (as in any PyTorch process) ignores `TOOLS`.
pub const TOOLS_BESIDE_PROFILER: &str = "HSA_TOOLS_ROCPROFILER_V1_TOOLS";
/// Turns off the rewriting that newer runtimes do by themselves.
pub const AMD_REWRITER_OFF: &str = "HSA_HOTSWAP_DISABLE";

const LIBRARY: &str = "libhotswap_tool.so";

#[derive(clap::Args)]
pub struct Launch {
    /// The tool's library (default: beside this command, or in ../lib)
    #[arg(long, value_name = "FILE", env = "HOTSWAP_LIBRARY")]
    library: Option<OsString>,
}

impl Launch {
    /// What to add to the environment. The library goes last, so it sees each load first and
    /// other tools see the code that runs.
    pub fn variables(&self, controls: &Controls) -> anyhow::Result<Vec<(&'static str, OsString)>> {
        // A wrong value is better refused now than at the first load.
        controls.settings()?;
        let mut tools = listed_tools();
        tools.retain(|tool| !is_ours(tool));
        tools.push(self.library()?);
        let list = tools.iter().map(|tool| quoted(tool)).collect::<Vec<_>>().join(OsStr::new(" "));
        let ours = [(TOOLS, list), (TOOLS_BESIDE_PROFILER, "1".into()), (AMD_REWRITER_OFF, "1".into())];
        Ok(ours.into_iter().chain(controls.variables()).collect())
    }

    /// The library's path. It has been opened, because the runtime would carry on without it.
    fn library(&self) -> anyhow::Result<PathBuf> {
        let path = match self.library.as_ref().filter(|path| !path.is_empty()) {
            Some(path) => path::absolute(path)?,
            None => installed_library()?,
        };
        // SAFETY: the user means to load this very library into their program; its function is not called.
        let opened =
            unsafe { libloading::Library::new(&path).and_then(|it| it.get::<fn()>("OnLoad").map(drop)) };
        opened.with_context(|| format!("cannot use {path:?} as the tool"))?;
        Ok(path)
    }
}

fn installed_library() -> anyhow::Result<PathBuf> {
    let command = env::current_exe()?;
    let folders = [command.with_file_name(""), command.with_file_name("../lib")];
    folders.iter().find_map(|folder| folder.join(LIBRARY).canonicalize().ok()).ok_or_else(|| {
        anyhow!(
            "{LIBRARY} is neither beside {command:?} nor in ../lib; `cargo install` cannot place it.\n\
             Install both with `pip install` from the same repository, or run `cargo build --release` \
             there and set HOTSWAP_LIBRARY to target/release/{LIBRARY}"
        )
    })
}

/// Whether `tool` is some copy of our library.
pub fn is_ours(tool: &Path) -> bool {
    tool.file_name().is_some_and(|name| name == LIBRARY)
}

/// The entries of `HSA_TOOLS_LIB`, as the runtime reads them: spaces separate, double quotes
/// group, and a backslash escapes.
pub fn listed_tools() -> Vec<PathBuf> {
    let mut bytes = env::var_os(TOOLS).unwrap_or_default().into_vec().into_iter();
    let (mut tools, mut tool, mut in_quotes) = (Vec::new(), Vec::new(), false);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' if !in_quotes => in_quotes = true,
            b'\\' => tool.extend(bytes.next()),
            _ if byte == if in_quotes { b'"' } else { b' ' } => {
                tools.push(std::mem::take(&mut tool));
                in_quotes = false;
            }
            _ => tool.push(byte),
        }
    }
    tools.push(tool);
    tools.into_iter().filter(|tool| !tool.is_empty()).map(|tool| OsString::from_vec(tool).into()).collect()
}

fn quoted(tool: &Path) -> OsString {
    let escape = |&byte| b" \"\\".contains(&byte).then_some(b'\\').into_iter().chain([byte]);
    OsString::from_vec(tool.as_os_str().as_bytes().iter().flat_map(escape).collect())
}
