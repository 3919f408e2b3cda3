//! Any bytes as the metadata of a kernel whose register count must grow.
#![no_main]

use std::sync::LazyLock;

use hotswap_support::{Kernel, assemble};

const SIZE: usize = 1024;
/// A map of three entries, and its first key.
const START: &[u8] = b"\x83\xaeamdhsa.kernels";

static TEMPLATE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let kernel = Kernel { vgprs: 256, ..Kernel::new("ds_store_addtid_b32 v0\ns_endpgm") };
    assemble(&Kernel::source(&[kernel], "").replace("---\n", &format!("---\nroom: {}\n", "x".repeat(SIZE))))
});

libfuzzer_sys::fuzz_target!(|metadata: &[u8]| {
    let object = hotswap_fuzz::overwritten(&TEMPLATE, START, &metadata[..metadata.len().min(SIZE)]);
    hotswap_fuzz::rewrite_twice(&object, Default::default());
});
