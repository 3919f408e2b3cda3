//! Installs the Debian packages that the build, the tests and the demo need.

use std::process::Command;

use anyhow::{Context, ensure};

/// LLVM for fixtures, libclang for bindgen, and the HSA runtime with its headers.
pub const DEMO: &[&str] =
    &["llvm-22", "clang-22", "lld-22", "libclang-22-dev", "libhsa-runtime64-1", "libhsa-runtime-dev"];

/// LLVM's headers and bundler, host compilers, a leak checker, and Python for the wheels.
pub const TESTS: &[&str] = &["llvm-22-dev", "clang-tools-22", "g++", "valgrind", "python3-venv"];

/// Installs those of `packages` that are missing, through `sudo` unless run by root.
pub fn install(packages: &[&str]) -> anyhow::Result<()> {
    let mut missing = Vec::new();
    for &package in packages {
        let query =
            Command::new("dpkg-query").args(["--show", "--showformat=${db:Status-Status}", package]).output();
        let Ok(query) = query else {
            eprintln!(
                "This is not Debian; the equivalents of these must be installed: {}",
                packages.join(" ")
            );
            return Ok(());
        };
        if !query.stdout.starts_with(b"installed") {
            missing.push(package);
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("Installing {}", missing.join(" "));
    let is_root = Command::new("id").arg("-u").output()?.stdout == b"0\n";
    let apt = || {
        let mut command = Command::new(if is_root { "env" } else { "sudo" });
        command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get"]);
        command
    };
    run(apt().arg("update"))?;
    run(apt().args(["install", "--yes", "--no-install-recommends"]).args(missing))
}

/// Runs a command that must succeed.
pub fn run(command: &mut Command) -> anyhow::Result<()> {
    let status = command.status().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} failed ({status})");
    Ok(())
}
