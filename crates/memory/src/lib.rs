//! Guest address spaces.
//!
//! An [`AddressSpace`] maps guest ranges to host memory. Each worker thread looks addresses up
//! through its own [`View`], which takes no lock once it has seen a region. Host memory that a
//! program registered can vanish at any time, so every access runs under a [`guard`].

mod access;
pub mod guard;
mod host;
mod region;
mod space;
mod view;
mod vmids;

pub use access::{AccessError, Cause};
pub use host::HostMemory;
pub use region::{Backing, MemoryType, Region, Span};
pub use space::{AddressSpace, MissPolicy};
pub use view::View;
pub use vmids::Vmids;
