//! Code objects of any size, made in seconds: a few blocks are assembled, and then strung together at random.

mod blocks;

use std::fmt::Write;
use std::fs;
use std::path::Path;

use fastrand::Rng;
use tempfile::TempDir;

use self::blocks::{Block, Target};
use crate::{Kernel, llvm, output_of, tool};

const LEAVES: usize = 16;
const DATA_BYTES: usize = 4096;

/// Saves the return address in lanes of v40, and v40 on the stack, as the compiler does.
const PROLOGUE: &str = "\
    s_wait_loadcnt_dscnt 0\ns_wait_kmcnt 0\ns_mov_b32 s0, s33\ns_mov_b32 s33, s32\ns_or_saveexec_b32 s1, -1
    scratch_store_b32 off, v40, s33\ns_wait_xcnt 0\ns_mov_b32 exec_lo, s1\nv_writelane_b32 v40, s0, 2
    v_writelane_b32 v40, s30, 0\nv_writelane_b32 v40, s31, 1\ns_add_co_i32 s32, s32, 16\n.cfi_def_cfa 65, 0";
const EPILOGUE: &str = "\
    v_readlane_b32 s31, v40, 1\nv_readlane_b32 s30, v40, 0\ns_mov_b32 s32, s33\n.cfi_def_cfa 64, 0
    v_readlane_b32 s0, v40, 2\ns_or_saveexec_b32 s1, -1\nscratch_load_b32 v40, off, s33\ns_wait_xcnt 0
    s_mov_b32 exec_lo, s1\ns_mov_b32 s33, s0\ns_wait_loadcnt 0\ns_set_pc_i64 s[30:31]";
/// Calls the entry of `table` that the first argument selects.
const DISPATCH: &str = "\
    s_load_b32 s2, s[0:1], 0\ns_get_pc_i64 s[0:1]\ns_add_nc_u64 s[0:1], s[0:1], table@rel64+4\ns_wait_kmcnt 0
    s_load_b64 s[0:1], s[0:1], s2 offset:0 scale_offset\ns_mov_b32 s32, 0\ns_wait_kmcnt 0
    s_swap_pc_i64 s[30:31], s[0:1]\ns_endpgm";

/// A kind of large object. The same value always gives the same bytes. The code is fit to be
/// rewritten and loaded, but computes nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Large {
    /// Shaped like RCCL: about this many bytes of distinct callable functions, of up to 200 KB each,
    /// behind a relocated table that four kernels index.
    Library(usize),
    /// This many small kernels, of which every other one must grow.
    Kernels(usize),
    /// One kernel of about this many bytes, with branches of all lengths.
    Function(usize),
}

impl Large {
    /// The object's bytes.
    pub fn build(self) -> Vec<u8> {
        let file = tempfile::NamedTempFile::new().unwrap();
        self.write(file.path());
        fs::read(file.path()).unwrap()
    }

    /// Writes the object to `path`.
    pub fn write(self, path: &Path) {
        let folder = tempfile::tempdir().unwrap();
        let source = match self {
            Self::Library(bytes) => Stamp::new(&folder, bytes).library(bytes),
            Self::Kernels(count) => kernels(count),
            Self::Function(bytes) => Stamp::new(&folder, bytes).function(bytes),
        };
        fs::write(folder.path().join("input.s"), source).unwrap();
        output_of(llvm::assembler().current_dir(&folder).args(["input.s", "-o", "input.o"]));
        output_of(tool("ld.lld").arg("-shared").arg(folder.path().join("input.o")).arg("-o").arg(path));
    }
}

fn kernels(count: usize) -> String {
    let kernel = |index: usize| {
        let load = ["ds_load_2addr_b32 v[2:3], v0 offset0:1 offset1:3", "ds_load_b64 v[2:3], v0"][index % 2];
        let body = format!(
            "s_load_b64 s[2:3], s[0:1], 0\nv_lshlrev_b32 v0, 3, v0\n{load}\ns_wait_dscnt 0\n\
             v_add3_u32 v2, v2, v3, {index}\ns_wait_kmcnt 0\nglobal_store_b32 v0, v2, s[2:3]\ns_endpgm"
        );
        Kernel { name: format!("kernel{index}"), vgprs: 16, sgprs: 8, lds_bytes: 2048, ..Kernel::new(body) }
    };
    Kernel::source(&(0..count).map(kernel).collect::<Vec<_>>(), "")
}

/// Strings blocks together, in files that the assembler only has to copy.
struct Stamp<'a> {
    folder: &'a TempDir,
    rng: Rng,
    pool: Vec<Block>,
    runs: usize,
}

