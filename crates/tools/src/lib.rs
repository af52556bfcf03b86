//! What the commands and the Python package both do.
//!
//! Each tool's options are defined once, as the command line spells them. Its results are data, and
//! what it has to say on the way goes to a [`Console`].

pub mod check;
pub mod code;
pub mod gemm;
pub mod info;
pub mod input;
pub mod listing;
pub mod npy;
pub mod optimise;
pub mod rewrite;
pub mod rocroller;

/// Where a tool's messages go.
pub trait Console: Sync {
    /// Shows whole lines, such as a compiler's warnings.
    fn say(&self, lines: &str);

    /// Hears how far a long job has come.
    fn progress(&self, _done: u64, _total: u64) {}
}

/// The context of an error that a tool has found in its own result.
#[derive(Debug, thiserror::Error)]
#[error("verification failed")]
pub struct Unverified;
