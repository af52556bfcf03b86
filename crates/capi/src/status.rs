//! Statuses, and the boundary that no panic crosses.

use std::cell::RefCell;
use std::ffi::{CStr, CString, OsStr, c_char};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

/// One of `ROCJITSU_STATUS_*`. After a failure, `wavesmith_last_error` says why.
pub type rj_status_t = u32;
/// The call succeeded.
pub const ROCJITSU_STATUS_SUCCESS: rj_status_t = 0;
/// It failed, for no reason that has a status of its own.
pub const ROCJITSU_STATUS_ERROR: rj_status_t = 1;
/// A pointer is null, or a value is out of range.
pub const ROCJITSU_STATUS_INVALID_ARGUMENT: rj_status_t = 2;
/// Memory or a queue has run out.
pub const ROCJITSU_STATUS_OUT_OF_RESOURCES: rj_status_t = 3;
/// A code object cannot be used.
pub const ROCJITSU_STATUS_INVALID_CODE_OBJECT: rj_status_t = 4;
/// A file cannot be read, or is not what it should be.
pub const ROCJITSU_STATUS_INVALID_FILE: rj_status_t = 5;
/// The call is not available, or not in this mode.
pub const ROCJITSU_STATUS_UNSUPPORTED: rj_status_t = 6;

pub(crate) struct Failure(rj_status_t, String);

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

pub(crate) fn fail<T>(status: rj_status_t, cause: impl ToString) -> Result<T> {
    Err(Failure(status, cause.to_string()))
}

/// Gives an error its status.
pub(crate) trait OrStatus<T> {
    fn or_status(self, status: rj_status_t) -> Result<T>;
}

impl<T, E: ToString> OrStatus<T> for std::result::Result<T, E> {
    fn or_status(self, status: rj_status_t) -> Result<T> {
        self.or_else(|error| fail(status, error))
    }
}

pub(crate) fn required<T>(pointer: Option<T>) -> Result<T> {
    pointer.ok_or("a required pointer is null").or_status(ROCJITSU_STATUS_INVALID_ARGUMENT)
}

/// Stores a result that the caller need not ask for.
pub(crate) fn offer<T>(place: Option<&mut MaybeUninit<T>>, value: T) {
    if let Some(place) = place {
        place.write(value);
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

pub(crate) fn note_error(cause: &str) {
    let text = CString::new(cause.replace('\0', " ")).unwrap_or_default();
    // A thread that is exiting has nobody left to tell.
    _ = LAST_ERROR.try_with(|last| last.replace(text));
}

/// Runs the body of a call.
pub(crate) fn call(body: impl FnOnce() -> Result) -> rj_status_t {
    let bug = |_| fail(ROCJITSU_STATUS_ERROR, "internal error; this is a bug in wavesmith");
    match catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(bug) {
        Ok(()) => ROCJITSU_STATUS_SUCCESS,
        Err(Failure(status, cause)) => {
            note_error(&cause);
            status
        }
    }
}

/// Why this thread's last failed call failed. The text lasts until its next failure.
#[unsafe(no_mangle)]
pub extern "C" fn wavesmith_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// A string that ends in NUL.
#[repr(transparent)]
pub struct rj_string_t(*const c_char);

impl rj_string_t {
    fn bytes(&self) -> Result<&[u8]> {
        // SAFETY: only C makes these, and promises that they are null or strings.
        required((!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes()))
    }

    pub(crate) fn text(&self) -> Result<&str> {
        str::from_utf8(self.bytes()?).or_status(ROCJITSU_STATUS_INVALID_ARGUMENT)
    }

    pub(crate) fn path(&self) -> Result<&Path> {
        Ok(OsStr::from_bytes(self.bytes()?).as_ref())
    }
}
