//! Executes every site of every real object, on arguments and memory made of noise.
//!
//! Each kernel first follows its data, under several seeds. Bounds checks then mask most of that data, so it
//! is next steered from its entry to each site, with lanes and values revived. Runs for the rest start at the site itself.

mod pilot;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use hotswap_interpreter::{Course, Hazard, Launch, Program, Start, Stepping, Trace};
use hotswap_support::{CorpusObject, corpus};
use hotswap_tool::isa::{Inst, op};
use hotswap_tool::{Change, Options, changes, rewrite};
use pilot::Pilot;
use rayon::prelude::*;

const SEEDS: u64 = 2;
const SEEDED_STEPS: usize = 2_000;
const STEERED_STEPS: usize = 200_000;

/// What the runs of some objects came to.
#[derive(Default)]
struct Tally {
    sites: usize,
    /// The pairs of instruction and replacement.
    distinct: HashSet<(Vec<Inst>, Vec<Inst>)>,
    /// Sites missed by the seeded runs, by the steered ones, and in the end.
    left: [usize; 3],
    runs: usize,
    /// The instructions at which an original broke a rule on B0 by itself, by origin.
    own_hazards: BTreeMap<(String, Hazard), usize>,
    mismatches: Vec<String>,
}

impl Tally {
    fn merge(mut self, other: Self) -> Self {
        (self.sites, self.runs) = (self.sites + other.sites, self.runs + other.runs);
        self.left = std::array::from_fn(|stage| self.left[stage] + other.left[stage]);
        self.distinct.extend(other.distinct);
        other
            .own_hazards
            .into_iter()
            .for_each(|(key, count)| *self.own_hazards.entry(key).or_default() += count);
        self.mismatches.extend(other.mismatches);
        self
    }
}

/// The runs of one object.
struct Explorer<'a> {
    object: &'a CorpusObject,
    original: &'a Program,
    rewritten: &'a Program,
    pilot: Pilot<'a>,
    own_hazards: BTreeSet<(u64, Hazard)>,
    tally: Tally,
}

impl Explorer<'_> {
    fn follow_data(&mut self, kernel: &str, seed: u64) {
        let launch = Launch { steps: SEEDED_STEPS, ..Launch::seeded(seed).kernel(kernel) };
        let trace = Trace::record_with(self.original, &launch, |step, wave| {
            if wave.exec() != 0 {
                self.pilot.wanted.remove(&step.address);
            }
            Course::Keep
        });
        self.own_hazards.extend(trace.run.findings.iter().map(|finding| (finding.address, finding.hazard)));
        self.replay(&trace, &launch);
    }

    /// Steers runs from one place for as long as they find something new.
    fn explore(&mut self, kernel: &str, entry: u64, starts: [Option<Start>; 2]) {
        while self.pilot.depart(entry) {
            let progress = self.pilot.progress();
            let seeded = Launch::seeded(SEEDS + self.tally.runs as u64).kernel(kernel);
            let launch = Launch { steps: STEERED_STEPS, start: starts[0], revives: true, ..seeded };
            let trace = Trace::record_with(self.original, &launch, |step, wave| self.pilot.steer(step, wave));
            self.replay(&trace, &Launch { start: starts[1], ..launch });
            if self.pilot.progress() == progress {
                break;
            }
        }
    }

    fn start_at(&mut self, site: &Change) {
        let kernels = self.original.kernels();
        let own = kernels.iter().find(|kernel| kernel.name.as_bytes() == site.function.0);
        let kernel =
            own.or_else(|| kernels.iter().max_by_key(|kernel| kernel.vgprs)).expect("an object has a kernel");
        // Compilers return to bank 0 before every branch, so the nearest switch above is the one in force.
        let above =
            (0..site.address.0).rev().skip(3).step_by(4).map_while(|address| self.original.code_at(address));
        let switch =
            above.filter_map(|code| Inst::decode(code).ok()).find(|inst| inst.op() == op::S_SET_VGPR_MSB);
        let banks = switch.map_or(0, |inst| inst.simm16() as u8);
        let starts =
            [site.address, site.new_address].map(|address| Some(Start { address: address.0, banks }));
        self.explore(&kernel.name, site.address.0, starts);
    }

    fn replay(&mut self, trace: &Trace, launch: &Launch) {
        self.tally.runs += 1;
        for stepping in [Stepping::A0, Stepping::B0] {
            if let Err(mismatch) = trace.replay(self.rewritten, stepping, launch) {
                let path = self.object.path.display();
                return self
                    .tally
                    .mismatches
                    .push(format!("{path} on {stepping:?}: {mismatch:?}; {launch:x?}"));
            }
        }
    }
}

fn check(object: &CorpusObject) -> Tally {
    let options = Options::default();
    let outcome =
        rewrite(&object.bytes, &options).unwrap_or_else(|error| panic!("{}: {error}", object.path.display()));
    let Some(output) = outcome.rewritten else { return Tally::default() };
    let mut sites = changes(&object.bytes, &options).unwrap();
    // Such a switch changes only because it ends the sequence before it.
    sites.retain(|site| site.before[0].op() != op::S_SET_VGPR_MSB);
    let [original, rewritten] =
        &[&object.bytes[..], &output].map(|bytes| Program::load(bytes).with_only_data_readable());
    let addresses: HashSet<_> = sites.iter().map(|site| site.address.0).collect();
    let pilot = Pilot::new(original, addresses.clone());
    let tally = Tally { sites: sites.len(), ..Tally::default() };
    let mut explorer = Explorer { object, original, rewritten, pilot, own_hazards: BTreeSet::new(), tally };

    for kernel in original.kernels() {
        (0..SEEDS).for_each(|seed| explorer.follow_data(&kernel.name, seed));
    }
    explorer.tally.left[0] = std::mem::replace(&mut explorer.pilot.wanted, addresses).len();
    for kernel in original.kernels() {
        explorer.explore(&kernel.name, kernel.entry, [None; 2]);
    }
    explorer.tally.left[1] = explorer.pilot.wanted.len();
    for site in &sites {
        if explorer.pilot.wanted.contains(&site.address.0) {
            explorer.start_at(site);
        }
    }
    explorer.tally.left[2] = explorer.pilot.wanted.len();

    let Explorer { mut tally, own_hazards, .. } = explorer;
    tally.distinct.extend(sites.into_iter().map(|site| (site.before, site.after)));
    for (_, hazard) in own_hazards {
        *tally.own_hazards.entry((object.origin.clone(), hazard)).or_default() += 1;
    }
    tally
}

#[test]
#[ignore = "needs a corpus"]
fn every_corpus_site_runs_alike() {
    let tally = corpus().par_iter().with_max_len(1).map(check).reduce(Tally::default, Tally::merge);
    let Tally { sites, distinct, left, runs, own_hazards, mismatches } = tally;
    println!("{sites} sites, {} distinct, in {runs} runs", distinct.len());
    for (how, left) in
        ["from an entry, following the data", "from an entry, steered", "in all"].iter().zip(left)
    {
        println!("executed {how}: {} ({:.2}%)", sites - left, 100.0 * (sites - left) as f64 / sites as f64);
    }
    for ((origin, hazard), count) in own_hazards {
        println!("already on B0 in {origin}: {hazard:?} at {count} instructions");
    }
    assert!(mismatches.is_empty(), "{} runs differ:\n{}", mismatches.len(), mismatches.join("\n"));
    assert!(sites > 0 && left[2] == 0, "{} of {sites} sites were never executed", left[2]);
}
