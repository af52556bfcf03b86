//! Watches kernels as they run.
//!
//! Observers live in the process that has the GPU, and send [`Record`]s as they go, since that
//! process may end at any moment. The command that the user ran gathers them.

pub mod capture;
pub mod check;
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
    /// Whether to look for bugs in them.
    pub check: bool,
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
    /// A bug has shown for the first time.
    Finding(Box<check::Finding>),
    /// More has been checked.
    Checked(check::Totals),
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
    /// The program's allocations, which are followed in every run.
    pub heap: Arc<check::Heap>,
    /// The checker, if it is wanted.
    pub checker: Option<Arc<check::Checker>>,
}

impl Observers {
    /// Those that `options` asks for.
    pub fn new(options: &Options, sink: Sink) -> Self {
        let heap = Arc::<check::Heap>::default();
        let checker =
            || Arc::new(check::Checker::new(heap.clone(), &options.selection, sink.clone()));
        let inspectors = options.inspect.observers(&options.selection, &sink);
        Self { inspectors, checker: options.check.then(checker), heap }
    }

    /// For [`wavesmith_machine::Options::observers`].
    pub fn all(&self) -> Vec<Arc<dyn Observer>> {
        // The others are to see the guest's code without the checker's.
        self.inspectors
            .iter()
            .cloned()
            .chain(self.checker.iter().map(|it| it.clone() as _))
            .collect()
    }
}
