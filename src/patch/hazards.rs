//! The one pass over a function's final code that spaces dependent instructions.
//!
//! It follows branches and loop edges, covers the input's own spacing as well as the seams of
//! inserted sequences, and adds only what is missing.

use super::edits::Insertion;
use super::families::wmma_coexec::Window;
use super::families::wmma_drain::Undrained;
use super::footprint::{Footprint, InUse, Issued};
use super::waits::VA_VDST;
use super::{Context, Edits, Plan};
use crate::Family;
use crate::address::Offset;
use crate::analysis::{BlockId, Exits, Mark, ModeCursor};
use crate::isa::{Banks, Class, asm, op};

#[derive(Clone, Default)]
struct State {
    window: Window,
    undrained: Undrained,
}

impl State {
    #[inline]
    fn is_idle(&self) -> bool {
        self.window.is_empty() && self.undrained.is_empty()
    }
}

pub(super) fn resolve(context: &Context, plan: &mut Plan) {
    let has_wmma = context.function.marks.iter().any(|mark| mark.op.class() == Class::Wmma);
    if !has_wmma && !plan.adds_valu {
        return;
    }
    let graph = context.facts.graph();
    let mut by_block = vec![Vec::new(); graph.blocks.len()];
    let mut watched = InUse::NONE;
    graph.forward(
        |_| State::default(),
        |id, state| {
            let (insertions, watched) = (&mut by_block[id.index()], &mut watched);
            insertions.clear();
            Pass { context, adds_valu: plan.adds_valu, state, watched, insertions }.block(id, &plan.edits);
            Exits::All
        },
        |old, new| old.window.join(&new.window) | old.undrained.join(&new.undrained),
    );

    let mut insertions = Vec::new();
    for (insertion, is_due) in by_block.into_iter().flatten() {
        if is_due { &mut plan.patches } else { &mut plan.left }.add(insertion.family, 1);
        insertions.extend(is_due.then_some(insertion));
    }
    plan.edits.insert(&insertions);
}

struct Pass<'p, 'c, 'a> {
    context: &'p Context<'c, 'a>,
    adds_valu: bool,
    state: &'p mut State,
    /// At least the registers of everything in `state`. Most instructions touch none, and need no closer look.
    watched: &'p mut InUse,
    /// Each with whether it is to be made, or only counted because its family is off.
    insertions: &'p mut Vec<(Insertion, bool)>,
}

/// How far a pass has come in the input's instructions.
struct Original<'o> {
    at: Offset,
    /// The block's marks, but for some that lie behind.
    marks: &'o [Mark],
    modes: ModeCursor<'o>,
}

