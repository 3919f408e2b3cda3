//! Which instructions a scan reports.

use crate::isa::form::is_dual;
use crate::isa::index::{KEYS, KINDS, Page};
use crate::isa::row::each;
use crate::isa::{Inst, Op, op};

// An instruction is decoded if its word and its opcode share a flag. The three lowest stand for the source fields:
// the word has the flag if the field announces more words, and the opcode if it ignores the field.

/// Every word has this flag, and an opcode if the filter may select it.
pub(super) const SELECTED: u8 = 1 << 3;
/// Every opcode has this flag, and a word if it names the flat scratch base.
pub(super) const SCRATCH_BASE: u8 = 1 << 4;

/// Which instructions [`scan`](super::scan) reports. It is large: build it once, in a `static`.
pub struct Filter {
    ops: [bool; Op::COUNT],
    flags: [u8; KEYS],
}

impl Filter {
    /// Selects `ops`, and any instruction that [names the flat scratch base](Inst::names_flat_scratch_base).
    pub const fn new(ops: &[Op]) -> Self {
        let mut filter = Self { ops: [false; Op::COUNT], flags: [0; KEYS] };
        each!((_index, op) in ops => { filter.ops[op.index()] = true });
        each!((key, kind) in KINDS => {
            let may_select = match kind.op {
                // An unknown format is an error, and a prefix stands for its body.
                op::UNKNOWN | op::V_WMMA_LD_SCALE_PAIRED_B32 | op::V_WMMA_LD_SCALE16_PAIRED_B64 => true,
                _ if is_dual(kind.format) => filter.ops[op::V_DUAL.index()] || filter.ops[op::UNKNOWN.index()],
                op::V_ILLEGAL if filter.ops[op::UNKNOWN.index()] => true,
                op => filter.ops[op.index()],
            };
            filter.flags[key] = SCRATCH_BASE | kind.form.get().unused | if may_select { SELECTED } else { 0 };
        });
        filter
    }

    /// Whether `inst` is selected.
    #[inline]
    pub fn selects(&self, inst: &Inst) -> bool {
        self.ops[inst.op().index()] || inst.names_flat_scratch_base()
    }

    /// The flags of the opcode in a first word.
    #[inline(always)]
    pub(super) fn flags(&self, first: u32) -> u8 {
        self.flags[Page::of(first).key(first)]
    }
}
