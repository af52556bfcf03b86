//! The functions that we interpose. The `wavesmith` crate's `exports.map` lists them all.
//!
//! Unless its path, descriptor or memory is ours, a libc hook allocates nothing, waits for no thread
//! that does, and keeps `errno`. On x86-64 a variadic function's integer arguments are passed as
//! fixed ones would be.

mod device;
mod files;
mod heap;
mod loader;
mod modules;
mod order;
mod paths;
mod rocm;
mod signals;

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

use rustix::io::Errno;

use crate::{loaded, report};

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

    /// Also finds a library that was opened with `RTLD_LOCAL`, as Python's modules are.
    fn address_in(&self, library: &str) -> *mut c_void {
        // SAFETY: the names are C strings. The library is loaded already, and stays so.
        self.address_or(|name| unsafe {
            let mut address = libc::dlsym(libc::RTLD_NEXT, name.as_ptr());
            if address.is_null()
                && let Some(path) = loaded::library(library)
            {
                let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
                address =
                    if handle.is_null() { handle } else { libc::dlsym(handle, name.as_ptr()) };
            }
            if address.is_null() {
                report::fail(format!("{name:?} was called, but {library} is not loaded"));
            }
            address
        })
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

/// A function of one of ROCm's libraries, whether or not we hide it.
macro_rules! original {
    ($library:expr, $name:ident($($type:ty),*) -> $result:ty) => {{
        static ORIGINAL: super::Original = super::Original::new(concat!(stringify!($name), "\0"));
        type Function = unsafe extern "C" fn($($type),*) -> $result;
        // SAFETY: the function has this signature.
        unsafe { std::mem::transmute::<*mut std::ffi::c_void, Function>(ORIGINAL.address_in($library)) }
    }};
}

/// Defines a hook on such a function, in whose body `$original` is the one that it hides.
macro_rules! runtime_hook {
    ($library:expr, fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = |$original:ident| $body:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            let $original = super::original!($library, $name($($type),*) -> $result);
            // SAFETY: the caller keeps the original's contract.
            unsafe { $body }
        }
    };
}
pub use loader::rewrite;
use {hook, on_load, original, runtime_hook};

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
