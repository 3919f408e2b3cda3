//! `.eh_frame`, its index `.eh_frame_hdr`, and `.debug_frame`.
//!
//! Each piece of code gets a frame description (FDE) of its own. Only the advances in it are encoded
//! again; the rules between them are copied.

use gimli::constants::*;
use gimli::write::Writer;
use gimli::{
    BaseAddresses, CieOrFde, CommonInformationEntry, DebugFrame, Format, LittleEndian, Reader, UnwindOffset,
    UnwindSection,
};

use super::buffer::Buffer;
use super::mapper::Piece;
use super::{ADDRESS_SIZE, DwarfError, Mapper, Result, Slice};
use crate::address::{Addr, AddressMap};
use crate::order::SharedSort;

const DW_CFA_LLVM_DEF_ASPACE_CFA: DwCfa = DwCfa(0x30);
const DW_CFA_LLVM_DEF_ASPACE_CFA_SF: DwCfa = DwCfa(0x31);
/// The bits in which the three most common instructions hold an operand.
const OPERAND_BITS: u8 = 0x3f;

/// A repaired `.eh_frame`.
pub(crate) struct EhFrame {
    pub bytes: Vec<u8>,
    /// Whether it outgrew its place and is encoded for the spare address. If not, its length is the old one.
    pub moved: bool,
}

/// Repairs the `.eh_frame` at `address`.
pub(crate) fn eh_frame(old: &[u8], address: Addr, spare_address: Addr, map: &AddressMap) -> Result<EhFrame> {
    let mut section = gimli::EhFrame::new(old, LittleEndian);
    section.set_address_size(ADDRESS_SIZE);
    let bases = BaseAddresses::default().set_eh_frame(address.0);
    let encode_for = |address| rewrite(&section, old, &bases, Some(address), &Mapper::new(map, old.len()));
    let bytes = encode_for(address)?;
    let moved = bytes.len() != old.len();
    Ok(EhFrame { bytes: if moved { encode_for(spare_address)? } else { bytes }, moved })
}

/// Indexes a repaired `.eh_frame` in as many bytes as `old_hdr` has. If they are too few for the search
/// table it is left out, which tells readers to search the frames themselves.
pub(crate) fn eh_frame_hdr(
    old_hdr: &[u8],
    hdr_address: Addr,
    frame: &[u8],
    frame_address: Addr,
) -> Result<Vec<u8>> {
    let mut section = gimli::EhFrame::new(frame, LittleEndian);
    section.set_address_size(ADDRESS_SIZE);
    let bases = BaseAddresses::default().set_eh_frame(frame_address.0);
    let mut table = Vec::new();
    for entry in section.entries(&bases) {
        if let CieOrFde::Fde(fde) = entry? {
            let fde = fde.parse(gimli::EhFrame::cie_from_offset)?;
            if fde.len() != 0 {
                table.push([Addr(fde.initial_address()), frame_address.offset(fde.offset() as i64)]);
            }
        }
    }
    table.sort_by_value();

    let encode = |with_table: bool| {
        let mut out = Buffer(vec![1, (DW_EH_PE_pcrel | DW_EH_PE_sdata4).0]);
        out.write(&match with_table {
            true => [DW_EH_PE_udata4.0, (DW_EH_PE_datarel | DW_EH_PE_sdata4).0],
            false => [DW_EH_PE_omit.0; 2],
        })?;
        out.write_sdata(frame_address - hdr_address.offset(out.len() as i64), 4)?;
        if with_table {
            out.write_udata(table.len() as u64, 4)?;
            table.as_flattened().iter().try_for_each(|&address| out.write_sdata(address - hdr_address, 4))?;
        }
        if out.len() > old_hdr.len() {
            return Err(gimli::write::Error::LengthOutOfBounds);
        }
        out.0.resize(old_hdr.len(), 0);
        Ok(out.0)
    };
    Ok(encode(true).or_else(|_| encode(false))?)
}

pub(super) fn debug_frame(old: &[u8], mapper: &Mapper) -> Result<Vec<u8>> {
    let mut section = DebugFrame::new(old, LittleEndian);
    section.set_address_size(ADDRESS_SIZE);
    rewrite(&section, old, &BaseAddresses::default(), None, mapper)
}

/// A common information entry, with what its FDEs need to know.
struct Cie<'a> {
    parsed: CommonInformationEntry<Slice<'a>>,
    new_offset: usize,
    pointer_encoding: DwEhPe,
    pointer_size: u8,
}

