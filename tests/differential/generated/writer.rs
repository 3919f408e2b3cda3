//! Writes the frame and the control flow of a random kernel, with the waits that make it valid on B0 and few more.

use std::fmt::{self, Write};

use fastrand::Rng;
use foldhash::HashSet;
use hotswap_support::Kernel;

/// In every bank, this VGPR holds an aligned address of the lane's own.
pub const ADDRESS: u32 = 60;
/// Sites use the SGPRs from 2 up to this. Then each level of nesting has a pair, for its
/// loop count, saved EXEC or return address.
const OPERAND_SGPRS: u32 = 32;
const MOST_DEPTH: u32 = 3;

/// A register or tuple as an instruction names it.
#[derive(Clone, Copy)]
pub struct Registers {
    file: char,
    pub first: u32,
    count: u32,
}

impl Registers {
    pub const ADDRESS: Self = Self { file: 'v', first: ADDRESS, count: 1 };

    /// Its members, with the banks taken as one.
    fn members(self) -> impl Iterator<Item = (char, u32)> {
        (self.first..self.first + self.count).map(move |number| (self.file, number % 256))
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.members().any(|own| other.members().any(|member| member == own))
    }
}

impl fmt::Display for Registers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, first, count } = self;
        if *count == 1 {
            write!(f, "{file}{first}")
        } else {
            write!(f, "{file}[{first}:{}]", first + count - 1)
        }
    }
}

/// The registers that may not be touched without a wait.
#[derive(Clone, Default)]
struct InFlight {
    memory: HashSet<(char, u32)>,
    valu: HashSet<(char, u32)>,
}

pub struct Writer {
    pub random: Rng,
    text: String,
    vgprs: u32,
    /// The highest bank that is selected. If more VGPRs follow, tuples run on into them.
    top_bank: u32,
    /// What the last switch selected.
    banks: u32,
    /// Whether paths may meet with different banks.
    pub banks_may_disagree: bool,
    is_expert: bool,
    pub is_exec_partial: bool,
    depth: u32,
    labels: u32,
    in_flight: InFlight,
}

impl Writer {
    /// The kernel for a seed, and whether it may be refused: it has no VGPR to spare, or unknown banks.
    pub fn kernel(seed: u64) -> (Kernel, bool) {
        let mut random = Rng::with_seed(seed);
        let (vgprs, top_bank, max_workgroup) = random
            .choice([
                (64, 0, 128),
                (128, 0, 1024),
                (256, 0, 128),
                (512, 1, 256),
                (1024, 2, 128),
                (1024, 3, 128),
            ])
            .unwrap();
        let (is_expert, replays, banks_may_disagree) =
            (random.u8(..3) == 0, random.bool(), top_bank > 0 && random.u8(..3) == 0);
        let [live_vgprs, live_sgprs] = [(); 2].map(|()| random.choice([0.3, 0.8, 1.0]).unwrap());
        let directives = format!(
            ".amdhsa_fp16_overflow {}\n.amdhsa_float_denorm_mode_32 {}\n.amdhsa_float_denorm_mode_16_64 {}",
            random.u8(..2),
            random.u8(..4),
            random.choice([0, 3, 3]).unwrap()
        );
        let (text, in_flight) = Default::default();
        let mut writer = Self {
            random,
            text,
            vgprs,
            top_bank,
            banks: 0,
            banks_may_disagree,
            is_expert,
            is_exec_partial: false,
            depth: 0,
            labels: 0,
            in_flight,
        };
        writer.fill_registers(replays);
        writer.block(12);
        if writer.random.u8(..12) == 0 {
            writer.distant_join();
        }
        writer.store_registers(live_vgprs, live_sgprs);
        let is_hard = banks_may_disagree
            || vgprs > 256 && live_vgprs == 1.0
            || max_workgroup == 1024 && live_vgprs > 0.5;
        (Kernel { vgprs, max_workgroup, directives, ..Kernel::new(writer.text) }, is_hard)
    }

    pub fn line(&mut self, line: impl fmt::Display) {
        writeln!(self.text, "{line}").unwrap();
    }

