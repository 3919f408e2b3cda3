//! What speeds are compared with: LLVM 22 only decoding the same code.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use hotswap_support::{output_of, tool};

/// LLVM would need minutes for the largest objects. Their code is uniform, so it decodes this much of it.
const SAMPLE_BYTES: u64 = 32_000_000;

static DECODER: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("decode");
    let flags = output_of(tool("llvm-config").args(["--cxxflags", "--ldflags", "--libs"]));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/common/decode.cpp");
    output_of(tool("clang++").args(["-O2", source, "-o"]).arg(&program).args(flags.split_whitespace()));
    program
});

/// LLVM's time for the executable sections of some objects.
#[derive(Debug, Clone, Copy)]
pub struct Baseline {
    pub code_bytes: u64,
    pub time: Duration,
}

impl Baseline {
    pub fn measure<'a>(objects: impl IntoIterator<Item = &'a Path>) -> Self {
        let output = output_of(Command::new(&*DECODER).arg(SAMPLE_BYTES.to_string()).args(objects));
        let figures: Vec<f64> = output.split_whitespace().map(|figure| figure.parse().unwrap()).collect();
        let [total, decoded, seconds] = figures[..] else { panic!("unexpected output: {output}") };
        Self { code_bytes: total as u64, time: Duration::from_secs_f64(seconds * total / decoded.max(1.0)) }
    }

    /// How many times faster than LLVM something is that takes `time`.
    pub fn ratio(self, time: Duration) -> f64 {
        self.time.div_duration_f64(time)
    }

    pub fn megabytes_per_second(self) -> f64 {
        self.code_bytes as f64 / 1e6 / self.time.as_secs_f64()
    }
}
