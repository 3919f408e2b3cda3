//! The scalar state that an instruction reads and writes.

use std::hint::select_unpredictable;

use super::field::hwreg;
use super::form::{Codec, Extract, Form};
use super::index::{FORM_COUNT, FORMS, FormId, Page};
use super::inst::padded;
use super::row::{each, implicit};
use super::{Inst, ScalarSet, Sreg, op, source};

/// Scalar registers and SCC, named or implied. A write that is partial or conditional is in both sets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ScalarEffects {
    /// What the outcome may depend on.
    pub reads: ScalarSet,
    /// What may change.
    pub writes: ScalarSet,
}

impl ScalarEffects {
    /// All that is read or written.
    #[inline]
    pub(crate) fn named(self) -> ScalarSet {
        self.reads | self.writes
    }
}

/// The hardware registers that show EXECZ and VCCZ, and SCC.
const STATUS: u32 = 2;
const STATE_PRIV: u32 = 4;

/// Each set of [`implicit`] registers as a `ScalarSet`.
static IMPLIED: [ScalarSet; 2 * implicit::ANY as usize] = {
    let mut sets = [ScalarSet::ALL; 2 * implicit::ANY as usize];
    let mut flags = 0;
    while flags < implicit::ANY {
        // The four lowest flags are in the order of the four highest registers.
        let vcc = ScalarSet::range(Sreg::VCC_LO, (flags & implicit::VCC != 0) as u8);
        sets[flags as usize] = ScalarSet(vcc.0 | ((flags % implicit::VCC) as u128) << Sreg::SCC.0);
        flags += 1;
    }
    sets
};

#[inline(always)]
fn implied(flags: u8) -> ScalarSet {
    IMPLIED[usize::from(flags) % IMPLIED.len()]
}

/// The widths of scalar operands.
const WIDTHS: [u8; 7] = [0, 1, 2, 3, 4, 8, 16];

/// What each source code names, at each width. The last code stands for the VGPRs too.
static NAMED: [ScalarSet; 256 * WIDTHS.len()] = {
    let mut sets = [ScalarSet::EMPTY; _];
    each!((row, &width) in WIDTHS => {
        let mut code = 0;
        while code <= Sreg::EXEC_HI.0 {
            if code != Sreg::NULL.0 {
                sets[256 * row + code as usize] = ScalarSet(ScalarSet::range(Sreg(code), width).0 & !ScalarSet::SCC.0);
            }
            code += 1;
        }
        sets[256 * row + source::SCC as usize] = ScalarSet::SCC;
    });
    sets
};

/// An operand that may be a scalar register.
#[derive(Clone, Copy)]
struct Candidate {
    code: Extract,
    /// Where the sets of its width start in [`NAMED`].
    row: u16,
}

impl Candidate {
    #[inline(always)]
    fn named(&self, words: &[u32; 4]) -> ScalarSet {
        NAMED[usize::from(self.row) + self.code.get(words).min(255) as usize]
    }
}

/// A form's effects in a fixed shape, to be applied with hardly a branch: which operands are scalar is as good as random.
#[derive(Clone, Copy)]
struct Plan {
    reads: [Candidate; 4],
    write: Candidate,
    implied_reads: u8,
    implied_writes: u8,
}

impl Plan {
    const fn of(form: &Form) -> Self {
        let none = Candidate { code: Extract::ZERO, row: 0 };
        let mut plan =
            Self { reads: [none; 4], write: none, implied_reads: form.reads, implied_writes: form.writes };
        let mut reads = 0;
        each!((_index, spec) in form.specs() => {
            match spec.codec {
                Codec::Vcc if spec.access.reads() => plan.implied_reads |= implicit::VCC,
                Codec::Vcc => plan.implied_writes |= implicit::VCC,
                Codec::Source | Codec::Scalar | Codec::ScalarPair => {
                    let mut candidate = Candidate { code: spec.bits, row: 0 };
                    while WIDTHS[candidate.row as usize / 256] != spec.dwords {
                        candidate.row += 256;
                    }
                    if spec.access.reads() {
                        plan.reads[reads] = candidate;
                        reads += 1;
                    }
                    if spec.access.writes() {
                        assert!(plan.write.row == 0, "two scalar results");
                        plan.write = candidate;
                    }
                }
                _ => {}
            }
        });
        plan
    }

