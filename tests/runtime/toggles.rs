//! Each family's toggle, judged by the code that reaches the GPU.

use hotswap_simulator::{Gpu, Run, Simulator};
use hotswap_support::{Kernel, Sign, Trigger, assemble};
use hotswap_tool::{Families, Family, isa};

const A0: usize = 0;
const B0: usize = 1;

fn trigger(family: Family) -> Trigger {
    Trigger::of(family.info().name)
}

fn kernel_name(family: Family) -> String {
    family.info().name.replace('-', "_")
}

/// An object with one kernel for each family.
fn object(code: impl Fn(Trigger) -> &'static str) -> Vec<u8> {
    let kernel = |family| Kernel {
        name: kernel_name(family),
        ..Kernel::new(format!("{}\ns_endpgm", code(trigger(family))))
    };
    assemble(&Kernel::source(&Families::ALL.iter().map(kernel).collect::<Vec<_>>(), ""))
}

/// The instructions of a family's kernel as a GPU holds them, without the final `s_endpgm`.
fn code(run: &Run, gpu: usize, family: Family) -> &[u8] {
    let code = run.loaded(0, gpu).code(&kernel_name(family));
    &code[..code.len() - 4]
}

fn listing(code: &[u8]) -> Vec<String> {
    isa::instructions(code).map(|(_, inst)| inst.unwrap().to_string()).collect()
}

#[test]
fn each_familys_toggle_switches_that_family_and_no_other() {
    let triggers = object(|trigger| trigger.code);
    let signs = object(|trigger| if let Sign::Code(code) = trigger.sign { code } else { "" });
    let signs = Simulator::new(&[Gpu::B0]).load(&[&signs]);
    let check = |machine: Simulator, on: Families| {
        let run = machine.load(&[&triggers]);
        for &family in Family::ALL {
            let (input, output) = (code(&run, B0, family), code(&run, A0, family));
            let is_applied = match trigger(family).sign {
                Sign::Code(_) => memchr::memmem::find(output, code(&signs, 0, family)).is_some(),
                Sign::Warning(text) => run.lines_with(text).iter().any(|line| line.contains("WARN")),
            };
            // The drain's site is a split, which is made with or without it.
            let is_split = family == Family::DsDrain && on.contains(Family::Ds2Addr);
            let has_site = family != Family::DsDrain || is_split;
            let context = || format!("{family} with {on:?}: {:#?}\n{}", listing(output), run.stderr);
            assert_eq!(is_applied, on.contains(family) && has_site, "{}", context());
            assert!(is_applied || is_split || output.ends_with(input), "the trigger of {}", context());
        }
    };

    let (machine, defaults) = (|| Simulator::new(&[Gpu::A0, Gpu::B0]), Families::default());
    check(machine(), defaults);
    for &family in Family::ALL {
        let (variable, on) = if family.info().default {
            ("HOTSWAP_DISABLE", defaults.without(family))
        } else {
            ("HOTSWAP_ENABLE", defaults.with(family))
        };
        check(machine().env(variable, family.info().name), on);
    }
}
