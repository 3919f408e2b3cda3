// A function table, recursion, globals, and a private array reached through flat pointers.
typedef __attribute__((address_space(1))) unsigned global_uint;

static const unsigned primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};
__attribute__((visibility("protected"))) unsigned bias = 1000;

__attribute__((noinline)) static unsigned total(const unsigned *values, unsigned count) {
    return count == 0 ? bias : values[count - 1] + 3 * total(values, count - 1);
}

static unsigned of_all(const unsigned *values) { return total(values, 8); }
static unsigned of_some(const unsigned *values) { return total(values + 1, values[0] % 8); }
unsigned (*choices[2])(const unsigned *) = {of_all, of_some};

__attribute__((amdgpu_kernel)) void k(global_uint *out, const global_uint *in) {
    unsigned lane = __builtin_amdgcn_workitem_id_x();
    unsigned values[8];
    for (unsigned index = 0; index < 8; index++)
        values[(index + lane) % 8] = in[lane] / primes[index];
    out[lane] = choices[in[lane] >> 7 & 1](values);
}
