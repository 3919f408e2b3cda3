use hotswap_support::corpus;
use hotswap_tool::verify::verify;
use hotswap_tool::{Families, Options, rewrite};

#[test]
#[ignore = "needs a corpus"]
fn every_corpus_object_passes_once_rewritten_and_fails_before() {
    let (families, mut failures) = (Families::default(), Vec::new());
    for object in corpus() {
        let mut fail = |text: String| failures.push(format!("{}: {text}", object.path.display()));
        let rewritten = match rewrite(&object.bytes, &Options::default()) {
            Ok(outcome) => outcome.rewritten,
            Err(error) => {
                fail(error.to_string());
                continue;
            }
        };
        let findings =
            verify(&object.bytes, rewritten.as_deref().unwrap_or(&object.bytes), families).unwrap();
        if let Some(first) = findings.first() {
            fail(format!("{} findings, the first {first}", findings.len()));
        }
        let own = verify(&object.bytes, &object.bytes, families).unwrap();
        if own.is_empty() != rewritten.is_none() || own.iter().any(|finding| finding.family.is_none()) {
            fail(format!("against itself it has {} findings, the first {:?}", own.len(), own.first()));
        }
    }
    assert!(failures.is_empty(), "{} failures:\n{}", failures.len(), failures.join("\n"));
}
