//! The check that every rewrite gets: no trigger is left, and entries and branches are sound.
//!
//! It takes the address map's word for where things are, and reads what the output has there. Only
//! the triggers and branches that the input's scan marked are looked at: other code holds neither.

use std::ops::Range;

use super::reader::target;
use super::triggers::{ClearedMasks, is_inert, mask_register, trigger};
use super::{Finding, Pair};
use crate::address::{Addr, AddressMap, Move, Offset, Shift};
use crate::analysis::{Control, Facts, Function, Mark, Program};
use crate::code_object::{Descriptor, ENTRY_ALIGNMENT, Elf};
use crate::isa::field::sop;
use crate::isa::{Class, Format, Inst, Slot, Value, op};
use crate::parallel::Threads;
use crate::{Error, Families, Family};

/// More islands than any branch needs to cross the largest object.
const MAX_HOPS: usize = 1 << 16;

/// Checks `output`, whose code lies where `map` says; without a map, where the input's does.
///
/// # Errors
/// The first finding, as a refusal.
pub fn check(
    program: &Program,
    map: Option<&AddressMap>,
    output: &[u8],
    families: Families,
    threads: Threads,
) -> Result<(), Error> {
    let quick = Quick { program, map, elf: Elf::parse(output)?, families };
    let refuse = |finding: Box<Finding>| finding.refusal(&program.object);
    let mut units = vec![(); program.functions.len()];
    threads.try_for_each(&mut units, |index, ()| quick.function(index).map_err(refuse))
}

type Checked = Result<(), Box<Finding>>;

#[cold]
fn fail(place: Pair, family: Option<Family>, problem: impl Into<String>) -> Checked {
    Err(Finding::new(place, family, problem).into())
}

struct Quick<'q, 'a> {
    program: &'q Program<'a>,
    map: Option<&'q AddressMap>,
    elf: Elf<'q>,
    families: Families,
}

/// What is kept while the sites of one function are rescanned.
struct Scan<'s, 'a> {
    facts: Facts<'s, 'a>,
    placed: &'s Move,
    masks: ClearedMasks,
}

/// Maps ascending offsets of one function without searching.
struct Places<'p> {
    ahead: &'p [Shift],
    current: Shift,
}

impl Places<'_> {
    #[inline]
    fn of(&mut self, old: Offset) -> Offset {
        while let [next, rest @ ..] = self.ahead
            && next.old <= old
        {
            (self.current, self.ahead) = (*next, rest);
        }
        self.current.new + (old - self.current.old)
    }
}

impl Quick<'_, '_> {
    /// The output's bytes at `range`, if an executable segment loads them.
    #[inline]
    fn code(&self, range: Range<Addr>) -> Option<&[u8]> {
        let (segment, file) = self.elf.locate(range.start, (range.end - range.start) as usize)?;
        (segment.is_executable() || self.map.is_none()).then(|| &self.elf.bytes[file])
    }

