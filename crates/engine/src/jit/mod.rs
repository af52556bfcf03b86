//! Compiles the IR to AVX-512 or AVX2.
//!
//! A wave is cut into *strips* as wide as a host vector: 16 lanes or 8.
//!
//! 1. [`lower`] picks x86 instructions on virtual registers ([`mir`]). It runs each stretch of
//!    lane-local work one strip at a time, so that guest registers stay in host registers.
//! 2. [`allocate`] assigns host registers.
//! 3. [`emit`] encodes the result.
//!
//! Each memory access is compiled for one [`plan`]: the memory and the pattern of addresses that it
//! expects. A cheap guard tests that. When it fails, the access is done by [`crate::effects`],
//! which is always right; when it fails often, the region is compiled again with better plans.

mod allocate;
mod assembler;
mod emit;
mod entry;
mod forms;
mod frame;
mod lower;
mod mir;
mod opcodes;
mod plan;
mod prune;
mod quarters;
mod runtime;
mod survey;
mod versions;

pub use runtime::{Runtime, Session};
pub use survey::Survey;
pub use versions::Versions;

/// The host's vector instructions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Isa {
    Avx512,
    Avx2,
}

impl Isa {
    /// The lanes in a strip.
    fn width(self) -> usize {
        self.pick(16, 8)
    }

    /// The first with AVX-512, the second with AVX2.
    fn pick<T>(self, avx512: T, avx2: T) -> T {
        match self {
            Isa::Avx512 => avx512,
            Isa::Avx2 => avx2,
        }
    }
}
