//! kpack archives, and the markers that lead to them.

use rmpv::Value;

use crate::fixtures::*;
use crate::hosts::windows_library;
use crate::scratch::Scratch;

fn map<const N: usize>(pairs: [(&str, Value); N]) -> Value {
    Value::Map(pairs.map(|(key, value)| (key.into(), value)).into())
}

fn encoded(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, value).unwrap();
    bytes
}

/// An archive of objects, each with its target ID, under the keys `lib/libfoo.so#0` and so on.
fn archive(objects: &[(&str, &[u8])], is_compressed: bool) -> Vec<u8> {
    let mut area = if is_compressed { (objects.len() as u32).to_le_bytes().to_vec() } else { Vec::new() };
    let (mut blobs, mut toc) = (Vec::new(), Vec::new());
    for (ordinal, &(target, object)) in objects.iter().enumerate() {
        if is_compressed {
            let frame = zstd::bulk::compress(object, 3).unwrap();
            area.extend((frame.len() as u32).to_le_bytes());
            area.extend(frame);
        } else {
            blobs.push(map([("offset", (64 + area.len()).into()), ("size", object.len().into())]));
            area.extend(object);
        }
        let entry = map([
            ("type", "hsaco".into()),
            ("ordinal", ordinal.into()),
            ("original_size", object.len().into()),
            ("metadata", map([("target", target.into())])),
        ]);
        toc.push((format!("lib/libfoo.so#{ordinal}").into(), map([(target, entry)])));
    }
    let mut table =
        vec![("format_version", 1.into()), ("of_a_later_version", 1.5.into()), ("toc", Value::Map(toc))];
    if is_compressed {
        table.push(("compression_scheme", "zstd-per-kernel".into()));
        table.extend([("zstd_offset", 64.into()), ("zstd_size", area.len().into())]);
    } else {
        table.push(("blobs", Value::Array(blobs)));
    }
    let table = Value::Map(table.into_iter().map(|(key, value)| (key.into(), value)).collect());
    [b"KPAK\x01\0\0\0", &(64 + area.len() as u64).to_le_bytes()[..], &[0; 48], &area, &encoded(&table)]
        .concat()
}

fn mixed(object: &[u8], is_compressed: bool) -> Vec<u8> {
    archive(
        &[("gfx942", b"odd"), ("gfx1250", object), ("gfx1250-strict", &strict()), ("gfx1250", object)],
        is_compressed,
    )
}

/// An archive's table, and the objects that the runtime would find by it.
fn unpacked(file: &[u8]) -> (Value, Vec<Vec<u8>>) {
    let table_offset = u64::from_le_bytes(file[8..16].try_into().unwrap()) as usize;
    let table = rmpv::decode::read_value(&mut &file[table_offset..]).unwrap();
    let number = |value: &Value| value.as_u64().unwrap() as usize;
    let mut frames = &file[number(&table["zstd_offset"])..][4..number(&table["zstd_size"])];
    let objects = table["toc"].as_map().unwrap().iter().map(|(_, targets)| {
        let (length, rest) = frames.split_first_chunk().unwrap();
        let (frame, size) =
            (&rest[..u32::from_le_bytes(*length) as usize], &targets.as_map().unwrap()[0].1["original_size"]);
        frames = &rest[frame.len()..];
        assert_eq!(zstd::zstd_safe::get_frame_content_size(frame).unwrap(), size.as_u64());
        zstd::bulk::decompress(frame, number(size)).unwrap()
    });
    let objects = objects.collect();
    assert!(frames.is_empty());
    (table, objects)
}

fn marker(paths: &[&str]) -> Vec<u8> {
    let paths = paths.iter().map(|&path| path.into()).collect();
    encoded(&map([("kernel_name", "lib/libfoo.so".into()), ("kpack_search_paths", Value::Array(paths))]))
}

fn marked_library(marker: &[u8]) -> Vec<u8> {
    let source = br#"
        .section .rocm_kpack_ref,"a"; marker: .incbin "marker"
        .section .hip_fatbin,"aw",@nobits; .zero 4096
        .section .hipFatBinSegment,"aw"; .ascii "HIPK"; .long 1; .quad marker, 0"#;
    let scratch = Scratch::with(&[("marker", marker), ("host.s", source)]);
    scratch.run("clang-22 -shared -nostdlib -fuse-ld=lld-22 host.s -o host");
    scratch.read("host")
}

