//! Starts the runtime and lists its GPUs. This is a process of its own, since the runtime takes its
//! tools from the environment and may crash on a broken installation.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use hotswap_tool::hsa::agents::Verdict;
use hotswap_tool::hsa::client::{RUNTIME, Runtime};
use hotswap_tool::settings::{STEPPING, Settings};

const NO_GPU: &str = "  remedy: load the amdgpu driver, and check that /dev/kfd and /dev/dri/renderD* exist (in a \
                      container, pass them with --device) and that this user is in the `render` group";

/// Returns whether there are GPUs, each of a known kind.
pub fn run(runtime: Option<OsString>, settings: &Settings) -> bool {
    let Some(runtime) = open(runtime) else { return false };
    let gpus = match runtime.start() {
        Ok(gpus) if !gpus.is_empty() => gpus,
        Ok(_) => {
            println!("No GPU: the runtime lists none.\n{NO_GPU}");
            return false;
        }
        Err(failure) => {
            println!("No GPU: the runtime does not start ({failure}).\n{NO_GPU}");
            return false;
        }
    };
    let mut all_known = true;
    for (index, gpu) in gpus.iter().enumerate() {
        let verdict = gpu.verdict(settings.stepping);
        println!("GPU {index}: {gpu}: {verdict}");
        if let Verdict::Unknown(_) = verdict {
            println!("  remedy: set {STEPPING} to a0 or b0; a0 is safe on both");
            all_known = false;
        }
    }
    all_known
}

fn open(chosen: Option<OsString>) -> Option<Runtime> {
    let rocm = PathBuf::from(env::var_os("ROCM_PATH").unwrap_or("/opt/rocm".into()));
    let usual = vec![RUNTIME.into(), rocm.join("lib").join(RUNTIME).into()];
    let mut causes = String::new();
    for path in chosen.map_or(usual, |path| vec![path]) {
        // SAFETY: the path is the runtime's, by its name or on the user's word.
        match unsafe { Runtime::open(&path) } {
            Ok(runtime) => {
                println!("Runtime: {}", path.display());
                return Some(runtime);
            }
            Err(error) => causes += &format!("  {:#}\n", anyhow::Error::from(error)),
        }
    }
    println!(
        "No HSA runtime:\n{causes}  remedy: install ROCm, or name it with --runtime; \
         for a wheel that brings its own, use `hotswap doctor -- COMMAND`"
    );
    None
}
