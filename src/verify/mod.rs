//! Checks a rewritten object against its original.
//!
//! It shares no logic with the code that patches and places: it has its own triggers, hazard table
//! and idea of what each replacement must do, and it finds corresponding places by walking both
//! objects in step. Only the decoder, the file reader and the analyses of the original are common.

mod busy;
mod carried;
mod hazards;
mod in_flight;
mod lds;
mod matrix;
mod quick;
mod reader;
mod sequence;
mod tables;
mod triggers;
mod walk;
mod wave;

use std::fmt;

use foldhash::HashSet;

pub(crate) use triggers::TRIGGER_OPS;

use crate::address::{Addr, AddressMap};
use crate::analysis::{self, EntryKind, Program};
use crate::code_object::{self, CodeObject};
use crate::isa::Filter;
use crate::order::SharedSort;
use crate::parallel::Threads;
use crate::{Error, Families, Family, Options, Target, Verification};

static FILTER: Filter = analysis::marking(&[TRIGGER_OPS]);

/// How deep calls to functions without a symbol are followed.
const MAX_ROUNDS: usize = 256;
/// Names are cut to this many bytes, since every finding holds a copy.
const MAX_NAME: usize = 4096;

/// One way in which a rewritten object falls short.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Finding {
    /// The kernel or function, with control characters escaped; empty outside the code.
    pub function: String,
    /// The place in the original.
    pub original: Addr,
    /// The place in the rewritten object.
    pub rewritten: Addr,
    /// The family whose trigger is left or whose replacement is wrong, if the cause lies with one.
    pub family: Option<Family>,
    /// What is wrong.
    pub problem: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { function, original, rewritten, family, problem } = self;
        write!(f, "at {rewritten} (originally {original})")?;
        if !function.is_empty() {
            write!(f, " in {function}")?;
        }
        if let Some(family) = family {
            write!(f, ": {family}")?;
        }
        write!(f, ": {problem}")
    }
}

impl Finding {
    fn new(place: Pair, family: Option<Family>, problem: impl Into<String>) -> Self {
        let Pair { old: original, new: rewritten } = place;
        Self { function: String::new(), original, rewritten, family, problem: problem.into() }
    }

    /// The refusal of the rewrite in whose output this was found.
    fn refusal(self, original: &CodeObject) -> Error {
        let reason = format!("the output fails its check at {}: {}", self.rewritten, self.problem);
        analysis::refusal(original, self.original, self.family, reason)
    }
}

/// A place in the original, and the place in the rewritten object that stands for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Pair {
    old: Addr,
    new: Addr,
}

impl Pair {
    fn unmoved(address: Addr) -> Self {
        Self { old: address, new: address }
    }
}

/// Checks that `rewritten` does on A0 what `original` does on B0, with `families` applied.
///
/// The findings are in the order of the original's addresses; none means that it passes.
///
/// ```no_run
/// let (original, rewritten) = (std::fs::read("kernel.co")?, std::fs::read("kernel-a0.co")?);
/// for finding in hotswap_tool::verify::verify(&original, &rewritten, Default::default())? {
///     println!("{finding}");
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// If either is no well-formed code object, or the original's code cannot be followed.
pub fn verify(original: &[u8], rewritten: &[u8], families: Families) -> Result<Vec<Finding>, Error> {
    if code_object::target(original)? != Target::Gfx1250 {
        let problem = "the original needs no rewrite, but the two objects differ";
        let finding = (original != rewritten).then(|| Finding::new(Pair::unmoved(Addr(0)), None, problem));
        return Ok(finding.into_iter().collect());
    }
    let object = CodeObject::parse(original)?;
    let threads = Threads::for_work(object.code.iter().map(|section| section.bytes.len()).sum(), None);
    full(&Program::analyse(object, &FILTER, threads)?, rewritten, families, threads)
}

/// What a rewrite checks of its own `output`, whose code lies where `map` says, or else unmoved.
pub(crate) fn own_output(
    program: &Program,
    map: Option<&AddressMap>,
    output: &[u8],
    options: &Options,
    threads: Threads,
) -> Result<(), Error> {
    quick::check(program, map, output, options.families, threads)?;
    if options.verification == Verification::Quick {
        return Ok(());
    }
    let first = full(program, output, options.families, threads)?.into_iter().next();
    first.map_or(Ok(()), |finding| Err(finding.refusal(&program.object)))
}

