//! The encodings that hold distances.

use crate::address::Addr;
use crate::isa::{Inst, Sreg, asm, field, op};

/// The size of [`add_distance`].
pub const CORRECTION_SIZE: u32 = 8;
/// The size of [`forwarder`].
pub const FORWARDER_SIZE: i64 = 20;
/// How far a branch reaches back from the instruction after it. Forwards it is one word less.
pub const BRANCH_REACH: i64 = 1 << 17;

/// Whether a branch reaches what lies `distance` bytes from its own address.
pub fn reaches(distance: i64) -> bool {
    (-BRANCH_REACH..BRANCH_REACH).contains(&(distance - 4))
}

/// `branch` at `from`, leading to `to`; `None` if that is out of reach.
#[inline]
pub fn aimed(branch: u32, from: Addr, to: Addr) -> Option<u32> {
    reaches(to - from).then(|| field::sop::SIMM16.insert(branch, ((to - from - 4) / 4) as u32))
}

pub fn branch(from: Addr, to: Addr) -> Option<u32> {
    aimed(asm::s_branch(0).inst.words()[0], from, to)
}

/// Adds `distance` to `pair` with a 32-bit literal, leaving SCC alone. The size must not depend on
/// the distance, and the literal stays positive so that it does not matter how it is extended.
pub fn add_distance(pair: Sreg, distance: i64) -> Option<[u32; 2]> {
    let magnitude = i32::try_from(distance.unsigned_abs()).ok()?;
    let add = asm::s_add_nc_u64(pair, pair, i32::MAX).inst;
    let inst = if distance < 0 { add.with_op(op::S_SUB_NC_U64) } else { add };
    Some([inst.words()[0], magnitude as u32])
}

/// `add`, an `s_add_nc_u64` or `s_sub_nc_u64` with a 64-bit literal, made to add `distance`.
pub fn add_long_distance(add: Inst, distance: i64) -> Inst {
    add.with_op(op::S_ADD_NC_U64).with_literal(distance as u64)
}

/// Code for `from` that jumps to `to`, through `pair` if it is far.
pub fn forwarder(from: Addr, to: Addr, pair: Sreg) -> Option<Vec<u32>> {
    if let Some(branch) = branch(from, to) {
        return Some(vec![branch]);
    }
    let word = |encoded: crate::isa::Encoded| encoded.inst.words()[0];
    let [add, literal] = add_distance(pair, to - from.offset(8))?;
    // The pair is dead, but a caller's load into it may be in flight.
    Some(vec![
        word(asm::s_wait_kmcnt(0)),
        word(asm::s_get_pc_i64(pair)),
        add,
        literal,
        word(asm::s_set_pc_i64(pair)),
    ])
}

/// The distance that a scalar prefetch encodes.
pub fn prefetch_distance(prefetch: Inst) -> i64 {
    prefetch.get_signed(field::smem::IOFFSET).into()
}

/// `prefetch` with another distance; `None` if the field cannot hold it.
pub fn with_prefetch_distance(prefetch: Inst, distance: i64) -> Option<Inst> {
    Some(prefetch.with(field::smem::IOFFSET, distance as u32))
        .filter(|&aimed| prefetch_distance(aimed) == distance)
}
