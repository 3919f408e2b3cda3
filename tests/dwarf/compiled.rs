//! clang's debug information.

use std::fs;

use hotswap_support::{compile, link, output_of, tool};

use crate::dump::Dump;
use crate::follow::{Followed, follow};

/// `crowded` outgrows the text's padding, so the unit ends up in two segments and out of order.
pub const SOURCE: &str = r#"
#define SITES(count, to, from) \
    __asm volatile(".rept " #count "\nds_load_2addr_b32 %0, %1 offset0:1 offset1:3\ns_wait_dscnt 0\n.endr" \
                   "\n.cfi_def_cfa 64, " #count : "=&v"(to) : "v"(from))
struct Pair { int first, second; };
__attribute__((visibility("hidden"))) int table[4];

static inline __attribute__((always_inline)) int fetch(int address) {
    long both;
    SITES(2, both, address);
    Pair pair = {int(both), int(both >> 32)};
    return pair.first + pair.second;
}

static __attribute__((noinline)) int crowded(int *values, int count) {
    int sum = 0;
#ifdef PINNED
    __asm volatile("s_get_pc_i64 s[6:7]\ns_add_nc_u64 s[6:7], s[6:7], s[4:5]\ns_set_pc_i64 s[6:7]" ::: "s6", "s7");
    sum = fetch(count);
#endif
    for (int index = 0; index < count; index++) {
        long loaded;
        SITES(200, loaded, values[index]);
        sum += loaded ^ table[index & 3];
    }
    return sum;
}

static __attribute__((noinline)) int plain(int value) { return value * value + table[1]; }

extern "C" __attribute__((amdgpu_kernel)) void entry(int *values, int count) {
    int total = fetch(count);
    total += crowded(values, total);
    values[0] = total;
    total = plain(fetch(total));
    values[1] = total;
}
"#;

fn follow_with(flags: &[&str]) -> Followed {
    println!("{flags:?}");
    let followed = follow(&compile("input.cpp", SOURCE, flags)).unwrap();
    assert!(followed.moved_with_line > 400);
    followed
}

#[test]
fn each_version_follows_at_each_level() {
    for version in ["-gdwarf-3", "-gdwarf-4", "-gdwarf-5"] {
        for level in ["-O0", "-O2"] {
            let followed = follow_with(&[version, level, "-gdwarf-aranges"]);
            assert!(followed.has_fact("DW_TAG_inlined_subroutine") && followed.has_fact("CFA="));
            assert_eq!(followed.has_fact("DW_TAG_variable : DW_OP"), level == "-O2", "location lists");
            let entries = followed.dump("--debug-info");
            assert!(
                entries.split("\n\n").any(|entry| entry.contains("_unit") && entry.contains("DW_AT_ranges"))
            );
        }
    }
}

#[test]
fn scopes_and_variables_extend_to_trampolines() {
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        for level in ["-O0", "-O2"] {
            let followed = follow_with(&[version, level, "-DPINNED", "-gdwarf-aranges"]);
            assert!(followed.is_pinned && followed.dump("--debug-info").contains("DW_AT_entry_pc"));
        }
    }
}

#[test]
fn a_section_per_function_follows() {
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        follow_with(&[version, "-O2", "-ffunction-sections"]);
    }
}

#[test]
fn sixty_four_bit_dwarf_follows() {
    follow_with(&["-gdwarf-5", "-gdwarf64", "-O2", "-ffunction-sections"]);
}

#[test]
fn line_tables_alone_follow() {
    follow_with(&["-gline-tables-only", "-O2", "-fdebug-info-for-profiling"]);
}

#[test]
fn name_indexes_and_type_units_stay_valid() {
    let followed = follow_with(&["-gdwarf-5", "-O2", "-gpubnames", "-fdebug-types-section"]);
    assert!(followed.dump("--find=crowded").contains("DW_TAG_subprogram"));
    let followed = follow_with(&["-gdwarf-4", "-O2", "-gpubnames", "-fdebug-types-section"]);
    assert!(followed.dump("--debug-types").contains("\"Pair\""));
}

/// The second unit's line program and lists lie behind ones that grow.
#[test]
fn several_units_follow() {
    let first = ["-gdwarf-5", "-O2", "-fdebug-macro"];
    for second in [first, ["-gdwarf-4", "-O2", "-fdebug-macro"]] {
        let followed = follow(&two_units(&first, &second, &[])).unwrap();
        assert!(followed.moved_with_line > 800);
        let tables = followed.dump("--debug-line");
        for header in followed.dump("--debug-macro").lines().filter(|line| line.starts_with("macro header")) {
            let offset = header.split_once("debug_line_offset = ").unwrap().1;
            assert!(tables.contains(&format!("debug_line[{offset}]")), "{header}");
        }
    }
}

/// Link-time optimisation gives all units one table of abbreviations, of addresses and of lists.
#[test]
fn units_that_share_tables_follow() {
    let flags = ["-gdwarf-5", "-O2", "-flto"];
    let input = two_units(&flags, &flags, &["--plugin-opt=mcpu=gfx1250"]);
    let units = Dump::new(&input).run("llvm-dwarfdump", &["--debug-info"]);
    assert_eq!(units.matches("abbr_offset = 0x0000,").count(), 2);
    assert!(follow(&input).unwrap().moved_with_line > 800);
}

fn two_units(first: &[&str], second: &[&str], linker_flags: &[&str]) -> Vec<u8> {
    let compiler = |flags| {
        let mut compiler = tool("clang");
        compiler
            .args(["--target=amdgcn-amd-amdhsa", "-mcpu=gfx1250", "-nogpulib", "-fPIC", "-c"])
            .args(flags);
        compiler
    };
    let folder = tempfile::tempdir().unwrap();
    let (source, other) = (folder.path().join("other.cpp"), folder.path().join("other.o"));
    fs::write(&source, SOURCE.replace("entry", "other_entry").replace("table", "other_table")).unwrap();
    output_of(compiler(second).arg(&source).arg("-o").arg(&other));
    link(compiler(first), "input.cpp", SOURCE, &[&[other.to_str().unwrap()], linker_flags].concat())
}
