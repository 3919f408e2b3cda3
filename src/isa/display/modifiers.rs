//! The modifiers that follow an instruction's operands.

use std::fmt::{self, Write};

use super::{Printer, immediates};
use crate::isa::field::{buffer, dpp, ds, global, scale, smem, tensor, vop3, vop3p, wmma};
use crate::isa::form::Half;
use crate::isa::row::Modifiers;
use crate::isa::source::DPP8_FETCH_INACTIVE;
use crate::isa::{Field, Format, Inst, Slot, Sreg, op};

impl Printer {
    pub(super) fn modifiers(&mut self) -> fmt::Result {
        let inst = self.inst;
        match inst.format() {
            Format::Vop3 => self.vop3()?,
            Format::Vop3p => self.vop3p()?,
            Format::Ds if inst.op().modifiers() == Modifiers::TwoOffsets => {
                self.number("offset0", inst.get(ds::OFFSET0))?;
                self.number("offset1", inst.get(ds::OFFSET1))?;
            }
            Format::Ds => self.number("offset", inst.get(ds::OFFSET))?,
            Format::Smem if self.has_smem_offset_modifier() => {
                if inst.get(smem::SOFFSET) != u32::from(Sreg::NULL.0) {
                    write!(self, " offset:{}", immediates::text(&inst, smem::IOFFSET))?;
                }
                self.flag("scale_offset", smem::SCALE_OFFSET)?;
                self.cache_policy(smem::TH, smem::SCOPE, smem::NV)?;
            }
            Format::Flat | Format::Global | Format::Scratch | Format::Buffer | Format::Tensor => {
                self.memory()?
            }
            _ => {}
        }
        self.dpp()
    }

    fn flag(&mut self, name: &str, field: Field) -> fmt::Result {
        if self.inst.get(field) == 0 { Ok(()) } else { write!(self, " {name}") }
    }

    fn number(&mut self, name: &str, value: impl Into<i64>) -> fmt::Result {
        match value.into() {
            0 => Ok(()),
            value => write!(self, " {name}:{value}"),
        }
    }

    /// A choice among `names`, which start at the value 1.
    fn choice(&mut self, name: &str, prefix: &str, names: &[&str], value: u32) -> fmt::Result {
        match names.get((value as usize).wrapping_sub(1)) {
            Some(chosen) => write!(self, " {name}:{prefix}{chosen}"),
            None => self.number(name, value),
        }
    }

    /// `count` items of `width` bits each.
    fn list(&mut self, name: &str, bits: u32, count: u32, width: u32) -> fmt::Result {
        let items: Vec<_> =
            (0..count).map(|item| (bits >> (item * width) & ((1 << width) - 1)).to_string()).collect();
        write!(self, " {name}:[{}]", items.join(","))
    }

    /// A list of bits, unless they are all as in `default`.
    fn bits(&mut self, name: &str, bits: u32, count: u32, default: u32) -> fmt::Result {
        if (bits ^ default).trailing_zeros() >= count { Ok(()) } else { self.list(name, bits, count, 1) }
    }

    pub(super) fn truth_table(&mut self, table: u32) -> fmt::Result {
        if table <= 10 { self.number("bitop3", table) } else { write!(self, " bitop3:{table:#x}") }
    }

    fn source_count(&self) -> u32 {
        self.inst.specs().filter(|spec| matches!(spec.slot, Slot::Src0 | Slot::Src1 | Slot::Src2)).count()
            as u32
    }

