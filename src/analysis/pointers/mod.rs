//! Code addresses that the program builds from its own PC, and where its indirect jumps lead.
//!
//! An address is repaired where it is built, so all that is needed is what each builder means. The
//! value may then travel anywhere, and a call through an unknown pointer needs no proof.

mod flow;
mod meaning;
mod requests;
mod state;
mod step;
mod target;

use std::ops::Range;

use smallvec::SmallVec;

use self::requests::Request;
use super::{Control, Function};
use crate::Error;
use crate::address::{Addr, Offset};
use crate::code_object::CodeObject;
use crate::isa::{Slot, Sreg, Value, op};
use crate::order::SharedSort;
use crate::parallel::Threads;

/// Where the calling convention keeps the return address.
const RETURN_ADDRESS: Sreg = Sreg(30);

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
    /// They only feed instruction prefetch, so they may stay relative to the moved PC.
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

    fn is_unexplained(&self, function: &Function) -> bool {
        self.unknown && !self.is_return(function)
    }

    /// Whether it has the form that the calling convention gives a return.
    pub(super) fn is_return(&self, function: &Function) -> bool {
        let inst = function.inst(self.at);
        inst.op() == op::S_SET_PC_I64
            && inst.scalar(Slot::Src0) == Some(RETURN_ADDRESS)
            && function.is_callable()
    }
}

/// Fills in every function's builders and jumps, pins those that cannot move, and adds to `data`.
/// Returns whether some jump's target is computed at run time.
pub(super) fn resolve(
    object: &CodeObject,
    functions: &mut [Function],
    data: &mut Vec<Range<Addr>>,
    threads: Threads,
) -> Result<bool, Error> {
    let all = parking_lot::Mutex::new(Vec::new());
    threads.try_for_each(functions, |_, function| {
        let mut requests = Vec::new();
        resolve_function(object, function, &mut requests)?;
        if !requests.is_empty() {
            all.lock().append(&mut requests);
        }
        Ok(())
    })?;
    requests::grant(object, functions, data, all.into_inner())
}

fn resolve_function(
    object: &CodeObject,
    function: &mut Function,
    requests: &mut Vec<Request>,
) -> Result<(), Error> {
    let (mut builders, mut jumps) = (Vec::new(), Vec::new());
    let mut needs_flow = false;
    for &mark in &function.marks {
        match (mark.op, Control::of(mark.op)) {
            (op::S_GET_PC_I64, _) => builders.extend(builder(function, mark.at)),
            (op::S_ADD_PC_I64, _) if function.branch_target(mark).is_none() => {
                requests.push(Request::Open(function.start + mark.at));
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

    // Compiled code mostly builds an address to jump to it on the spot, or to reach data. Only what
    // is left unexplained after that needs following through the function.
    let mut computed = Vec::new();
    for jump in &mut jumps {
        if let Some((index, target)) = target::built_on_the_spot(function, &builders, jump.at) {
            builders[index].meaning = Meaning::Code(target);
            *jump = Jump::to(jump.at, target);
        } else if target::is_computed(function, jump.at)
            || !jump.is_return(function) && target::is_sum(function, jump.at)
        {
            computed.push(jump.at);
            needs_flow = true;
        } else {
            needs_flow |= !builders.is_empty() && !jump.is_return(function);
        }
    }
    let value = |builder: &Builder| {
        builder.addend.map(|addend| (function.start + builder.at).offset(4).offset(addend))
    };
    let is_data = |builder: &Builder| value(builder).is_some_and(|value| object.section_at(value).is_none());
    needs_flow |= builders.iter().any(|builder| builder.meaning == Meaning::Fixed && !is_data(builder));

    jumps.extend(function.jumps.iter().cloned());
    jumps.sort_by_number(|jump| jump.at.0.into());
    if needs_flow {
        // A long branch leaves its target in a register, and thousands of them would pile up at every label.
        let label = |builder: &Builder| match builder.meaning {
            Meaning::Code(target) => function.offset_of(target).map(|_| target),
            _ => None,
        };
        // Addresses of data are most of what there is to follow, and matter only to a jump that nothing else explains.
        let settled =
            jumps.iter().filter(|jump| !jump.leaves(function)).map(|jump| jump.at).collect::<Vec<_>>();
        let mut follow = |all: bool| {
            let is_followed = |builder: &Builder| label(builder).is_none() && (all || !is_data(builder));
            let found = flow::follow(object, function, &builders, &is_followed, &settled, &mut jumps)?;
            Ok::<_, Error>((found, jumps.iter().any(|jump| jump.is_unexplained(function))))
        };
        let (mut found, mut is_unexplained) = follow(false)?;
        if is_unexplained && builders.iter().any(is_data) {
            (found, is_unexplained) = follow(true)?;
        }
        for (builder, uses) in builders.iter_mut().zip(found.builders) {
            match label(builder) {
                Some(target) => requests.extend(is_unexplained.then_some(Request::Enter(target))),
                None => {
                    builder.meaning =
                        meaning::decide(object, function.start + builder.at + Offset(4), uses, requests)
                }
            }
        }
        requests.extend(found.escaped_returns.into_iter().map(Request::Enter));
        computed.retain(|&at| {
            jumps.binary_search_by_key(&at, |jump| jump.at).is_ok_and(|index| jumps[index].unknown)
        });
        computed.extend(found.computed_jumps);
    }
    for at in computed {
        requests.push(Request::Open(function.start + at));
        if function.inst(at).op() == op::S_SET_PC_I64
            && (builders.is_empty() || Jump::unknown(at).is_return(function))
        {
            requests.push(Request::OpenCallers(function.start + at));
        }
    }
    for jump in &jumps {
        for &target in &jump.targets {
            match function.offset_of(target) {
                Some(at) => function.labels.insert(at),
                None => requests.push(Request::Jump { to: target, from: function.start + jump.at }),
            }
        }
    }
    (function.builders, function.jumps) = (builders.into(), jumps.into());
    Ok(())
}

fn builder(function: &Function, at: Offset) -> Option<Builder> {
    let pair = function.inst(at).scalar(Slot::Dst)?;
    let next =
        function.instructions(at + 4..function.size()).next().filter(|&(at, _)| !function.is_label(at));
    let addend = next.and_then(|(_, add)| {
        let in_place = [Slot::Dst, Slot::Src0].map(|slot| add.scalar(slot)) == [Some(pair); 2];
        match (add.op(), add.operand(Slot::Src1)?.value) {
            _ if !in_place || add.literal().is_none() => None,
            (op::S_ADD_NC_U64, Value::Constant(value)) => Some(value as i64),
            (op::S_SUB_NC_U64, Value::Constant(value)) => Some((value as i64).wrapping_neg()),
            _ => None,
        }
    });
    Some(Builder { at, pair, addend, meaning: Meaning::Fixed })
}