    #[inline(always)]
    fn apply(&self, words: &[u32; 4]) -> ScalarEffects {
        let [usual @ .., last] = &self.reads;
        let mut reads = usual.iter().fold(implied(self.implied_reads), |set, read| set | read.named(words));
        if last.row != 0 {
            reads |= last.named(words);
        }
        ScalarEffects { reads, writes: self.writes(words) }
    }

    #[inline(always)]
    fn writes(&self, words: &[u32; 4]) -> ScalarSet {
        implied(self.implied_writes) | self.write.named(words)
    }
}

static PLANS: [Plan; FORM_COUNT] = {
    let mut plans = [Plan::of(FormId::NONE.get()); FORM_COUNT];
    each!((index, form) in FORMS => { plans[index] = Plan::of(form) });
    plans
};

/// A bit that is the top one of no source field.
const ALWAYS_SCALAR: u64 = 1;

/// For each form, the bits of the first two words that are all set if every source is a VGPR, and [`ALWAYS_SCALAR`].
static ALL_VGPRS: [u64; FORM_COUNT] = {
    let mut masks = [0; FORM_COUNT];
    each!((index, form) in FORMS => {
        if form.depends_on_more || form.is_indexed || form.reads & !implicit::EXEC != 0 || form.writes != 0 {
            masks[index] = ALWAYS_SCALAR;
        }
        each!((_index, spec) in form.specs() => {
            masks[index] |= match spec.codec {
                Codec::Source if spec.field.width() == 9 && spec.field.word() < 2 => 1 << (spec.field.low() + 8),
                Codec::Source | Codec::Scalar | Codec::ScalarPair | Codec::Vcc => ALWAYS_SCALAR,
                _ => 0,
            };
        });
    });
    masks
};

/// [`Inst::is_plainly_vector`], given the first two words.
#[inline(always)]
fn is_plainly_vector(bits: u64) -> bool {
    // The constants 0 to 63 have codes whose top bits are 010, and are as good as a VGPR.
    let harmless = bits | bits << 1 & !(bits << 2);
    ALL_VGPRS[Page::of(bits as u32).kind(bits as u32).form.index()] & (!harmless | ALWAYS_SCALAR) == 0
}

/// Of the words of `code` that `starts` has a bit for, those where an instruction starts that may not be
/// [plainly vector](Inst::is_plainly_vector). It decodes none.
#[inline(never)]
pub fn may_name_scalars(code: &[u8], starts: u64) -> u64 {
    let mut spare = None;
    let window: &[u8; 4 * 65] = padded(code, &mut spare);
    let (mut found, mut left) = (0, starts);
    while left != 0 {
        let pair =
            window[4 * (left.trailing_zeros() as usize % 64)..].first_chunk().expect("there is a spare word");
        let later = left & (left - 1);
        found |= select_unpredictable(is_plainly_vector(u64::from_le_bytes(*pair)), 0, left ^ later);
        left = later;
    }
    found
}

impl Inst {
    /// Whether a glance shows that its only scalar effect is to read EXEC, as for most of a matrix kernel.
    #[inline(always)]
    pub fn is_plainly_vector(&self) -> bool {
        is_plainly_vector(self.first_pair())
    }

    /// Whether it may change which lanes are active.
    #[inline(always)]
    pub fn writes_exec(&self) -> bool {
        let plan = &PLANS[self.kind.form.index()];
        (plan.write.row != 0 || plan.implied_writes != 0) && plan.writes(&self.words).contains(Sreg::EXEC_LO)
    }

