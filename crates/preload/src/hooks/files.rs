//! Hooks on the functions that take a path.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::os::fd::IntoRawFd;

use super::paths::{Ours, ours};
use super::{hook, to_c};
use crate::process;

type Path = *const c_char;
type Pointer = *mut c_void;

/// Hooks functions, each of which has an argument named by `$path`, to pass on our replacement.
macro_rules! redirect {
    ($path:ident: $(fn [$($name:ident),+] $arguments:tt -> $result:ty;)*) => {
        $($(redirect!(@one $path $name $arguments $result);)+)*
    };
    (@one $path:ident $name:ident ($($argument:ident: $type:ty),*) $result:ty) => {
        hook!(fn $name($($argument: $type),*) -> $result = |original| {
            let ours = ours($path);
            let $path = ours.as_ref().map_or($path, |ours| ours.replacement.as_ptr());
            original($($argument),*)
        });
    };
}

redirect! { path:
    fn [fopen, fopen64] (path: Path, mode: Pointer) -> Pointer;
    fn [opendir] (path: Path) -> Pointer;
    fn [readlink] (path: Path, text: Pointer, room: usize) -> isize;
    fn [access, eaccess, euidaccess] (path: Path, mode: c_int) -> c_int;
    fn [faccessat] (folder: c_int, path: Path, mode: c_int, flags: c_int) -> c_int;
    fn [stat, stat64, lstat, lstat64] (path: Path, status: Pointer) -> c_int;
    fn [fstatat, fstatat64] (folder: c_int, path: Path, status: Pointer, flags: c_int) -> c_int;
    fn [statx] (folder: c_int, path: Path, flags: c_int, mask: c_uint, status: Pointer) -> c_int;
    // Programs built against glibc before 2.33 call these for `stat` and `lstat`.
    fn [__xstat, __xstat64, __lxstat, __lxstat64] (version: c_int, path: Path, status: Pointer) -> c_int;
}

/// Like `redirect`, for the functions that can open a device.
macro_rules! open_devices {
    ($path:ident, $flags:ident: $(fn [$($name:ident),+] $arguments:tt;)*) => {
        $($(open_devices!(@one $path $flags $name $arguments);)+)*
    };
    (@one $path:ident $flags:ident $name:ident ($($argument:ident: $type:ty),*)) => {
        hook!(fn $name($($argument: $type),*) -> c_int = |original| match ours($path) {
            None => original($($argument),*),
            Some(Ours { device: Some(node), .. }) => {
                to_c(process::open(node, $flags & libc::O_CLOEXEC != 0).map(IntoRawFd::into_raw_fd))
            }
            Some(Ours { replacement, .. }) => {
                let $path = replacement.as_ptr();
                original($($argument),*)
            }
        });
    };
}

open_devices! { path, flags:
    fn [open, open64] (path: Path, flags: c_int, mode: c_uint);
    fn [openat, openat64] (folder: c_int, path: Path, flags: c_int, mode: c_uint);
    fn [__open_2, __open64_2] (path: Path, flags: c_int);
    fn [__openat_2, __openat64_2] (folder: c_int, path: Path, flags: c_int);
}
