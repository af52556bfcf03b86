//! Watches kernels as they run.
//!
//! Observers live in the process that has the GPU, and send [`Record`]s as they go, since that
//! process may end at any moment. The command that the user ran gathers them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wavesmith_machine::Observer;

/// What to observe.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {}

/// What an observer has to tell.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Record {}

/// Takes records, from any thread.
pub type Sink = Arc<dyn Fn(Record) + Send + Sync>;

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
