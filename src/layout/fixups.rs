//! Repairs every distance that a function's instructions encode.

use super::encode::{self, aimed};
use super::islands::Hop;
use super::{Layout, body};
use crate::address::{Addr, Move, Offset};
use crate::analysis::{self, Builder, Control, Function, Mark, Meaning};
use crate::isa::{Inst, asm, op, padding};
use crate::{Error, Family};

/// Repairs one function through `put`, which stores words at an address of the output.
pub(super) struct Fixups<'f, 'l, 'a, Put> {
    layout: &'f Layout<'l, 'a>,
    index: usize,
    function: &'f Function<'a>,
    placed: &'f Move,
    put: Put,
}

impl Layout<'_, '_> {
    /// Where the instruction at `at` itself lies, behind whatever is inserted before it.
    #[inline]
    pub fn position(&self, index: usize, at: Offset) -> Addr {
        let placed = &self.code.map.moves[index];
        match self.detours.trampoline(placed.old.start + at) {
            Some(detour) => {
                detour.code.start.offset(self.plans[index].edits.at(at).map_or(0, |edit| edit.size().into()))
            }
            None => (placed.new.start + placed.offset(at + 1)).offset(-1),
        }
    }
}

impl<'f, 'l, 'a, Put: FnMut(Addr, &[u32])> Fixups<'f, 'l, 'a, Put> {
    pub fn apply(layout: &'f Layout<'l, 'a>, index: usize, put: Put) -> Result<(), Error> {
        let (function, placed) = (&layout.program.functions[index], &layout.code.map.moves[index]);
        let mut fixups = Self { layout, index, function, placed, put };
        let has_trampolines = layout.detours.has_trampolines_in(&placed.old);
        // The code from `stretch` up to the first of `shifts` keeps its distances.
        let (mut stretch, mut shifts) = (Offset(0), &placed.shifts[..]);
        let may_hold_distance = |op| {
            Control::of(op).is_some() || matches!(op, op::S_PREFETCH_INST_PC_REL | op::S_PREFETCH_DATA_PC_REL)
        };
        for &mark in function.marks.iter().filter(|mark| may_hold_distance(mark.op)) {
            while let Some((shift, later)) =
                shifts.split_first().filter(|(shift, _)| shift.old <= mark.at + 1)
            {
                (stretch, shifts) = (shift.old, later);
            }
            let is_in_stretch = |at| stretch <= at && shifts.first().is_none_or(|shift| at < shift.old);
            let done = match mark.op {
                op::S_ADD_PC_I64 => fixups.add_pc(mark),
                op::S_PREFETCH_INST_PC_REL | op::S_PREFETCH_DATA_PC_REL => {
                    fixups.prefetch(mark);
                    Some(())
                }
                _ => match function.branch_target(mark) {
                    Some(target)
                        if has_trampolines || !function.offset_of(target).is_none_or(is_in_stretch) =>
                    {
                        fixups.branch(mark, target)
                    }
                    _ => Some(()),
                },
            };
            done.ok_or_else(|| fixups.too_far(mark.at))?;
        }
        if layout.rearranges {
            for builder in &function.builders {
                fixups.builder(builder).ok_or_else(|| fixups.too_far(builder.at))?;
            }
            fixups.islands().ok_or_else(|| fixups.too_far(Offset(0)))?;
        }
        Ok(())
    }

    fn too_far(&self, at: Offset) -> Error {
        let reason = "what it refers to ends up further away than it can encode";
        analysis::refusal(&self.layout.program.object, self.function.start + at, None, reason)
    }

    /// Where the branch at `at` must lead in order to get to `target`.
    #[inline]
    fn first_hop(&self, at: Offset, target: Addr) -> Addr {
        if let Some(&hop) = self.layout.detours.first_hops.get(&(self.function.start + at)) {
            return hop;
        }
        // A branch leaves its function only if neither side moves.
        let Some(target) = self.function.offset_of(target) else { return target };
        let islands = self.layout.bodies[self.index].islands.as_ref();
        match islands.and_then(|islands| Some((islands, *islands.branches.get(&at)?))) {
            Some((islands, hop)) => {
                self.placed.new.start.offset(islands.destination(hop, |at| self.placed.offset(at)))
            }
            None => self.placed.new.start + self.placed.offset(target),
        }
    }

