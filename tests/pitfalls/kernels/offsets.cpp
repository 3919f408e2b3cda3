// A large .bss, and table[i - N], whose N the compiler folds into an address that lies in the code.
static unsigned table[64];
unsigned large[1 << 20];

NOINLINE void put(unsigned *place, unsigned value) { *place = site(value); }
NOINLINE unsigned padded(unsigned x) {
    asm volatile(".rept 4000\n s_mov_b32 vcc_lo, 0\n .endr" ::: "vcc");
    return site(x);
}
NOINLINE unsigned get(long index) { return site(table[index - 3500]); }
NOINLINE unsigned *place(long index) { return &table[index - 3500]; }

KERNEL k(global_uint *out) {
    unsigned lane = __builtin_amdgcn_workitem_id_x();
    put(place(lane + 3500), 3 * lane);
    large[lane << 15] = padded(lane);
    out[lane] = get(3531 - lane) + large[(31 - lane) << 15];
}
