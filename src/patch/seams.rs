//! Removes what is wasted where a sequence that switches VGPR banks meets the code around it.
//!
//! If banks are switched twice before anything uses them, one switch does the work of both. No VALU
//! instruction is removed, so the distances of the hazard pass stay as they are.

use smallvec::SmallVec;

use super::{Context, Edits, Plan};
use crate::Families;
use crate::address::Offset;
use crate::analysis::{Control, Function};
use crate::isa::{Banks, Class, Inst, asm, op};
use crate::order::SharedSort;

/// An `s_set_vgpr_msb`.
#[derive(Clone, Copy)]
pub(super) struct Switch {
    /// The trap handler takes the previous banks from the high byte.
    pub from: Banks,
    pub to: Banks,
}

impl Switch {
    fn of(inst: &Inst) -> Option<Self> {
        let [from, to] = inst.simm16().to_be_bytes().map(Banks);
        (inst.op() == op::S_SET_VGPR_MSB).then_some(Self { from, to })
    }

    #[inline]
    pub fn inst(self) -> Inst {
        asm::s_set_vgpr_msb(u16::from_be_bytes([self.from.0, self.to.0])).inst
    }
}

/// An edit, or a switch of the input. That is never the one to go, so no edit ends up empty.
struct Piece {
    at: Offset,
    code: SmallVec<[Inst; 4]>,
    is_edit: bool,
    is_changed: bool,
    /// For a switch of the input, those of the edit that changes it.
    families: Families,
    /// Whether XCNT is known to be zero at its last switch.
    is_idle: bool,
}

pub(super) fn join(context: &Context, plan: &mut Plan) {
    if !plan.switches_banks || context.may_be_pinned() {
        return;
    }
    let (function, edits) = (context.function, &mut plan.edits);
    let switches: Vec<_> = function.marks.iter().filter(|mark| mark.op == op::S_SET_VGPR_MSB).collect();
    // Of the input's switches, only the nearest on either side of an edit can meet it.
    let nearest = |at| {
        let next = switches.partition_point(|mark| mark.at < at);
        let after = switches[next..].iter().find(|mark| mark.at > at);
        switches[..next].last().into_iter().chain(after).map(|mark| mark.at)
    };
    let mut places: Vec<_> = edits.iter().flat_map(|edit| nearest(edit.at).chain([edit.at])).collect();
    places.sort_by_number(|at| at.0.into());
    places.dedup();

    let mut pieces: Vec<_> = places.into_iter().map(|at| Piece::new(function, edits, at)).collect();
    for index in 1..pieces.len() {
        let [.., first, second] = &mut pieces[..=index] else { continue };
        if (first.is_edit || second.is_edit)
            && let Some(earlier) = first.code.last().and_then(Switch::of)
            && adjoin(function, first.at, second.at)
        {
            first.join(earlier, second);
        }
    }
    let changed = pieces.into_iter().filter(|piece| piece.is_changed);
    let (old, new): (Vec<_>, Vec<_>) = changed.partition(|piece| piece.is_edit);
    old.into_iter().for_each(|piece| edits.set_code(piece.at, &piece.code));
    for piece in new {
        let start = edits.position();
        piece.code.into_iter().for_each(|inst| edits.push(inst));
        edits.finish(start, piece.at, function.next(piece.at) - piece.at, piece.families);
    }
    edits.sort();
}

impl Piece {
    fn new(function: &Function, edits: &Edits, at: Offset) -> Self {
        let (code, families, is_edit) = match edits.at(at) {
            Some(edit) => (edits.instructions(edit).map(|(_, inst)| inst).collect(), edit.families, true),
            None => (SmallVec::from_slice(&[function.inst(at)]), Families::NONE, false),
        };
        // A sequence waits before its first switch.
        let is_idle = is_edit && !code.iter().any(may_be_replayed);
        Self { at, code, is_edit, is_changed: false, families, is_idle }
    }

    /// This piece ends with the switch `earlier`, and only scalar work lies between it and `next`.
    fn join(&mut self, earlier: Switch, next: &mut Self) {
        let first_user = next.code.iter().position(|inst| !is_scalar_work(inst));
        if let Some((index, later)) =
            first_user.and_then(|index| Some((index, Switch::of(&next.code[index])?)))
        {
            let both = Switch { from: earlier.from, to: later.to };
            self.code.pop();
            next.code.remove(index);
            (self.is_changed, next.is_changed) = (true, true);
            if !self.is_edit {
                // The input's own waits need not cover these banks.
                self.code.extend((!self.is_idle).then(|| asm::s_wait_xcnt(0).inst));
                self.code.push(both.inst());
                (self.is_idle, self.families) = (true, next.families);
            } else if !next.is_edit {
                next.code.push(both.inst());
                next.families = self.families;
            } else if both.from != both.to {
                next.code.insert(index, both.inst());
            }
        }
        if self.is_idle && !next.code.iter().any(may_be_replayed) {
            next.code.retain(|inst| inst.op() != op::S_WAIT_XCNT);
            (next.is_idle, next.is_changed) = (true, true);
        }
    }
}

/// Whether the instruction at `to` is reached only from that at `from`, and through scalar work alone.
fn adjoin(function: &Function, from: Offset, to: Offset) -> bool {
    function
        .leading_to(to)
        .find(|(at, inst)| *at == from || !is_scalar_work(inst))
        .is_some_and(|(at, _)| at == from)
}

fn may_be_replayed(inst: &Inst) -> bool {
    matches!(inst.op().class(), Class::Smem | Class::Vmem | Class::Tensor)
}

/// Whether `inst` only waits or computes scalars: it neither sees the banks nor accesses memory.
fn is_scalar_work(inst: &Inst) -> bool {
    match inst.op() {
        op::V_NOP | op::S_NOP | op::S_DELAY_ALU | op::S_DENORM_MODE => true,
        op::S_GETREG_B32 | op::S_SETREG_B32 | op::S_SETREG_IMM32_B32 | op::S_GET_PC_I64 => false,
        op if op.class() == Class::Salu => {
            Control::of(op).is_none() && !inst.scalar_effects().writes.is_empty()
        }
        op => op.name().starts_with("s_wait_"),
    }
}
