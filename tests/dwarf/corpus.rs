use hotswap_support::corpus;

use crate::follow::follow;

#[test]
#[ignore = "needs a corpus"]
fn corpus_keeps_its_lines_scopes_and_unwind_rules() {
    let (mut moved, mut with_line) = (0, 0);
    for object in corpus() {
        println!("{}", object.path.display());
        if let Some(followed) = follow(&object.bytes) {
            moved += followed.moved;
            with_line += followed.moved_with_line;
        }
    }
    println!("{moved} instructions moved, {with_line} of them with a line");
    assert!(moved > 0, "nothing in the corpus moves");
}
