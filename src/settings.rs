//! The `HOTSWAP_*` variables, which the library and the command share.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

use crate::{Families, Options, Text, Verification, logging};

/// Families to turn off.
pub const DISABLE: &str = "HOTSWAP_DISABLE";
/// Families to turn on.
pub const ENABLE: &str = "HOTSWAP_ENABLE";
/// The most threads for one object.
pub const JOBS: &str = "HOTSWAP_JOBS";
/// A [`Verification`].
pub const VERIFY: &str = "HOTSWAP_VERIFY";
/// An [`OnError`].
pub const ON_ERROR: &str = "HOTSWAP_ON_ERROR";
/// A [`Stepping`], or `auto`.
pub const STEPPING: &str = "HOTSWAP_STEPPING";
/// Where to save each object's input and output.
pub const DUMP_DIR: &str = "HOTSWAP_DUMP_DIR";
/// The log's filter.
pub const LOG: &str = "HOTSWAP_LOG";
/// The log's file.
pub const LOG_FILE: &str = "HOTSWAP_LOG_FILE";
/// A [`LogFormat`].
pub const LOG_FORMAT: &str = "HOTSWAP_LOG_FORMAT";

/// Everything a user can set.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The options of each rewrite.
    pub options: Options,
    /// What becomes of an object that cannot be rewritten.
    pub on_error: OnError,
    /// The stepping that every gfx1250 is taken to be; `None` asks each agent.
    pub stepping: Option<Stepping>,
    /// Where to save each object's input and output.
    pub dump_dir: Option<PathBuf>,
    /// What is logged, where and how.
    pub log: LogSettings,
}

/// What becomes of an object that cannot be rewritten.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OnError {
    /// It is not loaded.
    #[default]
    Fail,
    /// It is used as it is, and may hang or miscompute on A0.
    Original,
}

/// A stepping of gfx1250.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stepping {
    /// Needs rewritten code.
    A0,
    /// Runs code as it was built.
    B0,
}

/// What is logged, where and how.
#[derive(Debug, Clone)]
pub struct LogSettings {
    /// Which events are written.
    pub filter: Targets,
    /// The file to append to, in which `%p` stands for the process id; `None` is stderr.
    pub file: Option<PathBuf>,
    /// How a line looks.
    pub format: LogFormat,
}

/// How a line of the log looks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum LogFormat {
    /// A message and `name=value` fields.
    #[default]
    Text,
    /// One JSON object.
    Json,
}

/// A variable whose value was not understood.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{variable}={value}: {cause}")]
pub struct Invalid {
    /// The variable's name.
    pub variable: &'static str,
    /// Its value, with control characters escaped.
    pub value: String,
    /// What is wrong with it.
    pub cause: String,
}

impl Invalid {
    /// Whether the variable decides which code runs, so that its default is no safe guess.
    pub fn affects_code(&self) -> bool {
        ![LOG, LOG_FILE, LOG_FORMAT, DUMP_DIR].contains(&self.variable)
    }
}

