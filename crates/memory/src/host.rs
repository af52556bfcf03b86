//! Host memory that an address space owns.

use std::{io, ptr};

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};

/// Zeroed, page-aligned host memory that costs nothing until it is touched.
#[derive(Debug)]
pub struct HostMemory {
    address: usize,
    len: usize,
}

impl HostMemory {
    /// Reserves `len` bytes.
    pub fn zeroed(len: usize) -> io::Result<Self> {
        let len = len.max(1);
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: the kernel picks an unused address.
        let pointer = unsafe { mmap_anonymous(ptr::null_mut(), len, access, flags) }?;
        Ok(Self { address: pointer as usize, len })
    }

    /// Asks for huge pages, which suits memory that will be used densely.
    pub fn prefer_huge_pages(&self) {
        // SAFETY: the range is ours, and the advice leaves its contents alone. It is only a hint.
        let _ = unsafe { madvise(self.address as _, self.len, Advice::LinuxHugepage) };
    }

    /// The host address of the first byte.
    pub fn address(&self) -> usize {
        self.address
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `zeroed` made, and nothing refers to it any more.
        let _ = unsafe { munmap(self.address as _, self.len) };
    }
}
