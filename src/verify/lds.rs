//! What the LDS instructions that are replaced, and those that replace them, do.

use super::wave::{Effect, Lanes, Wave, lanes, mix};
use crate::isa::field::ds;
use crate::isa::{Field, Inst, Op, Role, Sreg, Vgpr, op};

/// The bits of M0 that B0 adds to the lane's place.
pub const ADDTID_BASE: u32 = 0xf_ffff;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Load,
    Store,
    Exchange,
}

#[derive(Clone, Copy)]
enum Addressing {
    Single,
    ByLane,
    /// Two offsets, in units of this many bytes.
    Double(u32),
}

/// The kind, the VGPRs per element, and how addresses are made.
const fn shape(op: Op) -> Option<(Kind, u16, Addressing)> {
    use Addressing::*;
    use Kind::*;
    Some(match op {
        op::DS_LOAD_B32 => (Load, 1, Single),
        op::DS_LOAD_B64 => (Load, 2, Single),
        op::DS_LOAD_ADDTID_B32 => (Load, 1, ByLane),
        op::DS_LOAD_2ADDR_B32 => (Load, 1, Double(4)),
        op::DS_LOAD_2ADDR_B64 => (Load, 2, Double(8)),
        op::DS_LOAD_2ADDR_STRIDE64_B32 => (Load, 1, Double(256)),
        op::DS_LOAD_2ADDR_STRIDE64_B64 => (Load, 2, Double(512)),
        op::DS_STORE_B32 => (Store, 1, Single),
        op::DS_STORE_B64 => (Store, 2, Single),
        op::DS_STORE_ADDTID_B32 => (Store, 1, ByLane),
        op::DS_STORE_2ADDR_B32 => (Store, 1, Double(4)),
        op::DS_STORE_2ADDR_B64 => (Store, 2, Double(8)),
        op::DS_STORE_2ADDR_STRIDE64_B32 => (Store, 1, Double(256)),
        op::DS_STORE_2ADDR_STRIDE64_B64 => (Store, 2, Double(512)),
        op::DS_STOREXCHG_RTN_B32 => (Exchange, 1, Single),
        op::DS_STOREXCHG_RTN_B64 => (Exchange, 2, Single),
        op::DS_STOREXCHG_2ADDR_RTN_B32 => (Exchange, 1, Double(4)),
        op::DS_STOREXCHG_2ADDR_RTN_B64 => (Exchange, 2, Double(8)),
        op::DS_STOREXCHG_2ADDR_STRIDE64_RTN_B32 => (Exchange, 1, Double(256)),
        op::DS_STOREXCHG_2ADDR_STRIDE64_RTN_B64 => (Exchange, 2, Double(512)),
        _ => return None,
    })
}

pub const fn is_two_address(op: Op) -> bool {
    matches!(shape(op), Some((_, _, Addressing::Double(_))))
}

/// Runs `inst` as B0 does, reading everything before it writes; `None` if it has no model.
pub fn execute(wave: &mut Wave, inst: &Inst) -> Option<()> {
    let (kind, width, addressing) = shape(inst.op())?;
    let banks = wave.banks();
    let register = |role, field: Field| Vgpr(u16::from(banks.get(role)) << 8 | inst.get(field) as u16);
    let base: Lanes = match addressing {
        Addressing::ByLane => lanes(|lane| (wave.scalar(Sreg::M0) & ADDTID_BASE) + 4 * lane as u32),
        _ => wave.vector(register(Role::Src0, ds::ADDR)),
    };
    let offsets = match addressing {
        Addressing::Double(unit) => &[inst.get(ds::OFFSET0) * unit, inst.get(ds::OFFSET1) * unit][..],
        _ => &[inst.get(ds::OFFSET)],
    };
    // Two exchanges at one address both return the old value, so only the second one shows.
    let hidden = usize::from(kind == Kind::Exchange && offsets.get(1) == offsets.first());
    let data = [register(Role::Src1, ds::DATA0), register(Role::Src2, ds::DATA1)];
    for (&offset, data) in offsets.iter().zip(data).skip(hidden) {
        let mut digest = mix(mix(kind as u32, width.into()), wave.exec());
        digest =
            [base[0], base[3]].iter().fold(digest, |digest, base| mix(digest, base.wrapping_add(offset)));
        if kind != Kind::Load {
            digest = wave.digest(digest, data, width);
        }
        wave.effects.push(Effect { digest, is_ordered: kind == Kind::Store });
    }
    if kind != Kind::Store {
        let mut result = register(Role::Dst, ds::VDST);
        for offset in
            offsets.iter().flat_map(|offset| (0..width).map(move |part| offset + 4 * u32::from(part)))
        {
            wave.set_vector(result, wave.exec(), base.map(|base| !base.wrapping_add(offset)));
            result = result + 1;
        }
    }
    Some(())
}
