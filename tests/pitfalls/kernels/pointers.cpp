// Function pointers in a table, in GOT slots, as arguments, as results and in comparisons.
typedef unsigned Step(unsigned);
__attribute__((visibility("default"))) NOINLINE unsigned twice(unsigned x) { return site(2 * x); }
static NOINLINE unsigned next(unsigned x) { return site(x + 1); }
static NOINLINE unsigned square(unsigned x) { return site(x * x); }
Step *table[3] = {twice, next, square};
static unsigned marker;
unsigned *markers[2] = {&marker, nullptr};

NOINLINE unsigned apply(Step *step, unsigned x) { return step(step(x)); }
NOINLINE unsigned tail(unsigned x, Step *step) { return step(x); }
NOINLINE Step *pick(unsigned x) { return x % 2 ? next : square; }

KERNEL k(global_uint *out) {
    unsigned lane = __builtin_amdgcn_workitem_id_x();
    Step *volatile kept = next;
    out[32 + lane] = apply(square, lane) + 1;
    unsigned value = tail(table[lane % 3](lane), twice) + pick(lane)(3) + kept(0);
    out[lane] = value + 1000 * (table[lane % 3] == square) + 10000 * (markers[lane % 2] == &marker);
}
