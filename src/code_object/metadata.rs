//! The MessagePack metadata note. It can be as large as the code, so it is walked without
//! building a tree and patched where it lies.

use std::num::NonZeroU32;
use std::ops::Range;

use object::elf;
use rmp::Marker;

use super::elf::{Elf, LE};
use super::note;
use crate::Error;

pub(super) const OWNER: &[u8] = b"AMDGPU";
pub(super) const NOTE_TYPE: u32 = 32;
const MAX_DEPTH: u32 = 32;

/// What the metadata says of a kernel. Any key may be missing.
#[derive(Clone, Copy, Default)]
pub struct KernelMetadata {
    pub vgpr_count: Option<Number>,
    pub sgpr_count: Option<Number>,
    pub max_flat_workgroup_size: Option<Number>,
    /// Where in the file the `B` of a `.gfx1250_revision` of `B0` is.
    pub b0_tag: Option<NonZeroU32>,
}

/// An integer and its place in the file.
#[derive(Clone, Copy)]
pub struct Number {
    /// Saturated; no count of interest comes near the limit.
    pub value: u16,
    width: u8,
    position: NonZeroU32,
}

impl Number {
    pub fn file(self) -> Range<usize> {
        self.position.get() as usize..self.position.get() as usize + usize::from(self.width)
    }

    /// The edit that makes this number at least `value`. It keeps its width if the value fits.
    pub(super) fn raised(self, value: u16) -> Option<(Range<usize>, note::Replacement)> {
        let (marker, width) = match (self.width, value) {
            _ if value <= self.value => return None,
            (1, ..128) => return Some((self.file(), [value as u8][..].into())),
            (1 | 2, ..256) => (Marker::U8, 1),
            (..=3, _) => (Marker::U16, 2),
            (5, _) => (Marker::U32, 4),
            _ => (Marker::U64, 8),
        };
        let digits = u64::from(value).to_be_bytes().into_iter().skip(8 - width);
        Some((self.file(), [marker.to_u8()].into_iter().chain(digits).collect()))
    }
}

/// Calls `found` with the `.symbol` and the metadata of each kernel listed.
pub(super) fn read<'a>(
    elf: &Elf<'a>,
    mut found: impl FnMut(&'a [u8], KernelMetadata) -> Result<(), Error>,
) -> Result<(), Error> {
    for section in elf.sections.iter().filter(|section| section.kind() == elf::SHT_NOTE) {
        for note in note::all(section)? {
            let note = note.map_err(|error| section.error(format_args!("has a broken note: {error}")))?;
            if note.name() != OWNER || note.n_type(LE).0 != NOTE_TYPE {
                continue;
            }
            let file = note::place(elf, note.desc());
            let mut reader = Reader { file: &elf.bytes[..file.end], position: file.start };
            for _ in 0..reader.map().map_err(Fault::into_error)? {
                if reader.key().map_err(Fault::into_error)? != b"amdhsa.kernels" {
                    reader.skip(0).map_err(Fault::into_error)?;
                    continue;
                }
                for _ in 0..reader.array().map_err(Fault::into_error)? {
                    if let (Some(symbol), metadata) = reader.kernel().map_err(Fault::into_error)? {
                        found(symbol, metadata)?;
                    }
                }
            }
        }
    }
    Ok(())
}

struct Fault {
    cause: &'static str,
    position: usize,
}

impl Fault {
    fn into_error(self) -> Error {
        Error::malformed(format_args!(
            "the MessagePack metadata {} at file offset {:#x}",
            self.cause, self.position
        ))
    }
}

enum Token<'a> {
    Unsigned(u64),
    String(&'a [u8]),
    Array(u64),
    Map(u64),
    Other,
}

struct Reader<'a> {
    /// The file up to the note's end, so that positions are file offsets.
    file: &'a [u8],
    position: usize,
}

impl<'a> Reader<'a> {
    fn fault<T>(&self, cause: &'static str) -> Result<T, Fault> {
        Err(Fault { cause, position: self.position })
    }

