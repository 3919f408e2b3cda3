//! `entry-prologue`: on both steppings a wave's first memory instruction must be outside a clause,
//! and its first VALU instruction a harmless one.
//!
//! Trigger: a kernel that does not start with one of the prologues that compilers emit. A `v_nop`
//! and a prefetch go first, with an address pair that the launch leaves uninitialised.

use crate::address::Addr;
use crate::analysis::{EntryKind, Program};
use crate::isa::{Class, Inst, ScalarSet, Sreg, Value, Vgpr, asm, field, op};
use crate::patch::edits::Insertion;
use crate::patch::{Context, Plan};
use crate::{Error, Family};

const ADDRESS: Sreg = Sreg(64);
const SCOPE_SE: u32 = 1;
const FAMILY: Family = Family::EntryPrologue;
/// A prologue may come after the kernel's mode settings.
const SEARCHED: usize = 12;

pub(in crate::patch) fn add(context: &Context, plan: &mut Plan) -> Result<(), Error> {
    let function = context.function;
    let mut insertions = Vec::new();
    for entry in function.entries.iter().filter(|entry| entry.kind != EntryKind::Callable) {
        let existing = prologue_access(context.program, function.start + entry.at);
        if existing.is_some_and(|access| access.op() == op::GLOBAL_PREFETCH_B8 && lacks_base(&access)) {
            plan.warnings
                .push(("a kernel starts with a prefetch from a wild address, which can fault", entry.at));
        }
        if existing.is_some()
            || !context.families.contains(FAMILY)
            || insertions.last().is_some_and(|last: &Insertion| last.at == entry.at)
        {
            continue;
        }
        let graph = context.facts.graph();
        let block = graph.block_at(entry.at);
        let is_reentered =
            graph.blocks.iter().any(|other| other.reachable && other.successors().any(|next| next == block));
        if is_reentered
            && context.facts.live_scalars(entry.at).registers.intersects(ScalarSet::range(ADDRESS, 2))
        {
            return Err(context.refusal(
                entry.at,
                Some(FAMILY),
                "code branches to the entry while s[64:65] is in use",
            ));
        }
        let prologue = [
            asm::s_mov_b64(ADDRESS, 0),
            asm::v_nop(),
            asm::global_prefetch_b8(Vgpr(0), ADDRESS).with(field::global::SCOPE, SCOPE_SE),
            // The kernel may overwrite the prefetch's operands at once.
            asm::s_wait_xcnt(0),
        ];
        insertions.extend(prologue.map(|encoded| Insertion {
            at: entry.at,
            within: 0,
            inst: encoded.inst,
            count: 1,
            family: FAMILY,
        }));
        plan.patches.add(FAMILY, 1);
        plan.scratch.demand.sgprs = plan.scratch.demand.sgprs.max(u16::from(ADDRESS.0) + 2);
    }
    if !insertions.is_empty() {
        plan.edits.insert(&insertions);
    }
    Ok(())
}

/// The memory instruction of the prologue at `entry`, if there is one.
fn prologue_access(program: &Program, entry: Addr) -> Option<Inst> {
    let (mut access, mut has_nop, mut next) = (None, false, entry);
    for _ in 0..SEARCHED {
        let inst = Inst::decode(program.object.code_at(next)?).ok()?;
        next = next.offset(inst.size().into());
        match inst.op() {
            // A pinned kernel has its prologue in a trampoline.
            op::S_BRANCH => next = next.offset(4 * i64::from(inst.simm16() as i16)),
            op::GLOBAL_WB | op::GLOBAL_PREFETCH_B8 => access = access.or(Some(inst)),
            op::V_NOP => has_nop = true,
            op if op.class() == Class::Salu => {}
            _ => return None,
        }
        if has_nop && access.is_some() {
            return access;
        }
    }
    None
}

fn lacks_base(prefetch: &Inst) -> bool {
    !prefetch.operands().any(|operand| matches!(operand.value, Value::Scalar(_)))
}
