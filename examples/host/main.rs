//! An HSA application: it opens the runtime with `libloading`, loads and freezes code objects on
//! every GPU, and prints one line of JSON for each load.
//!
//! ```text
//! hotswap run --log info -- target/debug/examples/host kernel.co
//! ```

// The simulator's tests use more of it than this program does.
#[allow(dead_code)]
pub mod hsa;

use std::fs;
use std::path::PathBuf;

use clap::Parser;

use hsa::{Hsa, Loaded, Route};

#[derive(Parser)]
struct Args {
    /// How the objects reach the loader
    #[arg(long, value_enum, default_value_t)]
    route: Route,
    /// Save each image here as the GPU holds it; the host must be able to read the GPU's memory
    #[arg(long, value_name = "DIR")]
    read_back: Option<PathBuf>,
    /// Bare code objects
    objects: Vec<PathBuf>,
}

/// How one load went.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Load {
    pub object: usize,
    pub gpu: usize,
    /// 0 for success.
    pub status: u32,
    /// What was read back, and the file with its image.
    pub read_back: Option<(Loaded, PathBuf)>,
}

pub fn main() {
    let args = Args::parse();
    let hsa = Hsa::start();
    for (object, path) in args.objects.iter().enumerate() {
        let bytes = fs::read(path).unwrap_or_else(|error| panic!("cannot read {path:?}: {error}"));
        for gpu in 0..hsa.gpus.len() {
            let mut load = Load { object, gpu, status: 0, read_back: None };
            match (hsa.load(&bytes, gpu, args.route), &args.read_back) {
                (Err(failure), _) => load.status = failure.0,
                (Ok(executable), Some(folder)) => {
                    let (loaded, file) =
                        (executable.read_back(), folder.join(format!("{object}-{gpu}.image")));
                    fs::write(&file, &loaded.image).unwrap();
                    load.read_back = Some((loaded, file));
                }
                (Ok(_), None) => {}
            }
            println!("{}", serde_json::to_string(&load).unwrap());
        }
    }
    hsa.shut_down();
}