/// A prefix as ROCm lays it out.
pub fn prefix() -> Scratch {
    let library =
        marked_library(&marker(&["../.kpack/gone_@GFXARCH@.kpack", "../.kpack/foo_@GFXARCH@.kpack"]));
    Scratch::with(&[
        ("rocm/lib/libfoo.so", &library),
        ("rocm/.kpack/foo_gfx1250.kpack", &mixed(&B0, true)),
        ("rocm/.kpack/foo_gfx942.kpack", &archive(&[("gfx942", &for_gfx942())], true)),
    ])
}

#[test]
fn an_uncompressed_archive_is_as_if_packed_anew() {
    assert!(grow(&mixed(&B0, false), 777).unwrap() == mixed(&grown(&B0, 777), false));
}

#[test]
fn a_compressed_archive_keeps_its_table_and_other_targets() {
    let (table, objects) = unpacked(&grow(&mixed(&B0, true), 777).unwrap());
    let (expected_table, expected_objects) = unpacked(&mixed(&grown(&B0, 777), true));
    assert!(objects == expected_objects);
    assert_eq!((&table["toc"], &table["of_a_later_version"]), (&expected_table["toc"], &1.5.into()));
}

#[test]
fn damaged_archives_are_errors_and_no_panics() {
    for file in [mixed(&B0, false), mixed(&B0, true)] {
        for size in (4..80).chain(file.len() - 300..file.len()) {
            assert!(objects(&file[..size]).unwrap_err().to_string().starts_with("kpack archive: "));
        }
        assert!(mutate(&file, &[4..16, 64..80, file.len() - 450..file.len()], 300) > 0);
    }
    let nested = [&archive(&[], false)[..64], &[0x91; 100_000]].concat();
    assert!(objects(&nested).unwrap_err().to_string().contains("depth limit"));
}

#[test]
fn a_marker_is_followed_and_its_archive_counted_once() {
    let scratch = prefix();
    std::os::unix::fs::symlink("rocm/lib/libfoo.so", scratch.path("link.so")).unwrap();
    for paths in ["rocm/lib/libfoo.so", "link.so", "rocm/lib", "rocm", "rocm rocm/lib"] {
        let report = scratch.run(&format!("hotswap inspect --json {paths}")).json();
        assert_eq!(report["totals"]["objects"], 2, "{paths}");
        assert_eq!(report["files"][0]["objects"][0]["place"], "lib/libfoo.so#1, gfx1250");
    }
}

#[test]
fn a_marked_library_is_copied_with_its_archives() {
    let scratch = prefix();
    scratch.run("hotswap rewrite rocm/lib/libfoo.so -o out");
    assert!(scratch.read("out/lib/libfoo.so") == scratch.read("rocm/lib/libfoo.so"));
    assert_eq!(scratch.list("out/.kpack"), ["foo_gfx1250.kpack"]);
    assert!(unpacked(&scratch.read("out/.kpack/foo_gfx1250.kpack")).1 == unpacked(&mixed(&A0, true)).1);
}

#[test]
fn an_archive_that_the_copy_would_not_use_is_reported() {
    let scratch = prefix();
    scratch.fails("hotswap rewrite rocm/lib -o out/lib", 1).complains("lies outside the input");
    assert_eq!(scratch.list("out"), ["lib"]);

    let absolute = scratch.path("rocm/.kpack/foo_gfx1250.kpack");
    scratch.write("rocm/lib/libfoo.so", &marked_library(&marker(&[absolute.to_str().unwrap()])));
    scratch.fails("hotswap rewrite rocm -o copy", 1).complains("ROCM_KPACK_PATH_PREFIX");
}

#[test]
fn a_marker_that_leads_nowhere_is_named() {
    let lonely = marked_library(&marker(&["\x1b[2J_@GFXARCH@.kpack"]));
    let scratch = Scratch::with(&[("lonely.so", &lonely), ("broken.so", &marked_library(b"\x81\xa1x\x01"))]);
    scratch.run("hotswap inspect lonely.so").complains("_gfx1250.kpack").has_no_control_character();
    scratch.fails("hotswap inspect broken.so", 1).complains("kpack marker: `kpack_search_paths` is missing");
}

#[test]
fn a_windows_marker_is_followed() {
    let scratch = prefix();
    scratch
        .write("rocm/bin/foo.dll", &windows_library(".kpackrf", &marker(&["../.kpack/foo_@GFXARCH@.kpack"])));
    assert_eq!(scratch.run("hotswap inspect --json rocm/bin/foo.dll").json()["totals"]["objects"], 2);
}
