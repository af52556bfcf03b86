//! Assembly: reading it with the assembler, and writing it back.

mod read;
mod upstream;
mod write;

use std::ops::Range;

pub(crate) use read::read;
pub use upstream::Style;
pub(crate) use upstream::{map_registers, tensile_spelling};
pub(crate) use write::{plain, spell};

pub(crate) fn slice<'a>(source: &'a str, range: &Range<u32>) -> &'a str {
    &source[range.start as usize..range.end as usize]
}