impl<'a> Cie<'a> {
    fn new(parsed: CommonInformationEntry<Slice<'a>>, new_offset: usize) -> Result<Self> {
        if parsed.has_lsda() || parsed.personality().is_some() {
            return Err(DwarfError::Unsupported("exception handlers"));
        }
        if parsed.code_alignment_factor() == 0 {
            return Err(DwarfError::Unsupported("a code alignment of zero"));
        }
        let pointer_encoding = parsed.fde_address_encoding().unwrap_or(DW_EH_PE_absptr);
        let pointer_size = match pointer_encoding.format() {
            DW_EH_PE_absptr => parsed.address_size(),
            DW_EH_PE_udata4 | DW_EH_PE_sdata4 => 4,
            DW_EH_PE_udata8 | DW_EH_PE_sdata8 => 8,
            _ => return Err(gimli::Error::UnsupportedPointerEncoding(pointer_encoding).into()),
        };
        Ok(Self { parsed, new_offset, pointer_encoding, pointer_size })
    }
}

/// `address` is where an `.eh_frame` will be loaded, and `None` for `.debug_frame`.
fn rewrite<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    old: &'a [u8],
    bases: &BaseAddresses,
    address: Option<Addr>,
    mapper: &Mapper,
) -> Result<Vec<u8>> {
    let mut out = Buffer::replacing(old);
    let mut cies: Vec<Cie> = Vec::new();
    let mut rest = Slice::new(old, LittleEndian);
    for entry in section.entries(bases) {
        let entry = entry?;
        let offset = match &entry {
            CieOrFde::Cie(cie) => cie.offset(),
            CieOrFde::Fde(fde) => fde.offset(),
        };
        rest = Slice::new(&old[offset..], LittleEndian);
        let (length, format) = rest.read_initial_length()?;
        let mut body = rest.split(length)?;
        match entry {
            CieOrFde::Cie(cie) => {
                cies.push(Cie::new(cie, out.len())?);
                out.with_length(format, |out| Ok(out.write(&body)?))?;
            }
            CieOrFde::Fde(fde) => {
                let wanted = UnwindOffset::into(fde.cie_offset());
                let index = cies.binary_search_by_key(&wanted, |cie| cie.parsed.offset());
                let cie = &cies[index.map_err(|_| gimli::Error::NoEntryAtGivenOffset(wanted as u64))?];
                let parsed = fde.parse(|_, _, _| Ok(cie.parsed.clone()))?;
                let link_size = if address.is_some() { 4 } else { format.word_size() };
                body.skip((link_size + 2 * cie.pointer_size).into())?;
                let start = parsed.initial_address();
                let fde = Fde { cie, format, length, link_size, start, body };
                let before = out.len();
                for piece in mapper.pieces(start..parsed.end_address()) {
                    mapper.spend(length)?;
                    fde.write(&mut out, address, Some(&piece))?;
                }
                if out.len() == before {
                    fde.write(&mut out, address, None)?;
                }
            }
        }
    }
    out.write(&rest)?;
    Ok(out.0)
}

/// A frame description of the input.
struct Fde<'c, 'a> {
    cie: &'c Cie<'a>,
    format: Format,
    length: usize,
    /// The size of the field that leads to the CIE.
    link_size: u8,
    start: u64,
    /// What follows the address range.
    body: Slice<'a>,
}

impl Fde<'_, '_> {
    /// Writes the description of `piece`, or an empty one. It is no shorter than the old one, so the
    /// section keeps its length unless a description outgrows its padding.
    #[inline]
    fn write(&self, out: &mut Buffer, section: Option<Addr>, piece: Option<&Piece>) -> Result<()> {
        let Cie { new_offset, pointer_encoding, pointer_size, .. } = *self.cie;
        let new = piece.map_or(self.start..self.start, |piece| piece.new.clone());
        out.with_length(self.format, |out| {
            let start = out.len();
            let link = if section.is_some() { start - new_offset } else { new_offset };
            out.write_udata(link as u64, self.link_size)?;
            let base = match (pointer_encoding.application(), section) {
                (DW_EH_PE_pcrel, Some(section)) => section.offset(out.len() as i64),
                _ => Addr(0),
            };
            for value in [(Addr(new.start) - base) as u64, new.end - new.start] {
                out.write_eh_pointer_data(value, pointer_encoding.format(), pointer_size)?;
            }
            let mut instructions = self.body;
            if self.cie.parsed.augmentation().is_some() {
                skip_block(&mut instructions)?;
                out.write(&self.body[..instructions.offset_from(self.body)])?;
            }
            if let Some(piece) = piece {
                self.write_instructions(out, instructions, piece)?;
            }
            let growth = (out.len() - start).saturating_sub(self.length);
            out.0.resize(start + self.length + growth.next_multiple_of(ADDRESS_SIZE.into()), DW_CFA_nop.0);
            Ok(())
        })
    }

