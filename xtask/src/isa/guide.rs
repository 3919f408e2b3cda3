//! What the ISA guide says and LLVM's instruction descriptions do not, by mnemonic.

/// Whether a mnemonic matches one of the space-separated patterns, in which `*` stands for any text.
pub fn is(name: &str, patterns: &str) -> bool {
    patterns.split_whitespace().any(|pattern| matches(name, pattern))
}

fn matches(name: &str, pattern: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return name == pattern };
    name.strip_prefix(start).is_some_and(|rest| (0..=rest.len()).any(|skip| matches(&rest[skip..], pattern)))
}

/// Encodings that the guide lists and LLVM lacks, by mnemonic.
pub const MORE_ENCODINGS: &[(&str, (&str, u32))] = &[("v_readfirstlane_b32", ("Vop3", 386))];

pub fn class(name: &str, format: &str) -> &'static str {
    const TRANSCENDENTAL: &str = "v_exp_* v_log_* v_rcp_* v_rsq_* v_sqrt_* v_sin_* v_cos_* v_tanh_* v_s_*";
    match format {
        "Sopp" => "Control",
        "Sop1" | "Sop2" | "Sopk" | "Sopc" => "Salu",
        "Smem" => "Smem",
        "Ds" => "Ds",
        _ if is(name, "tensor_*") => "Tensor",
        "Flat" | "Global" | "Scratch" | "Buffer" => "Vmem",
        _ if is(name, "v_wmma_* v_swmmac_*") => "Wmma",
        // The 64-bit ones are tracked as ordinary VALU instructions.
        _ if is(name, TRANSCENDENTAL) && !is(name, "*_f64") => "Trans",
        _ => "Valu",
    }
}

/// Whether the result may keep part of its old value, though LLVM ties no input to it.
pub fn keeps_old_result(name: &str) -> bool {
    name.contains("_d16")
        || is(name, "s_cmov* s_bitset* v_pk_fmac_f16 v_ashr_pk_* *_load_block")
        || writes_indexed(name)
}

/// Whether M0 moves the result to another register.
pub fn writes_indexed(name: &str) -> bool {
    is(name, "s_movreld_* s_movrelsd_* v_movreld_* v_movrelsd_*")
}

/// Corrects LLVM's lists of implicit reads and writes.
pub fn complete_implicit(name: &str, reads: &mut Vec<&'static str>, writes: &mut Vec<&'static str>) {
    if is(name, "s_*exec_b64") {
        reads.push("EXEC_HI");
        writes.push("EXEC_HI");
    }
    match name {
        "v_movrelsd_2_b32" | "v_swaprel_b32" => reads.push("EXEC"),
        "s_ttracedata" => reads.append(writes),
        // Outside a workgroup it leaves SCC alone.
        "s_barrier_leave" => reads.push("SCC"),
        _ if is(name, "s_movrel*") => {
            *reads = vec!["ANY"];
            writes.extend(writes_indexed(name).then_some("ANY"));
        }
        _ => {}
    }
}

pub fn traits(name: &str) -> impl Iterator<Item = &'static str> {
    const CROSS_LANE: &str = "v_permlane* v_readlane_b32 v_readfirstlane_b32 v_writelane_b32 v_wmma_* v_swmmac_* \
        v_cvt_scale_pk* ds_swizzle_b32 ds_permute_b32 ds_bpermute_* ds_load_tr* global_load_tr*";
    [("CROSS_LANE", CROSS_LANE), ("INDEXED", "s_movrel* v_movrel* v_swaprel_b32")]
        .into_iter()
        .filter_map(move |(flag, patterns)| is(name, patterns).then_some(flag))
}

/// What the modifier bits mean.
pub fn modifiers(name: &str, format: &str) -> &'static str {
    const BY_NAME: &[(&str, &str)] = &[
        ("v_cvt_f32_fp8 v_cvt_f32_bf8 v_cvt_f16_fp8 v_cvt_f16_bf8", "SourceByte"),
        ("v_cvt_sr_fp8_* v_cvt_sr_bf8_*", "ResultByte"),
        ("v_cvt_scale_pk*", "ScaleSelect"),
        ("v_bitop*", "TruthTable"),
        ("v_permlane16_b32 v_permlanex16_b32 v_permlane*_var_b32", "Permute"),
        ("v_fma_mix*", "Mix"),
        ("v_wmma_ld_scale*", "Scales"),
        ("v_wmma_*_f8f6f4", "MatrixFormats"),
        ("v_wmma_*_f4 v_wmma_*_iu4 v_swmmac_*_iu4 v_wmma_*_16x16x16_* v_swmmac_*_16x16x32_*", "FixedMatrix"),
        ("v_wmma_* v_swmmac_*", "Matrix"),
    ];
    match format {
        _ if let Some((_, found)) = BY_NAME.iter().find(|(patterns, _)| is(name, patterns)) => found,
        "Vop3p" => "Packed",
        "Ds" if name.contains("_2addr_") => "TwoOffsets",
        "Ds" => "Plain",
        _ if name.contains("_atomic_") => "Atomic",
        _ if is(name, "*_store_* tensor_save tensor_stop") => "Store",
        _ => "Plain",
    }
}
