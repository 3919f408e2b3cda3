//! Assembly text, as LLVM prints it. VGPRs appear with their number within the bank.

mod immediates;
mod modifiers;

use std::fmt::{self, Formatter, Write};

use super::constant::{Number, inline_float, inline_integer};
use super::field::{dpp, smem, vop3, vopd3};
use super::form::{Codec, Form, Half, Spec};
use super::index::Encoding;
use super::row::Modifiers;
use super::source::{self, LITERAL64};
use super::{Field, Format, Inst, Op, Slot, Sreg, Value, op};

impl fmt::Display for Inst {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        // Built apart so that a width in the format string applies to the whole.
        let mut printer = Printer { inst: *self, text: String::new() };
        printer.instruction()?;
        f.pad(&printer.text)
    }
}

struct Printer {
    inst: Inst,
    text: String,
}

impl Write for Printer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.text.write_str(text)
    }
}

impl Printer {
    fn instruction(&mut self) -> fmt::Result {
        let inst = self.inst;
        let name = inst.op().name();
        match inst.op() {
            op::UNKNOWN => {
                let words: Vec<_> = inst.words().iter().map(|word| format!("{word:#010x}")).collect();
                return write!(self, ".long {}", words.join(", "));
            }
            _ if let Some([x, y]) = inst.dual_ops() => {
                self.dual_half(x, inst.kind.form.get(), vopd3::NEGX, vopd3::VSRCX2)?;
                self.write_str(" :: ")?;
                return self.dual_half(y, inst.kind.second.get(), vopd3::NEGY, vopd3::VSRCY2);
            }
            op::S_ENDPGM if inst.simm16() == 0 => return self.write_str(name),
            _ if let Some(prefix) = inst.scale_prefix() => {
                let block = if prefix.op() == op::V_WMMA_LD_SCALE16_PAIRED_B64 { "16" } else { "" };
                write!(self, "v_wmma_scale{block}{}", name.trim_start_matches("v_wmma"))?;
            }
            _ => write!(self, "{name}{}", self.suffix())?,
        }
        let (neg, abs) = self.source_modifiers();
        self.operands(inst.specs(), neg, abs)?;
        self.modifiers()
    }

