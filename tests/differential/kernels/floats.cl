// Float arithmetic, halves, and a sum across lanes.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

kernel void k(global float *out, global const uint *in) {
    uint lane = __builtin_amdgcn_workitem_id_x();
    float x = (float)(int)in[lane] * 0x1p-24f, sum = 0.25f;
    for (int term = 0; term < 5; term++)
        sum = __builtin_fmaf(sum, 0.001f * x, __builtin_floorf(x));
    sum = sum < -3.0f ? __builtin_fabsf(sum) : sum;
    float neighbour = as_float(__builtin_amdgcn_mov_dpp(as_int(sum), 0x121, 0xF, 0xF, 0));
    out[lane] = neighbour + (float)(half)(in[lane] % 2048);
}
