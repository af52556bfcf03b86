//! Why there is no kernel.

use crate::Options;
use crate::options::join;

/// The limit that a choice breaks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    /// The target lacks an instruction.
    #[error("{0}")]
    Instruction(String),
    /// Shapes, sizes or types do not go together.
    #[error("{0}")]
    Choice(String),
    /// The tiles do not fit in LDS.
    #[error("the tiles need {needed} bytes of LDS, and a workgroup can have {available}")]
    Lds {
        /// The bytes that the kernel would need.
        needed: u32,
        /// The target's limit.
        available: u32,
    },
    /// A wave would need too many registers.
    #[error("a wave needs at least {needed} {kind} registers, and can have {available}")]
    Registers {
        /// `vector`, `accumulator` or `scalar`.
        kind: &'static str,
        /// How many the kernel would need.
        needed: u32,
        /// The limit for this target and size of workgroup.
        available: u32,
    },
    /// The loop would be longer than a branch reaches.
    #[error(
        "a wave's share of a tile is {needed} matrix instructions, and at most {available} fit"
    )]
    Code {
        /// How many the tile asks for.
        needed: u32,
        /// The limit.
        available: u32,
    },
}

/// Options for which there is no kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{limit}{}", self.advice())]
pub struct Error {
    /// What stands in the way.
    pub limit: Limit,
    /// The most similar options that work, if any were found.
    pub nearest: Option<Box<Options>>,
    pub(crate) asked: Box<Options>,
}

impl Error {
    fn advice(&self) -> String {
        let Some(nearest) = &self.nearest else { return String::new() };
        let changes = nearest.flags().into_iter().zip(self.asked.flags());
        let changes = changes.filter(|(new, old)| new != old).map(|((flag, value), _)| {
            value.map_or_else(|| format!("no {flag}"), |value| format!("{flag} {value}"))
        });
        format!("; the nearest choice that works is {}", join(changes, " "))
    }
}

/// Fails with [`Limit::Choice`] unless a condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err($crate::Limit::Choice(format!($($message)*)));
        }
    };
}
pub(crate) use require;
