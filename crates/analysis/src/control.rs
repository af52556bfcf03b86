//! What an instruction does to the program counter.

use std::sync::LazyLock;

use wavesmith_isa::{Instruction, Operation};

/// Where a wave goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// To the next instruction.
    Next,
    /// To a destination, which may be computed.
    Jump,
    /// To a destination or to the next instruction.
    Branch,
    /// To a subroutine, and afterwards to the next instruction.
    Call,
    /// Nowhere.
    End,
}

impl Control {
    /// Where a wave goes after `instruction`.
    #[inline]
    pub fn of(instruction: &Instruction) -> Self {
        static BY_OPERATION: LazyLock<Vec<Control>> = LazyLock::new(|| {
            Operation::all().map(|operation| Control::named(operation.name())).collect()
        });
        BY_OPERATION[instruction.operation().index()]
    }

    fn named(operation: &str) -> Self {
        match operation {
            "s_branch" | "s_setpc_b64" | "s_add_pc_i64" | "s_rfe_b64" | "s_rfe_restore_b64" => {
                Self::Jump
            }
            "s_call_b64" | "s_swappc_b64" => Self::Call,
            "s_code_end" => Self::End,
            _ if operation.starts_with("s_endpgm") => Self::End,
            _ if operation.starts_with("s_cbranch") || operation.starts_with("s_subvector") => {
                Self::Branch
            }
            _ => Self::Next,
        }
    }

    /// Whether the next instruction may follow.
    pub fn falls_through(self) -> bool {
        !matches!(self, Self::Jump | Self::End)
    }
}
