//! Why a wave cannot go on.

use wavesmith_memory::AccessError;
use wavesmith_semantics::Cause;
use wavesmith_semantics::ir::Function;

/// An error of the guest, which ends its dispatch.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind}")]
pub struct Fault {
    /// The wave's place in its workgroup.
    pub wave: usize,
    /// The address of the instruction.
    pub pc: u64,
    /// The lane, where a single one is to blame and is known.
    pub lane: Option<usize>,
    /// What went wrong.
    pub kind: FaultKind,
}

impl Fault {
    /// The fault that `Op::FaultIf(index)` raises.
    pub(crate) fn raised(f: &Function, index: u32, wave: usize) -> Box<Fault> {
        let (pc, cause) = f.faults[index as usize].clone();
        Box::new(Fault { wave, pc, lane: None, kind: cause.into() })
    }
}

/// What went wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FaultKind {
    /// A global access failed.
    #[error("{0}")]
    Memory(#[from] AccessError),
    /// A lane reached beyond its scratch.
    #[error("scratch offset {offset:#x} is beyond the lane's {size} bytes (a stack overflow?)")]
    Scratch {
        /// The offset of the access.
        offset: u32,
        /// The bytes that each lane has.
        size: usize,
    },
    /// A barrier can never complete.
    #[error("{}", Cause::Deadlock)]
    Deadlock {
        /// Each wave that waits, and the address of its instruction.
        waits: Vec<(usize, u64)>,
    },
    /// The instruction itself.
    #[error("{0}")]
    Instruction(#[from] Cause),
}
