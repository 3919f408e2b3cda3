//! Sites, bank switches and labels in random order, with next to nothing between them.

use hotswap_interpreter::{Launch, assert_equivalent};
use hotswap_support::Kernel;
use hotswap_tool::rewrite;

use crate::{options, rewritten};

const LOAD: &str = "tensor_load_to_lds s[4:7], s[8:15]";
const PIECES: [&str; 18] = [
    "ds_load_2addr_b64 v[254:257], v2 offset1:1\ns_wait_dscnt 0",
    "ds_load_2addr_b64 v[254:257], v255 offset1:1\ns_wait_dscnt 0",
    "ds_store_2addr_b32 v2, v3, v4 offset1:1\ns_wait_dscnt 0",
    "v_cvt_f32_fp8_e64 v3, v2 clamp",
    "v_cvt_scale_pk8_bf16_fp8 v[0:3], v[4:5], v6 scale_sel:8",
    "v_cvt_scale_pk8_bf16_fp8 v[4:7], v[0:1], v2 scale_sel:8",
    "v_wmma_f16_16x16x128_fp8_fp8 v[0:3], v[16:31], v[32:47], v[8:11]",
    "v_wmma_f32_32x16x128_f4 v[248:263], v[16:31], v[32:39], 0",
    LOAD,
    LOAD,
    LOAD,
    "tensor_load_to_lds s[4:7], s[16:23]",
    "v_add_nc_u32 v3, s8, v3",
    "s_add_co_u32 s5, s5, 64",
    "s_wait_xcnt 0",
    "s_wait_alu depctr_va_vdst(0)",
    "v_nop",
    "s_load_b32 s3, s[0:1], 0\ns_wait_kmcnt 0",
];

fn body(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut lines = vec!["s_mov_b32 exec_lo, -1\ns_or_b32 s8, s8, 1\ns_bitcmp1_b32 s2, 0".to_owned()];
    lines.extend((0..16).map(|_| match random.u8(..3) {
        0 => format!("s_set_vgpr_msb {}", random.choice([0, 0x01, 0x40, 0x41, 0x45, 0x85, 0x10]).unwrap()),
        _ => random.choice(PIECES).unwrap().into(),
    }));
    let label = match seed % 4 {
        0 => "s_cbranch_scc1 .Llabel",
        // A pointer to the label pins the kernel.
        1 => ".pushsection .data\n.quad .Llabel\n.popsection",
        _ => "",
    };
    lines.insert(random.usize(1..lines.len()), ".Llabel:".into());
    lines.insert(1, label.into());
    lines.push(
        "ds_store_2addr_b32 v0, v1, v2 offset1:1\nv_mov_b32 v1, s8\nv_mov_b32 v2, s16\ns_wait_idle".into(),
    );
    for bank in 0..3 {
        lines.push(format!("s_set_vgpr_msb {}", bank * 0x55));
        lines.extend([0, 4, 252].map(|first| format!("ds_store_b128 v8, v[{first}:{}]", first + 3)));
    }
    lines.join("\n") + "\ns_endpgm\n.fill 4096, 4, 0xbf9f0000"
}

/// `HOTSWAP_PROGRAMS` asks for a longer search.
#[test]
fn crowded_sites_run_alike() {
    let count = std::env::var("HOTSWAP_PROGRAMS").map_or(100, |count| count.parse().expect("a number"));
    for seed in 0..count {
        let kernel = Kernel { vgprs: 1024, ..Kernel::new(body(seed)) };
        println!("seed {seed}:\n{}", kernel.body);
        let original = kernel.assemble();
        let output = rewritten(&original);
        (0..2).for_each(|data| assert_equivalent(&original, &output, &Launch::seeded(data)));
        // Facts are not followed through every trampoline, so a pinned kernel may gain more guards.
        assert!(seed % 4 == 1 || rewrite(&output, &options()).unwrap().rewritten.is_none());
    }
}
