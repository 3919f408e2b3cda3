//! The table of patch families. Toggles, reports and the documentation all come from it.

use std::fmt;
use std::str::FromStr;

use crate::Text;

/// What users are told about a family.
#[derive(Debug, serde::Serialize)]
pub struct FamilyInfo {
    /// The name that toggles it.
    pub name: &'static str,
    /// Whether it is applied unless turned off.
    pub default: bool,
    /// The code it acts on.
    pub trigger: &'static str,
    /// What that code becomes.
    pub replacement: &'static str,
    /// Instructions and registers per site, waits and bank switches aside.
    pub cost: &'static str,
    /// How well the defect and the remedy are confirmed.
    pub evidence: &'static str,
}

macro_rules! families {
    ($($variant:ident $name:literal, default: $default:literal,
        trigger: $trigger:literal, replacement: $replacement:literal,
        cost: $cost:literal, evidence: $evidence:literal;)*) => {
        /// One difference between the steppings, with its remedy.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Family {
            $(#[doc = concat!("`", $name, "`: ", $trigger, ".")] $variant,)*
        }

        impl Family {
            /// Every family, in the order they are listed to users.
            pub const ALL: &[Family] = &[$(Family::$variant),*];
        }

        const TABLE: &[FamilyInfo] = &[$(FamilyInfo {
            name: $name, default: $default, trigger: $trigger, replacement: $replacement,
            cost: $cost, evidence: $evidence,
        }),*];
    };
}

