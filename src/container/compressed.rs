//! The compressed offload bundle, versions 1 to 3: a header, then a plain bundle as one stream.

use std::io::{self, Read};

use flate2::bufread::ZlibDecoder;
use flate2::write::ZlibEncoder;
use md5::{Digest, Md5};
use zstd::zstd_safe;

use super::bundle::Bundle;
use super::fields::{Fields, range_in};
use super::{Buffer, Error, Operation, Pieces, Transformed, Within, Workers};

pub(super) const MAGIC: &[u8] = b"CCOB";
const HASH_SIZE: usize = 8;

#[derive(Clone, Copy)]
pub(super) enum Method {
    Zlib = 0,
    Zstd = 1,
}

pub(super) struct Compressed<'a> {
    /// Exactly the bundle, header included.
    pub bytes: &'a [u8],
    version: u16,
    method: Method,
    plain_size: u64,
    stream: &'a [u8],
}

impl<'a> Compressed<'a> {
    /// Reads the header at the start of `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let mut fields = Fields::at(bytes, MAGIC.len());
        let version = fields.u16()?;
        let method = match fields.u16()? {
            0 => Method::Zlib,
            1 => Method::Zstd,
            other => return Err(Error(format!("unknown compression method {other}"))),
        };
        let (total_size, plain_size) = match version {
            1 => (None, fields.u32()?.into()),
            2 => (Some(fields.u32()?.into()), fields.u32()?.into()),
            3 => (Some(fields.u64()?), fields.u64()?),
            _ => return Err(Error(format!("unknown version {version} of a compressed bundle"))),
        };
        fields.bytes(HASH_SIZE as u64)?;
        let header_size = fields.position;
        let end = match total_size {
            Some(total_size) => range_in(bytes, 0, total_size)?.end,
            None => header_size + method.stream_size(&bytes[header_size..], plain_size)?,
        };
        let stream = bytes.get(header_size..end).ok_or(Error::new("its size is less than its header's"))?;
        Ok(Self { bytes: &bytes[..end], version, method, plain_size, stream })
    }

    /// Applies `operation` to the entries of this bundle, which has `number` in its file.
    pub fn transform<T>(
        &self,
        number: usize,
        workers: &Workers,
        operation: &Operation<'_, T>,
    ) -> Result<Transformed<'a, T>, Error> {
        let plain = self.method.decompress(self.stream, self.plain_size, workers)?;
        let Transformed { results, output } = Bundle::parse(&plain)?.transform(number, operation);
        Ok(Transformed { results, output: output.map(|plain| self.write(&plain)).transpose()? })
    }

    /// Compresses `plain` in the input's version and method.
    fn write(&self, plain: &Pieces<'_>) -> Result<Pieces<'static>, Error> {
        let stream = self.method.compress(plain)?;
        let (size_fields, width) = match self.version {
            1 => (1, 4),
            2 => (2, 4),
            _ => (2, 8),
        };
        let total_size = self.bytes.len() - self.stream.len() + stream.len();
        let mut header = [MAGIC, &self.version.to_le_bytes(), &(self.method as u16).to_le_bytes()].concat();
        for &size in &[total_size, plain.size()][2 - size_fields..] {
            if width == 4 && u32::try_from(size).is_err() {
                return Err(Error(format!("{size} bytes are too many for version {}", self.version)));
            }
            header.extend(&(size as u64).to_le_bytes()[..width]);
        }
        header.extend(&plain.iter().fold(Md5::new(), Md5::chain_update).finalize()[..HASH_SIZE]);
        let mut bundle = Pieces::of(header);
        bundle.append(Pieces::of(stream));
        Ok(bundle)
    }
}

impl Method {
    /// Where the stream at the start of `bytes` ends.
    fn stream_size(self, bytes: &[u8], plain_size: u64) -> Result<usize, Error> {
        match self {
            Self::Zstd => {
                zstd_safe::find_frame_compressed_size(bytes).map_err(zstd_safe::get_error_name).within("zstd")
            }
            Self::Zlib => {
                let mut decoder = ZlibDecoder::new(bytes);
                io::copy(&mut decoder.by_ref().take(plain_size + 1), &mut io::sink()).within("zlib")?;
                Ok(decoder.total_in() as usize)
            }
        }
    }

    /// Decompresses a stream that must give exactly `size` bytes.
    pub(super) fn decompress<'w>(
        self,
        stream: &[u8],
        size: u64,
        workers: &'w Workers,
    ) -> Result<Buffer<'w>, Error> {
        let mut plain = workers.buffer(size)?;
        let result = match self {
            Self::Zlib => plain.fill_from(ZlibDecoder::new(stream)),
            Self::Zstd => zstd::bulk::decompress_to_buffer(stream, &mut plain).and_then(|actual| {
                if actual == plain.len() { Ok(()) } else { Err(io::Error::other(format!("it has {actual}"))) }
            }),
        };
        result.within(format_args!("cannot decompress the declared {size} bytes"))?;
        Ok(plain)
    }

    pub(super) fn compress(self, plain: &Pieces<'_>) -> Result<Vec<u8>, Error> {
        let compress = || match self {
            Self::Zlib => {
                let mut encoder = ZlibEncoder::new(Vec::new(), flate2::Compression::default());
                plain.write_to(&mut encoder)?;
                encoder.finish()
            }
            Self::Zstd => {
                let mut encoder = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
                // The targets of a bundle are much alike, and megabytes apart.
                encoder.long_distance_matching(true)?;
                encoder.set_pledged_src_size(Some(plain.size() as u64))?;
                plain.write_to(&mut encoder)?;
                encoder.finish()
            }
        };
        compress().within("cannot compress")
    }
}
