//! Any bytes as instructions, decoded, queried and printed.
#![no_main]

use std::hint::black_box;

use hotswap_tool::isa::{Inst, instructions};

libfuzzer_sys::fuzz_target!(|code: &[u8]| {
    for (offset, inst) in instructions(code) {
        let Ok(inst) = inst else { return };
        let own = &code[offset as usize..][..inst.size() as usize];
        assert!(Inst::decode(own) == Ok(inst), "what follows an instruction changes it");
        assert!(!inst.to_string().is_empty());
        black_box((inst.operands().count(), inst.scalar_effects(), inst.literal(), inst.dpp(), inst.body()));
    }
});