    /// Rules from before the piece all apply at its start, and those after it are left out.
    #[inline]
    fn write_instructions(&self, out: &mut Buffer, mut input: Slice, piece: &Piece) -> Result<()> {
        let unit = self.cie.parsed.code_alignment_factor();
        let (mut old, mut new) = (self.start, piece.new.start);
        while !input.is_empty() {
            let instruction = input;
            match read_instruction(&mut input)? {
                Instruction::Nop => {}
                Instruction::Rule => out.write(&instruction[..input.offset_from(instruction)])?,
                Instruction::Advance(steps) => {
                    old = old.saturating_add(unit.saturating_mul(steps.into()));
                    if old >= piece.old.end {
                        break;
                    }
                    let steps = piece.map(old).saturating_sub(new) / unit;
                    new += steps * unit;
                    write_advance(out, steps)?;
                }
            }
        }
        Ok(())
    }
}

enum Instruction {
    Nop,
    Advance(u32),
    Rule,
}

/// Steps over one instruction. gimli's reader knows neither LLVM's instructions nor where each one ends.
#[inline]
fn read_instruction(input: &mut Slice) -> Result<Instruction> {
    let byte = input.read_u8()?;
    let opcode = DwCfa(if byte > OPERAND_BITS { byte & !OPERAND_BITS } else { byte });
    let (numbers, has_block) = match opcode {
        DW_CFA_nop => return Ok(Instruction::Nop),
        DW_CFA_advance_loc => return Ok(Instruction::Advance((byte & OPERAND_BITS).into())),
        DW_CFA_advance_loc1 => return Ok(Instruction::Advance(input.read_u8()?.into())),
        DW_CFA_advance_loc2 => return Ok(Instruction::Advance(input.read_u16()?.into())),
        DW_CFA_advance_loc4 => return Ok(Instruction::Advance(input.read_u32()?)),
        DW_CFA_restore | DW_CFA_remember_state | DW_CFA_restore_state => (0, false),
        DW_CFA_offset
        | DW_CFA_restore_extended
        | DW_CFA_undefined
        | DW_CFA_same_value
        | DW_CFA_def_cfa_register
        | DW_CFA_def_cfa_offset
        | DW_CFA_def_cfa_offset_sf
        | DW_CFA_GNU_args_size => (1, false),
        DW_CFA_offset_extended
        | DW_CFA_offset_extended_sf
        | DW_CFA_register
        | DW_CFA_def_cfa
        | DW_CFA_def_cfa_sf
        | DW_CFA_val_offset
        | DW_CFA_val_offset_sf => (2, false),
        DW_CFA_LLVM_DEF_ASPACE_CFA | DW_CFA_LLVM_DEF_ASPACE_CFA_SF => (3, false),
        DW_CFA_def_cfa_expression => (0, true),
        DW_CFA_expression | DW_CFA_val_expression => (1, true),
        DW_CFA_set_loc => return Err(DwarfError::Unsupported("DW_CFA_set_loc")),
        _ => return Err(gimli::Error::UnknownCallFrameInstruction(opcode).into()),
    };
    (0..numbers).try_for_each(|_| input.skip_leb128())?;
    if has_block {
        skip_block(input)?;
    }
    Ok(Instruction::Rule)
}

#[inline]
fn skip_block(input: &mut Slice) -> gimli::Result<()> {
    let length = input.read_uleb128()?;
    input.skip(length as usize)
}

#[inline]
fn write_advance(out: &mut Buffer, steps: u64) -> Result<()> {
    let (opcode, size) = match steps {
        0 => return Ok(()),
        1..0x40 => return Ok(out.write_u8(DW_CFA_advance_loc.0 | steps as u8)?),
        0x40..0x100 => (DW_CFA_advance_loc1, 1),
        0x100..0x1_0000 => (DW_CFA_advance_loc2, 2),
        _ => (DW_CFA_advance_loc4, 4),
    };
    out.write_u8(opcode.0)?;
    Ok(out.write_udata(steps, size)?)
}
