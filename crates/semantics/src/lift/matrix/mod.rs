//! Matrix instructions: MFMA, SMFMAC, WMMA and SWMMAC.
//!
//! [`Matrix`] says what one of them multiplies, and where each element lies in the registers.

mod dense;
mod layout;
mod multiply;
mod permuted;
mod shape;
mod slots;
mod transpose;

pub use layout::{Coordinates, Place, Side};
pub use shape::{Element, Matrix};
pub use transpose::Transposition;

pub use super::float::{Format, Small};
use super::{Rule, rule};
use crate::Cause;

pub(super) fn find(name: &str) -> Option<Rule> {
    match shape::Name::parse(name) {
        Some(name) => {
            rule(move |l| multiply::multiply(l, name.on(l.context.target, l.context.wave_size)))
        }
        // The decoder has joined those that are in their place with the instruction that follows.
        None if name.contains("ma_ld_scale") => rule(|l| {
            l.fail(Cause::Illegal(
                l.instruction.mnemonic(),
                " unless a product that it scales follows",
            ))
        }),
        None => transpose::find(name),
    }
}

/// Whether an operation multiplies matrices of floats.
pub(super) fn is_of_floats(name: &str) -> bool {
    shape::Name::parse(name).is_some_and(shape::Name::is_of_floats)
}
