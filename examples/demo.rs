//! Compiles a kernel for B0, loads it through the real HSA runtime on a simulated A0 and B0, and
//! shows the tool's log and the code that each GPU got. `cargo xtask demo` installs what this needs.

use hotswap_simulator::{Gpu, Simulator};
use hotswap_tool::isa;

const SOURCE: &str = "
kernel void blur(global float *out, global const float *in) {
    local float row[66];
    uint i = __builtin_amdgcn_workitem_id_x();
    row[i + 1] = in[i] + in[i + 64];
    __builtin_amdgcn_s_barrier();
    out[i] = row[i] + row[i + 2];
}";

fn main() {
    println!("== The kernel{SOURCE}\n");
    let object = hotswap_support::compile("blur.cl", SOURCE, &["-O2"]);
    let run = Simulator::new(&[Gpu::A0, Gpu::B0]).env("HOTSWAP_LOG", "info").load(&[&object]);
    println!("== The tool's log\n{}", run.stderr);

    let [on_a0, on_b0] = [0, 1].map(|gpu| {
        let instructions = isa::instructions(run.loaded(0, gpu).code("blur"));
        instructions.map(|(_, inst)| inst.unwrap().to_string()).collect::<Vec<_>>()
    });
    println!("== Read back from B0 (`-`: not on A0)");
    list(&on_b0, &on_a0, '-');
    println!("\n== Read back from A0 (`+`: not on B0)");
    list(&on_a0, &on_b0, '+');
}

fn list(code: &[String], other: &[String], mark: char) {
    code.iter().for_each(|line| println!("{} {line}", if other.contains(line) { ' ' } else { mark }));
}