    /// What it reads and writes of the scalar state, in wave32.
    ///
    /// Unknown opcodes and `s_movrel*` read everything, and write everything unless their result is named.
    #[inline(never)]
    pub fn scalar_effects(&self) -> ScalarEffects {
        self.scalar_effects_inline()
    }

    /// [`Self::scalar_effects`] for the loops that visit every instruction.
    #[inline(always)]
    pub(crate) fn scalar_effects_inline(&self) -> ScalarEffects {
        if self.kind.second != FormId::NONE {
            // Neither the halves of a dual instruction nor a scaled WMMA write a scalar register.
            return ScalarEffects { reads: self.reads_of_both_halves(), writes: ScalarSet::EMPTY };
        }
        let mut effects = PLANS[self.kind.form.index()].apply(&self.words);
        if self.op() == op::S_GETREG_B32 {
            effects.reads |= implied(match self.get(hwreg::ID) {
                STATUS => implicit::EXEC | implicit::VCC,
                STATE_PRIV => implicit::SCC,
                _ => 0,
            });
        }
        effects
    }

    #[inline(never)]
    fn reads_of_both_halves(&self) -> ScalarSet {
        let reads = |form: FormId, words| PLANS[form.index()].apply(words).reads;
        reads(self.kind.form, &self.body().words) | reads(self.kind.second, &self.words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::isa::{Format, Operand, Tuple, Value};

    /// Every opcode in every format, and the scaled WMMAs, with random operands.
    fn samples() -> impl Iterator<Item = Inst> {
        let mut random = fastrand::Rng::with_seed(1);
        let plain = Format::ALL.iter().flat_map(|format| {
            (0..=format.opcode().max())
                .map(|opcode| (*format, format.opcode().insert(format.encoding(), opcode)))
        });
        plain.flat_map(|sample| [sample; 32]).filter_map(move |(format, fixed)| {
            let mut words = [(); 4].map(|()| random.u32(..));
            for field in [format.identity().0, format.opcode()] {
                words[0] = field.insert(words[0], field.extract(fixed));
            }
            words[2] = words[2] & 0xffff | random.choice([0xcc33_0000, 0xcc88_0000, words[2]])?;
            let inst = Inst::from_words(words)?;
            // Chance alone would seldom name EXEC or announce a DPP word.
            let code = random.choice([Sreg::EXEC_LO.0, source::DPP16])?;
            let chosen = inst.operands().nth(random.usize(..8)).filter(|operand| operand.field.width() >= 7);
            Some(chosen.map_or(inst, |Operand { field, .. }| inst.with(field, u32::from(code) & field.max())))
        })
    }

    #[test]
    fn shortcuts_agree_with_scalar_effects() {
        let mut passed_over = 0;
        for inst in samples() {
            let ScalarEffects { reads, writes } = inst.scalar_effects();
            assert_eq!(inst.writes_exec(), writes.contains(Sreg::EXEC_LO), "{inst}");
            let code: Vec<_> = inst.words().iter().flat_map(|word| word.to_le_bytes()).collect();
            assert_eq!(may_name_scalars(&code, 1) == 0, inst.is_plainly_vector(), "{inst}");
            if inst.is_plainly_vector() {
                assert_eq!((reads - implied(implicit::EXEC)) | writes, ScalarSet::EMPTY, "{inst}");
                assert!(!inst.op().is_indexed(), "{inst}");
                passed_over += 1;
            }
        }
        assert!(passed_over > 10_000, "{passed_over}");
    }

    #[test]
    fn tuples_are_the_operands_that_name_vgprs() {
        let tuple = |Operand { slot, access, dwords, value, .. }| {
            let Value::Vgpr { index, role } = value else { return None };
            Some(Tuple { slot, access, dwords, index, role })
        };
        for inst in samples() {
            let mut tuples = Vec::new();
            inst.for_each_tuple(|tuple| tuples.push(tuple));
            assert_eq!(tuples, inst.operands().filter_map(tuple).collect::<Vec<_>>(), "{inst}");
        }
    }
}
