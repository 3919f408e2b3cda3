//! The gfx1250 instruction set: lengths, opcodes, operands, encoders and names.
//!
//! Nothing here knows of ELF or of steppings. All tables are built at compile time, and nothing allocates.
//!
//! ```
//! use hotswap_tool::isa::{Inst, Vgpr, asm, field, op};
//!
//! let load = asm::ds_load_b32(Vgpr(1), Vgpr(2)).with(field::ds::OFFSET, 16).inst;
//! assert_eq!(load.to_string(), "ds_load_b32 v1, v2 offset:16");
//!
//! let bytes: Vec<u8> = load.words().iter().flat_map(|word| word.to_le_bytes()).collect();
//! assert_eq!(Inst::decode(&bytes).unwrap().op(), op::DS_LOAD_B32);
//! ```

pub mod asm;
mod banks;
mod constant;
mod display;
mod effects;
mod encode;
pub mod field;
mod form;
mod format;
mod index;
mod inst;
mod length;
mod opcode;
mod operand;
pub mod padding;
mod registers;
mod row;
mod scan;
mod sets;
pub mod source;
mod table;
mod tuple;

pub use banks::{BankNeeds, Banks, Role};
pub use effects::ScalarEffects;
pub(crate) use effects::may_name_scalars;
pub use encode::{Arg, Encoded, encode, encode_vop3, try_encode};
pub use field::Field;
pub use format::Format;
pub use inst::{DecodeError, Inst, instructions};
pub use opcode::{Class, Op};
pub use operand::{Access, Operand, Slot, Value};
pub use registers::{Sreg, Vgpr};
pub use scan::{Filter, scan};
pub use sets::{ScalarSet, VgprSet};
pub use table::op;
pub use tuple::Tuple;
