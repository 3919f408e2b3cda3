// s[4:5] is the output, s6 a selector. v1 sums what the sites load, and v3 spells the path taken.
.macro begin
    s_load_b96 s[4:6], s[0:1], 0
    v_lshl_add_u32 v2, v0, 4, 2
    v_mov_b32 v1, 0
    v_mov_b32 v3, 0
    s_wait_kmcnt 0
.endm

// Eight bytes that must grow, and that load wrong data on A0.
.macro split
    ds_load_2addr_b32 v[4:5], v2 offset0:1 offset1:3
.endm

.macro site
    split
    s_wait_dscnt 0
    v_add3_u32 v1, v1, v4, v5
.endm

// Appends a decimal digit to the path.
.macro step digit
    v_mad_u32_u24 v3, v3, 10, \digit
.endm

.macro visit digit
    site
    step \digit
.endm

.macro finish
    global_store_b32 v0, v3, s[4:5] scale_offset
    global_store_b32 v0, v1, s[4:5] offset:128 scale_offset
    s_endpgm
.endm

.macro function name
    .type \name, @function
    \name:
.endm

.macro return
    s_set_pc_i64 s[30:31]
.endm

.macro address pair, symbol
    s_get_pc_i64 \pair
    s_add_nc_u64 \pair, \pair, \symbol@rel64+4
.endm

// The same with a carry chain, in s[8:9].
.macro chain symbol
    s_get_pc_i64 s[8:9]
    s_add_co_u32 s8, s8, \symbol@rel32@lo+4
    s_add_co_ci_u32 s9, s9, \symbol@rel32@hi+12
.endm

.macro call symbol
    address s[8:9], \symbol
    s_swap_pc_i64 s[30:31], s[8:9]
.endm

// Loads the pointer that the selector chooses from a table into s[8:9].
.macro choose table
    address s[8:9], \table
    s_load_b64 s[8:9], s[8:9], s6 offset:0 scale_offset
    s_wait_kmcnt 0
.endm

// Jumps to the label plus the selector times the stride, which pins the function.
.macro computed label, stride
    address s[8:9], \label
    s_mul_i32 s10, s6, \stride
    s_add_co_u32 s8, s8, s10
    s_add_co_ci_u32 s9, s9, 0
    s_set_pc_i64 s[8:9]
.endm

// Instructions of four bytes, and of eight, that are not padding.
.macro filler bytes
    .fill (\bytes) / 4, 4, 0xbe8c0080 // s_mov_b32 s12, 0
.endm

.macro long_filler bytes
    .rept (\bytes) / 8
    .long 0xbe8c00ff, 0x12345 // s_mov_b32 s12, 0x12345
    .endr
.endm
