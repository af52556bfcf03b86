//! AMD GPU assembly text.

use wavesmith_isa::Instruction;

/// The instruction in LLVM's spelling.
pub fn print(instruction: &Instruction) -> String {
    instruction.mnemonic().to_owned()
}