    #[inline]
    fn branch(&mut self, mark: Mark, target: Addr) -> Option<()> {
        let from = self.layout.position(self.index, mark.at);
        let word = aimed(self.function.word(mark.at), from, self.first_hop(mark.at, target))?;
        (self.put)(from, &[word]);
        Some(())
    }

    fn add_pc(&mut self, mark: Mark) -> Option<()> {
        let (inst, from) = (self.function.inst(mark.at), self.layout.position(self.index, mark.at));
        let Some(target) = self.function.branch_target(mark) else {
            return (from == self.function.start + mark.at).then_some(());
        };
        let to = self.first_hop(mark.at, target);
        let (distance, size) = (to - from - i64::from(inst.size()), inst.words().len());
        let is_kept = !self.layout.families.contains(Family::AddPc);
        if is_kept && to - from == target - (self.function.start + mark.at) {
            return Some(());
        }
        let words = match size {
            2 | 3 if is_kept => {
                [inst.words()[0], i32::try_from(distance).ok()? as u32, (distance >> 32) as u32]
            }
            _ => [encode::branch(from, to)?, padding::CODE_END, padding::CODE_END],
        };
        (self.put)(from, &words[..size]);
        Some(())
    }

    /// A prefetch is a hint, so one that cannot be aimed is dropped.
    fn prefetch(&mut self, mark: Mark) {
        let (inst, from) = (self.function.inst(mark.at), self.layout.position(self.index, mark.at));
        let distance = encode::prefetch_distance(inst);
        let target = (self.function.start + mark.at).offset(8 + distance);
        let to = match mark.op {
            op::S_PREFETCH_DATA_PC_REL => Some(target),
            _ => self.layout.code.map.map(target),
        };
        let Some(to) = to else { return };
        match encode::with_prefetch_distance(inst, to - from - 8) {
            Some(aimed) => (self.put)(from, aimed.words()),
            None => (self.put)(from, &[asm::s_nop(0).inst.words()[0]; 2]),
        }
    }

    fn builder(&mut self, builder: &Builder) -> Option<()> {
        let (code, add) = (&self.layout.code, builder.at + 4);
        let (old_pc, new_pc) =
            (self.function.start + add, self.layout.position(self.index, builder.at).offset(4));
        let hinted = builder.addend.map(|addend| old_pc.offset(addend));
        let target_shift = match builder.meaning {
            Meaning::Fixed => 0,
            Meaning::Code(target) => code.pointer(target) - target,
            Meaning::Hint => match hinted.and_then(|target| Some(code.map.map(target)? - target)) {
                Some(shift) => shift,
                None => return Some(()),
            },
        };
        let correction = target_shift - (new_pc - old_pc);
        let Some(addend) = builder.addend else {
            let has_room = match self.layout.detours.trampoline(self.function.start + builder.at) {
                Some(detour) => detour.correction.is_some(),
                None => self.layout.bodies[self.index].gaps.binary_search(&body::correction(builder)).is_ok(),
            };
            if has_room {
                (self.put)(new_pc, &encode::add_distance(builder.pair, correction)?);
            }
            return (has_room || correction == 0).then_some(());
        };
        if correction != 0 {
            let (inst, position): (Inst, _) =
                (self.function.inst(add), self.layout.position(self.index, add));
            match inst.size() {
                8 => (self.put)(
                    position,
                    &encode::add_distance(builder.pair, addend.wrapping_add(correction))?,
                ),
                _ => (self.put)(
                    position,
                    encode::add_long_distance(inst, addend.wrapping_add(correction)).words(),
                ),
            }
        }
        Some(())
    }

    fn islands(&mut self) -> Option<()> {
        let Some(islands) = &self.layout.bodies[self.index].islands else { return Some(()) };
        let (start, offset) = (self.placed.new.start, |at| self.placed.offset(at));
        for (&at, pool) in &islands.pools {
            let step_over = pool.is_stepped_over.then_some(Hop { target: at, via: None });
            let mut from = (start + offset(at)).offset(-i64::from(pool.size()));
            for &hop in step_over.iter().chain(&pool.islands) {
                (self.put)(from, &[encode::branch(from, start.offset(islands.destination(hop, offset)))?]);
                from = from.offset(4);
            }
        }
        Some(())
    }
}
