//! The scan, held against decoding one instruction after another.

use hotswap_tool::isa::{self, DecodeError, Filter, Inst, Op, op};

use crate::llvm::{self, bytes_of};

/// Instruction starts, hits, and how the scan ended.
type Outcome = (Vec<u64>, Vec<(u32, Inst)>, Result<usize, (u32, DecodeError)>);

/// The kinds of instruction that a rewrite looks for.
pub fn sites() -> Filter {
    let is_site = |op: &Op| {
        let parts = [
            "branch", "_pc_", "2addr", "s_clause", "setreg", "vgpr_msb", "wmma", "cluster", "tensor_", "_fp8",
        ];
        parts.iter().any(|part| op.name().contains(part))
    };
    Filter::new(&Op::all().filter(is_site).collect::<Vec<_>>())
}

fn scanned(code: &[u8], stop: usize, filter: &Filter) -> Outcome {
    let (mut starts, mut hits) = (vec![0; stop.div_ceil(256)], Vec::new());
    let end = isa::scan(code, stop, filter, &mut starts, |offset, inst| hits.push((offset, inst)));
    (starts, hits, end)
}

/// Requires the scan to find what plain decoding finds.
#[track_caller]
pub fn assert_scan_agrees(code: &[u8], stop: usize, filter: &Filter) {
    let (mut starts, mut hits, mut end) = (vec![0; stop.div_ceil(256)], Vec::new(), Ok(0));
    for (offset, decoded) in isa::instructions(code).take_while(|(offset, _)| (*offset as usize) < stop) {
        end = decoded.map(|inst| (offset + inst.size()) as usize).map_err(|error| (offset, error));
        let Ok(inst) = decoded else { break };
        starts[offset as usize / 256] |= 1 << (offset / 4 % 64);
        hits.extend(filter.selects(&inst).then_some((offset, inst)));
    }
    let found = scanned(code, stop, filter);
    assert_eq!(found.2, end);
    assert_eq!(found.0, starts);
    assert_eq!(found.1, hits);
}

/// Random words that often have a valid format, a prefix, or a literal, DPP or scratch selector in a source field.
pub fn random_words(random: &mut fastrand::Rng) -> [u32; 4] {
    const TOPS: [(u32, u32); 12] = [
        (0x7E00_0000, 7),
        (0xBE80_0000, 9),
        (0xBF00_0000, 8),
        (0xD400_0000, 6),
        (0xCC00_0000, 9),
        (0xCC35_0000, 16),
        (0xCC3A_0000, 16),
        (0xCC33_0000, 16),
        (0xCC88_0000, 16),
        (0xC800_0000, 6),
        (0xCF00_0000, 8),
        (0xEC00_0000, 6),
    ];
    std::array::from_fn(|_| {
        let mut word = random.u32(..);
        if random.bool() {
            let (top, bits) = random.choice(TOPS).unwrap();
            word = top | word >> bits;
        }
        if random.bool() {
            let shift = random.choice([0, 0, 8, 9, 18]).unwrap();
            word = word & !(0x1FF << shift)
                | random.choice([230, 231, 233, 234, 250, 254, 255]).unwrap() << shift;
        }
        word
    })
}

#[test]
fn the_scan_agrees_with_decoding_on_random_code() {
    let mut random = fastrand::Rng::with_seed(1);
    let all: Vec<Op> = Op::all().collect();
    let filters = [
        sites(),
        Filter::new(&[]),
        Filter::new(&all),
        Filter::new(&[op::UNKNOWN, op::V_MOV_B32, op::V_DUAL]),
    ];
    for round in 0..1200 {
        let mut code = Vec::new();
        let length = random.usize(..4000) >> random.u8(..7);
        while code.len() < length {
            let words = random_words(&mut random);
            match Inst::from_words(words) {
                Some(inst) => code.extend(bytes_of(inst.words())),
                None if random.u8(..40) == 0 => code.extend(bytes_of(&words)),
                None => {}
            }
        }
        if random.bool() {
            code.truncate(length);
        }
        let stop = if random.bool() { code.len() } else { random.usize(..=code.len()) };
        assert_scan_agrees(&code, stop, &filters[round % filters.len()]);
    }
}

#[test]
fn a_scratch_selector_is_a_hit_only_in_a_source_field() {
    let source = "v_add_nc_u64 v[0:1], src_flat_scratch_base_lo, v[0:1]
        v_mul_u64 v[10:11], 0xe7, v[0:1]
        v_add_nc_u32 v230, v231, v230
        s_movk_i32 s0, 0xe6
        s_add_co_u32 s0, s1, src_flat_scratch_base_hi
        v_lshl_add_u64 v[0:1], v[0:1], 1, src_flat_scratch_base_lo
        v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, src_flat_scratch_base_lo
        ds_load_b32 v230, v230 offset:230
        s_clause 1";
    let lines = llvm::assemble(source);
    let code: Vec<u8> = lines.iter().flat_map(|line| line.bytes.clone()).collect();
    let (_, hits, end) = scanned(&code, code.len(), &Filter::new(&[op::S_CLAUSE]));
    let texts: Vec<_> = hits.iter().map(|(_, inst)| inst.to_string()).collect();
    assert_eq!(texts, [0, 4, 5, 6, 8].map(|index| lines[index].text.as_str()));
    assert_eq!(end, Ok(code.len()));
}
