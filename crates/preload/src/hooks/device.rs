//! Hooks on the calls that a kernel's driver would see.

use std::ffi::{c_int, c_ulong};
use std::os::fd::BorrowedFd;

use wavesmith_driver::Request;

use super::{hook, to_c};
use crate::process;

hook!(fn ioctl(file: c_int, request: c_ulong, argument: u64) -> c_int = |original| {
    let borrowed = (file >= 0).then(|| BorrowedFd::borrow_raw(file));
    match borrowed.and_then(|file| process::ioctl(file, Request(request as u32), argument)) {
        Some(result) => to_c(result.map(|()| 0)),
        None => original(file, request, argument),
    }
});

hook!(fn munmap(address: u64, bytes: u64) -> c_int = |original| {
    if let Some(driver) = process::driver() {
        driver.host_unmapped(address, bytes);
    }
    original(address, bytes)
});
