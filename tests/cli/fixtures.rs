//! Code objects, and containers built around them by LLVM's tools.

use std::sync::LazyLock;

use hotswap_support::Kernel;
use hotswap_tool::Options;
use hotswap_tool::container::{self, Entry, Error, Piece, Workers};

use crate::scratch::Scratch;

pub const GFX1250: &str = "hipv4-amdgcn-amd-amdhsa--gfx1250";
pub const GFX942: &str = "hipv4-amdgcn-amd-amdhsa--gfx942:xnack-";
pub const HOST: &str = "host-x86_64-unknown-linux-gnu-";

/// An object with one site each of `clause` and `ds-2addr`.
pub static B0: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let body = "s_clause 1
        global_load_b32 v1, v0, s[0:1]
        global_load_b32 v2, v0, s[0:1] offset:4
        s_wait_loadcnt 0
        ds_store_2addr_b32 v0, v1, v2 offset1:1
        s_endpgm";
    Kernel { name: "_Z5scalePfi".into(), lds_bytes: 1024, ..Kernel::new(body) }.assemble()
});

/// What the library makes of [`B0`].
pub static A0: LazyLock<Vec<u8>> =
    LazyLock::new(|| hotswap_tool::rewrite(&B0, &Options::default()).unwrap().rewritten.unwrap().to_vec());

/// An object that needs nothing.
pub static CLEAN: LazyLock<Vec<u8>> = LazyLock::new(|| Kernel::new("s_endpgm").assemble());

/// An object that no rule can make right: it branches on which wave came first to a cluster barrier.
pub static REFUSED: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let body = "s_barrier_signal_isfirst -3\ns_wait_kmcnt 0\ns_cbranch_scc1 1\nv_nop\ns_endpgm";
    Kernel { name: "elect".into(), ..Kernel::new(body) }.assemble()
});

/// [`B0`] with another processor in its header.
pub fn relabelled(processor: u8) -> Vec<u8> {
    const E_FLAGS: usize = 48;
    let mut object = B0.clone();
    object[E_FLAGS] = processor;
    object
}

pub fn for_gfx942() -> Vec<u8> {
    relabelled(0x4c)
}

pub fn strict() -> Vec<u8> {
    relabelled(0xeb)
}

/// A bundle as `clang-offload-bundler` writes it; `version` 0 is a plain one.
pub fn bundle(entries: &[(&str, &[u8])], version: u16, alignment: usize) -> Vec<u8> {
    let scratch = Scratch::with(entries);
    let mut command = scratch.command("clang-offload-bundler-22 --type=o --output=bundle --input=/dev/null");
    let ids: Vec<_> = entries.iter().map(|entry| entry.0).collect();
    command.arg(format!("--targets={HOST},{}", ids.join(","))).arg(format!("--bundle-align={alignment}"));
    command.args(ids.iter().map(|id| format!("--input={id}")));
    if version != 0 {
        command.arg("--compress").env("COMPRESSED_BUNDLE_FORMAT_VERSION", version.to_string());
    }
    hotswap_support::output_of(&mut command);
    scratch.read("bundle")
}

/// `object` beside one for gfx942, in a bundle as HIP builds it.
pub fn hip_bundle(object: &[u8], version: u16) -> Vec<u8> {
    bundle(&[(GFX1250, object), (GFX942, &for_gfx942())], version, 4096)
}

/// An entry of a bundle, as `clang-offload-bundler` reads it.
pub fn unbundle(bundle: &[u8], id: &str) -> Vec<u8> {
    let scratch = Scratch::with(&[("bundle", bundle)]);
    scratch.run(&format!(
        "clang-offload-bundler-22 --type=o --unbundle --input=bundle --output=entry --targets={id}"
    ));
    scratch.read("entry")
}

