//! `hotswap env`

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use serde_json::json;

use crate::controls::Controls;
use crate::launch::Launch;

/// Print the variables that `run` sets, for launchers that start the program themselves
#[derive(clap::Args)]
#[command(after_help = "Examples:
  eval \"$(hotswap env)\"; srun python train.py
  hotswap env --format env-file > hotswap.env
  ray job submit --runtime-env-json \"$(hotswap env --format ray)\" -- python train.py")]
pub struct Args {
    #[command(flatten)]
    launch: Launch,
    /// Who is to read the output
    #[arg(long, value_enum, default_value = "sh")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// `export` lines, for shells and Slurm batch scripts
    Sh,
    /// Bare NAME=VALUE lines, for `docker run --env-file`
    EnvFile,
    /// `ENV` lines
    Dockerfile,
    /// A runtime environment in JSON
    Ray,
}

pub fn run(args: Args, controls: &Controls) -> anyhow::Result<ExitCode> {
    let variables = args.launch.variables(controls)?;
    let mut texts = BTreeMap::new();
    for (name, value) in &variables {
        let text = value.to_str().with_context(|| format!("{name} is not UTF-8: {value:?}"))?;
        ensure!(!text.contains(char::is_control), "{name} holds a control character: {value:?}");
        texts.insert(name, text);
    }
    for (name, text) in &texts {
        match args.format {
            Format::Sh => println!("export {name}={}", shlex::try_quote(text)?),
            Format::EnvFile => println!("{name}={text}"),
            Format::Dockerfile => println!("ENV {name}={}", json!(text).to_string().replace('$', r"\$")),
            Format::Ray => {}
        }
    }
    if args.format == Format::Ray {
        println!("{}", json!({ "env_vars": texts }));
    }
    Ok(ExitCode::SUCCESS)
}
