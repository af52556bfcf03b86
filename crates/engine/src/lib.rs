//! Wave state, and the interpreter and JIT that run the wave IR.
//!
//! An [`Engine`] holds the translations of one address space. Each thread has a [`Worker`], which
//! runs a [`Workgroup`] until it finishes or should make room for another.

mod barriers;
mod effects;
mod engine;
mod fault;
mod interpreter;
mod jit;
mod recent;
mod requests;
mod snapshot;
#[cfg(test)]
mod tests;
mod translation;
mod wave;
mod worker;
mod workgroup;

pub use engine::{Engine, EngineError, EngineKind};
pub use fault::{Fault, FaultKind};
pub use wave::Wave;
pub use wavesmith_semantics::region::Precision;
pub use worker::{Counters, Outcome, Worker};
pub use workgroup::{Shape, WaveStatus, Workgroup};