/// Compiles a HIP translation unit for each bundle into `0.o`, `1.o` and so on, and returns those names.
pub fn translation_units(scratch: &Scratch, bundles: &[&[u8]]) -> String {
    let compile = |(index, bundle)| {
        let source = format!(
            "struct dim3 {{ unsigned x, y, z; }};
             extern \"C\" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
             __attribute__((global)) void kernel{index}() {{}}"
        );
        scratch.write(format!("{index}.hip"), source.as_bytes());
        scratch.write(format!("{index}.bundle"), bundle);
        scratch.run(&format!(
            "clang-22 -c -fPIC -g -nogpuinc -nogpulib --offload-host-only -fno-exceptions {index}.hip -o {index}.o \
             -Xclang -fcuda-include-gpubinary -Xclang {index}.bundle"
        ));
        format!("{index}.o ")
    };
    bundles.iter().copied().enumerate().map(compile).collect()
}

/// A shared library that registers `bundles` with HIP.
pub fn library(bundles: &[&[u8]]) -> Vec<u8> {
    let scratch = Scratch::new();
    let units = translation_units(&scratch, bundles);
    scratch.run(&format!("clang-22 -shared {units} -o library.so"));
    scratch.read("library.so")
}

/// A library around [`B0`].
pub static B0_LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| library(&[&hip_bundle(&B0, 3)]));

/// The gfx1250 objects of a container.
pub fn objects(file: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    let keep = |entry: Entry<'_>| (entry.is_gfx1250.then(|| entry.bytes.to_vec()), None);
    Ok(container::transform(file, &Workers::new(None), &keep)?.results.into_iter().flatten().collect())
}

/// `object` and `extra` bytes that do not compress.
pub fn grown(object: &[u8], extra: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    object.iter().copied().chain((0..extra).map(|_| random.u8(..))).collect()
}

/// A container in which each gfx1250 object has [`grown`].
pub fn grow(file: &[u8], extra: usize) -> Result<Vec<u8>, Error> {
    let replace =
        |entry: Entry<'_>| ((), entry.is_gfx1250.then(|| Box::new(grown(entry.bytes, extra)) as Piece<'_>));
    let output = container::transform(file, &Workers::new(None), &replace)?.output.unwrap();
    Ok(output.iter().flatten().copied().collect())
}

/// Changes bytes of `file` at random. Whatever comes of reading and writing it, it must not be a panic.
///
/// Returns how many of the mutants were refused.
pub fn mutate(file: &[u8], places: &[std::ops::Range<usize>], rounds: usize) -> usize {
    let mut random = fastrand::Rng::with_seed(2);
    let workers = Workers::new(None);
    let noise = grown(&[], 9000);
    let replace = |_: Entry<'_>| ((), Some(Box::new(noise.clone()) as Piece<'_>));
    let is_refused = |_: &usize| {
        let mut mutant = file.to_vec();
        for _ in 0..random.usize(1..4) {
            let place = places[random.usize(..places.len())].clone();
            mutant[random.usize(place)] = [0, 1, 0x7f, 0xff, random.u8(..)][random.usize(..5)];
        }
        container::kpack_archives(&mutant).is_err()
            | container::transform(&mutant, &workers, &replace).is_err()
    };
    (0..rounds).filter(is_refused).count()
}

/// A rewritten [`B0`] in which the `s_nop 0` before its first load is `s_endpgm`.
pub fn without_its_nop(object: &[u8]) -> Vec<u8> {
    const S_NOP_0: [u8; 4] = 0xbf80_0000u32.to_le_bytes();
    const S_ENDPGM: [u8; 4] = 0xbfb0_0000u32.to_le_bytes();
    const GLOBAL_LOAD_B32: [u8; 4] = 0xee05_0000u32.to_le_bytes();
    let mut object = object.to_vec();
    let offset = memchr::memmem::find(&object, [S_NOP_0, GLOBAL_LOAD_B32].as_flattened()).unwrap();
    object[offset..][..4].copy_from_slice(&S_ENDPGM);
    object
}
