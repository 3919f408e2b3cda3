//! An original on B0 does what its rewritten form does on A0 and on B0, in the reference interpreter.

mod compiled;
mod corpus;
mod e5m3;
mod families;
mod generated;
mod seams;

use hotswap_tool::{Options, Verification, rewrite};

fn options() -> Options {
    Options { verification: Verification::Full, ..Options::default() }
}

/// The A0 form of an object that needs one.
#[track_caller]
fn rewritten(original: &[u8]) -> Vec<u8> {
    let outcome = rewrite(original, &options()).unwrap_or_else(|error| panic!("{error}"));
    outcome.rewritten.expect("the object has a site").to_vec()
}
