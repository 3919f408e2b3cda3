//! Every opcode in every format: length, text, operands, bank roles and encoding.

use std::collections::HashSet;
use std::fs;
use std::sync::LazyLock;

use hotswap_support::{output_of, tool};
use hotswap_tool::isa::field::{buffer, global, vop, vop3, vopd, vopd3};
use hotswap_tool::isa::{self, Arg, Banks, Class, Field, Format, Inst, Op, Slot, Value, op, source};

use crate::llvm::{self, Line, assert_none, bytes_of};

/// Words of each format, with distinct registers in the fields and with the fields that some opcodes lack empty.
#[rustfmt::skip]
const TEMPLATES: &[&[u32]] = &[
    &[0x8008_2010], &[0xB008_0001], &[0xB000_0001], &[0xBF00_2010], &[0xBF80_0001], &[0xBF80_0000],
    &[0xBE88_0083], &[0xBE80_0083], &[0xBE88_0010], &[0xBE80_0010], &[0xBE88_0000],
    &[0xF400_0808, 0x3000_0004], &[0xF400_0008, 0x3000_0004], &[0xF400_0000, 0x3000_0004], &[0xF400_0000, 0],
    &[0x0010_8120], &[0], &[0x7E10_0120], &[0x7E00_0000], &[0x7C00_8120],
    &[0xD400_0008, 0x0062_8120], &[0xD400_0008, 0x0002_8120], &[0xD400_007E, 0x0002_8120], &[0xD400_0008, 0x120],
    &[0xD400_0008, 0x0582_8120], &[0xD400_0008, 0x0060_2920], &[0xD400_0008, 0x0000_2920], &[0xD400_0008, 0x0000_FA10],
    &[0xD400_0008, 0x10], &[0xD400_0000, 0],
    &[0xCC00_0008, 0x0582_8120], &[0xCC00_4008, 0x1D82_8120], &[0xCC00_4008, 0x1802_8120], &[0xCC00_0008, 0x1D82_8120],
    &[0xCC00_0000, 0x0402_8120],
    &[0xD800_0000, 0x0860_4020], &[0xD800_0000, 0x0060_4020], &[0xD800_0000, 0x0800_4020], &[0xD800_0000, 0x4020],
    &[0xD800_0000, 0x0800_0020], &[0xD800_0000, 0x0800_0000], &[0xD800_0000, 0x4000], &[0xD800_0000, 0x20], &[0xD800_0000, 0],
    &[0xEC00_0010, 8, 32], &[0xEC00_0010, 0x2000_0000, 32], &[0xEC00_0010, 0x2010_0008, 32], &[0xEC00_0010, 0, 32],
    &[0xEE00_0010, 8, 32], &[0xEE00_0010, 0x2000_0000, 32], &[0xEE00_0010, 0x2010_0008, 32], &[0xEE00_0010, 0, 32],
    &[0xEE00_0010, 8, 0], &[0xEE00_0010, 0x2000_0000, 0], &[0xEE00_0010, 0, 0], &[0xEE00_007C, 0, 0],
    &[0xED00_0010, 0x0002_0008, 32], &[0xED00_0010, 0x2002_0000, 32],
    &[0xC400_0018, 0x4080_2008, 32], &[0xD040_0001, 0x7C00_0000, 0x1C18_0400],
];

#[rustfmt::skip]
const DUAL_TEMPLATES: &[&[u32]] = &[
    &[0xC800_8120, 0x0806_8722], &[0xC800_0120, 0x0806_8722], &[0xC800_8120, 0x0806_0122],
    &[0xCF00_0120, 0x6040_0122, 0x0C62_4208], &[0xCF00_0120, 0x0040_0122, 0x0C00_4208],
    &[0xCF00_0120, 0x6040_0122, 0x0C00_4208], &[0xCF00_0120, 0x0040_0122, 0x0C62_4208],
    &[0xCF00_0120, 0x0000_0122, 0x0C00_4208], &[0xCF00_0120, 0x0040_0122, 0x0C00_0008],
];

const PREFIXES: [[u32; 2]; 2] = [[0xCC35_0000, 0x0402_5528], [0xCC3A_0000, 0x0402_5528]];

