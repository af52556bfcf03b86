//! Static analyses of AMD GPU machine code.
//!
//! They work on a slice of [`Statement`]s, usually one function, and name instructions by their
//! index in it. The caller says where branches lead, so code may come from a binary or from text.

mod control;
mod graph;
mod lds;
mod liveness;
mod register_set;
mod vgpr_banks;

pub use control::Control;
pub use graph::{Block, Destination, Graph, Statement};
pub use lds::{LdsBanks, LdsCost, LdsDirection};
pub use liveness::Liveness;
pub use register_set::RegisterSet;
pub use vgpr_banks::{Banks, VgprBanks};
