//! What `--stats` writes.

use serde::{Deserialize, Serialize};

/// The statistics of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    /// The engine that ran the code.
    pub engine: String,
    /// Every dispatch, in order of completion.
    pub dispatches: Vec<DispatchStats>,
}

/// The counts and times of one dispatch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DispatchStats {
    /// The kernel's symbol, or its address if it has none.
    pub kernel: String,
    /// Waves started.
    pub waves: u64,
    /// Instructions executed, each counted once for its whole wave.
    pub wave_instructions: u64,
    /// Time spent translating, by the thread that spent most.
    pub compile_seconds: f64,
    /// Time from the packet's start to its completion, less the translating.
    pub run_seconds: f64,
}
