//! The formats around a code object: offload bundles, host binaries, kpack archives and wheels.
//!
//! HIP unwraps them all before the HSA loader sees anything, so only ahead-of-time commands come here.
//! [`transform`] hands each payload of a file to a closure and puts the replacements back.
//!
//! ```
//! use hotswap_tool::container::{self, Workers};
//!
//! let empty_bundle = b"__CLANG_OFFLOAD_BUNDLE__\0\0\0\0\0\0\0\0";
//! let sizes = container::transform(empty_bundle, &Workers::new(None), &|entry| (entry.bytes.len(), None))?;
//! assert!(sizes.results.is_empty() && sizes.output.is_none());
//! # Ok::<(), container::Error>(())
//! ```

mod bundle;
mod compressed;
mod fatbin;
mod fields;
mod host;
mod kpack;
mod marker;
mod pe;
mod pieces;
mod relocate;
mod wheel;
mod workers;

use std::fmt;

use object::read::elf::FileHeader;
use object::{LittleEndian as LE, elf};

pub use marker::kpack_archives;
pub use pieces::{Piece, Pieces};
pub use wheel::{Fate, Wheel};
pub use workers::{Buffer, Workers};

use crate::Target;

/// The most bytes that one bundle, kpack frame or wheel member may decompress to.
pub const MAX_DECOMPRESSED_SIZE: u64 = 8 << 30;

/// A kind of file that can hold GPU code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// A bare AMDGPU ELF file.
    CodeObject,
    /// Offload bundles, plain or compressed.
    Bundle,
    /// A 64-bit ELF file for a CPU.
    HostElf,
    /// A Windows program or library.
    HostPe,
    /// A kpack archive.
    Kpack,
    /// A zip archive, which [`Wheel`] opens.
    Zip,
}

impl Format {
    /// How many of a file's first bytes decide its format.
    pub const PREFIX: usize = 64;

    /// The format of the file that starts with `bytes`.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let machine = fields::Fields::at(bytes, 18).u16().ok();
        match bytes {
            [0x7f, b'E', b'L', b'F', ..] if machine == Some(elf::EM_AMDGPU.0) => Some(Self::CodeObject),
            // ROCm has no 32-bit or big-endian host.
            [0x7f, b'E', b'L', b'F', 2, 1, ..] => Some(Self::HostElf),
            [b'M', b'Z', ..] => Some(Self::HostPe),
            [b'P', b'K', 3, 4, ..] => Some(Self::Zip),
            _ if bytes.starts_with(bundle::MAGIC) || bytes.starts_with(compressed::MAGIC) => {
                Some(Self::Bundle)
            }
            _ if bytes.starts_with(kpack::MAGIC) => Some(Self::Kpack),
            _ => None,
        }
    }
}

/// Where a payload lies in its file. A rewrite keeps it.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// The number of the bundle in the file, and of the entry in the bundle or archive.
    position: (usize, usize),
    label: String,
}

/// Shows nothing for a bare code object, and never a control character.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}

/// One payload of a container, for whatever target.
#[derive(Debug)]
pub struct Entry<'a> {
    /// Where it lies.
    pub place: Place,
    /// The payload, decompressed. It may have any alignment.
    pub bytes: &'a [u8],
    /// Whether it is a code object that may need B0.
    pub is_gfx1250: bool,
}

impl<'a> Entry<'a> {
    /// The ELF header decides the target. If that is damaged, the container's claim does, so that the
    /// damage is reported and not carried over.
    fn new(place: Place, bytes: &'a [u8], claims_gfx1250: bool) -> Self {
        let is_gfx1250 = match elf::FileHeader64::<LE>::parse(bytes) {
            Ok(header) if header.is_little_endian() && header.e_machine(LE) == elf::EM_AMDGPU => {
                Target::from_flags(header.e_flags(LE).0) == Target::Gfx1250
            }
            _ => claims_gfx1250 && bytes.starts_with(&elf::ELFMAG),
        };
        Self { place, bytes, is_gfx1250 }
    }
}

/// The processors whose code a gfx1250 accepts and which may need B0, as target IDs spell them.
const PROCESSORS: [&str; 2] = ["gfx1250", "gfx12-5-generic"];

/// Whether a bundle's entry ID or a target ID names one of [`PROCESSORS`].
fn names_gfx1250(id: &[u8]) -> bool {
    let without_features = id.split(|&byte| byte == b':').next().unwrap_or(id);
    PROCESSORS.iter().any(|processor| without_features.ends_with(processor.as_bytes()))
}

/// What is done with each payload: it gives a result, and perhaps a replacement.
pub type Operation<'o, T> = dyn Fn(Entry<'_>) -> (T, Option<Piece<'static>>) + Sync + 'o;

/// What became of a file.
pub struct Transformed<'a, T> {
    /// The operation's results, in the order of the payloads.
    pub results: Vec<T>,
    /// The new file, or `None` if nothing was replaced.
    pub output: Option<Pieces<'a>>,
}

impl<T> Transformed<'_, T> {
    fn nothing() -> Self {
        Self { results: Vec::new(), output: None }
    }
}

/// Applies `operation` to every payload in `file`. A zip archive or an unknown format has none.
pub fn transform<'a, T: Send>(
    file: &'a [u8],
    workers: &Workers,
    operation: &Operation<'_, T>,
) -> Result<Transformed<'a, T>, Error> {
    match Format::of(file) {
        Some(Format::CodeObject) => {
            let (result, replacement) = operation(Entry::new(Place::default(), file, true));
            Ok(Transformed { results: vec![result], output: replacement.map(Pieces::from) })
        }
        Some(Format::Bundle) => fatbin::transform_file(file, workers, operation),
        Some(Format::HostElf) => host::transform(file, workers, operation),
        Some(Format::HostPe) => pe::transform(file, workers, operation),
        Some(Format::Kpack) => kpack::transform(file, workers, operation),
        Some(Format::Zip) | None => Ok(Transformed::nothing()),
    }
}

/// Why a container could not be read or written. The message says where the fault lies.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

/// Adds the place to a failure.
trait Within<T> {
    fn within(self, place: impl fmt::Display) -> Result<T, Error>;
}

impl<T, E: fmt::Display> Within<T> for Result<T, E> {
    fn within(self, place: impl fmt::Display) -> Result<T, Error> {
        self.map_err(|cause| Error(format!("{place}: {cause}")))
    }
}
