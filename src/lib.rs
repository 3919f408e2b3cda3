//! Rewrites gfx1250 code objects built for the B0 stepping so that they run on A0.

pub mod address;
mod analysis;
mod changes;
mod code_object;
pub mod container;
pub mod dump;
mod error;
mod family;
#[doc(hidden)]
pub mod hsa;
mod image;
pub mod isa;
mod layout;
pub mod logging;
mod options;
mod order;
mod parallel;
mod patch;
mod report;
pub mod settings;
mod summary;
mod text;
pub mod verify;

pub use changes::{Change, changes};
pub use code_object::applied_families;
pub use error::{Error, Refusal};
pub use family::{Families, Family, FamilyInfo, UnknownFamily};
pub use image::Image;
pub use options::{Options, Verification};
pub use report::{Counts, FunctionReport, KernelReport, Placement, Report, Resources, Target, Warning};
pub use text::Text;

use analysis::Program;
use code_object::{CodeObject, Revision};
use layout::Layout;
use parallel::Threads;
use patch::Plan;

/// What the one scan over the input marks.
static FILTER: isa::Filter = {
    let mut lists = [verify::TRIGGER_OPS; patch::SITE_OPS.len() + 1];
    lists.split_at_mut(1).1.copy_from_slice(&patch::SITE_OPS);
    analysis::marking(&lists)
};

/// The largest code object accepted, in bytes.
pub const MAX_OBJECT_SIZE: usize = 3 << 30;

/// The result of a rewrite that was not refused.
#[derive(Debug)]
pub struct Outcome<'a> {
    /// The rewritten object, or `None` when the input needs nothing.
    pub rewritten: Option<Image>,
    /// What was found and done. Names in it borrow from the input.
    pub report: Report<'a>,
}

/// Rewrites one bare code object for A0.
///
/// It is all or nothing, does not depend on the number of threads, and changes nothing in its own
/// output. Objects for other GPUs and for `gfx1250-strict` need nothing.
///
/// ```no_run
/// let input = std::fs::read("kernel.co")?;
/// let outcome = hotswap_tool::rewrite(&input, &hotswap_tool::Options::default())?;
/// println!("patched: {}", outcome.report.patches);
/// std::fs::write("kernel-a0.co", outcome.rewritten.as_deref().unwrap_or(&input))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// If the input is malformed or too large, or holds code that has no correct A0 form.
pub fn rewrite<'a>(input: &'a [u8], options: &Options) -> Result<Outcome<'a>, Error> {
    rewrite_then(input, options, |_, _, _, _| Ok(()))
}

/// Like [`rewrite`], and shows `inspect` how the output was made, if there is one.
fn rewrite_then<'a>(
    input: &'a [u8],
    options: &Options,
    inspect: impl FnOnce(&Program<'a>, &[Plan], &Layout, &[u8]) -> Result<(), Error>,
) -> Result<Outcome<'a>, Error> {
    let target = code_object::target(input)?;
    if target != Target::Gfx1250 {
        return Ok(Outcome { rewritten: None, report: summary::untouched(input, target) });
    }
    let object = CodeObject::parse(input)?;
    let threads =
        Threads::for_work(object.code.iter().map(|section| section.bytes.len()).sum(), options.jobs);
    let families = options.families;

    let program = Program::analyse(object, &FILTER, threads)?;
    let plans = patch::plan(&program, families, threads)?;
    let mut report = summary::of_plans(&program, &plans);
    if plans.iter().all(|plan| plan.edits.is_empty()) {
        verify::own_output(&program, None, input, options, threads)?;
        return Ok(Outcome { rewritten: None, report });
    }

    let layout = Layout::new(&program, &plans, families, threads)?;
    let scratch = summary::scratch_by_kernel(&program, &plans);
    let demands: Vec<_> = scratch.iter().map(|scratch| scratch.demand).collect();
    let revision =
        Revision { code: &layout.code, demands: &demands, families, complete: report.left.is_empty() };
    let image = code_object::write(&program.object, &revision, &mut report.warnings, threads, |areas| {
        layout.emit(areas, threads)
    })?;
    verify::own_output(&program, Some(&layout.code.map), &image, options, threads)?;
    inspect(&program, &plans, &layout, &image)?;

    report.output_bytes = image.len();
    summary::add_layout(&mut report, &program, &plans, &layout.into_summary(), &scratch);
    Ok(Outcome { rewritten: Some(image), report })
}
