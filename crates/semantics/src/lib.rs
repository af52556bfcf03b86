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
pub use wavesmith_isa::set_bits;