fn padded(words: &[u32]) -> Inst {
    Inst::from_words(std::array::from_fn(|index| words.get(index).copied().unwrap_or(0x4011_0000))).unwrap()
}

fn with_each(inst: Inst, field: Field) -> impl Iterator<Item = Inst> {
    (0..=field.max()).map(move |value| inst.with(field, value).with_literal(0x4011_0000_1234))
}

/// LLVM's text for those candidates that it takes, and would encode the same way.
///
/// Whatever LLVM encodes must have LLVM's length, be it a candidate or not.
fn accepted(candidates: Vec<Inst>) -> Vec<(Inst, String)> {
    let mut wanted = HashSet::new();
    let candidates: Vec<_> = candidates.into_iter().filter(|inst| wanted.insert(*inst)).collect();
    let checked = |Line { text, bytes }| {
        let inst = Inst::decode(&bytes).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!(inst.size() as usize, bytes.len(), "{text}");
        wanted.remove(&inst).then_some((inst, text))
    };
    llvm::disassemble(&candidates)
        .into_iter()
        .filter(|line| !line.text.contains("/*Invalid"))
        .filter_map(checked)
        .collect()
}

/// Every opcode that LLVM knows, found without the help of our table.
static SAMPLES: LazyLock<Vec<(Inst, String)>> = LazyLock::new(|| {
    let opcodes = |words: &&[u32]| {
        let inst = padded(words);
        with_each(inst, inst.format().opcode()).filter(move |other| other.format() == inst.format())
    };
    let mut candidates: Vec<_> = TEMPLATES.iter().flat_map(opcodes).collect();
    for x in DUAL_TEMPLATES.iter().flat_map(opcodes) {
        let opcode_y = if x.format() == Format::Vopd { vopd::OPY } else { vopd3::OPY };
        // Each X beside an addition, then each Y beside an addition.
        candidates.push(x.with(opcode_y, 4));
        candidates.extend(with_each(x.with(x.format().opcode(), 4), opcode_y));
    }
    for [first, second] in PREFIXES {
        candidates.push(padded(&[first, second, 0xCC33_0008, 0x0582_8120]));
        candidates.push(padded(&[first, second, 0xCC88_4008, 0x1D82_8120]));
    }
    accepted(candidates)
});

/// One sample of each opcode in each format.
fn forms() -> impl Iterator<Item = Inst> {
    let mut seen = HashSet::new();
    let key = |inst: &Inst| {
        (inst.op(), inst.dual_ops(), inst.format(), inst.scale_prefix().map(|prefix| prefix.op()))
    };
    SAMPLES.iter().map(|sample| sample.0).filter(move |inst| seen.insert(key(inst)))
}

/// Requires our text to be LLVM's, or at least another spelling that LLVM assembles to the same bytes.
fn assert_same_text(samples: &[(Inst, String)], respelled: impl Fn(&Inst) -> bool) {
    let (tolerated, different): (Vec<_>, Vec<_>) = samples
        .iter()
        .filter(|(inst, text)| inst.to_string() != *text)
        .partition(|(inst, _)| respelled(inst));
    assert_none(
        &different.iter().map(|(inst, text)| format!("ours {inst:?}\nLLVM {text}")).collect::<Vec<_>>(),
    );
    let source: String = tolerated.iter().map(|(inst, _)| format!("{inst}\n")).collect();
    for ((inst, _), line) in tolerated.iter().zip(llvm::assemble(&source)) {
        assert_eq!(line.bytes, bytes_of(inst.words()), "{inst}");
    }
}

#[test]
fn every_opcode_prints_as_llvm_prints_it() {
    assert_same_text(&SAMPLES, |_| false);
    let seen: HashSet<Op> = forms().flat_map(|inst| inst.dual_ops().unwrap_or([inst.op(); 2])).collect();
    let unseen: Vec<Op> = Op::all().filter(|op| !seen.contains(op)).collect();
    assert_eq!(unseen, [op::UNKNOWN, op::V_DUAL]);
}

