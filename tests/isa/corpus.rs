//! Every word of real code.

use std::collections::HashSet;

use hotswap_tool::isa::field::{vop3, vop3p};
use hotswap_tool::isa::{self, Field, Format, Inst, op, source};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

use crate::llvm::{self, assert_none};
use crate::opcodes::has_symbolic_immediate;
use crate::scan::{assert_scan_agrees, sites};

/// `inst` with the filler that LLVM insists on in its unused fields.
fn with_llvms_filler(inst: Inst) -> Inst {
    match inst.op() {
        _ if inst.format() == Format::Tensor => {
            inst.with(Field::bits(2, 0), 1).with(Field::bits(25, 22), 1).with(Field::bits(63, 56), 0x7C)
        }
        _ if let Some(prefix) = inst.scale_prefix() => {
            Inst::prefixed(prefix.with(vop3::SRC2, source::VGPR), with_llvms_filler(inst.body()))
        }
        op::V_WMMA_F32_32X16X128_F4 => inst.with(vop3p::OPSEL_HI, 3).with(vop3p::OPSEL_HI2, 1),
        _ => inst,
    }
}

#[test]
#[ignore = "needs a corpus"]
fn every_corpus_instruction_is_what_llvm_says() {
    let filter = sites();
    let mut distinct = HashSet::new();
    for found in hotswap_support::corpus() {
        let file = object::File::parse(found.bytes.as_slice()).unwrap();
        for section in file.sections().filter(|section| section.kind() == SectionKind::Text) {
            let code = section.data().unwrap();
            let mut starts = HashSet::new();
            for (offset, inst) in isa::instructions(code) {
                let inst =
                    inst.unwrap_or_else(|error| panic!("{}+{offset:#x}: {error}", found.path.display()));
                starts.insert(section.address() + u64::from(offset));
                distinct.insert(with_llvms_filler(inst));
            }
            let here = file.symbols().filter(|symbol| symbol.section_index() == Some(section.index()));
            for function in here.filter(|symbol| symbol.kind() == SymbolKind::Text) {
                assert!(starts.contains(&function.address()), "{}: {function:?}", found.path.display());
            }
            assert_scan_agrees(code, code.len(), &filter);
        }
    }

    // One line each shows that LLVM takes every instruction, and at our length.
    let insts: Vec<Inst> = distinct.into_iter().collect();
    let lines = llvm::disassemble(&insts);
    let texts: HashSet<&str> = lines.iter().map(|line| line.text.as_str()).collect();
    let differs = |inst: &&Inst| !has_symbolic_immediate(inst) && !texts.contains(inst.to_string().as_str());
    assert_none(&insts.iter().filter(differs).map(|inst| format!("{inst:?}")).collect::<Vec<_>>());
    assert_eq!(lines.len(), insts.len());
    println!("{} distinct instructions", insts.len());
}
