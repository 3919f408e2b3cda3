//! What one function's addresses ask of the functions they lead into.

use std::ops::Range;

use crate::Error;
use crate::address::{Addr, Offset};
use crate::analysis::discover::{enter, stray_branch};
use crate::analysis::function::{Entry, index_at};
use crate::analysis::{EntryKind, FlowGraph, Function, Pin};
use crate::code_object::{CodeObject, SymbolKind};
use crate::isa::op;
use crate::order::SharedSort;

/// They are granted in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Request {
    /// A jump of another function leads here.
    Jump { to: Addr, from: Addr },
    /// This address goes where it cannot be followed, and may be jumped to from there.
    Enter(Addr),
    /// This address keeps its value although it may name code.
    Pin(Addr),
    /// A computed jump may land near this address.
    Open(Addr),
    /// A value computed from this address goes where it cannot be followed. It is most likely a
    /// pointer to data, and certainly so in an object that has no jump through an unknown pointer.
    OpenIfJumpedTo(Addr),
    /// The jump here may add to its return address.
    OpenCallers(Addr),
    /// Data is read from this address in the code.
    Data(Addr),
}

/// Adds entries and pins, and to `data` the padding that may be data. Returns whether some jump's
/// target is computed at run time.
pub(super) fn grant(
    object: &CodeObject,
    functions: &mut [Function],
    data: &mut Vec<Range<Addr>>,
    mut requests: Vec<Request>,
) -> Result<bool, Error> {
    requests.sort_by_value();
    requests.dedup();
    let (mut computes_jumps, mut has_unknown_jumps) = (false, None);
    let (mut skipping, mut read, mut kept) = (Vec::new(), Vec::new(), Vec::new());
    for request in requests {
        match request {
            Request::Jump { to, from } => {
                enter(functions, to, EntryKind::Callable).ok_or_else(|| stray_branch(object, from))?;
            }
            Request::Enter(address) => drop(enter(functions, address, EntryKind::Callable)),
            Request::Pin(address) => {
                enter(functions, address, EntryKind::Callable);
                if let Some(index) = index_at(functions, address) {
                    functions[index].pin.get_or_insert(Pin::AmbiguousAddress);
                }
                kept.push(address);
            }
            Request::OpenIfJumpedTo(_)
                if !*has_unknown_jumps.get_or_insert_with(|| functions.iter().any(jumps_anywhere)) => {}
            Request::Open(address) | Request::OpenIfJumpedTo(address) => {
                computes_jumps = true;
                open_around(object, functions, address);
            }
            Request::OpenCallers(address) => skipping.extend(index_at(functions, address)),
            Request::Data(address) => read.push(address),
        }
    }
    computes_jumps =
        computes_jumps || functions.iter().any(jumps_anywhere) && has_distances(object, functions);
    open_callers(object, functions, &skipping);
    pin_unreachable(functions, &read, computes_jumps);

    let holds_data = |&address: &Addr| {
        index_at(functions, address).is_none_or(|index| functions[index].pin == Some(Pin::HoldsData))
    };
    kept.extend(read.into_iter().filter(holds_data));
    keep_zeros(object, functions, kept, data);
    Ok(computes_jumps)
}

fn jumps_anywhere(function: &Function) -> bool {
    function.jumps.iter().any(|jump| jump.is_unexplained(function))
}

/// Whether some data holds the distance from itself to a callable function, as the first entry of a
/// relative vtable does. No relocation shows such a table, and its sum may be made far from the jump.
fn has_distances(object: &CodeObject, functions: &[Function]) -> bool {
    let is_callable = |address| {
        object.section_at(address).and_then(|_| index_at(functions, address)).is_some_and(|index| {
            let at = Offset((address - functions[index].start) as u32);
            functions[index].entries.binary_search(&Entry { at, kind: EntryKind::Callable }).is_ok()
        })
    };
    object.elf.sections.iter().filter(|section| section.is_program_data()).any(|section| {
        let places = (0..).step_by(4).map(|at| section.address.offset(at));
        let distances = section.bytes.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word));
        places.zip(distances).any(|(place, distance)| is_callable(place.offset(distance.into())))
    })
}

