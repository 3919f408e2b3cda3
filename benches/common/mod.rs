//! What the benchmarks share.

mod baseline;

use std::time::{Duration, Instant};

pub use baseline::Baseline;

/// The arguments that every benchmark takes.
#[derive(clap::Args)]
pub struct Selection {
    /// Run only the rows whose name contains one of these
    filters: Vec<String>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

impl Selection {
    pub fn includes(&self, row: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| row.contains(filter))
    }
}

/// The shortest time of several passes. What a pass returns is dropped after its clock stops.
pub fn best_of<T>(passes: u32, mut pass: impl FnMut() -> T) -> Duration {
    let time = |_| {
        let start = Instant::now();
        let _results = std::hint::black_box(pass());
        start.elapsed()
    };
    (0..passes.max(1)).map(time).min().unwrap()
}
