// A switch, and a loop and a condition that span more than a short branch reaches.

kernel void k(global uint *out, uint rounds) {
    local uint shared[96];
    uint lane = __builtin_amdgcn_workitem_id_x(), value = lane;
    for (uint round = 0; round < rounds; round++) {
        switch ((lane + round) % 6) {
        case 0: value += 7; break;
        case 1: value *= 3;
        case 2: value ^= 5; break;
        case 4: value <<= 1; break;
        default: value -= 1;
        }
        uint2 pair;
        shared[lane] = value;
        __asm__ volatile("s_wait_dscnt 0\n ds_load_2addr_b32 %0, %1 offset1:1\n s_wait_dscnt 0"
                         : "=&v"(pair) : "v"(&shared[lane]) : "memory");
        value = pair.x;
        // The compiler sizes inline assembly by its lines, and by what `.space` says.
        if (round == 1)
            __asm__ volatile(".fill 35000, 4, 0x7e000000\n .if 0\n .space 140000\n .endif");
    }
    out[lane] = value;
}
