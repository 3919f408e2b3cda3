//! `monitor-sleep`: a sleep without a time limit may never end on A0.
//!
//! Trigger: `s_monitor_sleep` with its "forever" bit. It becomes the longest bounded sleep, which
//! callers cannot tell from a spurious wake-up.

use super::Rule;
use crate::Family;
use crate::isa::{asm, op};

const FOREVER: u16 = 1 << 15;
const LONGEST: u32 = 127;

pub const RULE: Rule = Rule {
    family: Family::MonitorSleep,
    ops: &[op::S_MONITOR_SLEEP],
    applies: |site| site.inst.simm16() & FOREVER != 0,
    rewrite: |site| {
        site.emit(asm::s_monitor_sleep(LONGEST));
        Ok(())
    },
};
