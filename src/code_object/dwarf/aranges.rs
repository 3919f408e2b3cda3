//! `.debug_aranges`: which unit describes an address.

use gimli::write::Writer;
use gimli::{DebugAranges, Section};

use super::buffer::Buffer;
use super::{ADDRESS_SIZE, Mapper, Result, Slice};

const TUPLE_SIZE: usize = 2 * ADDRESS_SIZE as usize;

pub(super) fn rewrite(section: DebugAranges<Slice>, mapper: &Mapper) -> Result<Vec<u8>> {
    let mut out = Buffer::replacing(section.reader());
    for header in section.headers() {
        let header = header?;
        let encoding = header.encoding();
        let start = out.len();
        out.with_length(encoding.format, |out| {
            out.write_u16(encoding.version)?;
            out.write_udata(header.debug_info_offset().0 as u64, encoding.format.word_size())?;
            out.write(&[ADDRESS_SIZE, 0])?;
            out.0.resize(start + (out.len() - start).next_multiple_of(TUPLE_SIZE), 0);
            for entry in header.entries() {
                let range = entry?.range();
                let old = range.begin..range.end;
                let mut code = mapper.pieces(old.clone()).map(|piece| piece.new).peekable();
                let data = code.peek().is_none().then_some(old);
                for new in code.chain(data) {
                    mapper.spend(TUPLE_SIZE)?;
                    out.write_u64(new.start)?;
                    out.write_u64(new.end - new.start)?;
                }
            }
            Ok(out.write(&[0; TUPLE_SIZE])?)
        })?;
    }
    Ok(out.0)
}
