//! Decides where code goes, and owns everything that encodes an address. Data never moves.
//!
//! Each function takes the first of these that applies: in place, if its edits keep their sizes;
//! inline, laid out again with no added jump; or pinned, with its longer edits in trampolines.

mod body;
mod emit;
mod encode;
mod fixups;
mod islands;
mod pack;
mod pinned;

use std::ops::Range;

use self::body::Body;
use self::encode::FORWARDER_SIZE;
use self::pack::Room;
use self::pinned::Detours;
use crate::address::{Addr, AddressMap, Move, Offset};
use crate::analysis::{self, EntryKind, Function, Pin, Program};
use crate::code_object::{NewCode, NewSymbol};
use crate::isa::{ScalarSet, Sreg, op};
use crate::parallel::Threads;
use crate::patch::{self, Plan};
use crate::{Error, Families, Placement};

/// Instruction fetch runs ahead of the PC by up to this much.
const FETCH_AHEAD: i64 = 384;
/// The most that one prefetch instruction reads.
const PREFETCH_SPAN: i64 = 4096;

/// What may happen to a function's address.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Mobility {
    #[default]
    Free,
    /// It keeps its size and stays where it is.
    Stays,
    /// It moves, and a jump through this pair stays at its old entry.
    Forwarded(Sreg),
    Pinned(Pin),
}

/// The place of every function of the output.
pub struct Layout<'l, 'a> {
    program: &'l Program<'a>,
    plans: &'l [Plan],
    families: Families,
    bodies: Vec<Body>,
    mobility: Vec<Mobility>,
    detours: Detours,
    /// Whether any code may have another address than it had.
    rearranges: bool,
    pub code: NewCode,
}

/// What a layout came to.
pub struct Summary {
    /// The size of the output's instructions, padding aside.
    pub code_bytes: u64,
    /// The branches that the output has and the input did not.
    pub jumps_added: u32,
    /// How each function was placed, and why.
    pub placements: Vec<(Placement, &'static str)>,
}

impl<'l, 'a> Layout<'l, 'a> {
    pub fn new(
        program: &'l Program<'a>,
        plans: &'l [Plan],
        families: Families,
        threads: Threads,
    ) -> Result<Self, Error> {
        let functions = &program.functions;
        let rearranges = plans.iter().any(|plan| plan.edits.iter().any(|edit| edit.size() != edit.replaced))
            || functions.iter().any(|function| islands::has_far_jump(function, families));
        let mut bodies = threads.try_map(functions.len(), |index| match functions[index].pin {
            None if rearranges => {
                Body::inline(&program.object, &functions[index], &plans[index].edits, families)
            }
            _ => Ok(Body::unmoved(&functions[index])),
        })?;
        let mobility = mobility(program, plans, &mut bodies, rearranges);

        let mut room = Room::new(program);
        let starts = if rearranges {
            pack::place(program, plans, &bodies, &mobility, &mut room)
        } else {
            functions.iter().map(|function| function.start).collect()
        };
        let moves = functions.iter().zip(&mut bodies).zip(starts).map(|((function, body), start)| Move {
            old: function.range(),
            new: start..start + body.size,
            shifts: std::mem::take(&mut body.shifts),
        });
        let map = AddressMap { moves: moves.collect(), trampolines: Vec::new() };
        let detours = Detours::new(program, plans, &mobility, families, rearranges, &mut room)?;

        let appended = program.object.appended_start()..room.appended_end();
        let needed_until = program.object.code.iter().map(|section| section.range().end).collect();
        let code = NewCode {
            map,
            appended,
            needed_until,
            mapped_until: Addr(0),
            forwarders: Vec::new(),
            symbols: Vec::new(),
        };
        let mut layout = Self { program, plans, families, bodies, mobility, detours, rearranges, code };
        layout.check_relocations()?;
        if rearranges {
            layout.name_new_code();
            layout.cover_prefetch(&room);
        }
        Ok(layout)
    }

    fn name_new_code(&mut self) {
        let code = &mut self.code;
        let mut name = |kind, old: Addr, range| {
            code.symbols.push(NewSymbol { name: format!("hotswap.{kind}.{:x}", old.0), code: range })
        };
        for (function, _) in
            code.map.moves.iter().zip(&self.mobility).filter(|(_, m)| matches!(m, Mobility::Forwarded(_)))
        {
            code.forwarders.push(function.old.start..function.old.start.offset(FORWARDER_SIZE));
            name("moved", function.old.start, function.new.clone());
        }
        code.map.trampolines = self.detours.trampolines();
        code.map
            .trampolines
            .iter()
            .for_each(|trampoline| name("trampoline", trampoline.site, trampoline.code.clone()));
    }

    /// Keeps memory mapped wherever moved code makes the hardware fetch.
    fn cover_prefetch(&mut self, room: &Room) {
        let (object, code) = (&self.program.object, &mut self.code);
        let mut fetched_until =
            code.appended.end.offset(if code.appended.is_empty() { 0 } else { FETCH_AHEAD });
        for (function, placed) in
            self.program.functions.iter().zip(&code.map.moves).filter(|(_, m)| m.old != m.new)
        {
            for kernel in function.kernels().map(|index| &object.kernels[index]) {
                let end = placed.map(kernel.entry).offset(kernel.descriptor.prefetch_bytes().into());
                if placed.new.start >= code.appended.start {
                    fetched_until = fetched_until.max(end);
                }
                code.mapped_until = code.mapped_until.max(end);
            }
            code.mapped_until = code.mapped_until.max(prefetched_until(function, placed));
        }
        code.appended.end = fetched_until;
        for (end, section) in code.needed_until.iter_mut().zip(&object.code) {
            *end = room.used_until(section.range()).offset(FETCH_AHEAD).min(*end);
        }
    }

