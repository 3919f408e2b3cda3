//! Which functions stay in the old text, and what surrounds them.

use hotswap_interpreter::Program;
use hotswap_support::{Kernel, assemble};
use hotswap_tool::isa::padding::CODE_END;
use object::{Object, ObjectSection, ObjectSegment};

use crate::harness::{Case, MACROS, Rewritten, kernel, kernels, named, symbol};

/// How far instruction fetch runs ahead, and how much one prefetch reads.
const FETCH_AHEAD: u32 = 384;
const PREFETCH_SPAN: u64 = 4096;

fn padding(bytes: u32) -> String {
    format!(".fill {}, 4, {CODE_END}\n", bytes / 4)
}

/// A function of `size` bytes, which grows by 8 for each site.
fn function(name: &str, sites: u32, size: u32) -> String {
    let sites = "site\n".repeat(sites as usize);
    format!("function {name}\n{sites}filler {size}-4-(.-{name})\nreturn\n.size {name}, .-{name}\n")
}

/// A kernel of 1004 bytes before `rest`. No function there is aligned to more than a word.
fn before(sites: usize, rest: &str, spare: u32) -> Case {
    let body = format!("{}filler 1000-(.-k)\ns_endpgm", "site\n".repeat(sites));
    kernel(&body, &format!("{rest}{}", padding(spare + FETCH_AHEAD)))
}

fn text(object: &[u8]) -> (u64, &[u8]) {
    let file = object::File::parse(object).unwrap();
    let section = file.section_by_name(".text").unwrap();
    (section.address(), section.data().unwrap())
}

/// Those of `names` that have left the old text.
fn evicted<'n>(rewritten: &Rewritten, names: &[&'n str]) -> Vec<&'n str> {
    let (start, code) = text(rewritten.input);
    let has_left = |name: &&str| symbol(&rewritten.output, name) >= start + code.len() as u64;
    names.iter().copied().filter(has_left).collect()
}

#[test]
fn the_smallest_function_that_covers_the_overflow_leaves() {
    let rest = [("small", 16), ("medium", 32), ("large", 64), ("last", 400)]
        .map(|(name, size)| function(name, 0, size))
        .concat();
    for (overflow, expected) in [
        (0, &[][..]),
        (8, &["small"]),
        (16, &["small"]),
        (24, &["medium"]),
        (32, &["medium"]),
        (40, &["large"]),
    ] {
        let case = before(5, &rest, 40 - overflow);
        let rewritten = case.rewritten();
        assert_eq!(evicted(&rewritten, &["k", "small", "medium", "large", "last"]), expected, "{overflow}");
        assert_eq!(rewritten.report.code_bytes_after, rewritten.report.code_bytes_before + 40);
    }
}

#[test]
fn an_overflow_larger_than_any_function_takes_the_largest_and_then_a_small_one() {
    let names = ["k", "small", "f0", "f1", "f2", "f3"];
    let growing = names[2..].iter().map(|name| function(name, 32, 648)).collect::<String>();
    let case = before(0, &(function("small", 0, 32) + &growing), 0);
    assert_eq!(evicted(&case.rewritten(), &names), ["k", "small"]);
}

#[test]
fn functions_keep_their_addresses_as_long_as_there_is_room_to_spare() {
    let rest = [padding(64), function("f", 0, 16), padding(64), function("g", 0, 16), function("h", 4, 88)];
    let case = before(1, &rest.concat(), 0);
    let rewritten = case.rewritten();
    assert_eq!(["k", "f", "g", "h"].map(|name| rewritten.shift(name)), [0, 0, -64, -64]);
}

#[test]
fn what_a_function_leaves_behind_traps() {
    let case = before(1, "", 0);
    let rewritten = case.rewritten();
    assert_eq!(evicted(&rewritten, &["k"]), ["k"]);
    let program = Program::load(&rewritten.output);
    let old_place = &program.code_at(symbol(&case.input, "k")).unwrap()[..FETCH_AHEAD as usize];
    assert!(old_place.as_chunks().0.iter().all(|&word| u32::from_le_bytes(word) == CODE_END));
}

