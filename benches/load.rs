//! What the tool adds to a load through the real HSA runtime, on simulated GPUs.
//!
//! The runtime's own work on a load varies by more than the tool adds. So the timed loads go into
//! the null executable, which the runtime turns down once the tool has done all of its part. Each
//! process times them without the tool, starts the tool by hand as the runtime would, and times again.

#[allow(dead_code, unused_imports)]
mod common;

use std::path::PathBuf;
use std::{env, fs};

use hotswap_simulator::{Gpu, Hsa, OBSERVER, PRODUCT, Route, Simulator, library, objects};
use hotswap_support::{Kernel, Large, output_of, tool};
use hotswap_tool::dump::Digest;
use hotswap_tool::hsa::sys::{HSA_STATUS_ERROR_INVALID_EXECUTABLE, HsaApiTable};
use libloading::os::unix::{Library, RTLD_LAZY};

const A0: usize = 0;
const B0: usize = 1;
const PROCESSES: usize = 21;
const INSTALLED: &str = "libhotswap_tool.so";

fn main() {
    let machine = Simulator::new(&[Gpu::A0, Gpu::B0]).tools(&[library(OBSERVER)]);
    let (small, large) = (small_kernel(), Large::Function(8 << 20).build());
    // As an installer leaves it. The linker's own output lies in small pages, which take longer to map.
    let installed = machine.folder().join(INSTALLED);
    output_of(tool("llvm-strip").arg(library(PRODUCT)).arg("-o").arg(&installed));
    let stripped = fs::read(&installed).unwrap();
    fs::remove_file(&installed).and_then(|()| fs::write(&installed, &stripped)).unwrap();
    let runs: Vec<Vec<f64>> = (0..PROCESSES)
        .map(|_| machine.call(&[&small, &large], measure).stdout)
        .map(|text| text.lines().filter_map(|line| line.parse().ok()).collect())
        .collect();
    let median = |index: usize| {
        let mut values: Vec<_> = runs.iter().map(|run| run[index]).collect();
        values.sort_by(f64::total_cmp);
        values[PROCESSES / 2]
    };
    let [whole, start, first, memory, file, repeat, hash] = std::array::from_fn(median);

    let kb = small.len() / 1000;
    println!("Microseconds, the median of {PROCESSES} processes");
    println!("{whole:9.1}  the runtime alone: load and destroy, {kb} KB");
    println!("{memory:9.2}  added for a B0 beside an A0, memory reader (target: 2)");
    println!("{file:9.2}  added for a B0 beside an A0, file reader (target: 2)");
    println!(
        "{:9.1}  added to the first load, {kb} KB, start-up of {start:.1} included (target: 500)",
        start + first
    );
    println!(
        "{repeat:9.1}  added to a repeat load, {} MB: {:.2} passes of its hash (target: 1)",
        large.len() >> 20,
        repeat / hash
    );

    println!("The library, stripped: {:.2} MB (target: 2)", stripped.len() as f64 / 1e6);
}

/// About 20 KB, with a site for every 16 instructions.
fn small_kernel() -> Vec<u8> {
    let sites = "s_clause 1\nglobal_load_b32 v4, v0, s[0:1]\nglobal_load_b32 v5, v0, s[0:1] offset:4
                 ds_load_2addr_b32 v[2:3], v0 offset0:1 offset1:3\n";
    let block = sites.to_owned() + &"v_fma_f32 v6, v7, v8, v9\nv_add_f32 v10, v11, v12\n".repeat(14);
    Kernel::new(block.repeat(88) + "s_endpgm").assemble()
}

/// Prints the figures that `main` names, one on a line.
fn measure() {
    let (hsa, [small, large]) = (Hsa::start(), objects());
    let offer = |object: &[u8], gpu| {
        let status = hsa.load_into_nothing(gpu, &hsa.reader(object, Route::Memory).unwrap());
        assert_eq!(status, HSA_STATUS_ERROR_INVALID_EXECUTABLE);
    };
    let path = PathBuf::from(env::args_os().nth(1).unwrap());
    let file = fs::File::open(&path).unwrap();
    let offer_file = || hsa.load_into_nothing(B0, &hsa.file_reader(&file).unwrap());
    let (tool, observer) = (path.with_file_name(INSTALLED), library(OBSERVER));

    let whole = best(20, || hsa.executable().load(B0, &hsa.reader(&small, Route::Memory).unwrap()).unwrap());
    let (bare_memory, bare_file) = (best(2000, || offer(&small, B0)), best(2000, offer_file));
    // SAFETY: the symbols have these types, and no other thread is in the runtime.
    let start = unsafe {
        let table =
            **Library::new(observer).unwrap().get::<*const *mut HsaApiTable>("OBSERVED_TABLE").unwrap();
        best(1, || {
            let tool = Library::open(Some(&tool), RTLD_LAZY).unwrap();
            let on_load =
                tool.get::<extern "C" fn(*mut HsaApiTable, u64, u64, usize) -> bool>("OnLoad").unwrap();
            assert!(on_load(table, 0, 0, 0));
            tool
        })
    };
    let first = best(1, || offer(&small, A0)) - bare_memory;
    let memory = best(2000, || offer(&small, B0)) - bare_memory;
    let file = best(2000, offer_file) - bare_file;
    offer(&large, A0);
    // In turns, so that both find the bytes equally near the core.
    let turns =
        (0..10).map(|_| (best(1, || offer(&large, A0)) - bare_memory, best(1, || Digest::of(&large))));
    let (repeat, hash) = turns.reduce(|a, b| (a.0.min(b.0), a.1.min(b.1))).unwrap();
    [whole, start, first, memory, file, repeat, hash].iter().for_each(|micros| println!("{micros}"));
}

fn best<T>(passes: u32, pass: impl FnMut() -> T) -> f64 {
    common::best_of(passes, pass).as_secs_f64() * 1e6
}
