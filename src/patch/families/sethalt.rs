//! `sethalt`: on A0 a halt just before a scaled WMMA can part it from its scales.
//!
//! Trigger: `s_sethalt`. It becomes `s_nop 0`, which lets a wave run past a deliberate stop, so the
//! family is off by default and a warning takes its place.

use super::{Rule, matrix};
use crate::analysis::Program;
use crate::isa::{asm, op};
use crate::{Family, Warning};

pub const RULE: Rule = Rule {
    family: Family::Sethalt,
    ops: &[op::S_SETHALT],
    applies: |_| true,
    rewrite: |site| {
        site.emit(asm::s_nop(0));
        Ok(())
    },
};

/// The warning for an object that keeps its `count` halts, if it has or gains a scaled WMMA.
pub fn halt_warning(program: &Program, count: u32) -> Option<Warning> {
    let marks = || {
        program.functions.iter().flat_map(|f| f.marks.iter().map(move |mark| (f.start + mark.at, mark.op)))
    };
    let message = "on A0 `s_sethalt` can part a scaled WMMA from its scales; enable `sethalt` to remove it";
    (count > 0 && marks().any(|(_, op)| matrix::is_scaled_on_a0(op))).then(|| Warning {
        message: message.into(),
        address: marks().find(|(_, op)| *op == op::S_SETHALT).map(|(address, _)| address),
        count,
    })
}
