//! The speed of the library on the objects in `HOTSWAP_CORPUS`: one thread, default options.
//!
//! Rows are named `WORK/ORIGIN`. To profile one: `cargo bench --bench rewrite -- rewrite/jax --no-baseline`.

mod common;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use common::{Baseline, Selection, best_of};
use hotswap_support::{CorpusObject, corpus};
use hotswap_tool::verify::verify;
use hotswap_tool::{Options, Outcome, Target, rewrite};

const SMALL_BYTES: usize = 64 << 10;

#[derive(Parser)]
struct Bench {
    #[command(flatten)]
    selection: Selection,
    /// Report the best of this many passes
    #[arg(long, default_value_t = 15)]
    passes: u32,
    /// Do not run LLVM
    #[arg(long)]
    no_baseline: bool,
    #[arg(skip = Options { jobs: NonZeroUsize::new(1), ..Options::default() })]
    options: Options,
}

/// An object, and what a rewrite makes of it.
struct Sample {
    input: CorpusObject,
    output: Vec<u8>,
}

type Work = fn(&Bench, &[Sample]) -> Option<String>;

const WORK: &[(&str, Work)] = &[
    ("rewrite", Bench::whole),
    ("small", Bench::small),
    ("unchanged", Bench::unchanged),
    ("verify", Bench::verify),
];

fn main() -> ExitCode {
    let bench = Bench::parse();
    let mut status = ExitCode::SUCCESS;
    let mut origins: BTreeMap<String, Vec<Sample>> = BTreeMap::new();
    for input in corpus() {
        if !WORK.iter().any(|(work, _)| bench.selection.includes(&format!("{work}/{}", input.origin))) {
            continue;
        }
        let output = match rewrite(&input.bytes, &bench.options) {
            Ok(outcome) if outcome.report.target != Target::Gfx1250 => continue,
            Ok(outcome) => outcome.rewritten.as_deref().unwrap_or(&input.bytes).to_vec(),
            Err(error) => {
                eprintln!("left out {}: {error}", input.path.display());
                status = ExitCode::FAILURE;
                continue;
            }
        };
        origins.entry(input.origin.clone()).or_default().push(Sample { input, output });
    }
    for (work, measure) in WORK {
        for (origin, samples) in &origins {
            let row = format!("{work}/{origin}");
            if bench.selection.includes(&row)
                && let Some(figures) = measure(&bench, samples)
            {
                println!("{row:<28} {figures}");
            }
        }
    }
    status
}

impl Bench {
    fn rewrite<'a>(&self, object: &'a [u8]) -> Outcome<'a> {
        rewrite(object, &self.options).unwrap()
    }

    /// The time of one pass. Results are kept until it ends, so that each pays for fresh pages.
    fn time<'a, T>(&self, samples: &'a [Sample], work: impl Fn(&'a Sample) -> T) -> Duration {
        best_of(self.passes, || samples.iter().map(&work).collect::<Vec<_>>())
    }

    fn against_llvm(&self, samples: &[Sample], time: Duration) -> String {
        let megabytes = samples.iter().map(|sample| sample.input.bytes.len()).sum::<usize>() as f64 / 1e6;
        let figures = format!("{:>4} objects {megabytes:>7.2} MB {time:>10.2?}", samples.len());
        if self.no_baseline {
            return figures;
        }
        let baseline = Baseline::measure(samples.iter().map(|sample| &*sample.input.path));
        format!(
            "{figures} {:>6.1} x baseline ({:.2} MB of code at {:.2} MB/s)",
            baseline.ratio(time),
            baseline.code_bytes as f64 / 1e6,
            baseline.megabytes_per_second(),
        )
    }

    fn whole(&self, samples: &[Sample]) -> Option<String> {
        Some(self.against_llvm(samples, self.time(samples, |sample| self.rewrite(&sample.input.bytes))))
    }

    fn verify(&self, samples: &[Sample]) -> Option<String> {
        let time = self.time(samples, |Sample { input, output }| {
            let findings = verify(&input.bytes, output, self.options.families).unwrap();
            assert!(findings.is_empty(), "{}: {}", input.path.display(), findings[0]);
        });
        Some(self.against_llvm(samples, time))
    }

    /// Each small object is timed among the others, so that it does not find the caches as it left them.
    fn small(&self, samples: &[Sample]) -> Option<String> {
        let small =
            samples.iter().map(|sample| &sample.input).filter(|input| input.bytes.len() < SMALL_BYTES);
        let mut times: Vec<_> = small.map(|input| (Duration::MAX, input)).collect();
        for _ in 0..self.passes.max(1) {
            let mut kept = Vec::with_capacity(times.len());
            for (best, input) in &mut times {
                *best = best_of(1, || kept.push(self.rewrite(&input.bytes))).min(*best);
            }
        }
        times.sort_by_key(|(time, _)| *time);
        let (worst, slowest) = times.last()?;
        Some(format!(
            "{:>4} objects  median {:>6.1} µs  worst {:>6.1} µs ({})",
            times.len(),
            times[times.len() / 2].0.as_secs_f64() * 1e6,
            worst.as_secs_f64() * 1e6,
            slowest.path.file_name()?.display(),
        ))
    }

    /// An output needs nothing, yet all of it must be scanned to know that.
    fn unchanged(&self, samples: &[Sample]) -> Option<String> {
        let time = self.time(samples, |sample| assert!(self.rewrite(&sample.output).rewritten.is_none()));
        let copy = self.time(samples, |sample| {
            let mut pages =
                memmap2::MmapOptions::new().len(sample.output.len()).populate().map_anon().unwrap();
            pages.copy_from_slice(&sample.output);
            pages
        });
        let ratio = time.div_duration_f64(copy);
        Some(format!(
            "{:>4} objects {time:>21.2?} {ratio:>6.2} x a copy to fresh pages ({copy:.2?})",
            samples.len()
        ))
    }
}
