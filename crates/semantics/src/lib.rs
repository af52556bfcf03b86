//! The wave IR, and what each AMD GPU instruction means in it.
//!
//! [`lift`] turns one instruction into [`ir`]; [`region`] joins many into a function that an
//! engine can run.

pub mod aperture;
mod context;
pub mod ir;
pub mod lift;
pub mod region;
mod register;
mod request;

pub use context::{Cause, Context, Mode, Stepping, VectorRegisters};
pub use register::Reg;
pub use request::{Request, Service};

/// The places of the set bits, lowest first.
#[inline]
pub fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}
