//! Random programs, with random sites, banks, EXEC masks, register pressure, loops and distances.

mod sites;
mod writer;

use hotswap_interpreter::{End, Launch, Program, Stepping, Trace};
use hotswap_tool::{Error, Options, rewrite};
use rayon::prelude::*;
use writer::Writer;

/// Returns whether the program was refused, which only one that is hard on purpose may be.
fn check(seed: u64) -> Result<bool, String> {
    let (kernel, is_hard) = Writer::kernel(seed);
    let fail = |what: String| {
        let path = format!("{}/generated-{seed}.s", env!("CARGO_TARGET_TMPDIR"));
        std::fs::write(&path, hotswap_support::Kernel::source(std::slice::from_ref(&kernel), "")).unwrap();
        format!("{path}: {what}")
    };
    let object = kernel.assemble();
    let output = match rewrite(&object, &crate::options()) {
        Ok(outcome) => outcome.rewritten.map_or_else(|| object.clone(), |image| image.to_vec()),
        Err(Error::Refused(refusal)) if is_hard && !refusal.reason.contains("fails its check") => {
            return Ok(true);
        }
        Err(error) => return Err(fail(error.to_string())),
    };
    let (original, rewritten) = (Program::load(&object), Program::load(&output));
    for launch in (0..2).map(|data| Launch::seeded(2 * seed + data)) {
        let trace = Trace::record(&original, &launch);
        if (trace.run.end, trace.run.findings.first()) != (End::Finished, None) {
            return Err(fail(format!("invalid on B0: {:?}, {:?}", trace.run.end, trace.run.findings)));
        }
        for stepping in [Stepping::A0, Stepping::B0] {
            trace
                .replay(&rewritten, stepping, &launch)
                .map_err(|mismatch| fail(format!("{stepping:?}: {mismatch:?}")))?;
        }
    }
    match rewrite(&output, &Options::default()) {
        Ok(again) if again.rewritten.is_none() => Ok(false),
        again => Err(fail(format!(
            "a second rewrite gives {:?}",
            again.map(|again| again.report.patches.to_string())
        ))),
    }
}

/// `HOTSWAP_PROGRAMS` asks for a longer search.
#[test]
fn random_programs_run_alike() {
    let count = std::env::var("HOTSWAP_PROGRAMS")
        .map_or(150, |count| count.parse().expect("HOTSWAP_PROGRAMS is a number"));
    let results: Vec<_> = (0..count).into_par_iter().map(check).collect();
    let failures: Vec<_> = results.iter().filter_map(|result| result.as_ref().err().cloned()).collect();
    assert!(failures.is_empty(), "{} of {count} programs fail:\n{}", failures.len(), failures.join("\n"));
    let refused = results.iter().filter(|result| **result == Ok(true)).count();
    println!("{refused} of {count} programs were refused");
    assert!(refused as u64 <= count / 4);
}
