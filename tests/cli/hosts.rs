//! Host binaries, built by clang and loaded by the system's own loader.

use std::fs;

use object::{Object, ObjectSection};

use crate::fixtures::*;
use crate::scratch::Scratch;

/// A folder with `hip.o`, which stands in for HIP, and `./hip`, which opens a library.
fn with_hip() -> Scratch {
    let scratch = Scratch::with(&[("hip.c", include_bytes!("hip.c"))]);
    scratch.run("clang-22 -c -fPIC hip.c");
    scratch.run("clang-22 -rdynamic hip.o -o hip");
    scratch
}

/// The gfx1250 objects of the bundles that the command line registers.
#[track_caller]
fn registered(scratch: &Scratch, line: &str) -> Vec<Vec<u8>> {
    // A shell finds the program in the scratch folder.
    hotswap_support::output_of(scratch.command("sh -c").arg(line));
    let seen = scratch.list(".").into_iter().filter(|name| name.starts_with("seen."));
    let take = |name: String| {
        let bundle = scratch.read(&name);
        fs::remove_file(scratch.path(name)).unwrap();
        objects(&bundle).unwrap()
    };
    seen.flat_map(take).collect()
}

fn section(file: &[u8], name: &str) -> std::ops::Range<usize> {
    let (offset, size) =
        object::File::parse(file).unwrap().section_by_name(name).unwrap().file_range().unwrap();
    offset as usize..(offset + size) as usize
}

#[test]
fn wrappers_lead_to_bundles_that_grew() {
    let scratch = with_hip();
    let without_gfx1250 = bundle(&[(GFX942, &for_gfx942())], 3, 4096);
    let units = translation_units(&scratch, &[&hip_bundle(&B0, 3), &without_gfx1250, &hip_bundle(&CLEAN, 0)]);
    for (flags, start) in [
        ("-shared -fuse-ld=bfd", "./hip "),
        ("-shared -fuse-ld=lld-22 -s", "./hip "),
        ("-shared -fuse-ld=lld-22 -Wl,-z,pack-relative-relocs", "./hip "),
        ("-shared -fuse-ld=lld-22 -Wl,--apply-dynamic-relocs,-z,max-page-size=65536", "./hip "),
        ("hip.o -pie", ""),
        ("hip.o -no-pie", ""),
    ] {
        scratch.run(&format!("clang-22 {units} {flags} -o host"));
        let mut expected = [B0.clone(), CLEAN.clone()];
        // The second round moves a section that has been moved.
        for _ in 0..2 {
            scratch.write("host", &grow(&scratch.read("host"), 20_000).unwrap());
            expected = expected.map(|object| grown(&object, 20_000));
            assert!(registered(&scratch, &format!("{start}./host")) == expected, "{flags}");
            assert!(objects(&scratch.read("host")).unwrap() == expected, "{flags}");
            assert_eq!(scratch.run("llvm-readelf-22 --all host").stderr, "", "{flags}");
        }
    }
}

#[test]
fn a_library_that_grew_can_be_stripped() {
    let scratch = with_hip();
    let units = translation_units(&scratch, &[&hip_bundle(&B0, 3)]);
    for flags in ["-fuse-ld=bfd", "-fuse-ld=lld-22"] {
        scratch.run(&format!("clang-22 -shared {units} {flags} -o host"));
        scratch.write("host", &grow(&scratch.read("host"), 20_000).unwrap());
        for strip in ["strip", "llvm-strip-22"] {
            assert_eq!(scratch.run(&format!("{strip} host -o stripped")).stderr, "");
            assert!(registered(&scratch, "./hip ./stripped") == [grown(&B0, 20_000)], "{flags}, {strip}");
        }
    }
}

#[test]
fn a_wrapper_may_name_its_bundle_by_a_symbol() {
    let scratch = with_hip();
    let source = r#"
        .section .hip_fatbin,"a"; .p2align 12; .globl __hip_fatbin; __hip_fatbin: .incbin "bundle"
        .section .hipFatBinSegment,"aw"; .p2align 3; .zero 40
        wrapper: .long 0x48495046, 1; .quad __hip_fatbin, 0
        .text; start: lea wrapper(%rip), %rdi; jmp __hipRegisterFatBinary@PLT
        .section .init_array,"aw"; .quad start"#;
    scratch.write("host.s", source.as_bytes());
    scratch.write("bundle", &hip_bundle(&B0, 3));
    scratch.run("clang-22 -shared -Wl,-z,noexecstack host.s -o host");
    scratch.write("host", &grow(&scratch.read("host"), 20_000).unwrap());
    assert!(registered(&scratch, "./hip ./host") == [grown(&B0, 20_000)]);
}

