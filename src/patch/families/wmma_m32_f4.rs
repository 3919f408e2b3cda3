//! `wmma-m32-f4`: A0 has no WMMA of 32 rows.
//!
//! Trigger: `v_wmma*_f32_32x16x128_f4`. Rows are independent and lane m holds row m's scales, so it
//! becomes two FP4 WMMAs of 16 rows, each with its half of the lanes as A's scales.

use super::matrix::{self, FP4, TILE, Tuples};
use super::{Rule, vop3px_wrap, vop3px2_src2};
use crate::Family;
use crate::isa::field::scale;
use crate::isa::{Banks, Inst, asm, op};
use crate::patch::scratch::Vgprs;
use crate::patch::site::{Reason, Site};

pub const RULE: Rule =
    Rule { family: Family::WmmaM32F4, ops: &[op::V_WMMA_F32_32X16X128_F4], applies: |_| true, rewrite };

/// Sixteen of the rows.
#[derive(Clone, Copy)]
struct Half {
    wmma: Inst,
    tuples: Tuples,
}

impl Half {
    #[inline]
    fn both(wmma: Inst, banks: Banks) -> Result<[Self; 2], Reason> {
        let (lower, step) = (Tuples::of(&wmma, banks)?, u16::from(TILE));
        let upper = Tuples { d: lower.d + step, a: lower.a + step, c: lower.c.map(|c| c + step), ..lower };
        let half = |row, tuples| Self { wmma: wmma.with(scale::A_ROW.in_prefix(), row), tuples };
        Ok([half(0, lower), half(1, upper)])
    }

    /// Whether its result overwrites something that `later` reads.
    #[inline]
    fn spoils(&self, later: &Self) -> bool {
        later.tuples.factors_meet(&later.wmma, self.tuples.d)
            || later.tuples.c.is_some_and(|c| matrix::meets_tile(c, TILE, self.tuples.d))
    }
}

fn rewrite(site: &mut Site) -> Result<(), Reason> {
    matrix::check_clamp(&site.inst)?;
    let scaled =
        if site.inst.is_prefixed() { vop3px2_src2::checked(site)? } else { vop3px_wrap::wrap(site.inst) };
    let wmma = matrix::as_f8f6f4(&scaled, [FP4, FP4]);

    // Nearly every site needs no more than this.
    if let Some(banks) = site.modes().banks.known() {
        let [lower, upper] = Half::both(wmma, banks)?;
        let second = upper.tuples.place(&upper.wmma);
        if second.needs.apply(banks) == banks && !lower.spoils(&upper) {
            site.emit_like_original(lower.wmma);
            site.emit_like_original(second.inst);
            return Ok(());
        }
    }
    split(site, wmma)
}

/// Handles tuples that overlap or cross into the next bank.
fn split(site: &mut Site, wmma: Inst) -> Result<(), Reason> {
    let [mut first, mut second] = Half::both(wmma, site.banks())?;
    if first.spoils(&second) {
        (first, second) = (second, first);
    }
    let result = first.tuples.d;
    if first.spoils(&second) {
        first.tuples.d = site.scratch_vgprs(Vgprs::all_lanes(TILE))?;
    }
    for half in [first, second] {
        site.emit(half.tuples.place(&half.wmma));
    }
    if first.tuples.d == result {
        return Ok(());
    }
    site.in_all_lanes(|site| {
        for pair in (0..TILE.into()).step_by(2) {
            site.emit(asm::v_mov_b64(result + pair, first.tuples.d + pair));
        }
        Ok(())
    })
}
