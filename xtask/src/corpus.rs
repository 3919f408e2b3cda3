//! Builds a corpus of real gfx1250 code objects from public wheels.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, ensure};

/// Wheels on PyPI that hold gfx1250 code.
const WHEELS: [&str; 3] = ["jax-rocm10-pjrt==0.12.0", "jax-rocm10-plugin==0.12.0", "bitsandbytes==0.51.0"];
/// The same wheels are wanted on any machine. pip does not infer older platforms from a newer one.
const PYTHON: &str = "3.12";
const PLATFORMS: [&str; 3] = ["manylinux_2_24_x86_64", "manylinux_2_27_x86_64", "manylinux_2_28_x86_64"];

#[derive(clap::Args)]
pub struct Args {
    /// The folder to fill, with a subfolder per wheel; name it in HOTSWAP_CORPUS
    #[arg(short, long, default_value = "target/corpus")]
    output: PathBuf,
    /// What to download, as pip spells it
    #[arg(default_values = WHEELS)]
    wheels: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    for requirement in &args.wheels {
        let download = tempfile::tempdir()?;
        let mut pip = Command::new("python3");
        pip.args([
            "-m",
            "pip",
            "download",
            "--quiet",
            "--no-deps",
            "--only-binary=:all:",
            "--python-version",
            PYTHON,
        ]);
        pip.args(PLATFORMS.map(|platform| format!("--platform={platform}")));
        succeed(pip.arg("--dest").arg(download.path()).arg(requirement))?;

        let wheel = fs::read_dir(&download)?.next().context("pip downloaded nothing")??;
        let name = wheel.file_name().to_string_lossy().into_owned();
        let folder = args.output.join(name.split('-').next().unwrap_or(&name));
        let mut hotswap = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        hotswap.args(["run", "--quiet", "--package", "hotswap-tool", "--", "extract", "--output"]);
        succeed(hotswap.arg(&folder).arg(wheel.path()).stdout(Stdio::null()))?;
        println!("{}: {} objects from {name}", folder.display(), fs::read_dir(&folder)?.count());
    }
    Ok(())
}

fn succeed(command: &mut Command) -> anyhow::Result<()> {
    let status = command.status().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} failed: {status}");
    Ok(())
}
