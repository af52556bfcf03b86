//! Why a rewrite fails.

use std::fmt;

/// This crate's result.
pub type Result<T> = std::result::Result<T, Error>;

/// An instruction, as messages name it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// Its kernel or function, demangled.
    pub function: String,
    /// Its distance from that function's start.
    pub offset: u64,
    /// Its text.
    pub instruction: String,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}+{:#x}: `{}`", self.function.escape_debug(), self.offset, self.instruction)
    }
}

/// Why a file cannot be rewritten, or the result is not proven. Callers add the file's name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input cannot be read.
    #[error(transparent)]
    Input(#[from] wavesmith_object::Error),
    /// The input is no linked gfx1250 code, or is inconsistent.
    #[error("{0}")]
    Invalid(String),
    /// The file's layout leaves no way to make a change.
    #[error("{0}")]
    Layout(String),
    /// A site cannot be patched safely.
    #[error("cannot patch {0}: {1}")]
    Refused(Location, String),
    /// A patched site does not do what the original does.
    #[error("verification failed at {0}: {1}")]
    Mismatch(Location, String),
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::Input(error.into())
    }
}
