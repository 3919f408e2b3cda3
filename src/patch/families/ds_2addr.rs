//! `ds-2addr`: on A0 a two-address LDS operation silently uses wrong data unless its address, a
//! run-time value, is aligned to the element.
//!
//! Trigger: any `ds_*_2addr*`. It becomes two single-address operations. Later `s_wait_dscnt`
//! counts stay as they are: one more operation only makes them stricter.

use super::{Rule, ds_drain};
use crate::Family;
use crate::isa::{self, Arg, Op, Role, Vgpr, asm, field, op};
use crate::patch::scratch::Vgprs;
use crate::patch::site::{Reason, Site};

pub const OPS: &[Op] = &[
    op::DS_LOAD_2ADDR_B32,
    op::DS_LOAD_2ADDR_STRIDE64_B32,
    op::DS_LOAD_2ADDR_B64,
    op::DS_LOAD_2ADDR_STRIDE64_B64,
    op::DS_STORE_2ADDR_B32,
    op::DS_STORE_2ADDR_STRIDE64_B32,
    op::DS_STORE_2ADDR_B64,
    op::DS_STORE_2ADDR_STRIDE64_B64,
    op::DS_STOREXCHG_2ADDR_RTN_B32,
    op::DS_STOREXCHG_2ADDR_STRIDE64_RTN_B32,
    op::DS_STOREXCHG_2ADDR_RTN_B64,
    op::DS_STOREXCHG_2ADDR_STRIDE64_RTN_B64,
];

pub const RULE: Rule = Rule { family: Family::Ds2Addr, ops: OPS, applies: |_| true, rewrite };

/// The first offset that a single-address operation cannot encode.
const OFFSET_LIMIT: u32 = 0x10000;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Load,
    Store,
    Exchange,
}

/// The kind, the single-address operation, its width in VGPRs, and the elements per offset unit.
fn form(op: Op) -> (Kind, Op, u16, u32) {
    match op {
        op::DS_LOAD_2ADDR_B32 => (Kind::Load, op::DS_LOAD_B32, 1, 1),
        op::DS_LOAD_2ADDR_STRIDE64_B32 => (Kind::Load, op::DS_LOAD_B32, 1, 64),
        op::DS_LOAD_2ADDR_B64 => (Kind::Load, op::DS_LOAD_B64, 2, 1),
        op::DS_LOAD_2ADDR_STRIDE64_B64 => (Kind::Load, op::DS_LOAD_B64, 2, 64),
        op::DS_STORE_2ADDR_B32 => (Kind::Store, op::DS_STORE_B32, 1, 1),
        op::DS_STORE_2ADDR_STRIDE64_B32 => (Kind::Store, op::DS_STORE_B32, 1, 64),
        op::DS_STORE_2ADDR_B64 => (Kind::Store, op::DS_STORE_B64, 2, 1),
        op::DS_STORE_2ADDR_STRIDE64_B64 => (Kind::Store, op::DS_STORE_B64, 2, 64),
        op::DS_STOREXCHG_2ADDR_RTN_B32 => (Kind::Exchange, op::DS_STOREXCHG_RTN_B32, 1, 1),
        op::DS_STOREXCHG_2ADDR_STRIDE64_RTN_B32 => (Kind::Exchange, op::DS_STOREXCHG_RTN_B32, 1, 64),
        op::DS_STOREXCHG_2ADDR_RTN_B64 => (Kind::Exchange, op::DS_STOREXCHG_RTN_B64, 2, 1),
        _ => (Kind::Exchange, op::DS_STOREXCHG_RTN_B64, 2, 64),
    }
}

/// One single-address operation. Its kind says whether `result` and `data` mean anything.
#[derive(Clone, Copy)]
struct Half {
    result: Vgpr,
    data: Vgpr,
    address: Vgpr,
    offset: u32,
}

fn overlap(a: Vgpr, a_count: u16, b: Vgpr, b_count: u16) -> bool {
    a.0 < b.0 + b_count && b.0 < a.0 + a_count
}

