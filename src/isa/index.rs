//! The compile-time tables that lead from an instruction's first word, or from an opcode, to a form.

use super::form::{Form, is_dual};
use super::row::each;
use super::table::ROWS;
use super::{Field, Format, Op, op};

/// A form's position in the table.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct FormId(u16);

impl FormId {
    /// The form of an unknown opcode, which has no operands.
    pub const NONE: Self = Self(0);

    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub const fn get(self) -> &'static Form {
        &FORMS[self.index()]
    }
}

/// One opcode in one format. Each half of a dual instruction has encodings of its own.
#[derive(Clone, Copy)]
pub(super) struct Encoding {
    pub opcode: u16,
    form: FormId,
}

impl Encoding {
    /// The encodings of `op`, shortest first.
    #[inline]
    pub fn of(op: Op) -> &'static [Self] {
        &TABLES.encodings[TABLES.first_of_op[op.index()].into()..TABLES.first_of_op[op.index() + 1].into()]
    }

    #[inline]
    pub fn form(&self) -> &'static Form {
        self.form.get()
    }
}

/// Keys number the opcodes of all formats. Key 0 stands for every word that has no format.
pub(super) const KEYS: usize = Page::first_key(Format::ALL.len()) as usize;

/// An opcode field, and the keys of its values.
#[derive(Clone, Copy)]
#[repr(align(8))]
pub(super) struct Page {
    mask: u32,
    first_key: u16,
    shift: u8,
    /// Its kinds have it too, but here it is known one load sooner.
    pub format: Format,
}

impl Page {
    /// The page of the format that a first word announces.
    #[inline(always)]
    pub const fn of(first: u32) -> &'static Self {
        &PAGES[(first >> PAGE_SHIFT) as usize]
    }

    /// The page of a format's opcodes, or of those of its Y half.
    pub const fn new(format: Format, is_y: bool) -> Self {
        let field = if is_y { format.opcode_y() } else { format.opcode() };
        let first_key = Self::first_key(format as usize) + if is_y { format.opcode().max() + 1 } else { 0 };
        Self { shift: field.low(), mask: field.max(), first_key: first_key as u16, format }
    }

    const fn first_key(format: usize) -> u32 {
        let mut key = 1;
        each!((_index, earlier) in Format::ALL.split_at(format).0 => {
            key += earlier.opcode().max() + earlier.opcode_y().max() + 2;
        });
        key
    }

    #[inline(always)]
    pub const fn key(&self, first: u32) -> usize {
        self.first_key as usize + (first.wrapping_shr(self.shift as u32) & self.mask) as usize
    }

    #[inline(always)]
    pub const fn kind(&self, first: u32) -> Kind {
        KINDS[self.key(first)]
    }
}

/// The top nine bits of a first word tell its format.
const PAGE_SHIFT: u32 = 23;

static PAGES: [Page; 512] = {
    let (mut pages, mut top) = ([Page { shift: 0, mask: 0, first_key: 0, format: Format::Sopp }; 512], 0);
    while top < pages.len() {
        if let Some(format) = Format::of((top as u32) << PAGE_SHIFT) {
            pages[top] = Page::new(format, false);
        }
        top += 1;
    }
    pages
};

/// All that decoding finds out about an instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Kind {
    pub form: FormId,
    /// The form of the Y half or of the scale prefix.
    pub second: FormId,
    /// The table has that of the half, and an instruction [`op::V_DUAL`].
    pub op: Op,
    pub format: Format,
    /// In words. The table has 0 for a form that [depends on more](Form::depends_on_more).
    pub len: u8,
}

impl Kind {
    pub const fn unknown(format: Format, len: u8) -> Self {
        Self { form: FormId::NONE, second: FormId::NONE, op: op::UNKNOWN, format, len }
    }

    const fn of(op: Op, id: FormId, form: &Form) -> Self {
        let len = if form.depends_on_more { 0 } else { form.format.base_length() as u8 };
        Self { form: id, op, ..Self::unknown(form.format, len) }
    }
}

