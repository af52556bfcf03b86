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
    /// How often generated code called Rust, other than for a matrix product. That is slow.
    pub helper_calls: u64,
    /// The instructions that ran whose last bits can differ from a GPU's.
    pub approximate: Vec<String>,
    /// Time spent translating, by the thread that spent most.
    pub compile_seconds: f64,
    /// Time from the packet's start to its completion, less the translating.
    pub run_seconds: f64,
}
