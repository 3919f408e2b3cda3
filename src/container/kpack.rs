//! The kpack archive: a header, the code objects, and a MessagePack table of contents.

use std::ops::Range;

use rmpv::Value;

use super::compressed::Method;
use super::fields::{Fields, check_disjoint, range_in};
use super::{Entry, Error, Operation, Pieces, Place, Transformed, Within, Workers, names_gfx1250};
use crate::Text;

pub(super) const MAGIC: &[u8] = b"KPAK";
const HEADER_SIZE: usize = 64;
const TABLE_OFFSET_FIELD: Range<usize> = 8..16;
/// The table is held as a tree, which is many times its size.
const MAX_TABLE_SIZE: usize = 64 << 20;
const MAX_DEPTH: usize = 64;
/// A key is repeated in the label of each of its targets, so only this much of it is shown.
const MAX_LABEL_SIZE: usize = 512;

struct Archive<'a> {
    file: &'a [u8],
    table: Value,
    is_compressed: bool,
    /// By ordinal.
    payloads: Vec<Payload>,
}

struct Payload {
    stored: Range<usize>,
    /// `None` if the table does not lead to it.
    listing: Option<Listing>,
}

struct Listing {
    label: String,
    claims_gfx1250: bool,
    size: u64,
}

/// What takes a payload's place.
struct Replacement {
    stored: Pieces<'static>,
    size: usize,
}

pub(super) fn transform<'a, T: Send>(
    file: &'a [u8],
    workers: &Workers,
    operation: &Operation<'_, T>,
) -> Result<Transformed<'a, T>, Error> {
    let archive = Archive::parse(file).within("kpack archive")?;
    let visited = workers.map(archive.payloads.iter().enumerate().collect(), |(ordinal, payload)| {
        let Some(listing) = &payload.listing else { return Ok((None, None)) };
        let (result, replacement) =
            archive.visit(ordinal, listing, workers, operation).within(&listing.label)?;
        Ok((Some(result), replacement))
    });
    let (results, replacements): (Vec<_>, Vec<_>) = visited.into_iter().collect::<Result<_, Error>>()?;
    let output = replacements.iter().any(Option::is_some).then(|| archive.write(replacements));
    Ok(Transformed { results: results.into_iter().flatten().collect(), output: output.transpose()? })
}

impl<'a> Archive<'a> {
    fn parse(file: &'a [u8]) -> Result<Self, Error> {
        let mut header = Fields::at(&file[range_in(file, 0, HEADER_SIZE as u64)?], MAGIC.len());
        let version = header.u32()?;
        if version != 1 {
            return Err(Error(format!("unknown version {version}")));
        }
        let table = &file[range_in(file, header.u64()?, 1)?.start..];
        if table.len() > MAX_TABLE_SIZE {
            return Err(Error(format!("its table of contents is past the limit of {MAX_TABLE_SIZE} bytes")));
        }
        let table = parse_map(table).within("table of contents")?;
        let is_compressed = match &table["compression_scheme"] {
            Value::Nil => false,
            scheme if scheme.as_str() == Some("none") => false,
            scheme if scheme.as_str() == Some("zstd-per-kernel") => true,
            scheme => return Err(Error(format!("unknown compression scheme `{}`", text(scheme)))),
        };
        let stored = if is_compressed { frames(file, &table)? } else { blobs(file, &table)? };
        let mut payloads: Vec<_> =
            stored.into_iter().map(|stored| Payload { stored, listing: None }).collect();

        for (key, targets) in field(&table, "toc", Value::as_map)? {
            let key = text(key);
            for (target, entry) in targets.as_map().ok_or("not a map").within(key)? {
                let target = text(target);
                let label = format!("{key}, {target}");
                let ordinal = field(entry, "ordinal", Value::as_u64).within(&label)?;
                let payload =
                    payloads.get_mut(ordinal as usize).ok_or("its ordinal has no payload").within(&label)?;
                let size = if is_compressed {
                    field(entry, "original_size", Value::as_u64).within(&label)?
                } else {
                    0
                };
                payload.listing.get_or_insert(Listing {
                    label,
                    claims_gfx1250: names_gfx1250(target.0),
                    size,
                });
            }
        }
        Ok(Self { file, table, is_compressed, payloads })
    }

    fn visit<T>(
        &self,
        ordinal: usize,
        listing: &Listing,
        workers: &Workers,
        operation: &Operation<'_, T>,
    ) -> Result<(T, Option<Replacement>), Error> {
        let stored = &self.file[self.payloads[ordinal].stored.clone()];
        let plain =
            self.is_compressed.then(|| Method::Zstd.decompress(stored, listing.size, workers)).transpose()?;
        let place = Place { position: (0, ordinal), label: listing.label.clone() };
        let (result, object) =
            operation(Entry::new(place, plain.as_deref().unwrap_or(stored), listing.claims_gfx1250));
        let Some(object) = object.map(Pieces::from) else { return Ok((result, None)) };
        let size = object.size();
        let stored = if self.is_compressed { Pieces::of(Method::Zstd.compress(&object)?) } else { object };
        Ok((result, Some(Replacement { stored, size })))
    }

