//! AMD GPU assembly text, in LLVM's syntax.

mod cursor;
mod expression;
mod parse;
mod print;
mod symbols;
mod syntax;
mod text;

pub use parse::{ParseError, Parser};
pub use print::print;
