// out = a * b + c for 16x128 and 128x16 FP8 matrices, which `in` holds row by row and column by column.
kernel void k(global float *out, global const uint *in) {
    uint lane = __builtin_amdgcn_workitem_id_x();
    int16 a, b;
    for (uint word = 0; word < 16; word++) {
        uint at = lane % 16 * 32 + word / 2 * 4 + lane / 16 * 2 + word % 2;
        a[word] = in[at];
        b[word] = in[512 + at];
    }
    float8 c = (float8)(0, 1, 2, 3, 4, 5, 6, 7) + (float)lane;
    float8 d = __builtin_amdgcn_wmma_f32_16x16x128_fp8_fp8(a, b, 0, c, false, false);
    for (uint row = 0; row < 8; row++)
        out[(lane / 16 * 8 + row) * 16 + lane % 16] = d[row];
}