impl Settings {
    /// Reads each variable through `lookup`. One that is invalid is listed and keeps its default.
    ///
    /// An empty value counts as unset. Case, and spaces or quotes around a value, do not matter.
    pub fn read(lookup: impl Fn(&'static str) -> Option<OsString>) -> (Self, Vec<Invalid>) {
        let mut variables = Variables { lookup, invalid: Vec::new() };
        let enable = variables.text(ENABLE, families).unwrap_or(Families::NONE);
        let disable = variables.text(DISABLE, families).unwrap_or(Families::NONE);
        let jobs = variables.text(JOBS, |count| count.parse().map_err(|_| "expected a number from 1".into()));
        let verification =
            variables.choice(VERIFY, &[("quick", Verification::Quick), ("full", Verification::Full)]);
        let settings = Self {
            options: Options { families: Families::toggled(enable, disable), jobs, verification },
            on_error: variables.choice(ON_ERROR, &[("fail", OnError::Fail), ("original", OnError::Original)]),
            stepping: variables
                .choice(STEPPING, &[("auto", None), ("a0", Some(Stepping::A0)), ("b0", Some(Stepping::B0))]),
            dump_dir: variables.parse(DUMP_DIR, absolute),
            log: LogSettings {
                filter: variables.text(LOG, filter).unwrap_or_else(|| or_warnings(Targets::new())),
                file: variables.parse(LOG_FILE, absolute),
                format: variables.choice(LOG_FORMAT, &[("text", LogFormat::Text), ("json", LogFormat::Json)]),
            },
        };
        (settings, variables.invalid)
    }
}

struct Variables<F> {
    lookup: F,
    invalid: Vec<Invalid>,
}

impl<F: Fn(&'static str) -> Option<OsString>> Variables<F> {
    fn parse<T>(&mut self, variable: &'static str, parse: impl Fn(&OsStr) -> Result<T, String>) -> Option<T> {
        let raw = (self.lookup)(variable)?;
        // Environment files of container tools keep quotes and carriage returns.
        let value = match raw.as_bytes().trim_ascii() {
            [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => inner.trim_ascii(),
            bare => bare,
        };
        if value.is_empty() {
            return None;
        }
        parse(OsStr::from_bytes(value))
            .map_err(|cause| self.invalid.push(Invalid { variable, value: Text(value).to_string(), cause }))
            .ok()
    }

    fn text<T>(&mut self, variable: &'static str, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        self.parse(variable, |value| parse(&value.to_string_lossy().to_ascii_lowercase()))
    }

    fn choice<T: Copy + Default>(&mut self, variable: &'static str, choices: &[(&str, T)]) -> T {
        self.text(variable, |word| {
            let names = || choices.iter().map(|choice| choice.0).collect::<Vec<_>>().join(", ");
            let chosen = choices.iter().find(|choice| choice.0 == word);
            chosen.map(|choice| choice.1).ok_or_else(|| format!("expected one of {}", names()))
        })
        .unwrap_or_default()
    }
}

fn families(list: &str) -> Result<Families, String> {
    list.parse::<Families>().map_err(|unknown| unknown.to_string())
}

/// Fixes a path now, since the host may change its directory. No shell expands `--flag=~/path`.
fn absolute(value: &OsStr) -> Result<PathBuf, String> {
    match (Path::new(value).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => Ok(home.join(rest)),
        _ => path::absolute(value).map_err(|error| error.to_string()),
    }
}

fn filter(list: &str) -> Result<Targets, String> {
    let directives: Vec<_> = list.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
    let targets = directives.join(",").parse::<Targets>().map_err(|error| error.to_string())?;
    // A misspelt level parses as the name of a target.
    let is_ours = |prefix| logging::TARGETS.iter().any(|target| target.starts_with(prefix));
    if !targets.iter().all(|(prefix, _)| is_ours(prefix)) {
        let names = logging::TARGETS.join(", ");
        return Err(format!("expected off, error, warn, info or debug, or TARGET=LEVEL for one of {names}"));
    }
    Ok(or_warnings(targets))
}

fn or_warnings(targets: Targets) -> Targets {
    let level = targets.default_level().unwrap_or(LevelFilter::WARN);
    targets.with_default(level)
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;
    use crate::Family;

    fn read(variables: &[(&str, &str)]) -> (Settings, Vec<Invalid>) {
        Settings::read(|name| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into()))
    }

    #[test]
    fn values_work_as_environment_files_deliver_them() {
        let (settings, invalid) = read(&[
            (STEPPING, "\"A0\"\r"),
            (ON_ERROR, " Original "),
            (JOBS, ""),
            (VERIFY, "'full'"),
            (DISABLE, "DS_2addr, ,"),
            (LOG, "INFO, hotswap::kernel=off"),
            (DUMP_DIR, "\"/My Dumps\""),
        ]);
        assert!(invalid.is_empty(), "{invalid:?}");
        assert_eq!((settings.stepping, settings.on_error), (Some(Stepping::A0), OnError::Original));
        let families = Families::default().without(Family::Ds2Addr);
        assert_eq!(settings.options, Options { families, jobs: None, verification: Verification::Full });
        assert!(settings.log.filter.would_enable(logging::OBJECT, &Level::INFO));
        assert!(!settings.log.filter.would_enable(logging::KERNEL, &Level::INFO));
        assert_eq!(settings.dump_dir.unwrap(), Path::new("/My Dumps"));
    }

    #[test]
    fn a_misspelt_level_does_not_silence_warnings() {
        let (settings, invalid) = read(&[(LOG, "inof")]);
        assert!(settings.log.filter.would_enable(logging::OBJECT, &Level::WARN));
        assert!(matches!(&invalid[..], [only] if !only.affects_code()));
    }

    #[test]
    fn every_invalid_value_is_named() {
        let (_, invalid) = read(&[(JOBS, "0"), (STEPPING, "a1\x1b")]);
        let messages: Vec<_> = invalid.iter().map(Invalid::to_string).collect();
        assert_eq!(messages[0], "HOTSWAP_JOBS=0: expected a number from 1");
        assert_eq!(messages[1], r"HOTSWAP_STEPPING=a1\u{1b}: expected one of auto, a0, b0");
        assert!(invalid.iter().all(Invalid::affects_code));
    }
}
