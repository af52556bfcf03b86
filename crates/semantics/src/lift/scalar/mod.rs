//! Scalar instructions, apart from those on floats and memory.

mod alu;
mod barrier;
mod control;
mod divergence;
mod hardware;
mod relative;

use super::Rule;

pub fn find(name: &str) -> Option<Rule> {
    [alu::find, barrier::find, control::find, divergence::find, hardware::find, relative::find]
        .iter()
        .find_map(|find| find(name))
}
