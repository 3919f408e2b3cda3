//! The one pass over a function's final code that spaces dependent instructions.
//!
//! It follows branches and loop edges, covers the input's own spacing as well as the seams of
//! inserted sequences, and adds only what is missing.

use super::edits::Insertion;
use super::families::wmma_coexec::Window;
use super::families::wmma_drain::Undrained;
use super::waits::VA_VDST;
use super::{Context, Edits, Plan};
use crate::Family;
use crate::address::Offset;
use crate::analysis::{BankSet, BlockId, Exits};
use crate::isa::{Banks, Class, Inst, asm, op};

/// An instruction of the final code.
pub(super) struct Issued {
    pub inst: Inst,
    pub banks: BankSet,
    pub may_be_expert: bool,
    pub is_inserted: bool,
}

#[derive(Clone, Default)]
struct State {
    window: Window,
    undrained: Undrained,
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
            let insertions = &mut by_block[id.index()];
            insertions.clear();
            Pass { context, adds_valu: plan.adds_valu, state, insertions }.block(id, &plan.edits);
            Exits::All
        },
        |old, new| old.window.join(&new.window) | old.undrained.join(&new.undrained),
    );

    let (mut insertions, mut left) = (Vec::new(), Vec::new());
    for (insertion, is_due) in by_block.into_iter().flatten() {
        if is_due { &mut insertions } else { &mut left }.push(insertion);
    }
    insertions.iter().for_each(|insertion| plan.patches.add(insertion.family, 1));
    left.iter().for_each(|insertion| plan.left.add(insertion.family, 1));
    plan.edits.insert(&insertions);
}

struct Pass<'p, 'c, 'a> {
    context: &'p Context<'c, 'a>,
    adds_valu: bool,
    state: &'p mut State,
    /// Each with whether it is to be made, or only counted because its family is off.
    insertions: &'p mut Vec<(Insertion, bool)>,
}

impl Pass<'_, '_, '_> {
    fn block(&mut self, id: BlockId, edits: &Edits) {
        let block = &self.context.facts.graph()[id];
        let mut pending = edits.within(block.range.clone()).iter().peekable();
        for (at, inst, modes) in self.context.facts.walk(block.range.clone()) {
            let may_be_expert = modes.may_be_expert();
            let edit = pending.next_if(|edit| edit.at == at);
            if let Some(edit) = edit {
                let mut banks = modes.banks;
                for (within, inst) in edits.instructions(edit) {
                    if inst.op() == op::S_SET_VGPR_MSB {
                        banks = BankSet::only(Banks(inst.simm16() as u8));
                    }
                    self.issue(at, within, &Issued { inst, banks, may_be_expert, is_inserted: true });
                }
                if edit.replaced != 0 {
                    continue;
                }
            }
            let within = edit.map_or(0, |edit| edit.size());
            if block.leaves && at + inst.size() == block.range.end {
                // The code that runs next knows nothing of what is in flight here.
                self.space(at, within, self.state.window.remaining());
                self.drain(at, within, !self.state.undrained.is_empty());
            }
            self.issue(at, within, &Issued { inst, banks: modes.banks, may_be_expert, is_inserted: false });
        }
    }

    #[inline]
    fn issue(&mut self, at: Offset, within: u32, issued: &Issued) {
        let class = issued.inst.op().class();
        let starts_hazard = class == Class::Wmma || class == Class::Trans && self.adds_valu;
        if !starts_hazard && self.state.window.is_empty() && self.state.undrained.is_empty() {
            return;
        }
        match class {
            Class::Control if VA_VDST.are_drained_by(&issued.inst) => self.state.undrained.clear(),
            Class::Control | Class::Smem | Class::Tensor => {}
            Class::Salu => self.state.window.note_exec_write(&issued.inst),
            _ => {
                let operands = super::footprint::Footprint::new(issued);
                self.space(at, within, self.state.window.deficit(issued, &operands));
                self.drain(at, within, self.state.undrained.is_touched(issued, &operands));
                self.state.window.issue(issued, &operands, starts_hazard);
                self.state.undrained.issue(issued, &operands);
            }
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
