//! One file per family, and the table of their rules.

mod add_pc;
mod barrier_isfirst;
mod barrier_state;
pub(super) mod clause;
mod cluster_load;
mod cvt_e5m3;
mod cvt_scale_block16;
mod ds_2addr;
mod ds_addtid;
mod ds_drain;
pub(super) mod entry_prologue;
mod flat_scratch_base;
mod matrix;
mod monitor_sleep;
mod product;
mod sethalt;
mod setreg_mode;
mod tensor_multicast;
mod vop3px2_src2;
mod vop3px_wrap;
pub(super) mod wmma_coexec;
pub(super) mod wmma_drain;
mod wmma_k128_f16;
mod wmma_k128_f32;
mod wmma_m32_f4;
mod wmma_scale16;

pub(super) use matrix::clear_reuse_bits;
pub use sethalt::halt_warning;

use super::site::{Reason, Site};
use crate::Family;
use crate::isa::{Class, Op};

/// How a family finds and rewrites single instructions.
pub(super) struct Rule {
    pub family: Family,
    /// The operations that can be its trigger.
    pub ops: &'static [Op],
    /// Whether an instruction with one of those is.
    pub applies: fn(&Site) -> bool,
    pub rewrite: fn(&mut Site) -> Result<(), Reason>,
}

/// Where several apply to one instruction, the first that is enabled does all that is needed.
const RULES: &[Rule] = &[
    flat_scratch_base::RULE,
    clause::RULE,
    cluster_load::RULE,
    ds_2addr::RULE,
    ds_addtid::RULE,
    tensor_multicast::RULE,
    add_pc::RULE,
    setreg_mode::RULE,
    barrier_isfirst::RULE,
    barrier_state::RULE,
    monitor_sleep::RULE,
    sethalt::RULE,
    wmma_k128_f32::RULE,
    wmma_k128_f16::RULE,
    wmma_m32_f4::RULE,
    wmma_scale16::RULE,
    vop3px_wrap::RULE,
    vop3px2_src2::RULE,
    cvt_e5m3::RULE,
    cvt_scale_block16::RULE,
];

/// The operations that the scan must mark for the rules.
pub const SITE_OPS: [&[Op]; RULES.len()] = {
    let mut lists = [&[] as &[Op]; RULES.len()];
    let mut index = 0;
    while index < RULES.len() {
        lists[index] = RULES[index].ops;
        index += 1;
    }
    lists
};

/// For each operation, a bit per rule. The first rule, which goes by operands, gets the unclaimed ones.
static RULES_BY_OP: [u32; Op::COUNT] = {
    let mut table = [0; Op::COUNT];
    let mut rule = 0;
    while rule < RULES.len() {
        let mut ops = RULES[rule].ops;
        while let [op, rest @ ..] = ops {
            table[op.index()] |= 1 << rule;
            ops = rest;
        }
        rule += 1;
    }
    let mut index = 0;
    while index < Op::COUNT {
        if table[index] == 0 && !matches!(Op::from_index(index).class(), Class::Control | Class::Wmma) {
            table[index] = 1;
        }
        index += 1;
    }
    table
};

impl Rule {
    #[inline]
    pub fn for_op(op: Op) -> impl Iterator<Item = &'static Rule> {
        let mut rules = RULES_BY_OP[op.index()];
        std::iter::from_fn(move || {
            let rule = RULES.get(rules.trailing_zeros() as usize)?;
            rules &= rules - 1;
            Some(rule)
        })
    }
}