impl<'a> Stamp<'a> {
    fn new(folder: &'a TempDir, bytes: usize) -> Self {
        let mut rng = Rng::with_seed(1250);
        // The largest pool has too many instructions for the host's branch predictor to learn.
        let pool = blocks::pool((bytes >> 13).clamp(32, 2048), &mut rng);
        Self { folder, rng, pool, runs: 0 }
    }

    fn library(mut self, bytes: usize) -> String {
        let mut rest = self.leaves_and_data();
        let mut table = ".section .data.rel.ro,\"aw\"\n.p2align 3\ntable:\n".to_owned();
        let mut left = bytes;
        while left > 0 {
            let largest = if self.rng.u8(..16) == 0 { 200_000 } else { 100_000 }.min(bytes / 8 + 1);
            let size = self.rng.usize(largest / 16..=largest).min(left);
            let name = format!("function{}", self.runs);
            let (body, size) = self.run(size);
            rest += &callable(&name, &format!("{PROLOGUE}\n{body}{EPILOGUE}"));
            writeln!(table, ".quad {name}").unwrap();
            left = left.saturating_sub(size);
        }
        let kernels: Vec<_> = (0..4).map(|index| caller(format!("dispatch{index}"), DISPATCH)).collect();
        Kernel::source(&kernels, &(rest + &table))
    }

    fn function(mut self, bytes: usize) -> String {
        // Four runs together are just within reach of a short branch, until they grow.
        const RUN: usize = 31_000;
        let runs = bytes.div_ceil(RUN);
        let mut body = "s_mov_b32 s32, 0\ns_mov_b32 s33, 0\n".to_owned();
        for index in 0..runs {
            let (near, far) = ((index + 4).min(runs), self.rng.usize(..=runs));
            let distance = format!("(.Lrun{far}-.Lpc{index})");
            write!(
                body,
                ".Lrun{index}:\ns_cmp_eq_u32 s4, 1\ns_cbranch_scc1 .Lrun{near}\n\
                 s_cmp_eq_u32 s5, 1\ns_cbranch_scc0 .Lstay{index}\ns_get_pc_i64 s[0:1]\n.Lpc{index}:\n\
                 s_add_co_u32 s0, s0, {distance}&0xffffffff\ns_add_co_ci_u32 s1, s1, {distance}>>32\n\
                 s_set_pc_i64 s[0:1]\n.Lstay{index}:\n{}",
                self.run(RUN).0
            )
            .unwrap();
        }
        write!(body, ".Lrun{runs}:\ns_endpgm").unwrap();
        Kernel::source(&[caller("k".into(), &body)], &self.leaves_and_data())
    }

    /// What the blocks' address builders lead to.
    fn leaves_and_data(&self) -> String {
        let leaf = |index| {
            let body = "ds_load_2addr_b32 v[2:3], v0 offset1:1\ns_wait_dscnt 0";
            callable(
                &format!("leaf{index}"),
                &format!("{body}\nv_add3_u32 v0, v2, v3, {index}\ns_set_pc_i64 s[30:31]"),
            )
        };
        format!(".data\nvariables: .zero {DATA_BYTES}\n{}", (0..LEAVES).map(leaf).collect::<String>())
    }

    /// The source and the size of at least `bytes` of code.
    fn run(&mut self, bytes: usize) -> (String, usize) {
        let name = format!("code{}", self.runs);
        self.runs += 1;
        let mut source = format!(".L{name}: .incbin \"{name}\"\n");
        let mut code = Vec::new();
        while code.len() < bytes.max(1) {
            let block = &self.pool[self.rng.usize(..self.pool.len())];
            for &(offset, target) in &block.literals {
                let symbol = match target {
                    Target::Data => format!("variables+{}", 4 * self.rng.usize(..DATA_BYTES / 4)),
                    Target::Callee => format!("leaf{}", self.rng.usize(..LEAVES)),
                };
                writeln!(source, ".reloc .L{name}+{}, R_AMDGPU_REL64, {symbol}+4", code.len() + offset)
                    .unwrap();
            }
            code.extend(&block.bytes);
        }
        fs::write(self.folder.path().join(name), &code).unwrap();
        (source, code.len())
    }
}

fn callable(name: &str, body: &str) -> String {
    format!(
        ".text\n.p2align 2\n.type {name},@function\n{name}:\n.cfi_startproc\n{body}\n.cfi_endproc\n\
         .size {name}, .-{name}\n"
    )
}

fn caller(name: String, body: &str) -> Kernel {
    let directives = ".amdhsa_enable_private_segment 1".into();
    Kernel { name, sgprs: 48, lds_bytes: 8192, private_bytes: 64, directives, ..Kernel::new(body) }
}
