//! The real HSA runtime on simulated GPUs, with the product loaded as users load it.
//!
//! ```no_run
//! use hotswap_simulator::{Gpu, Simulator};
//!
//! # let object = Vec::new();
//! let run = Simulator::new(&[Gpu::A0, Gpu::B0]).env("HOTSWAP_DISABLE", "clause").load(&[&object]);
//! let (on_a0, on_b0) = (run.loaded(0, 0), run.loaded(0, 1));
//! assert_ne!(on_a0.code("k"), on_b0.code("k"), "{}", run.stderr);
//! ```

mod child;
#[path = "../../../examples/host/main.rs"]
mod host;
mod topology;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use clap::ValueEnum;
use tempfile::TempDir;

pub use host::hsa::{Executable, Hsa, Loaded, Reader, Route};
pub use topology::Gpu;

/// The product's library, for [`library`].
pub const PRODUCT: &str = "hotswap_tool";
/// A tool that reads code objects as a profiler does, for [`library`].
pub const OBSERVER: &str = "hotswap_sim_observer";

/// A shared library that Cargo built as a dependency of the running test, benchmark or example.
pub fn library(name: &str) -> PathBuf {
    let path = env::current_exe().unwrap().with_file_name(format!("../deps/lib{name}.so"));
    path.canonicalize().unwrap_or_else(|error| panic!("{path:?}: {error}"))
}

/// Where the runtime under test is installed: in `HOTSWAP_TEST_RUNTIME`, or else in `/usr`.
pub fn runtime_prefix() -> PathBuf {
    env::var_os("HOTSWAP_TEST_RUNTIME").filter(|prefix| !prefix.is_empty()).unwrap_or("/usr".into()).into()
}

/// A machine to start processes on.
pub struct Simulator {
    folder: TempDir,
    tools: Vec<PathBuf>,
    variables: Vec<(OsString, OsString)>,
    route: Route,
    wrapper: Vec<OsString>,
}

impl Simulator {
    /// A machine with `gpus`, whose processes load the product.
    pub fn new(gpus: &[Gpu]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        topology::write(&folder.path().join("topology"), gpus);
        let tools = vec![library(PRODUCT)];
        Self { folder, tools, variables: Vec::new(), route: Route::Memory, wrapper: Vec::new() }
    }

