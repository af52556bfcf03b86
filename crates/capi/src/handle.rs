//! Handles are freed once they have been destroyed and their last reference released.

use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::AcqRel;

use crate::status::{Result, required};

/// Twice the references, plus one until the handle is destroyed.
pub(crate) struct Count(AtomicU64);

impl Count {
    pub fn new(references: u64) -> Self {
        Self((2 * references + 1).into())
    }

    pub fn retain(&self) {
        self.0.fetch_add(2, AcqRel);
    }

    /// Whether the handle is now unused. A release with no reference to release does nothing.
    pub fn release(&self) -> bool {
        let order = std::sync::atomic::Ordering::Acquire;
        self.0.fetch_update(AcqRel, order, |count| count.checked_sub(2)) == Ok(2)
    }

    /// Whether the handle is now unused.
    pub fn destroy(&self) -> bool {
        self.0.fetch_and(!1, AcqRel) == 1
    }
}

/// Stores a new handle for the caller, or null if it cannot be made.
pub(crate) fn create<T>(
    place: Option<&mut MaybeUninit<*mut T>>,
    make: impl FnOnce() -> Result<T>,
) -> Result {
    let place = required(place)?.write(std::ptr::null_mut());
    *place = Box::into_raw(Box::new(make()?));
    Ok(())
}

/// Defines `PREFIX_retain`, `PREFIX_release` and `PREFIX_destroy` for a type with a `count`.
macro_rules! counted {
    ($type:ty, $prefix:literal) => {
        const _: () = {
            #[unsafe(export_name = concat!($prefix, "_retain"))]
            extern "C" fn retain(handle: Option<&$type>) {
                handle.inspect(|handle| handle.count.retain());
            }

            #[unsafe(export_name = concat!($prefix, "_release"))]
            extern "C" fn release(handle: *mut $type) {
                free_if(handle, $crate::handle::Count::release);
            }

            #[unsafe(export_name = concat!($prefix, "_destroy"))]
            extern "C" fn destroy(handle: *mut $type) {
                free_if(handle, $crate::handle::Count::destroy);
            }

            fn free_if(handle: *mut $type, is_unused: fn(&$crate::handle::Count) -> bool) {
                // SAFETY: C passes null or a live handle, which came from a box. Only one caller
                // ever finds it unused.
                unsafe {
                    if handle.as_ref().is_some_and(|handle| is_unused(&handle.count)) {
                        $crate::status::call(|| {
                            drop(Box::from_raw(handle));
                            Ok(())
                        });
                    }
                }
            }
        };
    };
}

pub(crate) use counted;