    fn vop3(&mut self) -> fmt::Result {
        let inst = self.inst;
        let opsel = if self.has_carry() { 0 } else { inst.get(vop3::OPSEL) };
        match inst.op().modifiers() {
            Modifiers::ScaleSelect => self.number("scale_sel", opsel)?,
            Modifiers::Permute => self.bits("op_sel", opsel, 2, 0)?,
            _ if inst.op() == op::V_PERMLANE16_SWAP_B32 => {
                self.number("bound_ctrl", opsel >> 1 & 1)?;
                self.number("fi", opsel & 1)?;
            }
            Modifiers::SourceByte => {
                self.op_sel(opsel & 0b1000)?;
                self.number("byte_sel", (opsel & 1) << 1 | opsel >> 1 & 1)?;
            }
            Modifiers::ResultByte => {
                self.op_sel(opsel & 0b0011)?;
                self.number("byte_sel", opsel >> 2)?;
            }
            Modifiers::TruthTable => {
                self.truth_table(inst.truth_table())?;
                return self.op_sel(opsel);
            }
            _ => self.op_sel(opsel)?,
        }
        self.flag("clamp", vop3::CLAMP)?;
        self.write_str(["", " mul:2", " mul:4", " div:2"][inst.get(vop3::OMOD) as usize])
    }

    /// A bit for each source, then one for the result.
    fn op_sel(&mut self, opsel: u32) -> fmt::Result {
        let count = match self.inst.op() {
            op::V_FMAC_F16 => 3,
            op::V_CNDMASK_B16 => return Ok(()),
            op::V_ASHR_PK_I8_I32 | op::V_ASHR_PK_U8_I32 => 3,
            _ if self.inst.specs().all(|spec| spec.half == Half::None) => return Ok(()),
            _ => self.source_count(),
        };
        let has_result = self.inst.specs().any(|spec| spec.access.writes());
        self.bits("op_sel", (opsel % (1 << count)) | opsel >> 3 << count, count + u32::from(has_result), 0)
    }

    fn vop3p(&mut self) -> fmt::Result {
        const FORMATS: &[&str] = &["BF8", "FP6", "BF6", "FP4"];
        let (inst, count) = (self.inst, self.source_count());
        let modifiers = inst.op().modifiers();
        match modifiers {
            Modifiers::Scales => return self.scales(inst),
            Modifiers::MatrixFormats => {
                let [a, b] = inst.matrix_formats();
                self.choice("matrix_a_fmt", "MATRIX_FMT_", FORMATS, a)?;
                self.choice("matrix_b_fmt", "MATRIX_FMT_", FORMATS, b)?;
            }
            Modifiers::FixedMatrix => self.number("index_key", inst.get(wmma::INDEX_KEY))?,
            Modifiers::Matrix => {
                self.number("index_key", inst.get(wmma::INDEX_KEY))?;
                self.flag("matrix_a_reuse", wmma::A_REUSE)?;
                self.flag("matrix_b_reuse", wmma::B_REUSE)?;
            }
            _ => {
                self.bits("op_sel", inst.get(vop3p::OPSEL), count, 0)?;
                let high = inst.get(vop3p::OPSEL_HI2) << 2 | inst.get(vop3p::OPSEL_HI);
                self.bits("op_sel_hi", high, count, if modifiers == Modifiers::Mix { 0 } else { 0b111 })?;
            }
        }
        if let Some(prefix) = inst.scale_prefix() {
            self.scales(prefix)?;
        }
        if modifiers != Modifiers::Mix {
            self.bits("neg_lo", inst.get(vop3p::NEG), count, 0)?;
            self.bits("neg_hi", inst.get(vop3p::NEG_HI), count, 0)?;
        }
        self.flag("clamp", vop3p::CLAMP)
    }

    fn scales(&mut self, prefix: Inst) -> fmt::Result {
        const FORMATS: &[&str] = &["E5M3", "E4M3"];
        self.choice("matrix_a_scale", "MATRIX_SCALE_", &["ROW1"], prefix.get(scale::A_ROW))?;
        self.choice("matrix_b_scale", "MATRIX_SCALE_", &["ROW1"], prefix.get(scale::B_ROW))?;
        self.choice("matrix_a_scale_fmt", "MATRIX_SCALE_FMT_", FORMATS, prefix.get(scale::A_FORMAT))?;
        self.choice("matrix_b_scale_fmt", "MATRIX_SCALE_FMT_", FORMATS, prefix.get(scale::B_FORMAT))?;
        let field = |field: Field| if self.inst.is_prefixed() { field.in_prefix() } else { field };
        let (a, b) = (field(scale::A_REUSE), field(scale::B_REUSE));
        self.flag("matrix_a_reuse", a)?;
        self.flag("matrix_b_reuse", b)
    }

