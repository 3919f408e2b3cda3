//! Rewrites gfx1250 code objects built for the B0 stepping so that they run on A0.

pub mod address;
mod code_object;
pub mod container;
pub mod dump;
mod error;
mod family;
#[doc(hidden)]
pub mod hsa;
mod image;
pub mod isa;
pub mod logging;
mod options;
mod report;
pub mod settings;
mod text;

pub use error::{Error, Refusal};
pub use family::{Families, Family, FamilyInfo, UnknownFamily};
pub use image::Image;
pub use options::{Options, Verification};
pub use report::{Counts, FunctionReport, KernelReport, Placement, Report, Resources, Target, Warning};
pub use text::Text;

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
pub fn rewrite<'a>(_input: &'a [u8], _options: &Options) -> Result<Outcome<'a>, Error> {
    Err(Error::malformed("the engine is not built yet"))
}
