//! LLVM's assembler and disassembler, one instruction at a time.

use std::fs;

use hotswap_support::{output_of, tool};
use hotswap_tool::isa::Inst;

/// An instruction as LLVM prints it, and as it would encode it.
pub struct Line {
    pub text: String,
    pub bytes: Vec<u8>,
}

pub fn bytes_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn decode(words: &[u32]) -> Inst {
    Inst::decode(&bytes_of(words)).unwrap()
}

/// Runs `llvm-mc` on `input`. With `tolerant`, lines that it rejects are left out.
fn run(mode: &str, input: &str, tolerant: bool) -> Vec<Line> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    let mut command = tool("llvm-mc");
    command.args([
        "-triple=amdgcn-amd-amdhsa",
        "-mcpu=gfx1250",
        "-mattr=+real-true16",
        "-show-encoding",
        mode,
    ]);
    command.arg(file.path());
    let output = if tolerant {
        let output = command.output().unwrap();
        assert!(output.status.code().is_some(), "llvm-mc crashed");
        String::from_utf8(output.stdout).unwrap()
    } else {
        output_of(&mut command)
    };
    let line = |line: &str| {
        let (text, bytes) = line.split_once("; encoding: [")?;
        let bytes =
            bytes.trim_end_matches(']').split(',').map(|byte| u8::from_str_radix(&byte[2..], 16).unwrap());
        // A comment of LLVM's own may follow the operands.
        Some(Line { text: text.split(';').next()?.trim().replace("  ", " "), bytes: bytes.collect() })
    };
    output.lines().filter_map(line).collect()
}

/// Assembles lines that must all be valid.
pub fn assemble(source: &str) -> Vec<Line> {
    run("-assemble", source, false)
}

/// The one instruction that LLVM makes of `text`, decoded by us.
pub fn inst(text: &str) -> Inst {
    let [line] = &assemble(text)[..] else { panic!("`{text}` is not one instruction") };
    Inst::decode(&line.bytes).unwrap()
}

/// Disassembles each instruction apart from its neighbours. Those that LLVM rejects are left out.
pub fn disassemble(insts: &[Inst]) -> Vec<Line> {
    let block = |inst: &Inst| {
        let bytes: Vec<_> = bytes_of(inst.words()).iter().map(|byte| format!("{byte:#x}")).collect();
        format!("[{}]\n", bytes.join(" "))
    };
    run("-disassemble", &insts.iter().map(block).collect::<String>(), true)
}

/// Fails with the first few of `differences`, if there are any.
#[track_caller]
pub fn assert_none(differences: &[String]) {
    let shown = differences.len().min(20);
    assert!(
        differences.is_empty(),
        "{} differences:\n{}",
        differences.len(),
        differences[..shown].join("\n")
    );
}
