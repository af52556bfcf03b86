//! Instructions on floats, scalar ones included.

mod arithmetic;
mod convert;
mod directed;
mod division;
mod dot;
mod elementary;
mod format;
mod operands;
mod scaling;
mod small;
mod small_convert;
mod value;

pub use format::Format;
pub use small::{Small, power_of_two};
pub use value::Float;

use super::Rule;

pub fn find(name: &str) -> Option<Rule> {
    [dot::find, small_convert::find, convert::find, arithmetic::find]
        .iter()
        .find_map(|find| find(name))
}
