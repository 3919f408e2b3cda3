//! A pool of assembled blocks that can follow one another in any order.
//!
//! The mix is modelled on compiled code for gfx1250: of 1,000 instructions about 120 are `s_delay_alu`,
//! 40 are branches, 5 are two-address DS operations and 3 are `s_clause`. Calls, data addresses and
//! `flat_scratch_base` come to about one each, as befits code that is not all inlined.

use std::fmt::Write;

use fastrand::Rng;

/// Separates blocks in the assembler's output.
const BOUNDARY: u64 = 0x5eed_b10c_0000_0001;
/// Stands for the distance to a variable.
const DATA: u64 = 0x5eed_b10c_0000_0002;
/// Stands for the distance to a function.
const CALLEE: u64 = 0x5eed_b10c_0000_0003;

/// Statements and their weights. `V` and `S` stand for a register, `W` and `P` for a pair, `Q` for four
/// VGPRs, `N` for a small number and `L` for a literal. Code names v0-v39 and s4-s29; s[0:1] is for addresses.
const STATEMENTS: &[(u32, &str)] = &[
    (70, "s_delay_alu instid0(VALU_DEP_1)\nv_add_nc_u32 V, V, V"),
    (30, "s_delay_alu instid0(SALU_CYCLE_1)\ns_and_b32 S, S, S"),
    (
        20,
        "s_delay_alu instid0(VALU_DEP_2) | instskip(NEXT) | instid1(VALU_DEP_1)\nv_lshlrev_b32 V, N, V\nv_or_b32 V, V, V",
    ),
    (40, "v_add_nc_u64 W, W, W"),
    (35, "v_and_b32 V, L, V"),
    (30, "v_mov_b32 V, V"),
    (35, "v_cndmask_b32_e64 V, V, V, S"),
    (20, "v_cmp_lt_f32 vcc_lo, V, V\nv_cndmask_b32 V, V, V, vcc_lo"),
    (25, "v_cmp_gt_u32_e64 S, L, V"),
    (35, "v_fma_f32 V, V, V, V"),
    (20, "v_lshl_add_u64 W, W, 2, W"),
    (20, "v_pk_add_f16 V, V, V"),
    (25, "v_dual_mov_b32 v8, v1 :: v_dual_add_nc_u32 v13, S, v6"),
    (10, "v_readfirstlane_b32 S, V"),
    (25, "s_add_co_i32 S, S, N"),
    (15, "s_mul_i32 S, S, S"),
    (15, "s_add_nc_u64 P, P, P"),
    (15, "s_mov_b32 S, L"),
    (12, "s_cmp_lg_u32 S, 0\ns_cselect_b32 S, -1, 0"),
    (15, "global_load_b128 Q, W, off offset:N\ns_wait_loadcnt 0"),
    (10, "flat_load_b64 W, W\ns_wait_loadcnt_dscnt 0"),
    (15, "global_store_b128 W, Q, off offset:N\ns_wait_xcnt 0"),
    (6, "scratch_store_b32 off, V, s33 offset:8\ns_wait_xcnt 0"),
    (8, "ds_load_b64 W, V offset:N\ns_wait_dscnt 0"),
    (4, "s_load_b64 P, P, 0x10\ns_wait_kmcnt 0"),
    (3, "s_barrier_signal -1\ns_barrier_wait -1"),
    (
        3,
        "s_clause 1\nglobal_load_b128 v[32:35], v[2:3], off\nglobal_load_b128 v[36:39], v[2:3], off offset:512\ns_wait_loadcnt 0",
    ),
    (2, "ds_load_2addr_b32 W, V offset0:N offset1:65\ns_wait_dscnt 0"),
    (2, "ds_load_2addr_b64 Q, V offset0:N offset1:66\ns_wait_dscnt 0"),
    (1, "ds_store_2addr_b64 V, W, W offset0:N offset1:67"),
    (1, "v_add_nc_u64 W, src_flat_scratch_base_lo, W"),
    (
        1,
        "s_get_pc_i64 s[0:1]\ns_add_nc_u64 s[0:1], s[0:1], D\nglobal_load_b32 V, V, s[0:1]\ns_wait_loadcnt 0",
    ),
    (1, "s_get_pc_i64 s[0:1]\ns_add_nc_u64 s[0:1], s[0:1], C\ns_swap_pc_i64 s[30:31], s[0:1]"),
];