    pub fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.random.choice(choices).unwrap()
    }

    /// VGPRs from a narrow range, so that operands often overlap.
    pub fn vgprs(&mut self, count: u32) -> Registers {
        let last_first = if self.vgprs > 256 * (self.top_bank + 1) { 255 } else { 256 - count };
        let first = match self.random.u8(..4) {
            0 if self.vgprs >= 256 => self.random.u32(last_first - 8..=last_first),
            1 => self.random.u32(..=ADDRESS - count),
            _ => self.random.u32(..8 * count.min(4)),
        };
        Registers { file: 'v', first: if count > 1 { first & !1 } else { first }, count }
    }

    pub fn sgprs(&mut self, count: u32) -> Registers {
        let alignment = count.min(4);
        Registers {
            file: 's',
            first: self.random.u32(4..=OPERAND_SGPRS - count) / alignment * alignment,
            count,
        }
    }

    /// Writes an instruction that is no memory instruction, and that touches `registers`.
    pub fn alu(&mut self, registers: &[Registers], line: impl fmt::Display) {
        self.wait_for(registers);
        self.in_flight.valu.extend(registers.iter().flat_map(|registers| registers.members()));
        self.line(line);
    }

    /// Writes a memory instruction that touches `registers`, and leaves it in flight.
    pub fn memory(&mut self, registers: &[Registers], line: impl fmt::Display) {
        self.wait_for(registers);
        let members = || registers.iter().flat_map(|registers| registers.members());
        if self.is_expert && members().any(|member| self.in_flight.valu.contains(&member)) {
            self.in_flight.valu.clear();
            self.line("s_wait_alu depctr_va_vdst(0)");
        }
        self.in_flight.memory.extend(members().filter(|&member| member != ('v', ADDRESS)));
        self.line(line);
    }

    fn wait_for(&mut self, registers: &[Registers]) {
        if registers
            .iter()
            .flat_map(|registers| registers.members())
            .any(|member| self.in_flight.memory.contains(&member))
        {
            self.in_flight.memory.clear();
            self.line("s_wait_loadcnt_dscnt 0\ns_wait_storecnt 0\ns_wait_asynccnt 0\ns_wait_kmcnt 0");
        }
    }

    /// Chooses the banks that the caller is about to set.
    pub fn next_banks(&mut self) -> u32 {
        self.banks = (0..4).fold(0, |banks, _| banks << 2 | self.random.u32(..=self.top_bank));
        self.banks
    }

    pub fn switch_banks(&mut self, banks: impl FnOnce(&mut Self) -> u32) {
        let previous = self.banks;
        self.banks = banks(self);
        self.line(format!("s_wait_xcnt 0\ns_set_vgpr_msb {:#x}", previous << 8 | self.banks));
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!(".L{}", self.labels)
    }

    fn level_sgpr(&self) -> u32 {
        OPERAND_SGPRS + 2 * self.depth
    }

    fn block(&mut self, most: u32) {
        for _ in 0..self.random.u32(1..=most) {
            match self.random.u8(..17) {
                0 if self.depth < MOST_DEPTH => self.choice(),
                1 if self.depth < MOST_DEPTH => self.repetition(),
                2 if self.depth < MOST_DEPTH => self.masked(),
                3 | 4 if self.top_bank > 0 => self.switch_banks(Self::next_banks),
                5 if self.depth < MOST_DEPTH => self.call(),
                6..9 => self.bystander(),
                _ => self.site(),
            }
        }
    }

    /// A block that control may also bypass or repeat.
    fn arm(&mut self) {
        let (banks, before) = (self.banks, self.in_flight.clone());
        self.depth += 1;
        self.block(5);
        self.depth -= 1;
        if self.banks != banks && !self.banks_may_disagree {
            self.switch_banks(|_| banks);
        }
        self.in_flight.memory.extend(before.memory);
        self.in_flight.valu.extend(before.valu);
    }

    fn branch_on_data(&mut self, target: &str) {
        let (sgpr, bit) = (self.sgprs(1), self.random.u8(..6));
        self.alu(&[sgpr], format!("s_bitcmp1_b32 {sgpr}, {bit}\ns_cbranch_scc1 {target}"));
    }

    fn choice(&mut self) {
        let (otherwise, join) = (self.label(), self.label());
        self.branch_on_data(&otherwise);
        self.arm();
        let jump = self.pick([
            format!("s_branch {join}"),
            format!("s_add_pc_i64 {join} - {otherwise}"),
            String::new(),
        ]);
        self.line(format!("{jump}\n{otherwise}:"));
        self.arm();
        self.line(format!("{join}:"));
    }

    fn repetition(&mut self) {
        let (top, counter) = (self.label(), self.level_sgpr());
        self.line(format!("s_mov_b32 s{counter}, 2\n{top}:"));
        self.arm();
        self.line(format!("s_wait_idle\ns_sub_co_u32 s{counter}, s{counter}, 1\ns_cbranch_scc0 {top}"));
    }

    fn masked(&mut self) {
        let (join, saved, was_partial) = (self.label(), self.level_sgpr(), self.is_exec_partial);
        let lanes = self.random.u32(..);
        let lanes = self.pick([lanes, lanes, lanes & 0xFFFF, 1 << (lanes % 32), 0]);
        let skip = self.pick([format!("s_cbranch_execz {join}"), String::new()]);
        self.line(format!("s_wait_xcnt 0\ns_and_saveexec_b32 s{saved}, {lanes:#x}\n{skip}"));
        self.is_exec_partial = true;
        self.arm();
        self.is_exec_partial = was_partial;
        self.line(format!("{join}:\ns_wait_xcnt 0\ns_mov_b32 exec_lo, s{saved}"));
    }

    /// A local routine without a symbol, as hand-written kernels have them.
    fn call(&mut self) {
        let [routine, caller, here] = [(); 3].map(|()| self.label());
        let link = format!("s[{}:{}]", self.level_sgpr(), self.level_sgpr() + 1);
        self.line(format!("s_branch {caller}\n{routine}:"));
        self.arm();
        let built = format!("s_get_pc_i64 {link}\n{here}:\ns_sub_nc_u64 {link}, {link}, {here} - {routine}");
        let call = self.pick([
            format!("s_call_i64 {link}, {routine}"),
            format!("{built}\ns_swap_pc_i64 {link}, {link}"),
        ]);
        // The return address must not reach the checksum.
        self.line(format!("s_set_pc_i64 {link}\n{caller}:\n{call}\ns_mov_b64 {link}, 0"));
    }

    /// A branch that only just reaches before the sites within its span grow.
    fn distant_join(&mut self) {
        let (start, join, slack) = (self.label(), self.label(), 4 * self.random.u32(..4));
        self.branch_on_data(&join);
        self.line(format!("{start}:"));
        self.arm();
        self.line(format!(
            "{start}end:\n.fill (131068 - {slack} - ({start}end - {start})) / 4, 4, 0xBF800000\n{join}:"
        ));
    }

    /// Gives every register a value, from the noise in memory.
    fn fill_registers(&mut self, replays: bool) {
        if replays {
            self.line("s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1");
        }
        self.line(format!("v_lshlrev_b32 v{ADDRESS}, 18, v0"));
        for first in (0..self.vgprs).step_by(4).filter(|&first| first != ADDRESS) {
            if first % 256 == 0 {
                self.switch_banks(|_| (first / 256) << 6);
            }
            let field = first % 256;
            match field {
                ADDRESS => self.line(format!("v_mov_b32 v{ADDRESS}, v{ADDRESS}")),
                _ => self.line(format!(
                    "global_load_b128 v[{field}:{}], v{ADDRESS}, s[0:1] offset:{}",
                    field + 3,
                    4 * first
                )),
            }
        }
        self.switch_banks(|_| 0);
        for first in (2..106).step_by(2) {
            self.line(format!("s_load_b64 s[{first}:{}], s[0:1], {}", first + 1, 4 * first));
        }
        self.line("s_wait_idle\ns_and_b32 m0, s2, 0x3FFFC\ns_mov_b64 vcc, s[4:5]");
        if self.is_expert {
            self.line("s_setreg_imm32_b32 hwreg(26, 0, 2), 2");
        }
    }

    /// Stores a share of the registers, which keeps them live, and the rest of the scalar state.
    fn store_registers(&mut self, vgprs: f32, sgprs: f32) {
        self.line("s_wait_idle");
        self.switch_banks(|_| 0);
        for first in (0..self.vgprs).step_by(4) {
            if first % 256 == 0 {
                self.switch_banks(|_| (first / 256) << 2);
            }
            if self.random.f32() < vgprs {
                let field = first % 256;
                self.line(format!(
                    "global_store_b128 v{ADDRESS}, v[{field}:{}], s[0:1] offset:{}",
                    field + 3,
                    4 * first
                ));
            }
        }
        self.line("s_wait_idle\ns_getreg_b32 s0, hwreg(HW_REG_WAVE_MODE)");
        let named = (2..106).map(|number| format!("s{number}"));
        for register in named.chain(["m0", "vcc_lo", "vcc_hi"].map(String::from)) {
            if self.random.f32() < sgprs {
                self.line(format!("s_add_co_ci_u32 s0, s0, {register}"));
            }
        }
        self.line(format!("v_mov_b32 v0, s0\ns_wait_idle\nds_store_b32 v{ADDRESS}, v0\ns_endpgm"));
    }
}
