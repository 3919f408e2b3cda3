//! What the default rewrite costs the GPU, per origin of the objects in `HOTSWAP_CORPUS`.
//!
//! The counts are static. An instruction is in a loop if a backward branch spans it.

use std::collections::BTreeMap;
use std::ops::Range;

use hotswap_support::corpus;
use hotswap_tool::isa::{Inst, instructions, op};
use hotswap_tool::{Options, changes, rewrite};
use object::{Object, ObjectSection, SectionKind};

#[derive(Default)]
struct Cost {
    code_before: u64,
    code_after: u64,
    in_loops: usize,
    added_in_loops: isize,
    waits_added_in_loops: isize,
    jumps_added: u32,
    kernels: usize,
    kernels_losing_waves: usize,
    waves_lost: usize,
}

fn main() {
    let mut origins: BTreeMap<String, Cost> = BTreeMap::new();
    for object in corpus() {
        let cost = origins.entry(object.origin).or_default();
        cost.add(&object.bytes).unwrap_or_else(|error| panic!("{}: {error}", object.path.display()));
    }
    println!(
        "| Origin | Code (KB) | Growth | Instructions in loops | Added there | Of those, waits | Jumps added | \
         Kernels | That lose waves | Waves per SIMD lost |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|"
    );
    let percent = |part: f64, whole: f64| 100.0 * part / whole.max(1.0);
    for (origin, cost) in origins.iter().filter(|(_, cost)| cost.code_before != 0) {
        let Cost { in_loops, added_in_loops, waits_added_in_loops, jumps_added, .. } = *cost;
        let Cost { code_before, code_after, kernels, kernels_losing_waves, waves_lost, .. } = *cost;
        println!(
            "| {origin} | {} | {:.1}% | {in_loops} | {added_in_loops} ({:.1}%) | {waits_added_in_loops} | \
             {jumps_added} | {kernels} | {kernels_losing_waves} | {waves_lost} |",
            code_before / 1000,
            percent(code_after as f64 - code_before as f64, code_before as f64),
            percent(added_in_loops as f64, in_loops as f64),
        );
    }
}

impl Cost {
    fn add(&mut self, object: &[u8]) -> Result<(), hotswap_tool::Error> {
        let report = rewrite(object, &Options::default())?.report;
        self.code_before += report.code_bytes_before;
        self.code_after += report.code_bytes_after;
        self.jumps_added += report.jumps_added;
        self.kernels += report.kernel_count;
        for kernel in &report.kernels {
            let lost = kernel.before.waves_per_simd.saturating_sub(kernel.after.waves_per_simd);
            self.kernels_losing_waves += usize::from(lost != 0);
            self.waves_lost += usize::from(lost);
        }

        let in_loops = addresses_in_loops(object);
        self.in_loops += in_loops.len();
        let waits = |code: &[Inst]| code.iter().filter(|inst| inst.op().name().starts_with("s_wait")).count();
        for change in changes(object, &Options::default())? {
            if in_loops.binary_search(&change.address.0).is_ok() {
                self.added_in_loops += change.after.len() as isize - change.before.len() as isize;
                self.waits_added_in_loops += waits(&change.after) as isize - waits(&change.before) as isize;
            }
        }
        Ok(())
    }
}

/// In ascending order.
fn addresses_in_loops(object: &[u8]) -> Vec<u64> {
    let file = object::File::parse(object).unwrap();
    let mut addresses = Vec::new();
    let mut loops: Vec<Range<u64>> = Vec::new();
    for section in file.sections().filter(|section| section.kind() == SectionKind::Text) {
        for (offset, inst) in instructions(section.data().unwrap()) {
            let (address, Ok(inst)) = (section.address() + u64::from(offset), inst) else { continue };
            addresses.push(address);
            let words = inst.simm16() as i16;
            if words < 0 && (inst.op() == op::S_BRANCH || inst.op().name().starts_with("s_cbranch")) {
                let mut start = (address + 4).saturating_add_signed(4 * i64::from(words));
                while let Some(overlapping) = loops.pop_if(|earlier| earlier.end > start) {
                    start = start.min(overlapping.start);
                }
                loops.push(start..address + 4);
            }
        }
    }
    addresses.retain(|address| {
        loops
            .get(loops.partition_point(|span| span.end <= *address))
            .is_some_and(|span| span.contains(address))
    });
    addresses
}
