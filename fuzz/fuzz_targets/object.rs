//! Any bytes as a code object.
#![no_main]

libfuzzer_sys::fuzz_target!(|object: &[u8]| hotswap_fuzz::rewrite_twice(object, Default::default()));
