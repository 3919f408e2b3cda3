//! The waits that inserted code needs for its own work.

use super::lds::is_two_address;
use super::reader::{Cursor, drains, drains_lds, drains_valu};
use super::triggers::{names_mode, writes_mode};
use super::wave::field_mask;
use crate::isa::field::depctr;
use crate::isa::{Banks, Class, Inst, Vgpr, VgprSet, op};

/// What a sequence has begun and must wait for.
#[derive(Default)]
pub struct InFlight {
    valu_results: VgprSet,
    lds_sources: VgprSet,
    lds_results: VgprSet,
    pub has_lds: bool,
    has_salu_result: bool,
    /// How many saved copies of MODE are yet to be written back.
    pub saved_modes: usize,
    has_just_set_mode: bool,
}

/// The VGPRs that `inst` writes, or those that it reads.
pub fn registers(inst: &Inst, banks: Banks, written: bool) -> impl Iterator<Item = (Vgpr, u8)> + Clone {
    let used = inst.operands().filter(move |o| if written { o.access.writes() } else { o.access.reads() });
    used.filter_map(move |operand| Some((operand.vgpr(banks)?, operand.dwords)))
}

impl InFlight {
    /// Notes `inst`, or names the wait that it lacks.
    pub fn issue(
        &mut self,
        inst: &Inst,
        banks: Banks,
        is_active: bool,
        cursor: Cursor,
        is_expert: bool,
    ) -> Result<(), &'static str> {
        if std::mem::replace(&mut self.has_just_set_mode, writes_mode(inst)) {
            if inst.op() == op::S_SET_VGPR_MSB {
                return Err("is lost directly after a MODE write");
            }
            self.saved_modes = self.saved_modes.saturating_sub(1);
        }
        let class = inst.op().class();
        match class {
            Class::Control if inst.op() == op::S_SET_VGPR_MSB && !cursor.replays_done => {
                return Err("needs `s_wait_xcnt 0` first, or a replayed access sees the new banks");
            }
            Class::Control => self.wait(inst),
            Class::Salu => {
                self.has_salu_result = true;
                let saves_banks = || names_mode(inst) && field_mask(inst) & Banks(u8::MAX).mode_bits() != 0;
                self.saved_modes += usize::from(inst.op() == op::S_GETREG_B32 && saves_banks());
            }
            Class::Tensor if self.has_salu_result => {
                return Err("needs a wait for the SGPR written before it");
            }
            Class::Ds | Class::Valu | Class::Trans if is_active => {
                let (reads, writes) = (registers(inst, banks, false), registers(inst, banks, true));
                let is_lds = class == Class::Ds;
                for (first, count) in reads {
                    if self.lds_results.intersects_range(first, count) {
                        return Err("reads a register before its load is waited for");
                    } else if is_lds && is_expert && self.valu_results.intersects_range(first, count) {
                        return Err("needs a wait for the VALU result that it reads");
                    }
                }
                for (first, count) in writes {
                    if is_expert && self.lds_sources.intersects_range(first, count) {
                        return Err("overwrites a register that an LDS operation may not have read yet");
                    }
                    if is_lds { &mut self.lds_results } else { &mut self.valu_results }.insert(first, count);
                }
                if is_lds && is_expert {
                    registers(inst, banks, false)
                        .for_each(|(first, count)| self.lds_sources.insert(first, count));
                }
                // With its family off, such an access is no split, and may follow the tail of another site.
                self.has_lds |= is_lds && !is_two_address(inst.op());
            }
            _ => {}
        }
        Ok(())
    }

    fn wait(&mut self, inst: &Inst) {
        if drains_lds(inst) {
            (self.lds_sources, self.lds_results, self.has_lds) = (VgprSet::EMPTY, VgprSet::EMPTY, false);
        }
        if drains_valu(inst) {
            self.valu_results = VgprSet::EMPTY;
        }
        if drains(inst, depctr::VM_VSRC) {
            self.lds_sources = VgprSet::EMPTY;
        }
        self.has_salu_result &= !drains(inst, depctr::SA_SDST);
    }
}
