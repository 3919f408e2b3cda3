//! Reads the rewritten code along one path, and records it for the hazard check.

use std::ops::Range;

use crate::address::{Addr, Offset};
use crate::analysis::Control;
use crate::code_object::CodeObject;
use crate::isa::field::{depctr, sop};
use crate::isa::{Banks, Class, Field, Inst, Slot, Value, op};

/// What is wrong at a place in the rewritten code.
pub struct Problem {
    pub at: Addr,
    pub text: String,
}

/// A piece of a path through the rewritten code. Numbers are indices of steps.
pub enum Step {
    /// Instructions with the original's operands.
    Copied {
        old: Range<Offset>,
        new: Addr,
    },
    /// An instruction before the original's at `site` or in its place; `banks` if it has others.
    Inserted {
        site: Offset,
        at: Addr,
        inst: Inst,
        banks: Option<Banks>,
    },
    /// The path may also go on there.
    Fork(usize),
    /// The path goes on only there.
    Join(usize),
    /// Control may pass to another function.
    Leave {
        site: Offset,
        at: Addr,
    },
    Stop,
}

/// A place in the rewritten code, and what ran just before it.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    pub at: Addr,
    /// The `v_nop` directly before it.
    pub v_nops: u8,
    /// Whether no memory access can still be replayed.
    pub replays_done: bool,
}

impl Cursor {
    pub fn new(at: Addr) -> Self {
        Self { at, ..Self::default() }
    }

    #[inline]
    pub fn pass(&mut self, inst: &Inst) {
        self.at = self.at.offset(inst.size().into());
        self.v_nops = if inst.op() == op::V_NOP { self.v_nops.saturating_add(1) } else { 0 };
        self.replays_done |=
            inst.op() == op::S_WAIT_IDLE || inst.op() == op::S_WAIT_XCNT && inst.simm16() == 0;
    }
}

pub struct Reader<'r, 'a> {
    pub output: &'r CodeObject<'a>,
    pub steps: Vec<Step>,
    /// How many more words may be looked at. It keeps the time linear whatever the objects hold.
    pub fuel: usize,
}

impl Reader<'_, '_> {
    #[inline]
    pub fn spend(&mut self, words: usize, at: Addr) -> Result<(), Problem> {
        let left = self.fuel.checked_sub(words);
        self.fuel = left.unwrap_or(0);
        left.map(drop).ok_or_else(|| Problem { at, text: "the code here does not come to an end".into() })
    }

    #[inline]
    pub fn read(&mut self, at: Addr) -> Result<Inst, Problem> {
        self.spend(1, at)?;
        let code = self.output.code_at(at).filter(|_| at.0.is_multiple_of(4));
        let code =
            code.ok_or_else(|| Problem { at, text: "control leaves the executable sections".into() })?;
        Inst::decode(code).map_err(|error| Problem { at, text: error.to_string() })
    }

    /// Steps over delays and follows `s_branch`, up to any other instruction or one that is `wanted`.
    #[inline]
    pub fn skip(
        &mut self,
        cursor: &mut Cursor,
        site: Offset,
        wanted: impl Fn(&Inst) -> bool,
    ) -> Result<Inst, Problem> {
        loop {
            let inst = self.read(cursor.at)?;
            if wanted(&inst) {
                return Ok(inst);
            } else if is_delay(&inst) {
                self.steps.push(Step::Inserted { site, at: cursor.at, inst, banks: None });
                cursor.pass(&inst);
            } else if let (op::S_BRANCH, Some(target)) = (inst.op(), target(&inst, cursor.at)) {
                *cursor = Cursor { at: target, v_nops: 0, ..*cursor };
            } else {
                return Ok(inst);
            }
        }
    }

    /// The first instruction from `at` on that is `wanted` or no delay.
    pub fn peek(&mut self, mut at: Addr, wanted: &Inst) -> Option<Inst> {
        loop {
            let inst = self.read(at).ok()?;
            if inst == *wanted || !is_delay(&inst) {
                return Some(inst);
            }
            at = at.offset(inst.size().into());
        }
    }
}

/// Whether `inst` only takes time, so that it may be added anywhere.
#[inline]
pub fn is_delay(inst: &Inst) -> bool {
    matches!(
        inst.op(),
        op::V_NOP
            | op::S_NOP
            | op::S_DELAY_ALU
            | op::S_WAIT_ALU
            | op::S_WAIT_IDLE
            | op::S_WAIT_XCNT
            | op::S_WAIT_KMCNT
            | op::S_WAIT_DSCNT
            | op::S_WAIT_LOADCNT
            | op::S_WAIT_STORECNT
            | op::S_WAIT_LOADCNT_DSCNT
            | op::S_WAIT_STORECNT_DSCNT
    )
}

/// Whether `inst` does the same whatever the VGPR banks are, cannot be replayed, and goes on to the next.
pub fn is_scalar_work(inst: &Inst) -> bool {
    match (inst.op(), inst.op().class()) {
        (op::S_GETREG_B32 | op::S_SETREG_B32 | op::S_SETREG_IMM32_B32, _) => false,
        (op, Class::Salu) => Control::of(op).is_none(),
        (op, _) => is_delay(inst) || op == op::S_DENORM_MODE || op.name().starts_with("s_wait_"),
    }
}

/// Whether `inst` waits until a [`depctr`] counter is zero.
#[inline]
pub fn drains(inst: &Inst, counter: Field) -> bool {
    inst.op() == op::S_WAIT_IDLE || inst.op() == op::S_WAIT_ALU && inst.get(counter) == 0
}

pub fn drains_valu(inst: &Inst) -> bool {
    drains(inst, depctr::VA_VDST)
}

pub fn drains_lds(inst: &Inst) -> bool {
    match inst.op() {
        op::S_WAIT_DSCNT | op::S_WAIT_LOADCNT_DSCNT | op::S_WAIT_STORECNT_DSCNT => inst.simm16() & 0x3f == 0,
        op => op == op::S_WAIT_IDLE,
    }
}

/// Where the direct branch, call or `s_add_pc_i64` at `at` leads.
#[inline]
pub fn target(branch: &Inst, at: Addr) -> Option<Addr> {
    let distance = match (branch.op(), branch.size()) {
        (op::S_ADD_PC_I64, 8) => (branch.literal()? as i32).into(),
        (op::S_ADD_PC_I64, _) => match branch.operand(Slot::Src0)?.value {
            Value::Constant(distance) => distance as i64,
            _ => return None,
        },
        _ => 4 * i64::from(branch.get_signed(sop::SIMM16)),
    };
    Some(at.offset(branch.size().into()).offset(distance))
}
