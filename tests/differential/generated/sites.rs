//! The instructions of a random kernel: sites of every family, and bystanders that a careless rewrite would disturb.

use super::writer::{Registers, Writer};

const ADDRESS: Registers = Registers::ADDRESS;
/// The matrix formats, and how many VGPRs each takes.
const FORMATS: [(&str, u32); 5] = [("FP8", 16), ("BF8", 16), ("FP6", 12), ("BF6", 12), ("FP4", 8)];

impl Writer {
    pub fn bystander(&mut self) {
        let [a, b, c] = [(); 3].map(|()| self.vgprs(1));
        let (sgpr, other, pair) = (self.sgprs(1), self.sgprs(1), self.vgprs(2));
        match self.random.u8(..13) {
            0 => self.alu(&[a, b, c], format!("v_xor_b32 {a}, {b}, {c}")),
            1 => self.alu(&[a, b, c], format!("v_fma_f32 {a}, {b}, {c}, {a}")),
            2 => self.alu(&[a, b, c], format!("v_cndmask_b32 {a}, {b}, {c}, vcc_lo")),
            3 => self.alu(&[a, b], format!("v_cmp_lt_u32 vcc_lo, {a}, {b}")),
            4 => self.alu(&[a, b], format!("v_exp_f32 {a}, {b}\nv_nop")),
            5 => self.alu(&[a, sgpr], format!("v_writelane_b32 {a}, {sgpr}, 5")),
            6 => self.alu(&[a, sgpr], format!("v_readlane_b32 {sgpr}, {a}, 17")),
            7 | 12 => {
                let operation = self.pick([
                    "s_add_co_ci_u32",
                    "s_cselect_b32",
                    "s_or_b32",
                    "s_xnor_b32",
                    "s_pack_lh_b32_b16",
                ]);
                self.alu(&[sgpr, other], format!("{operation} {sgpr}, {sgpr}, {other}"));
            }
            8 => self.alu(&[a, b], format!("v_mov_b32 {a}, {b} row_ror:3")),
            9 => self
                .memory(&[pair, ADDRESS], format!("global_load_b64 {pair}, {ADDRESS}, s[0:1] offset:4096")),
            10 => self.memory(&[pair, a], format!("global_store_b64 {a}, {pair}, s[0:1]")),
            _ => self.memory(&[sgpr], format!("s_load_b32 {sgpr}, s[0:1], 12")),
        }
    }

    pub fn site(&mut self) {
        match self.random.u8(..16) {
            0..4 => self.two_addresses(),
            4 => self.by_lane(),
            5 => self.multicast(),
            6 => self.flat_scratch_base(),
            7 => self.mode_write(),
            8 | 9 => self.e5m3(),
            10 => self.scaled_conversion(),
            11 => {
                let (a, b) = (self.vgprs(1), self.vgprs(1));
                self.memory(
                    &[a, b],
                    format!("s_clause 1\nds_store_b32 {a}, {b}\nds_store_2addr_b32 {b}, {a}, {b} offset1:2"),
                );
            }
            _ if self.is_exec_partial => self.two_addresses(),
            _ => self.matrix(),
        }
    }

    fn two_addresses(&mut self) {
        let (stride, dwords) = (self.pick(["", "_stride64"]), self.pick([1, 2]));
        let (address, result, first, second) =
            (self.vgprs(1), self.vgprs(2 * dwords), self.vgprs(dwords), self.vgprs(dwords));
        let offset = self.random.u8(..);
        let offsets = format!("offset0:{offset} offset1:{}", offset.wrapping_add(self.random.u8(1..)));
        let size = format!("b{}", 32 * dwords);
        match self.random.u8(..5) {
            0 | 1 => self.memory(
                &[result, address],
                format!("ds_load_2addr{stride}_{size} {result}, {address} {offsets}"),
            ),
            2 | 3 => self.memory(
                &[address, first, second],
                format!("ds_store_2addr{stride}_{size} {address}, {first}, {second} {offsets}"),
            ),
            _ => self.memory(
                &[result, first, second],
                format!(
                    "ds_storexchg_2addr{stride}_rtn_{size} {result}, {ADDRESS}, {first}, {second} {offsets}"
                ),
            ),
        }
    }

    fn by_lane(&mut self) {
        let (data, offset, base) =
            (self.vgprs(1), 4 * self.random.u32(..0x4000), 4 * self.random.u32(..0x14000));
        if self.random.bool() {
            self.line(format!("s_wait_xcnt 0\ns_mov_b32 m0, {base:#x}"));
        }
        let action = self.pick(["load", "store"]);
        self.memory(&[data], format!("ds_{action}_addtid_b32 {data} offset:{offset}"));
    }

    fn multicast(&mut self) {
        let (places, shape, result) = (self.sgprs(4), self.sgprs(8), self.vgprs(2));
        match self.random.u8(..4) {
            0 => self.memory(
                &[result, ADDRESS],
                format!("cluster_load_b64 {result}, {ADDRESS}, s[0:1] offset:64"),
            ),
            _ if places.overlaps(shape) => self.line("s_monitor_sleep 0x8000"),
            loads => (0..loads)
                .for_each(|_| self.alu(&[places, shape], format!("tensor_load_to_lds {places}, {shape}"))),
        }
    }

