//! The immediates of scalar instructions, each of which has a syntax of its own.

use crate::isa::field::{delay, depctr, hwreg, smem};
use crate::isa::{Field, Format, Inst, op};

/// The text of the immediate in `field`.
pub(super) fn text(inst: &Inst, field: Field) -> String {
    let bits = inst.get(field);
    let name = inst.op().name();
    match inst.op() {
        _ if field == smem::IOFFSET => {
            let offset = inst.get_signed(field);
            format!("{}{:#x}", if offset < 0 { "-" } else { "" }, offset.unsigned_abs())
        }
        op::S_WAIT_ALU => counters(bits),
        op::S_DELAY_ALU => delays(bits),
        op::S_GETREG_B32 | op::S_SETREG_B32 | op::S_SETREG_IMM32_B32 => hardware_register(bits),
        op::S_SENDMSG | op::S_SENDMSGHALT | op::S_SENDMSG_RTN_B32 | op::S_SENDMSG_RTN_B64 => message(bits),
        op::S_ENDPGM | op::S_CALL_I64 | op::S_VERSION => bits.to_string(),
        _ if name.contains("branch") => bits.to_string(),
        op::S_CLAUSE | op::S_ROUND_MODE | op::S_TTRACEDATA_IMM => format!("{bits:#x}"),
        _ if inst.format() == Format::Sopk || name.starts_with("s_wait_") => format!("{bits:#x}"),
        _ => small_in_decimal(bits),
    }
}

/// In decimal if it could be an inline constant.
pub(super) fn small_in_decimal(bits: u32) -> String {
    if (-16..=64).contains(&(bits as i32)) { (bits as i32).to_string() } else { format!("{bits:#x}") }
}

fn counters(bits: u32) -> String {
    use depctr::*;
    const COUNTERS: [(&str, Field); 7] = [
        ("hold_cnt", HOLD_CNT),
        ("sa_sdst", SA_SDST),
        ("va_vdst", VA_VDST),
        ("va_sdst", VA_SDST),
        ("va_ssrc", VA_SSRC),
        ("va_vcc", VA_VCC),
        ("vm_vsrc", VM_VSRC),
    ];
    if COUNTERS.iter().fold(bits, |rest, (_, field)| field.insert(rest, 0)) != 0 {
        return format!("{bits:#x}");
    }
    let waits = |field: &Field| field.extract(bits) != field.max();
    let waits_for_none = !COUNTERS.iter().any(|(_, field)| waits(field));
    let shown = COUNTERS.iter().filter(|(_, field)| waits_for_none || waits(field));
    shown.map(|(name, field)| format!("depctr_{name}({})", field.extract(bits))).collect::<Vec<_>>().join(" ")
}

fn delays(bits: u32) -> String {
    let dependency = |id| match id {
        1..=4 => format!("VALU_DEP_{id}"),
        5..=7 => format!("TRANS32_DEP_{}", id - 4),
        8 => "FMA_ACCUM_CYCLE_1".into(),
        _ => format!("SALU_CYCLE_{}", id - 8),
    };
    let [first, skip, second] =
        [delay::INSTID0, delay::INSTSKIP, delay::INSTID1].map(|field| field.extract(bits));
    let parts = [
        (first != 0).then(|| format!("instid0({})", dependency(first))),
        (skip == 1).then(|| "instskip(NEXT)".into()),
        (skip > 1).then(|| format!("instskip(SKIP_{})", skip - 1)),
        (second != 0).then(|| format!("instid1({})", dependency(second))),
    ];
    let text = parts.into_iter().flatten().collect::<Vec<_>>().join(" | ");
    if text.is_empty() { "0".into() } else { text }
}

fn hardware_register(bits: u32) -> String {
    const NAMES: &[(u32, &str)] = &[
        (1, "WAVE_MODE"),
        (2, "WAVE_STATUS"),
        (4, "WAVE_STATE_PRIV"),
        (5, "WAVE_GPR_ALLOC"),
        (6, "WAVE_LDS_ALLOC"),
        (7, "IB_STS"),
        (17, "WAVE_EXCP_FLAG_PRIV"),
        (18, "WAVE_EXCP_FLAG_USER"),
        (19, "WAVE_TRAP_CTRL"),
        (20, "WAVE_SCRATCH_BASE_LO"),
        (21, "WAVE_SCRATCH_BASE_HI"),
        (23, "WAVE_HW_ID1"),
        (24, "WAVE_HW_ID2"),
        (26, "WAVE_SCHED_MODE"),
        (28, "IB_STS2"),
        (29, "SHADER_CYCLES_LO"),
        (30, "SHADER_CYCLES_HI"),
        (33, "XNACK_STATE_PRIV"),
        (34, "XNACK_MASK"),
    ];
    let id = hwreg::ID.extract(bits);
    let name = named(NAMES, id).map_or(id.to_string(), |name| format!("HW_REG_{name}"));
    match (hwreg::OFFSET.extract(bits), hwreg::SIZE.extract(bits) + 1) {
        (0, 32) => format!("hwreg({name})"),
        (offset, width) => format!("hwreg({name}, {offset}, {width})"),
    }
}

fn message(id: u32) -> String {
    const NAMES: &[(u32, &str)] = &[
        (1, "INTERRUPT"),
        (3, "DEALLOC_VGPRS"),
        (128, "RTN_GET_DOORBELL"),
        (129, "RTN_GET_DDID"),
        (131, "RTN_GET_REALTIME"),
        (135, "RTN_GET_SE_AID_ID"),
        (136, "RTN_GET_CLUSTER_BARRIER_STATE"),
    ];
    match named(NAMES, id) {
        Some(name) => format!("sendmsg(MSG_{name})"),
        None if id < 256 => format!("sendmsg({id}, 0, 0)"),
        None => id.to_string(),
    }
}

fn named(names: &[(u32, &'static str)], id: u32) -> Option<&'static str> {
    names.iter().find(|(known, _)| *known == id).map(|(_, name)| *name)
}
