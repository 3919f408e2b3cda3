//! Runs a function of the current program in a new process, since the runtime reads its
//! environment once. Cargo builds no other program for a test, so the test's own is started again.

use std::env;
use std::process::{self, Command};

const ENTRY: &str = "SIM_CHILD_ENTRY";

/// Makes `command`, which starts the current program, run `entry` in place of `main`.
pub fn enter_at(command: &mut Command, entry: fn()) {
    // The program may be loaded elsewhere, but distances within it stay.
    command.env(ENTRY, (entry as usize).wrapping_sub(divert as *const () as usize).to_string());
}

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = divert;

extern "C" fn divert() {
    let Ok(distance) = env::var(ENTRY) else { return };
    let address = (divert as *const ()).wrapping_byte_add(distance.parse().unwrap());
    // SAFETY: `enter_at` measured the distance to a `fn()` in this very program.
    let entry = unsafe { std::mem::transmute::<*const (), fn()>(address) };
    entry();
    process::exit(0);
}
