//! Puts repaired debug and unwind tables into the output, or drops what cannot be repaired.

use object::elf;

use super::dwarf;
use super::elf::{Elf, Section};
use super::file_plan::FilePlan;
use crate::Warning;
use crate::address::AddressMap;

pub(super) fn follow_code(elf: &Elf, map: &AddressMap, plan: &mut FilePlan, warnings: &mut Vec<Warning>) {
    let mut dropped = |what, cause| {
        let message = format!("dropped {what}, which could not follow the code: {cause}");
        warnings.push(Warning { message, address: None, count: 1 });
    };
    if let Err(cause) = unwind_tables(elf, map, plan) {
        dropped(".eh_frame", cause);
        empty(elf, plan, |section| section.name.starts_with(b".eh_frame"));
    }
    if let Err(cause) = debug_sections(elf, map, plan) {
        dropped("the debug information", cause);
        empty(elf, plan, is_debug);
    }
}

fn is_debug(section: &Section) -> bool {
    section.name.starts_with(b".debug_") && !section.is_loaded()
}

fn empty(elf: &Elf, plan: &mut FilePlan, which: impl Fn(&Section) -> bool) {
    for (index, _) in
        elf.sections.iter().enumerate().filter(|(_, section)| section.goes_by_name() && which(section))
    {
        plan.replace(index, Vec::new());
    }
}

fn unwind_tables(elf: &Elf, map: &AddressMap, plan: &mut FilePlan) -> Result<(), String> {
    let Some((index, section)) = elf.section_named(".eh_frame") else { return Ok(()) };
    let spare = plan.next_data_address();
    let frame =
        dwarf::eh_frame(section.bytes, section.address, spare, map).map_err(|error| error.to_string())?;
    if let Some((index, table)) = elf.section_named(".eh_frame_hdr") {
        let address = if frame.moved { spare } else { section.address };
        let bytes = dwarf::eh_frame_hdr(table.bytes, table.address, &frame.bytes, address);
        plan.replace(index, bytes.map_err(|error| error.to_string())?);
    }
    if frame.moved {
        plan.append_data(index, frame.bytes);
    } else {
        plan.replace(index, frame.bytes);
    }
    Ok(())
}

fn debug_sections(elf: &Elf, map: &AddressMap, plan: &mut FilePlan) -> Result<(), String> {
    if !elf.sections.iter().any(is_debug) {
        return Ok(());
    }
    if elf.sections.iter().any(|section| is_debug(section) && section.has_flag(elf::SHF_COMPRESSED)) {
        return Err("its sections are compressed".into());
    }
    let content = |name: &str| elf.section_named(name).filter(|(_, s)| is_debug(s)).map(|(_, s)| s.bytes);
    for (name, bytes) in dwarf::debug_sections(content, map).map_err(|error| error.to_string())? {
        plan.set_unloaded(name, elf::SHT_PROGBITS, bytes);
    }
    Ok(())
}
