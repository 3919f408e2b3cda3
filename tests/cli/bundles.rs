//! Offload bundles, held against `clang-offload-bundler`.

use std::io::Write;

use hotswap_tool::container::MAX_DECOMPRESSED_SIZE;
use md5::{Digest, Md5};

use crate::fixtures::*;
use crate::scratch::Scratch;

/// Version 1, which the bundler reads but no longer writes. Method 0 is zlib and 1 is zstd.
fn version_1(plain: &[u8], method: u8) -> Vec<u8> {
    let stream = if method == 0 {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
        encoder.write_all(plain).unwrap();
        encoder.finish().unwrap()
    } else {
        zstd::bulk::compress(plain, 3).unwrap()
    };
    let size = (plain.len() as u32).to_le_bytes();
    [b"CCOB", &[1, 0, method, 0], &size, &Md5::digest(plain)[..8], &stream].concat()
}

fn every_kind() -> [Vec<u8>; 5] {
    let plain = hip_bundle(&B0, 0);
    [version_1(&plain, 0), version_1(&plain, 1), hip_bundle(&B0, 2), hip_bundle(&B0, 3), plain]
}

#[test]
fn the_bundler_reads_every_kind_that_we_write() {
    for input in every_kind() {
        let output = grow(&input, 5001).unwrap();
        assert_eq!(output[..8], input[..8], "magic, version and method are kept");
        assert_eq!(unbundle(&output, GFX1250), grown(&B0, 5001));
        assert_eq!(unbundle(&output, GFX942), for_gfx942());
    }
}

#[test]
fn a_plain_bundle_is_what_the_bundler_would_write() {
    const GFX90A: &str = "hipv4-amdgcn-amd-amdhsa--gfx90a";
    let bundled = |object: &[u8], alignment| {
        bundle(&[(GFX1250, object), (GFX942, b"odd"), (GFX90A, b"x")], 0, alignment)
    };
    for alignment in [1, 4096] {
        assert_eq!(grow(&bundled(&B0, alignment), 5001).unwrap(), bundled(&grown(&B0, 5001), alignment));
    }
}

#[test]
fn a_compressed_bundle_has_the_bundlers_size_and_hash() {
    let (ours, theirs) = (grow(&hip_bundle(&B0, 3), 5001).unwrap(), hip_bundle(&grown(&B0, 5001), 3));
    assert_eq!(ours[16..32], theirs[16..32]);
    assert_eq!(ours[8..16], (ours.len() as u64).to_le_bytes());
}

#[test]
fn bundles_in_a_row_are_found_by_their_sizes() {
    // The first one's payload is itself a bundle, which must not count.
    let mut run = bundle(&[(GFX942, &hip_bundle(&CLEAN, 0))], 0, 4096);
    for next in every_kind() {
        run.resize(run.len().next_multiple_of(4096), 0);
        run.extend(next);
    }
    assert_eq!(objects(&run).unwrap(), vec![B0.clone(); 5]);
    assert_eq!(objects(&grow(&run, 5001).unwrap()).unwrap(), vec![grown(&B0, 5001); 5]);
}

#[test]
fn the_elf_header_decides_the_target() {
    let entries: [(&str, &[u8]); 3] =
        [(GFX1250, &strict()), (GFX942, &B0), ("hip-amdgcn-amd-amdhsa--gfx1250", b"BC\xc0\xde bitcode")];
    assert_eq!(objects(&bundle(&entries, 0, 1)).unwrap(), std::slice::from_ref(&*B0));
}

#[test]
fn a_bundle_cut_anywhere_is_an_error() {
    for input in every_kind() {
        for size in (24..200).chain([input.len() / 2, input.len() - 1]) {
            let message = objects(&input[..size]).unwrap_err().to_string();
            assert!(message.starts_with("bundle 0 at offset 0: "), "{size}: {message}");
        }
    }
}

#[test]
fn false_header_fields_are_named() {
    let with = |file: &[u8], offset: usize, value: &[u8]| {
        let mut file = file.to_vec();
        file[offset..][..value.len()].copy_from_slice(value);
        objects(&file).unwrap_err().to_string()
    };
    let (plain, compressed) = (hip_bundle(&B0, 0), hip_bundle(&B0, 3));
    let second_record = 32 + 24 + HOST.len();
    for (message, expected) in [
        (with(&compressed, 4, &[4]), "unknown version 4"),
        (with(&compressed, 6, &[2]), "unknown compression method 2"),
        (with(&compressed, 8, &8u64.to_le_bytes()), "less than its header"),
        (with(&compressed, 16, &(MAX_DECOMPRESSED_SIZE + 1).to_le_bytes()), "past the limit"),
        (with(&compressed, 16, &MAX_DECOMPRESSED_SIZE.to_le_bytes()), "cannot decompress the declared"),
        (with(&compressed, 16, &100u64.to_le_bytes()), "cannot decompress the declared 100 bytes"),
        (with(&plain, 24, &u64::MAX.to_le_bytes()), "cut short"),
        (with(&plain, second_record, &u64::MAX.to_le_bytes()), "entry 1: cut short"),
        (with(&plain, second_record + 8, &(plain.len() as u64 - 4096).to_le_bytes()), "overlap"),
        (with(&[&plain[..], b"?"].concat(), 0, b"_"), "bundle 1"),
    ] {
        assert!(message.contains(expected), "`{expected}` is not in: {message}");
    }
}

#[test]
fn damaged_bundles_cause_no_panic() {
    for input in every_kind() {
        assert!(mutate(&input, &[4..32, 4..200], 100) > 0);
    }
}

#[test]
fn the_command_rewrites_a_bundle_whatever_its_name_and_alignment() {
    for input in
        [hip_bundle(&B0, 3), bundle(&[(GFX942, b"x"), (GFX1250, &B0)], 0, 1), bundle(&[(GFX1250, &B0)], 0, 1)]
    {
        let scratch = Scratch::with(&[("in.hsaco", &input)]);
        scratch.run("hotswap rewrite in.hsaco -o out");
        assert_eq!(unbundle(&scratch.read("out"), GFX1250), *A0);
        scratch.run("hotswap rewrite out -o again");
        assert_eq!(scratch.read("again"), scratch.read("out"));
    }
}

#[test]
fn a_damaged_object_in_a_bundle_is_located() {
    let scratch = Scratch::with(&[("in", &hip_bundle(&B0[..40], 3))]);
    scratch.fails("hotswap rewrite in -o out", 1).complains(&format!("in (bundle 0, {GFX1250}): malformed"));
    assert_eq!(scratch.list("."), ["in"]);
}

#[test]
fn an_entry_id_cannot_drive_the_terminal_or_name_a_file() {
    let mut input = hip_bundle(&B0, 0);
    let hostile = b"../../\x1b[2J\n\xff/";
    input[32 + 24 + HOST.len() + 24..][..hostile.len()].copy_from_slice(hostile);
    let scratch = Scratch::with(&[("a/b/in", &input)]);
    scratch.run("hotswap inspect a/b/in --log info").complains(r"\u{1b}[2J\n").has_no_control_character();
    scratch.run("hotswap extract a/b/in -o a/b/out").has_no_control_character();
    assert_eq!((scratch.list("a"), scratch.list("a/b")), (vec!["b".into()], vec!["in".into(), "out".into()]));
    assert_eq!(scratch.read(format!("a/b/out/{}", scratch.list("a/b/out")[0])), *B0);
}
