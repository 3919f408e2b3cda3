//! What the rewritten code may have for one instruction of the original.

use super::{Walk, Walker};
use crate::address::{Addr, Offset};
use crate::analysis::{Control, EntryKind};
use crate::code_object::ENTRY_ALIGNMENT;
use crate::isa::field::{smem, sop};
use crate::isa::{self, Class, Inst, Sreg, op, padding};
use crate::verify::carried::{PathBanks, switch};
use crate::verify::reader::{Cursor, Problem, drains_lds, is_delay, is_scalar_work, target};
use crate::verify::sequence::{Accepted, Sequence};
use crate::verify::triggers::{is_variant, mask_register, trigger};
use crate::verify::{Pair, lds};
use crate::{Families, Family};

/// Whether `new` is what the rewritten code may have for `old`, although it would be stepped over otherwise.
#[inline]
pub(super) fn stands_for(old: &Inst, new: &Inst) -> bool {
    match old.op() {
        op::S_BRANCH | op::S_ADD_PC_I64 => new.op() == op::S_BRANCH,
        op if may_become_nop(op) => new.op() == op::S_NOP,
        _ => old == new,
    }
}

fn may_become_nop(op: isa::Op) -> bool {
    matches!(op, op::S_CLAUSE | op::S_SETHALT | op::S_PREFETCH_INST_PC_REL | op::S_PREFETCH_DATA_PC_REL)
}

impl Walk<'_, '_> {
    /// Finds what stands for the instruction at `at`, and returns where the path goes on.
    pub(super) fn instruction(&mut self, at: Offset, cursor: &mut Cursor) -> Result<Option<Offset>, Problem> {
        let old = self.function.inst(at);
        if let Some(entry) = self.entry_behind_padding(at) {
            return Ok(Some(entry));
        }
        let mut first_problem = None;
        loop {
            let new = self.reader.skip(cursor, at, |new| stands_for(&old, new))?;
            if self.shared_switch(at, &old, &new, cursor) {
                return Ok(Some(at + old.size()));
            }
            let obstacle = self.obstacle(at, &old);
            if obstacle.is_none() && self.is_counterpart(&old, &new) {
                return self.counterpart(at, &old, &new, cursor);
            }
            if has_sequence(&old) {
                match self.inserted(at, Some(old), cursor) {
                    Ok(has_lds_in_flight) => {
                        if has_lds_in_flight && lds::is_two_address(old.op()) {
                            self.check_drain(at, *cursor)?;
                        }
                        return Ok(Some(at + old.size()));
                    }
                    Err(problem) if self.is_in_step() && self.left(at, &old, *cursor).is_some() => {
                        return Err(first_problem.unwrap_or(problem));
                    }
                    Err(problem) => drop(first_problem.get_or_insert(problem)),
                }
            }
            let (from, was_settled) = (cursor.at, self.carried.is_settled());
            let lack =
                || obstacle.map_or_else(|| missing(&old, &new, from), |text| Problem { at: from, text });
            if let Err(problem) = self.inserted(at, None, cursor) {
                return Err(first_problem.unwrap_or_else(|| match self.unfinished {
                    None if was_settled || switch(&new).is_none() => lack(),
                    _ => problem,
                }));
            }
            if self.unfinished.is_none() {
                first_problem.get_or_insert_with(lack);
            }
        }
    }

    /// Steps over `new` if it is the original's bank switch `old`, shared with inserted code. It then
    /// starts from other banks, or leads to others.
    #[inline]
    fn shared_switch(&mut self, at: Offset, old: &Inst, new: &Inst, cursor: &mut Cursor) -> bool {
        let (Some([named, original]), Some([from, actual])) = (switch(old), switch(new)) else {
            return false;
        };
        let is_in_place = self.carried.other_banks().is_none();
        if is_in_place && old == new || !cursor.replays_done {
            return false;
        }
        let before = self.carried.banks.map(|banks| banks.actual).or(self.facts.modes(at).banks.known());
        let names_previous = Some(from) == before || is_in_place && from == named;
        let may_be_lost = self.facts.modes(at + 1).banks.known().is_none();
        let is_last = self.function.next(at) == self.function.size();
        if !names_previous || may_be_lost || is_last && (actual != original || !self.carried.masks.is_empty())
        {
            return false;
        }
        self.copied(at, at + old.size(), cursor.at);
        cursor.pass(new);
        self.carried.banks =
            (actual != original || self.unfinished.is_some()).then_some(PathBanks { original, actual });
        true
    }

