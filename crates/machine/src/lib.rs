//! The emulated GPU: queues, packets, dispatch and worker threads.
//!
//! A [`Machine`] serves the queues of one address space. There is no thread for the command
//! processor: workers read the queues between workgroups, so a small kernel is found, run and
//! signalled by one thread.

mod aql;
pub mod as_text;
mod checkpoint;
pub mod config;
mod device;
mod dispatch;
mod host;
mod machine;
mod observer;
mod pm4;
mod poll;
mod queue;
mod report;
pub mod runtime;
mod schedule;
mod sdma;
mod selection;
mod stats;
mod workers;

pub use aql::{packet, signal};
pub use checkpoint::Checkpoint;
pub use device::{Device, NoCode, UnknownDevice};
pub use dispatch::{LaunchError, WorkgroupId};
pub use host::{Host, now};
pub use machine::{Error, Machine, Options};
pub use observer::{DispatchInfo, DispatchObserver, Observer, QueueEvent};
pub use queue::{QueueDescriptor, QueueError, QueueId, QueueKind};
pub use report::{CodeLocation, Fault, FaultKind, Namer, WaveFault, WaveReport, printable};
pub use schedule::Schedule;
pub use selection::{Interval, Selection, WorkgroupBox, fits_pattern};
pub use stats::{DispatchStats, Stats};
pub use wavesmith_engine::{EngineKind, Precision, WaveStatus, Workgroup};
pub use wavesmith_semantics::Stepping;
pub use wavesmith_semantics::region::Instrument;
pub use wavesmith_semantics::{Reg, aperture};
pub use workers::with_signals_blocked;
