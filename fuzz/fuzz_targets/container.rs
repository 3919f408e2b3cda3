//! Any bytes as a bundle, host binary, kpack archive or wheel, whose code objects all grow.
#![no_main]

use std::num::NonZeroUsize;
use std::sync::LazyLock;

use hotswap_tool::container::{Entry, Piece, Wheel, Workers, kpack_archives, transform};

static WORKERS: LazyLock<Workers> = LazyLock::new(|| Workers::new(NonZeroUsize::new(1)));

fn grow(entry: Entry) -> ((), Option<Piece<'static>>) {
    ((), entry.is_gfx1250.then(|| Box::new([entry.bytes, &[0; 4099]].concat()) as Piece))
}

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if let Ok(transformed) = transform(file, &WORKERS, &grow)
        && let Some(output) = transformed.output
    {
        let output = output.iter().collect::<Vec<_>>().concat();
        let again = transform(&output, &WORKERS, &|_| ((), None)).expect("the output is well formed");
        assert_eq!(again.results.len(), transformed.results.len());
    }
    drop(kpack_archives(file));
    if let Ok(Some(wheel)) = Wheel::open(file) {
        for index in 0..wheel.names().count() {
            drop((wheel.format(index), wheel.read(index, &WORKERS)));
        }
    }
});