#[test]
fn memory_is_mapped_as_far_as_moved_code_prefetches() {
    let hints = [
        "hint: s_prefetch_inst_pc_rel 20000, null, 31",
        "s_get_pc_i64 s[8:9]\nhint: s_prefetch_inst s[8:9], 20000, null, 31",
    ];
    for hint in hints {
        let case = kernel(&format!("visit 1\n{hint}\nfinish"), "");
        let rewritten = case.rewritten();
        let file = object::File::parse(&*rewritten.paths(&[1]).output).unwrap();
        let end = file.segments().map(|segment| segment.address() + segment.size()).max().unwrap();
        let mapped = end - symbol(&rewritten.output, "hint");
        assert!((20_000 + PREFETCH_SPAN..20_000 + 3 * PREFETCH_SPAN).contains(&mapped), "{hint}: {mapped}");
    }
}

#[test]
fn a_data_prefetch_keeps_its_target_while_the_code_moves() {
    let case = kernel("visit 1\nhint: s_prefetch_data_pc_rel 0x1000, null, 1\nfinish", "");
    let target = |object: &[u8]| {
        let (hint, program) = (symbol(object, "hint"), Program::load(object));
        let word = i32::from_le_bytes(program.code_at(hint).unwrap()[4..8].try_into().unwrap());
        hint.wrapping_add_signed((word << 8 >> 8).into())
    };
    assert_eq!(target(&case.rewritten().paths(&[1]).output), target(&case.input));
}

#[test]
fn an_edit_in_place_changes_no_other_word() {
    let case = kernel("s_monitor_sleep 0x8000\nfinish", ".zero 64\nfunction f\nreturn\n.zero 512");
    let rewritten = case.rewritten();
    let [old, new] = [rewritten.input, &rewritten.output].map(|object| text(object).1.chunks(4));
    assert_eq!(old.zip(new).filter(|(old, new)| old != new).count(), 1);
}

#[test]
fn text_that_is_left_empty_is_dropped_from_the_file() {
    let case = kernel("visit 1\nfiller 100000\nfinish", "");
    assert!(case.rewritten().paths(&[1]).output.len() < case.input.len() + 20_000);
}

#[test]
fn a_function_that_another_falls_into_is_not_aligned_like_a_kernel() {
    let case = kernel("call f\ncall g\nfinish", "function f\nvisit 1\nfunction g\nvisit 2\nreturn");
    let rewritten = case.rewritten();
    assert_eq!(rewritten.paths(&[122]).shift("g"), rewritten.shift("f") + 8);
}

#[test]
fn code_grows_into_the_room_before_data() {
    let data = ".type table,@object\ntable: .long 7\n.size table, 4\n";
    let case = before(1, &format!("{}{data}", padding(8)), 2000);
    assert_eq!(case.rewritten().shift("k"), 0);
}

#[test]
fn data_at_the_very_start_of_the_text_is_not_built_over() {
    let start = ".text\n.type table,@object\ntable: .long 7\n.size table, 4\nfunction f\nvisit 1\nreturn\n";
    let rest = Kernel::source(&[named("k", "call f\nvisit 2\nfinish")], "");
    Case::new(assemble(&format!("{MACROS}{start}{rest}"))).rewritten().inline().paths(&[12]);
}

#[test]
fn any_kind_of_padding_gives_way_before_a_kernel_that_another_branches_into() {
    for word in [0, CODE_END] {
        let first = named("k", &format!("visit 1\ns_branch next\n.p2alignl 8, {word}"));
        let case = kernels(&[first, named("next", "visit 2\nfinish")], "");
        let rewritten = case.rewritten();
        assert_eq!(rewritten.inline().paths(&[2]).shift("next"), rewritten.shift("k"));
    }
}

#[test]
fn a_single_s_nop_before_a_second_entry_gives_way() {
    let body = "s_nop 1\nv_nop\ns_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 0\nfiller 248-(.-k)\ns_branch second
                s_nop 0\nsecond: begin\nvisit 1\nfinish";
    let directives = ".amdhsa_user_sgpr_kernarg_preload_length 1".into();
    let case = kernels(&[Kernel { directives, ..Kernel::new(body) }], "");
    let rewritten = case.rewritten();
    assert_eq!(rewritten.inline().paths(&[1]).shift("second"), rewritten.shift("k"));
}
