//! The instructions that analysis must see: those that steer control or change modes.

use crate::isa::{Class, Filter, Op, op};

/// How an instruction passes control on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Control {
    /// To a place that the instruction encodes.
    Branch,
    /// To such a place, or to the next instruction.
    Conditional,
    /// To such a place, and later back.
    Call,
    /// To an address in registers.
    Jump,
    /// To an address in registers, and later back.
    IndirectCall,
    /// Nowhere.
    End,
}

impl Control {
    #[inline(always)]
    pub fn of(op: Op) -> Option<Self> {
        static BY_OP: [Option<Control>; Op::COUNT] = {
            let (mut table, mut index) = ([None; _], 0);
            while index < Op::COUNT {
                table[index] = Control::by_name(Op::from_index(index));
                index += 1;
            }
            table
        };
        BY_OP[op.index()]
    }

    const fn by_name(op: Op) -> Option<Self> {
        Some(match op {
            op::S_BRANCH | op::S_ADD_PC_I64 => Self::Branch,
            op::S_CBRANCH_SCC0
            | op::S_CBRANCH_SCC1
            | op::S_CBRANCH_VCCZ
            | op::S_CBRANCH_VCCNZ
            | op::S_CBRANCH_EXECZ
            | op::S_CBRANCH_EXECNZ => Self::Conditional,
            op::S_CALL_I64 => Self::Call,
            op::S_SET_PC_I64 | op::S_RFE_I64 => Self::Jump,
            op::S_SWAP_PC_I64 => Self::IndirectCall,
            op::S_ENDPGM | op::S_ENDPGM_SAVED | op::S_CODE_END => Self::End,
            _ => return None,
        })
    }

    /// Whether the next instruction may run afterwards.
    pub fn continues(self) -> bool {
        matches!(self, Self::Conditional | Self::Call | Self::IndirectCall)
    }
}

const FOR_ANALYSIS: &[Op] = &[
    op::S_BRANCH,
    op::S_ADD_PC_I64,
    op::S_CBRANCH_SCC0,
    op::S_CBRANCH_SCC1,
    op::S_CBRANCH_VCCZ,
    op::S_CBRANCH_VCCNZ,
    op::S_CBRANCH_EXECZ,
    op::S_CBRANCH_EXECNZ,
    op::S_CALL_I64,
    op::S_SET_PC_I64,
    op::S_RFE_I64,
    op::S_SWAP_PC_I64,
    op::S_ENDPGM,
    op::S_ENDPGM_SAVED,
    op::S_CODE_END,
    op::S_GET_PC_I64,
    op::S_PREFETCH_INST,
    op::S_PREFETCH_INST_PC_REL,
    op::S_PREFETCH_DATA_PC_REL,
    op::S_SET_VGPR_MSB,
    op::S_SETREG_B32,
    op::S_SETREG_IMM32_B32,
    op::S_DENORM_MODE,
    op::S_CLAUSE,
];

/// The scan filter that marks `lists` of operations, all matrix instructions, and what analysis needs.
pub const fn marking(lists: &[&[Op]]) -> Filter {
    // Every operation that is not selected is stood in for by one that always is.
    let mut selected = [op::S_ENDPGM; Op::COUNT];
    let mut index = 0;
    while index < Op::COUNT {
        if matches!(Op::from_index(index).class(), Class::Wmma) {
            selected[index] = Op::from_index(index);
        }
        index += 1;
    }
    let (mut ops, mut lists) = (FOR_ANALYSIS, lists);
    loop {
        (ops, lists) = match (ops, lists) {
            ([op, rest @ ..], _) => {
                selected[op.index()] = *op;
                (rest, lists)
            }
            ([], [next, rest @ ..]) => (*next, rest),
            ([], []) => return Filter::new(&selected),
        };
    }
}
