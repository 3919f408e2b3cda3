//! What a rewrite found and did.

use std::fmt;
use std::ops::AddAssign;

use serde::Serialize;
use smallvec::SmallVec;

use crate::address::Addr;
use crate::{Family, Text};

/// The processor an object was built for, as far as rewriting cares.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Target {
    /// `gfx1250` or `gfx12-5-generic`: code that may need B0.
    Gfx1250,
    /// `gfx1250-strict`: built for A0, never rewritten.
    Gfx1250Strict,
    /// Another GPU, never rewritten.
    #[default]
    Other,
}

impl Target {
    /// The target that an AMDGPU ELF header's `e_flags` name.
    pub fn from_flags(e_flags: u32) -> Self {
        const GFX1250: u8 = 0x49;
        const GFX12_5_GENERIC: u8 = 0x5b;
        const GFX1250_STRICT: u8 = 0xeb;
        match e_flags as u8 {
            GFX1250 | GFX12_5_GENERIC => Self::Gfx1250,
            GFX1250_STRICT => Self::Gfx1250Strict,
            _ => Self::Other,
        }
    }
}

/// The account of one object.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Report<'a> {
    /// What the object was built for.
    pub target: Target,
    /// The size of the input.
    pub input_bytes: usize,
    /// The size of the output; that of the input if nothing was needed.
    pub output_bytes: usize,
    /// Bytes of instructions in the input, padding aside.
    pub code_bytes_before: u64,
    /// Bytes of instructions in the output, padding aside.
    pub code_bytes_after: u64,
    /// How many kernels the object has.
    pub kernel_count: usize,
    /// Sites patched.
    pub patches: Counts,
    /// Triggers left in the code because their family is off, though it is on by default.
    pub left: Counts,
    /// Branches that the output has and the input did not: islands and ways into and out of trampolines.
    pub jumps_added: u32,
    /// The kernels whose code or resources changed.
    pub kernels: Vec<KernelReport<'a>>,
    /// The functions whose code changed, kernels included.
    pub functions: Vec<FunctionReport<'a>>,
    /// What the user should know although the object is good for A0.
    pub warnings: Vec<Warning>,
}

/// What changed for one kernel.
#[derive(Debug, Clone, Serialize)]
pub struct KernelReport<'a> {
    /// The kernel's symbol, without `.kd`.
    pub name: Text<'a>,
    /// What the input asks for.
    pub before: Resources,
    /// What the output asks for.
    pub after: Resources,
    /// Scratch VGPRs found within the input's allocation.
    pub scratch_reused: u16,
    /// Scratch VGPRs above it, for which the descriptor grew.
    pub scratch_above_kd: u16,
    /// Sites patched in the kernel's own code.
    pub patches: Counts,
}

/// What a wave of a kernel occupies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Resources {
    /// VGPRs that the descriptor allocates.
    pub vgprs: u16,
    /// SGPRs in use, by the metadata's count.
    pub sgprs: u16,
    /// Private memory per lane.
    pub private_bytes: u32,
    /// Static LDS per workgroup.
    pub lds_bytes: u32,
    /// The most waves per SIMD that the VGPRs allow.
    pub waves_per_simd: u8,
}

/// Where one function's code went.
#[derive(Debug, Clone, Serialize)]
pub struct FunctionReport<'a> {
    /// The function's symbol; empty if it has none.
    pub name: Text<'a>,
    /// Its address in the input.
    pub address: Addr,
    /// How it was placed.
    pub placement: Placement,
    /// Why it was placed so.
    pub reason: &'static str,
}

/// How a function's edits were fitted in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Placement {
    /// Every edit kept its size.
    InPlace,
    /// Laid out again, with replacements in line.
    Inline,
    /// Every instruction kept its address; longer replacements are in trampolines.
    Pinned,
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::InPlace => "in-place",
            Self::Inline => "inline",
            Self::Pinned => "pinned",
        })
    }
}

/// One kind of doubt about an object, however often it occurs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Warning {
    /// What is in doubt.
    pub message: String,
    /// The first instruction it applies to, if it is about code.
    pub address: Option<Addr>,
    /// How often it applies.
    pub count: u32,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match (self.address, self.count) {
            (None, _) => Ok(()),
            (Some(address), 1) => write!(f, " (at {address})"),
            (Some(address), count) => write!(f, " ({count} times, first at {address})"),
        }
    }
}

/// A number of sites per family. It displays as `clause=3,ds-2addr=1` and serialises as a map.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Counts(SmallVec<[(Family, u32); 2]>);

impl Counts {
    /// Counts `sites` more for `family`.
    pub fn add(&mut self, family: Family, sites: u32) {
        let index = self.0.iter().take_while(|entry| entry.0 < family).count();
        match self.0.get_mut(index) {
            Some(entry) if entry.0 == family => entry.1 += sites,
            _ if sites == 0 => {}
            _ => self.0.insert(index, (family, sites)),
        }
    }

    /// Counts one site less for `family`.
    pub(crate) fn remove(&mut self, family: Family) {
        self.0.retain(|entry| {
            entry.1 -= u32::from(entry.0 == family);
            entry.1 > 0
        });
    }

    /// The count of one family.
    pub fn get(&self, family: Family) -> u32 {
        self.iter().find(|entry| entry.0 == family).map_or(0, |entry| entry.1)
    }

    /// The families that have sites, in table order.
    pub fn iter(&self) -> impl Iterator<Item = (Family, u32)> + '_ {
        self.0.iter().copied()
    }

    /// Whether no site was counted.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl AddAssign<&Counts> for Counts {
    fn add_assign(&mut self, other: &Counts) {
        other.iter().for_each(|(family, sites)| self.add(family, sites));
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (family, sites)) in self.iter().enumerate() {
            write!(f, "{}{family}={sites}", if index == 0 { "" } else { "," })?;
        }
        Ok(())
    }
}

impl Serialize for Counts {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}
