//! The marker that leads from a host binary to the kpack archives with its GPU code.

use std::path::PathBuf;

use super::host::Host;
use super::kpack::{field, parse_map};
use super::{Error, Format, PROCESSORS, Within, pe};

/// The runtime reads no more of a marker.
const MAX_SIZE: usize = 64 << 10;

/// Where the runtime looks for the gfx1250 code of the host binary `file`; nowhere, if it has no marker.
///
/// A relative path starts at the binary's folder. The archives need not exist.
pub fn kpack_archives(file: &[u8]) -> Result<Vec<PathBuf>, Error> {
    let marker = match Format::of(file) {
        Some(Format::HostElf) => Host::parse(file)?.section(".rocm_kpack_ref")?.map(|section| section.bytes),
        Some(Format::HostPe) => pe::section(file, ".kpackrf")?,
        _ => None,
    };
    marker
        .map_or(Ok(Vec::new()), |marker| parse(&marker[..marker.len().min(MAX_SIZE)]).within("kpack marker"))
}

fn parse(marker: &[u8]) -> Result<Vec<PathBuf>, Error> {
    let marker = parse_map(marker)?;
    let mut paths = Vec::new();
    for pattern in field(&marker, "kpack_search_paths", rmpv::Value::as_array)? {
        let pattern = pattern.as_str().ok_or(Error::new("a search path is not a string"))?;
        paths.extend(PROCESSORS.map(|processor| PathBuf::from(pattern.replace("@GFXARCH@", processor))));
    }
    paths.dedup();
    Ok(paths)
}