    /// Sets a variable. None of the caller's `HOTSWAP_*` and `HSA_*` is inherited.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.into(), value.as_ref().into()));
        self
    }

    /// Lists `tools` in place of the product, the one nearest the runtime first.
    pub fn tools(self, tools: &[PathBuf]) -> Self {
        Self { tools: tools.into(), ..self }
    }

    /// Chooses how [`Simulator::load`] offers objects to the runtime.
    pub fn route(self, route: Route) -> Self {
        Self { route, ..self }
    }

    /// Starts each process through another command, such as `valgrind` or `hotswap run --`.
    pub fn under(self, wrapper: &[impl AsRef<OsStr>]) -> Self {
        Self { wrapper: wrapper.iter().map(|word| word.as_ref().into()).collect(), ..self }
    }

    /// The directory that processes start in. It goes with the simulator.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Any program, set up to run on this machine.
    pub fn command(&self, program: impl Into<OsString>) -> Command {
        let words = [&self.wrapper[..], &[program.into()]].concat();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(self.folder());
        for (name, _) in env::vars_os() {
            if ["HOTSWAP_", "HSA_", "ROC"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        let runtime = runtime_prefix().join("lib");
        assert!(runtime.is_dir(), "HOTSWAP_TEST_RUNTIME: {runtime:?} is not a folder");
        let relabel = library("hotswap_sim_relabel");
        let tools: Vec<_> =
            [&relabel].into_iter().chain(&self.tools).map(|path| format!("{path:?}")).collect();
        // A path in LD_PRELOAD cannot hold a space, but one in LD_LIBRARY_PATH can.
        let search = env::join_paths([&runtime, relabel.parent().unwrap()]).unwrap();
        command
            .env("LD_LIBRARY_PATH", search)
            .env("LD_PRELOAD", "libhotswap_sim_driver.so")
            .env("SIM_TOPOLOGY", self.folder().join("topology"))
            .env("HSA_TOOLS_LIB", tools.join(" "))
            .envs(self.variables.iter().cloned());
        command
    }

    /// Runs `entry` in a process on this machine, where [`objects`] gives it `objects`. It fails
    /// the caller if that process fails.
    pub fn call(&self, objects: &[&[u8]], entry: fn()) -> Run {
        self.start(&[], objects, entry)
    }

    /// Loads and freezes each object on each GPU, in one process of the example host.
    pub fn load(&self, objects: &[&[u8]]) -> Run {
        let route = self.route.to_possible_value().unwrap();
        let mut run = self.start(&["--route", route.get_name(), "--read-back", "."], objects, host::main);
        run.loads = vec![Vec::new(); objects.len()];
        for line in run.stdout.lines().filter(|line| line.starts_with("{\"object\"")) {
            let load: host::Load = serde_json::from_str(line).unwrap();
            let image = |file| fs::read(self.folder().join(file)).unwrap();
            let loaded = load.read_back.map(|(loaded, file)| Loaded { image: image(file), ..loaded });
            run.loads[load.object].push(loaded.ok_or(load.status));
        }
        run
    }

    fn start(&self, flags: &[&str], objects: &[&[u8]], entry: fn()) -> Run {
        let mut command = self.command(env::current_exe().unwrap());
        child::enter_at(command.args(flags), entry);
        for (index, object) in objects.iter().enumerate() {
            let path = self.folder().join(format!("{index}.co"));
            fs::write(&path, object).unwrap();
            command.arg(path);
        }
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        assert!(
            output.status.success(),
            "the simulated process failed ({}):\n{stdout}{stderr}",
            output.status
        );
        Run { stdout, stderr, loads: Vec::new() }
    }
}

/// Within [`Simulator::call`], the objects that it was given.
pub fn objects<const N: usize>() -> [Vec<u8>; N] {
    let objects: Vec<_> = env::args_os().skip(1).map(|path| fs::read(path).unwrap()).collect();
    objects.try_into().unwrap_or_else(|_| panic!("expected {N} objects"))
}

/// What a process did.
pub struct Run {
    /// What it printed.
    pub stdout: String,
    /// Its messages, and the product's log.
    pub stderr: String,
    /// By object and then by GPU: what was read back, or the status that the load failed with.
    pub loads: Vec<Vec<Result<Loaded, u32>>>,
}

impl Run {
    /// What was read back after a load that must have succeeded.
    #[track_caller]
    pub fn loaded(&self, object: usize, gpu: usize) -> &Loaded {
        match &self.loads[object][gpu] {
            Ok(loaded) => loaded,
            Err(status) => panic!("object {object} failed on GPU {gpu} with {status:#x}:\n{}", self.stderr),
        }
    }

    /// The HSA status of a load; 0 is success.
    pub fn status(&self, object: usize, gpu: usize) -> u32 {
        self.loads[object][gpu].as_ref().err().copied().unwrap_or(0)
    }

    /// The lines of stderr that contain `text`.
    pub fn lines_with(&self, text: &str) -> Vec<&str> {
        self.stderr.lines().filter(|line| line.contains(text)).collect()
    }
}

impl Loaded {
    /// The 64 bytes of a kernel's descriptor.
    pub fn descriptor(&self, kernel: &str) -> &[u8] {
        &self.image[self.kernels[kernel]..][..64]
    }

    /// The address that a kernel's descriptor starts its waves at.
    pub fn entry(&self, kernel: &str) -> usize {
        let distance = isize::from_le_bytes(self.descriptor(kernel)[16..24].try_into().unwrap());
        self.kernels[kernel].wrapping_add_signed(distance)
    }

    /// The image from a kernel's entry to its first word that reads as `s_endpgm`, or to its end.
    pub fn code(&self, kernel: &str) -> &[u8] {
        const S_ENDPGM: [u8; 4] = 0xbfb0_0000u32.to_le_bytes();
        let rest = &self.image[self.entry(kernel)..];
        rest.chunks(4).position(|word| word == S_ENDPGM).map_or(rest, |last| &rest[..last * 4 + 4])
    }
}
