//! Turns what LLVM printed for an opcode into a row of the table.

use anyhow::{Result, bail};

use super::candidates::{BASE, CARRY, FIRST, OFFSET, RESULT, SECOND, THIRD};
use super::guide::{self, is};
use super::llvm::Decoded;

/// One mnemonic.
pub struct Row {
    pub name: String,
    /// Each format it has, with its opcode there.
    pub encodings: Vec<(&'static str, u32)>,
    /// The format in which `sample` was seen.
    pub format: &'static str,
    pub sample: Decoded,
}

/// The text of the instruction, or of that half of a dual instruction which is under test.
pub fn text_of(decoded: &Decoded) -> &str {
    decoded.text.split(" :: ").find(|half| !half.ends_with(" v1, v2")).unwrap_or_default()
}

/// The mnemonic, without the affixes that name a format.
pub fn name_of(decoded: &Decoded) -> String {
    let mnemonic = text_of(decoded).split(' ').next().unwrap_or_default();
    mnemonic.trim_end_matches("_e32").trim_end_matches("_e64").replace("v_dual_", "v_")
}

/// A register as printed.
#[derive(Clone, Copy)]
struct Printed {
    is_vector: bool,
    number: u32,
    bits: u32,
}

impl Printed {
    fn parse(text: &str) -> Option<Self> {
        let numbers = text.strip_prefix(['v', 's'])?.trim_end_matches(".l").trim_matches(['[', ']']);
        let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
        let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
        let bits = if text.ends_with(".l") { 16 } else { 32 * (last - first + 1) };
        Some(Self { is_vector: text.starts_with('v'), number: first, bits })
    }
}

impl Row {
    /// The row as the `opcodes!` macro takes it.
    pub fn line(&self) -> Result<String> {
        let name = self.name.as_str();
        let encodings: Vec<_> =
            self.encodings.iter().map(|(format, code)| format!("{format} {code:#x}")).collect();
        let known = |names: &[String]| -> Vec<&'static str> {
            let named = |known: &&str| names.iter().any(|name| name == known);
            ["SCC", "VCC", "M0", "EXEC"].into_iter().filter(named).collect()
        };
        let (mut reads, mut writes) =
            (known(&self.sample.implicit_reads), known(&self.sample.implicit_writes));
        guide::complete_implicit(name, &mut reads, &mut writes);
        let mut line = format!(
            "{} {} {} [{}] ({})",
            name.to_uppercase(),
            guide::class(name, self.format),
            guide::modifiers(name, self.format),
            encodings.join(", "),
            self.operands()?.join(", "),
        );
        for (label, list) in [("reads", reads), ("writes", writes), ("is", guide::traits(name).collect())] {
            if !list.is_empty() {
                line += &format!(" {label}({})", list.join(" "));
            }
        }
        Ok(line + ";")
    }

    fn operands(&self) -> Result<Vec<String>> {
        // Commas within parentheses or brackets have either no space behind them or no meaning here.
        let text = text_of(&self.sample).replace(", 0, 1)", ")").replace(", 0, 0)", ")");
        let text = text.split(" th:").next().unwrap_or_default();
        let list = text.split_once(' ').map_or("", |(_, list)| list);
        let texts = list.split(", ").filter_map(|operand| operand.split_whitespace().next());
        let operand = |(position, text)| match Printed::parse(text) {
            Some(register) => self.register(register),
            None => self.immediate(position, text),
        };
        texts.enumerate().map(operand).collect()
    }

    fn immediate(&self, position: usize, text: &str) -> Result<String> {
        let name = self.name.as_str();
        let part = match self.format {
            _ if name.contains("_fmamk_") => return Ok(format!("r Factor {}", self.constant_type())),
            _ if name.contains("_fmaak_") => return Ok(format!("r Addend {}", self.constant_type())),
            "Sopk" if name == "s_setreg_imm32_b32" && position == 1 => "Literal",
            "Sopk" if is(name, "s_movk_* s_cmovk_* s_addk_* s_mulk_*") => "Simm",
            "Smem" if !text.starts_with("0x") => "Count",
            "Smem" => "Ioffset",
            "Sopk" | "Sopp" | "Sop1" => "Imm",
            _ if text == "off" => "Saddr",
            _ => bail!("cannot place `{text}` in `{}`", self.sample.text),
        };
        Ok(format!("r {part} B32 32"))
    }

