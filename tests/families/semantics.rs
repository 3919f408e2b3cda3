//! Checks a rewritten case by running it, and by assembling its listing again.

use hotswap_interpreter::{Launch, assert_equivalent};

use crate::harness::{Case, case, listing};

/// Makes EXEC known to be full.
pub const ALL_LANES: &str = "s_mov_b32 exec_lo, -1";
pub const SOME_LANES: &str = "s_mov_b32 exec_lo, 0x0ff3c00f";
pub const EXPERT: &str = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2";

/// Code that reads these physical VGPRs in every lane, which makes them live and shows their values.
pub fn uses(vgprs: impl IntoIterator<Item = u16>) -> String {
    let (mut code, mut current) = (format!("s_wait_idle \n {ALL_LANES} \n"), None);
    for vgpr in vgprs {
        let (bank, index) = (vgpr / 256, vgpr % 256);
        if current.replace(bank) != Some(bank) {
            code += &format!("s_set_vgpr_msb {} \n", bank * 0x55);
        }
        code += &format!("ds_store_b32 v{index}, v{index} \n");
    }
    code
}

/// Sets the banks to one of two values, by a bit that differs between launches. SCC stays live.
pub fn either_banks(one: u8, other: u8) -> String {
    format!(
        "s_load_b32 s2, s[0:1], 0 \n s_wait_kmcnt 0 \n s_set_vgpr_msb {one} \n s_bitcmp1_b32 s2, 0
         s_cbranch_scc1 1 \n s_set_vgpr_msb {other}"
    )
}

impl Case {
    pub fn directives(mut self, directives: &str) -> Self {
        self.kernel.directives = directives.into();
        self
    }

    /// The rewritten kernel does on both steppings what the original does on B0, and LLVM accepts
    /// each of its instructions.
    #[track_caller]
    pub fn is_equivalent(&self) {
        self.is_equivalent_and_is(|listing| listing.join("\n"));
    }

    #[track_caller]
    fn is_equivalent_and_is(&self, expected: impl FnOnce(&[String]) -> String) {
        println!("{}", self.kernel.body.lines().take(12).collect::<Vec<_>>().join("\n"));
        let original = self.kernel.assemble();
        let output = self.check_object(&original, |output, _| output.to_vec());
        assert!(output != original, "nothing was rewritten");
        let actual = listing(&output);
        assert_eq!(actual, listing(&case(&expected(&actual)).kernel.assemble()));
        for seed in 0..2 {
            assert_equivalent(&original, &output, &Launch::seeded(seed).arguments(&[seed]));
        }
    }

    /// The length of what replaces the case's one instruction, waits, spacing and bank switches aside.
    pub fn length(&self) -> usize {
        let is_aside =
            |line: &str| ["s_wait", "v_nop", "s_set_vgpr_msb"].iter().any(|op| line.starts_with(op));
        self.listing().iter().filter(|line| !is_aside(line)).count()
    }

    #[track_caller]
    pub fn is_quiet(&self) {
        self.check(|_, report| assert_eq!(report.warnings, []));
    }
}

/// `site` becomes `expected`, with the same code before and after both, and runs alike.
#[track_caller]
pub fn between(before: &str, after: &str, vgprs: u32, [site, expected]: [&str; 2]) -> Case {
    let case = case(&format!("{before} \n {site} \n {after}")).vgprs(vgprs);
    case.is_equivalent_and_is(|_| format!("{before} \n {expected} \n {after}"));
    case
}
