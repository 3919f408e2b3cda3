//! Generates the HSA bindings, for this package and for the simulator's tools.

use std::env;
use std::error::Error;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    bindgen::builder()
        .header_contents("hsa_subset.h", include_str!("hsa-headers/hsa_subset.h"))
        .detect_include_paths(false)
        .formatter(bindgen::Formatter::None)
        .derive_default(true)
        .generate()?
        .write_to_file(Path::new(&env::var("OUT_DIR")?).join("hsa.rs"))?;

    // The runtime closes its tools at shut-down, but the host may still hold a pointer to a hook.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