    fn constant_type(&self) -> &'static str {
        match &self.name[self.name.len() - 3..] {
            "f16" => "F16 32",
            "f64" => "F64 64",
            _ => "B32 32",
        }
    }

    fn register(&self, register: Printed) -> Result<String> {
        let name = self.name.as_str();
        let part = self.part(register)?;
        let uses: Vec<_> =
            self.sample.registers.iter().filter(|used| used.number == register.number).collect();
        let is_result =
            uses.iter().any(|used| used.written) || part.ends_with("dst") && guide::writes_indexed(name);
        // LLVM lists a tied input as a second use of the result's register.
        let is_partial = uses.len() > 1 || register.bits == 16 || guide::keeps_old_result(name);
        let access = match (is_result, is_partial) {
            (false, _) => "r",
            (true, false) => "w",
            (true, true) => "rw",
        };
        let number = match uses.first().map_or(0, |used| used.operand_type) {
            14 | 29 if name.contains("_i64") => "I64",
            14 | 29 => "U64",
            17 | 33 => "F64",
            19 | 21 | 31 | 36 => "F16",
            18 | 20 | 30 | 35 => "Bf16",
            // LLVM types some 16-bit scalar sources as integers.
            _ if access == "r"
                && (is(name, "s_cmp_*_f16 s_cvt_*f32_f16") || self.format == "Sop1" && is(name, "*_f16")) =>
            {
                "F16"
            }
            _ => "B32",
        };
        Ok(format!("{access} {part} {number} {}", register.bits))
    }

    /// Tells from its number which field a register came from.
    fn part(&self, register: Printed) -> Result<&'static str> {
        let name = self.name.as_str();
        let is_flat = matches!(self.format, "Flat" | "Global" | "Scratch");
        Ok(match (self.format, register.number) {
            ("Tensor", BASE) => "Group0",
            ("Tensor", FIRST) => "Group1",
            ("Tensor", SECOND) => "Group2",
            ("Tensor", THIRD) => "Group3",
            ("Smem", FIRST) => "Sdst",
            ("Smem" | "Buffer", BASE) => "Sbase",
            ("Smem" | "Buffer", OFFSET) => "Soffset",
            ("Buffer", RESULT) => "Vdata",
            ("Ds" | "Buffer" | "Flat" | "Global" | "Scratch", FIRST) => "Vaddr",
            (_, BASE) if is_flat => "Saddr",
            (_, RESULT) if name.contains("_to_lds_") => "LdsTo",
            (_, SECOND) if name.contains("_from_lds_") => "LdsFrom",
            (_, RESULT) if is_flat && name.contains("_atomic_") => "Returned",
            ("Ds" | "Flat" | "Global" | "Scratch", SECOND) => "Data0",
            ("Ds", THIRD) => "Data1",
            (_, RESULT) if name == "s_setreg_b32" => "Src0",
            (_, RESULT) if register.is_vector => "Vdst",
            (_, RESULT) if is(name, "v_cmp_*") => "Compare",
            (_, RESULT) => "Sdst",
            ("Vop3", CARRY) => "Carry",
            (_, FIRST) if is(name, "v_wmma_ld_scale*") => "ScaleA",
            (_, SECOND) if is(name, "v_wmma_ld_scale*") => "ScaleB",
            (_, FIRST) if is(name, "*_f8f6f4") => "MatrixA",
            (_, SECOND) if is(name, "*_f8f6f4") => "MatrixB",
            (_, FIRST) => "Src0",
            (_, SECOND) if name.contains("_fmamk_") => "Src2",
            (_, SECOND) => "Src1",
            (_, THIRD) if is(name, "v_cndmask_* *_co_ci_u32") => "Mask",
            (_, THIRD) => "Src2",
            _ => bail!("cannot place register {} in `{}`", register.number, self.sample.text),
        })
    }
}
