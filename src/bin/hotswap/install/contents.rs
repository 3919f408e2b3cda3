//! The bytes of an input file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use hotswap_tool::MAX_OBJECT_SIZE;
use hotswap_tool::container::{Format, Piece};
use memmap2::Mmap;

pub struct Contents {
    /// Known without touching `bytes`, whose first fault would read far ahead in a file of no interest.
    pub format: Option<Format>,
    /// Mapped; from a pipe or a device, read.
    pub bytes: Piece<'static>,
}

impl Contents {
    pub fn of(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let mut bytes = Vec::with_capacity(Format::PREFIX);
        (&file).take(Format::PREFIX as u64).read_to_end(&mut bytes)?;
        let format = Format::of(&bytes);
        if file.metadata()?.is_file() {
            // SAFETY: the mapping is only read. As with any tool that maps its input, nobody may
            // change the file meanwhile; the command itself never writes to an input.
            return Ok(Self { format, bytes: Box::new(unsafe { Mmap::map(&file) }?) });
        }
        // A device may never end, so it is read on only if it starts well.
        if format.is_some() {
            file.take(MAX_OBJECT_SIZE as u64).read_to_end(&mut bytes)?;
        }
        if bytes.len() > MAX_OBJECT_SIZE {
            return Err(io::Error::other(format!("a pipe may deliver at most {MAX_OBJECT_SIZE} bytes")));
        }
        Ok(Self { format, bytes: Box::new(bytes) })
    }
}
