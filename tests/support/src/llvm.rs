//! Runs LLVM 22. A missing or failing tool fails the test.

use std::fs;
use std::process::Command;

/// One of LLVM 22's programs, such as `llvm-objdump`.
pub fn tool(name: &str) -> Command {
    Command::new(format!("{name}-22"))
}

/// Runs a command that must succeed, and returns what it printed.
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// The command that turns gfx1250 assembly into a relocatable file.
pub fn assembler() -> Command {
    let mut assembler = tool("llvm-mc");
    assembler.args(["-triple=amdgcn-amd-amdhsa", "-mcpu=gfx1250", "-mattr=+real-true16", "-filetype=obj"]);
    assembler
}

/// Assembles and links gfx1250 assembly.
pub fn assemble(source: &str) -> Vec<u8> {
    link(assembler(), "input.s", source, &[])
}

/// Compiles and links source text for gfx1250. The extension of `name` selects the language.
pub fn compile(name: &str, source: &str, flags: &[&str]) -> Vec<u8> {
    let mut compiler = tool("clang");
    compiler.args(["--target=amdgcn-amd-amdhsa", "-mcpu=gfx1250", "-nogpulib", "-fPIC", "-c"]).args(flags);
    link(compiler, name, source, &[])
}

/// Lets `translator` turn `source` into a relocatable file, and links that into a code object.
pub fn link(mut translator: Command, name: &str, source: &str, linker_flags: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), source).unwrap();
    output_of(translator.current_dir(&folder).args([name, "-o", "input.o"]));
    output_of(
        tool("ld.lld").current_dir(&folder).args(["-shared", "input.o", "-o", "input.co"]).args(linker_flags),
    );
    fs::read(folder.path().join("input.co")).unwrap()
}
