typedef __attribute__((address_space(1))) unsigned global_uint;
typedef __attribute__((address_space(3))) unsigned local_uint;

#define KERNEL extern "C" __attribute__((amdgpu_kernel, visibility("protected"))) void
#define NOINLINE __attribute__((noinline))

// Returns its argument, by way of an instruction that must grow and that A0 gets wrong.
static inline __attribute__((always_inline)) unsigned site(unsigned value) {
    unsigned address = __builtin_amdgcn_workitem_id_x() * 16 + 2;
    unsigned long long pair;
    asm volatile("ds_store_b32 %1, %2\n ds_load_2addr_b32 %0, %1 offset1:1\n s_wait_dscnt 0"
                 : "=&v"(pair) : "v"(address), "v"(value));
    return unsigned(pair);
}
