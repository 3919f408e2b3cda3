//! Register sets, held against a plain set.

use std::collections::BTreeSet;

use hotswap_tool::isa::{ScalarSet, Sreg, Vgpr, VgprSet};

#[test]
fn a_vgpr_set_acts_like_a_plain_set() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut set, mut model) = (VgprSet::EMPTY, BTreeSet::new());
    for _ in 0..500 {
        let (first, count) = (Vgpr(random.u16(..1100)), random.u8(..) >> random.u8(..8));
        let range: BTreeSet<_> = (first.0..(first.0 + u16::from(count)).min(1024)).map(Vgpr).collect();
        assert_eq!(set.intersects_range(first, count), !model.is_disjoint(&range));
        assert_eq!(set.contains(first), model.contains(&first));
        let (mut other, mut by_set) = (VgprSet::EMPTY, set);
        other.insert(first, count);
        if random.bool() {
            set.insert(first, count);
            by_set |= &other;
            model = &model | &range;
        } else {
            set.remove(first, count);
            by_set -= &other;
            model = &model - &range;
        }
        assert!(set.iter().eq(model.iter().copied()));
        assert_eq!((by_set, set.is_empty()), (set, model.is_empty()));
    }
}

#[test]
fn a_scalar_range_ends_with_the_registers() {
    let members = |first, count| {
        ScalarSet::range(Sreg(first), count).iter().map(|register| register.0).collect::<Vec<_>>()
    };
    assert_eq!(members(62, 3), [62, 63, 64]);
    assert_eq!(members(126, 16), [126, 127]);
    assert!(members(5, 0).is_empty() && members(200, 1).is_empty());
    assert_eq!(ScalarSet::range(Sreg(0), 255), ScalarSet::ALL);
}
