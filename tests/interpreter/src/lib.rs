//! Runs one gfx1250 wave as B0 or A0 would. It is the tests' reference, written from the ISA guide and
//! the reports of A0's defects, and shares only the opcode tables with the rewriter.
//!
//! [`run`] gives a kernel's results. [`assert_equivalent`] holds a rewritten object against its original,
//! and [`defect_on_a0`] shows that the rewrite was needed; [`Trace`] is what both are made of.
//!
//! ```
//! use hotswap_interpreter::{Launch, Program, Stepping, buffer, defect_on_a0, run};
//!
//! let object = hotswap_support::Kernel::new(
//!     "s_load_b64 s[2:3], s[0:1], 0
//!      v_cvt_f32_fp8_e64 v1, 0x78 clamp
//!      s_wait_kmcnt 0
//!      global_store_b32 v0, v1, s[2:3] scale_offset
//!      s_endpgm",
//! )
//! .assemble();
//! let (program, launch) = (Program::load(&object), Launch::default().arguments(&[buffer(0)]));
//!
//! let result = |stepping| f32::from_bits(run(&program, stepping, &launch).clean().memory.load(buffer(0)));
//! assert_eq!((result(Stepping::B0), result(Stepping::A0)), (1.0, 256.0));
//! assert!(defect_on_a0(&object, &launch).is_some());
//! ```

mod event;
mod exact_sum;
mod execute;
mod hazards;
mod instruction;
mod launch;
mod machine;
mod memory;
mod noise;
mod number;
mod outcome;
mod product;
mod program;
mod trace;
mod wave;

pub use launch::{ARGUMENTS, Launch, Start, buffer};
pub use machine::{Branch, Step, Stepping, run};
pub use memory::{LDS, Memory, PRIVATE};
pub use outcome::{End, Finding, Hazard, Run};
pub use program::{Descriptor, LOAD_BASE, Program};
pub use trace::{Course, Mismatch, Trace, assert_equivalent, defect_on_a0};
pub use wave::{LANES, Lanes, Mode, Wave};