/// All of [`verify`], for a `program` whose scan marked [`TRIGGER_OPS`].
fn full(
    program: &Program,
    rewritten: &[u8],
    families: Families,
    threads: Threads,
) -> Result<Vec<Finding>, Error> {
    let output = CodeObject::parse(rewritten).map_err(|error| match error {
        Error::Malformed(cause) => Error::malformed(format_args!("in the rewritten object, {cause}")),
        other => other,
    })?;
    let tables::Compared { mut findings, mut entries, relocated } =
        tables::compare(program, &output, families)?;
    entries.extend(fixed_entries(program));

    let walker = walk::Walker { program, output: &output, families, relocated: &relocated };
    let mut scratch = vec![0; program.functions.len()];
    let mut seen = HashSet::default();
    for round in 0.. {
        entries.retain(|&entry| seen.insert(entry));
        let Some(&first) = entries.first() else { break };
        if round == MAX_ROUNDS {
            findings.push(Finding::new(first, None, "it lies too many nameless calls deep to follow"));
            break;
        }
        let batches = by_function(program, entries.drain(..), &mut findings);
        let walks = threads.try_map(batches.len(), |batch| {
            let (index, entries) = &batches[batch];
            Ok(walker.function(&program.functions[*index], entries))
        })?;
        for ((index, _), walked) in batches.iter().zip(walks) {
            findings.extend(walked.findings);
            entries.extend(walked.elsewhere);
            scratch[*index] = walked.vgprs.max(scratch[*index]);
        }
    }
    tables::check_allocations(program, &output, scratch, &mut findings);
    Ok(named(&program.object, findings))
}

/// The places that the original may reach by an address that nothing can repair.
fn fixed_entries<'p>(program: &'p Program) -> impl Iterator<Item = Pair> + 'p {
    program.functions.iter().flat_map(move |function| {
        let is_pinned = function.pin.is_some();
        let entries = function
            .entries
            .iter()
            .filter(move |entry| entry.kind == EntryKind::Callable && (is_pinned || program.computes_jumps));
        let targets = function.jumps.iter().filter(move |_| is_pinned).flat_map(|jump| &jump.targets);
        let inside = targets.copied().filter(|&target| function.offset_of(target).is_some());
        entries.map(|entry| function.start + entry.at).chain(inside).map(Pair::unmoved)
    })
}

/// Sorts entries by the index of their function. What names no instruction must not have moved.
fn by_function(
    program: &Program,
    entries: impl Iterator<Item = Pair>,
    findings: &mut Vec<Finding>,
) -> Vec<(usize, Vec<Pair>)> {
    let mut placed = Vec::new();
    for entry in entries {
        let index = program.function_at(entry.old).filter(|&index| {
            let function = &program.functions[index];
            function.offset_of(entry.old).is_some_and(|at| function.starts_instruction(at))
        });
        match index {
            Some(index) => placed.push((index, entry)),
            None if entry.old == entry.new => {}
            None => {
                findings.push(Finding::new(entry, None, "an address that names no instruction has changed"))
            }
        }
    }
    placed.sort_by_number(|&(index, _)| index as u64);
    let batches = placed.chunk_by(|a, b| a.0 == b.0);
    batches.map(|batch| (batch[0].0, batch.iter().map(|&(_, entry)| entry).collect())).collect()
}

fn named(original: &CodeObject, mut findings: Vec<Finding>) -> Vec<Finding> {
    let mut seen = foldhash::HashSet::default();
    findings.retain(|finding| seen.insert((finding.original, finding.rewritten, finding.problem.clone())));
    findings.sort_by_number(|finding| finding.original.0);
    for finding in findings.iter_mut().filter(|finding| original.section_at(finding.original).is_some()) {
        let name = original.name_at(finding.original).0;
        finding.function = crate::Text(&name[..name.len().min(MAX_NAME)]).to_string();
    }
    findings
}
