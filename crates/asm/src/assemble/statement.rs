//! The statements of a file, for tools that edit assembly rather than assemble it.

use std::ops::Range;

use wavesmith_isa::{Instruction, Target};
use wavesmith_object::KernelDescriptor;

use super::Diagnostic;

/// What a statement is.
#[derive(Clone, Debug)]
pub enum StatementKind {
    /// A label's definition.
    Label(String),
    /// An instruction.
    Instruction {
        /// Its bits, with zeros for whatever depends on a label.
        instruction: Instruction,
        /// The expression that names a branch's destination, as written, unless it is a number.
        destination: Option<String>,
        /// Whether its literal or immediate depends on a label or on a later definition.
        is_relocated: bool,
    },
    /// A directive that puts data or padding in a code section, and how many bytes.
    Data(usize),
    /// Any other directive or assignment, with the whole of its block if it has one.
    Directive,
    /// Text that could not be read, and why.
    Error(String),
}

/// A statement, after macros, repetitions and conditions have had their effect.
#[derive(Clone, Debug)]
pub struct Statement {
    /// Its bytes in the source, without comments; for one that a macro call, a repetition or an
    /// inclusion gave, the bytes of that.
    pub span: Range<usize>,
    /// The line on which the span starts, counted from 1.
    pub line: u32,
    /// Whether a macro call, a repetition or an inclusion gave it.
    pub is_expanded: bool,
    /// If one did, its own line with the arguments put in. Otherwise empty.
    pub expanded_text: String,
    /// What it is.
    pub kind: StatementKind,
}

/// A file as [`read`](super::read) finds it.
#[derive(Clone, Debug)]
pub struct Program {
    /// The target, if the file or the options name one.
    pub target: Option<Target>,
    /// Its statements in order.
    pub statements: Vec<Statement>,
    /// The name and descriptor of each sound `.amdhsa_kernel` block. Entry offsets are zero.
    pub kernels: Vec<(String, KernelDescriptor)>,
    /// What is wrong with it. Undefined labels do not count.
    pub diagnostics: Vec<Diagnostic>,
}
