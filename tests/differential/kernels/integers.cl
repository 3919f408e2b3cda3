// Divergent loops, division and 64-bit arithmetic, then pairs of words at odd LDS addresses.
typedef uint __attribute__((aligned(1))) unaligned_uint;

kernel void k(global uint *out, global const uint *in) {
    local uchar bytes[32 * 16 + 4];
    uint lane = __builtin_amdgcn_workitem_id_x();
    uint steps = 0;
    for (uint n = in[lane] % 1000 + 1; n != 1; steps++)
        n = n & 1 ? 3 * n + 1 : n / 2;
    ulong wide = (ulong)in[lane] * in[31 - lane] + steps;

    local unaligned_uint *own = (local unaligned_uint *)(bytes + 16 * lane + lane % 4);
    own[0] = in[lane] / (steps + 1);
    own[2] = wide >> 29;
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "workgroup");
    __builtin_amdgcn_s_barrier();
    uint other = (lane + 5) % 32;
    local unaligned_uint *theirs = (local unaligned_uint *)(bytes + 16 * other + other % 4);
    out[lane] = (theirs[0] ^ theirs[2]) + steps;
}
