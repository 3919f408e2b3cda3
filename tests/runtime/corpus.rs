//! Real objects, loaded on an A0 and a B0 of one process.

use std::collections::BTreeSet;

use hotswap_simulator::{Gpu, Loaded, Simulator};
use hotswap_support::Kernel;
use hotswap_tool::isa::{self, Inst};
use hotswap_tool::{Options, Target};

use crate::fixtures::*;

/// Whether `inst` is a trigger by its name and the two instructions `before` it. This goes by the
/// errata, not by the engine. Triggers that depend on data flow are left to `hotswap verify`.
fn is_trigger(inst: &Inst, before: [&str; 2]) -> bool {
    const MODE: u16 = 1;
    let name = inst.body().op().name();
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let is_k128_8bit = name.contains("16x16x128_fp8") || name.contains("16x16x128_bf8");
    starts(&["s_clause", "cluster_load", "s_add_pc_i64"])
        || starts(&["ds_"]) && (name.contains("_2addr") || name.contains("_addtid"))
        || starts(&["s_setreg"]) && inst.simm16() & 63 == MODE && before != ["v_nop"; 2]
        || starts(&["v_wmma"]) && (is_k128_8bit || name.contains("32x16x128_f4"))
        || name.ends_with("f8f6f4") && !inst.is_prefixed()
        || starts(&["v_add_nc_u64"]) && inst.to_string().contains("src_flat_scratch_base")
}

/// The triggers in the GPU's copy of `object`'s code. Every kernel's entry is one of the
/// instructions that are looked at.
fn triggers(loaded: &Loaded, object: &[u8]) -> Vec<String> {
    let mut entries: BTreeSet<_> = loaded.kernels.keys().map(|kernel| loaded.entry(kernel)).collect();
    let mut found = Vec::new();
    for (start, code) in code_segments(object) {
        let mut before = [""; 2];
        for (offset, inst) in isa::instructions(&loaded.image[start..][..code.len()]) {
            let address = start + offset as usize;
            let inst = inst.unwrap_or_else(|error| panic!("at {address:#x}: {error}"));
            entries.remove(&address);
            if is_trigger(&inst, before) {
                found.push(format!("{address:#x}: {inst}"));
            }
            before = [before[1], inst.op().name()];
        }
    }
    assert!(entries.is_empty(), "entries that start no instruction: {entries:x?}");
    found
}

/// Checks one object, and returns how many triggers B0 got.
fn check(object: &[u8]) -> usize {
    let run = Simulator::new(&[Gpu::A0, Gpu::B0]).load(&[object]);
    let (on_a0, on_b0) = (run.loaded(0, 0), run.loaded(0, 1));
    let outcome = hotswap_tool::rewrite(object, &Options::default()).unwrap();
    let expected = outcome.rewritten.as_deref().unwrap_or(object);
    assert!(holds(on_a0, expected) && holds(on_b0, object));
    assert!(on_a0.kernels == on_b0.kernels, "descriptors stay where they are");
    assert_eq!(triggers(on_a0, expected).first(), None);
    triggers(on_b0, object).len()
}

#[test]
fn triggers_are_seen_on_b0_and_gone_on_a0() {
    let kernel = Kernel::new(
        "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1
         s_clause 1
         global_load_b32 v4, v0, s[0:1]
         global_load_b32 v5, v0, s[0:1] offset:4
         ds_store_2addr_b32 v0, v1, v2 offset1:1
         v_add_nc_u64 v[0:1], src_flat_scratch_base_lo, v[0:1]
         s_endpgm",
    );
    assert_eq!(check(&kernel.assemble()), 4);
}

#[test]
#[ignore = "needs a corpus"]
fn every_corpus_object_loads_rewritten_on_a0_and_untouched_on_b0() {
    let mut objects = hotswap_support::corpus();
    objects.retain(|object| Target::from_flags(object.bytes[48].into()) == Target::Gfx1250);
    assert!(!objects.is_empty(), "the corpus has no gfx1250 object");
    let results =
        objects.iter().map(|object| (&object.path, std::panic::catch_unwind(|| check(&object.bytes)).ok()));
    let (passed, failed): (Vec<_>, Vec<_>) = results.partition(|(_, triggers)| triggers.is_some());
    assert!(failed.is_empty(), "{} of {} failed: {failed:#?}", failed.len(), objects.len());
    println!(
        "{} objects, {} triggers removed",
        passed.len(),
        passed.iter().flat_map(|it| it.1).sum::<usize>()
    );
}
