//! The `hotswap` command. Each subcommand is a module with `Args` and `run`.

mod account;
mod completions;
mod controls;
mod diff;
mod doctor;
mod env;
mod extract;
mod families;
mod inspect;
mod install;
mod launch;
mod rewrite;
mod run;
mod source;
mod summary;
mod verify;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{Parser, Subcommand};

use crate::controls::Controls;
use crate::install::Session;

/// Makes gfx1250 code built for the B0 stepping run on A0.
#[derive(Parser)]
#[command(name = "hotswap", version)]
#[command(after_help = "Examples:
  hotswap run -- python train.py        # rewrite each kernel as it is loaded
  hotswap doctor                        # check that this machine would load the tool
  hotswap inspect .venv                 # will this run on A0, and at what cost?
  hotswap rewrite some.whl -o a0/       # make an A0-ready copy
  hotswap diff kernel.hsaco             # show each change as assembly

Exit status: 0 if all is good for A0, 1 for a refusal or bad input, 2 for wrong usage.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    controls: Controls,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Env(env::Args),
    Doctor(doctor::Args),
    Inspect(inspect::Args),
    Rewrite(rewrite::Args),
    Verify(verify::Args),
    Diff(diff::Args),
    Extract(extract::Args),
    Families(families::Args),
    Completions(completions::Args),
}

fn main() -> ExitCode {
    // Rust ignores SIGPIPE, but `hotswap ... | head` should end quietly, as other commands do.
    // SAFETY: no other thread runs yet, and the default action needs no handler.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };

    run(Cli::parse()).unwrap_or_else(|error| match error.downcast::<clap::Error>() {
        Ok(usage) => usage.exit(),
        Err(error) => {
            complain(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    })
}

fn run(Cli { command, controls }: Cli) -> anyhow::Result<ExitCode> {
    let session = || controls.settings().map(Session::start);
    match command {
        Command::Run(args) => run::run(args, &controls),
        Command::Env(args) => env::run(args, &controls),
        Command::Doctor(args) => doctor::run(args, &controls),
        Command::Inspect(args) => inspect::run(args, &session()?),
        Command::Rewrite(args) => rewrite::run(args, &session()?),
        Command::Verify(args) => verify::run(args, &session()?),
        Command::Diff(args) => diff::run(args, &session()?),
        Command::Extract(args) => extract::run(args, &session()?),
        Command::Families(args) => families::run(args),
        Command::Completions(args) => completions::run(args),
    }
}

/// An error that ends the command with status 2.
fn usage(message: String) -> anyhow::Error {
    clap::Error::raw(ErrorKind::InvalidValue, message + "\n").into()
}

/// Puts a line on stderr. Unlike `eprintln!`, it does not panic if that fails.
fn complain(message: impl Display) {
    let _ = io::stderr().write_all(format!("hotswap: {message}\n").as_bytes());
}

fn status(is_ok: bool) -> ExitCode {
    if is_ok { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