    fn function(&self, index: usize) -> Checked {
        let function = &self.program.functions[index];
        let unmoved = Move { old: function.range(), new: function.range(), ..Move::default() };
        let placed = self.map.map_or(&unmoved, |map| &map.moves[index]);
        let Some(code) = self.code(placed.new.clone()) else {
            let place = Pair { old: function.start, new: placed.new.start };
            return fail(place, None, "no executable segment holds the function");
        };
        for kernel in function.kernels().map(|index| &self.program.object.kernels[index]) {
            let place = Pair { old: kernel.entry, new: placed.map(kernel.entry) };
            let bytes = self.elf.locate(kernel.descriptor_address, Descriptor::SIZE);
            let descriptor = bytes.and_then(|(_, file)| self.elf.bytes[file].try_into().ok()).map(Descriptor);
            let entry = descriptor.map(|descriptor| descriptor.entry(kernel.descriptor_address));
            if entry != Some(place.new) || !place.new.0.is_multiple_of(ENTRY_ALIGNMENT) {
                return fail(
                    place,
                    None,
                    "the descriptor does not name the kernel's entry, 256-byte aligned",
                );
            }
        }

        let mut scan = Scan { facts: self.program.facts(function), placed, masks: ClearedMasks::default() };
        let trampolines =
            self.map.filter(|_| placed.shifts.is_empty()).map_or(&[][..], |map| &map.trampolines);
        let mut trampolines =
            &trampolines[trampolines.partition_point(|detour| detour.site < function.start)..];
        let mut places = Places { ahead: &placed.shifts, current: Shift { old: Offset(0), new: Offset(0) } };
        for &mark in &function.marks {
            if is_inert(function, &mark) && trampolines.is_empty() {
                continue;
            }
            let (old, start) = (function.start + mark.at, places.of(mark.at));
            while trampolines.first().is_some_and(|detour| detour.site < old) {
                trampolines = &trampolines[1..];
            }
            let place = Pair { old, new: placed.new.start + start };
            if let Some(detour) = trampolines.first().filter(|detour| detour.site == old) {
                self.leads_to(place, place.new, detour.code.start)?;
                let back = Pair { old, new: detour.code.end.offset(-4) };
                self.leads_to(back, back.new, function.start + function.next(mark.at))?;
                let code = self.code(detour.code.clone()).unwrap_or_default();
                self.site(&mut scan, mark, detour.code.start, code, 0..code.len())?;
                continue;
            }
            match Control::of(mark.op) {
                Some(Control::Branch | Control::Conditional | Control::Call)
                    if mark.op != op::S_ADD_PC_I64 =>
                {
                    // What is inserted before a branch shifts its second byte.
                    let at = Offset(places.of(mark.at + 1).0 - 1);
                    let word = code
                        .get(at.index()..)
                        .and_then(<[u8]>::first_chunk)
                        .map(|word| u32::from_le_bytes(*word));
                    self.branch(function, placed, mark, placed.new.start + at, word.unwrap_or_default())?;
                }
                Some(Control::End) => {}
                _ => {
                    let end = places.of(function.next(mark.at));
                    self.site(&mut scan, mark, placed.new.start, code, start.index()..end.index())?;
                }
            }
        }
        Ok(())
    }

    /// Where the branch at `mark` must lead.
    #[inline(always)]
    fn mapped_target(function: &Function, placed: &Move, mark: Mark) -> Option<Addr> {
        let target = function.branch_target(mark)?;
        Some(function.offset_of(target).map_or(target, |at| placed.new.start + placed.offset(at)))
    }

    #[inline]
    fn branch(&self, function: &Function, placed: &Move, mark: Mark, at: Addr, word: u32) -> Checked {
        let place = Pair { old: function.start + mark.at, new: at };
        if sop::SIMM16.insert(word, mark.simm16.into()) != function.word(mark.at) {
            return fail(place, None, "the branch is missing");
        }
        let goal = Self::mapped_target(function, placed, mark).unwrap_or_default();
        self.leads_to(place, at.offset(4 + 4 * i64::from(word as i16)), goal)
    }

    /// Whether control that gets to `at` goes on to `goal` by nothing but `s_branch`.
    #[inline]
    fn leads_to(&self, place: Pair, mut at: Addr, goal: Addr) -> Checked {
        for _ in 0..MAX_HOPS {
            if at == goal {
                return Ok(());
            }
            let island = self.code(at..at.offset(4)).and_then(|code| Inst::decode(code).ok());
            match island.filter(|inst| inst.op() == op::S_BRANCH).and_then(|inst| target(&inst, at)) {
                Some(next) => at = next,
                None => break,
            }
        }
        fail(place, None, format!("a branch leads to {at}, not to {goal}"))
    }

