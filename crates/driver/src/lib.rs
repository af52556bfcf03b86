//! The KFD, DRM and sysfs that ROCm sees.
//!
//! A supervisor makes a [`session`]'s folder, and preloads this crate into a program. There the
//! hooks stand in for `/dev/kfd`, the render nodes and the topology, and the driver turns ioctls
//! into calls on the machine. Each process sends its [`report`]s back to the supervisor.

mod code_check;
mod dmabuf;
mod driver;
mod drm;
mod events;
mod hooks;
mod ioctl;
mod kfd;
mod listener;
mod loaded;
mod memory;
mod pages;
mod queues;
pub mod report;
pub mod session;
mod signal_wait;
mod topology;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use code_check::{RUNTIME_LIBRARY, targets_known_to};

/// A panic inside a hook aborts the program, so poisoning carries no news.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
