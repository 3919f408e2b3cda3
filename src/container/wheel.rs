//! The Python wheel: a zip archive whose `RECORD` lists each member's hash and size.

use std::collections::HashMap;
use std::io::{self, Cursor, Read, Seek, Write};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use zip::write::ZipFileBuilder;
use zip::{PreparedZipFile, ZipArchive, ZipWriter};

use super::{Buffer, Error, Format, Pieces, Within, Workers};
use crate::Text;

/// An open wheel. Members are known by their index, and any thread may read one.
pub struct Wheel<'a> {
    archive: ZipArchive<Cursor<&'a [u8]>>,
    names: Vec<Vec<u8>>,
    record: usize,
}

/// What becomes of a member in a copy of the wheel.
pub enum Fate {
    /// It is copied, still compressed.
    Kept,
    /// It is not in the copy.
    LeftOut,
    /// It has new content, from [`Wheel::replacement`].
    Replaced(Box<Replacement>),
}

/// A member's new content, compressed.
pub struct Replacement {
    member: PreparedZipFile,
    hash: String,
}

impl<'a> Wheel<'a> {
    /// Opens a zip archive; `None` if it is no wheel.
    pub fn open(file: &'a [u8]) -> Result<Option<Self>, Error> {
        let mut archive = ZipArchive::new(Cursor::new(file)).within("zip archive (is it cut short?)")?;
        let names: Vec<_> = archive.file_names_raw().map(<[u8]>::to_vec).collect();
        // Vendored packages have a `RECORD` too, further down.
        let is_record =
            |name: &Vec<u8>| name.strip_suffix(b".dist-info/RECORD").is_some_and(|to| !to.contains(&b'/'));
        let Some(record) = names.iter().position(is_record) else { return Ok(None) };
        if archive.has_duplicate_names() || archive.has_overlapping_files().within("zip archive")? {
            return Err(Error::new("members of the wheel overlap or share a name"));
        }
        Ok(Some(Self { archive, names, record }))
    }

    /// The members' names, by index.
    pub fn names(&self) -> impl Iterator<Item = Text<'_>> {
        self.names.iter().map(|name| Text(name))
    }

    /// The format of a member, for which only its first bytes are decompressed.
    pub fn format(&self, index: usize) -> Result<Option<Format>, Error> {
        let mut prefix = Vec::new();
        let mut archive = self.archive.clone();
        let member = archive.by_index(index).map_err(Error::new)?;
        member.take(Format::PREFIX as u64).read_to_end(&mut prefix).within("cannot decompress")?;
        Ok(Format::of(&prefix))
    }

    /// Decompresses a member.
    pub fn read<'w>(&self, index: usize, workers: &'w Workers) -> Result<Buffer<'w>, Error> {
        let mut archive = self.archive.clone();
        let member = archive.by_index(index).map_err(Error::new)?;
        let mut content = workers.buffer(member.size())?;
        content.fill_from(member).within("cannot decompress")?;
        Ok(content)
    }

    /// Compresses `content` to take the place of a member, whose method, mode and time it keeps.
    pub fn replacement(&self, index: usize, content: &Pieces<'_>) -> Result<Fate, Error> {
        let digest = content.iter().fold(Sha256::new(), Sha256::chain_update).finalize();
        let hash = format!("sha256={}", BASE64_URL_SAFE_NO_PAD.encode(digest));
        let member = self.compress(index, content).within("cannot compress")?;
        Ok(Fate::Replaced(Box::new(Replacement { member, hash })))
    }

    fn compress(&self, index: usize, content: &Pieces<'_>) -> io::Result<PreparedZipFile> {
        let mut archive = self.archive.clone();
        let old = archive.by_index_raw(index)?;
        let mut builder = ZipFileBuilder::new(old.name()?, old.options())?;
        content.write_to(&mut builder)?;
        Ok(builder.finish()?)
    }

    /// Writes a copy in which each member meets its fate, and whose `RECORD` says so.
    pub fn write(
        mut self,
        mut fates: Vec<Fate>,
        workers: &Workers,
        output: impl Write + Seek,
    ) -> io::Result<()> {
        // A signature of the old `RECORD` would be false.
        let signatures =
            [".jws", ".p7s"].map(|suffix| [&self.names[self.record], suffix.as_bytes()].concat());
        for (fate, _) in fates.iter_mut().zip(&self.names).filter(|(_, name)| signatures.contains(name)) {
            *fate = Fate::LeftOut;
        }
        let record = self.new_record(&fates, workers).within("RECORD").map_err(io::Error::other)?;
        fates[self.record] = record;

        let mut writer = ZipWriter::new(output);
        for (index, fate) in fates.into_iter().enumerate() {
            match fate {
                Fate::Kept => writer.raw_copy_file(self.archive.by_index_raw(index)?)?,
                Fate::LeftOut => {}
                Fate::Replaced(replacement) => writer.add_prepared_file(replacement.member)?,
            }
        }
        writer.finish()?.flush()
    }

    fn new_record(&self, fates: &[Fate], workers: &Workers) -> Result<Fate, Error> {
        let fates: HashMap<_, _> = self.names.iter().map(Vec::as_slice).zip(fates).collect();
        let old = self.read(self.record, workers)?;
        let mut rows = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(&*old);
        let mut record = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
        for row in rows.byte_records() {
            let row = row.map_err(Error::new)?;
            let name = row.get(0).unwrap_or_default();
            let written = match fates.get(name) {
                Some(Fate::LeftOut) => Ok(()),
                Some(Fate::Replaced(new)) => record.write_record([
                    name,
                    new.hash.as_bytes(),
                    new.member.uncompressed_size().to_string().as_bytes(),
                ]),
                Some(Fate::Kept) | None => record.write_byte_record(&row),
            };
            written.map_err(Error::new)?;
        }
        self.replacement(self.record, &Pieces::of(record.into_inner().map_err(Error::new)?))
    }
}
