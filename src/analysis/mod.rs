//! What the code does: its functions, where its addresses go, and facts about each function.
//!
//! One scan finds the functions and the few instructions that matter. Everything else is computed
//! per function, and only when asked for.

mod bits;
mod calls;
mod constants;
mod control;
mod discover;
mod facts;
mod function;
mod graph;
mod modes;
mod nearby;
mod pointers;
mod scalars;
mod vectors;
mod words;
mod worklist;

use std::ops::Range;
use std::sync::OnceLock;

pub use bits::Bits;
pub use calls::CallGraph;
pub use control::{Control, marking};
pub use facts::Facts;
pub use function::{EntryKind, Function, Mark, Pin};
pub use graph::{BlockId, Exits, FlowGraph};
pub use modes::{BankSet, HwReg, ModeCursor, Modes};
pub use nearby::find_dead_scalars;
pub use pointers::{Builder, Jump, Meaning};
pub use scalars::LiveScalars;
pub use vectors::{LiveVgprs, NamedVgprs};
pub use worklist::Worklist;

use crate::address::{Addr, Offset};
use crate::code_object::CodeObject;
use crate::isa::{Filter, ScalarSet, VgprSet};
use crate::parallel::Threads;
use crate::{Error, Family, Refusal};

/// A code object and its functions.
pub struct Program<'a> {
    pub object: CodeObject<'a>,
    /// By address.
    pub functions: Vec<Function<'a>>,
    /// Data objects inside executable sections, by address.
    pub data: Vec<Range<Addr>>,
    /// Whether a jump's target is computed at run time, so that it may be any callable function's
    /// address in the input.
    pub computes_jumps: bool,
    boundary: OnceLock<Modes>,
    answered: facts::Answered,
    call_graph: OnceLock<CallGraph>,
    shared_scalars: OnceLock<ScalarSet>,
    shared_vgprs: OnceLock<VgprSet>,
}

impl<'a> Program<'a> {
    /// Finds the functions, and marks the instructions that `filter`, made by [`marking`], selects.
    pub fn analyse(object: CodeObject<'a>, filter: &Filter, threads: Threads) -> Result<Self, Error> {
        let (mut functions, mut data) = discover::functions(&object, filter, threads)?;
        let computes_jumps = pointers::resolve(&object, &mut functions, &mut data, threads)?;
        Ok(Self {
            object,
            functions,
            data,
            computes_jumps,
            boundary: OnceLock::new(),
            answered: facts::Answered::default(),
            call_graph: OnceLock::new(),
            shared_scalars: OnceLock::new(),
            shared_vgprs: OnceLock::new(),
        })
    }

    /// The facts about one of this program's functions.
    pub fn facts<'p>(&'p self, function: &'p Function<'a>) -> Facts<'p, 'a> {
        let mut facts = Facts::new(&self.object, function, &function.jumps, self);
        facts.answered = Some(&self.answered);
        facts
    }

    /// The index of the function that has code at `address`.
    pub fn function_at(&self, address: Addr) -> Option<usize> {
        function::index_at(&self.functions, address)
    }

    pub fn call_graph(&self) -> &CallGraph {
        self.call_graph.get_or_init(|| CallGraph::new(self))
    }

    /// The scalar registers named by any function that may share a wave with another.
    pub fn shared_scalars(&self) -> ScalarSet {
        *self
            .shared_scalars
            .get_or_init(|| self.sharing().fold(ScalarSet::EMPTY, |all, f| all | f.named_scalars()))
    }

    /// The VGPRs named by any function that may share a wave with another.
    pub fn shared_vgprs(&self) -> &VgprSet {
        self.shared_vgprs.get_or_init(|| {
            let mut all = VgprSet::EMPTY;
            self.sharing().for_each(|facts| all |= &facts.named_vgprs().all);
            all
        })
    }

    fn sharing(&self) -> impl Iterator<Item = Facts<'_, 'a>> {
        self.functions.iter().filter(|function| function.shares_waves()).map(|function| self.facts(function))
    }
}

impl modes::Boundary for Program<'_> {
    fn modes(&self) -> Modes {
        *self.boundary.get_or_init(|| modes::at_boundaries(self))
    }
}

/// The refusal of the instruction at `address`.
pub fn refusal(
    object: &CodeObject,
    address: Addr,
    family: Option<Family>,
    reason: impl Into<String>,
) -> Error {
    let inst = object.code_at(address).and_then(|code| crate::isa::Inst::decode(code).ok());
    let name = object.name_at(address);
    Error::from(Refusal {
        function: if name.0.is_empty() { "a function without a name".into() } else { name.to_string() },
        address,
        instruction: inst.map_or_else(|| "?".into(), |inst| inst.to_string()),
        family,
        reason: reason.into(),
    })
}

/// The word at `at`, which must lie in `code`.
fn word(code: &[u8], at: Offset) -> u32 {
    u32::from_le_bytes(*code[at.index()..].first_chunk().expect("offsets come from the scan"))
}
