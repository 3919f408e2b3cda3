//! The bytes of a section being written.

use gimli::write::{Error, Result, Writer};
use gimli::{Format, LittleEndian};

/// A [`Writer`] that, unlike gimli's own, can start from existing bytes or a known capacity.
#[derive(Default)]
pub(super) struct Buffer(pub Vec<u8>);

impl Buffer {
    /// Makes room for output a little longer than `old`.
    pub fn replacing(old: &[u8]) -> Self {
        Self(Vec::with_capacity(old.len() + old.len() / 4))
    }

    /// Writes what `body` writes, preceded by its length.
    #[inline]
    pub fn with_length(
        &mut self,
        format: Format,
        body: impl FnOnce(&mut Self) -> super::Result<()>,
    ) -> super::Result<()> {
        let field = self.write_initial_length(format)?;
        let start = self.len();
        body(self)?;
        Ok(self.write_initial_length_at(field, (self.len() - start) as u64, format)?)
    }
}

impl Writer for Buffer {
    type Endian = LittleEndian;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    #[inline]
    fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    fn write_at(&mut self, offset: usize, bytes: &[u8]) -> Result<()> {
        let field = self.0.get_mut(offset..).and_then(|rest| rest.get_mut(..bytes.len()));
        field.ok_or(Error::OffsetOutOfBounds)?.copy_from_slice(bytes);
        Ok(())
    }
}
