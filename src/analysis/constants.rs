//! The bits of SGPRs, M0, EXEC and SCC that are the same on every path.

use super::graph::Exits;
use super::{Bits, BlockId, Facts};
use crate::address::Offset;
use crate::isa::field::sop;
use crate::isa::{Class, Format, Inst, Op, ScalarSet, Slot, Sreg, Value, op};

/// What is known of every scalar register. SCC is 0 or 1.
#[derive(Clone, PartialEq)]
pub(super) struct Registers([Bits; 128]);

impl Registers {
    pub const UNKNOWN: Self = Self([Bits::UNKNOWN; 128]);

    pub fn get(&self, register: Sreg) -> Bits {
        self.0[usize::from(register.0 & 127)]
    }

    fn set(&mut self, register: Sreg, value: Bits) {
        self.0[usize::from(register.0 & 127)] = value;
    }

    /// The two words of a source.
    #[inline(always)]
    fn read(&self, value: Value) -> [Bits; 2] {
        match value {
            Value::Scalar(register) => [self.get(register), self.get(register + 1)],
            Value::Constant(value) => [value, value >> 32].map(|word| Bits::known(word as u32)),
            Value::Null => [Bits::known(0); 2],
            _ => [Bits::UNKNOWN; 2],
        }
    }

    /// Runs `inst`, which writes the registers in `writes`.
    #[inline(always)]
    pub fn step(&mut self, inst: &Inst, writes: ScalarSet) {
        let (op, target, exec) = (inst.op(), Sreg(inst.get(sop::SDST) as u8), self.get(Sreg::EXEC_LO));
        let source = |field| self.read(inst.scalar_source(field))[0];
        let [a, high] = match op {
            op::S_MOV_B64 => {
                inst.operand(Slot::Src0).map_or([Bits::UNKNOWN; 2], |pair| self.read(pair.value))
            }
            _ => [source(sop::SSRC0), Bits::UNKNOWN],
        };
        let b = if matches!(inst.format(), Format::Sop2 | Format::Sopc) {
            source(sop::SSRC1)
        } else {
            Bits::UNKNOWN
        };
        let result = self.result(inst, self.get(target), a, b).filter(|_| target != Sreg::NULL);
        self.forget(writes);
        if let Some(result) = result {
            self.set(target, result);
        }
        match op {
            op::S_MOV_B64 if result.is_some() => self.set(target + 1, high),
            op::S_OR_SAVEEXEC_B32 => self.set(Sreg::EXEC_LO, exec | a),
            _ if let Some(holds) = compare(op, a, b) => self.set(Sreg::SCC, Bits::known(holds.into())),
            _ => {}
        }
    }

    #[inline(always)]
    fn forget(&mut self, registers: ScalarSet) {
        registers.iter().for_each(|register| self.set(register, Bits::UNKNOWN));
    }

    /// The low word of a scalar operation on `a` and `b`, whose destination held `old`, if it is one that is followed.
    #[inline(always)]
    fn result(&self, inst: &Inst, old: Bits, a: Bits, b: Bits) -> Option<Bits> {
        const LOW: u32 = 0xffff;
        let count = |bits: Bits| bits.masked(31);
        let bit = |value| count(a).map(|index| old.insert(1 << index, Bits::known(value)));
        Some(match inst.op() {
            op::S_MOV_B32 | op::S_MOV_B64 => a,
            op::S_MOVK_I32 => Bits::known(inst.simm16() as i16 as u32),
            op::S_AND_B32 => a & b,
            op::S_AND_NOT1_B32 => a & !b,
            op::S_OR_B32 => a | b,
            op::S_XOR_B32 => a & !b | !a & b,
            op::S_CSELECT_B32 => a.join(b),
            op::S_LSHL_B32 => a.shift_left(count(b)?),
            op::S_LSHR_B32 => a.shift_right(count(b)?),
            op::S_BITSET0_B32 => bit(0)?,
            op::S_BITSET1_B32 => bit(u32::MAX)?,
            op::S_PACK_LL_B32_B16 => b.shift_left(16).insert(LOW, a),
            op::S_PACK_LH_B32_B16 => b.insert(LOW, a),
            op::S_PACK_HH_B32_B16 => b.insert(LOW, a.shift_right(16)),
            op::S_ADD_CO_I32 | op::S_ADD_CO_U32 => a.arithmetic(b, u32::wrapping_add),
            op::S_SUB_CO_I32 | op::S_SUB_CO_U32 => a.arithmetic(b, u32::wrapping_sub),
            op::S_MUL_I32 => a.arithmetic(b, u32::wrapping_mul),
            op::S_ABS_I32 => Bits::known((a.value()? as i32).unsigned_abs()),
            op::S_OR_SAVEEXEC_B32 | op::S_AND_SAVEEXEC_B32 => self.get(Sreg::EXEC_LO),
            _ => return None,
        })
    }
}

#[inline(always)]
fn compare(op: Op, a: Bits, b: Bits) -> Option<bool> {
    let (a, b) = (a.value()?, b.value()?);
    Some(match op {
        op::S_CMP_EQ_I32 | op::S_CMP_EQ_U32 => a == b,
        op::S_CMP_LG_I32 | op::S_CMP_LG_U32 => a != b,
        op::S_CMP_GE_I32 => a as i32 >= b as i32,
        op::S_CMP_GT_I32 => a as i32 > b as i32,
        op::S_CMP_LE_I32 => a as i32 <= b as i32,
        op::S_CMP_LT_I32 => (a as i32) < b as i32,
        _ => return None,
    })
}

pub(super) struct Constants {
    at_block_starts: Vec<Option<Registers>>,
}

impl Constants {
    pub fn new(facts: &Facts) -> Self {
        let graph = facts.graph();
        let transfer = |id, registers: &mut Registers| {
            run(facts, id, graph[id].range.end, registers);
            if graph[id].leaves {
                *registers = Registers::UNKNOWN;
            }
            Exits::All
        };
        let join = |old: &mut Registers, new: &Registers| Bits::join_all(&mut old.0, &new.0);
        Self { at_block_starts: graph.forward(|_| Registers::UNKNOWN, transfer, join) }
    }

    pub fn get(&self, facts: &Facts, register: Sreg, at: Offset) -> Bits {
        let block = facts.graph().block_at(at);
        let mut registers = self.at_block_starts[block.index()].clone().unwrap_or(Registers::UNKNOWN);
        run(facts, block, at, &mut registers);
        registers.get(register)
    }
}

fn run(facts: &Facts, block: BlockId, until: Offset, registers: &mut Registers) {
    for used in facts.scalar_uses().of(block).iter().take_while(|used| used.at < until) {
        match used.inst.op().class() {
            _ if used.writes.is_empty() => {}
            Class::Salu => registers.step(&used.inst, used.writes),
            _ => registers.forget(used.writes),
        }
    }
}
