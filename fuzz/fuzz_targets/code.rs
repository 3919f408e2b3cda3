//! Any bytes as the code of a kernel and of a function, in an object that is otherwise sound.
#![no_main]

use std::sync::LazyLock;

use hotswap_support::{Kernel, assemble};
use hotswap_tool::isa::padding::CODE_END;

const SIZE: usize = 512;

static TEMPLATE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let half = format!(".fill {}, 4, {CODE_END}", SIZE / 8);
    let function = format!(".type f,@function\nf: {half}\n.data\n.quad f");
    assemble(&Kernel::source(&[Kernel::new(half)], &function))
});

libfuzzer_sys::fuzz_target!(|code: &[u8]| {
    let object =
        hotswap_fuzz::overwritten(&TEMPLATE, &CODE_END.to_le_bytes(), &code[..code.len().min(SIZE) / 4 * 4]);
    hotswap_fuzz::rewrite_twice(&object, Default::default());
});
