//! Turns a rewrite's plans and layout into its report.

use crate::analysis::Program;
use crate::code_object::{Kernel, VGPR_GRANULE, waves_per_simd};
use crate::layout;
use crate::patch::{self, Plan, ScratchUse};
use crate::{Counts, Family, FunctionReport, KernelReport, Report, Resources, Target, Warning};

/// What is known before anything is placed: sizes, counts and warnings.
pub fn of_plans<'a>(program: &Program<'a>, plans: &[Plan]) -> Report<'a> {
    let code_bytes = program.functions.iter().map(|function| function.code.len() as u64).sum();
    let mut report = Report {
        kernel_count: program.object.kernels.len(),
        code_bytes_before: code_bytes,
        code_bytes_after: code_bytes,
        ..untouched(program.object.elf.bytes, Target::Gfx1250)
    };
    let mut left = Counts::default();
    for (function, plan) in program.functions.iter().zip(plans) {
        report.patches += &plan.patches;
        left += &plan.left;
        for &(message, at) in &plan.warnings {
            match report.warnings.iter_mut().find(|warning| warning.message == message) {
                Some(warning) => warning.count += 1,
                None => report.warnings.push(Warning {
                    message: message.into(),
                    address: Some(function.start + at),
                    count: 1,
                }),
            }
        }
    }
    report.warnings.extend(patch::halt_warning(program, left.get(Family::Sethalt)));
    left.iter()
        .filter(|(family, _)| family.info().default)
        .for_each(|(family, sites)| report.left.add(family, sites));
    report
}

pub fn untouched(input: &[u8], target: Target) -> Report<'static> {
    Report { target, input_bytes: input.len(), output_bytes: input.len(), ..Report::default() }
}

/// The scratch that each kernel must provide, for its own code and for all that it can call.
pub fn scratch_by_kernel(program: &Program, plans: &[Plan]) -> Vec<ScratchUse> {
    let mut by_function: Vec<_> = plans.iter().map(|plan| plan.scratch).collect();
    if program
        .functions
        .iter()
        .zip(plans)
        .any(|(function, plan)| plan.scratch != ScratchUse::default() && function.is_callable())
    {
        program.call_graph().push_up(&mut by_function, ScratchUse::max);
    }
    let mut by_kernel = vec![ScratchUse::default(); program.object.kernels.len()];
    for (function, scratch) in program.functions.iter().zip(by_function) {
        function.kernels().for_each(|kernel| by_kernel[kernel] = scratch);
    }
    by_kernel
}

pub fn add_layout<'a>(
    report: &mut Report<'a>,
    program: &Program<'a>,
    plans: &[Plan],
    layout: &layout::Summary,
    scratch: &[ScratchUse],
) {
    let object = &program.object;
    (report.code_bytes_after, report.jumps_added) = (layout.code_bytes, layout.jumps_added);
    report.kernels.reserve(object.kernels.len());
    report.functions.reserve(plans.len());
    for (index, (function, plan)) in program.functions.iter().zip(plans).enumerate() {
        let changed = function
            .kernels()
            .filter(|&kernel| !plan.edits.is_empty() || scratch[kernel] != ScratchUse::default());
        report
            .kernels
            .extend(changed.map(|kernel| of_kernel(&object.kernels[kernel], scratch[kernel], &plan.patches)));
        if !plan.edits.is_empty() {
            let kernel = function
                .kernels()
                .map(|kernel| &object.kernels[kernel])
                .find(|kernel| kernel.entry == function.start);
            let name = kernel.map_or_else(|| object.name_at(function.start), |kernel| kernel.name);
            let (placement, reason) = layout.placements[index];
            report.functions.push(FunctionReport { name, address: function.start, placement, reason });
        }
    }
}

fn of_kernel<'a>(kernel: &Kernel<'a>, scratch: ScratchUse, patches: &Counts) -> KernelReport<'a> {
    let resources = |vgprs, sgprs| Resources {
        vgprs,
        sgprs,
        private_bytes: kernel.descriptor.private_bytes(),
        lds_bytes: kernel.descriptor.lds_bytes(),
        waves_per_simd: waves_per_simd(vgprs),
    };
    let before =
        resources(kernel.descriptor.vgprs(), kernel.metadata.sgpr_count.map_or(0, |count| count.value));
    let vgprs = before.vgprs.max(scratch.demand.vgprs.next_multiple_of(VGPR_GRANULE));
    let after = resources(vgprs, before.sgprs.max(scratch.demand.sgprs));
    let scratch_above_kd = scratch.demand.vgprs.saturating_sub(before.vgprs).min(scratch.vgprs);
    let scratch_reused = scratch.vgprs - scratch_above_kd;
    KernelReport {
        name: kernel.name,
        before,
        after,
        scratch_reused,
        scratch_above_kd,
        patches: patches.clone(),
    }
}
