//! Puts the driver under an unmodified program.
//!
//! A supervisor makes a [`session`]'s folder, and preloads this crate into the program. There the
//! hooks route `/dev/kfd`, the render nodes and the topology to the driver. Each process sends its
//! [`report`]s back to the supervisor.

mod code_check;
mod disguise;
mod hooks;
mod listener;
mod loaded;
mod process;
pub mod report;
pub mod session;
mod signal_wait;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use code_check::{RUNTIME_LIBRARY, targets_known_to};
pub use disguise::targets as disguised_targets;

/// A panic inside a hook aborts the program, so poisoning carries no news.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
