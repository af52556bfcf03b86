//! Watches kernels as they run.
//!
//! Observers live in the process that has the GPU, and send [`Record`]s as they go, since that
//! process may end at any moment. The command that the user ran gathers them.

pub mod capture;
mod chooser;
mod inspect;
mod poison;
pub mod profile;
pub mod trace;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use chooser::Chooser;
pub use inspect::Inspect;
pub use poison::poison;
use serde::{Deserialize, Serialize};
use wavesmith_machine::{Observer, Selection};

/// What to observe.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    /// Which dispatches and workgroups.
    pub selection: Selection,
    /// What to show of them.
    pub inspect: Inspect,
}

/// What an observer has to tell.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Record {
    /// A piece of a profile.
    Profile(profile::Record),
    /// An instruction of a traced wave.
    Trace(trace::Step),
    /// A dispatch has been captured, or could not be.
    Captured(capture::Captured),
}

/// Takes records, from any thread.
pub type Sink = Arc<dyn Fn(Record) + Send + Sync>;

/// A worker that panics has ended the run already.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The observers of one machine.
pub struct Observers {
    inspectors: Vec<Arc<dyn Observer>>,
}

impl Observers {
    /// Those that `options` asks for.
    pub fn new(options: &Options, sink: Sink) -> Self {
        Self { inspectors: options.inspect.observers(&options.selection, &sink) }
    }

    /// For [`wavesmith_machine::Options::observers`].
    pub fn all(&self) -> Vec<Arc<dyn Observer>> {
        self.inspectors.clone()
    }
}
