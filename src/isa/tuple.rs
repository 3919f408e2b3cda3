//! The VGPRs that an instruction names, for passes that need nothing else of its operands.

use smallvec::SmallVec;

use super::index::FormId;
use super::operand::{Located, physical};
use super::{Access, Banks, Inst, Role, Slot, Vgpr};

/// An operand that names VGPRs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuple {
    /// What it is to the instruction.
    pub slot: Slot,
    /// How it is used.
    pub access: Access,
    /// How many registers it spans.
    pub dwords: u8,
    /// The number of the first within its bank.
    pub index: u8,
    /// What selects the bank. `None` means bank 0.
    pub role: Option<Role>,
}

impl Tuple {
    /// Its first physical register.
    #[inline(always)]
    pub fn first(&self, banks: Banks) -> Vgpr {
        physical(self.index, self.role, banks)
    }
}

impl Inst {
    /// Calls `visit` with those of the [operands](Self::operands) that are VGPRs.
    #[inline(always)]
    pub fn for_each_tuple(&self, mut visit: impl FnMut(Tuple)) {
        let form = self.kind.form.get();
        if !(form.is_regular && self.has_operands_in_place()) {
            let mut tuples = SmallVec::new();
            self.add_tuples(&mut tuples);
            return tuples.iter().for_each(|&tuple| visit(tuple));
        }
        for spec in form.specs() {
            if let Some(index) = spec.vgpr_index(spec.code(&self.words)) {
                visit(Tuple {
                    slot: spec.slot,
                    access: spec.access,
                    dwords: spec.dwords,
                    index,
                    role: spec.role,
                });
            }
        }
    }

    #[inline(never)]
    fn add_tuples(&self, tuples: &mut SmallVec<[Tuple; 8]>) {
        let (body, prefix) = (self.body(), self.scale_prefix());
        // On their own, a prefix and its WMMA have their operands in place.
        let is_in_place = prefix.is_some() || self.has_operands_in_place();
        let mut add = |part: &Self, form: FormId| {
            for spec in form.get().specs() {
                if let Some(Located { slot, access, dwords, code, .. }) = part.locate(spec, is_in_place)
                    && let Some(index) = spec.vgpr_index(code.into())
                {
                    tuples.push(Tuple { slot, access, dwords, index, role: spec.role });
                }
            }
        };
        add(&body, self.kind.form);
        add(prefix.as_ref().unwrap_or(self), self.kind.second);
    }
}
