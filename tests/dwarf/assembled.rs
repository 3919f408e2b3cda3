//! Hand-written unwind rules, and the assembler's own debug information.

use hotswap_support::{Kernel, Large, link, tool};
use object::{Object, ObjectSection};

use crate::dump::Dump;
use crate::follow::follow;

pub const SITE: &str = "ds_load_2addr_b32 v[0:1], v2 offset0:1 offset1:3\ns_wait_dscnt 0\n";

/// `DW_CFA_def_cfa_expression` with `DW_OP_LLVM_user`, as in AMD's kernels.
const VENDOR_RULE: &str = ".cfi_escape 0x0f, 0x04, 0x30, 0x36, 0xe9, 0x02\n";

/// A jump by a run-time index, which pins its function.
const COMPUTED_JUMP: &str = "\
    s_load_b64 s[4:5], s[0:1], 0\ns_wait_kmcnt 0\ns_get_pc_i64 s[6:7]\ns_add_nc_u64 s[6:7], s[6:7], s[4:5]
    s_set_pc_i64 s[6:7]\n";

/// Two kernels with `body`, and an index of their unwind rules.
pub fn object(body: &str, flags: &[&str]) -> Vec<u8> {
    let body = format!(".cfi_startproc\n{body}s_endpgm\n.cfi_endproc");
    let kernels = ["first", "second"].map(|name| Kernel { name: name.into(), ..Kernel::new(&body) });
    let mut assembler = tool("llvm-mc");
    assembler.args(["-triple=amdgcn-amd-amdhsa", "-mcpu=gfx1250", "-filetype=obj"]).args(flags);
    let source = format!(".cfi_sections .eh_frame, .debug_frame\n{}", Kernel::source(&kernels, ""));
    link(assembler, "input.s", &source, &["--eh-frame-hdr"])
}

fn eh_frame(object: &[u8]) -> (u64, u64) {
    let file = object::File::parse(object).unwrap();
    let section = file.section_by_name(".eh_frame").unwrap();
    (section.address(), section.size())
}

/// Checks that `.eh_frame_hdr` leads to `.eh_frame`, and to each of its descriptions in order.
fn check_index(object: &[u8]) {
    let dump = Dump::new(object).run("llvm-readelf", &["--unwind"]);
    let (index, frames) = dump.split_once(".eh_frame section at").unwrap();
    assert!(index.contains(&format!("eh_frame_ptr: {:#x}\n", eh_frame(object).0)), "{index}");
    let values = |text: &str, name: &str| -> Vec<String> {
        text.lines().filter_map(|line| Some(line.trim().strip_prefix(name)?.to_owned())).collect()
    };
    let entries: Vec<_> =
        values(index, "initial_location: ").into_iter().zip(values(index, "address: ")).collect();
    assert_eq!(entries.len(), frames.matches("] FDE ").count());
    for (start, address) in entries {
        let description = frames.split_once(&format!("[{address}] FDE ")).unwrap().1;
        assert_eq!(values(description, "initial_location: ")[0], start);
    }
}

#[test]
fn rules_that_fit_stay_in_place() {
    let rules = ".cfi_llvm_def_aspace_cfa 64, 8, 6\n.cfi_undefined 16\n";
    let input = object(&format!("v_nop\n{VENDOR_RULE}{SITE}{rules}{SITE}.cfi_offset 2560, 16\n"), &[]);
    let followed = follow(&input).unwrap();
    assert!(followed.moved > 0 && followed.has_fact("DW_OP_LLVM_user") && followed.has_fact("addrspace6"));
    assert_eq!(eh_frame(&followed.output), eh_frame(&input));
    check_index(&followed.output);
}

/// The rules lie as far apart as each size of advance allows, so that any growth overflows it.
#[test]
fn an_advance_that_overflows_grows() {
    for (words, longer) in [(0x3f, "advance_loc1"), (0xff, "advance_loc2"), (0xffff, "advance_loc4")] {
        let stretch =
            |offset| format!("{SITE}.fill {}, 4, 0x7e000000\n.cfi_def_cfa 64, {offset}\n", words - 3);
        let count = if words == 0xffff { 1 } else { 9 };
        let input = object(&(1..=count).map(stretch).collect::<String>(), &[]);
        assert!(!Dump::new(&input).run("llvm-dwarfdump", &["--eh-frame"]).contains(longer));
        let followed = follow(&input).unwrap();
        assert_eq!(followed.dump("--eh-frame").matches(longer).count(), 4 * count);
        assert!(count == 1 || eh_frame(&followed.output).0 != eh_frame(&input).0, "the section must move");
        check_index(&followed.output);
    }
}

/// Unlike clang, the assembler gives `DW_AT_high_pc` as an address.
#[test]
fn the_assemblers_lines_follow() {
    for version in ["--dwarf-version=2", "--dwarf-version=4", "--dwarf-version=5"] {
        let followed = follow(&object(&SITE.repeat(80), &["-g", version])).unwrap();
        assert!(followed.moved_with_line > 300);
    }
}

#[test]
fn a_trampoline_has_the_line_and_rules_of_its_site() {
    let body = format!("{COMPUTED_JUMP}{SITE}.cfi_def_cfa 64, 8\n{SITE}.cfi_def_cfa 65, 16\n{SITE}");
    for version in ["--dwarf-version=4", "--dwarf-version=5"] {
        let followed = follow(&object(&body, &["-g", version])).unwrap();
        assert!(followed.is_pinned);
        assert!(followed.moved >= 18 && followed.moved_with_line == followed.moved);
    }
}

#[test]
fn rules_follow_functions_that_are_reordered() {
    let followed = follow(&Large::Library(200_000).build()).unwrap();
    assert!(followed.moved > 20_000 && followed.has_fact(".eh_frame"));
}
