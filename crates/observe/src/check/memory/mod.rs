//! Checks each access against the bounds of its memory, and against earlier accesses.

mod bytes;
mod copy;
pub mod footprint;
pub mod global;
pub mod lds;
pub mod model;
pub mod order;
mod put_off;
mod runs;
mod scratch;
pub mod shadow;
pub mod site;
