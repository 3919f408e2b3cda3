//! How many VGPRs a function may use, given every kernel that can reach it.

use std::sync::OnceLock;

use crate::analysis::{Function, Program};
use crate::code_object::{Kernel, VGPR_GRANULE, most_vgprs_for, waves_per_simd};

const LARGEST_WORKGROUP: u16 = 1024;
/// Four SIMDs of 32 lanes hold a workgroup.
const LANES_PER_WAVE_SLOT: u16 = 4 * 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Budget {
    pub allocated: u16,
    /// The most that cost no wave.
    pub free: u16,
    /// The most with which the largest workgroup can still be launched.
    pub launchable: u16,
}

impl Budget {
    fn of(kernel: &Kernel) -> Self {
        if kernel.descriptor.has_dynamic_vgprs() {
            // Only its first block is sure to exist at any given time.
            return Self::exactly(VGPR_GRANULE);
        }
        let allocated = kernel.descriptor.vgprs();
        let free = most_vgprs_for(waves_per_simd(allocated));
        let workgroup = kernel.metadata.max_flat_workgroup_size.map_or(LARGEST_WORKGROUP, |size| size.value);
        let waves = workgroup.min(LARGEST_WORKGROUP).div_ceil(LANES_PER_WAVE_SLOT) as u8;
        Self { allocated, free, launchable: most_vgprs_for(waves).max(free) }
    }

    pub fn exactly(vgprs: u16) -> Self {
        Self { allocated: vgprs, free: vgprs, launchable: vgprs }
    }

    fn tighter(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.into_iter().chain(b).reduce(|a, b| Self {
            allocated: a.allocated.min(b.allocated),
            free: a.free.min(b.free),
            launchable: a.launchable.min(b.launchable),
        })
    }
}

/// Every function's budget, worked out when the first shared function asks.
#[derive(Default)]
pub(super) struct Budgets(OnceLock<Vec<Option<Budget>>>);

impl Budgets {
    /// `None` if no kernel of this object reaches the function, so that its callers are unknown.
    pub fn get(&self, program: &Program, index: usize) -> Option<Budget> {
        let own = |function: &Function| {
            function
                .kernels()
                .map(|kernel| Some(Budget::of(&program.object.kernels[kernel])))
                .fold(None, Budget::tighter)
        };
        if !program.functions[index].is_callable() {
            return own(&program.functions[index]);
        }
        self.0.get_or_init(|| {
            let mut all = program.functions.iter().map(own).collect();
            program.call_graph().push_down(&mut all, Budget::tighter);
            all
        })[index]
    }
}
