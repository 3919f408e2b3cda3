//! DWARF that cannot follow the code is dropped with a warning, and never stops the rewrite.

use std::fs;
use std::ops::Range;

use hotswap_support::{compile, output_of, tool};
use hotswap_tool::{Options, rewrite};
use object::{File, Object, ObjectSection};

use crate::assembled::{SITE, object};
use crate::compiled::SOURCE;

/// Where the sections lie whose names start with `prefix`, unless they are empty.
fn sections(object: &[u8], prefix: &str) -> Vec<Range<usize>> {
    let file = File::parse(object).unwrap();
    let named = file.sections().filter(|section| section.name().unwrap().starts_with(prefix));
    let ranges = named.filter_map(|section| section.file_range()).filter(|(_, size)| *size != 0);
    ranges.map(|(start, size)| start as usize..(start + size) as usize).collect()
}

/// The output, and the warning about what was dropped.
fn rewritten(input: &[u8]) -> (Vec<u8>, Option<String>) {
    let outcome = rewrite(input, &Options::default()).unwrap();
    let mut warnings = outcome.report.warnings.into_iter().map(|warning| warning.message);
    (outcome.rewritten.unwrap().to_vec(), warnings.find(|message| message.starts_with("dropped")))
}

#[test]
fn a_broken_section_takes_the_debug_information_with_it() {
    let sound = compile("input.cpp", SOURCE, &["-g", "-O2"]);
    let (expected, _) = rewritten(&sound);
    for name in [".debug_info", ".debug_abbrev", ".debug_line", ".debug_loclists", ".debug_frame"] {
        let mut input = sound.clone();
        input[sections(&sound, name)[0].clone()].fill(0xfe);
        let (output, warning) = rewritten(&input);
        assert!(warning.unwrap().contains("the debug information"), "{name}");
        assert_eq!(sections(&output, ".debug_"), []);
        assert_eq!(
            output[sections(&output, ".text")[0].clone()],
            expected[sections(&expected, ".text")[0].clone()]
        );
    }
}

#[test]
fn a_broken_eh_frame_goes_alone() {
    let mut input = object(SITE, &["-g"]);
    let frames = File::parse(&*input).unwrap().section_by_name(".eh_frame").unwrap().file_range().unwrap();
    input[frames.0 as usize..][..4].fill(0x7f);
    let (output, warning) = rewritten(&input);
    assert!(warning.unwrap().contains(".eh_frame"));
    assert!(
        sections(&output, ".eh_frame").into_iter().all(|range| output[range].iter().all(|&byte| byte == 0))
    );
    assert_eq!(sections(&output, ".debug_info").len(), 1);
}

#[test]
fn the_warning_names_what_is_not_supported() {
    let split = ["-Xclang", "-split-dwarf-file", "-Xclang", "input.dwo", "-Xclang", "-split-dwarf-output"];
    let split = [&split[..], &["-Xclang", "input.dwo"]].concat();
    for (flags, cause) in [(&split[..], ".dwo"), (&["-gdwarf64"], "DW_AT_high_pc")] {
        let (output, warning) = rewritten(&compile("input.cpp", SOURCE, &[&["-g", "-O2"], flags].concat()));
        assert!(warning.unwrap().contains(cause));
        assert_eq!(sections(&output, ".debug_"), []);
    }
}

#[test]
fn compressed_sections_are_dropped() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, compile("input.cpp", SOURCE, &["-g", "-O2"])).unwrap();
    output_of(tool("llvm-objcopy").arg("--compress-debug-sections=zlib").arg(file.path()));
    let (output, warning) = rewritten(&fs::read(&file).unwrap());
    assert!(warning.unwrap().contains("compressed"));
    assert_eq!(sections(&output, ".debug_"), []);
}

#[test]
fn no_damage_stops_the_rewrite() {
    let mut rng = fastrand::Rng::with_seed(5);
    let few_sites = SOURCE.replace("SITES(200", "SITES(3");
    let compiled = ["-gdwarf-4", "-gdwarf-5"]
        .map(|version| compile("input.cpp", &few_sites, &[version, "-O2", "-DPINNED", "-gdwarf-aranges"]));
    for sound in compiled.into_iter().chain([object(&format!("{SITE}.cfi_def_cfa 64, 8\n{SITE}"), &["-g"])]) {
        let targets = [sections(&sound, ".debug_"), sections(&sound, ".eh_frame")].concat();
        let mut dropped = 0;
        for _ in 0..400 {
            let mut input = sound.clone();
            let section = &mut input[rng.choice(&targets).unwrap().clone()];
            let start = rng.usize(..section.len());
            let byte = [0, 0xff, rng.u8(..)][rng.usize(..3)];
            section[start..].iter_mut().take(1 << rng.u8(..4)).for_each(|damaged| *damaged = byte);
            dropped += usize::from(rewritten(&input).1.is_some());
        }
        assert!((1..400).contains(&dropped), "{dropped} were dropped");
    }
}
