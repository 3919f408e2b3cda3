//! `wmma-k128-f16`: A0 has no 8-bit WMMA with K = 128 and an f16 result.
//!
//! Trigger: `v_wmma_f16_16x16x128_{fp8,bf8}_*`. C is widened, the product is made in f32, and the
//! result is rounded once. Two f16 WMMAs with K = 64 would round, and could overflow, half way.

use super::matrix::{self, TILE};
use super::product::Product;
use super::{Rule, wmma_k128_f32};
use crate::Family;
use crate::isa::field::{vop3, vop3p};
use crate::isa::{Arg, Slot, Vgpr, asm, encode_vop3, op};
use crate::patch::scratch::Vgprs;
use crate::patch::site::{Reason, Site};

const F16_INFINITY: u64 = 0x7c00;
/// In the operand of `s_denorm_mode`: f16 subnormals are kept in sources and results.
const KEEP_F16: u8 = 0b1100;
/// The f16 magnitudes whose inline constants are the same numbers in f32: 0, 0.5, 1, 2 and 4.
const EXACT_IN_BOTH: [u64; 5] = [0, 0x3800, 0x3c00, 0x4000, 0x4400];
const F16_SIGN: u64 = 1 << 15;

pub const RULE: Rule =
    Rule { family: Family::WmmaK128F16, ops: matrix::K128.split_at(4).1, applies: |_| true, rewrite };

fn rewrite(site: &mut Site) -> Result<(), Reason> {
    let narrow = Product::of(wmma_k128_f32::replacement(&site.inst)?, site.banks_of_tuples()?)?;
    let wide = site.scratch_vgprs(Vgprs::all_lanes(TILE))?;
    let overflow = site.fp16_overflow()?;
    // A WMMA heeds neither the denormal mode nor EXEC.
    keeping_subnormals(site, |site| {
        site.in_all_lanes(|site| {
            let c = widen_c(site, wide);
            Product { d: wide, c, ..narrow }.emit(site);
            for pair in 0..u16::from(TILE / 2) {
                site.emit(asm::v_cvt_pk_f16_f32(narrow.d + pair, wide + 2 * pair, wide + (2 * pair + 1)));
            }
            overflow.into_iter().for_each(|overflow| saturate(site, narrow.d, overflow, wide));
            Ok(())
        })
    })
}

/// Returns where the f32 C is, unless the constant can stay.
fn widen_c(site: &mut Site, wide: Vgpr) -> Option<Vgpr> {
    let c = site.arg(Slot::Src2);
    if matches!(c, Arg::Const(bits) if EXACT_IN_BOTH.contains(&(bits & !F16_SIGN))) {
        return None;
    }
    for element in 0..u16::from(TILE) {
        site.emit(match c {
            Arg::Vgpr(c) if element % 2 == 1 => {
                let operands = [wide + element, c + element / 2].map(Arg::Vgpr);
                encode_vop3(op::V_CVT_F32_F16, &operands).with(vop3::OPSEL, 1)
            }
            Arg::Vgpr(c) => asm::v_cvt_f32_f16(wide + element, c + element / 2),
            constant => asm::v_cvt_f32_f16(wide + element, constant),
        });
    }
    Some(wide)
}

/// With FP16_OVFL set, a WMMA turns infinities into the largest number too, which a conversion does not.
fn saturate(site: &mut Site, result: Vgpr, overflow: Arg, spare: Vgpr) {
    let limit = match overflow {
        Arg::Const(bit) => Arg::Const(F16_INFINITY - bit),
        bit => {
            site.emit(asm::v_sub_nc_u32(spare, F16_INFINITY, bit));
            spare.into()
        }
    };
    // The limit's low half serves both halves.
    let (first_source, second_source) = (0b01, 0b10);
    for pair in (0..u16::from(TILE / 2)).map(|index| result + index) {
        site.emit(asm::v_pk_minimum_f16(pair, pair, limit).with(vop3p::OPSEL_HI, first_source));
        let from_below = asm::v_pk_maximum_f16(pair, pair, limit).with(vop3p::OPSEL_HI, first_source);
        site.emit(from_below.with(vop3p::NEG, second_source).with(vop3p::NEG_HI, second_source));
    }
}

fn keeping_subnormals(
    site: &mut Site,
    body: impl FnOnce(&mut Site) -> Result<(), Reason>,
) -> Result<(), Reason> {
    let set = |site: &mut Site, mode: u8| site.emit(asm::s_denorm_mode(u16::from(mode)));
    match site.modes().denormals() {
        Some(mode) if mode & KEEP_F16 == KEEP_F16 => body(site)?,
        Some(mode) => {
            set(site, mode | KEEP_F16);
            body(site)?;
            set(site, mode);
        }
        None => {
            let saved = site.scratch_sgprs(1)?;
            site.save_mode(saved);
            set(site, KEEP_F16);
            body(site)?;
            site.restore_mode(saved);
        }
    }
    Ok(())
}