families! {
    Clause "clause", default: true,
        trigger: "`s_clause`",
        replacement: "`s_nop 0`",
        cost: "in place",
        evidence: "both AMD rewriters do the same";
    ClusterLoad "cluster-load", default: true,
        trigger: "`cluster_load*`",
        replacement: "the matching `global_load*`, with at least SE scope",
        cost: "in place",
        evidence: "AMD swaps the form without SADDR; the other follows from the ISA guide";
    Ds2Addr "ds-2addr", default: true,
        trigger: "`ds_*_2addr*`",
        replacement: "two single-address operations",
        cost: "2 instructions; 3 if an offset passes 65535",
        evidence: "both AMD rewriters do the same; large offsets and crossed exchanges are derived";
    DsDrain "ds-drain", default: true,
        trigger: "the end of a run of split DS operations",
        replacement: "`s_wait_dscnt 0` after it",
        cost: "1 wait",
        evidence: "both AMD rewriters drain each split; the ISA guide implies none is needed";
    DsAddtid "ds-addtid", default: true,
        trigger: "`ds_{load,store}_addtid_b32`",
        replacement: "an explicit address and a plain DS operation",
        cost: "4 instructions, 3 if M0 is known; a store takes 1 VGPR",
        evidence: "both AMD rewriters do the same";
    TensorMulticast "tensor-multicast", default: true,
        trigger: "`tensor_load_to_lds` whose mask is not known to be zero",
        replacement: "the mask is cleared first, and restored if it is read again; once for a run of loads on one descriptor",
        cost: "2 instructions; 4 and 1 SGPR with the restore",
        evidence: "both AMD rewriters clear the mask";
    AddPc "add-pc", default: true,
        trigger: "`s_add_pc_i64`",
        replacement: "`s_branch`, through islands when far",
        cost: "1 branch per 128 KiB",
        evidence: "faults are reported on A0; the mechanism is not published";
    FlatScratchBase "flat-scratch-base", default: true,
        trigger: "`src_flat_scratch_base_*` as a 64-bit source",
        replacement: "SALU reads the low selector; VALU reads a copy in SGPRs",
        cost: "in place, or 2 instructions and 2 SGPRs",
        evidence: "AMD's second rewriter does the same";
    SetregMode "setreg-mode", default: true,
        trigger: "`s_setreg*` to MODE",
        replacement: "two `v_nop` before it",
        cost: "up to 3 instructions",
        evidence: "AMD's second rewriter does the same";
    BarrierIsfirst "barrier-isfirst", default: true,
        trigger: "`s_barrier_signal_isfirst -3`",
        replacement: "`s_barrier_signal -3` if SCC is not read; otherwise refused",
        cost: "in place",
        evidence: "AMD reports the race; the remedy is derived";
    BarrierState "barrier-state", default: true,
        trigger: "`s_get_barrier_state` of a negative id",
        replacement: "kept, with a warning",
        cost: "none",
        evidence: "which ids and which field are affected is not published";
    MonitorSleep "monitor-sleep", default: true,
        trigger: "`s_monitor_sleep` without a time limit",
        replacement: "`s_monitor_sleep 127`",
        cost: "in place",
        evidence: "LLVM's A0 target does the same";
    Sethalt "sethalt", default: false,
        trigger: "`s_sethalt`",
        replacement: "`s_nop 0`; while off, it is kept, with a warning beside a scaled WMMA",
        cost: "in place",
        evidence: "proposed for AMD's first rewriter, not merged";
    EntryPrologue "entry-prologue", default: false,
        trigger: "a kernel entry without the compiler's prologue",
        replacement: "a zeroed-address prefetch and a `v_nop` first",
        cost: "3 instructions per kernel",
        evidence: "both steppings are affected alike; AMD ships it off";
    WmmaK128F32 "wmma-k128-f32", default: true,
        trigger: "`v_wmma_f32_16x16x128_{fp8,bf8}_*`",
        replacement: "one f8f6f4 WMMA with neutral scales",
        cost: "1 instruction",
        evidence: "AMD's second rewriter does the same";
    WmmaK128F16 "wmma-k128-f16", default: true,
        trigger: "`v_wmma_f16_16x16x128_{fp8,bf8}_*`",
        replacement: "C is widened, multiplied in f32 and packed once",
        cost: "13 instructions and 8 VGPRs, 5 with a constant C; up to 17 more and 3 SGPRs for EXEC and float modes",
        evidence: "that B0 rounds only once is unconfirmed";
    WmmaM32F4 "wmma-m32-f4", default: true,
        trigger: "`v_wmma*_32x16x128_f4`",
        replacement: "two 16-row FP4 WMMAs",
        cost: "2 instructions; 6 and 8 VGPRs if each half overwrites the other's operands",
        evidence: "AMD's second rewriter does the same";
    WmmaScale16 "wmma-scale16", default: false,
        trigger: "`v_wmma_scale16_*`",
        replacement: "two block-32 passes; not bit-exact",
        cost: "20 to 72 instructions and 9 to 42 VGPRs per 16 rows; 1 if both scales are scalar",
        evidence: "later sources say A0 has the instruction";
    Vop3pxWrap "vop3px-wrap", default: true,
        trigger: "an f8f6f4 WMMA without a scale prefix",
        replacement: "the neutral prefix before it",
        cost: "8 bytes",
        evidence: "follows from the trap handlers; AMD's second rewriter does the same";
    Vop3px2Src2 "vop3px2-src2", default: true,
        trigger: "a scale prefix whose unused source is not 0x100",
        replacement: "the field is set",
        cost: "in place",
        evidence: "both AMD rewriters do the same";
    WmmaCoexec "wmma-coexec", default: true,
        trigger: "a dependent instruction too near a WMMA",
        replacement: "`v_nop` up to the A0 distance",
        cost: "the deficit",
        evidence: "the distances are those clang 22 emits";
    WmmaDrain "wmma-drain", default: true,
        trigger: "a use of an 8-, 6- or 4-bit WMMA's registers under expert scheduling",
        replacement: "`s_wait_alu depctr_va_vdst(0)` before the first such use",
        cost: "1 wait",
        evidence: "AMD's second rewriter waits after each WMMA; the later wait is derived";
    CvtE5m3 "cvt-e5m3", default: true,
        trigger: "an f32-fp8 conversion with `clamp`",
        replacement: "UE5M3 computed with VALU instructions",
        cost: "unpack 6 instructions and 1 VGPR; pack 20 to 25, stochastic 13 to 16, and up to 3 VGPRs; DPP adds 2 and 1",
        evidence: "the rule of AMD's second rewriter; negative inputs and the overflow edge are unconfirmed";
    CvtScaleBlock16 "cvt-scale-block16", default: true,
        trigger: "`v_cvt_scale_pk*` with a block-16 `scale_sel`",
        replacement: "block-32 selects",
        cost: "2 instructions and 1 VGPR, 3 more if EXEC may be partial; 8-bit formats 6 or 10, and 4 or 8 VGPRs",
        evidence: "derived from the ISA guide; selects 9 and 10 are disputed";
}