#[test]
fn every_bit_of_every_opcode_means_what_llvm_says() {
    let flips = |inst: Inst| {
        let opcode = inst.get(inst.format().opcode());
        let flip = move |bit: usize| {
            let mut words = inst.words().to_vec();
            words[bit / 32] ^= 1 << (bit % 32);
            Inst::from_words(std::array::from_fn(|index| words.get(index).copied().unwrap_or(0x1234)))
        };
        let is_same = move |other: &Inst| {
            other.format() == inst.format() && other.get(inst.format().opcode()) == opcode
        };
        (0..8 * inst.size() as usize).filter_map(flip).filter(is_same)
    };
    let mut samples = accepted(forms().flat_map(flips).collect());
    // LLVM hides modifiers that mean nothing to an opcode, and gives matrices of no valid format any width.
    let unchanged: HashSet<&str> = SAMPLES.iter().map(|(_, text)| text.as_str()).collect();
    samples.retain(|(inst, text)| {
        !unchanged.contains(text.as_str())
            && (inst.op() != op::V_WMMA_F32_16X16X128_F8F6F4
                || inst.matrix_formats().iter().all(|&format| format <= 4))
    });
    assert!(samples.len() > 50_000, "{}", samples.len());
    assert_same_text(&samples, has_symbolic_immediate);
}

/// LLVM has names for some values of these immediates that we print as numbers.
pub fn has_symbolic_immediate(inst: &Inst) -> bool {
    matches!(inst.op(), op::DS_SWIZZLE_B32 | op::S_VERSION)
        || ["s_sendmsg", "s_getreg", "s_setreg"].iter().any(|start| inst.op().name().starts_with(start))
}

#[test]
fn constants_literals_and_dpp_work_in_every_source() {
    const CODES: [u8; 9] = [4, 106, 124, 193, 230, 243, 248, source::LITERAL64, source::LITERAL];
    let mut candidates = Vec::new();
    for inst in forms() {
        // LLVM crashes on some literals that the ISA forbids.
        let takes_literal = inst.format() != Format::Vopd3
            && inst.op().class() != Class::Wmma
            && !["barrier", "readlane", "writelane"].iter().any(|part| inst.op().name().contains(part));
        let is_scalar = matches!(inst.format(), Format::Sop1 | Format::Sop2 | Format::Sopc);
        let sources =
            inst.operands().filter(|operand| operand.field.width() == if is_scalar { 8 } else { 9 });
        for operand in sources {
            let fits = |&&code: &&u8| match code {
                source::LITERAL64 => takes_literal && operand.dwords == 2 && inst.size() == 4,
                source::LITERAL => takes_literal,
                _ => true,
            };
            let codes = CODES.iter().filter(fits).map(|&code| inst.with(operand.field, code.into()));
            candidates.extend(codes.map(|inst| inst.with_literal(0x4011_0000_1234)));
        }
        for (selector, word) in [(source::DPP16, 0xF20D_5120), (source::DPP8_FETCH_INACTIVE, 0x1234_5620)] {
            let field = if inst.size() == 4 { vop::SRC0 } else { vop3::SRC0 };
            let dpp = inst.with(field, selector.into());
            if dpp.is_dpp() && dpp.size() > inst.size() {
                candidates.push(padded(&[&dpp.words()[..inst.words().len()], &[word]].concat()));
            }
        }
        match inst.format() {
            Format::Flat | Format::Global | Format::Scratch => candidates.push(inst.with(global::SADDR, 124)),
            Format::Buffer => candidates.push(inst.with(buffer::OFFEN, 0).with(buffer::VADDR, 0)),
            _ => {}
        }
    }
    let samples = accepted(candidates);
    assert!(samples.len() > 15_000, "{}", samples.len());
    assert!(samples.iter().filter(|(inst, _)| inst.is_dpp()).count() > 1_000);
    assert_same_text(&samples, |_| false);
}

