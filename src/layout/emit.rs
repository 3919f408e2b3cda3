//! Writes the output's executable sections, each byte once.

use std::ops::Range;

use super::body::{Gap, GapKind, Splice, splices};
use super::fixups::Fixups;
use super::{Layout, Mobility, encode};
use crate::Error;
use crate::address::{Addr, Offset};
use crate::analysis::{self, Function};
use crate::code_object::CodeArea;
use crate::isa::padding;
use crate::order::SharedSort;
use crate::parallel::Threads;
use crate::patch::{Edit, Edits};

/// A stretch of the output: one function or none, and then padding.
struct Stretch<'i> {
    function: Option<u32>,
    start: Addr,
    bytes: &'i mut [u8],
}

impl Layout<'_, '_> {
    pub fn emit(&self, mut areas: Vec<CodeArea>, threads: Threads) -> Result<(), Error> {
        threads.try_for_each(&mut self.stretches(&mut areas), |_, stretch| self.emit_stretch(stretch))?;
        self.emit_scattered(&mut areas)
    }

    fn stretches<'i>(&self, areas: &'i mut [CodeArea]) -> Vec<Stretch<'i>> {
        let mut order: Vec<_> =
            self.code.map.moves.iter().map(|function| function.new.start).zip(0..).collect();
        order.sort_by_number(|(start, _)| start.0);
        let mut stretches = Vec::with_capacity(order.len() + areas.len());
        for area in areas.iter_mut().rev() {
            let mut rest = &mut *area.bytes;
            while let Some((start, index)) = order.pop_if(|(start, _)| *start >= area.start) {
                let (before, bytes) = rest.split_at_mut((start - area.start) as usize);
                stretches.push(Stretch { function: Some(index), start, bytes });
                rest = before;
            }
            stretches.push(Stretch { function: None, start: area.start, bytes: rest });
        }
        stretches.reverse();
        stretches
    }

    fn emit_stretch(&self, Stretch { function, start, bytes }: &mut Stretch) -> Result<(), Error> {
        let function = function.map(|index| index as usize);
        let size = function.map_or(0, |index| self.bodies[index].size.index());
        let (code, rest) = bytes.split_at_mut(size);
        match self.program.object.code_at(start.offset(size as i64)).filter(|_| !self.rearranges) {
            Some(old) => rest.copy_from_slice(&old[..rest.len()]),
            None => fill(rest, padding::CODE_END),
        }
        let Some(index) = function else { return Ok(()) };
        let (function, edits) = (&self.program.functions[index], &self.plans[index].edits);
        if matches!(self.mobility[index], Mobility::Pinned(_)) {
            code.copy_from_slice(function.code);
            for edit in edits.iter().filter(|edit| edit.size() == edit.replaced) {
                code[edit.at.index()..][..edit.size() as usize].copy_from_slice(edits.code(edit));
            }
            return Ok(());
        }
        splice(
            function,
            Offset(0)..function.size(),
            edits,
            edits.iter().as_slice(),
            &self.bodies[index].gaps,
            code,
        );
        Fixups::apply(self, index, |address, words| store(&mut code[(address - *start) as usize..], words))
    }

    /// Writes what lies between the functions, and finishes the pinned ones.
    fn emit_scattered(&self, areas: &mut [CodeArea]) -> Result<(), Error> {
        let (object, functions) = (&self.program.object, &self.program.functions);
        for data in &self.program.data {
            let size = (data.end - data.start) as usize;
            from(areas, data.start)[..size]
                .copy_from_slice(&object.code_at(data.start).unwrap_or_default()[..size]);
        }
        for detour in self.detours.by_site.values() {
            let (function, edits) = (&functions[detour.function], &self.plans[detour.function].edits);
            let old = detour.at..function.next(detour.at);
            fill(
                &mut from(areas, function.start + old.start)[..(old.end - old.start) as usize],
                padding::CODE_END,
            );
            splice(
                function,
                old.clone(),
                edits,
                edits.within(old),
                detour.correction.as_slice(),
                from(areas, detour.code.start),
            );
        }
        for (index, (mobility, placed)) in self.mobility.iter().zip(&self.code.map.moves).enumerate() {
            match *mobility {
                Mobility::Pinned(_) => {
                    Fixups::apply(self, index, |address, words| store(from(areas, address), words))?
                }
                Mobility::Forwarded(pair) => {
                    let too_far = || {
                        analysis::refusal(
                            object,
                            placed.old.start,
                            None,
                            "its function moves more than 2 GiB",
                        )
                    };
                    let words =
                        encode::forwarder(placed.old.start, placed.new.start, pair).ok_or_else(too_far)?;
                    store(from(areas, placed.old.start), &words);
                }
                Mobility::Free | Mobility::Stays => {}
            }
        }
        for &(address, to) in &self.detours.branches {
            store(
                from(areas, address),
                &[encode::branch(address, to).expect("routes are made of hops that reach")],
            );
        }
        Ok(())
    }
}

/// The output from `address` to the end of its section.
fn from<'i>(areas: &'i mut [CodeArea], address: Addr) -> &'i mut [u8] {
    let area = &mut areas[areas.partition_point(|area| area.start <= address) - 1];
    &mut area.bytes[(address - area.start) as usize..]
}

#[inline]
fn store(bytes: &mut [u8], words: &[u32]) {
    bytes.as_chunks_mut().0.iter_mut().zip(words).for_each(|(bytes, word)| *bytes = word.to_le_bytes());
}

fn fill(bytes: &mut [u8], word: u32) {
    bytes.as_chunks_mut().0.fill(word.to_le_bytes());
}

/// Copies `range` of a function with `own` edits applied and `gaps` left for the fix-ups to fill.
fn splice(
    function: &Function,
    range: Range<Offset>,
    edits: &Edits,
    own: &[Edit],
    gaps: &[Gap],
    mut output: &mut [u8],
) {
    let mut next = |size| output.split_off_mut(..size).expect("the layout measured it");
    let mut copied = range.start.index();
    for splice in splices(own, gaps) {
        let old = splice.old();
        next(old.start.index() - copied).copy_from_slice(&function.code[copied..old.start.index()]);
        match splice {
            Splice::Edit(edit) => next(edit.size() as usize).copy_from_slice(edits.code(edit)),
            Splice::Gap(Gap { kind: GapKind::Alignment(_), size, .. }) => {
                fill(next(*size as usize), padding::NOP)
            }
            Splice::Gap(gap) => fill(next(gap.size as usize), padding::CODE_END),
        }
        copied = old.end.index();
    }
    next(range.end.index() - copied).copy_from_slice(&function.code[copied..range.end.index()]);
}
