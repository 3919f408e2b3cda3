//! Encodings to show LLVM. Each field holds its own register number, so the text tells where an operand came from.
//!
//! LLVM rejects most instructions whose unused fields are not zero, so each opcode is tried with every mix of
//! marked and empty fields, the fullest first.

/// The number in a result field.
pub const RESULT: u32 = 8;
/// The number in the scalar base address or descriptor field of a memory instruction.
pub const BASE: u32 = 16;
/// The number in the scalar offset field of a memory instruction.
pub const OFFSET: u32 = 24;
/// The numbers in the three source fields, or in a memory instruction's vector address and two data fields.
pub const FIRST: u32 = 32;
pub const SECOND: u32 = 64;
pub const THIRD: u32 = 96;
/// The number in VOP3's carry field, which other opcodes use for modifiers.
pub const CARRY: u32 = 0;

const VGPR: u32 = 256;
const NULL: u32 = 124;
const EXEC: u32 = 126;
const DUAL_MOV: u32 = 8;

/// The encodings to try for one opcode.
pub struct Candidates {
    pub format: &'static str,
    pub opcode: u32,
    pub encodings: Vec<[u32; 3]>,
}

/// The bit position of a field, and the values to try in it.
type Choice = (u32, &'static [u32]);

/// A format's name, fixed bits, opcode position, number of opcodes, and other fields.
type Shape = (&'static str, u32, u32, u32, &'static [Choice]);

const FLAT: &[Choice] =
    &[(0, &[BASE, NULL]), (52, &[1, 0]), (32, &[RESULT, 0]), (55, &[SECOND, 0]), (64, &[FIRST, 0])];

#[rustfmt::skip]
const SHAPES: &[Shape] = &[
    ("Sop2", 0x8000_0000, 23, 96, &[(16, &[RESULT]), (0, &[FIRST]), (8, &[SECOND])]),
    ("Sop1", 0xBE80_0000, 8, 256, &[(16, &[RESULT, 0]), (0, &[FIRST, 0])]),
    ("Sopk", 0xB000_0000, 23, 29, &[(16, &[RESULT, 0]), (0, &[1])]),
    ("Sopc", 0xBF00_0000, 16, 128, &[(0, &[FIRST]), (8, &[SECOND])]),
    ("Sopp", 0xBF80_0000, 16, 128, &[(0, &[1, 0])]),
    ("Smem", 0xF400_0000, 13, 64, &[(6, &[FIRST, 0]), (0, &[BASE / 2, 0]), (57, &[OFFSET])]),
    ("Vop1", 0x7E00_0000, 9, 256, &[(17, &[RESULT, 0]), (0, &[VGPR + FIRST, 0])]),
    ("Vop2", 0, 25, 62, &[(17, &[RESULT, 0]), (0, &[VGPR + FIRST, 0]), (9, &[SECOND, 0])]),
    ("Vopc", 0x7C00_0000, 17, 256, &[(0, &[VGPR + FIRST]), (9, &[SECOND])]),
    ("Vop3", 0xD400_0000, 16, 1024, &[
        (0, &[RESULT, EXEC, 0]), (32, &[VGPR + FIRST, FIRST, 0]), (41, &[VGPR + SECOND, SECOND, 0]),
        (50, &[VGPR + THIRD, THIRD, 0]),
    ]),
    ("Vop3p", 0xCC00_0000, 16, 256, &[
        (0, &[RESULT, 0]), (32, &[VGPR + FIRST]), (41, &[VGPR + SECOND]), (50, &[VGPR + THIRD, VGPR, 0]),
        (14, &[0, 1]), (59, &[0, 3]),
    ]),
    // The half under test is Y, beside a move from v2 to v1. The 64-bit opcodes exist only as X.
    ("Vopd", 0xC800_0000 | DUAL_MOV << 22 | (VGPR + 2), 17, 32, &[
        (56, &[1]), (49, &[RESULT / 2]), (32, &[VGPR + FIRST]), (41, &[SECOND, 0]),
    ]),
    ("Vopd3", 0xCF00_0000 | DUAL_MOV << 18 | (VGPR + 2), 12, 64, &[
        (64, &[1]), (88, &[RESULT]), (32, &[VGPR + FIRST]), (72, &[SECOND, 0]), (80, &[THIRD, 0]),
    ]),
    ("Vopd3", 0xCF00_0000 | DUAL_MOV << 12, 18, 64, &[
        (88, &[1]), (32, &[VGPR + 2]), (64, &[RESULT]), (0, &[VGPR + FIRST]), (48, &[SECOND, 0]), (56, &[THIRD, 0]),
    ]),
    ("Ds", 0xD800_0000, 18, 256, &[(56, &[RESULT, 0]), (32, &[FIRST, 0]), (40, &[SECOND, 0]), (48, &[THIRD, 0])]),
    ("Flat", 0xEC00_0000, 14, 256, FLAT),
    ("Global", 0xEE00_0000, 14, 256, FLAT),
    ("Scratch", 0xED00_0000, 14, 256, &[
        (0, &[BASE]), (49, &[1]), (32, &[RESULT, 0]), (55, &[SECOND, 0]), (64, &[FIRST]),
    ]),
    ("Buffer", 0xC400_0000 | OFFSET, 14, 256, &[(32, &[RESULT]), (41, &[BASE]), (55, &[1]), (62, &[1]), (64, &[FIRST])]),
    ("Tensor", 0xD040_0001, 14, 256, &[(56, &[NULL]), (64, &[BASE]), (72, &[FIRST]), (80, &[SECOND]), (88, &[THIRD])]),
];

/// Every opcode of every format.
pub fn all() -> Vec<Candidates> {
    let of_shape = |&(format, fixed, position, count, fields): &Shape| {
        (0..count).map(move |opcode| {
            let mut encodings = vec![u128::from(fixed | opcode << position)];
            for &(position, values) in fields {
                let fill = |bits| values.iter().map(move |&value| bits | u128::from(value) << position);
                encodings = encodings.into_iter().flat_map(fill).collect();
            }
            let words = |bits: u128| [0, 32, 64].map(|shift| (bits >> shift) as u32);
            Candidates { format, opcode, encodings: encodings.into_iter().map(words).collect() }
        })
    };
    SHAPES.iter().flat_map(of_shape).collect()
}
