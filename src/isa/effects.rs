//! The scalar state that an instruction reads and writes.

use super::field::hwreg;
use super::form::{Codec, Extract, Form};
use super::index::{FORM_COUNT, FORMS, FormId};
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

/// The widths of scalar operands.
const WIDTHS: [u8; 7] = [0, 1, 2, 3, 4, 8, 16];

/// What each source code names, at each width. The last code stands for the VGPRs too.
static NAMED: [[ScalarSet; 256]; WIDTHS.len()] = {
    let mut sets = [[ScalarSet::EMPTY; 256]; WIDTHS.len()];
    each!((row, &width) in WIDTHS => {
        let mut code = 0;
        while code <= Sreg::EXEC_HI.0 {
            if code != Sreg::NULL.0 {
                sets[row][code as usize] = ScalarSet(ScalarSet::range(Sreg(code), width).0 & !ScalarSet::SCC.0);
            }
            code += 1;
        }
        sets[row][source::SCC as usize] = ScalarSet::SCC;
    });
    sets
};

/// An operand that may be a scalar register.
#[derive(Clone, Copy)]
struct Candidate {
    code: Extract,
    /// A position in [`WIDTHS`].
    width: u8,
}

impl Candidate {
    #[inline(always)]
    fn named(self, words: &[u32; 4]) -> ScalarSet {
        NAMED[usize::from(self.width)][self.code.get(words).min(255) as usize]
    }
}

/// A form's effects in a fixed shape, to be applied with no branch: which operands are scalar is as good as random.
#[derive(Clone, Copy)]
struct Plan {
    reads: [Candidate; 4],
    write: Candidate,
    implied_reads: u8,
    implied_writes: u8,
}

impl Plan {
    const fn of(form: &Form) -> Self {
        let none = Candidate { code: Extract::ZERO, width: 0 };
        let mut plan =
            Self { reads: [none; 4], write: none, implied_reads: form.reads, implied_writes: form.writes };
        let mut reads = 0;
        each!((_index, spec) in form.specs() => {
            match spec.codec {
                Codec::Vcc if spec.access.reads() => plan.implied_reads |= implicit::VCC,
                Codec::Vcc => plan.implied_writes |= implicit::VCC,
                Codec::Source | Codec::Scalar | Codec::ScalarPair => {
                    let mut candidate = Candidate { code: spec.bits, width: 0 };
                    while WIDTHS[candidate.width as usize] != spec.dwords {
                        candidate.width += 1;
                    }
                    if spec.access.reads() {
                        plan.reads[reads] = candidate;
                        reads += 1;
                    }
                    if spec.access.writes() {
                        assert!(plan.write.width == 0, "two scalar results");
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
        let implied = |flags: u8| IMPLIED[usize::from(flags) % IMPLIED.len()];
        let reads = self.reads.iter().fold(implied(self.implied_reads), |set, read| set | read.named(words));
        ScalarEffects { reads, writes: implied(self.implied_writes) | self.write.named(words) }
    }
}

static PLANS: [Plan; FORM_COUNT] = {
    let mut plans = [Plan::of(FormId::NONE.get()); FORM_COUNT];
    each!((index, form) in FORMS => { plans[index] = Plan::of(form) });
    plans
};

/// For each form, the bits of its first two words that are all set if every source is a VGPR. No
/// instruction has all 64 set, which stands for a form that always names a scalar register.
static ALL_VGPRS: [u64; FORM_COUNT] = {
    let mut masks = [0; FORM_COUNT];
    each!((index, form) in FORMS => {
        if form.reads & !implicit::EXEC != 0 || form.writes != 0 {
            masks[index] = u64::MAX;
        }
        each!((_index, spec) in form.specs() => {
            masks[index] |= match spec.codec {
                Codec::Source if spec.field.width() == 9 && spec.field.word() < 2 => 1 << (spec.field.low() + 8),
                Codec::Source | Codec::Scalar | Codec::ScalarPair | Codec::Vcc => u64::MAX,
                _ => 0,
            };
        });
    });
    masks
};

impl Inst {
    /// Whether a glance shows that its only scalar effect is to read EXEC, as for most of a matrix kernel.
    #[inline(always)]
    pub fn is_plainly_vector(&self) -> bool {
        self.second == FormId::NONE && ALL_VGPRS[self.form.index()] & !self.first_pair() == 0
    }

    /// What it reads and writes of the scalar state, in wave32.
    ///
    /// Unknown opcodes and `s_movrel*` read everything, and write everything unless their result is named.
    pub fn scalar_effects(&self) -> ScalarEffects {
        let plan = |form: FormId| &PLANS[form.index()];
        let mut effects = if self.second == FormId::NONE {
            plan(self.form).apply(&self.words)
        } else {
            // Neither the halves of a dual instruction nor a scaled WMMA write a scalar register.
            let reads =
                plan(self.form).apply(&self.body().words).reads | plan(self.second).apply(&self.words).reads;
            ScalarEffects { reads, writes: ScalarSet::EMPTY }
        };
        if self.op() == op::S_GETREG_B32 {
            effects.reads |= IMPLIED[usize::from(match self.get(hwreg::ID) {
                STATUS => implicit::EXEC | implicit::VCC,
                STATE_PRIV => implicit::SCC,
                _ => 0,
            })];
        }
        effects
    }
}