/// What a 64-bit literal in a block must be made to reach.
#[derive(Clone, Copy)]
pub(super) enum Target {
    Data,
    Callee,
}

/// About a kilobyte of code, which no branch leaves.
pub(super) struct Block {
    pub bytes: Vec<u8>,
    pub literals: Vec<(usize, Target)>,
}

/// Assembles `count` different blocks.
pub(super) fn pool(count: usize, rng: &mut Rng) -> Vec<Block> {
    let mut source = format!(".text\n.quad {BOUNDARY}\n");
    for _ in 0..count {
        (0..4).for_each(|_| region(&mut source, rng));
        writeln!(source, ".quad {BOUNDARY}").unwrap();
    }
    let object = crate::assemble(&source);

    let mut blocks = Vec::new();
    let (mut start, mut literals) = (None, Vec::new());
    for (offset, window) in object.windows(8).enumerate().step_by(4) {
        match (u64::from_le_bytes(window.try_into().unwrap()), start) {
            (BOUNDARY, _) => {
                if let Some(start) = start.replace(offset + 8) {
                    blocks.push(Block {
                        bytes: object[start..offset].to_vec(),
                        literals: std::mem::take(&mut literals),
                    });
                }
            }
            (DATA, Some(start)) => literals.push((offset - start, Target::Data)),
            (CALLEE, Some(start)) => literals.push((offset - start, Target::Callee)),
            _ => {}
        }
    }
    assert_eq!(blocks.len(), count);
    blocks
}

/// A divergent `if`, a uniform `if` and `else`, or a loop around an `if`.
fn region(source: &mut String, rng: &mut Rng) {
    let parts: &[&str] = match rng.u8(..4) {
        0 | 1 => &["s_and_saveexec_b32 s2, vcc_lo\ns_cbranch_execz 1f", "1: s_or_b32 exec_lo, exec_lo, s2"],
        2 => &["s_cmp_eq_u32 s4, 0\ns_cbranch_scc1 1f", "s_branch 2f\n1:", "2:"],
        _ => &[
            "s_mov_b32 s3, 8\n1:",
            "s_and_saveexec_b32 s2, vcc_lo\ns_cbranch_execz 2f",
            "2: s_or_b32 exec_lo, exec_lo, s2\ns_add_co_i32 s3, s3, -1\ns_cmp_lg_u32 s3, 0\ns_cbranch_scc1 1b",
        ],
    };
    for part in parts {
        (0..rng.u8(2..18)).for_each(|_| statement(source, rng));
        writeln!(source, "{part}").unwrap();
    }
}

fn statement(source: &mut String, rng: &mut Rng) {
    let mut choice = rng.u32(..STATEMENTS.iter().map(|statement| statement.0).sum::<u32>());
    let (_, template) = STATEMENTS
        .iter()
        .find(|(weight, _)| choice.checked_sub(*weight).map(|rest| choice = rest).is_none())
        .unwrap();
    for token in template.split_inclusive([' ', ',', ':', '\n']) {
        let word = token.trim_end_matches([' ', ',', ':', '\n']);
        let (vector, scalar) = (2 * rng.u32(..19), 2 * rng.u32(2..15));
        match word {
            "V" => write!(source, "v{}", rng.u32(..40)),
            "W" => write!(source, "v[{vector}:{}]", vector + 1),
            "Q" => write!(source, "v[{vector}:{}]", vector + 3),
            "S" => write!(source, "s{}", rng.u32(4..30)),
            "P" => write!(source, "s[{scalar}:{}]", scalar + 1),
            "N" => write!(source, "{}", 4 * rng.u32(..8)),
            "L" => write!(source, "{:#x}", rng.u32(0x100..0x100_0000)),
            "D" => write!(source, "{DATA:#x}"),
            "C" => write!(source, "{CALLEE:#x}"),
            _ => source.write_str(word),
        }
        .unwrap();
        source.push_str(&token[word.len()..]);
    }
    source.push('\n');
}
