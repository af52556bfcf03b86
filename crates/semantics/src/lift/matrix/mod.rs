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

pub(super) fn find(name: &str) -> Option<Rule> {
    match shape::Name::parse(name) {
        Some(name) => {
            rule(move |l| multiply::multiply(l, name.on(l.context.target, l.context.wave_size)))
        }
        None => transpose::find(name),
    }
}
