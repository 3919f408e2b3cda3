//! Decides what replaces each site. It knows no addresses and writes no bytes of the output.
//!
//! The order for one function is: site edits, entry prologues, hazards, and last what depends on
//! all of those (seams, reuse bits and clauses).

mod budget;
mod edits;
mod expert;
mod families;
mod footprint;
mod hazards;
mod scratch;
mod seams;
mod site;
mod unknown_banks;
mod waits;

pub use edits::{Edit, Edits};
pub use families::{SITE_OPS, halt_warning};
pub use scratch::{ScratchUse, free_pair_at_entry};

use self::budget::Budgets;
use self::families::{Rule, clause, entry_prologue};
use self::site::{Reason, Site};
use crate::address::Offset;
use crate::analysis::{self, Facts, Function, Pin, Program};
use crate::parallel::Threads;
use crate::{Counts, Error, Families, Family};

/// What is to be done to one function.
#[derive(Default)]
pub struct Plan {
    pub edits: Edits,
    pub patches: Counts,
    /// Triggers of families that are off.
    pub left: Counts,
    pub warnings: Vec<(&'static str, Offset)>,
    pub scratch: ScratchUse,
    /// Whether a sequence has VALU instructions that the input did not.
    adds_valu: bool,
    switches_banks: bool,
}

/// What every step may read about the function it works on.
struct Context<'c, 'a> {
    program: &'c Program<'a>,
    index: usize,
    function: &'c Function<'a>,
    facts: Facts<'c, 'a>,
    budgets: &'c Budgets,
    families: Families,
}

impl Context<'_, '_> {
    /// Whether a longer replacement may end up in a trampoline.
    fn may_be_pinned(&self) -> bool {
        self.function.pin.is_some() || self.program.computes_jumps
    }

    fn refusal(&self, at: Offset, family: Option<Family>, reason: Reason) -> Error {
        analysis::refusal(&self.program.object, self.function.start + at, family, reason)
    }
}

/// One plan per function.
pub fn plan(program: &Program, families: Families, threads: Threads) -> Result<Vec<Plan>, Error> {
    let budgets = Budgets::default();
    threads.try_map(program.functions.len(), |index| {
        let function = &program.functions[index];
        let context =
            Context { program, index, function, facts: program.facts(function), budgets: &budgets, families };
        let mut plan = Plan::default();
        edit_sites(&context, &mut plan)?;
        entry_prologue::add(&context, &mut plan)?;
        hazards::resolve(&context, &mut plan);
        seams::join(&context, &mut plan);
        families::clear_reuse_bits(&context, &mut plan);
        clause::dissolve_around_edits(&context, &mut plan);
        check_targets(&context, &plan)?;
        Ok(plan)
    })
}

/// The first enabled rule that applies to an instruction has it to itself.
fn edit_sites(context: &Context, plan: &mut Plan) -> Result<(), Error> {
    for mark in &context.function.marks {
        let mut rules = Rule::for_op(mark.op).peekable();
        if rules.peek().is_none() {
            continue;
        }
        let mut site = Site::new(context, plan, mark.at);
        for rule in rules {
            if !(rule.applies)(&site) {
                continue;
            }
            if !context.families.contains(rule.family) {
                site.plan.left.add(rule.family, 1);
                continue;
            }
            site.rewrite(rule).map_err(|reason| context.refusal(mark.at, Some(rule.family), reason))?;
            break;
        }
    }
    Ok(())
}

/// Refuses edits to bytes that may not be what they seem.
fn check_targets(context: &Context, plan: &Plan) -> Result<(), Error> {
    if context.function.pin == Some(Pin::HoldsData) {
        let graph = context.facts.graph();
        if let Some(edit) = plan.edits.iter().find(|edit| !graph[graph.block_at(edit.at)].reachable) {
            return Err(context.refusal(
                edit.at,
                None,
                "it may be data: nothing jumps to it, and code reads near it",
            ));
        }
    }
    Ok(())
}