#[test]
fn bundles_that_fit_stay_where_they_are() {
    let input = library(&[&hip_bundle(&B0, 3), &bundle(&[(GFX942, &for_gfx942())], 3, 4096)]);
    let (output, fatbin) = (grow(&input, 100).unwrap(), section(&input, ".hip_fatbin"));
    assert!(
        output[..fatbin.start] == input[..fatbin.start]
            && output[fatbin.start + 4096..] == input[fatbin.start + 4096..]
    );
    let scratch = with_hip();
    scratch.write("host", &output);
    assert!(registered(&scratch, "./hip ./host") == [grown(&B0, 100)]);
}

#[test]
fn the_command_makes_a_library_that_loads() {
    let scratch = with_hip();
    scratch.write("in.so", &library(&[&hip_bundle(&B0, 3), &hip_bundle(&CLEAN, 3), &hip_bundle(&B0, 0)]));
    let totals = &scratch.run("hotswap rewrite in.so -o out.so --json").json()["totals"];
    assert_eq!((&totals["objects"], &totals["changed"]), (&3.into(), &2.into()));
    assert!(registered(&scratch, "./hip ./out.so") == [A0.clone(), CLEAN.clone(), A0.clone()]);
    scratch.run("hotswap rewrite in.so -o serial.so --jobs 1");
    scratch.run("hotswap rewrite out.so -o again.so");
    assert!(
        scratch.read("serial.so") == scratch.read("out.so")
            && scratch.read("again.so") == scratch.read("out.so")
    );
}

#[test]
fn hosts_without_gfx1250_code_are_fine() {
    let scratch = with_hip();
    scratch.write("b0.so", &B0_LIBRARY);
    scratch.write("other.so", &library(&[&hip_bundle(&strict(), 2)]));
    scratch.run("llvm-objcopy-22 --only-keep-debug b0.so split.debug");
    for name in ["hip", "other.so", "split.debug"] {
        scratch.run(&format!("hotswap inspect {name}")).prints("No gfx1250 code");
        scratch.run(&format!("hotswap rewrite {name} -o out"));
        assert!(scratch.read("out") == scratch.read(name));
    }
}

#[test]
fn code_that_cannot_be_found_or_moved_is_an_error() {
    let scratch = Scratch::with(&[("b0.so", &B0_LIBRARY), ("cut.so", &B0_LIBRARY[..B0_LIBRARY.len() / 2])]);
    scratch
        .fails("hotswap inspect cut.so", 1)
        .complains("cut.so: host ELF sections (is the file cut short?)");
    scratch.run("llvm-objcopy-22 --strip-sections b0.so bare.so");
    scratch.fails("hotswap inspect bare.so", 1).complains("no section headers");
    scratch.run("llvm-objcopy-22 --rename-section .hip_fatbin=.elsewhere b0.so renamed.so");
    scratch.fails("hotswap inspect renamed.so", 1).complains("where .hip_fatbin has no bundle");

    scratch.run("llvm-objcopy-22 --rename-section .hipFatBinSegment=.elsewhere b0.so unwrapped.so");
    assert!(grow(&scratch.read("unwrapped.so"), 20_000).unwrap_err().to_string().contains("has no wrapper"));
    translation_units(&scratch, &[&hip_bundle(&B0, 3)]);
    assert!(grow(&scratch.read("0.o"), 20_000).unwrap_err().to_string().contains("not linked yet"));
}

#[test]
fn damaged_libraries_cause_no_panic() {
    let file = &*B0_LIBRARY;
    let section_headers = section(file, ".shstrtab").end..file.len();
    let places = [16..700, section_headers, section(file, ".rela.dyn"), section(file, ".hipFatBinSegment")];
    assert!(mutate(file, &places, 1000) > 0);
}

/// A Windows library with `bytes` in the section called `name`.
pub fn windows_library(name: &str, bytes: &[u8]) -> Vec<u8> {
    let source = format!(".section {name},\"dr\"\n.incbin \"bytes\"");
    let scratch = Scratch::with(&[("bytes", bytes), ("host.s", source.as_bytes())]);
    scratch.run("llvm-mc-22 -triple=x86_64-pc-windows-msvc -filetype=obj host.s -o host.obj");
    scratch.run("lld-link-22 /dll /noentry /out:host.dll host.obj");
    scratch.read("host.dll")
}

#[test]
fn windows_libraries_are_read_but_not_written() {
    let scratch = Scratch::with(&[("in.dll", &windows_library(".hip_fat", &hip_bundle(&B0, 3)))]);
    let file = &scratch.run("hotswap inspect in.dll --json").json()["files"][0];
    assert_eq!((&file["format"], &file["totals"]["patches"]["clause"]), (&"host-pe".into(), &1.into()));
    scratch.fails("hotswap rewrite in.dll -o out.dll", 1).complains("Windows binaries can only be read");
    assert_eq!(scratch.list("."), ["in.dll"]);
}
