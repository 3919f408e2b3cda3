//! `wmma-scale16`: some sources say that A0 has only one scale per 32 elements of K, where B0 also has
//! one per 16. Later ones say that it has both, so the family is off by default.
//!
//! Trigger: `v_wmma_scale16_*`. It becomes two passes with block-32 scales, over the even and the odd
//! blocks of 16, each with the other blocks of one matrix zeroed. The sum is rounded between the
//! passes, so the result is not bit-exact.

use super::matrix::{self, BF8, SCALES, TILE};
use super::product::{self, Product};
use super::{Rule, vop3px2_src2};
use crate::Family;
use crate::isa::field::wmma;
use crate::isa::source::VGPR;
use crate::isa::{Arg, Inst, Vgpr, asm, op};
use crate::patch::scratch::Vgprs;
use crate::patch::site::{Reason, Site};

/// The selectors that gather the even and the odd bytes of a register pair.
const GATHER: [u32; 2] = [u32::from_le_bytes([0, 2, 4, 6]), u32::from_le_bytes([1, 3, 5, 7])];

/// `wmma-m32-f4` brings the halves of the 32-row form here.
pub const RULE: Rule = Rule {
    family: Family::WmmaScale16,
    ops: &[op::V_WMMA_F32_16X16X128_F8F6F4],
    applies: |site| matrix::has_block_16_scales(&site.inst),
    rewrite: |site| {
        let product = Product::of(vop3px2_src2::checked(site)?, site.banks_of_tuples()?)?;
        product::emit_all(site, &[product])
    },
};

/// The scratch of one site's passes.
#[derive(Default)]
pub struct Passes {
    masked: [Option<Vgpr>; 2],
    gathered: [Option<Vgpr>; 2],
    partial_sum: Option<Vgpr>,
}

impl Passes {
    #[inline]
    pub fn are_needed(site: &Site) -> bool {
        site.is_enabled(Family::WmmaScale16) && matrix::has_block_16_scales(&site.inst)
    }

    pub fn emit(&mut self, site: &mut Site, whole: Product) -> Result<(), Reason> {
        site.credit(Family::WmmaScale16);
        let prefix = whole.wmma.scale_prefix().expect("a product has a prefix");
        let wmma = Inst::prefixed(prefix.with_op(op::V_WMMA_LD_SCALE_PAIRED_B32), whole.wmma.body());
        let scales = SCALES.map(|source| matrix::scale_vgpr(&wmma, source));
        if scales == [None, None] {
            // A scalar gives all blocks the same scale, whatever their size.
            Product { wmma, ..whole }.emit(site);
            return Ok(());
        }
        let formats = wmma.matrix_formats();
        self.allocate(site, &whole, scales)?;

        let partial_sum = self.partial_sum.unwrap_or(whole.d);
        let even = Product { wmma, d: partial_sum, ..whole };
        let plain_c = wmma.with_all([(wmma::NEG_C, 0), (wmma::ABS_C, 0)]);
        let odd = Product { wmma: plain_c, c: Some(partial_sum), ..whole };
        site.in_all_lanes(|site| {
            for (parity, mut pass) in [even, odd].into_iter().enumerate() {
                for side in 0..2 {
                    if let Some((pair, gathered)) = scales[side].zip(self.gathered[side]) {
                        site.emit(asm::v_perm_b32(gathered, pair + 1, pair, GATHER[parity]));
                        pass.wmma = pass.wmma.with(SCALES[side], VGPR + u32::from(gathered.0));
                    }
                    if let Some(masked) = self.masked[side] {
                        keep_blocks(site, parity, masked, whole.factors[side], formats[side]);
                        pass.factors[side] = masked;
                    }
                }
                pass.emit(site);
            }
            Ok(())
        })
    }

    fn allocate(
        &mut self,
        site: &mut Site,
        whole: &Product,
        scales: [Option<Vgpr>; 2],
    ) -> Result<(), Reason> {
        let mut take = |place: &mut Option<Vgpr>, is_needed: bool, need| {
            if is_needed && place.is_none() {
                *place = Some(site.scratch_vgprs(need)?);
            }
            Ok(())
        };
        // A zero must not meet an infinity, which only BF8 has. Otherwise the narrower matrix will do.
        let formats @ [a, b] = whole.wmma.matrix_formats();
        let is_masked = if formats.contains(&BF8) { [a == BF8, b == BF8] } else { [a >= b, a < b] };
        for side in 0..2 {
            let scale = Vgprs { first_bank: true, ..Vgprs::all_lanes(1) };
            take(
                &mut self.masked[side],
                is_masked[side],
                Vgprs::all_lanes(matrix::matrix_vgprs(formats[side])),
            )?;
            take(&mut self.gathered[side], scales[side].is_some(), scale)?;
        }
        take(&mut self.partial_sum, whole.spoils_factors(whole), Vgprs::all_lanes(TILE))
    }
}

/// Makes `masked` the blocks of `matrix` that have this parity, and zero elsewhere. The even come first.
fn keep_blocks(site: &mut Site, parity: usize, masked: Vgpr, matrix: Vgpr, format: u32) {
    let count = u16::from(matrix::matrix_vgprs(format));
    if format > BF8 {
        // Each lane holds four blocks, even and odd by turns.
        for index in 0..count {
            let is_kept = usize::from(index / (count / 4)) % 2 == parity;
            site.emit(asm::v_mov_b32(
                masked + index,
                if is_kept { (matrix + index).into() } else { Arg::Const(0) },
            ));
        }
    } else if parity == 0 {
        // Lanes 0 to 15 hold the even blocks. There this count is all ones, and in the others zero.
        let lanes = masked + (count - 1);
        site.emit(asm::v_mbcnt_lo_u32_b32(lanes, 1 << 15, -1));
        (0..count).for_each(|index| site.emit(asm::v_and_b32(masked + index, matrix + index, lanes)));
    } else {
        (0..count)
            .for_each(|index| site.emit(asm::v_xor_b32(masked + index, matrix + index, masked + index)));
    }
}
