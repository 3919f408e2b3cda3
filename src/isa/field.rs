//! The bit fields of each format, named as in the ISA guide.

/// A run of bits within one word of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    low: u8,
    width: u8,
}

impl Field {
    /// The field of an operand that the opcode implies. It reads as zero and ignores writes.
    pub const NONE: Self = Self { low: 0, width: 0 };

    /// Bits `high` down to `low`, counted over the whole instruction.
    ///
    /// # Panics
    /// If they are not in one of the first four words.
    pub const fn bits(high: u8, low: u8) -> Self {
        assert!(low <= high && high < 128 && high / 32 == low / 32);
        Self { low, width: high - low + 1 }
    }

    /// The same field of a scaled WMMA's prefix, for use on the whole instruction.
    #[inline]
    pub const fn in_prefix(self) -> Self {
        // Fields count from the body, and word numbers wrap at four.
        Self { low: self.low | 64, width: self.width }
    }

    /// The number of bits.
    #[inline]
    pub const fn width(self) -> u8 {
        self.width
    }

    #[inline(always)]
    pub(super) const fn low(self) -> u8 {
        self.low
    }

    #[inline]
    pub(super) const fn word(self) -> usize {
        self.low as usize / 32
    }

    /// The largest value.
    #[inline(always)]
    pub const fn max(self) -> u32 {
        ((1u64 << (self.width % 64)) - 1) as u32
    }

    /// The value, given the word that holds the field.
    #[inline]
    pub const fn extract(self, word: u32) -> u32 {
        word >> (self.low % 32) & self.max()
    }

    /// `word` with the low bits of `value` in this field.
    #[inline]
    pub const fn insert(self, word: u32, value: u32) -> u32 {
        word & !(self.max() << (self.low % 32)) | (value & self.max()) << (self.low % 32)
    }
}

macro_rules! fields {
    ($($(#[$doc:meta])* $format:ident { $($name:ident $high:literal : $low:literal),* $(,)? })*) => {$(
        $(#[$doc])*
        pub mod $format {
            use super::Field;
            $(
                #[doc = concat!("Bits ", $high, ":", $low, ".")]
                pub const $name: Field = Field::bits($high, $low);
            )*
        }
    )*};
}

fields! {
    /// SOP1, SOP2, SOPC, SOPK and SOPP.
    sop { SSRC0 7:0, SSRC1 15:8, SIMM16 15:0, SDST 22:16 }
    /// The parts of SIMM16 in `s_getreg_b32` and `s_setreg*`. SIZE is the width less one.
    hwreg { ID 5:0, OFFSET 10:6, SIZE 15:11 }
    /// The counters in SIMM16 of `s_wait_alu`.
    depctr { SA_SDST 0:0, VA_VCC 1:1, VM_VSRC 4:2, HOLD_CNT 7:7, VA_SSRC 8:8, VA_SDST 11:9, VA_VDST 15:12 }
    /// The parts of SIMM16 in `s_delay_alu`.
    delay { INSTID0 3:0, INSTSKIP 6:4, INSTID1 10:7 }
    /// SMEM. SBASE holds half the register number, and IOFFSET is signed.
    smem { SBASE 5:0, SDATA 12:6, NV 20:20, SCOPE 22:21, TH 24:23, IOFFSET 55:32, SCALE_OFFSET 56:56, SOFFSET 63:57 }
    /// VOP1, VOP2 and VOPC.
    vop { SRC0 8:0, VSRC1 16:9, VDST 24:17 }
    /// VOP3. Opcodes with a carry have SDST in place of ABS and OPSEL.
    vop3 {
        VDST 7:0, ABS 10:8, OPSEL 14:11, SDST 14:8, CLAMP 15:15,
        SRC0 40:32, SRC1 49:41, SRC2 58:50, OMOD 60:59, NEG 63:61,
    }
    /// VOP3P.
    vop3p {
        VDST 7:0, NEG_HI 10:8, OPSEL 13:11, OPSEL_HI2 14:14, CLAMP 15:15,
        SRC0 40:32, SRC1 49:41, SRC2 58:50, OPSEL_HI 60:59, NEG 63:61,
    }
    /// What VOP3P's modifier bits mean in a WMMA. The f8f6f4 opcode has formats where others have reuse bits.
    wmma {
        ABS_C 10:10, INDEX_KEY 12:11, A_REUSE 13:13, B_REUSE 14:14, NEG_C 63:63,
        A_FORMAT 13:11, B_FORMAT_HIGH 14:14, B_FORMAT_LOW 60:59,
    }
    /// What they mean in a scale prefix. See [`Field::in_prefix`].
    scale { B_FORMAT 9:8, A_ROW 11:11, A_REUSE 13:13, B_REUSE 14:14, B_ROW 59:59, A_FORMAT 62:61 }
    /// A DPP word, counted from its own first bit. DPP8 has only SRC0 and LANE_SELECTS.
    dpp {
        SRC0 7:0, DPP_CTRL 16:8, FI 18:18, BC 19:19, SRC0_NEG 20:20, SRC0_ABS 21:21, SRC1_NEG 22:22, SRC1_ABS 23:23,
        BANK_MASK 27:24, ROW_MASK 31:28, LANE_SELECTS 31:8,
    }
    /// VOPD. VDSTY lacks its lowest bit, which is the opposite of VDSTX's.
    vopd { SRCX0 8:0, VSRCX1 16:9, OPY 21:17, OPX 25:22, SRCY0 40:32, VSRCY1 48:41, VDSTY 55:49, VDSTX 63:56 }
    /// VOPD3.
    vopd3 {
        SRCX0 8:0, OPY 17:12, OPX 23:18, SRCY0 40:32, NEGX 43:41, NEGY 46:44, VSRCX1 55:48, VSRCX2 63:56,
        VDSTX 71:64, VSRCY1 79:72, VSRCY2 87:80, VDSTY 95:88,
    }
    /// VDS. Instructions with one address use OFFSET, which spans OFFSET0 and OFFSET1.
    ds { OFFSET0 7:0, OFFSET1 15:8, OFFSET 15:0, ADDR 39:32, DATA0 47:40, DATA1 55:48, VDST 63:56 }
    /// VGLOBAL, VFLAT and VSCRATCH. IOFFSET is signed.
    global {
        SADDR 6:0, NV 7:7, VDST 39:32, SCALE_OFFSET 48:48, SVE 49:49, SCOPE 51:50, TH 54:52, VSRC 62:55,
        VADDR 71:64, IOFFSET 95:72,
    }
    /// VBUFFER.
    buffer {
        SOFFSET 6:0, NV 7:7, TFE 22:22, VDATA 39:32, RSRC 47:41, SCOPE 51:50, TH 54:52, FORMAT 61:55,
        OFFEN 62:62, IDXEN 63:63, VADDR 71:64, IOFFSET 95:72,
    }
    /// Tensor transfers. Each group names the first SGPR of a part of the descriptor.
    tensor { R128 4:4, NV 7:7, SCOPE 51:50, TH 54:52, GROUP0 71:64, GROUP1 79:72, GROUP2 87:80, GROUP3 95:88 }
}
