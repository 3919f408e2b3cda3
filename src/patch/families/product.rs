//! An f8f6f4 WMMA in physical registers, for the families that make several out of one.

use smallvec::SmallVec;

use super::matrix::{self, SCALES, TILE};
use super::wmma_scale16::Passes;
use crate::isa::field::vop3p;
use crate::isa::source::VGPR;
use crate::isa::{BankNeeds, Banks, Encoded, Inst, Role, Sreg, Vgpr, asm};
use crate::patch::scratch::Vgprs;
use crate::patch::site::{Reason, Site};

/// D = A x B + C.
#[derive(Clone, Copy)]
pub struct Product {
    /// It gives the scales, the formats, the modifiers and any constant C.
    pub wmma: Inst,
    pub d: Vgpr,
    /// A and B.
    pub factors: [Vgpr; 2],
    /// `None` for a constant.
    pub c: Option<Vgpr>,
}

impl Product {
    /// `wmma` has a prefix.
    #[inline]
    pub fn of(wmma: Inst, banks: Banks) -> Result<Self, Reason> {
        let register = |role, index| Vgpr(u16::from_be_bytes([banks.get(role), index as u8]));
        let source = |role, field| Some(register(role, wmma.get(field).checked_sub(VGPR)?));
        let factors = source(Role::Src0, vop3p::SRC0).zip(source(Role::Src1, vop3p::SRC1));
        Ok(Self {
            wmma,
            d: register(Role::Dst, wmma.get(vop3p::VDST)),
            factors: factors.ok_or("matrices A and B must be in VGPRs")?.into(),
            c: source(Role::Src2, vop3p::SRC2),
        })
    }

    #[inline]
    pub fn encode(&self) -> Encoded {
        let &Self { wmma, d, factors: [a, b], c } = self;
        let code = |register: Vgpr| VGPR + u32::from(register.index());
        let inst = wmma.with_all([
            (vop3p::VDST, d.index().into()),
            (vop3p::SRC0, code(a)),
            (vop3p::SRC1, code(b)),
            (vop3p::SRC2, c.map_or(wmma.get(vop3p::SRC2), code)),
        ]);
        let needs = BankNeeds::default().require(Role::Dst, d.bank());
        let needs = needs.require(Role::Src0, a.bank()).require(Role::Src1, b.bank());
        Encoded { inst, needs: c.map_or(needs, |c| needs.require(Role::Src2, c.bank())) }
    }

    pub fn emit(&self, site: &mut Site) {
        if !site.is_guarded {
            return site.emit(self.encode());
        }
        // A WMMA needs all lanes, even in a sequence that does not apply.
        site.emit(asm::s_mov_b32(Sreg::EXEC_LO, -1));
        site.emit(self.encode());
        site.emit(asm::s_cselect_b32(Sreg::EXEC_LO, -1, 0));
    }

    /// Whether its result overwrites A, B or a scale of `later`.
    #[inline]
    pub fn spoils_factors(&self, later: &Self) -> bool {
        let [a, b] = later.wmma.matrix_formats().map(matrix::matrix_vgprs);
        let scale_vgprs = 1 + u8::from(matrix::has_block_16_scales(&later.wmma));
        let mut scales = SCALES.into_iter().flat_map(|source| matrix::scale_vgpr(&later.wmma, source));
        self.writes(later.factors[0], a)
            || self.writes(later.factors[1], b)
            || scales.any(|scale| self.writes(scale, scale_vgprs))
    }

    /// Whether its result overwrites anything that `later` reads.
    #[inline]
    pub fn spoils(&self, later: &Self) -> bool {
        self.spoils_factors(later) || later.c.is_some_and(|c| self.writes(c, TILE))
    }

    #[inline]
    fn writes(&self, first: Vgpr, count: u8) -> bool {
        first < self.d + TILE.into() && self.d < first + count.into()
    }
}

/// Emits `products` as if all read their operands at once. A result that cannot be written in its
/// turn waits in scratch.
pub fn emit_all(site: &mut Site, products: &[Product]) -> Result<(), Reason> {
    let (mut passes, mut waiting) = (Passes::default(), SmallVec::<[_; 2]>::new());
    for (index, mut product) in products.iter().copied().enumerate() {
        if site.is_guarded || products[index + 1..].iter().any(|later| product.spoils(later)) {
            let scratch = site.scratch_vgprs(Vgprs::all_lanes(TILE))?;
            waiting.push((std::mem::replace(&mut product.d, scratch), scratch));
        }
        if Passes::are_needed(site) {
            passes.emit(site, product)?;
        } else {
            product.emit(site);
        }
    }
    waiting.into_iter().try_for_each(|(result, scratch)| {
        site.in_all_lanes(|site| {
            (0..TILE.into())
                .step_by(2)
                .for_each(|pair| site.emit(asm::v_mov_b64(result + pair, scratch + pair)));
            Ok(())
        })
    })
}
