//! `wmma-m32-f4`: A0 has no WMMA of 32 rows.
//!
//! Trigger: `v_wmma*_f32_32x16x128_f4`. Rows are independent and lane m holds row m's scales, so it
//! becomes two FP4 WMMAs of 16 rows, each with its half of the lanes as A's scales.

use super::matrix::{self, FP4, TILE};
use super::product::{self, Product};
use super::wmma_scale16::Passes;
use super::{Rule, vop3px_wrap, vop3px2_src2};
use crate::Family;
use crate::isa::field::scale;
use crate::isa::{Banks, Inst, op};
use crate::patch::site::{Reason, Site};

pub const RULE: Rule =
    Rule { family: Family::WmmaM32F4, ops: &[op::V_WMMA_F32_32X16X128_F4], applies: |_| true, rewrite };

fn rewrite(site: &mut Site) -> Result<(), Reason> {
    matrix::check_clamp(&site.inst)?;
    let scaled =
        if site.inst.is_prefixed() { vop3px2_src2::checked(site)? } else { vop3px_wrap::wrap(site.inst) };
    let wmma = matrix::as_f8f6f4(&scaled, [FP4, FP4]);

    // In nearly all real code no tuple overlaps another or crosses into the next bank.
    if let Some(banks) = site.modes().banks.known().filter(|_| !Passes::are_needed(site)) {
        let [lower, upper] = halves(wmma, banks)?;
        let second = upper.encode();
        if second.needs.apply(banks) == banks && !lower.spoils(&upper) {
            site.emit_like_original(lower.wmma);
            site.emit_like_original(second.inst);
            return Ok(());
        }
    }
    let [lower, upper] = halves(wmma, site.banks_of_tuples()?)?;
    product::emit_all(site, &if lower.spoils(&upper) { [upper, lower] } else { [lower, upper] })
}

#[inline]
fn halves(wmma: Inst, banks: Banks) -> Result<[Product; 2], Reason> {
    let of_lanes = |half| wmma.with(scale::A_ROW.in_prefix(), half);
    let lower @ Product { d, factors: [a, b], c, .. } = Product::of(of_lanes(0), banks)?;
    let step = TILE.into();
    Ok([lower, Product { wmma: of_lanes(1), d: d + step, factors: [a + step, b], c: c.map(|c| c + step) }])
}