    /// Keeps ordinals, and whatever of the table it does not have to change.
    fn write(mut self, replacements: Vec<Option<Replacement>>) -> Result<Pieces<'a>, Error> {
        let entries = field_mut(&mut self.table, "toc").into_iter().flat_map(values_mut).flat_map(values_mut);
        for entry in entries {
            if let Some(new) =
                entry["ordinal"].as_u64().and_then(|ordinal| replacements[ordinal as usize].as_ref())
            {
                set(entry, "original_size", new.size);
            }
        }

        let length = |length: usize| {
            let length = u32::try_from(length).within("the archive outgrew its 32-bit sizes")?;
            Ok::<_, Error>(Pieces::of(length.to_le_bytes().to_vec()))
        };
        let mut area = if self.is_compressed { length(self.payloads.len())? } else { Pieces::default() };
        for (ordinal, (payload, replacement)) in self.payloads.iter().zip(replacements).enumerate() {
            let stored =
                replacement.map_or_else(|| Pieces::of(&self.file[payload.stored.clone()]), |new| new.stored);
            if self.is_compressed {
                area.append(length(stored.size())?);
            } else if let Some(Value::Array(blobs)) = field_mut(&mut self.table, "blobs") {
                set(&mut blobs[ordinal], "offset", HEADER_SIZE + area.size());
                set(&mut blobs[ordinal], "size", stored.size());
            }
            area.append(stored);
        }
        if self.is_compressed {
            // The runtime refuses a larger area.
            length(area.size())?;
            set(&mut self.table, "zstd_offset", HEADER_SIZE);
            set(&mut self.table, "zstd_size", area.size());
        }

        let mut header = self.file[..HEADER_SIZE].to_vec();
        header[TABLE_OFFSET_FIELD].copy_from_slice(&((HEADER_SIZE + area.size()) as u64).to_le_bytes());
        let mut table = Vec::new();
        rmpv::encode::write_value(&mut table, &self.table).within("table of contents")?;
        let mut archive = Pieces::of(header);
        archive.append(area);
        archive.append(Pieces::of(table));
        Ok(archive)
    }
}

/// The payloads of the scheme `none`.
fn blobs(file: &[u8], table: &Value) -> Result<Vec<Range<usize>>, Error> {
    let blob =
        |blob| range_in(file, field(blob, "offset", Value::as_u64)?, field(blob, "size", Value::as_u64)?);
    let blobs: Vec<_> = field(table, "blobs", Value::as_array)?.iter().map(blob).collect::<Result<_, _>>()?;
    check_disjoint(blobs.iter().cloned())?;
    Ok(blobs)
}

/// The payloads of the scheme `zstd-per-kernel`: a count, then each frame behind its length.
fn frames(file: &[u8], table: &Value) -> Result<Vec<Range<usize>>, Error> {
    let area = range_in(
        file,
        field(table, "zstd_offset", Value::as_u64)?,
        field(table, "zstd_size", Value::as_u64)?,
    )?;
    let mut fields = Fields::at(&file[..area.end], area.start);
    let count = fields.u32()?;
    let mut frame = || {
        let size = fields.u32()?;
        let start = fields.position;
        fields.bytes(size.into()).map(|frame| start..start + frame.len())
    };
    (0..count).map(|ordinal| frame().within(format_args!("frame {ordinal}"))).collect()
}

/// Reads the MessagePack map at the start of `bytes`.
pub(super) fn parse_map(mut bytes: &[u8]) -> Result<Value, Error> {
    let value = rmpv::decode::read_value_with_max_depth(&mut bytes, MAX_DEPTH).within("bad MessagePack")?;
    if value.is_map() { Ok(value) } else { Err(Error::new("not a MessagePack map")) }
}

/// The value of `key` in `map`, which `read` must accept.
pub(super) fn field<'v, T>(map: &'v Value, key: &str, read: fn(&'v Value) -> Option<T>) -> Result<T, Error> {
    read(&map[key]).ok_or_else(|| Error(format!("`{key}` is missing or has the wrong type")))
}

fn text(value: &Value) -> Text<'_> {
    let bytes = value.as_slice().unwrap_or_default();
    Text(&bytes[..bytes.len().min(MAX_LABEL_SIZE)])
}

fn pairs_mut(map: &mut Value) -> &mut [(Value, Value)] {
    if let Value::Map(pairs) = map { pairs } else { &mut [] }
}

fn values_mut(map: &mut Value) -> impl Iterator<Item = &mut Value> {
    pairs_mut(map).iter_mut().map(|pair| &mut pair.1)
}

fn field_mut<'v>(map: &'v mut Value, key: &str) -> Option<&'v mut Value> {
    pairs_mut(map).iter_mut().find(|pair| pair.0.as_str() == Some(key)).map(|pair| &mut pair.1)
}

fn set(map: &mut Value, key: &str, number: usize) {
    if let Some(value) = field_mut(map, key) {
        *value = number.into();
    }
}
