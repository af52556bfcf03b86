//! AMD GPU targets, instruction tables, decoding and encoding.

mod field;
mod instruction;
mod operand;
mod target;

pub use field::{Encoding, Field};
pub use instruction::{DecodeError, Instruction, MAX_INSTRUCTION_SIZE, Operation, decode};
pub use operand::{
    Access, Half, InlineFloat, Operand, OperandType, Register, RegisterFile, Role, Special, Value,
};
pub use target::{Feature, Generation, Target, UnknownTarget, WaveSize};