    /// What tells the forms of an opcode apart, if it has several.
    fn suffix(&self) -> &'static str {
        let has = |formats: &[Format]| {
            Encoding::of(self.inst.op()).iter().any(|encoding| formats.contains(&encoding.form().format))
        };
        let has_both = has(&[Format::Vop1, Format::Vop2, Format::Vopc]) && has(&[Format::Vop3]);
        match (self.inst.format(), self.inst.is_dpp()) {
            (Format::Vop3 | Format::Vop3p, true) => "_e64_dpp",
            (Format::Vopc, true) => "",
            (_, true) => "_dpp",
            _ if !has_both || self.inst.specs().next().is_none() => "",
            _ if matches!(self.inst.op(), op::V_CVT_PK_F16_FP8 | op::V_CVT_PK_F16_BF8) => "",
            (Format::Vop3, _) => "_e64",
            _ if self.inst.op() == op::V_READFIRSTLANE_B32 => "",
            _ => "_e32",
        }
    }

    fn dual_half(&mut self, op: Op, form: &Form, neg: Field, third: Field) -> fmt::Result {
        write!(self, "v_dual{}", op.name().trim_start_matches('v'))?;
        let neg = if form.format == Format::Vopd3 { self.inst.get(neg) } else { 0 };
        let is_shown = |spec: &&Spec| spec.codec != Codec::Vcc;
        self.operands(form.specs().iter().filter(is_shown), neg, 0)?;
        if op.modifiers() == Modifiers::TruthTable {
            self.truth_table(self.inst.get(third))?;
        }
        Ok(())
    }

    /// A bit for each source that is negated, and for each whose absolute value is taken.
    fn source_modifiers(&self) -> (u32, u32) {
        let inst = self.inst;
        match (inst.format(), inst.op().modifiers()) {
            (_, Modifiers::TruthTable) => (0, 0),
            (Format::Vop3, _) if self.has_carry() => (inst.get(vop3::NEG), 0),
            (Format::Vop3, _) | (_, Modifiers::Mix) => (inst.get(vop3::NEG), inst.get(vop3::ABS)),
            (Format::Vop1 | Format::Vop2 | Format::Vopc, _) if let Some(word) = inst.dpp16() => {
                let pair = |first: Field, second: Field| first.extract(word) | second.extract(word) << 1;
                (pair(dpp::SRC0_NEG, dpp::SRC1_NEG), pair(dpp::SRC0_ABS, dpp::SRC1_ABS))
            }
            _ => (0, 0),
        }
    }

    fn has_carry(&self) -> bool {
        self.inst.specs().any(|spec| spec.field == vop3::SDST)
    }

    fn operands<'a>(&mut self, specs: impl Iterator<Item = &'a Spec>, neg: u32, abs: u32) -> fmt::Result {
        let mut separator = " ";
        for spec in specs {
            let Some(text) = self.operand(spec) else { continue };
            let bit = [Slot::Src0, Slot::Src1, Slot::Src2].iter().position(|&slot| slot == spec.slot);
            let is_set = |bits: u32| bit.is_some_and(|bit| bits >> bit & 1 != 0);
            self.write_str(std::mem::replace(&mut separator, ", "))?;
            match (is_set(neg), is_set(abs)) {
                (false, false) => write!(self, "{text}"),
                (false, true) => write!(self, "|{text}|"),
                (true, true) => write!(self, "-|{text}|"),
                (true, false) if text.starts_with(['v', 's', 't', 'm', 'e', 'n']) => write!(self, "-{text}"),
                (true, false) => write!(self, "neg({text})"),
            }?;
        }
        Ok(())
    }

    /// The text of an operand, unless it is left out.
    fn operand(&self, spec: &Spec) -> Option<String> {
        let inst = self.inst;
        if matches!(spec.codec, Codec::Imm | Codec::Simm) {
            return Some(immediates::text(&inst, spec.field));
        }
        let operand = inst.resolve(spec)?;
        Some(match operand.value {
            Value::Vgpr { index, .. } if spec.half == Half::None => tuple("v", index, operand.dwords),
            Value::Vgpr { index, .. } => {
                format!("v{index}.{}", if inst.selects_high_half(spec) { 'h' } else { 'l' })
            }
            Value::Scalar(first) => scalar(first, operand.dwords),
            Value::Constant(value) => self.constant(spec, inst.get(operand.field) as u8, value),
            Value::Special(code) => special(code),
            Value::Null => match inst.format() {
                Format::Flat => return None,
                Format::Tensor if spec.field.word() == 2 && spec.dwords == 4 => return None,
                Format::Global | Format::Scratch if inst.op() != op::TENSOR_SAVE => "off".into(),
                Format::Buffer if spec.codec == Codec::BufferAddress => "off".into(),
                Format::Smem if spec.field == smem::SOFFSET && self.has_smem_offset_modifier() => {
                    immediates::text(&inst, smem::IOFFSET)
                }
                _ => "null".into(),
            },
        })
    }

    /// Whether an SMEM instruction's constant offset is no operand of its own.
    fn has_smem_offset_modifier(&self) -> bool {
        self.inst.specs().last().is_some_and(|spec| spec.field == smem::SOFFSET)
    }

    fn constant(&self, spec: &Spec, code: u8, value: u64) -> String {
        if let Some(integer) = inline_integer(code) {
            return integer.to_string();
        }
        match inline_float(code) {
            Some(_) if spec.half != Half::None && spec.number == Number::B32 => {
                return format!("{:#x}", Number::F16.inline(code).unwrap_or_default());
            }
            Some(float) if spec.number.is_64_bit() && float.abs() < 0.5 => return format!("{float:.17}"),
            Some(float) => return format!("{:?}", float as f32),
            None => {}
        }
        if self.inst.op() == op::S_SETREG_IMM32_B32 {
            return immediates::small_in_decimal(value as u32);
        }
        // A literal that the assembler would shorten is marked as one.
        let short = spec.number.literal(value);
        match short {
            Some(short) if spec.number == Number::F64 => format!("{short:#x}"),
            Some(_) if code == LITERAL64 => format!("lit64({value:#x})"),
            _ if spec.codec != Codec::Literal && spec.number.inline_code(value).is_some() => {
                format!("lit({value:#x})")
            }
            _ if spec.half != Half::None => format!("{:#x}", value as u16),
            _ => format!("{:#x}", self.inst.literal().unwrap_or_default()),
        }
    }
}

fn tuple(prefix: &str, first: u8, count: u8) -> String {
    match count {
        1 => format!("{prefix}{first}"),
        _ => format!("{prefix}[{first}:{}]", u32::from(first) + u32::from(count) - 1),
    }
}

fn scalar(first: Sreg, count: u8) -> String {
    let name = match (first, count) {
        (Sreg::VCC_LO, 1) => "vcc_lo",
        (Sreg::VCC_LO, _) => "vcc",
        (Sreg::VCC_HI, _) => "vcc_hi",
        (Sreg::M0, _) => "m0",
        (Sreg::EXEC_LO, 1) => "exec_lo",
        (Sreg::EXEC_LO, _) => "exec",
        (Sreg::EXEC_HI, _) => "exec_hi",
        _ if first >= Sreg::TTMP0 => return tuple("ttmp", first.0 - Sreg::TTMP0.0, count),
        _ => return tuple("s", first.0, count),
    };
    name.into()
}

fn special(code: u8) -> String {
    let name = match code {
        source::FLAT_SCRATCH_BASE_LO => "flat_scratch_base_lo",
        source::FLAT_SCRATCH_BASE_HI => "flat_scratch_base_hi",
        source::SHARED_BASE => "shared_base",
        source::SHARED_LIMIT => "shared_limit",
        source::SCC => "scc",
        _ => return format!("src_reserved_{code}"),
    };
    format!("src_{name}")
}