    fn memory(&mut self) -> fmt::Result {
        let format = self.inst.format();
        if format == Format::Buffer {
            self.flag("idxen", buffer::IDXEN)?;
            self.flag("offen", buffer::OFFEN)?;
        }
        if format == Format::Tensor {
            self.flag("r128", tensor::R128)?;
        } else {
            self.number("offset", self.inst.get_signed(global::IOFFSET))?;
            self.flag("scale_offset", global::SCALE_OFFSET)?;
        }
        self.cache_policy(global::TH, global::SCOPE, global::NV)?;
        if format == Format::Buffer { self.flag("tfe", buffer::TFE) } else { Ok(()) }
    }

    fn cache_policy(&mut self, hint: Field, scope: Field, non_volatile: Field) -> fmt::Result {
        const DEVICE: u32 = 2;
        const SYSTEM: u32 = 3;
        let (hint, scope) = (self.inst.get(hint), self.inst.get(scope));
        let third = |name| if scope == SYSTEM { "BYPASS" } else { name };
        let (prefix, names): (_, &[_]) = match self.inst.op().modifiers() {
            Modifiers::Atomic if scope >= DEVICE => (
                "TH_ATOMIC_",
                &["RETURN", "NT", "NT_RETURN", "CASCADE_RT", "CASCADE_RT", "CASCADE_NT", "CASCADE_NT"],
            ),
            Modifiers::Atomic => ("TH_ATOMIC_", &["RETURN", "NT", "NT_RETURN", "0x4", "0x5", "0x6", "0x7"]),
            Modifiers::Store => ("TH_STORE_", &["NT", "HT", third("WB"), "NT_RT", "RT_NT", "NT_HT", "NT_WB"]),
            _ => ("TH_LOAD_", &["NT", "HT", third("LU"), "NT_RT", "RT_NT", "NT_HT"]),
        };
        self.choice("th", prefix, names, hint)?;
        self.choice("scope", "SCOPE_", &["SE", "DEV", "SYS"], scope)?;
        self.flag("nv", non_volatile)
    }

    fn dpp(&mut self) -> fmt::Result {
        let inst = self.inst;
        if let Some(word) = inst.dpp16() {
            let control = dpp::DPP_CTRL.extract(word);
            let amount = control % 16;
            match control {
                0..=0xFF => self.list("quad_perm", control, 4, 2),
                0x101..=0x10F => write!(self, " row_shl:{amount}"),
                0x111..=0x11F => write!(self, " row_shr:{amount}"),
                0x121..=0x12F => write!(self, " row_ror:{amount}"),
                0x140 => write!(self, " row_mirror"),
                0x141 => write!(self, " row_half_mirror"),
                0x150..=0x15F => write!(self, " row_share:{amount}"),
                0x160..=0x16F => write!(self, " row_xmask:{amount}"),
                _ => write!(self, " dpp_ctrl:{control:#x}"),
            }?;
            write!(
                self,
                " row_mask:{:#x} bank_mask:{:#x}",
                dpp::ROW_MASK.extract(word),
                dpp::BANK_MASK.extract(word)
            )?;
            self.number("bound_ctrl", dpp::BC.extract(word))?;
            self.number("fi", dpp::FI.extract(word))?;
        } else if let Some((selector, word)) = inst.dpp() {
            self.list("dpp8", dpp::LANE_SELECTS.extract(word), 8, 3)?;
            self.number("fi", selector == DPP8_FETCH_INACTIVE)?;
        }
        Ok(())
    }
}
