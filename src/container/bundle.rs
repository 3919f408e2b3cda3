//! The plain offload bundle: a count, a record per entry, and the payloads.

use std::ops::Range;

use super::fields::{Fields, check_disjoint, range_in};
use super::{Entry, Error, Operation, Pieces, Place, Transformed, Within, names_gfx1250};
use crate::Text;

pub(super) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

pub(super) struct Bundle<'a> {
    /// Exactly the bundle.
    pub bytes: &'a [u8],
    header_size: usize,
    records: Vec<Record<'a>>,
}

struct Record<'a> {
    /// Where the record's offset and size fields lie.
    position: usize,
    id: &'a [u8],
    payload: Range<usize>,
}

impl<'a> Record<'a> {
    fn parse(fields: &mut Fields<'a>, bundle: &[u8]) -> Result<Self, Error> {
        let position = fields.position;
        let (offset, size, id_size) = (fields.u64()?, fields.u64()?, fields.u64()?);
        Ok(Self { position, id: fields.bytes(id_size)?, payload: range_in(bundle, offset, size)? })
    }
}

impl<'a> Bundle<'a> {
    /// Reads the bundle at the start of `bytes`. It ends where its last payload does.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        if !bytes.starts_with(MAGIC) {
            return Err(Error::new("no offload bundle starts here"));
        }
        let mut fields = Fields::at(bytes, MAGIC.len());
        let records: Vec<_> = (0..fields.u64()?)
            .map(|index| Record::parse(&mut fields, bytes).within(format_args!("entry {index}")))
            .collect::<Result<_, _>>()?;
        let header_size = fields.position;
        let parts =
            records.iter().map(|record| record.payload.clone()).chain(std::iter::once(0..header_size));
        check_disjoint(parts.clone())?;
        let end = parts.map(|part| part.end).max().unwrap_or(header_size);
        Ok(Self { bytes: &bytes[..end], header_size, records })
    }

    /// Applies `operation` to the entries of this bundle, which has `number` in its file.
    pub fn transform<T>(&self, number: usize, operation: &Operation<'_, T>) -> Transformed<'a, T> {
        let visit = |(index, record): (usize, &Record<'_>)| {
            let label = format!("bundle {number}, {}", Text(record.id));
            let place = Place { position: (number, index), label };
            operation(Entry::new(place, &self.bytes[record.payload.clone()], names_gfx1250(record.id)))
        };
        let (results, replacements): (Vec<_>, Vec<_>) = self.records.iter().enumerate().map(visit).unzip();
        let output = replacements.iter().any(Option::is_some).then(|| {
            self.write(self.records.iter().zip(replacements).map(|(record, replacement)| {
                replacement.map_or_else(|| Pieces::of(&self.bytes[record.payload.clone()]), Pieces::from)
            }))
        });
        Transformed { results, output }
    }

    fn write(&self, payloads: impl Iterator<Item = Pieces<'a>>) -> Pieces<'a> {
        let alignment = self.alignment();
        let mut header = self.bytes[..self.header_size].to_vec();
        let mut body = Pieces::default();
        for (record, payload) in self.records.iter().zip(payloads) {
            let offset = (self.header_size + body.size()).next_multiple_of(alignment);
            let fields = [offset, payload.size()].map(|field| (field as u64).to_le_bytes());
            header[record.position..][..16].copy_from_slice(fields.as_flattened());
            body.pad_to(offset - self.header_size);
            body.append(payload);
        }
        let mut bundle = Pieces::of(header);
        bundle.append(body);
        bundle
    }

    /// The format does not record it, so it is the largest that all payloads have.
    fn alignment(&self) -> usize {
        let payloads =
            self.records.iter().map(|record| &record.payload).filter(|payload| !payload.is_empty());
        1 << payloads.map(|payload| payload.start.trailing_zeros()).min().unwrap_or(0)
    }
}
