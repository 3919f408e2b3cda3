//! `cluster-load`: A0 has no multicast.
//!
//! Trigger: any `cluster_load*`. It becomes the global load with the same operands, which is what
//! B0 runs outside a cluster; only bandwidth differs.

use super::Rule;
use crate::Family;
use crate::isa::{Op, field, op};
use crate::patch::site::{Reason, Site};

const CLUSTER: [Op; 7] = [
    op::CLUSTER_LOAD_B32,
    op::CLUSTER_LOAD_B64,
    op::CLUSTER_LOAD_B128,
    op::CLUSTER_LOAD_ASYNC_TO_LDS_B8,
    op::CLUSTER_LOAD_ASYNC_TO_LDS_B32,
    op::CLUSTER_LOAD_ASYNC_TO_LDS_B64,
    op::CLUSTER_LOAD_ASYNC_TO_LDS_B128,
];
const GLOBAL: [Op; 7] = [
    op::GLOBAL_LOAD_B32,
    op::GLOBAL_LOAD_B64,
    op::GLOBAL_LOAD_B128,
    op::GLOBAL_LOAD_ASYNC_TO_LDS_B8,
    op::GLOBAL_LOAD_ASYNC_TO_LDS_B32,
    op::GLOBAL_LOAD_ASYNC_TO_LDS_B64,
    op::GLOBAL_LOAD_ASYNC_TO_LDS_B128,
];
const SCOPE_SE: u32 = 1;

pub const RULE: Rule = Rule { family: Family::ClusterLoad, ops: &CLUSTER, applies: |_| true, rewrite };

fn rewrite(site: &mut Site) -> Result<(), Reason> {
    let load = site.inst;
    let index = CLUSTER.iter().position(|&op| op == load.op()).expect("the rule lists these");
    // A multicast load never hits the WGP's cache; a global load needs a wider scope for that.
    let scope = load.get(field::global::SCOPE).max(SCOPE_SE);
    site.emit_like_original(load.with_op(GLOBAL[index]).with(field::global::SCOPE, scope));
    Ok(())
}
