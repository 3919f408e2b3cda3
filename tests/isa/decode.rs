//! Decoding what LLVM does not: forms with other filler bits, unknown opcodes, and bad input.

use hotswap_tool::isa::field::{ds, sop, vop3p};
use hotswap_tool::isa::{
    self, Banks, Class, DecodeError, Format, Inst, ScalarSet, Slot, Sreg, Value, op, source,
};

use crate::llvm::{self, bytes_of, decode};

#[test]
fn shipped_forms_that_llvm_rejects_are_decoded() {
    let scaled = "v_wmma_scale_f32_16x16x128_f8f6f4 v[4:11], v[0:7], v[0:15], v[4:11], v200, v196 \
        matrix_a_fmt:MATRIX_FMT_FP4";
    let forms: [(&[u32], &str); 6] = [
        (&[0x7F06_3880], "v_mov_b16_e32 v3.h, 0"),
        (&[0xD031_0000, 0, 0x7C7C_1410], "tensor_load_to_lds s[16:19], s[20:27]"),
        (&[0xCC35_0000, 0x0003_89C8, 0xCC33_2004, 0x0412_0100], scaled),
        (&[0xCC35_0000, 0x0203_89C8, 0xCC33_2004, 0x0412_0100], scaled),
        (&[0xCC88_0064, 0x1A02_1108], "v_wmma_f32_32x16x128_f4 v[100:115], v[8:23], v[8:15], 0"),
        (&[0xCC80_0000, 0x0422_4110], "v_wmma_f32_16x16x128_fp8_fp8 v[0:7], v[16:31], v[32:47], v[8:15]"),
    ];
    for (words, text) in forms {
        let inst = decode(words);
        assert_eq!((inst.words(), inst.to_string().as_str()), (words, text));
    }
}

#[test]
fn an_encoding_that_only_the_guide_lists_is_known() {
    assert_eq!(decode(&[0xD582_0004, 0x101]).to_string(), "v_readfirstlane_b32_e64 s4, v1");
}

#[test]
fn an_unused_source_field_names_no_literal() {
    let filled = llvm::inst("v_add_f32_e64 v1, v2, v3").with(vop3p::SRC2, source::LITERAL.into());
    assert_eq!((filled.size(), filled.literal()), (8, None));
    assert_eq!(decode(&[0xBE84_47FF, 1]).size(), 4, "s_get_pc_i64");
    assert_eq!(decode(&[0xBE84_4CFF, 1]).size(), 4, "s_sendmsg_rtn_b32");
}

#[test]
fn an_unknown_opcode_has_its_formats_length_and_reads_everything() {
    // The second word looks like a branch.
    let code = bytes_of(&[0xD7FF_0000, 0xBFA0_0001, 0xBFB0_0000]);
    let found: Vec<_> = isa::instructions(&code).map(|(offset, inst)| (offset, inst.unwrap().op())).collect();
    assert_eq!(found, [(0, op::UNKNOWN), (8, op::S_ENDPGM)]);

    let unknown = Inst::decode(&code).unwrap();
    assert_eq!((unknown.format(), unknown.op().class()), (Format::Vop3, Class::Unknown));
    assert_eq!(unknown.scalar_effects().reads, ScalarSet::ALL);
    assert_eq!(unknown.to_string(), ".long 0xd7ff0000, 0xbfa00001");
    assert_eq!(
        decode(&[0xC83E_0100, 0x0000_0100]).op(),
        op::UNKNOWN,
        "a dual instruction with an unknown half"
    );
}

#[test]
fn only_the_zero_word_is_v_illegal() {
    assert_eq!(decode(&[0]).op(), op::V_ILLEGAL);
    assert_eq!(decode(&[1]).op(), op::UNKNOWN);
}

#[test]
fn code_cut_anywhere_inside_an_instruction_is_truncated() {
    let source = "s_nop 0\ns_mov_b32 s0, 0x1234\ns_mov_b64 s[0:1], 0x123456789\nv_fmaak_f64 v[0:1], v[0:1], v[0:1], 1.1
        v_mov_b32 v0, v1 row_shl:1\nv_fma_f32 v0, v0, v0, 0x1234\nglobal_load_b32 v0, v[0:1], off\nds_nop";
    for line in llvm::assemble(source) {
        for length in 0..line.bytes.len() {
            assert_eq!(Inst::decode(&line.bytes[..length]), Err(DecodeError::Truncated), "{}", line.text);
        }
    }
}

#[test]
fn iteration_ends_with_the_first_error() {
    let code = bytes_of(&[0xBF80_0000, 0xFFFF_FFFF, 0xBF80_0000]);
    let found: Vec<_> = isa::instructions(&code).map(|(offset, inst)| (offset, inst.err())).collect();
    assert_eq!(found, [(0, None), (4, Some(DecodeError::UnknownFormat(u32::MAX)))]);
}

