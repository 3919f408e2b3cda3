//! `barrier-isfirst`: on A0 a race can leave garbage in SCC after `s_barrier_signal_isfirst` on the
//! cluster barrier. Other barriers are sound, and compilers rely on their result.
//!
//! Trigger: that instruction with id -3. If nothing reads the result it becomes a plain signal.

use super::Rule;
use crate::Family;
use crate::isa::{Slot, Sreg, Value, op};
use crate::patch::site::{Reason, Site};

const CLUSTER_BARRIER: i16 = -3;

pub const RULE: Rule = Rule {
    family: Family::BarrierIsfirst,
    ops: &[op::S_BARRIER_SIGNAL_ISFIRST],
    applies: |site| {
        site.inst
            .operand(Slot::Src0)
            .is_some_and(|id| matches!(id.value, Value::Constant(id) if id as i16 == CLUSTER_BARRIER))
    },
    rewrite,
};

fn rewrite(site: &mut Site) -> Result<(), Reason> {
    // The result arrives when the barrier completes, so it may be read after any wait for it.
    let (function, facts) = (site.function(), site.facts());
    let instructions = function.instructions(Default::default()..function.size());
    let waits = instructions
        .filter(|(_, inst)| inst.op() == op::S_BARRIER_WAIT && inst.simm16() as i16 == CLUSTER_BARRIER);
    let mut places = [site.at].into_iter().chain(waits.map(|(at, _)| at));
    if places.any(|at| facts.live_scalars_after(at).registers.contains(Sreg::SCC)) {
        return Err("its result in SCC may be read, and A0 cannot produce it");
    }
    site.emit_like_original(site.inst.with_op(op::S_BARRIER_SIGNAL));
    Ok(())
}
