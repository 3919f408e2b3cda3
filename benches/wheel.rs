//! `hotswap inspect` of the wheel that `HOTSWAP_WHEEL` names, against the time to decompress it.
//!
//! The baselines use the decoders directly, into memory that is already there and with no check of
//! what comes out: one inflates the wheel's members, one also decodes the zstd bundles in them.

#[allow(dead_code, unused_imports, reason = "there is no LLVM baseline here")]
mod common;

use std::error::Error;
use std::io::{self, Cursor};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs, thread};

use common::best_of;
use hotswap_support::output_of;
use object::{Object, ObjectSection};
use zip::ZipArchive;
use zstd::zstd_safe;

const JOBS: usize = 2;
const PASSES: u32 = 5;

fn main() -> Result<(), Box<dyn Error>> {
    let Some(path) = env::var_os("HOTSWAP_WHEEL") else {
        println!(
            "not measured: set HOTSWAP_WHEEL to a wheel, such as `pip download --no-deps jax-rocm10-pjrt` gets"
        );
        return Ok(());
    };
    let wheel = fs::read(&path)?;
    let mut members = Vec::new();
    inflate(&wheel, &mut members)?;
    let frames: Vec<_> = members.iter().flat_map(|member| frames(member)).collect();
    let sizes =
        || frames.iter().map(|frame| zstd_safe::get_frame_content_size(frame).unwrap().unwrap() as usize);
    let mut buffers = [(); JOBS].map(|()| vec![1; sizes().max().unwrap_or(0)]);

    let mut inspect = Command::new(env!("CARGO_BIN_EXE_hotswap"));
    inspect.arg("inspect").arg(&path).arg(format!("--jobs={JOBS}"));
    // The three take turns, so that other load on the machine meets them alike.
    let pass = |_| {
        [
            best_of(1, || inflate(&wheel, &mut members).unwrap()),
            best_of(1, || decode(&frames, &mut buffers)),
            best_of(1, || output_of(&mut inspect)),
        ]
    };
    let passes: Vec<_> = (0..PASSES).map(pass).collect();
    let [inflating, decoding, inspecting] =
        [0, 1, 2].map(|step| passes.iter().map(|times| times[step]).min().unwrap().as_secs_f64());

    let megabytes = |bytes: usize| bytes as f64 / 1e6;
    println!(
        "inflate {:>7.0} MB, 1 thread   {inflating:.3} s",
        megabytes(members.iter().map(Vec::len).sum())
    );
    println!("zstd    {:>7.0} MB, {JOBS} threads  {decoding:.3} s", megabytes(sizes().sum()));
    println!("hotswap inspect,    {JOBS} threads  {inspecting:.3} s");
    println!(
        "{:.2} x all decompression, {:.2} x inflating alone",
        inspecting / (inflating + decoding),
        inspecting / inflating
    );
    Ok(())
}

fn inflate(wheel: &[u8], members: &mut Vec<Vec<u8>>) -> io::Result<()> {
    let mut archive = ZipArchive::new(Cursor::new(wheel))?;
    members.resize(archive.len(), Vec::new());
    for (index, content) in members.iter_mut().enumerate() {
        let mut member = archive.by_index(index)?;
        content.resize(member.size() as usize, 0);
        io::Read::read_exact(&mut member, content)?;
    }
    Ok(())
}

/// The zstd frames of a library's compressed bundles, which start at multiples of 4096.
fn frames(library: &[u8]) -> Vec<Vec<u8>> {
    let section =
        object::File::parse(library).ok().and_then(|file| file.section_by_name(".hip_fatbin")?.data().ok());
    let section = section.unwrap_or_default();
    let frame = |start| {
        let stream = match &section[start..] {
            [b'C', b'C', b'O', b'B', 2, 0, 1, 0, rest @ ..] => &rest[16..],
            [b'C', b'C', b'O', b'B', 3, 0, 1, 0, rest @ ..] => &rest[24..],
            _ => return None,
        };
        Some(stream[..zstd_safe::find_frame_compressed_size(stream).ok()?].to_vec())
    };
    (0..section.len()).step_by(4096).filter_map(frame).collect()
}

fn decode(frames: &[Vec<u8>], buffers: &mut [Vec<u8>]) {
    let next = AtomicUsize::new(0);
    thread::scope(|scope| {
        for buffer in buffers {
            scope.spawn(|| {
                while let Some(frame) = frames.get(next.fetch_add(1, Ordering::Relaxed)) {
                    zstd::bulk::decompress_to_buffer(frame, buffer).unwrap();
                }
            });
        }
    });
}