    /// Rescans `range` of `code`, which lies at `base`, and stands for the instruction at `mark`.
    #[inline]
    fn site(
        &self,
        Scan { facts, placed, masks }: &mut Scan,
        mark: Mark,
        base: Addr,
        code: &[u8],
        range: Range<usize>,
    ) -> Checked {
        let function = facts.function;
        let mut goal = Self::mapped_target(function, placed, mark);
        let mut cleared = None;
        let mut at = range.start;
        while at < range.end {
            let place = Pair { old: function.start + mark.at, new: base.offset(at as i64) };
            let rest = code.get(at..).unwrap_or_default();
            let inst = Inst::decode_unchecked(rest);
            if inst.check(rest).is_err() {
                return fail(place, None, "no instruction starts here");
            }
            let is_excused = |family: &Family| match family {
                Family::SetregMode => [8, 4].into_iter().all(|back| {
                    let before = at.checked_sub(back).and_then(|at| Inst::decode(&code[at..]).ok());
                    before.is_some_and(|inst| inst.op() == op::V_NOP && inst.format() == Format::Vop1)
                }),
                Family::TensorMulticast => {
                    let mask = mask_register(&inst);
                    cleared == Some(Value::Scalar(mask)) || masks.is_zero(facts, mask, mark.at)
                }
                _ => false,
            };
            if let Some(family) = trigger(&inst, self.families).filter(|family| !is_excused(family)) {
                return fail(place, Some(family), format!("`{inst}` is left"));
            }
            if inst.op() == op::TENSOR_LOAD_TO_LDS {
                cleared = Some(Value::Scalar(mask_register(&inst)));
            } else if inst.op().class() == Class::Salu && mark.op == op::TENSOR_LOAD_TO_LDS {
                let [result, low] =
                    [Slot::Dst, Slot::Src0].map(|slot| inst.operand(slot).map(|operand| operand.value));
                inst.scalar_effects().writes.iter().for_each(|register| masks.forget(register));
                cleared =
                    result.filter(|_| inst.op() == op::S_PACK_HH_B32_B16 && low == Some(Value::Constant(0)));
            }
            if let Some(goal) = goal.take_if(|_| inst.op() == mark.op || inst.op() == op::S_BRANCH) {
                self.leads_to(place, target(&inst, place.new).unwrap_or(place.new), goal)?;
            }
            at += inst.size() as usize;
        }
        if let Some(Value::Scalar(mask)) = cleared {
            masks.note(mask, mark.at);
        }
        match goal {
            Some(_) => fail(
                Pair { old: function.start + mark.at, new: base.offset(at as i64) },
                None,
                "the branch is missing",
            ),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use hotswap_support::Kernel;

    use super::*;
    use crate::Options;

    #[test]
    fn refuses_an_output_with_a_trigger_or_a_wrong_branch_or_entry() {
        let body = "s_cbranch_scc1 over\nds_load_2addr_b32 v[0:1], v2 offset1:3\nover: v_nop\ns_endpgm";
        let input = Kernel::new(body).assemble();
        let outcome = crate::rewrite_then(&input, &Options::default(), |program, _, layout, output| {
            let (map, elf) = (&layout.code.map, Elf::parse(output)?);
            let position = |address| elf.locate(address, 4).unwrap().1.start;
            let (code, descriptor) =
                (position(map.moves[0].new.start), program.object.kernels[0].descriptor_address);
            let entry_offset = position(descriptor) + 16;
            for (at, bytes, reason) in [
                (code, &[output[code] + 1][..], "a branch leads to"),
                (code + 4, &program.functions[0].code[4..12], "is left"),
                (entry_offset, &[output[entry_offset] ^ 4], "does not name the kernel's entry"),
            ] {
                let mut broken = output.to_vec();
                broken[at..][..bytes.len()].copy_from_slice(bytes);
                let refusal =
                    check(program, Some(map), &broken, Families::default(), Threads::ONE).unwrap_err();
                assert!(refusal.to_string().contains(reason), "{refusal}");
            }
            Ok(())
        });
        assert!(outcome.unwrap().rewritten.is_some());
    }

    #[test]
    fn refuses_a_tensor_load_behind_the_restore_of_a_run() {
        let load = "tensor_load_to_lds s[0:3], s[4:11]";
        let input = Kernel::new(format!("{load}\n{load}\nv_mov_b32 v0, s4\n{load}\ns_endpgm")).assemble();
        let outcome = crate::rewrite_then(&input, &Options::default(), |program, _, layout, output| {
            let map = &layout.code.map;
            let last_load = map.moves[0].map(program.functions[0].start + Offset(28));
            let mut broken = output.to_vec();
            broken[Elf::parse(output)?.locate(last_load, 4).unwrap().1]
                .copy_from_slice(&crate::isa::padding::NOP.to_le_bytes());
            let refusal = check(program, Some(map), &broken, Families::default(), Threads::ONE).unwrap_err();
            assert!(refusal.to_string().contains("is left"), "{refusal}");
            Ok(())
        });
        assert!(outcome.unwrap().rewritten.is_some());
    }
}
