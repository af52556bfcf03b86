//! Static analyses of AMD GPU machine code.
//!
//! They work on a slice of [`Statement`]s, usually one function, and name instructions by their
//! index in it. The caller says where branches lead, so code may come from a binary or from text.

mod class;
mod control;
mod cycles;
mod graph;
pub mod hazards;
mod lds;
mod listing;
mod liveness;
mod path;
mod platform;
mod register_set;
mod routine;
mod step;
mod timing;
mod vgpr_banks;
pub mod waits;

pub use class::Class;
pub use control::Control;
pub use cycles::{Clock, Cost, Estimate};
pub use graph::{Block, Destination, Graph, Statement};
pub use lds::{LdsBanks, LdsCost, LdsDirection};
pub use listing::{Addend, Decoder, Listing, PC_REACH, addend, distance_added, in_context};
pub use liveness::Liveness;
pub use path::{Lapse, Path, PathKey, Placed};
pub use platform::Platform;
pub use register_set::RegisterSet;
pub use routine::{Finding, Problem, Repair, Routine};
pub use step::{SCHEDULING_MODE, Span, Step, Tokens, Use};
pub use timing::Timing;
pub use vgpr_banks::{Banks, VgprBanks};
