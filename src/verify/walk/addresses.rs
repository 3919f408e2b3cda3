//! Where branches, calls and address builders lead in the two objects.

use super::Walk;
use super::counterparts::missing;
use crate::address::{Addr, Offset};
use crate::analysis::{Builder, Control, Meaning};
use crate::isa::{self, Inst, ScalarSet, Slot, Sreg, Value, op};
use crate::verify::Pair;
use crate::verify::reader::{Cursor, Problem, Step, is_delay, target};

/// How far the way out of a function is searched for delays.
const MAX_DELAYS: usize = 64;

/// What `inst` adds to `pair`, if it adds a literal to it in place.
fn addend(inst: &Inst, pair: Sreg) -> Option<i64> {
    let value = |slot| inst.operand(slot).map(|operand| operand.value);
    let in_place = [Slot::Dst, Slot::Src0].map(value) == [Some(Value::Scalar(pair)); 2];
    match (inst.op(), value(Slot::Src1).filter(|_| in_place && inst.literal().is_some())?) {
        (op::S_ADD_NC_U64, Value::Constant(value)) => Some(value as i64),
        (op::S_SUB_NC_U64, Value::Constant(value)) => Some((value as i64).wrapping_neg()),
        _ => None,
    }
}

impl Walk<'_, '_> {
    /// Notes where a branch, call or jump leads, and returns where the path goes on without it.
    pub(super) fn transfer(
        &mut self,
        at: Offset,
        control: Control,
        old: &Inst,
        new: &Inst,
        place: Pair,
    ) -> Option<Offset> {
        let function = self.function;
        let jump =
            function.jumps.binary_search_by_key(&at, |jump| jump.at).ok().map(|index| &function.jumps[index]);
        if jump.is_some_and(|jump| jump.leaves(function)) {
            if control == Control::Branch {
                // The first `s_branch` may only lead to a trampoline, whose delays still count.
                let mut ahead = Cursor::new(place.new);
                for _ in 0..MAX_DELAYS {
                    let Ok(inst) = self.reader.read(ahead.at) else { break };
                    if inst.op() == op::S_BRANCH {
                        ahead.at = target(&inst, ahead.at).unwrap_or(ahead.at);
                    } else if is_delay(&inst) {
                        self.reader.steps.push(Step::Inserted { site: at, at: ahead.at, inst, banks: None });
                        ahead.pass(&inst);
                    } else {
                        break;
                    }
                }
            }
            self.reader.steps.push(Step::Leave { site: at, at: place.new });
        }
        if matches!(control, Control::Jump | Control::IndirectCall) {
            for to in jump.into_iter().flat_map(|jump| &jump.targets).flat_map(|&to| function.offset_of(to)) {
                let fork = self.fork();
                self.indirect.push((fork, to));
            }
        } else if control != Control::End {
            match (target(old, place.old), target(new, place.new)) {
                (Some(old), Some(new)) => self.arrive(Pair { old, new }, true),
                (None, None) if place.old == place.new => {}
                _ => self.report(at, place.new, None, format!("`{new}` does not lead where it did")),
            }
        }
        let next = at + old.size();
        if matches!(control, Control::Call | Control::IndirectCall) && next < function.size() {
            self.arrive(Pair { old: function.start + next, new: place.new.offset(new.size().into()) }, false);
        }
        (control == Control::Conditional).then_some(next)
    }

    /// Checks the address that a builder makes. `cursor` is behind its `s_get_pc_i64`.
    pub(super) fn builder(&mut self, builder: Builder, cursor: &mut Cursor) -> Result<Offset, Problem> {
        let (function, behind) = (self.function, builder.at + 4);
        let mut value = Pair { old: function.start + behind, new: cursor.at };
        let mut next = behind;
        if let Some(old) = builder.addend {
            let add = self.reader.skip(cursor, behind, |_| false)?;
            let new =
                addend(&add, builder.pair).ok_or_else(|| missing(&function.inst(behind), &add, cursor.at))?;
            value = Pair { old: value.old.offset(old), new: value.new.offset(new) };
            next = function.next(behind);
            self.copied(behind, next, cursor.at);
            cursor.pass(&add);
        } else {
            let add = self.reader.read(cursor.at)?;
            let is_original = behind < function.size()
                && function.inst(behind) == add
                && !self.reader.read(cursor.at.offset(add.size().into())).is_ok_and(|after| after == add);
            if let Some(correction) = addend(&add, builder.pair).filter(|_| !is_original) {
                value.new = value.new.offset(correction);
                cursor.pass(&add);
            }
        }
        match builder.meaning {
            Meaning::Fixed if value.old != value.new => {
                let problem = format!("it builds the address {} in place of {}", value.new, value.old);
                self.report(builder.at, cursor.at, None, problem);
            }
            Meaning::Code(old) => self.arrive(Pair { old, new: old.offset(value.new - value.old) }, false),
            Meaning::Fixed | Meaning::Hint => {}
        }
        Ok(next)
    }

    /// Where a far jump that stands at a function's old entry leads.
    pub(super) fn behind_forwarder(&mut self, entry: Pair) -> Option<Addr> {
        let at = self.function.offset_of(entry.old).filter(|_| entry.old == entry.new)?;
        let mut code =
            isa::instructions(self.reader.output.code_at(entry.new)?).map_while(|(_, inst)| inst.ok());
        let wait = code.next().filter(|wait| is_delay(wait) && *wait != self.function.inst(at))?;
        let get_pc = code.next().filter(|inst| inst.op() == op::S_GET_PC_I64)?;
        let Value::Scalar(pair) = get_pc.operand(Slot::Dst)?.value else { return None };
        let (distance, jump) = (addend(&code.next()?, pair)?, code.next()?);
        let is_forwarder = jump.op() == op::S_SET_PC_I64
            && jump.operand(Slot::Src0)?.value == Value::Scalar(pair)
            && !(self.facts.live_scalars(at).registers & self.shared.program.shared_scalars())
                .intersects(ScalarSet::range(pair, 2));
        is_forwarder.then(|| entry.new.offset((wait.size() + get_pc.size()).into()).offset(distance))
    }
}