fn rewrite(site: &mut Site) -> Result<(), Reason> {
    let (inst, banks) = (site.inst, site.banks());
    let (kind, single, width, stride) = form(inst.op());
    let register = |role, field| Vgpr(u16::from(banks.get(role)) * 256 + inst.get(field) as u16);
    let half = |index: u16, data, offset| Half {
        result: register(Role::Dst, field::ds::VDST) + index * width,
        data,
        address: register(Role::Src0, field::ds::ADDR),
        offset: inst.get(offset) * stride * 4 * u32::from(width),
    };
    let mut first = half(0, register(Role::Src1, field::ds::DATA0), field::ds::OFFSET0);
    let mut last = half(1, register(Role::Src2, field::ds::DATA1), field::ds::OFFSET1);
    if kind != Kind::Store && last.result.0 + width > 1024 {
        return Err("its result runs past the last VGPR");
    }
    let same_place = first.offset == last.offset;
    if kind != Kind::Load && same_place && inst.get(field::ds::DATA0) != inst.get(field::ds::DATA1) {
        site.warn("a two-address LDS write names one address twice; the second value is taken to win");
    }
    let operation = |half: Half| {
        let (result, address, data) = (Arg::from(half.result), Arg::from(half.address), Arg::from(half.data));
        let encoded = match kind {
            Kind::Load => isa::encode(single, &[result, address]),
            Kind::Store => isa::encode(single, &[address, data]),
            Kind::Exchange => isa::encode(single, &[result, address, data]),
        };
        encoded.with(field::ds::OFFSET, half.offset)
    };

    match kind {
        Kind::Load => {
            // Ignoring the banks here makes one order right for all of them.
            if u16::from(first.address.index().wrapping_sub(first.result.index())) < width {
                (first, last) = (last, first);
            }
            // A result register can hold the raised address until its own load overwrites it.
            if first.offset >= OFFSET_LIMIT {
                site.wait_for_destination();
                let home = if last.offset >= OFFSET_LIMIT { last.result } else { first.result };
                raise_address(site, home, &mut [&mut first, &mut last]);
            }
            site.emit(operation(first));
            if last.offset >= OFFSET_LIMIT {
                site.wait_for_destination();
                raise_address(site, last.result, &mut [&mut last]);
            }
            site.emit(operation(last));
        }
        Kind::Store | Kind::Exchange => {
            if first.offset.max(last.offset) >= OFFSET_LIMIT {
                let home = site.scratch_vgprs(Vgprs::active(1))?;
                raise_address(site, home, &mut [&mut first, &mut last]);
            }
            if kind == Kind::Exchange && same_place {
                // Both results are the old value; a second exchange would return the first one's data.
                site.emit(operation(last));
                site.wait_for_destination();
                (0..width)
                    .for_each(|index| site.emit(asm::v_mov_b32(first.result + index, last.result + index)));
                return Ok(());
            }
            if kind == Kind::Exchange {
                order_exchanges(site, &mut first, &mut last, width)?;
            }
            site.emit(operation(first));
            site.emit(operation(last));
        }
    }
    ds_drain::after_split(site);
    Ok(())
}

/// Lets the halves whose offsets are too large count from a higher address, computed into `home`.
fn raise_address(site: &mut Site, home: Vgpr, halves: &mut [&mut Half]) {
    site.emit(asm::v_add_nc_u32(home, OFFSET_LIMIT, halves[0].address));
    for half in halves.iter_mut().filter(|half| half.offset >= OFFSET_LIMIT) {
        (half.address, half.offset) = (home, half.offset - OFFSET_LIMIT);
    }
}

/// Keeps the first exchange's result from destroying what the last one reads.
fn order_exchanges(site: &mut Site, first: &mut Half, last: &mut Half, width: u16) -> Result<(), Reason> {
    let clobbers = |a: &Half, b: &Half| {
        (overlap(a.result, width, b.address, 1), overlap(a.result, width, b.data, width))
    };
    if clobbers(first, last) != (false, false) {
        std::mem::swap(first, last);
    }
    let (address, data) = clobbers(first, last);
    for (source, count) in
        [address.then_some((&mut last.address, 1)), data.then_some((&mut last.data, width))]
            .into_iter()
            .flatten()
    {
        let copy = site.scratch_vgprs(Vgprs::active(count as u8))?;
        (0..count).for_each(|index| site.emit(asm::v_mov_b32(copy + index, *source + index)));
        *source = copy;
    }
    Ok(())
}
