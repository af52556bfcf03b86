//! The functions that we interpose. The `wavesmith` crate's `exports.map` lists them all.
//!
//! Unless its path or descriptor is ours, a libc hook allocates nothing, locks nothing and keeps
//! `errno`. On x86-64 a variadic function's integer arguments are passed as fixed ones would be.

mod device;
mod files;
mod heap;
mod loader;
mod order;
mod paths;
mod rocm;
mod signals;

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

use rustix::io::Errno;

/// The definition that a hook hides.
struct Original {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Original {
    const fn new(name_with_nul: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name_with_nul.as_bytes()) else {
            panic!("no NUL")
        };
        Self { name, address: AtomicPtr::new(std::ptr::null_mut()) }
    }

    /// Looks in the libraries that follow ours.
    fn address(&self) -> *mut c_void {
        // SAFETY: the name is a C string.
        self.address_or(|name| unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) })
    }

    fn address_or(&self, find: impl FnOnce(&CStr) -> *mut c_void) -> *mut c_void {
        let mut address = self.address.load(Ordering::Relaxed);
        if address.is_null() {
            address = keeping_errno(|| find(self.name));
            self.address.store(address, Ordering::Relaxed);
        }
        address
    }
}

/// Runs a statement when we are loaded.
macro_rules! on_load {
    ($action:expr) => {
        #[used]
        #[unsafe(link_section = ".init_array")]
        static ON_LOAD: extern "C" fn() = {
            extern "C" fn run() {
                $action;
            }
            run
        };
    };
}

/// Defines a libc hook, in whose body `$original` is the function that it hides.
///
/// `dlsym` takes a lock, so the original is looked up when we are loaded. Only the constructors of
/// libraries that are initialised before us find it missing.
macro_rules! hook {
    (fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = |$original:ident| $body:expr) => {
        const _: () = {
            static ORIGINAL: super::Original = super::Original::new(concat!(stringify!($name), "\0"));
            super::on_load!(ORIGINAL.address());

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),*) -> $result {
                type Function = unsafe extern "C" fn($($type),*) -> $result;
                // SAFETY: the original has the hook's signature, and the caller keeps its contract.
                unsafe {
                    let $original = std::mem::transmute::<*mut std::ffi::c_void, Function>(ORIGINAL.address());
                    $body
                }
            }
        };
    };
}
use {hook, on_load};

// Reads the environment before the program can change it.
on_load!(crate::session::folder());

fn keeping_errno<T>(action: impl FnOnce() -> T) -> T {
    // SAFETY: libc gives every thread its own errno.
    let saved = unsafe { *libc::__errno_location() };
    let result = action();
    set_errno(saved);
    result
}

fn set_errno(errno: c_int) {
    // SAFETY: libc gives every thread its own errno.
    unsafe { *libc::__errno_location() = errno };
}

/// Reports a result as libc does.
fn to_c(result: Result<c_int, Errno>) -> c_int {
    result.inspect_err(|errno| set_errno(errno.raw_os_error())).unwrap_or(-1)
}

/// Writes out what the program has printed, unless one of its threads is in the middle of that.
pub fn flush_standard_output() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
        fn ftrylockfile(stream: *mut libc::FILE) -> c_int;
        fn funlockfile(stream: *mut libc::FILE);
    }
    // SAFETY: libc's standard streams stay valid even when closed.
    unsafe {
        if ftrylockfile(stdout) == 0 {
            libc::fflush(stdout);
            funlockfile(stdout);
        }
    }
}