    fn flat_scratch_base(&mut self) {
        let (result, source, sgprs, half) =
            (self.vgprs(2), self.vgprs(2), self.sgprs(2), self.pick(["lo", "hi"]));
        match self.random.u8(..3) {
            0 => self.alu(&[sgprs], format!("s_xor_b64 {sgprs}, {sgprs}, src_flat_scratch_base_{half}")),
            _ => self.alu(
                &[result, source],
                format!("v_add_nc_u64 {result}, src_flat_scratch_base_{half}, {source}"),
            ),
        }
    }

    /// Sets the rounding and denormal modes, or FP16_OVFL, and with them the banks.
    fn mode_write(&mut self) {
        let field = self.pick(["0, 8", "23, 1"]);
        let value = u32::from((self.next_banks() as u8).rotate_left(2)) << 12 | self.random.u32(..256);
        let (field, sgpr) = (format!("hwreg(HW_REG_WAVE_MODE, {field})"), self.sgprs(1));
        // Through a register, the rewriter may lose track of the banks.
        let write = match self.banks_may_disagree && self.random.bool() {
            true => format!("s_mov_b32 {sgpr}, {value:#x}\ns_setreg_b32 {field}, {sgpr}"),
            false => format!("s_setreg_imm32_b32 {field}, {value:#x}"),
        };
        self.alu(&[sgpr], format!("s_wait_xcnt 0\n{write}\ns_nop 0"));
    }

    fn e5m3(&mut self) {
        let [result, a, b] = [(); 3].map(|()| self.vgprs(1));
        let (sgpr, byte) = (self.sgprs(1), self.random.u8(..4));
        let first = self.pick([a.to_string(), a.to_string(), sgpr.to_string(), "0x41234567".into()]);
        let swizzle = self.pick([
            "row_shr:5",
            "row_xmask:9 bank_mask:6 fi:1",
            "row_shl:1 bound_ctrl:1",
            "dpp8:[1,1,7,0,2,3,6,4]",
        ]);
        let line = match self.random.u8(..5) {
            4 => format!("v_cvt_sr_fp8_f32_e64_dpp {result}, {a}, {b} byte_sel:{byte} clamp {swizzle}"),
            0 => format!("v_cvt_f32_fp8_e64 {result}, {first} byte_sel:{byte} clamp"),
            1 => format!("v_cvt_sr_fp8_f32 {result}, {first}, {b} byte_sel:{byte} clamp"),
            2 => format!("v_cvt_pk_fp8_f32 {result}.l, {first}, {b} clamp"),
            _ => format!("v_cvt_pk_fp8_f32 {result}.h, {b}, {first} op_sel:[0,0,1] clamp"),
        };
        self.alu(&[result, a, b, sgpr], line);
    }

    fn scaled_conversion(&mut self) {
        let (count, from, dwords, select) =
            self.pick([(8, "fp4", 1, 4), (16, "fp6", 3, 4), (8, "fp8", 2, 8), (8, "bf8", 2, 8)]);
        let (to, per_vgpr) = self.pick([("f16", 2), ("bf16", 2), ("f32", 1)]);
        let (result, source, scale) = (self.vgprs(count / per_vgpr), self.vgprs(dwords), self.vgprs(1));
        if result.overlaps(source) || result.overlaps(scale) {
            return self.scaled_conversion();
        }
        let select = select + self.random.u8(..4);
        let line =
            format!("v_cvt_scale_pk{count}_{to}_{from} {result}, {source}, {scale} scale_sel:{select}");
        self.alu(&[result, source, scale], line);
    }

    fn matrix(&mut self) {
        let inputs = self.pick(["fp8_fp8", "fp8_bf8", "bf8_fp8", "bf8_bf8"]);
        let [(a_format, a_dwords), (b_format, b_dwords)] = [(); 2].map(|()| self.pick(FORMATS));
        let formats = format!("matrix_a_fmt:MATRIX_FMT_{a_format} matrix_b_fmt:MATRIX_FMT_{b_format}");
        // The name, the sizes of D, A and B, the modifiers, and the slots that B0 needs before any consumer.
        let (name, sizes, modifiers, slots) = match self.random.u8(..6) {
            0 => (format!("f32_16x16x64_{inputs}"), [8, 8, 8], "", 2),
            1 => (format!("f32_16x16x128_{inputs}"), [8, 16, 16], "", 4),
            2 => (format!("f16_16x16x128_{inputs}"), [4, 16, 16], "", 4),
            3 => ("f32_32x16x128_f4".into(), [16, 16, 8], "", 4),
            _ => ("f32_16x16x128_f8f6f4".into(), [8, a_dwords, b_dwords], &*formats, 4),
        };
        let [d, a, b] = sizes.map(|size| self.vgprs(size));
        let other = self.vgprs(sizes[0]);
        let c = self.pick([d, d, other]);
        let addend = self.pick([c.to_string(), c.to_string(), "0".into(), "2.0".into()]);
        let (scaled, scale_size) = match name.ends_with("f4") {
            true => self.pick([("", 0), ("scale_", 1), ("scale16_", 2)]),
            false => ("", 0),
        };
        let scales = [(); 2].map(|()| self.vgprs(scale_size.max(1)));
        let scale_operands =
            if scale_size == 0 { String::new() } else { format!(", {}, {}", scales[0], scales[1]) };
        let sign = self.pick(["", "", "neg_lo:[0,0,1]", "neg_hi:[0,0,1]"]);
        let line =
            format!("v_wmma_{scaled}{name} {d}, {a}, {b}, {addend}{scale_operands} {modifiers} {sign}");
        self.alu(&[d, a, b, c, scales[0], scales[1]], line + &"\nv_nop".repeat(slots));
    }
}