/// Lets a computed jump land on any instruction of the symbol around `address`.
fn open_around(object: &CodeObject, functions: &mut [Function], address: Addr) {
    let Some(index) = index_at(functions, address) else { return };
    let function = &mut functions[index];
    let symbol = object.symbols[..object.symbols.partition_point(|symbol| symbol.address <= address)].last();
    let sized = symbol.filter(|symbol| {
        symbol.kind == SymbolKind::Function && ((address - symbol.address) as u64) < symbol.size
    });
    let bound = |address| function.offset_of(address).filter(|&at| function.starts_instruction(at));
    let start = sized.and_then(|symbol| bound(symbol.address)).unwrap_or(Offset(0));
    let end = sized.and_then(|symbol| bound(Addr(symbol.address.0.saturating_add(symbol.size))));
    let (old, end) = (function.open.clone(), end.unwrap_or(function.size()));
    function.open = if old.is_empty() { start..end } else { old.start.min(start)..old.end.max(end) };
    function.pin = Some(Pin::ComputedJump);
}

/// Opens the code around each call that may lead into one of `callees`, which are in order.
fn open_callers(object: &CodeObject, functions: &mut [Function], callees: &[usize]) {
    if callees.is_empty() {
        return;
    }
    let is_callee =
        |&target: &Addr| index_at(functions, target).is_some_and(|i| callees.binary_search(&i).is_ok());
    let mut calls = Vec::new();
    for function in functions.iter() {
        let suspects =
            function.jumps.iter().filter(|jump| jump.unknown || jump.targets.iter().any(is_callee));
        let suspects = suspects.filter(|jump| function.inst(jump.at).op() == op::S_SWAP_PC_I64);
        calls.extend(suspects.map(|jump| function.start + jump.at));
    }
    calls.into_iter().for_each(|call| open_around(object, functions, call));
}

/// A folded offset may point into reachable code, but no real data lies there. What lies in
/// unreachable code may be data, or a nameless function that a computed jump finds.
fn pin_unreachable(functions: &mut [Function], read: &[Addr], computes_jumps: bool) {
    if read.is_empty() && !computes_jumps {
        return;
    }
    for function in functions {
        let onwards = &read[read.partition_point(|&address| address < function.start)..];
        let mut read = onwards.iter().map_while(|&address| function.offset_of(address)).peekable();
        if !computes_jumps && read.peek().is_none() {
            continue;
        }
        let graph = FlowGraph::new(function, &function.jumps);
        let mut unreachable = graph.blocks.iter().filter(|block| !block.reachable);
        if read.any(|at| !graph[graph.block_at(at)].reachable) {
            function.pin = Some(Pin::HoldsData);
        } else if computes_jumps && unreachable.any(|block| !function.is_padding(block.range.clone())) {
            function.pin.get_or_insert(Pin::ComputedJump);
        }
    }
}

/// Nameless data may end in zeros, or be nothing else, and then looks like the padding of a function.
fn keep_zeros(
    object: &CodeObject,
    functions: &[Function],
    addresses: Vec<Addr>,
    data: &mut Vec<Range<Addr>>,
) {
    let gap_at = |address| {
        let next = functions.partition_point(|function| function.start <= address);
        let section = object.section_at(address)?.range();
        let start =
            functions[..next].last().map_or(section.start, |last| last.range().end.max(section.start));
        Some((start, functions.get(next).map_or(section.end, |next| next.start.min(section.end))))
    };
    let mut gaps: Vec<_> = addresses.into_iter().flat_map(gap_at).collect();
    gaps.sort_by_value();
    gaps.dedup();
    let named = data.len();
    for (start, end) in gaps {
        let next = data[..named].partition_point(|data| data.start < start);
        let end = data[..named].get(next).map_or(end, |next| next.start.min(end));
        let bytes = object.code_at(start).unwrap_or_default().iter().take((end - start) as usize);
        let zeros = bytes.take_while(|&&byte| byte == 0).count() / 4 * 4;
        data.extend((zeros > 0).then(|| start..start.offset(zeros as i64)));
    }
    data.sort_by_number(|data| data.start.0);
}
