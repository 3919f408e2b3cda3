// Direct and mutual recursion, and a function that does not return.
[[noreturn]] NOINLINE void fail() { site(0); __builtin_trap(); }
NOINLINE unsigned fibonacci(unsigned n) { return n < 2 ? site(n) : fibonacci(n - 1) + fibonacci(n - 2); }
NOINLINE unsigned odd(unsigned n);
NOINLINE unsigned even(unsigned n) { return n == 0 ? 1 : site(odd(n - 1)); }
NOINLINE unsigned odd(unsigned n) { if (n > 100) fail(); return n == 0 ? 0 : site(even(n - 1)); }

KERNEL k(global_uint *out) {
    unsigned lane = __builtin_amdgcn_workitem_id_x();
    out[lane] = 2 * fibonacci(lane % 6) + even(lane % 5);
}
