//! `hotswap doctor`. Its proof that the tool gets loaded is the tool's own log, from a real process.

mod environment;
mod probe;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, ensure};
use hotswap_tool::hsa::ACTIVE;
use hotswap_tool::settings;
use hotswap_tool::{Text, logging};
use serde::Deserialize;

use crate::controls::Controls;
use crate::launch::{self, Launch};

/// Check that the runtime really loads the tool, and name what stands in its way
///
/// If HSA_TOOLS_LIB lists the tool, the environment is checked as it is; otherwise as `hotswap run`
/// would set it. The exit status is 0 only if the tool was active and reported no error.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hotswap doctor
  hotswap doctor -- python -c 'import torch; torch.ones(1).cuda()'")]
pub struct Args {
    #[command(flatten)]
    launch: Launch,
    /// The HSA runtime to open (default: from the search path, then ROCM_PATH or /opt/rocm)
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    runtime: Option<OsString>,
    /// Be the process that opens the runtime
    #[arg(long, hide = true)]
    probe: bool,
    /// A program to check, which may bring its own runtime
    #[arg(trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn run(args: Args, controls: &Controls) -> anyhow::Result<ExitCode> {
    let settings = &controls.settings()?;
    if args.probe {
        return Ok(crate::status(probe::run(args.runtime, settings)));
    }

    let added = if launch::listed_tools().iter().any(|tool| launch::is_ours(tool)) {
        println!("Checking the environment as it is.");
        let list = env::var_os(launch::TOOLS).unwrap_or_default();
        ensure!(
            !list.as_bytes().ends_with(b"\\"),
            "{} ends in a backslash, which hangs the runtime",
            launch::TOOLS
        );
        controls.variables()
    } else {
        println!("Checking the environment as `hotswap run` sets it.");
        args.launch.variables(controls)?
    };
    let variable = |name: &str| {
        let added = added.iter().find(|added| added.0 == name).map(|added| added.1.clone());
        added.or_else(|| env::var_os(name)).map(|value| Text(value.as_bytes()).to_string())
    };
    println!("{}={}", launch::TOOLS, variable(launch::TOOLS).unwrap_or_default());
    for (finding, remedy) in environment::findings(variable, settings) {
        println!("warning: {finding}\n  remedy: {remedy}");
    }

    let mut command = match args.command.split_first() {
        Some((program, arguments)) => {
            let mut command = Command::new(program);
            command.args(arguments);
            command
        }
        None => {
            let mut command = Command::new(env::current_exe()?);
            command.args(["doctor", "--probe"]);
            command.args(args.runtime.iter().flat_map(|runtime| ["--runtime".as_ref(), runtime.as_os_str()]));
            command
        }
    };
    let logs = tempfile::tempdir()?;
    command.envs(added).env(settings::LOG_FILE, logs.path().join("%p")).env(settings::LOG_FORMAT, "json");
    command.env(settings::LOG, format!("info,{}=off", logging::KERNEL));
    let status = command.status().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    if !args.command.is_empty() || status.code().is_none() {
        println!("The program ended with {status}.");
    } else if !status.success() {
        return Ok(ExitCode::FAILURE);
    }
    Ok(crate::status(review(logs.path())? && status.success()))
}

#[derive(Deserialize)]
struct Event {
    level: String,
    message: String,
    agents: Option<String>,
}

/// Says what the tool did in each process that left a log in `folder`, and whether all was well.
fn review(folder: &Path) -> anyhow::Result<bool> {
    let (mut active, mut errors) = (false, 0);
    for log in fs::read_dir(folder)? {
        let log = log?;
        let process = log.file_name().to_string_lossy().into_owned();
        // A process that was killed may have left half a line.
        let lines = fs::read_to_string(log.path())?;
        let events: Vec<Event> = lines.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let count = |message| events.iter().filter(|event| event.message == message).count();
        if let Some(Event { agents: Some(agents), .. }) = events.iter().find(|event| event.message == ACTIVE)
        {
            active = true;
            println!("The tool was active in process {process} ({agents}).");
            let (rewritten, clean) = (count(logging::REWRITTEN), count(logging::NOTHING_NEEDED));
            if rewritten + clean > 0 {
                println!("  objects rewritten: {rewritten}; needing nothing: {clean}");
            }
        }
        for event in events.iter().filter(|event| event.level != "INFO") {
            println!("  {}: {}", event.level.to_lowercase(), event.message);
            errors += usize::from(event.level == "ERROR");
        }
    }
    if !active {
        println!("The tool was NOT active, so an A0 gets its code without hotswap.");
    }
    if !active && errors == 0 {
        println!(
            "  If no warning above explains it: the program did not start the runtime, changed its own\n  \
             environment, or is setuid or has file capabilities. `hotswap rewrite` works without the tool."
        );
    }
    Ok(active && errors == 0)
}
