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
use crate::analysis::{BankSet, BlockId, Exits};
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

    fn in_use(&self) -> InUse {
        let mut in_use = self.undrained.registers().clone();
        self.window.add_registers(&mut in_use);
        in_use
    }
}

pub(super) fn resolve(context: &Context, plan: &mut Plan) {
    let has_wmma = context.function.marks.iter().any(|mark| mark.op.class() == Class::Wmma);
    if !has_wmma && !plan.adds_valu {
        return;
    }
    let graph = context.facts.graph();
    let mut by_block = vec![Vec::new(); graph.blocks.len()];
    graph.forward(
        |_| State::default(),
        |id, state| {
            let (insertions, watched) = (&mut by_block[id.index()], state.in_use());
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
    watched: InUse,
    /// Each with whether it is to be made, or only counted because its family is off.
    insertions: &'p mut Vec<(Insertion, bool)>,
}

impl Pass<'_, '_, '_> {
    fn block(&mut self, id: BlockId, edits: &Edits) {
        let (function, facts) = (self.context.function, &self.context.facts);
        let block = &facts.graph()[id];
        let mut edited = edits.within(block.range.clone());
        let mut marks = &function.marks[block.marks.start as usize..block.marks.end as usize];
        let (mut modes_at, mut at) = (facts.mode_cursor(block.range.start), block.range.start);
        loop {
            if self.state.is_idle() && !self.adds_valu {
                // Nothing can happen before the next WMMA.
                marks =
                    &marks[marks.iter().take_while(|m| m.at < at || m.op.class() != Class::Wmma).count()..];
                at = marks.first().map_or(block.range.end, |mark| mark.at);
                edited = &edited[edited.iter().take_while(|edit| edit.at < at).count()..];
            }
            if at >= block.range.end {
                return self.state.window.settle();
            }
            let (modes, next) = (modes_at(at), function.next(at));
            let (mut banks, may_be_expert) = (modes.banks, modes.may_be_expert());
            let (mut within, mut is_kept) = (0, true);
            if let Some((edit, later)) = edited.split_first().filter(|(edit, _)| edit.at == at) {
                for (within, inst) in edits.instructions(edit) {
                    if inst.op() == op::S_SET_VGPR_MSB {
                        banks = BankSet::only(Banks(inst.simm16() as u8));
                    }
                    self.issue(at, within, &Issued { inst, banks, may_be_expert, is_inserted: true });
                }
                (edited, within, is_kept) = (later, edit.size(), edit.replaced == 0);
            }
            if block.leaves && next == block.range.end {
                // The code that runs next knows nothing of what is in flight here.
                self.state.window.settle();
                self.space(at, within, self.state.window.remaining());
                self.drain(at, within, !self.state.undrained.is_empty());
            } else if is_kept {
                let inst = function.inst_inline(at);
                self.issue(
                    at,
                    within,
                    &Issued { inst, banks: modes.banks, may_be_expert, is_inserted: false },
                );
            }
            at = next;
        }
    }

    #[inline(always)]
    fn issue(&mut self, at: Offset, within: u32, issued: &Issued) {
        let class = issued.inst.op().class();
        match class {
            Class::Control if VA_VDST.are_drained_by(&issued.inst) => self.state.undrained.clear(),
            Class::Control | Class::Smem | Class::Tensor | Class::Salu => {}
            Class::Wmma => return self.check(at, within, issued, true),
            Class::Trans if self.adds_valu => return self.check(at, within, issued, true),
            _ if self.watched.conflicts_with(issued) => return self.check(at, within, issued, false),
            _ => {}
        }
        self.state.window.count(&issued.inst);
    }

    #[inline(never)]
    fn check(&mut self, at: Offset, within: u32, issued: &Issued, is_producer: bool) {
        let operands = Footprint::new(issued);
        self.state.window.settle();
        self.space(at, within, self.state.window.deficit(issued, &operands));
        self.drain(at, within, self.state.undrained.is_touched(issued, &operands));
        self.state.window.count(&issued.inst);
        if is_producer {
            self.state.window.start(issued, &operands);
            self.state.undrained.start(issued, &operands);
            self.watched.add(&operands);
        } else {
            self.watched = self.state.in_use();
        }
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
