//! Passing buffers between KFD and the render nodes, and between processes.
//!
//! A dma-buf of ours is a sealed memfd of the buffer's size, since importers measure it with
//! `lseek`. It holds only the buffer's name, which is good while the exported handle is open.

use std::os::fd::{BorrowedFd, IntoRawFd, RawFd};
use std::sync::Arc;

use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::io::{Errno, pread, pwrite};

use crate::driver::Driver;
use crate::ioctl::{INVALID, Result, structures};
use crate::lock;
use crate::memory::{Buffer, Memory, Storage};
use crate::pages::PagesName;

const MAGIC: u32 = u32::from_le_bytes(*b"wsbo");

structures! {
    BufferName { magic: u32, handle: u32, gpu: u32, in_vram: u32, pages: PagesName }
}

impl Driver {
    pub(crate) fn share(&self, memory: &Memory, buffer: &Arc<Buffer>) -> Result<PagesName> {
        self.move_into_file(memory, buffer)?;
        Ok(buffer.pages()?.share())
    }

    pub(crate) fn export_dmabuf(&self, handle: u32) -> Result<RawFd> {
        let memory = lock(&self.memory);
        let buffer = memory.buffer(handle)?;
        let (gpu, in_vram, pages) =
            (buffer.gpu, buffer.in_vram.into(), self.share(&memory, buffer)?);
        let file =
            fs::memfd_create("wavesmith-dmabuf", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::ftruncate(&file, buffer.size)?;
        pwrite(
            &file,
            bytemuck::bytes_of(&BufferName { magic: MAGIC, handle, gpu, in_vram, pages }),
            0,
        )?;
        fs::fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::SHRINK | SealFlags::GROW)?;
        Ok(file.into_raw_fd())
    }

    /// Returns a new handle, for mapping at `address`.
    pub(crate) fn import_dmabuf(&self, file: RawFd, address: u64) -> Result<u32> {
        let name = BufferName::read(file)?;
        let mut memory = lock(&self.memory);
        let is_named =
            |buffer: &&Arc<Buffer>| buffer.pages().is_ok_and(|pages| pages.name() == name.pages);
        if let Some(buffer) = memory.buffer(name.handle).ok().filter(is_named).cloned() {
            return Ok(memory.share(buffer, address));
        }
        drop(memory);
        self.import_pages(name.pages, name.gpu, address)
    }

    /// Like [`Self::import_dmabuf`], for pages that any process may own.
    pub(crate) fn import_pages(&self, name: PagesName, gpu: u32, address: u64) -> Result<u32> {
        let pages = self.file.borrow(name)?;
        let (size, gpu) = (pages.size(), gpu.min(self.gpus.count - 1));
        // The owner has accounted for the memory.
        lock(&self.memory).add(Buffer::new(Storage::Pages(pages), size, gpu), address)
    }
}

impl BufferName {
    pub fn read(file: RawFd) -> Result<Self> {
        if file < 0 {
            return Err(Errno::BADF.into());
        }
        let mut name = Self::default();
        // SAFETY: the descriptor is only read from, and one that is not open gives EBADF.
        pread(unsafe { BorrowedFd::borrow_raw(file) }, bytemuck::bytes_of_mut(&mut name), 0)?;
        if name.magic == MAGIC { Ok(name) } else { Err(INVALID) }
    }
}
