//! `hotswap run`

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use crate::controls::Controls;
use crate::launch::Launch;

/// Run a program with its GPU code rewritten as it loads
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hotswap run -- python train.py
  hotswap run --log info --log-file hotswap.%p.log -- ./app")]
pub struct Args {
    #[command(flatten)]
    launch: Launch,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

/// Becomes the program, so signals and the exit status need no passing on.
pub fn run(args: Args, controls: &Controls) -> anyhow::Result<ExitCode> {
    let program = &args.command[0];
    let error = Command::new(program).args(&args.command[1..]).envs(args.launch.variables(controls)?).exec();
    crate::complain(format_args!("cannot run {program:?}: {error}"));
    // As a shell would exit.
    Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }))
}
