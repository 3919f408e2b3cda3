//! Compiles a kernel for B0, loads it through the real HSA runtime on a simulated A0 and B0, and
//! shows the tool's log and the code that each GPU got. The reference interpreter then runs that code.
//! `cargo xtask demo` installs what this needs.

use hotswap_interpreter::{Launch, Program, Stepping, buffer};
use hotswap_simulator::{Gpu, Loaded, Simulator};
use hotswap_tool::isa;

const SOURCE: &str = "
// Copies a packet to LDS, and adds up pairs of the words that follow its header.
typedef uint __attribute__((aligned(1))) packed_uint;
kernel void pairs(global uint *out, global const uint *packet, uint header_bytes) {
    local uint copy[64];
    uint i = __builtin_amdgcn_workitem_id_x();
    copy[i] = packet[i];
    copy[i + 32] = packet[i + 32];
    __builtin_amdgcn_s_barrier();
    local packed_uint *words = (local packed_uint *)((local uchar *)copy + header_bytes);
    out[i] = words[i] + words[i + 2];
}";

fn main() {
    println!("== The kernel{SOURCE}\n");
    let object = hotswap_support::compile("pairs.cl", SOURCE, &["-O2"]);
    let run = Simulator::new(&[Gpu::A0, Gpu::B0]).env("HOTSWAP_LOG", "info").load(&[&object]);
    println!("== The tool's log\n{}", run.stderr);

    let [on_a0, on_b0] = [0, 1].map(|gpu| {
        let instructions = isa::instructions(run.loaded(0, gpu).code("pairs"));
        instructions.map(|(_, inst)| inst.unwrap().to_string()).collect::<Vec<_>>()
    });
    println!("== Read back from B0 (`-`: not on A0)");
    list(&on_b0, &on_a0, '-');
    println!("\n== Read back from A0 (`+`: not on B0)");
    list(&on_a0, &on_b0, '+');

    println!("\n== Run in the interpreter, which models A0's defects; one header byte, then 1, 2, 3 ...");
    let without_tool = Simulator::new(&[Gpu::A0]).tools(&[]).load(&[&object]);
    let results = [
        interpret("B0", run.loaded(0, 1), Stepping::B0),
        interpret("A0 without the tool", without_tool.loaded(0, 0), Stepping::A0),
        interpret("A0 with the tool", run.loaded(0, 0), Stepping::A0),
    ];
    assert_eq!(results, [true, false, true]);
}

/// Runs the kernel that was read back from a GPU, prints its first results, and returns whether all are right.
fn interpret(label: &str, loaded: &Loaded, stepping: Stepping) -> bool {
    let program = Program::from_image(&loaded.image, "pairs", loaded.kernels["pairs"]);
    let packet = (1..=64).map(|word| word << 8);
    let launch = Launch::default().arguments(&[buffer(0), buffer(1), 1]).words(buffer(1), packet);
    let sums = hotswap_interpreter::run(&program, stepping, &launch).memory.words(buffer(0), 32);
    let is_right = sums.iter().copied().eq((1..=32).map(|word| word + (word + 2)));
    println!("{label:<20} {}  {:?} ...", if is_right { "right" } else { "WRONG" }, &sums[..6]);
    is_right
}

fn list(code: &[String], other: &[String], mark: char) {
    code.iter().for_each(|line| println!("{} {line}", if other.contains(line) { ' ' } else { mark }));
}
