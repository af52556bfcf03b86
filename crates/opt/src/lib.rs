//! Checks, completes and optimises AMD GPU assembly.
//!
//! A [`Module`] is a file of assembly or of StinkyTofu's IR, as [`Function`]s. Each [`Pass`] edits
//! one function at a time, and every [`Node`] remembers its source, so that what no pass has touched
//! is written back as it was. A code generator builds a [`Function`] itself and has it
//! [completed](Function::complete).

mod addresses;
mod binary;
mod check;
mod function;
mod ir;
mod module;
mod node;
mod op;
pub mod passes;
mod pipeline;
mod remarks;
mod text;
mod verify;

pub use binary::{Code, functions_in};
pub use check::{Complaint, complaints, rule_names};
pub use function::{Flow, Function, FunctionKind};
pub use module::{Format, Module, RegionEnd};
pub use node::{Hold, Item, Node};
pub use op::Op;
pub use passes::{Invocation, Pass, Settings};
pub use pipeline::{Completion, Level};
pub use text::Style;
pub use verify::{Mismatch, Verdict, verify};

/// Why code cannot be read or changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
pub struct Error {
    /// The line of the source, counted from 1.
    pub line: Option<u32>,
    /// What is wrong.
    pub message: String,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { line: None, message: message.into() }
    }

    pub(crate) fn at(node: &Node, message: impl Into<String>) -> Self {
        Self { line: node.line(), message: message.into() }
    }
}

/// The outcome of reading or changing code.
pub type Result<T> = std::result::Result<T, Error>;
