//! Which agents need rewritten code.

use std::ffi::c_void;
use std::fmt;

use super::sys::{self, CoreApiTable, Failure, check, hsa_agent_t, hsa_status_t, result_of, text_of};
use crate::hsa_call;
use crate::settings::Stepping;

/// A GPU, as the runtime describes it.
#[derive(Debug, Clone)]
pub struct Gpu {
    /// The runtime's handle.
    pub agent: hsa_agent_t,
    /// Its ISA, such as `amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-`.
    pub isa: Result<String, Failure>,
    /// Its ASIC revision.
    pub revision: Result<u32, Failure>,
}

/// What becomes of an agent's loads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// A gfx1250 A0: they are rewritten.
    A0,
    /// A later gfx1250: they pass.
    B0,
    /// Any other agent: they pass.
    Other,
    /// A query failed, so it may be an A0: they fail.
    Unknown(Failure),
}

impl Verdict {
    /// Whether loads go to the runtime as they came.
    pub fn passes(self) -> bool {
        matches!(self, Self::B0 | Self::Other)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::A0 => f.write_str("A0, code is rewritten"),
            Self::B0 => f.write_str("B0, code is untouched"),
            Self::Other => f.write_str("code is untouched"),
            Self::Unknown(failure) => write!(f, "stepping unknown ({failure}), loads fail"),
        }
    }
}

impl Gpu {
    /// The GPUs of an initialised runtime, in its order.
    ///
    /// # Safety
    /// Each slot of `api` holds the function it is named for.
    pub unsafe fn all(api: &CoreApiTable) -> Result<Vec<Self>, Failure> {
        unsafe extern "C" fn note(agent: hsa_agent_t, agents: *mut c_void) -> hsa_status_t {
            // SAFETY: the context is the vector below.
            unsafe { &mut *agents.cast::<Vec<hsa_agent_t>>() }.push(agent);
            sys::HSA_STATUS_SUCCESS
        }
        let mut agents = Vec::<hsa_agent_t>::new();
        // SAFETY: the caller's promise; the vector outlives the iteration.
        check(unsafe { hsa_call!(api.iterate_agents, Some(note), (&raw mut agents).cast()) })?;
        // SAFETY: the caller's promise.
        Ok(agents.into_iter().filter_map(|agent| unsafe { Self::query(api, agent) }).collect())
    }

    /// Describes `agent`, unless it is known not to be a GPU.
    ///
    /// # Safety
    /// As for [`Gpu::all`].
    pub unsafe fn query(api: &CoreApiTable, agent: hsa_agent_t) -> Option<Self> {
        // SAFETY: each attribute below is read into a value of its documented type.
        let info = |attribute, value| unsafe { hsa_call!(api.agent_get_info, agent, attribute, value) };
        let number = |attribute| result_of(|value: *mut u32| info(attribute, value.cast()));
        if number(sys::HSA_AGENT_INFO_DEVICE).is_ok_and(|device| device != sys::HSA_DEVICE_TYPE_GPU) {
            return None;
        }
        let isa = result_of(|isa: *mut sys::hsa_isa_t| info(sys::HSA_AGENT_INFO_ISA, isa.cast()));
        let isa = isa.and_then(|isa| {
            // SAFETY: `text_of` makes room for the length that the runtime gives.
            let get = |attribute, value| unsafe { hsa_call!(api.isa_get_info_alt, isa, attribute, value) };
            text_of(sys::HSA_ISA_INFO_NAME_LENGTH, sys::HSA_ISA_INFO_NAME, get)
        });
        Some(Self { agent, isa, revision: number(sys::HSA_AMD_AGENT_INFO_ASIC_REVISION) })
    }

    /// What becomes of this GPU's loads. A `stepping` overrides what a gfx1250 reports.
    pub fn verdict(&self, stepping: Option<Stepping>) -> Verdict {
        let processor = match &self.isa {
            Ok(isa) => processor(isa),
            Err(failure) => return Verdict::Unknown(*failure),
        };
        match (processor, stepping, self.revision) {
            ("gfx1250" | "gfx1250-strict", Some(Stepping::B0), _) => Verdict::B0,
            ("gfx1250-strict", ..) | ("gfx1250", Some(Stepping::A0), _) | ("gfx1250", _, Ok(0)) => {
                Verdict::A0
            }
            ("gfx1250", _, Ok(_)) => Verdict::B0,
            ("gfx1250", _, Err(failure)) => Verdict::Unknown(failure),
            _ => Verdict::Other,
        }
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.isa.as_deref().map_or("unknown ISA", processor))?;
        self.revision.map_or(Ok(()), |revision| write!(f, " revision {revision}"))
    }
}

/// The processor in an ISA name. Both it and the features after it may contain hyphens.
fn processor(isa: &str) -> &str {
    let target = isa.split(':').next().unwrap_or(isa);
    target.find("gfx").map_or(target, |start| &target[start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_follows_processor_and_revision() {
        let failure = Failure(sys::HSA_STATUS_ERROR);
        for (isa, revision, verdict) in [
            ("amdgcn-amd-amdhsa--gfx1250", Ok(0), Verdict::A0),
            ("amdgcn-amd-amdhsa--gfx1250:sramecc+:xnack-", Ok(0), Verdict::A0),
            ("amdgpu12.50-amd-amdhsa-unknown-gfx1250", Ok(0), Verdict::A0),
            ("amdgcn-amd-amdhsa--gfx1250-strict:xnack-", Err(failure), Verdict::A0),
            ("amdgcn-amd-amdhsa--gfx1250", Ok(1), Verdict::B0),
            ("amdgcn-amd-amdhsa--gfx1250", Err(failure), Verdict::Unknown(failure)),
            ("amdgcn-amd-amdhsa--gfx1251", Ok(0), Verdict::Other),
            ("amdgcn-amd-amdhsa--gfx942:xnack-", Err(failure), Verdict::Other),
        ] {
            let gpu = Gpu { agent: hsa_agent_t::default(), isa: Ok(isa.into()), revision };
            assert_eq!(gpu.verdict(None), verdict, "{isa}");
        }
    }
}
