//! dma-buf descriptors, by which buffers pass between KFD and the render nodes.
//!
//! Ours is a sealed memfd of the buffer's size, since importers measure it with `lseek`. It holds
//! only the name of the buffer, which is good in this process while the exported handle is open.

use std::os::fd::{BorrowedFd, IntoRawFd, RawFd};
use std::sync::Arc;

use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::io::{Errno, pread, pwrite};

use crate::ioctl::{Error, INVALID, Result};
use crate::memory::{Buffer, Memory};

const MAGIC: u32 = u32::from_le_bytes(*b"wsbo");

pub fn export(memory: &Memory, handle: u32) -> Result<RawFd> {
    let buffer = memory.buffer(handle)?;
    buffer.pages()?;
    let file =
        fs::memfd_create("wavesmith-dmabuf", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    fs::ftruncate(&file, buffer.size)?;
    pwrite(&file, bytemuck::bytes_of(&[MAGIC, std::process::id(), handle]), 0)?;
    fs::fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::SHRINK | SealFlags::GROW)?;
    Ok(file.into_raw_fd())
}

pub fn import(memory: &Memory, file: RawFd) -> Result<Arc<Buffer>> {
    if file < 0 {
        return Err(Errno::BADF.into());
    }
    let mut name = [0u32; 3];
    // SAFETY: the descriptor is only read from, and one that is not open gives EBADF.
    pread(unsafe { BorrowedFd::borrow_raw(file) }, bytemuck::bytes_of_mut(&mut name), 0)?;
    match name {
        [MAGIC, process, handle] if process == std::process::id() => memory.buffer(handle).cloned(),
        [MAGIC, ..] => Err(Error::Unmodelled("sharing memory between processes".into())),
        _ => Err(INVALID),
    }
}
