//! The hook on `ioctl`.

use std::ffi::{c_int, c_ulong};
use std::os::fd::BorrowedFd;

use super::{hook, to_c};
use crate::driver::Driver;
use crate::ioctl::Request;

hook!(fn ioctl(file: c_int, request: c_ulong, argument: u64) -> c_int = |original| {
    let decoded = Request(request as u32);
    if file >= 0
        && matches!(decoded.family(), Request::KFD | Request::DRM)
        && let Some(driver) = Driver::started()
        && driver.file.is(BorrowedFd::borrow_raw(file))
    {
        to_c(driver.ioctl(BorrowedFd::borrow_raw(file), decoded, argument).map(|()| 0))
    } else {
        original(file, request, argument)
    }
});