#[test]
fn every_vgpr_uses_the_bank_that_llvm_shows() {
    let insts: Vec<Inst> =
        forms().filter(|inst| inst.op() != op::S_SET_VGPR_MSB && inst.op() != op::V_ILLEGAL).collect();
    let vector: Vec<_> =
        insts.iter().filter(|inst| inst.operands().any(|found| found.vgpr(Banks(0)).is_some())).collect();
    // Between them, the two settings tell each role from the others and from bank 0.
    for banks in [Banks(0b00_11_10_01), Banks(0b11_00_01_10)] {
        let line =
            |inst: &&Inst| format!(".long {}\n", format!("{:?}", inst.words()).trim_matches(['[', ']']));
        let source = format!("s_set_vgpr_msb {}\n{}", banks.0, vector.iter().map(line).collect::<String>());
        let object = tempfile::NamedTempFile::new().unwrap();
        fs::write(&object, hotswap_support::assemble(&source)).unwrap();
        let listing = output_of(tool("llvm-objdump").args(["-d", "--mattr=+real-true16"]).arg(object.path()));
        let lines: Vec<_> = listing.lines().filter(|line| line.starts_with('\t')).skip(1).collect();
        assert_eq!(lines.len(), vector.len());
        let difference = |(inst, line): (&&Inst, &str)| {
            let number =
                |text: &str| text.trim_start_matches('[').split([':', '.', '*']).next()?.parse().ok();
            let theirs: Vec<u16> = line.split("/*v").skip(1).filter_map(number).collect();
            let ours =
                inst.operands().filter_map(|operand| operand.vgpr(banks)).filter(|vgpr| vgpr.bank() != 0);
            let ours: Vec<u16> = ours.map(|vgpr| vgpr.0).collect();
            (ours != theirs).then(|| format!("{ours:?} for {line}"))
        };
        assert_none(&vector.iter().zip(lines).filter_map(difference).collect::<Vec<_>>());
    }
}

#[test]
fn encoding_the_operands_gives_what_llvm_assembles() {
    let mut encoded = Vec::new();
    for inst in forms().filter(|inst| inst.dual_ops().is_none() && !inst.is_prefixed()) {
        let arg = |operand: isa::Operand| match operand.value {
            Value::Vgpr { .. } => Arg::Vgpr(operand.vgpr(Banks(0)).unwrap()),
            Value::Scalar(register) => Arg::Scalar(register),
            Value::Constant(value) => Arg::Const(value),
            Value::Special(code) => Arg::Special(code),
            Value::Null => Arg::Scalar(isa::Sreg::NULL),
        };
        let args: Vec<Arg> = inst.operands().map(arg).collect();
        // Immediates, and an atomic's unwanted result, are arguments though not operands.
        let (zero, null) = (&[Arg::Const(0)][..], &[Arg::Scalar(isa::Sreg::NULL)][..]);
        let (head, tail) = args.split_at(args.len().saturating_sub(1));
        let lists = [
            vec![&args[..]],
            vec![zero, &args],
            vec![&args, zero],
            vec![null, &args],
            vec![head, zero, tail, zero],
        ];
        let mut lists = lists.iter().map(|parts| parts.concat());
        let args =
            lists.find(|args| isa::try_encode(inst.op(), args).is_some()).unwrap_or_else(|| panic!("{inst}"));
        let again =
            if inst.format() == Format::Vop3 { isa::encode_vop3 } else { isa::encode }(inst.op(), &args).inst;
        let values = |inst: Inst| {
            inst.operands().map(|operand| (operand.slot, operand.value)).collect::<Vec<(Slot, _)>>()
        };
        assert_eq!((again.op(), again.format(), values(again)), (inst.op(), inst.format(), values(inst)));
        encoded.push(again);
    }
    let source: String = encoded.iter().map(|inst| format!("{inst}\n")).collect();
    // LLVM prints both forms of these alike.
    let source =
        source + "v_nop_e64\nv_pipeflush_e64\nv_cvt_pk_f16_fp8_e64 v8, v32.l\nv_cvt_pk_f16_bf8_e64 v8, v32.l";
    let assembled: HashSet<Vec<u8>> = llvm::assemble(&source).into_iter().map(|line| line.bytes).collect();
    let differs = |inst: &&Inst| !assembled.contains(&bytes_of(inst.words()));
    assert_none(&encoded.iter().filter(differs).map(|inst| format!("{inst:?}")).collect::<Vec<_>>());
}
