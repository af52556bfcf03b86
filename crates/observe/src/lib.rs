//! Watches kernels as they run.
//!
//! Observers live in the process that has the GPU, and send [`Record`]s as they go, since that
//! process may end at any moment. The command that the user ran gathers them.

mod chooser;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use chooser::Chooser;
use serde::{Deserialize, Serialize};
use wavesmith_machine::{Observer, Selection};

/// What to observe.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    /// Which dispatches and workgroups.
    pub selection: Selection,
}

/// What an observer has to tell.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Record {}

/// Takes records, from any thread.
pub type Sink = Arc<dyn Fn(Record) + Send + Sync>;

/// A worker that panics has ended the run already.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The observers of one machine.
pub struct Observers {}

impl Observers {
    /// Those that `options` asks for.
    pub fn new(_options: &Options, _sink: Sink) -> Self {
        Self {}
    }

    /// For [`wavesmith_machine::Options::observers`].
    pub fn all(&self) -> Vec<Arc<dyn Observer>> {
        Vec::new()
    }
}
