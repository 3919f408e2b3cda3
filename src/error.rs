//! Why an object was not rewritten.

use std::fmt;

use crate::address::Addr;
use crate::{Family, MAX_OBJECT_SIZE};

/// Why a rewrite produced no output.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input is not a well-formed code object.
    #[error("malformed code object: {0}")]
    Malformed(String),
    /// The input, or its rewritten form, has this many bytes.
    #[error("code object of {0} bytes exceeds the limit of {MAX_OBJECT_SIZE} bytes")]
    TooLarge(u64),
    /// The input is well formed, but no correct A0 form of it was found.
    #[error("refused: {0}")]
    Refused(Box<Refusal>),
    /// Memory for the output could not be mapped. A later attempt may succeed.
    #[error("out of memory for {0} bytes of output")]
    OutOfMemory(usize),
}

impl Error {
    pub(crate) fn malformed(cause: impl fmt::Display) -> Self {
        Self::Malformed(cause.to_string())
    }
}

/// The place and reason of a refusal.
#[derive(Debug, Clone, serde::Serialize)]
pub struct Refusal {
    /// The kernel or function, with control characters escaped.
    pub function: String,
    /// The instruction's address in the input.
    pub address: Addr,
    /// The instruction, as assembly.
    pub instruction: String,
    /// The family that could not be applied, if the cause lies with one.
    pub family: Option<Family>,
    /// What stands in the way.
    pub reason: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { function, address, instruction, family, reason } = self;
        write!(f, "`{instruction}` at {address} in {function}: ")?;
        if let Some(family) = family {
            write!(f, "{family}: ")?;
        }
        write!(f, "{reason}; rebuild this code for gfx1250-strict")
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}