    #[inline(always)]
    fn take(&mut self, count: u64) -> Result<&'a [u8], Fault> {
        let end = self.position + count as usize;
        let Some(bytes) = self.file.get(self.position..end) else { return self.fault("is cut short") };
        self.position = end;
        Ok(bytes)
    }

    fn big_endian(&mut self, width: u64) -> Result<u64, Fault> {
        Ok(self.take(width)?.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// Takes a length of `width` bytes, and that many bytes plus `extra`.
    fn counted(&mut self, width: u64, extra: u64) -> Result<&'a [u8], Fault> {
        let count = self.big_endian(width)?;
        self.take(count + extra)
    }

    #[inline(always)]
    fn token(&mut self) -> Result<Token<'a>, Fault> {
        match Marker::from_u8(self.take(1)?[0]) {
            Marker::FixStr(length) => self.take(length.into()).map(Token::String),
            Marker::FixPos(value) => Ok(Token::Unsigned(value.into())),
            Marker::FixMap(length) => Ok(Token::Map(length.into())),
            marker => self.rarer_token(marker),
        }
    }

    fn rarer_token(&mut self, marker: Marker) -> Result<Token<'a>, Fault> {
        let other = |_| Token::Other;
        match marker {
            Marker::U8 => self.big_endian(1).map(Token::Unsigned),
            Marker::U16 => self.big_endian(2).map(Token::Unsigned),
            Marker::U32 => self.big_endian(4).map(Token::Unsigned),
            Marker::U64 => self.big_endian(8).map(Token::Unsigned),
            Marker::Str8 => self.counted(1, 0).map(Token::String),
            Marker::Str16 => self.counted(2, 0).map(Token::String),
            Marker::Str32 => self.counted(4, 0).map(Token::String),
            Marker::FixArray(length) => Ok(Token::Array(length.into())),
            Marker::Array16 => self.big_endian(2).map(Token::Array),
            Marker::Array32 => self.big_endian(4).map(Token::Array),
            Marker::Map16 => self.big_endian(2).map(Token::Map),
            Marker::Map32 => self.big_endian(4).map(Token::Map),
            Marker::Bin8 => self.counted(1, 0).map(other),
            Marker::Bin16 => self.counted(2, 0).map(other),
            Marker::Bin32 => self.counted(4, 0).map(other),
            Marker::Ext8 => self.counted(1, 1).map(other),
            Marker::Ext16 => self.counted(2, 1).map(other),
            Marker::Ext32 => self.counted(4, 1).map(other),
            Marker::I8 => self.take(1).map(other),
            Marker::I16 | Marker::FixExt1 => self.take(2).map(other),
            Marker::FixExt2 => self.take(3).map(other),
            Marker::I32 | Marker::F32 => self.take(4).map(other),
            Marker::FixExt4 => self.take(5).map(other),
            Marker::I64 | Marker::F64 => self.take(8).map(other),
            Marker::FixExt8 => self.take(9).map(other),
            Marker::FixExt16 => self.take(17).map(other),
            Marker::Reserved => self.fault("has a reserved marker"),
            _ => Ok(Token::Other),
        }
    }

    fn map(&mut self) -> Result<u64, Fault> {
        if let Token::Map(length) = self.token()? { Ok(length) } else { self.fault("lacks a map") }
    }

    fn array(&mut self) -> Result<u64, Fault> {
        if let Token::Array(length) = self.token()? { Ok(length) } else { self.fault("lacks an array") }
    }

    #[inline(always)]
    fn key(&mut self) -> Result<&'a [u8], Fault> {
        match self.token()? {
            Token::String(key) => Ok(key),
            Token::Array(_) | Token::Map(_) => self.fault("has a map keyed by an array or a map"),
            _ => Ok(&[]),
        }
    }

    /// Reads one whole value and returns its first token.
    #[inline(always)]
    fn skip(&mut self, depth: u32) -> Result<Token<'a>, Fault> {
        let token = self.token()?;
        match token {
            Token::Array(length) => self.skip_members(length, false, depth + 1)?,
            Token::Map(length) => self.skip_members(length, true, depth + 1)?,
            _ => {}
        }
        Ok(token)
    }

    fn skip_members(&mut self, count: u64, keyed: bool, depth: u32) -> Result<(), Fault> {
        if depth > MAX_DEPTH {
            return self.fault("is nested more than 32 deep");
        }
        for _ in 0..count {
            if keyed {
                self.key()?;
            }
            self.skip(depth)?;
        }
        Ok(())
    }

    fn kernel(&mut self) -> Result<(Option<&'a [u8]>, KernelMetadata), Fault> {
        let (mut symbol, mut kernel) = (None, KernelMetadata::default());
        for _ in 0..self.map()? {
            let key = self.key()?;
            let position = self.position as u32;
            let value = self.skip(0)?;
            let end = self.position as u32;
            let number = |value: u64| {
                Some(Number {
                    value: value.try_into().unwrap_or(u16::MAX),
                    width: (end - position) as u8,
                    position: NonZeroU32::new(position)?,
                })
            };
            match (key, value) {
                (b".symbol", Token::String(name)) => symbol = Some(name),
                (b".vgpr_count", Token::Unsigned(value)) => kernel.vgpr_count = number(value),
                (b".sgpr_count", Token::Unsigned(value)) => kernel.sgpr_count = number(value),
                (b".max_flat_workgroup_size", Token::Unsigned(value)) => {
                    kernel.max_flat_workgroup_size = number(value);
                }
                (b".gfx1250_revision", Token::String(b"B0")) => kernel.b0_tag = NonZeroU32::new(end - 2),
                _ => {}
            }
        }
        Ok((symbol, kernel))
    }
}
