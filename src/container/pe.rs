//! Windows programs and libraries, which are read but not written.

use object::read::pe::PeFile64;
use object::{FileKind, Object, ObjectSection};

use super::{Error, Operation, Transformed, Within, Workers, fatbin};

const FATBIN: &str = ".hip_fat";

/// The bytes of the section called `name`. Anything but a 64-bit image has none.
pub(super) fn section<'a>(file: &'a [u8], name: &str) -> Result<Option<&'a [u8]>, Error> {
    if FileKind::parse(file) != Ok(FileKind::Pe64) {
        return Ok(None);
    }
    let image = PeFile64::parse(file).within("PE headers")?;
    image.section_by_name(name).map(|section| section.data().within(name)).transpose()
}

pub(super) fn transform<'a, T: Send>(
    file: &'a [u8],
    workers: &Workers,
    operation: &Operation<'_, T>,
) -> Result<Transformed<'a, T>, Error> {
    let run = section(file, FATBIN)?.unwrap_or_default();
    let fatbin = fatbin::transform(run, workers, operation).within(FATBIN)?;
    if fatbin.changed {
        return Err(Error::new("its code needs rewriting, but Windows binaries can only be read"));
    }
    Ok(Transformed { results: fatbin.results, output: None })
}
