//! The `hotswap` command. Each subcommand is a module with `Args` and `run`.

mod completions;
mod families;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Makes gfx1250 code built for the B0 stepping run on A0.
#[derive(Parser)]
#[command(name = "hotswap", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Families(families::Args),
    Completions(completions::Args),
}

fn main() -> ExitCode {
    // Rust ignores SIGPIPE, but `hotswap ... | head` should end quietly, as other commands do.
    // SAFETY: no other thread runs yet, and the default action needs no handler.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };

    let result = match Cli::parse().command {
        Command::Families(args) => families::run(args),
        Command::Completions(args) => completions::run(args),
    };
    result.unwrap_or_else(|error| {
        eprintln!("hotswap: {error:#}");
        ExitCode::FAILURE
    })
}
