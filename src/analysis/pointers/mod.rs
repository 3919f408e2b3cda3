//! Code addresses that the program builds from its own PC, and where its indirect jumps lead.
//!
//! An address is repaired where it is built, so all that is needed is what each builder means. The
//! value may then travel anywhere, and a call through an unknown pointer needs no proof.

mod flow;
mod state;

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::discover::{enter, stray_branch};
use super::function::index_at;
use super::{Control, EntryKind, FlowGraph, Function, Pin};
use crate::Error;
use crate::address::{Addr, Offset};
use crate::code_object::{CodeObject, SymbolKind};
use crate::isa::{Class, Inst, ScalarSet, Slot, Sreg, Value, op};
use crate::parallel::Threads;

/// Where the calling convention keeps the return address.
const RETURN_ADDRESS: Sreg = Sreg(30);
/// How many instructions before a jump are searched for what made its target.
const LOOK_BACK: usize = 24;

/// An `s_get_pc_i64`.
#[derive(Debug, Clone, Copy)]
pub struct Builder {
    pub at: Offset,
    /// The registers it writes.
    pub pair: Sreg,
    /// The literal that the very next instruction adds to them, if it does so.
    pub addend: Option<i64>,
    pub meaning: Meaning,
}

/// What must stay true of the values made from a builder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    /// They keep their old values: they address data, or code that does not move.
    Fixed,
    /// They are this instruction's address, and follow it.
    Code(Addr),
    /// They only feed instruction prefetch, or nothing, so they may stay relative to the moved PC.
    Hint,
}

/// A jump or call whose target is in registers or in another function.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Jump {
    pub at: Offset,
    /// The places it is known to lead to.
    pub targets: SmallVec<[Addr; 1]>,
    /// Whether it may also lead to any entry or return point.
    pub unknown: bool,
}

impl Jump {
    pub(super) fn to(at: Offset, target: Addr) -> Self {
        Self { at, targets: [target].into(), unknown: false }
    }

    fn unknown(at: Offset) -> Self {
        Self { at, targets: SmallVec::new(), unknown: true }
    }

    /// Whether it may pass control out of `function`.
    pub fn leaves(&self, function: &Function) -> bool {
        self.unknown || self.targets.iter().any(|&target| function.offset_of(target).is_none())
    }

    /// Whether it has the form that the calling convention gives a return.
    pub(super) fn is_return(&self, function: &Function) -> bool {
        let inst = function.inst(self.at);
        inst.op() == op::S_SET_PC_I64
            && scalar(&inst, Slot::Src0) == Some(RETURN_ADDRESS)
            && function.is_callable()
    }
}

/// What one function's addresses ask of the functions they lead into.
#[derive(Default)]
struct Requests {
    /// Jumps from another function lead to the second address from the first.
    jumps: Vec<(Addr, Addr)>,
    /// Addresses that go where they cannot be followed, and may be jumped to from there.
    escaped: Vec<Addr>,
    /// Addresses that keep their values although they may name code.
    pinned: Vec<Addr>,
    /// Addresses near which a computed jump may land.
    open: Vec<Addr>,
    /// Addresses in the code from which data is read.
    data: Vec<Addr>,
}

/// What is done with the values made from one builder.
#[derive(Default)]
struct Uses {
    jumped_to: BTreeSet<Addr>,
    /// Stored, or left in registers when control leaves the function.
    escaped: BTreeSet<Addr>,
    /// Used as addresses of data, or as operands of arithmetic that is not followed.
    bases: BTreeSet<Addr>,
    addresses_data: bool,
    feeds_prefetch: bool,
    computes_jump: bool,
    stores_computed_value: bool,
    leaves_computed_value: bool,
}

