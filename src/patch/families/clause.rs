//! `clause`: any other kind of instruction inside a clause traps, and patches insert such.
//!
//! Trigger: `s_clause`. It becomes `s_nop 0`; a clause only directs scheduling.

use super::Rule;
use crate::Family;
use crate::isa::{Class, asm, op};
use crate::patch::{Context, Plan};

pub const RULE: Rule = Rule {
    family: Family::Clause,
    ops: &[op::S_CLAUSE],
    applies: |_| true,
    rewrite: |site| {
        site.emit(asm::s_nop(0));
        Ok(())
    },
};

/// With the family off, a clause that holds an edit must still go.
pub(in crate::patch) fn dissolve_around_edits(context: &Context, plan: &mut Plan) {
    if context.families.contains(Family::Clause) || plan.edits.is_empty() {
        return;
    }
    let (function, mut unedited) = (context.function, Vec::new());
    for mark in function.marks.iter().filter(|mark| mark.op == op::S_CLAUSE) {
        let length = usize::from(mark.simm16 & 0x3f) + 1;
        let members = function.instructions(mark.at + 4..function.size());
        let end = members.filter(|(_, inst)| inst.op().class() != Class::Control).nth(length - 1);
        if plan.edits.within(mark.at + 4..end.map_or(function.size(), |(at, _)| at + 1)).is_empty() {
            continue;
        }
        plan.left.remove(Family::Clause);
        plan.patches.add(Family::Clause, 1);
        match plan.edits.at(mark.at) {
            Some(edit) => plan.edits.amend(mark.at, edit.size(), asm::s_nop(0).inst),
            None => unedited.push((mark.at, asm::s_nop(0).inst)),
        }
    }
    plan.edits.replace_all(unedited, Family::Clause);
}
