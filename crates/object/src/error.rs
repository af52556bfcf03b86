//! What can be wrong with a file.

use std::io;

/// This crate's result.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a file cannot be read. Callers add its name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file could not be opened.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is no kind of file that holds GPU code.
    #[error("not a code object, an offload bundle or a program")]
    Unrecognised,
    /// It is cut short or inconsistent.
    #[error("truncated or corrupt {what}: {detail}")]
    Corrupt {
        /// The part that is wrong.
        what: &'static str,
        /// How.
        detail: String,
    },
    /// It is well formed, but we cannot use it.
    #[error("{0}")]
    Unsupported(String),
}

impl Error {
    pub(crate) fn corrupt(what: &'static str, detail: impl ToString) -> Self {
        Self::Corrupt { what, detail: detail.to_string() }
    }

    pub(crate) fn too_large(what: &str, size: u64, limit: u64) -> Self {
        Self::Unsupported(format!("{what} is {size}, above the limit of {limit}"))
    }
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::corrupt("ELF file", error)
    }
}
