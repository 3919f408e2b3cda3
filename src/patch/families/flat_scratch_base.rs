//! `flat-scratch-base`: on A0 the SALU gets the 64-bit base only through its low selector, and the
//! VALU not at all.
//!
//! Trigger: either selector as a 64-bit source. The SALU is given the low one; the VALU reads a copy
//! in an SGPR pair.

use super::Rule;
use crate::Family;
use crate::isa::{Arg, Class, Inst, Operand, Value, asm};
use crate::patch::site::{Reason, Site};
use crate::patch::waits::{SA_SDST, VA_SDST};

const LOW: u8 = 230;
const HIGH: u8 = 231;

/// It lists no operation: the scan marks every instruction that names a selector.
pub const RULE: Rule = Rule {
    family: Family::FlatScratchBase,
    ops: &[],
    applies: |site| affected(&site.inst).next().is_some(),
    rewrite,
};

fn affected(inst: &Inst) -> impl Iterator<Item = Operand> {
    let is_scalar = inst.op().class() == Class::Salu;
    inst.operands().filter(move |operand| {
        operand.dwords >= 2
            && (operand.value == Value::Special(HIGH) || operand.value == Value::Special(LOW) && !is_scalar)
    })
}

fn rewrite(site: &mut Site) -> Result<(), Reason> {
    let inst = site.inst;
    let source = match inst.op().class() {
        Class::Salu => LOW,
        Class::Valu | Class::Trans => {
            let pair = site.scratch_sgprs(2)?;
            // A recent write to s102 or s103 could be read in the selector's place.
            site.emit((SA_SDST | VA_SDST).wait());
            site.emit(asm::s_mov_b64(pair, Arg::Special(LOW)));
            pair.0
        }
        _ => return Err("only ALU instructions can be given a copy of the flat scratch base"),
    };
    site.emit_like_original(
        affected(&inst).fold(inst, |inst, operand| inst.with(operand.field, source.into())),
    );
    Ok(())
}