    /// Why the original's instruction `old` at `at` cannot run yet.
    #[inline]
    fn obstacle(&self, at: Offset, old: &Inst) -> Option<String> {
        if self.carried.is_settled() {
            return None;
        }
        let is_last = self.function.next(at) == self.function.size();
        self.carried
            .obstacle(old)
            .or_else(|| is_last.then(|| "the function ends before all is put back".into()))
    }

    /// The kernel entry that the filler at `at` only serves to align. The first trap is no filler.
    fn entry_behind_padding(&self, at: Offset) -> Option<Offset> {
        let (function, word) = (self.function, self.function.word(at));
        let repeats = || function.previous(at).is_some_and(|before| function.word(before) == word);
        if word != padding::NOP && !(matches!(word, padding::ZERO | padding::CODE_END) && repeats()) {
            return None;
        }
        let entry = function.entries.get(function.entries.partition_point(|entry| entry.at <= at))?;
        let is_near = u64::from(entry.at - at) <= ENTRY_ALIGNMENT && entry.at <= function.size();
        (entry.kind != EntryKind::Callable && is_near && function.is_padding(at..entry.at))
            .then_some(entry.at)
    }

    fn is_counterpart(&self, old: &Inst, new: &Inst) -> bool {
        old == new
            || stands_for(old, new)
            || match (old.op(), Control::of(old.op())) {
                (op::S_ADD_PC_I64, _) => new.op() == old.op() && target(old, Addr(0)).is_some(),
                (_, Some(Control::Conditional | Control::Call)) => {
                    old.with(sop::SIMM16, new.simm16().into()) == *new
                }
                (op::S_PREFETCH_INST_PC_REL | op::S_PREFETCH_DATA_PC_REL, _) => {
                    old.with(smem::IOFFSET, new.get(smem::IOFFSET)) == *new
                }
                _ => is_variant(old, new),
            }
    }

    /// The enabled family of which `inst`, standing for the instruction at `at`, is still a trigger.
    fn left(&self, at: Offset, inst: &Inst, cursor: Cursor) -> Option<Family> {
        trigger(inst, self.shared.families).filter(|family| match family {
            Family::SetregMode => cursor.v_nops < 2,
            Family::TensorMulticast => !self.cleared_masks.is_zero(&self.facts, mask_register(inst), at),
            _ => true,
        })
    }

    /// Steps over `new`, the one instruction that stands for `old`.
    fn counterpart(
        &mut self,
        at: Offset,
        old: &Inst,
        new: &Inst,
        cursor: &mut Cursor,
    ) -> Result<Option<Offset>, Problem> {
        let (place, next) = (Pair { old: self.function.start + at, new: cursor.at }, at + old.size());
        if let Some(family) = self.left(at, new, *cursor) {
            self.report(at, place.new, Some(family), format!("`{new}` is left"));
        } else if new.op() == op::TENSOR_LOAD_TO_LDS {
            self.cleared_masks.note(mask_register(new), at);
        }
        self.copied(at, next, place.new);
        cursor.pass(new);
        // These may be mistaken for their like in a replacement that has not ended.
        if !is_delay(old) && !matches!(old.op(), op::S_SET_VGPR_MSB | op::S_DENORM_MODE) {
            (self.unfinished, cursor.replays_done) = (None, cursor.replays_done && is_scalar_work(old));
        }
        if let (Some(banks), Some([_, to])) = (&mut self.carried.banks, switch(old)) {
            *banks = PathBanks { original: to, actual: to };
        }
        if self.unfinished.is_none() && self.carried.other_banks().is_none() {
            self.carried.banks = None;
        }
        let problem = |text: &str| Err(Problem { at: place.new, text: format!("`{new}` {text}") });
        match (old.op(), new.op()) {
            (op::V_ILLEGAL, _) => return Ok(None),
            (op::S_GET_PC_I64, _) => {
                if let Ok(index) = self.function.builders.binary_search_by_key(&at, |builder| builder.at) {
                    return self.builder(self.function.builders[index], cursor).map(Some);
                }
            }
            (_, op::S_PREFETCH_DATA_PC_REL) => {
                let aim = |inst: &Inst, at: Addr| at.offset(inst.get_signed(smem::IOFFSET).into());
                if aim(old, place.old) != aim(new, place.new) {
                    return problem("no longer names its data");
                }
            }
            (_, op::S_CLAUSE) if !self.shared.families.contains(Family::Clause) => {
                let members = usize::from(old.simm16() & 0x3f) + 1;
                let old =
                    self.function.instructions(next..self.function.size()).map(|(_, inst)| inst.op().class());
                let new = isa::instructions(self.reader.output.code_at(cursor.at).unwrap_or_default());
                if old
                    .zip(new)
                    .take(members)
                    .any(|(old, (_, new))| new.map(|new| new.op().class()) != Ok(old))
                {
                    return problem("covers inserted code");
                }
            }
            (op::S_BARRIER_SIGNAL_ISFIRST, op::S_BARRIER_SIGNAL) if self.reads_cluster_result(at) => {
                return problem("does not set SCC, which is read");
            }
            _ => {}
        }
        Ok(Control::of(old.op()).map_or(Some(next), |control| self.transfer(at, control, old, new, place)))
    }

