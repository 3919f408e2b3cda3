//! The families of LDS, cluster and tensor operations.

use crate::harness::case;

#[test]
fn a_load_is_split_and_drained() {
    case("ds_load_2addr_b32 v[0:1], v2 offset0:1 offset1:3")
        .becomes("ds_load_b32 v0, v2 offset:4 \n ds_load_b32 v1, v2 offset:12 \n s_wait_dscnt 0");
}
