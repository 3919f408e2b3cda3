//! Objects to load, and what is expected of a loaded one.

use std::path::{Path, PathBuf};
use std::process::Command;

use hotswap_simulator::Loaded;
use hotswap_support::Kernel;
use hotswap_tool::Options;
use object::LittleEndian as LE;
use object::elf::PF_X;
use object::read::elf::{ElfFile64, ProgramHeader};

pub const HOTSWAP: &str = env!("CARGO_BIN_EXE_hotswap");

/// Has a site that keeps its size and one that grows.
pub fn b0_kernel() -> Vec<u8> {
    Kernel::new(
        "s_clause 1
         s_load_b32 s2, s[0:1], 0
         s_load_b32 s3, s[0:1], 4
         ds_load_2addr_b32 v[2:3], v0 offset0:1 offset1:3
         s_wait_dscnt 0
         s_mov_b32 s4, 0x5eed5eed
         s_endpgm",
    )
    .assemble()
}

/// A [`b0_kernel`] that differs from it, and from those of other numbers, in one literal.
pub fn variant(b0_kernel: &[u8], number: u32) -> Vec<u8> {
    let literal = memchr::memmem::find(b0_kernel, &0x5eed_5eed_u32.to_le_bytes()).unwrap();
    [&b0_kernel[..literal], &number.to_le_bytes(), &b0_kernel[literal + 4..]].concat()
}

pub fn clean_kernel() -> Vec<u8> {
    Kernel::new("v_mov_b32 v1, v0\ns_endpgm").assemble()
}

/// Reads the result of an instruction that A0 cannot give.
pub fn refused_kernel() -> Vec<u8> {
    Kernel::new("s_barrier_signal_isfirst -3\ns_barrier_wait -3\ns_cselect_b32 s2, 1, 0\ns_endpgm").assemble()
}

/// An object for [`hotswap_simulator::Gpu::Other`].
pub fn other_gpu_kernel() -> Vec<u8> {
    let mut compiler = hotswap_support::tool("clang");
    compiler.args([
        "--target=amdgcn-amd-amdhsa",
        "-mcpu=gfx1031",
        "-mcode-object-version=4",
        "-nogpulib",
        "-c",
    ]);
    hotswap_support::link(compiler, "k.cl", "kernel void k(global int *p) { *p = 1; }", &[])
}

/// What the engine makes of an object that needs it.
pub fn rewritten(object: &[u8]) -> Vec<u8> {
    hotswap_tool::rewrite(object, &Options::default()).unwrap().rewritten.unwrap().to_vec()
}

/// The address and bytes of each executable segment.
pub fn code_segments(object: &[u8]) -> Vec<(usize, &[u8])> {
    let file = ElfFile64::<LE>::parse(object).unwrap();
    let code = file.elf_program_headers().iter().filter(|segment| segment.p_flags(LE).contains(PF_X));
    code.map(|segment| (segment.p_vaddr(LE) as usize, segment.data(LE, object).unwrap())).collect()
}

/// Whether the GPU holds exactly the code of `object`, and every kernel starts within it.
pub fn holds(loaded: &Loaded, object: &[u8]) -> bool {
    let segments = code_segments(object);
    let is_code =
        |address| segments.iter().any(|(start, code)| (*start..start + code.len()).contains(&address));
    segments.iter().all(|&(start, code)| loaded.image.get(start..start + code.len()) == Some(code))
        && loaded.kernels.keys().all(|kernel| is_code(loaded.entry(kernel)))
}

/// A copy of a library under another name, which the dynamic loader takes for another library.
pub fn copy_as(library: &Path, folder: &Path, name: &str) -> PathBuf {
    let copy = folder.join(name);
    std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
    // Another process writes it: a test that starts one meanwhile would inherit our descriptor.
    hotswap_support::output_of(Command::new("cp").arg(library).arg(&copy));
    copy
}

/// The exit code of a command, and all that it printed.
pub fn outcome(command: &mut Command) -> (Option<i32>, String) {
    let output = command.output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}
