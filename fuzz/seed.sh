#!/bin/bash
# Fills fuzz/corpus with small inputs made from the tests' sources.
set -euo pipefail
cd "$(dirname "$0")"
sources=$PWD/../tests/pitfalls/kernels
mkdir -p corpus/{object,code,metadata,container,instruction}
cd corpus
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

for name in pointers recursion virtual; do
    for debug in -g0 -gline-tables-only -g; do
        clang-22 --target=amdgcn-amd-amdhsa -mcpu=gfx1250 -nogpulib -fPIC -O2 -fno-rtti -fno-exceptions $debug \
            -include "$sources/common.h" -c "$sources/$name.cpp" -o "$work/object.o"
        ld.lld-22 -shared "$work/object.o" -o "object/$name$debug"
    done
    llvm-objcopy-22 --dump-section .text="$work/text" --dump-section .note="$work/note" "object/$name-g0" /dev/null
    split -b 512 "$work/text" "code/$name"
    split -b 64 "$work/text" "instruction/$name"
    tail -c +21 "$work/note" > "metadata/$name"
done

bundle() {
    clang-offload-bundler-22 --type=o --targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx1250 \
        --input=/dev/null --input=object/recursion-g0 --output="container/$1" "${@:2}"
}
bundle plain
bundle compressed --compress
echo 'struct dim3 { unsigned x, y, z; };
      extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
      __attribute__((global)) void kernel() {}' > "$work/host.hip"
clang-22 -c -fPIC -nogpuinc -nogpulib --offload-host-only -fno-exceptions "$work/host.hip" -o "$work/host.o" \
    -Xclang -fcuda-include-gpubinary -Xclang container/compressed
ld.lld-22 -shared "$work/host.o" -o container/library
python3 ../../tests/cli/pack.py container/wheel demo/bundle=container/compressed
python3 - <<'END'
import struct
def text(s): return bytes([0xa0 + len(s)]) + s.encode()
def number(n): return b"\xce" + struct.pack(">I", n)
def table(**pairs): return bytes([0x80 + len(pairs)]) + b"".join(text(k) + v for k, v in pairs.items())
code = open("object/recursion-g0", "rb").read()
entry = table(type=text("hsaco"), ordinal=number(0), original_size=number(len(code)))
index = table(format_version=number(1), toc=table(library=table(gfx1250=entry)),
              blobs=b"\x91" + table(offset=number(64), size=number(len(code))))
open("container/kpack", "wb").write(struct.pack("<4sIQ48x", b"KPAK", 1, 64 + len(code)) + code + index)
END
