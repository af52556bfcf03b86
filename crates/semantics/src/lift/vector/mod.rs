//! Vector instructions, apart from arithmetic on floats.

mod bytes;
pub mod compare;
pub mod dpp;
pub mod integer;
mod lanes;

use super::Rule;

pub fn find(name: &str) -> Option<Rule> {
    [compare::find, lanes::find, bytes::find, integer::find].iter().find_map(|find| find(name))
}
