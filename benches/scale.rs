//! The `hotswap rewrite` command on generated objects, file to file: time and memory against size.
//!
//! Needs GNU `time`, and room in `target/` for three times the largest object.

mod common;

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use clap::Parser;
use common::{Baseline, Selection, best_of};
use hotswap_support::{Large, output_of};
use plotters::prelude::*;

const JOBS: [u32; 2] = [1, 2];

#[derive(Parser)]
struct Bench {
    #[command(flatten)]
    selection: Selection,
    /// Report the best of this many runs
    #[arg(long, default_value_t = 3)]
    passes: u32,
    /// The sizes of the RCCL-shaped objects
    #[arg(long, value_delimiter = ',', default_value = "22,225,745")]
    megabytes: Vec<usize>,
    /// The number of kernels in the `kernels` row
    #[arg(long, default_value_t = 100_000)]
    kernels: usize,
    /// The size of the function in the `function` row
    #[arg(long, default_value_t = 16)]
    function_megabytes: usize,
    /// Leave the generated objects in this folder
    #[arg(long)]
    keep: Option<PathBuf>,
    /// Where to draw time against size
    #[arg(long, default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/scale.svg"))]
    plot: PathBuf,
}

/// The seconds that an RCCL-shaped object took, for each entry of [`JOBS`].
struct Point {
    megabytes: f64,
    seconds: [f64; JOBS.len()],
}

fn main() -> Result<(), Box<dyn Error>> {
    let bench = Bench::parse();
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let folder = bench.keep.as_deref().unwrap_or(scratch.path());
    fs::create_dir_all(folder)?;

    let libraries =
        bench.megabytes.iter().map(|size| (format!("library-{size}"), Large::Library(size * 1_000_000)));
    let rows = libraries.chain([
        (format!("kernels-{}", bench.kernels), Large::Kernels(bench.kernels)),
        (
            format!("function-{}", bench.function_megabytes),
            Large::Function(bench.function_megabytes * 1_000_000),
        ),
    ]);
    let mut points = Vec::new();
    println!(
        "object             input MB  jobs   seconds  input MB/s  x baseline  LLVM MB/s  peak memory / input"
    );
    for (name, object) in rows.filter(|(name, _)| bench.selection.includes(name)) {
        let input = folder.join(format!("{name}.co"));
        object.write(&input);
        // Otherwise the kernel would write it to disk during the timed runs.
        fs::File::open(&input)?.sync_all()?;
        let megabytes = fs::metadata(&input)?.len() as f64 / 1e6;
        let baseline = Baseline::measure([&*input]);
        let seconds = JOBS.map(|jobs| {
            let runs = (0..bench.passes.max(1)).map(|_| run(&input, scratch.path(), jobs));
            let (times, peaks): (Vec<_>, Vec<_>) = runs.unzip();
            let (time, peak) = (times.into_iter().min().unwrap(), peaks.into_iter().max().unwrap());
            let seconds = time.as_secs_f64();
            println!(
                "{name:<18} {megabytes:>8.1} {jobs:>5} {seconds:>9.3} {:>11.0} {:>11.1} {:>10.2} {:>20.2}",
                megabytes / seconds,
                baseline.ratio(time),
                baseline.megabytes_per_second(),
                peak as f64 / 1e6 / megabytes,
            );
            seconds
        });
        if let Large::Library(_) = object {
            points.push(Point { megabytes, seconds });
        }
    }
    if !points.is_empty() {
        plot(&points, &bench.plot)?;
        println!("drew {}", bench.plot.display());
    }
    Ok(())
}

/// Rewrites `input` to a new file, and returns the time taken and the peak of resident bytes.
fn run(input: &Path, scratch: &Path, jobs: u32) -> (Duration, u64) {
    let folder = tempfile::tempdir_in(scratch).unwrap();
    let (output, usage) = (folder.path().join("output.co"), folder.path().join("usage"));
    // A child's peak starts at its parent's size, so a small program must stand in between.
    let mut command = Command::new("time");
    command.args(["--format=%M", "--output"]).arg(&usage).args([env!("CARGO_BIN_EXE_hotswap"), "rewrite"]);
    command.arg(input).arg("-o").arg(&output).arg(format!("--jobs={jobs}"));
    let time = best_of(1, || output_of(&mut command));
    (time, fs::read_to_string(usage).unwrap().trim().parse::<u64>().unwrap() * 1024)
}

fn plot(points: &[Point], path: &Path) -> Result<(), Box<dyn Error>> {
    let widest = points.iter().map(|point| point.megabytes).fold(0.0, f64::max);
    let slowest = points.iter().flat_map(|point| point.seconds).fold(0.0, f64::max);
    let canvas = SVGBackend::new(path, (640, 400)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&canvas)
        .caption("hotswap rewrite on RCCL-shaped objects, file to file", ("sans-serif", 20))
        .margin(12)
        .x_label_area_size(44)
        .y_label_area_size(56)
        .build_cartesian_2d(0.0..widest * 1.05, 0.0..slowest * 1.1)?;
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(0).label_style(("sans-serif", 15)).x_desc("Input (MB)").y_desc("Seconds").draw()?;
    for (index, (jobs, colour)) in JOBS.into_iter().zip([BLUE, RED]).enumerate() {
        let line = points.iter().map(|point| (point.megabytes, point.seconds[index]));
        chart
            .draw_series(LineSeries::new(line, colour.filled().stroke_width(2)).point_size(4))?
            .label(format!("--jobs {jobs}"))
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour.stroke_width(2)));
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperLeft).label_font(("sans-serif", 15)).draw()?;
    Ok(canvas.present()?)
}