/// Runs a block for each encoding of each row.
macro_rules! each_encoding {
    (($op:pat, $row:ident, $format:ident, $opcode:pat, $is_y:ident) => $body:block) => {
        each!((index, $row) in ROWS => {
            each!((_index, &($format, $opcode)) in $row.encodings => {
                each!((_index, &$is_y) in [false, true] => {
                    if !$is_y || is_dual($format) {
                        let $op = Op(index as u16);
                        $body
                    }
                });
            });
        });
    };
}

const ENCODING_COUNT: usize = {
    let mut count = 0;
    each_encoding!((_, row, format, _, is_y) => { count += 1 });
    count
};

/// The form of each encoding, and how many forms there are. They are found in a hash table.
const NUMBERING: ([FormId; ENCODING_COUNT], usize) = {
    let (mut seen, mut ids) = ([(0, FormId::NONE); 2039], [FormId::NONE; ENCODING_COUNT]);
    let (mut encoding, mut count) = (0, 1);
    each_encoding!((op, row, format, _, is_y) => {
        let signature = Form::signature(op, row, format, is_y);
        let mut slot = (signature % seen.len() as u128) as usize;
        while seen[slot].1.0 != 0 && seen[slot].0 != signature {
            slot = (slot + 1) % seen.len();
        }
        if seen[slot].1.0 == 0 {
            seen[slot] = (signature, FormId(count as u16));
            count += 1;
        }
        ids[encoding] = seen[slot].1;
        encoding += 1;
    });
    (ids, count)
};

pub(super) const FORM_COUNT: usize = NUMBERING.1;

struct Tables {
    forms: [Form; FORM_COUNT],
    by_key: [Kind; KEYS],
    encodings: [Encoding; ENCODING_COUNT],
    first_of_op: [u16; Op::COUNT + 1],
    implied_literals: [(Format, Field, u32, u8); 13],
}

static TABLES: Tables = {
    let mut tables = Tables {
        forms: [Form::new(op::UNKNOWN, &ROWS[op::UNKNOWN.index()], Format::Sopp, false); _],
        by_key: [Kind::unknown(Format::Sopp, 0); _],
        encodings: [Encoding { opcode: 0, form: FormId::NONE }; _],
        first_of_op: [0; _],
        implied_literals: [(Format::Sopp, Field::NONE, 0, 0); _],
    };
    let mut key = 1;
    each!((index, &format) in Format::ALL => {
        let end = Page::first_key(index + 1) as usize;
        while key < end {
            tables.by_key[key].format = format;
            key += 1;
        }
    });
    let (ids, mut encoding, mut forms, mut implied) = (NUMBERING.0, 0, 1, 0);
    each_encoding!((op, row, format, opcode, is_y) => {
        let id = ids[encoding];
        if id.index() == forms {
            tables.forms[forms] = Form::new(op, row, format, is_y);
            forms += 1;
        }
        let (form, page) = (&tables.forms[id.index()], Page::new(format, is_y));
        // Some opcodes are too large for the X half.
        if opcode as u32 <= page.mask {
            tables.by_key[(page.first_key + opcode) as usize] = Kind::of(op, id, form);
        }
        if form.implied_words != 0 {
            let field = if is_y { format.opcode_y() } else { format.opcode() };
            tables.implied_literals[implied] = (format, field, opcode as u32, form.implied_words);
            implied += 1;
        }
        tables.encodings[encoding] = Encoding { opcode, form: id };
        tables.first_of_op[op.index() + 1] += 1;
        encoding += 1;
    });
    each!((index, _) in ROWS => { tables.first_of_op[index + 1] += tables.first_of_op[index] });
    tables
};

pub(super) const FORMS: &[Form; FORM_COUNT] = &TABLES.forms;
pub(super) const KINDS: &[Kind; KEYS] = &TABLES.by_key;

/// The format, opcode field and opcode of each encoding that implies a literal, and the literal's words.
pub(super) const IMPLIED_LITERALS: [(Format, Field, u32, u8); 13] = TABLES.implied_literals;