impl Pass<'_, '_, '_> {
    fn block(&mut self, id: BlockId, edits: &Edits) {
        let (function, facts) = (self.context.function, &self.context.facts);
        let block = &facts.graph()[id];
        let exit = block.leaves.then(|| function.previous(block.range.end)).flatten();
        let mut original = Original {
            at: block.range.start,
            marks: &function.marks[block.marks.start as usize..block.marks.end as usize],
            modes: facts.mode_cursor(block.range.start),
        };
        if !self.state.is_idle() {
            self.watch_anew();
        }
        let mut within_exit = 0;
        for edit in edits.within(block.range.clone()) {
            self.original(&mut original, edit.at);
            let modes = original.modes.at(edit.at);
            let (mut banks, may_be_expert) = (modes.banks.known(), modes.may_be_expert());
            for (within, inst) in edits.instructions(edit) {
                if inst.op() == op::S_SET_VGPR_MSB {
                    banks = Some(Banks(inst.simm16() as u8));
                }
                self.issue(edit.at, within, &Issued { inst: &inst, banks, may_be_expert, is_inserted: true });
            }
            original.at = edit.at + edit.replaced;
            if exit == Some(edit.at) {
                within_exit = edit.size();
            } else if edit.replaced == 0 {
                let inst = function.inst(edit.at);
                let kept =
                    Issued { inst: &inst, banks: modes.banks.known(), may_be_expert, is_inserted: false };
                self.issue(edit.at, edit.size(), &kept);
                original.at = edit.at + inst.size();
            }
        }
        self.original(&mut original, exit.unwrap_or(block.range.end));
        if let Some(exit) = exit {
            // The code that runs next knows nothing of what is in flight here.
            self.space(exit, within_exit, self.state.window.remaining());
            self.drain(exit, within_exit, !self.state.undrained.is_empty());
        }
        self.state.window.settle();
    }

    /// Issues the input's instructions up to `end`.
    #[inline(never)]
    fn original(&mut self, original: &mut Original, end: Offset) {
        let function = self.context.function;
        let mut at = original.at;
        while at < end {
            if self.state.is_idle() && !self.adds_valu {
                // Nothing can happen before the next WMMA.
                let is_past = |mark: &&Mark| mark.at < at || mark.op.class() != Class::Wmma;
                original.marks = &original.marks[original.marks.iter().take_while(is_past).count()..];
                at = original.marks.first().map_or(end, |mark| mark.at.min(end));
            }
            let modes = original.modes.at(at);
            let (banks, may_be_expert) = (modes.banks.known(), modes.may_be_expert());
            let until = original.modes.next_change().min(end);
            while at < until {
                let inst = function.inst_inline(at);
                self.issue_inline(at, 0, &Issued { inst: &inst, banks, may_be_expert, is_inserted: false });
                at = at + inst.size();
                if self.state.is_idle() {
                    break;
                }
            }
        }
        original.at = at;
    }

    #[inline(never)]
    fn issue(&mut self, at: Offset, within: u32, issued: &Issued) {
        self.issue_inline(at, within, issued);
    }

    #[inline(always)]
    fn issue_inline(&mut self, at: Offset, within: u32, issued: &Issued) {
        let class = issued.inst.op().class();
        match class {
            Class::Control if VA_VDST.are_drained_by(issued.inst) => return self.state.undrained.clear(),
            Class::Control | Class::Smem | Class::Tensor => return,
            Class::Ds | Class::Vmem if self.state.undrained.is_empty() => return,
            Class::Salu => {}
            Class::Wmma => return self.check(at, within, issued, true),
            Class::Trans if self.adds_valu => return self.check(at, within, issued, true),
            _ if issued.banks.is_none_or(|banks| self.watched.conflicts_with(issued.inst, banks)) => {
                return self.check(at, within, issued, false);
            }
            _ => {}
        }
        self.state.window.count(issued.inst, class);
    }

    #[inline(never)]
    fn check(&mut self, at: Offset, within: u32, issued: &Issued, is_producer: bool) {
        let mut operands = Footprint::EMPTY;
        operands.fill(issued);
        // Following ever more of them would take quadratic time.
        self.space(at, within, (u8::from(self.adds_valu && self.state.window.is_crowded()), true));
        let may_read_result = self.watched.has_result_read_by(&operands);
        // One matrix instruction waits for another only to read its result.
        if may_read_result || !is_producer || self.adds_valu {
            self.space(at, within, self.state.window.deficit(issued, &operands));
        }
        self.drain(at, within, self.state.undrained.is_touched(issued, &operands, may_read_result));
        self.state.window.count(issued.inst, issued.inst.op().class());
        if is_producer {
            self.watched.add(&operands);
            self.state.undrained.start(issued, &operands);
            self.state.window.start(issued, &operands);
        } else {
            self.watch_anew();
        }
    }

    fn watch_anew(&mut self) {
        self.watched.clone_from(self.state.undrained.registers());
        self.state.window.add_registers(self.watched);
    }

    /// Inserted code is spaced even with the family off, as the family that wrote it relies on that.
    #[inline]
    fn space(&mut self, at: Offset, within: u32, (count, involves_inserted): (u8, bool)) {
        if count > 0 {
            let family = Family::WmmaCoexec;
            let is_due = involves_inserted || self.context.families.contains(family);
            self.insertions.push((Insertion { at, within, inst: asm::v_nop().inst, count, family }, is_due));
            self.state.window.pass(count);
        }
    }

    #[inline]
    fn drain(&mut self, at: Offset, within: u32, is_needed: bool) {
        if is_needed {
            let family = Family::WmmaDrain;
            let insertion = Insertion { at, within, inst: VA_VDST.wait().inst, count: 1, family };
            self.insertions.push((insertion, self.context.families.contains(family)));
            self.state.undrained.clear();
        }
    }
}
