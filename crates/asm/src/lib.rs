//! AMD GPU assembly text, in LLVM's syntax.

mod assemble;
mod cursor;
mod descriptor;
mod disassemble;
mod expression;
mod metadata;
mod parse;
mod print;
mod symbols;
mod syntax;
mod text;

pub use assemble::{
    Assembled, Diagnostic, Diagnostics, Options, Program, Statement, StatementKind, assemble, read,
};
pub use disassemble::{Listing, Summary, disassemble};
pub use parse::{ParseError, Parser};
pub use print::print;
