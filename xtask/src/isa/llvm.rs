//! Asks LLVM 22's disassembler about candidate encodings, through the small program in `probe.cpp`.

use std::fmt::Write;
use std::fs::{self, File};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// What LLVM knows of one instruction.
pub struct Decoded {
    /// The assembly text.
    pub text: String,
    /// The register operands, in LLVM's own order.
    pub registers: Vec<Register>,
    pub implicit_reads: Vec<String>,
    pub implicit_writes: Vec<String>,
}

pub struct Register {
    /// The number of the first SGPR or VGPR.
    pub number: u32,
    /// A value of `AMDGPU::OperandType`.
    pub operand_type: u32,
    pub written: bool,
}

/// Disassembles each candidate. `None` stands for one that LLVM rejects.
pub fn disassemble(candidates: impl Iterator<Item = [u32; 3]>) -> Result<Vec<Option<Decoded>>> {
    let folder = tempfile::tempdir()?;
    let [source, probe, input] = ["probe.cpp", "probe", "input"].map(|name| folder.path().join(name));
    fs::write(&source, include_str!("probe.cpp"))?;
    let flags = output_of(Command::new("llvm-config-22").args(["--cxxflags", "--ldflags", "--libs"]))?;
    output_of(Command::new("clang++-22").arg(&source).args(flags.split_whitespace()).arg("-o").arg(&probe))?;

    let mut lines = String::new();
    for [first, second, third] in candidates {
        writeln!(lines, "{first:x} {second:x} {third:x} 0")?;
    }
    fs::write(&input, lines)?;
    Ok(output_of(Command::new(probe).stdin(File::open(input)?))?.lines().map(parse).collect())
}

fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn parse(line: &str) -> Option<Decoded> {
    let [results, operands, reads, writes, text] = line.splitn(5, '|').collect::<Vec<_>>()[..] else {
        return None;
    };
    let results: usize = results.parse().ok()?;
    let register = |(position, operand): (usize, &str)| {
        let (name, operand_type) = operand.split_once(':')?;
        Some(Register {
            number: name.split('_').next()?.split_once("GPR")?.1.parse().ok()?,
            operand_type: operand_type.parse().ok()?,
            written: position < results,
        })
    };
    let names = |list: &str| list.split_whitespace().map(String::from).collect();
    // LLVM decodes a register of the wrong kind, and says so in a comment.
    (!text.contains("/*")).then(|| Decoded {
        text: text.trim().to_owned(),
        registers: operands.split_whitespace().enumerate().filter_map(register).collect(),
        implicit_reads: names(reads),
        implicit_writes: names(writes),
    })
}