#[test]
fn a_prefix_joins_only_a_wmma_that_takes_one() {
    let prefix = llvm::inst("v_wmma_ld_scale_paired_b32 v40, s3");
    let body = llvm::inst("v_wmma_f32_16x16x128_f8f6f4 v[0:7], v[16:31], v[32:47], 1.0");
    let other = llvm::inst("v_wmma_f32_16x16x128_fp8_fp8 v[0:7], v[16:31], v[32:47], 1.0");
    assert_eq!(decode(&[prefix.words(), other.words()].concat()), prefix);
    assert_eq!(decode(prefix.words()), prefix);

    let joined = Inst::prefixed(prefix, body);
    assert_eq!(
        joined,
        llvm::inst("v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[16:31], v[32:47], 1.0, v40, s3")
    );
    assert_eq!((joined.op(), joined.scale_prefix(), joined.body()), (body.op(), Some(prefix), body));
    assert_eq!(joined.with(vop3p::VDST, 8), Inst::prefixed(prefix, body.with(vop3p::VDST, 8)));
    let scale = joined.operand(Slot::ScaleB).unwrap();
    assert_eq!(scale.value, Value::Scalar(Sreg(3)));
    assert_eq!(joined.with(scale.field, 5), Inst::prefixed(prefix.with(vop3p::SRC1, 5), body));
    let cut = &bytes_of(joined.words())[..12];
    assert_eq!(Inst::decode(cut), Err(DecodeError::Truncated));
}

#[test]
fn changing_a_field_or_opcode_gives_that_instruction() {
    let pair = llvm::inst("ds_load_2addr_b32 v[2:3], v1 offset0:1 offset1:2");
    let single = pair.with_op(op::DS_LOAD_B32).with(ds::OFFSET, 8);
    assert_eq!(single, llvm::inst("ds_load_b32 v2, v1 offset:8"));

    let long = llvm::inst("s_add_nc_u64 s[0:1], s[0:1], 0x123456789");
    assert_eq!(long.with(sop::SSRC1, 4), llvm::inst("s_add_nc_u64 s[0:1], s[0:1], s[4:5]"));
    assert_eq!(long.with_literal(1 << 40), llvm::inst("s_add_nc_u64 s[0:1], s[0:1], 0x10000000000"));
}

#[test]
fn constants_are_extended_as_the_operand_demands() {
    let cases: [(&str, Option<u32>, u64); 10] = [
        ("s_mov_b32 s0, -1", None, 0xFFFF_FFFF),
        ("s_mov_b64 s[0:1], -1", None, u64::MAX),
        ("s_mov_b64 s[0:1], 1.0", None, 1f64.to_bits()),
        ("s_movk_i32 s0, 0xfffe", None, 0xFFFF_FFFE),
        ("v_sqrt_f32 v0, 0.15915494", None, 0x3E22_F983),
        ("v_sqrt_f16 v0.l, -2.0", None, 0xC000),
        ("v_sqrt_bf16 v0.l, 1.0", None, 0x3F80),
        ("v_sqrt_f64 v[0:1], 4.25", None, 4.25f64.to_bits()),
        ("s_mov_b64 s[0:1], 100", Some(0xFFFF_FF00), 0xFFFF_FF00),
        ("s_add_pc_i64 100", Some(0xFFFF_FF00), -256i64 as u64),
    ];
    for (text, literal, value) in cases {
        let inst = llvm::inst(text);
        let inst = literal.map_or(inst, |literal| inst.with_literal(literal.into()));
        assert_eq!(inst.operand(Slot::Src0).unwrap().value, Value::Constant(value), "{text}");
    }
}

#[test]
fn no_bytes_cause_a_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut decoded = 0;
    let out_of_range_register = [0x7FE0_0402, 0, 0, 0];
    for words in std::iter::repeat_with(|| crate::scan::random_words(&mut random))
        .take(60_000)
        .chain([out_of_range_register])
    {
        let code = bytes_of(&words);
        let Ok(inst) = Inst::decode(&code) else { continue };
        assert!(code.starts_with(&bytes_of(inst.words())));
        assert_eq!(decode(inst.words()), inst);
        assert!(!inst.to_string().is_empty());
        for operand in inst.operands() {
            assert_eq!(inst.with(operand.field, inst.get(operand.field)), inst);
            assert!(operand.vgpr(Banks(0xFF)).is_none_or(|vgpr| vgpr.0 < 1024));
        }
        decoded += 1;
    }
    assert!(decoded > 40_000);
}
