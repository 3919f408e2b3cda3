//! A rewrite, listed site by site.

use crate::address::Addr;
use crate::analysis::Program;
use crate::code_object::CodeObject;
use crate::isa::Inst;
use crate::layout::Layout;
use crate::patch::Plan;
use crate::{Error, Families, Options, Text};

/// One instruction of the input, and what runs in its place.
#[derive(Debug, Clone)]
pub struct Change<'a> {
    /// The kernel or function that it lies in.
    pub function: Text<'a>,
    /// Its address in the input.
    pub address: Addr,
    /// Where branches to it lead in the output. In a pinned function that is a branch to `after`.
    pub new_address: Addr,
    /// The families that had a part in it.
    pub families: Families,
    /// The instruction.
    pub before: Vec<Inst>,
    /// Its replacement, with the instruction itself if that was kept.
    pub after: Vec<Inst>,
}

/// Every site that [`rewrite`](crate::rewrite) changes, in the input's order.
pub fn changes<'a>(input: &'a [u8], options: &Options) -> Result<Vec<Change<'a>>, Error> {
    let mut changes = Vec::new();
    crate::rewrite_then(input, options, |program, plans, layout, output| {
        changes = list(program, plans, layout, &CodeObject::parse(output)?);
        Ok(())
    })?;
    Ok(changes)
}

fn list<'a>(program: &Program<'a>, plans: &[Plan], layout: &Layout, output: &CodeObject) -> Vec<Change<'a>> {
    let mut changes = Vec::new();
    for (index, (function, plan)) in program.functions.iter().zip(plans).enumerate() {
        for edit in plan.edits.iter() {
            let address = function.start + edit.at;
            // The layout may have re-aimed a kept instruction, so it is read from the output.
            let kept =
                (edit.replaced == 0).then(|| output.code_at(layout.position(index, edit.at))).flatten();
            let inserted = plan.edits.instructions(edit).map(|(_, inst)| inst);
            changes.push(Change {
                function: program.object.name_at(address),
                address,
                new_address: layout.code.map.moves[index].map(address),
                families: edit.families,
                before: vec![function.inst(edit.at)],
                after: inserted.chain(kept.and_then(|code| Inst::decode(code).ok())).collect(),
            });
        }
    }
    changes
}
