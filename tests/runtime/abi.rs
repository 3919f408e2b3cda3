//! The library's outer surface: its declarations of HSA, its exports and its dependencies.

use std::fmt::Write;
use std::fs;

use hotswap_simulator::{PRODUCT, library, runtime_prefix};
use hotswap_support::{output_of, tool};

const OURS: &str = include_str!("../../hsa-headers/hsa_subset.h");

/// Two function types agree if results and arguments agree in size, and in being pointers.
const PRELUDE: &str = r#"
#include <hsa_api_trace.h>
#include <hsa_ven_amd_loader.h>
template <unsigned...> struct List;
template <class T> constexpr unsigned kind = sizeof(T) * 2 + __is_pointer(T);
template <class R, class... A> List<kind<R>, kind<A>...> *shape(R (*)(A...));
#define FIELD(A, a, B, b) static_assert(offsetof(ours::A, a) == offsetof(::B, b) && sizeof(ours::A::a) == sizeof(::B::b));
#define SLOT(A, a, B, b) FIELD(A, a, B, b) static_assert(__is_same(decltype(shape(ours::A::a)), decltype(shape(::B::b))));
"#;

/// C++ that compiles only if every constant and field of `header` agrees with the real headers.
fn assertions(header: &str) -> String {
    let mut source = format!("{PRELUDE}namespace ours {{\n{header}\n}}\n");
    for line in header.lines().map(str::trim).filter(|line| line.starts_with("HSA_")) {
        let name = line.split(' ').next().unwrap();
        writeln!(source, "static_assert(long(ours::{name}) == long(::{name}));").unwrap();
    }
    for declaration in header.split("typedef struct {").skip(1) {
        let (body, rest) = declaration.split_once('}').unwrap();
        let name = rest.split(';').next().unwrap().trim();
        for field in
            body.split_inclusive(';').filter(|field| field.ends_with(';') && !field.contains("unused"))
        {
            let last_word = field.trim_end_matches(';').rsplit([' ', '*']).next().unwrap();
            let field = field.split_once("(*").map_or(last_word, |(_, rest)| rest.split(')').next().unwrap());
            source += &match name {
                "CoreApiTable" if field != "version" => {
                    format!("SLOT({name}, {field}, {name}, hsa_{field}_fn)\n")
                }
                "LoaderTable" => {
                    format!(
                        "SLOT({name}, {field}, hsa_ven_amd_loader_1_02_pfn_t, hsa_ven_amd_loader_{field})\n"
                    )
                }
                _ => format!("FIELD({name}, {field}, {name}, {field})\n"),
            };
        }
    }
    source
}

/// What the compiler has to say against `header`.
fn objections(header: &str) -> String {
    let file = tempfile::NamedTempFile::with_suffix(".cpp").unwrap();
    fs::write(&file, assertions(header)).unwrap();
    let mut compiler = tool("clang");
    compiler.args(["-std=c++17", "-fsyntax-only", "-w", "-DAMD_INTERNAL_BUILD", "-I"]);
    crate::fixtures::outcome(compiler.arg(runtime_prefix().join("include/hsa")).arg(file.path())).1
}

#[test]
fn our_declarations_agree_with_the_installed_headers() {
    assert_eq!(objections(OURS), "");
}

#[test]
fn a_wrong_declaration_would_be_noticed() {
    let wrong = OURS
        .replace("unused_g[5]", "unused_g[4]")
        .replace("= 0xA012", "= 0xA011")
        .replace("(hsa_isa_t, uint32_t attribute", "(hsa_isa_t, uint64_t attribute");
    let objections = objections(&wrong);
    for name in ["code_object_reader_destroy", "ASIC_REVISION", "isa_get_info_alt"] {
        assert!(objections.contains(name), "{name}: {objections}");
    }
}

#[test]
fn only_the_tool_entry_points_are_exported() {
    let symbols = output_of(tool("llvm-nm").args(["-D", "--defined-only", "-j"]).arg(library(PRODUCT)));
    assert_eq!(symbols, "OnLoad\nOnUnload\n");
}

#[test]
fn only_the_c_library_is_linked_and_the_library_stays_mapped() {
    let dynamic = output_of(tool("llvm-readelf").arg("-d").arg(library(PRODUCT)));
    for needed in dynamic.lines().filter(|line| line.contains("NEEDED")) {
        let system = ["[libc.so", "[libm.so", "[libdl.so", "[libpthread.so", "[libgcc_s.so", "[ld-linux"];
        assert!(system.iter().any(|name| needed.contains(name)), "{needed}");
    }
    assert!(dynamic.contains("[libc.so") && dynamic.contains("NODELETE"), "{dynamic}");
}
