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

macro_rules! hook_mmap {
    ($($name:ident),*) => {$(
        hook!(fn $name(address: u64, bytes: u64, protection: c_int, flags: c_int, file: c_int, offset: u64) -> u64 = |original| {
            let replaces = (flags & libc::MAP_FIXED != 0).then(process::driver).flatten();
            replaces.inspect(|driver| driver.host_may_replace(address, bytes));
            let offered = if file >= 0
                && flags & libc::MAP_ANONYMOUS == 0
                && let Some(driver) = process::driver()
                && driver.node_of(BorrowedFd::borrow_raw(file)).is_some()
            {
                driver.offer_mmap(address, bytes, protection, flags, offset)
            } else {
                Ok(false)
            };
            let mapped = match offered {
                Ok(true) => address,
                Ok(false) => original(address, bytes, protection, flags, file, offset),
                Err(error) => to_c(Err(error.errno())) as u64,
            };
            if let Some(driver) = replaces.filter(|_| mapped == address) {
                driver.host_replaced(address, bytes);
            }
            mapped
        });
    )*};
}

hook_mmap!(mmap, mmap64);

hook!(fn munmap(address: u64, bytes: u64) -> c_int = |original| {
    if let Some(driver) = process::driver() {
        driver.host_unmapped(address, bytes);
    }
    original(address, bytes)
});
