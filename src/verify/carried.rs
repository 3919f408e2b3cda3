//! What inserted code leaves for later code on the same path to put back.
//!
//! A path that carries something joins no other, so each is judged by what it has itself run.

use smallvec::SmallVec;

use super::reader::is_scalar_work;
use super::triggers::mask_register;
use crate::analysis::Control;
use crate::isa::{Banks, Inst, Sreg, op};

/// The VGPR banks on one path through both objects.
#[derive(Clone, Copy, PartialEq)]
pub struct PathBanks {
    pub original: Banks,
    pub actual: Banks,
}

/// A multicast mask that is cleared although the original will read it.
#[derive(Clone, Copy, PartialEq)]
pub struct SavedMask {
    pub mask: Sreg,
    /// Where its value waits.
    pub copy: Sreg,
}

#[derive(Clone, Default, PartialEq)]
pub struct Carried {
    /// Kept while the two differ, or a replacement is unfinished.
    pub banks: Option<PathBanks>,
    pub masks: SmallVec<[SavedMask; 2]>,
}

/// The banks that an `s_set_vgpr_msb` names as the previous ones, and those that it sets.
pub fn switch(inst: &Inst) -> Option<[Banks; 2]> {
    (inst.op() == op::S_SET_VGPR_MSB).then(|| inst.simm16().to_be_bytes().map(Banks))
}

impl Carried {
    /// The banks in force, if they are not the original's.
    pub fn other_banks(&self) -> Option<Banks> {
        self.banks.filter(|banks| banks.actual != banks.original).map(|banks| banks.actual)
    }

    /// Whether the registers and modes are the original's.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.other_banks().is_none() && self.masks.is_empty()
    }

    /// What must be put back before the original's `inst` may run.
    pub fn obstacle(&self, inst: &Inst) -> Option<String> {
        if self.other_banks().is_some() && !is_scalar_work(inst) {
            return Some("the VGPR banks or float modes are not put back".into());
        }
        self.masks.iter().find(|saved| saved.is_disturbed_by(inst)).map(|saved| {
            format!("s{} is overwritten, and `{inst}` comes before it is put back", saved.mask.0)
        })
    }

    /// Whether `inst` puts back something that is carried.
    pub fn is_put_back_by(&self, inst: &Inst) -> bool {
        let restores = |saved: &SavedMask| {
            let effects = inst.scalar_effects();
            effects.writes.contains(saved.mask) && effects.reads.contains(saved.copy)
        };
        self.other_banks().is_some()
            && switch(inst).map(|[_, to]| to) == self.banks.map(|banks| banks.original)
            || self.masks.iter().any(restores)
    }
}

impl SavedMask {
    fn is_disturbed_by(self, inst: &Inst) -> bool {
        let is_load_of_run = inst.op() == op::TENSOR_LOAD_TO_LDS
            && mask_register(inst) == self.mask
            && inst.operands_naming(self.mask) == 1;
        let named = inst.scalar_effects().named();
        Control::of(inst.op()).is_some()
            || named.contains(self.copy)
            || named.contains(self.mask) && !is_load_of_run
    }
}
