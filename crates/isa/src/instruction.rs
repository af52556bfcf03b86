//! A decoded instruction. The bodies arrive with the tables; the signatures are final.
#![allow(unused_variables)]

use crate::{Encoding, Field, Operand, Role, Target, WaveSize};

/// What an instruction does, whatever its target, encoding and spelling.
///
/// Names are LLVM's pseudo-instruction names in lower case, without their form suffixes. Those are
/// mostly the oldest mnemonics: `global_load_dword`, `ds_read_b32`, `s_andn2_b32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Operation(u16);

impl Operation {
    /// How many operations there are.
    pub const COUNT: usize = 0;

    /// Every operation, in the order of their names.
    pub fn all() -> impl ExactSizeIterator<Item = Self> {
        (0..Self::COUNT as u16).map(Self)
    }

    /// The operation of this name.
    pub fn from_name(name: &str) -> Option<Self> {
        None
    }

    /// Its name.
    pub fn name(self) -> &'static str {
        unimplemented!()
    }

    /// A dense index below [`Operation::COUNT`].
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// One machine instruction: its bits, and the table row that explains them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction(());

impl Instruction {
    /// The target that it belongs to.
    pub fn target(&self) -> Target {
        unimplemented!()
    }

    /// The wave size that it was decoded for.
    pub fn wave_size(&self) -> WaveSize {
        unimplemented!()
    }

    /// Its length in bytes, with any literal.
    pub fn size(&self) -> usize {
        unimplemented!()
    }

    /// Its name on this target, without a suffix such as `_e32`.
    pub fn mnemonic(&self) -> &'static str {
        unimplemented!()
    }

    /// What it does. For a VOPD pair, ask its [`halves`](Self::halves).
    pub fn operation(&self) -> Operation {
        unimplemented!()
    }

    /// The family of its encoding.
    pub fn encoding(&self) -> Encoding {
        unimplemented!()
    }

    /// The X and Y operations of a VOPD pair. Both read their sources before either writes.
    pub fn halves(&self) -> Option<[Self; 2]> {
        unimplemented!()
    }

    /// The same instruction under the VGPR banks that the low byte of `s_set_vgpr_msb` selects:
    /// its operands then have their full register numbers.
    pub fn with_vgpr_banks(self, banks: u8) -> Self {
        unimplemented!()
    }

    /// All its operands, in the order of the assembly syntax; implied ones come last.
    pub fn operands(&self) -> impl Iterator<Item = Operand> {
        std::iter::empty()
    }

    /// The (first) operand in `role`.
    pub fn operand(&self, role: Role) -> Option<Operand> {
        unimplemented!()
    }

    /// The value of `field`, if this form has it.
    pub fn field(&self, field: Field) -> Option<i32> {
        unimplemented!()
    }

    /// Whether this form has `field`, and it is not zero.
    pub fn flag(&self, field: Field) -> bool {
        self.field(field).is_some_and(|value| value != 0)
    }

    /// For a branch or `s_call_b64`: the distance in bytes from its own start to its destination.
    pub fn branch_offset(&self) -> Option<i64> {
        unimplemented!()
    }
}

/// Why bytes are not an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The bytes end inside the instruction.
    #[error("the code ends inside an instruction")]
    Truncated,
    /// No instruction of the target has this encoding.
    #[error("{word:#010x} is no {target} instruction")]
    Unknown {
        /// The first dword.
        word: u32,
        /// The target.
        target: Target,
    },
}

/// The most bytes that an instruction takes.
pub const MAX_INSTRUCTION_SIZE: usize = 20;

/// Decodes the instruction at the start of `bytes`.
pub fn decode(target: Target, wave_size: WaveSize, bytes: &[u8]) -> Result<Instruction, DecodeError> {
    let word = u32::from_le_bytes(*bytes.first_chunk().ok_or(DecodeError::Truncated)?);
    Err(DecodeError::Unknown { word, target })
}