impl Family {
    /// The family's row of the table.
    pub const fn info(self) -> &'static FamilyInfo {
        &TABLE[self as usize]
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.info().name)
    }
}

impl serde::Serialize for Family {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.info().name)
    }
}

/// A set of families. It parses from a list of names, or `all`; case, spaces, `_` for `-` and
/// empty items do not matter.
///
/// ```
/// use hotswap_tool::{Families, Family};
///
/// let off: Families = "Clause, ds_2addr,".parse()?;
/// assert!(!Families::toggled(Families::NONE, off).contains(Family::Ds2Addr));
/// # Ok::<(), hotswap_tool::UnknownFamily>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Families(u32);

impl Families {
    /// No family.
    pub const NONE: Self = Self(0);
    /// Every family, those that are off by default included.
    pub const ALL: Self = Self((1 << TABLE.len()) - 1);

    /// The defaults with `enable` turned on and `disable` turned off.
    ///
    /// A name wins over `all`, so disabling `all` and enabling one family leaves just that one.
    /// A family named in both lists stays on, which is the safe side.
    pub fn toggled(enable: Self, disable: Self) -> Self {
        if enable == Self::ALL && disable != Self::ALL {
            return Self(enable.0 & !disable.0);
        }
        Self(Self::default().0 & !disable.0 | enable.0)
    }

    /// Whether `family` is in the set.
    pub const fn contains(self, family: Family) -> bool {
        self.0 >> family as u32 & 1 != 0
    }

    /// The set with `family` added.
    pub const fn with(self, family: Family) -> Self {
        Self(self.0 | 1 << family as u32)
    }

    /// The set with `family` removed.
    pub const fn without(self, family: Family) -> Self {
        Self(self.0 & !(1 << family as u32))
    }

    /// The members, in table order.
    pub fn iter(self) -> impl Iterator<Item = Family> {
        Family::ALL.iter().copied().filter(move |&family| self.contains(family))
    }
}

impl Default for Families {
    fn default() -> Self {
        Self::ALL.iter().filter(|family| family.info().default).collect()
    }
}

impl FromIterator<Family> for Families {
    fn from_iter<I: IntoIterator<Item = Family>>(families: I) -> Self {
        families.into_iter().fold(Self::NONE, Self::with)
    }
}

impl fmt::Display for Families {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(|family| family.info().name).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Debug for Families {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{self}]")
    }
}

/// A name that is not in the family table.
#[derive(Debug, Clone, thiserror::Error)]
#[error("unknown family `{}`; valid names are all,{}", Text(.0.as_bytes()), Families::ALL)]
pub struct UnknownFamily(pub String);

impl FromStr for Families {
    type Err = UnknownFamily;

    fn from_str(list: &str) -> Result<Self, UnknownFamily> {
        // Environment files of container tools keep the quotes around a value.
        let items = list.split(|c: char| c.is_whitespace() || ",;\"'".contains(c));
        items.filter(|item| !item.is_empty()).try_fold(Self::NONE, |set, item| {
            let name = item.to_ascii_lowercase().replace('_', "-");
            match Self::ALL.iter().find(|family| family.info().name == name) {
                Some(family) => Ok(set.with(family)),
                None if name == "all" => Ok(Self::ALL),
                None => Err(UnknownFamily(item.to_owned())),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn toggled(enable: &str, disable: &str) -> Families {
        Families::toggled(enable.parse().unwrap(), disable.parse().unwrap())
    }

    #[test]
    fn spelling_does_not_matter() {
        let parsed: Families = "\" DS_2addr,, clause\"\r".parse().unwrap();
        assert_eq!(parsed.to_string(), "clause,ds-2addr");
    }

    #[test]
    fn a_name_wins_over_all() {
        assert_eq!(toggled("clause", "all").to_string(), "clause");
        assert_eq!(toggled("all", "clause"), Families::ALL.without(Family::Clause));
        assert_eq!(toggled("clause", "clause"), Families::default());
    }

    #[test]
    fn an_unknown_name_lists_the_valid_ones() {
        let message = "clause,ds2addr".parse::<Families>().unwrap_err().to_string();
        assert!(message.contains("`ds2addr`") && message.contains("ds-2addr"), "{message}");
    }
}
