//! Wave state, and the interpreter and JIT that run the wave IR.
//!
//! An [`Engine`] holds the translations of one address space. Each thread has a [`Worker`], which
//! runs a [`Workgroup`] until it finishes or should make room for another.

mod barriers;
mod cache;
mod effects;
mod engine;
mod fault;
mod interpreter;
mod jit;
mod requests;
mod router;
mod snapshot;
mod specialisation;
#[cfg(test)]
mod tests;
mod translation;
mod wave;
mod worker;
mod workgroup;

pub use engine::{Engine, EngineError, EngineKind};
pub use fault::{Fault, FaultKind};
pub use specialisation::{Findings, Specialisation};
pub use wave::{EachWave, Wave};
pub use wavesmith_semantics::region::Precision;
pub use worker::{Counters, Outcome, Series, Worker};
pub use workgroup::{Shape, WaveStatus, Workgroup};

/// Locks a mutex. A thread that panics takes the machine down, so poison does not matter.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
