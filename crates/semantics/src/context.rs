//! What a translation depends on besides the code, and why it can stop a wave.

use wavesmith_isa::{Target, WaveSize};

/// The vector registers that a kernel's descriptor gives each wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VectorRegisters {
    /// How many there are, accumulators included.
    pub count: u16,
    /// The place of `a0` among them; `count` where there are no accumulators.
    pub first_accumulator: u16,
}

/// Which silicon of gfx1250 runs the code. Both have the same instruction set on paper.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Stepping {
    /// The first, whose errata are faults here.
    A0,
    /// The one that works as documented. Every other target counts as this.
    #[default]
    B0,
}

/// What stays the same for all the code that a wave runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context {
    /// The target of the code object.
    pub target: Target,
    /// The wave size.
    pub wave_size: WaveSize,
    /// The vector registers.
    pub registers: VectorRegisters,
    /// The silicon.
    pub stepping: Stepping,
    /// Whether matrix instructions round as the hardware's do, which is slow.
    pub exact_matrices: bool,
}

/// Wave state that changes what instructions mean, and so is a constant within a translation.
///
/// The low 32 bits are the MODE register. The others are the lifter's, and start as zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Mode(pub u64);

/// Why an instruction stops its wave for good.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    /// The program counter left mapped memory.
    #[error("there is no code at this address")]
    NoCode,
    /// The bytes are no instruction of the target.
    #[error("{0:#010x} is not an instruction of this target")]
    Undecodable(u32),
    /// The instruction, or this use of it, has no semantics yet.
    #[error("wavesmith does not model {0}")]
    Unmodelled(String),
    /// The instruction names a register that the wave does not have.
    #[error("it uses vector register {index}, but the kernel descriptor allocates {count}")]
    MissingRegister {
        /// The register's place among the wave's.
        index: usize,
        /// How many the wave has.
        count: usize,
    },
    /// The instruction would go wrong on [`Stepping::A0`].
    #[error("gfx1250 A0 {0}; patch the code with `wavesmith rewrite` or --rewrite")]
    Erratum(&'static str),
    /// A wait at a barrier that can never complete, as when it lacks this wave's own signal.
    #[error("deadlock: a wave waits for a signal that can never come")]
    Deadlock,
    /// An instruction that raises the hardware's exception for illegal ones.
    #[error("{0} is an illegal instruction{1}")]
    Illegal(&'static str, &'static str),
    /// The wave has halted itself.
    #[error("{0} halts the wave, and only a debugger could resume it")]
    Halted(&'static str),
    /// `s_trap`, with its number.
    #[error("the kernel raised trap {0}")]
    Trap(u16),
}
