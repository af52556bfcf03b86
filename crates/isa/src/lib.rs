//! AMD GPU targets, instruction tables, decoding and encoding.
//!
//! An [`Instruction`] is its own bits together with the table row, or [`Template`], that explains
//! them. A row lists [`Slot`]s, which say where each operand and field lies, what it may hold and
//! how it is written. Decoding, encoding, printing, parsing and [`Effects`] all read those slots.

mod builder;
mod code;
mod decode;
mod effects;
mod encode;
mod field;
mod instruction;
mod occupancy;
mod operand;
mod rules;
mod slot;
mod table;
mod target;
mod width;

pub use builder::{BuildError, Builder};
pub use decode::{DecodeError, decode};
pub use effects::Effects;
pub use encode::{EncodeError, SourceModifiers};
pub use field::{Encoding, Field};
pub use instruction::{Instruction, MAX_INSTRUCTION_SIZE};
pub use occupancy::{Limit, Occupancy, Resources};
pub use operand::{
    Access, Half, InlineFloat, Operand, OperandType, Register, RegisterFile, Role, Special, Value,
};
pub use rules::Violation;
pub use slot::{Kind, Slot, Syntax, Takes};
pub use table::{Operation, Template, Traits, Variant};
pub use target::{Feature, Generation, Target, UnknownTarget, WaveSize};

/// The places of the set bits, lowest first.
#[inline]
pub fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}
