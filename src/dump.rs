//! Saves objects for a bug report, under the name that the log gives them.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::settings::DUMP_DIR;
use crate::{Text, logging};

/// The XXH3-128 hash of all of an object's bytes. It displays as `xxhsum -H2` prints it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest(u128);

impl Digest {
    /// Hashes `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self(twox_hash::XxHash3_128::oneshot(bytes))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// Which side of a rewrite a saved file holds.
#[derive(Debug, Clone, Copy)]
pub enum Side {
    /// The object as it came, saved as `DIGEST.in.co`.
    Input,
    /// Its rewritten form, saved as `DIGEST.out.co`.
    Output,
}

/// Saves one side of the object whose input has `digest`. Trouble costs a warning and nothing else.
pub fn save(folder: &Path, digest: Digest, side: Side, bytes: &[u8]) {
    let path = folder.join(match side {
        Side::Input => format!("{digest}.in.co"),
        Side::Output => format!("{digest}.out.co"),
    });
    // Several ranks may save the same object at once.
    let publish = || -> io::Result<File> {
        fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        file.write_all(bytes)?;
        Ok(file.persist(&path)?)
    };
    if let Err(error) = publish() {
        let path = Text(path.as_os_str().as_bytes());
        tracing::warn!(target: logging::OBJECT, "{DUMP_DIR}: cannot write {path}: {error}");
    }
}
