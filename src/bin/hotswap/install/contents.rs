//! The bytes of an input file.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::path::Path;

use hotswap_tool::MAX_OBJECT_SIZE;
use hotswap_tool::container::Format;
use memmap2::Mmap;

pub enum Contents {
    Mapped(Mmap),
    /// From a pipe or a device.
    Read(Vec<u8>),
}

impl Contents {
    pub fn of(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        if file.metadata()?.is_file() {
            // SAFETY: the mapping is only read. As with any tool that maps its input, nobody may
            // change the file meanwhile; the command itself never writes to an input.
            return unsafe { Mmap::map(&file) }.map(Self::Mapped);
        }
        let mut bytes = Vec::new();
        (&file).take(Format::PREFIX as u64).read_to_end(&mut bytes)?;
        if Format::of(&bytes).is_some() {
            file.take(MAX_OBJECT_SIZE as u64).read_to_end(&mut bytes)?;
        }
        if bytes.len() > MAX_OBJECT_SIZE {
            return Err(io::Error::other(format!("a pipe may deliver at most {MAX_OBJECT_SIZE} bytes")));
        }
        Ok(Self::Read(bytes))
    }
}

impl Deref for Contents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Read(bytes) => bytes,
        }
    }
}