    fn reads_cluster_result(&self, signal: Offset) -> bool {
        let reads_scc = |at| self.facts.live_scalars_after(at).registers.contains(Sreg::SCC);
        reads_scc(signal)
            || *self.cluster_result_is_read.get_or_init(|| {
                let mut all = self.function.instructions(Offset(0)..self.function.size());
                all.any(|(at, inst)| {
                    inst.op() == op::S_BARRIER_WAIT && inst.simm16() as i16 == -3 && reads_scc(at)
                })
            })
    }

    /// Steps over inserted code, and says whether it leaves an LDS operation in flight.
    fn inserted(
        &mut self,
        site: Offset,
        replaced: Option<Inst>,
        cursor: &mut Cursor,
    ) -> Result<bool, Problem> {
        let Walker { program, families, .. } = *self.shared;
        let (live_scalars, live_vgprs) = Default::default();
        let (facts, earlier, carried) = (&self.facts, self.unfinished.as_deref(), &self.carried);
        let sequence =
            Sequence { program, facts, families, site, replaced, earlier, carried, live_scalars, live_vgprs };
        let recorded = self.reader.steps.len();
        let checked = sequence.check(&mut self.reader, *cursor);
        let Accepted { cursor: behind, vgprs, has_lds_in_flight, cleared_mask, unfinished, carried } =
            checked.inspect_err(|_| self.reader.steps.truncate(recorded))?;
        (*cursor, self.unfinished, self.walked.vgprs) = (behind, unfinished, self.walked.vgprs.max(vgprs));
        for saved in std::mem::replace(&mut self.carried, carried).masks {
            if !self.carried.masks.contains(&saved) {
                self.cleared_masks.forget(saved.mask);
            }
        }
        if let Some(mask) = cleared_mask {
            self.cleared_masks.note(mask, site);
        }
        Ok(has_lds_in_flight)
    }

    /// The last split in a run of LDS operations is waited for before any other work.
    fn check_drain(&mut self, split: Offset, cursor: Cursor) -> Result<(), Problem> {
        let function = self.function;
        let mut later = function.instructions(split + 8..function.size()).map(|(_, inst)| inst);
        let end = later.find(|inst| inst.op().class() != Class::Ds || lds::is_two_address(inst.op()));
        let is_drained_later = end.is_some_and(|end| drains_lds(&end) || lds::is_two_address(end.op()));
        if !self.shared.families.contains(Family::DsDrain) || is_drained_later {
            return Ok(());
        }
        let mut at = cursor.at;
        loop {
            let inst = self.reader.read(at)?;
            at = match inst.op() {
                _ if drains_lds(&inst) => return Ok(()),
                op::S_BRANCH => target(&inst, at).unwrap_or(at),
                op if op.class() == Class::Ds || is_delay(&inst) => at.offset(inst.size().into()),
                _ => break,
            };
        }
        self.report(split, cursor.at, Some(Family::DsDrain), "no `s_wait_dscnt 0` follows the split");
        Ok(())
    }
}

/// Whether `old` may be replaced by code that is checked by running it.
fn has_sequence(old: &Inst) -> bool {
    trigger(old, Families::ALL).is_some_and(|family| {
        family == Family::FlatScratchBase
            || !matches!(old.op().class(), Class::Control | Class::Salu | Class::Vmem)
    })
}

pub(super) fn missing(old: &Inst, new: &Inst, at: Addr) -> Problem {
    Problem { at, text: format!("`{new}` stands where the original has `{old}`") }
}
