//! How a run starts.

use crate::memory::Memory;
use crate::noise::{mix, noise};
use crate::program::Program;
use crate::wave::{LANES, Mode, NULL, SCALARS, TTMP, Wave};

/// Where the kernel's arguments lie.
pub const ARGUMENTS: u64 = 0x7F00_0000_0000;
/// Where the dispatch packet lies.
const PACKET: u64 = ARGUMENTS - 0x1000;

/// An address for a test's `index`th buffer, far from all else.
pub const fn buffer(index: u64) -> u64 {
    (0x100 + index) << 32
}

/// A place to start at other than the kernel's entry.
#[derive(Debug, Clone, Copy)]
pub struct Start {
    /// The first instruction's address in the object.
    pub address: u64,
    /// The low byte of the `s_set_vgpr_msb` in force there.
    pub banks: u8,
}

/// The start of a run: one wave of 32 lanes, alone in workgroup 0. Whatever the hardware and this
/// leave unset, in registers and in memory, is noise made from the seed.
#[derive(Debug, Clone)]
pub struct Launch {
    /// The kernel; the first by name if `None`.
    pub kernel: Option<String>,
    /// Selects the noise.
    pub seed: u64,
    /// Words to place in memory, each run with its address.
    pub memory: Vec<(u64, Vec<u32>)>,
    /// The most instructions to execute.
    pub steps: usize,
    /// Where to start, if not at the entry.
    pub start: Option<Start>,
    /// Whether a [`Trace`](crate::Trace) turns all lanes on when none is left, and replaces vector results
    /// that are zero, infinite or NaN by noise. A kernel without real arguments would otherwise mask its
    /// data away, and give the same results however it was rewritten.
    pub revives: bool,
}

impl Default for Launch {
    fn default() -> Self {
        Self { kernel: None, seed: 0, memory: Vec::new(), steps: 1_000_000, start: None, revives: false }
    }
}

impl Launch {
    /// The default launch with another seed.
    pub fn seeded(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    /// Selects the kernel.
    pub fn kernel(self, name: &str) -> Self {
        Self { kernel: Some(name.to_owned()), ..self }
    }

    /// Passes 64-bit arguments.
    pub fn arguments(self, values: &[u64]) -> Self {
        self.words(ARGUMENTS, values.iter().flat_map(|&value| [value as u32, (value >> 32) as u32]))
    }

    /// Places `words` at `address`.
    pub fn words(mut self, address: u64, words: impl IntoIterator<Item = u32>) -> Self {
        self.memory.push((address, words.into_iter().collect()));
        self
    }

    pub(crate) fn initial_state<'a>(&self, program: &'a Program) -> (Wave, Memory<'a>) {
        let mut memory = Memory::new(program, self.seed);
        // One dimension, with a workgroup and a grid of one wave.
        let packet = (PACKET, vec![1 << 16, 1 << 16 | LANES as u32, 1, LANES as u32, 1, 1]);
        for (start, words) in self.memory.iter().chain([&packet]) {
            (*start..).step_by(4).zip(words).for_each(|(address, &word)| memory.store(address, 4, word));
        }

        let kernel = program.kernel(self.kernel.as_deref());
        let seed = mix(self.seed, 1);
        let vgpr = |number| std::array::from_fn(|lane| noise(seed, (SCALARS + number * LANES + lane) as u64));
        let mut wave = Wave {
            pc: self.start.map_or(kernel.entry, |start| start.address),
            sgprs: std::array::from_fn(|code| noise(seed, code as u64)),
            vgprs: (0..kernel.vgprs).map(vgpr).collect(),
            scc: seed & 1 != 0,
            mode: Mode((kernel.rsrc1 >> 12 & 0xFF) | ((kernel.rsrc1 >> 26 & 1) * Mode::FP16_OVFL)),
            scheduling: 0,
        };
        wave.set_exec(u32::MAX);
        wave.mode.set_banks(self.start.map_or(0, |start| start.banks));
        wave.vgprs[0] = std::array::from_fn(|lane| lane as u32);
        wave.sgprs[TTMP..=NULL].fill(0);

        // The user SGPRs in the order of their enable bits: private buffer, packet, queue, arguments,
        // dispatch id, flat scratch, private size. Preloaded arguments follow.
        let fields = [(4, 0), (2, PACKET), (2, 0), (2, ARGUMENTS), (2, 0), (2, 0), (1, 0)];
        let enabled = fields.into_iter().enumerate().filter(|(bit, _)| kernel.properties >> bit & 1 != 0);
        let user = enabled.flat_map(|(_, (dwords, value))| {
            (0..dwords).map(move |at| (u128::from(value) >> (32 * at)) as u32)
        });
        let preloaded =
            memory.words(ARGUMENTS + 4 * u64::from(kernel.preload >> 7), usize::from(kernel.preload & 0x7F));
        wave.sgprs.iter_mut().zip(user.chain(preloaded)).for_each(|(sgpr, value)| *sgpr = value);
        (wave, memory)
    }
}
