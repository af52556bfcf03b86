//! The KFD, DRM and sysfs that ROCm sees.
//!
//! [`Gpus`] describes the hardware and writes its topology. A [`Driver`] serves one process: it
//! hands out device descriptors, and turns ioctls on them into calls on a machine.

mod driver;
mod drm;
mod events;
mod files;
mod gpus;
mod huge_pages;
mod ioctl;
mod ip_blocks;
mod kfd;
mod memory;
mod pages;
mod pci;
mod queues;
mod sharing;
mod svm;
mod topology;
mod usage;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use driver::{Driver, Node};
pub use gpus::Gpus;
pub use ioctl::{Error, Request};

/// No lock here guards an invariant that a panic could leave half made.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
