//! Everything that can be asked about one function. Each answer's analysis runs at the first question.

use std::cell::OnceCell;
use std::ops::Range;

use super::constants::Constants;
use super::modes::{Boundary, ModeCursor, ModeTable};
use super::scalars::{self, ScalarLiveness, ScalarUses};
use super::vectors::VectorLiveness;
use super::{Bits, FlowGraph, Function, Jump, LiveScalars, LiveVgprs, Modes, NamedVgprs};
use crate::address::{Addr, Offset};
use crate::code_object::CodeObject;
use crate::isa::{Inst, ScalarSet, Sreg};

/// The constants asked for so far. The check of an output asks again what the rules did, and
/// answering takes a pass over the function.
pub(super) type Answered = parking_lot::Mutex<foldhash::HashMap<(Addr, Sreg), Bits>>;

/// The facts about one function. Every offset is that of an instruction, and every fact holds just
/// before that instruction runs unless its name says otherwise.
pub struct Facts<'p, 'a> {
    pub object: &'p CodeObject<'a>,
    pub function: &'p Function<'a>,
    jumps: &'p [Jump],
    pub(super) boundary: &'p dyn Boundary,
    pub(super) answered: Option<&'p Answered>,
    graph: OnceCell<FlowGraph>,
    modes: OnceCell<ModeTable>,
    scalar_uses: OnceCell<ScalarUses>,
    named_scalars: OnceCell<ScalarSet>,
    constants: OnceCell<Constants>,
    scalar_liveness: OnceCell<ScalarLiveness>,
    named_vgprs: OnceCell<Box<NamedVgprs>>,
    vector_liveness: OnceCell<VectorLiveness>,
}

impl<'p, 'a> Facts<'p, 'a> {
    pub(super) fn new(
        object: &'p CodeObject<'a>,
        function: &'p Function<'a>,
        jumps: &'p [Jump],
        boundary: &'p dyn Boundary,
    ) -> Self {
        Self {
            object,
            function,
            jumps,
            boundary,
            answered: None,
            graph: OnceCell::new(),
            modes: OnceCell::new(),
            scalar_uses: OnceCell::new(),
            named_scalars: OnceCell::new(),
            constants: OnceCell::new(),
            scalar_liveness: OnceCell::new(),
            named_vgprs: OnceCell::new(),
            vector_liveness: OnceCell::new(),
        }
    }

    pub fn graph(&self) -> &FlowGraph {
        self.graph.get_or_init(|| FlowGraph::new(self.function, self.jumps))
    }

    #[inline]
    pub fn modes(&self, at: Offset) -> Modes {
        self.mode_cursor(at).at(at)
    }

    /// The instructions in `range`, each with the modes it runs in.
    #[inline]
    pub fn walk(&self, range: Range<Offset>) -> impl Iterator<Item = (Offset, Inst, Modes)> {
        let mut modes = self.mode_cursor(range.start);
        self.function.instructions(range).map(move |(at, inst)| (at, inst, modes.at(at)))
    }

    /// Like [`Self::modes`], but cheaper for ascending offsets from `start` on.
    #[inline]
    pub fn mode_cursor(&self, start: Offset) -> ModeCursor<'_> {
        self.mode_table().cursor(start)
    }

    fn mode_table(&self) -> &ModeTable {
        self.modes.get_or_init(|| ModeTable::new(self))
    }

    pub(super) fn scalar_uses(&self) -> &ScalarUses {
        self.scalar_uses.get_or_init(|| ScalarUses::new(self))
    }

    /// What is known of a scalar register's value, or of SCC's.
    pub fn constant(&self, register: Sreg, at: Offset) -> Bits {
        let question = (self.function.start + at, register);
        self.answered.and_then(|answered| answered.lock().get(&question).copied()).unwrap_or_else(|| {
            let bits = self.constants.get_or_init(|| Constants::new(self)).get(self, register, at);
            self.answered.map(|answered| answered.lock().insert(question, bits));
            bits
        })
    }

    /// Whether all 32 lanes are known to be active. At launch they need not be.
    pub fn exec_is_full(&self, at: Offset) -> bool {
        self.constant(Sreg::EXEC_LO, at).value() == Some(u32::MAX)
    }

    /// The scalar registers that any instruction of the function reads or writes.
    pub fn named_scalars(&self) -> ScalarSet {
        *self.named_scalars.get_or_init(|| scalars::named(self.function, self.scalar_uses.get()))
    }

    /// The scalar registers that a memory access may still be reading or filling, wherever it is.
    pub fn memory_scalars(&self) -> ScalarSet {
        self.scalar_uses().in_memory_accesses()
    }

    pub fn live_scalars(&self, at: Offset) -> LiveScalars {
        self.scalar_liveness().at(self, self.graph().block_at(at), at)
    }

    pub fn live_scalars_after(&self, at: Offset) -> LiveScalars {
        self.scalar_liveness().at(self, self.graph().block_at(at), at + 1)
    }

    fn scalar_liveness(&self) -> &ScalarLiveness {
        self.scalar_liveness.get_or_init(|| ScalarLiveness::new(self))
    }

    pub fn named_vgprs(&self) -> &NamedVgprs {
        self.named_vgprs.get_or_init(|| Box::new(NamedVgprs::new(self)))
    }

    pub fn live_vgprs(&self, at: Offset) -> LiveVgprs {
        self.vector_liveness().at(self, self.graph().block_at(at), at)
    }

    pub fn live_vgprs_after(&self, at: Offset) -> LiveVgprs {
        self.vector_liveness().at(self, self.graph().block_at(at), self.function.next(at))
    }

    fn vector_liveness(&self) -> &VectorLiveness {
        self.vector_liveness.get_or_init(|| VectorLiveness::new(self))
    }
}
