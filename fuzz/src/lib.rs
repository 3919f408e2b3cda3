//! What the fuzz targets share.

use hotswap_tool::{Error, Families, Options, Outcome, Placement, Verification, rewrite};

/// Rewrites `object`, which may fail but not panic. An output must be an object that needs nothing more.
pub fn rewrite_twice(object: &[u8], families: Families) {
    let options = Options { families, verification: Verification::Full, ..Options::default() };
    let Outcome { rewritten: output, report } = match rewrite(object, &options) {
        Ok(outcome) => outcome,
        Err(error) => return drop(Error::to_string(&error)),
    };
    if let Some(output) = output {
        let again = rewrite(&output, &options).expect("the output is well formed");
        // Facts are not followed into an appended trampoline, so code around one may gain guards.
        let is_pinned = report.functions.iter().any(|function| function.placement == Placement::Pinned);
        assert!(again.rewritten.is_none() || is_pinned, "a second rewrite patches {}", again.report.patches);
    }
}

/// A copy of `template` in which `bytes` overwrite the start of the first `marker` and what follows.
pub fn overwritten(template: &[u8], marker: &[u8], bytes: &[u8]) -> Vec<u8> {
    let start = template.windows(marker.len()).position(|window| window == marker).unwrap();
    let mut object = template.to_vec();
    object[start..][..bytes.len()].copy_from_slice(bytes);
    object
}
