//! Rewrites an object, and holds what is said about each instruction against the original.

use std::collections::{BTreeMap, BTreeSet};

use hotswap_tool::{Options, Placement, rewrite};
use object::Object;

use crate::dump::{Dump, Facts};
use crate::pairs::pairs;

/// What was compared, for a test to see that its input did what it was meant to.
pub struct Followed {
    pub output: Vec<u8>,
    /// Instructions that have a new address.
    pub moved: usize,
    /// Those of them that have a source line.
    pub moved_with_line: usize,
    pub is_pinned: bool,
    /// The output's.
    pub facts: Facts,
}

impl Followed {
    pub fn has_fact(&self, part: &str) -> bool {
        self.facts.ranges.iter().any(|(_, fact)| fact.contains(part))
    }

    pub fn dump(&self, flag: &str) -> String {
        Dump::new(&self.output).run("llvm-dwarfdump", &[flag])
    }
}

/// `None` if the object needs no rewrite.
pub fn follow(input: &[u8]) -> Option<Followed> {
    let outcome = rewrite(input, &Options::default()).unwrap();
    let output = outcome.rewritten?.to_vec();
    let warnings = &outcome.report.warnings;
    assert!(!warnings.iter().any(|warning| warning.message.starts_with("dropped")), "{warnings:?}");
    let (before, after) = (Dump::new(input), Dump::new(&output));
    assert_eq!(&after.findings() - &before.findings(), BTreeSet::new());

    let pairs = pairs(input, &output);
    let (old_facts, facts) = (before.facts(), after.facts());
    {
        let (old_index, new_index) = (old_facts.index(), facts.index());
        for pair in &pairs {
            assert_eq!(new_index(pair.new), old_index(pair.old), "{pair:x?}");
        }
    }

    let first: BTreeMap<u64, u64> = pairs.iter().rev().map(|pair| (pair.old, pair.new)).collect();
    let paired: BTreeSet<u64> = pairs.iter().map(|pair| pair.new).collect();
    let expected = old_facts.points.iter().filter_map(|(old, what)| Some((*first.get(old)?, *what)));
    let found = facts.points.iter().copied().filter(|(new, _)| paired.contains(new));
    assert_eq!(BTreeSet::from_iter(found), BTreeSet::from_iter(expected));

    let mut moved_with_line = 0;
    if object::File::parse(input).unwrap().section_by_name(".debug_info").is_some() {
        let old_sources = before.sources(pairs.iter().map(|pair| pair.old));
        let new_sources = after.sources(pairs.iter().map(|pair| pair.new));
        assert_eq!((old_sources.len(), new_sources.len()), (pairs.len(), pairs.len()));
        for ((pair, old), new) in pairs.iter().zip(old_sources).zip(new_sources) {
            assert_eq!(new, old, "{pair:x?}");
            moved_with_line += usize::from(pair.old != pair.new && !new.contains("??:0"));
        }
    }
    let moved = pairs.iter().filter(|pair| pair.old != pair.new).count();
    let is_pinned = outcome.report.functions.iter().any(|function| function.placement == Placement::Pinned);
    Some(Followed { output, moved, moved_with_line, is_pinned, facts })
}
