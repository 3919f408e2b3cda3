//! The compile-time tables that lead from an instruction's first word, or from an opcode, to a form.

use super::form::{Form, is_dual};
use super::length::Rule;
use super::row::each;
use super::table::ROWS;
use super::{Field, Format, Op, op};

/// A form's position in the table.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct FormId(u16);

impl FormId {
    /// The form of an unknown opcode, which has no operands.
    pub const NONE: Self = Self(0);

    /// The forms of `op`, shortest first.
    #[inline]
    pub fn of(op: Op) -> impl Iterator<Item = Self> {
        (TABLES.first_of_op[op.index()]..TABLES.first_of_op[op.index() + 1]).map(Self)
    }

    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub const fn get(self) -> &'static Form {
        &FORMS[self.index()]
    }
}

/// An upper bound on keys, which number the opcodes of all formats.
pub(super) const KEYS: usize = 1 << 13;

/// An opcode field, and the keys of its values.
#[derive(Clone, Copy)]
pub(super) struct Page {
    shift: u8,
    mask: u16,
    first_key: u16,
}

impl Page {
    const UNKNOWN: Self = Self { shift: 0, mask: 0, first_key: 0 };
    const NO_Y: Self = Self { first_key: 1, ..Self::UNKNOWN };

    /// The page of a format's opcodes, or of those of its Y half.
    const fn of(format: Format, is_y: bool) -> Self {
        if is_y && !is_dual(format) {
            return Self::NO_Y;
        }
        let (mut first_key, mut index) = (2, 0);
        while index < format as usize {
            first_key += Format::ALL[index].opcode().max() + Format::ALL[index].opcode_y().max() + 2;
            index += 1;
        }
        let field = if is_y { format.opcode_y() } else { format.opcode() };
        first_key += if is_y { format.opcode().max() + 1 } else { 0 };
        Self { shift: field.low(), mask: field.max() as u16, first_key: first_key as u16 }
    }

    #[inline(always)]
    pub const fn key(&self, first: u32) -> usize {
        (self.first_key as usize + (first.wrapping_shr(self.shift as u32) & self.mask as u32) as usize) % KEYS
    }

    #[inline(always)]
    pub const fn entry(&self, first: u32) -> Entry {
        ENTRIES[self.key(first)]
    }
}

/// What a key tells.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub form: FormId,
    /// For a half of a dual instruction, [`op::V_DUAL`].
    pub op: Op,
    /// Whether nothing but its source fields can change the length or the opcode.
    pub is_plain: bool,
}

impl Entry {
    const fn of(id: u16, form: &Form) -> Self {
        let depends_on_more = matches!(
            form.op,
            op::V_ILLEGAL | op::V_WMMA_LD_SCALE_PAIRED_B32 | op::V_WMMA_LD_SCALE16_PAIRED_B64
        );
        let op = if is_dual(form.format) { op::V_DUAL } else { form.op };
        Self { form: FormId(id), op, is_plain: form.implied_words == 0 && !depends_on_more }
    }
}

/// What the top nine bits of a first word tell.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Head {
    pub format: Option<Format>,
    pub opcode: Page,
    pub opcode_y: Page,
    pub rule: Rule,
}

impl Head {
    const SHIFT: u32 = 23;

    #[inline(always)]
    pub const fn of(first: u32) -> &'static Self {
        &HEADS[(first >> Self::SHIFT) as usize]
    }
}

static HEADS: [Head; 512] = {
    let unknown =
        Head { format: None, opcode: Page::UNKNOWN, opcode_y: Page::UNKNOWN, rule: Rule::of(Format::Sopp) };
    let (mut heads, mut top) = ([unknown; 512], 0);
    while top < heads.len() {
        if let Some(format) = Format::of((top as u32) << Head::SHIFT) {
            let (opcode, opcode_y) = (Page::of(format, false), Page::of(format, true));
            heads[top] = Head { format: Some(format), opcode, opcode_y, rule: Rule::of(format) };
        }
        top += 1;
    }
    heads
};

pub(super) const FORM_COUNT: usize = {
    let mut count = 1;
    each!((_index, row) in ROWS => {
        each!((_index, encoding) in row.encodings => {
            count += 1 + is_dual(encoding.0) as usize;
        });
    });
    count
};

struct Tables {
    forms: [Form; FORM_COUNT],
    by_key: [Entry; KEYS],
    first_of_op: [u16; Op::COUNT + 1],
    implied_literals: [(Format, Field, u32, u8); 13],
}

static TABLES: Tables = {
    let unknown = Form::new(op::UNKNOWN, &ROWS[op::UNKNOWN.index()], (Format::Sopp, 0), false);
    let mut tables = Tables {
        forms: [unknown; FORM_COUNT],
        by_key: [Entry { form: FormId::NONE, op: op::UNKNOWN, is_plain: false }; KEYS],
        first_of_op: [FORM_COUNT as u16; Op::COUNT + 1],
        implied_literals: [(Format::Sopp, Field::NONE, 0, 0); _],
    };
    // Having no Y half changes nothing.
    tables.by_key[Page::NO_Y.first_key as usize].is_plain = true;
    let (mut id, mut implied) = (1, 0);
    each!((index, row) in ROWS => {
        tables.first_of_op[index] = id;
        each!((_index, &(format, opcode)) in row.encodings => {
            each!((_index, &is_y) in [false, true] => {
                if !is_y || is_dual(format) {
                    let form = Form::new(Op(index as u16), row, (format, opcode), is_y);
                    let field = if is_y { format.opcode_y() } else { format.opcode() };
                    // Some opcodes are too large for the X half.
                    if opcode as u32 <= field.max() {
                        tables.by_key[(Page::of(format, is_y).first_key + opcode) as usize] = Entry::of(id, &form);
                    }
                    if form.implied_words != 0 {
                        tables.implied_literals[implied] = (format, field, opcode as u32, form.implied_words);
                        implied += 1;
                    }
                    tables.forms[id as usize] = form;
                    id += 1;
                }
            });
        });
    });
    tables
};

pub(super) const FORMS: &[Form; FORM_COUNT] = &TABLES.forms;
pub(super) const ENTRIES: &[Entry; KEYS] = &TABLES.by_key;

/// The format, opcode field and opcode of each form that implies a literal, and the literal's words.
pub(super) const IMPLIED_LITERALS: [(Format, Field, u32, u8); 13] = TABLES.implied_literals;