/// Fills in every function's builders and jumps, and pins those that cannot move. Returns whether
/// some jump's target is computed at run time.
pub(super) fn resolve(
    object: &CodeObject,
    functions: &mut [Function],
    threads: Threads,
) -> Result<bool, Error> {
    let all = parking_lot::Mutex::new(Vec::new());
    threads.try_for_each(functions, |index, function| {
        let mut requests = Requests::default();
        resolve_function(object, function, &mut requests)?;
        let Requests { jumps, escaped, pinned, open, data } = &requests;
        if !(jumps.is_empty()
            && escaped.is_empty()
            && pinned.is_empty()
            && open.is_empty()
            && data.is_empty())
        {
            all.lock().push((index, requests));
        }
        Ok(())
    })?;
    let mut all = all.into_inner();
    all.sort_by_key(|(index, _)| *index);
    let all = || all.iter().map(|(_, requests)| requests);

    for &(from, target) in all().flat_map(|requests| &requests.jumps) {
        enter(functions, target, EntryKind::Callable).ok_or_else(|| stray_branch(object, from))?;
    }
    for &target in all().flat_map(|requests| requests.escaped.iter().chain(&requests.pinned)) {
        enter(functions, target, EntryKind::Callable);
    }
    for index in
        all().flat_map(|requests| &requests.pinned).flat_map(|&a| index_at(functions, a)).collect::<Vec<_>>()
    {
        functions[index].pin.get_or_insert(Pin::AmbiguousAddress);
    }
    let mut computes_jumps = false;
    for &address in all().flat_map(|requests| &requests.open) {
        computes_jumps = true;
        open_around(object, functions, address);
    }

    // A folded offset may point into reachable code, but no real data lies there. What lies in
    // unreachable code may be data, or a nameless function that a computed jump finds.
    let data: BTreeSet<Addr> = all().flat_map(|requests| requests.data.iter().copied()).collect();
    for function in functions.iter_mut() {
        let mut read =
            data.range(function.range()).flat_map(|&address| function.offset_of(address)).peekable();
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
    Ok(computes_jumps)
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
    let end =
        sized.and_then(|symbol| bound(symbol.address.offset(symbol.size as i64))).unwrap_or(function.size());
    let old = function.open.clone();
    function.open = if old.is_empty() { start..end } else { old.start.min(start)..old.end.max(end) };
    function.pin = Some(Pin::ComputedJump);
}

fn resolve_function(
    object: &CodeObject,
    function: &mut Function,
    requests: &mut Requests,
) -> Result<(), Error> {
    let (mut builders, mut jumps) = (Vec::new(), Vec::new());
    let mut needs_flow = false;
    for &mark in &function.marks {
        match (mark.op, Control::of(mark.op)) {
            (op::S_GET_PC_I64, _) => builders.extend(builder(function, mark.at)),
            (op::S_ADD_PC_I64, _) if function.branch_target(mark).is_none() => {
                requests.open.push(function.start + mark.at);
                jumps.push(Jump::unknown(mark.at));
            }
            (_, Some(Control::Jump | Control::IndirectCall)) => jumps.push(Jump::unknown(mark.at)),
            (_, Some(Control::Call)) => needs_flow = true,
            _ => {}
        }
    }
    if builders.is_empty() && jumps.is_empty() {
        return Ok(());
    }

    // Compiled code mostly builds an address in two instructions, to call it on the spot or to reach
    // data. Only what is left unexplained after that needs following through the function.
    let value = |builder: &Builder| {
        builder.addend.map(|addend| (function.start + builder.at).offset(4).offset(addend))
    };
    let mut computed = Vec::new();
    for jump in &mut jumps {
        let maker = target_maker(function, jump.at);
        let direct =
            maker.and_then(|(at, _)| builders.binary_search_by_key(&at, |builder| builder.at + 4).ok());
        match direct.and_then(|index| Some((index, value(&builders[index])?))) {
            Some((index, target)) if function.offset_of(target).is_none() => {
                builders[index].meaning = Meaning::Code(target);
                *jump = Jump::to(jump.at, target);
            }
            _ if maker.is_some_and(|(_, inst)| is_arithmetic(&inst)) => {
                computed.push(jump.at);
                needs_flow = true;
            }
            _ => needs_flow |= !builders.is_empty() && !jump.is_return(function),
        }
    }
    let is_data = |builder: &Builder| value(builder).is_some_and(|value| object.section_at(value).is_none());
    needs_flow |= builders.iter().any(|builder| builder.meaning == Meaning::Fixed && !is_data(builder));

    jumps.extend(function.jumps.iter().cloned());
    jumps.sort_by_key(|jump| jump.at);
    if needs_flow {
        let found = flow::follow(object, function, &builders, &mut jumps)?;
        for (builder, uses) in builders.iter_mut().zip(found.builders) {
            builder.meaning = meaning(object, function.start + builder.at + Offset(4), uses, requests);
        }
        requests.escaped.extend(found.escaped_returns);
        computed.retain(|&at| {
            jumps.binary_search_by_key(&at, |jump| jump.at).is_ok_and(|index| jumps[index].unknown)
        });
        computed.extend(found.computed_jumps);
    }
    requests.open.extend(computed.into_iter().map(|at| function.start + at));
    for jump in &jumps {
        for &target in &jump.targets {
            match function.offset_of(target) {
                Some(at) => function.labels.insert(at),
                None => requests.jumps.push((function.start + jump.at, target)),
            }
        }
    }
    (function.builders, function.jumps) = (builders, jumps);
    Ok(())
}

fn scalar(inst: &Inst, slot: Slot) -> Option<Sreg> {
    match inst.operand(slot)?.value {
        Value::Scalar(register) => Some(register),
        _ => None,
    }
}

fn builder(function: &Function, at: Offset) -> Option<Builder> {
    let pair = scalar(&function.inst(at), Slot::Dst)?;
    let next =
        function.instructions(at + 4..function.size()).next().filter(|&(at, _)| !function.is_label(at));
    let addend = next.and_then(|(_, add)| {
        let in_place = [Slot::Dst, Slot::Src0].map(|slot| scalar(&add, slot)) == [Some(pair); 2];
        match (add.op(), add.operand(Slot::Src1)?.value) {
            _ if !in_place || add.literal().is_none() => None,
            (op::S_ADD_NC_U64, Value::Constant(value)) => Some(value as i64),
            (op::S_SUB_NC_U64, Value::Constant(value)) => Some((value as i64).wrapping_neg()),
            _ => None,
        }
    });
    Some(Builder { at, pair, addend, meaning: Meaning::Fixed })
}

/// The instruction that last wrote the target of the jump at `at`, if it is close by.
fn target_maker(function: &Function, at: Offset) -> Option<(Offset, Inst)> {
    let pair = ScalarSet::range(scalar(&function.inst(at), Slot::Src0)?, 2);
    function.leading_to(at).take(LOOK_BACK).find(|(_, inst)| inst.scalar_effects().writes.intersects(pair))
}

fn is_arithmetic(inst: &Inst) -> bool {
    inst.op().class() == Class::Salu
        && !matches!(inst.op(), op::S_MOV_B32 | op::S_MOV_B64 | op::S_CSELECT_B32 | op::S_CSELECT_B64)
}

/// Decides what a builder that read `pc` means.
///
/// Where it could mean either code or data, its value is kept and the code stays put, which is
/// right in both cases.
fn meaning(object: &CodeObject, pc: Addr, mut uses: Uses, requests: &mut Requests) -> Meaning {
    let in_code = |address: &&Addr| object.section_at(**address).is_some();
    let is_function =
        |&address: &Addr| object.symbols.binary_search_by_key(&address, |symbol| symbol.address).is_ok();
    // What is computed from a function pointer and merely left in a register is a by-product, such as a tag test.
    let is_function_pointer = !uses.jumped_to.is_empty() || uses.escaped.iter().any(is_function);
    let computed_value_escapes =
        uses.stores_computed_value || uses.leaves_computed_value && !is_function_pointer;
    if uses.computes_jump || computed_value_escapes && !uses.addresses_data && !uses.feeds_prefetch {
        requests.open.extend(uses.bases.iter().filter(in_code));
        requests.pinned.extend(uses.jumped_to.iter().chain(&uses.escaped).filter(in_code));
        return Meaning::Fixed;
    }
    if uses.addresses_data {
        // Compilers fold negative offsets into a builder, so the value may lie anywhere.
        requests.data.extend(uses.bases.iter().filter(in_code));
        requests.pinned.extend(uses.jumped_to);
        return Meaning::Fixed;
    }
    if uses.feeds_prefetch && uses.jumped_to.is_empty() {
        return Meaning::Hint;
    }
    if uses.escaped.len() > 1 || !uses.jumped_to.is_empty() {
        // The bare PC, left behind in a register.
        uses.escaped.remove(&pc);
    }
    let values: Vec<_> = uses.jumped_to.union(&uses.escaped).copied().collect();
    match values[..] {
        [] => Meaning::Hint,
        [value] if !uses.jumped_to.is_empty() || is_function(&value) => {
            requests.escaped.extend(uses.escaped);
            Meaning::Code(value)
        }
        _ => {
            requests.pinned.extend(values.iter().filter(in_code));
            Meaning::Fixed
        }
    }
}
