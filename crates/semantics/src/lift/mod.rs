//! What each instruction means, as IR.

use wavesmith_isa::Instruction;

use crate::ir::{Builder, Expr, Stop};
use crate::{Cause, Context, Mode};

/// Where a wave goes after an instruction.
pub enum Flow<'a> {
    /// To the next instruction.
    Next,
    /// To `target` if the uniform condition holds, else to the next instruction.
    Branch {
        /// A uniform `Bool`; a constant for an unconditional branch.
        condition: Expr<'a>,
        /// The address.
        target: u64,
    },
    /// Out of the translation. Both values are uniform and 64 bits wide.
    Leave {
        /// Why.
        stop: Stop,
        /// The address at which to go on.
        pc: Expr<'a>,
        /// The [`Mode`] in which to go on.
        mode: Expr<'a>,
    },
}

/// Appends the meaning of the instruction at `pc`. A change of `mode` to a known value is made in
/// place; an unknown one leaves the translation.
///
/// After an error, the wave faults at this instruction; whatever was appended may run first.
pub fn lift<'a>(
    _builder: &'a Builder,
    _context: &Context,
    instruction: &Instruction,
    _pc: u64,
    _mode: &mut Mode,
) -> Result<Flow<'a>, Cause> {
    Err(Cause::Unmodelled(instruction.mnemonic().to_owned()))
}
