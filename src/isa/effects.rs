//! The scalar state that an instruction reads and writes.

use super::field::hwreg;
use super::row::implicit;
use super::{Inst, ScalarSet, Sreg, Value, op, source};

/// Scalar registers and SCC, named or implied. A write that is partial or conditional is in both sets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ScalarEffects {
    /// What the outcome may depend on.
    pub reads: ScalarSet,
    /// What may change.
    pub writes: ScalarSet,
}

/// The hardware registers that show EXECZ and VCCZ, and SCC.
const STATUS: u32 = 2;
const STATE_PRIV: u32 = 4;

/// Each set of [`implicit`] registers as a `ScalarSet`.
static IMPLIED: [ScalarSet; 2 * implicit::ANY as usize] = {
    let mut sets = [ScalarSet::ALL; 2 * implicit::ANY as usize];
    let mut flags = 0;
    while flags < implicit::ANY {
        // The four lowest flags are in the order of the four highest registers.
        let vcc = ScalarSet::range(Sreg::VCC_LO, (flags & implicit::VCC != 0) as u8);
        sets[flags as usize] = ScalarSet(vcc.0 | ((flags % implicit::VCC) as u128) << Sreg::SCC.0);
        flags += 1;
    }
    sets
};

impl Inst {
    /// What it reads and writes of the scalar state, in wave32.
    ///
    /// Unknown opcodes and `s_movrel*` read everything, and write everything unless their result is named.
    #[inline]
    pub fn scalar_effects(&self) -> ScalarEffects {
        let form = self.form.get();
        let (mut reads, mut writes) = (IMPLIED[usize::from(form.reads)], IMPLIED[usize::from(form.writes)]);
        for operand in self.operands() {
            let set = match operand.value {
                Value::Scalar(first) => ScalarSet::range(first, operand.dwords) - ScalarSet::SCC,
                Value::Special(source::SCC) => ScalarSet::SCC,
                _ => continue,
            };
            if operand.access.reads() {
                reads |= set;
            }
            if operand.access.writes() {
                writes |= set;
            }
        }
        if self.op() == op::S_GETREG_B32 {
            reads |= IMPLIED[usize::from(match self.get(hwreg::ID) {
                STATUS => implicit::EXEC | implicit::VCC,
                STATE_PRIV => implicit::SCC,
                _ => 0,
            })];
        }
        ScalarEffects { reads, writes }
    }
}