    /// The loader would write into an instruction that is no longer there.
    fn check_relocations(&self) -> Result<(), Error> {
        for place in self.program.object.relocations.iter().map(|relocation| relocation.place) {
            let Some(index) = self.program.function_at(place) else { continue };
            let function = &self.program.functions[index];
            let Some(at) = function.previous(Offset((place - function.start) as u32 / 4 * 4 + 4)) else {
                continue;
            };
            if self.plans[index].edits.at(at).is_some()
                || self.detours.trampoline(function.start + at).is_some()
            {
                let reason = "the loader relocates part of it, so it cannot be replaced";
                return Err(analysis::refusal(&self.program.object, function.start + at, None, reason));
            }
        }
        Ok(())
    }

    /// Keeps what the report needs, so that the rest is freed before that is built.
    pub fn into_summary(self) -> Summary {
        let placements = (0..self.bodies.len()).map(|index| self.placement(index)).collect();
        Summary { code_bytes: self.code_bytes(), jumps_added: self.jumps_added(), placements }
    }

    fn placement(&self, index: usize) -> (Placement, &'static str) {
        let placed = &self.code.map.moves[index];
        let has_trampolines = || self.detours.has_trampolines_in(&placed.old);
        match self.mobility[index] {
            Mobility::Pinned(pin) if has_trampolines() => (Placement::Pinned, pin.reason()),
            Mobility::Forwarded(_) => {
                (Placement::Inline, "a computed jump may use its old entry, which forwards to it")
            }
            _ if !placed.shifts.is_empty() => (Placement::Inline, "its edits need more room"),
            _ => (Placement::InPlace, "its edits keep their sizes"),
        }
    }

    fn jumps_added(&self) -> u32 {
        let islands: usize = self.bodies.iter().map(Body::jumps_added).sum();
        (islands + self.detours.jumps_added() + self.code.forwarders.len()) as u32
    }

    fn code_bytes(&self) -> u64 {
        let map = &self.code.map;
        let all =
            map.moves.iter().map(|function| &function.new).chain(map.trampolines.iter().map(|t| &t.code));
        all.chain(&self.code.forwarders).map(|range| (range.end - range.start) as u64).sum()
    }
}

/// The end of what a function's prefetch instructions may read. Their base is taken to be a
/// builder's value, which lies no further on than they do, but for its addend.
fn prefetched_until(function: &Function, placed: &Move) -> Addr {
    let prefetches = function
        .marks
        .iter()
        .filter(|mark| matches!(mark.op, op::S_PREFETCH_INST | op::S_PREFETCH_INST_PC_REL));
    let reach = |at| encode::prefetch_distance(function.inst(at)).max(0) + PREFETCH_SPAN;
    prefetches
        .map(|mark| (placed.new.start + placed.offset(mark.at)).offset(reach(mark.at)))
        .max()
        .unwrap_or_default()
}

/// A pair for the jump at a function's old entry: one that is dead there, or that no code names.
fn forwarding_pair(program: &Program, function: &Function) -> Option<Sreg> {
    // Where a caller is in another object, only the calling convention says what it may lose.
    const CALLER_SAVED: Range<u8> = 16..30;
    let is_unnamed = |&pair: &Sreg| !program.shared_scalars().intersects(ScalarSet::range(pair, 2));
    patch::free_pair_at_entry(program, function)
        .or_else(|| CALLER_SAVED.step_by(2).map(Sreg).rfind(is_unnamed))
}

/// Once a jump is computed at run time, it may name any callable function by its old address.
fn mobility(program: &Program, plans: &[Plan], bodies: &mut [Body], rearranges: bool) -> Vec<Mobility> {
    let functions = &program.functions;
    let mut mobility: Vec<_> =
        functions.iter().map(|function| function.pin.map_or(Mobility::Free, Mobility::Pinned)).collect();
    if !program.computes_jumps || !rearranges {
        return mobility;
    }
    let pinned = functions.iter().zip(plans).filter(|(function, _)| function.pin.is_some());
    let wanted = pack::merged(pinned.map(|(function, plan)| pinned::surroundings(function, plan)).collect());
    let is_in_the_way = |range: Range<Addr>| {
        wanted
            .get(wanted.partition_point(|room| room.end <= range.start))
            .is_some_and(|room| room.start < range.end)
    };
    for (index, function) in functions.iter().enumerate().filter(|(_, f)| f.pin.is_none() && f.is_callable())
    {
        let grows = !bodies[index].shifts.is_empty();
        let can_forward = matches!(function.entries[..], [entry] if entry.at == Offset(0) && entry.kind == EntryKind::Callable)
            && function.code.len() as i64 >= FORWARDER_SIZE
            && (grows || is_in_the_way(function.range()));
        mobility[index] = match can_forward.then(|| forwarding_pair(program, function)).flatten() {
            Some(pair) => Mobility::Forwarded(pair),
            None if grows => {
                bodies[index] = Body::unmoved(function);
                Mobility::Pinned(Pin::ComputedJump)
            }
            None => Mobility::Stays,
        };
    }
    mobility
}
