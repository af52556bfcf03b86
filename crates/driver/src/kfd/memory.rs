//! KFD's memory ioctls.

use rustix::io::Errno;
use rustix::mm::{MsyncFlags, msync};

use super::abi::*;
use crate::driver::Driver;
use crate::ioctl::{Call, Error, INVALID, Result};
use crate::lock;
use crate::memory::{Buffer, Memory, Storage};
use crate::pages::PAGE;
use crate::sharing::BufferName;

/// The virtual-memory API, whose allocations have no address, asks for memory as it needs it.
/// Up to this size they are backed at once.
const MAX_COMMITTED_BYTES: u64 = 256 << 20;
/// The longest list of GPUs or of attributes.
const MAX_LIST: u32 = 1024;

pub fn handle(wide: u64) -> Result<u32> {
    wide.try_into().map_err(|_| INVALID)
}

pub fn allocate(driver: &Driver, request: &mut AllocMemory) -> Result {
    let (gpu, flags) = (driver.gpu(request.gpu_id)?, request.flags);
    let size =
        request.size.checked_next_multiple_of(PAGE).filter(|&size| size > 0).ok_or(INVALID)?;
    let storage = if flags & MEM_AQL_QUEUE != 0 {
        return Err(Error::Unmodelled("a ring that is mapped twice".into()));
    } else if flags & (MEM_VRAM | MEM_GTT | MEM_MMIO_REMAP) != 0 {
        // The only remapped registers flush the host data path, so plain memory serves.
        Storage::Pages(driver.file.allocate(size)?)
    } else if flags & MEM_USERPTR != 0 {
        Storage::User(user_range(request.mmap_offset, size)?)
    } else if flags & MEM_DOORBELL != 0 {
        Storage::Pages(
            Some(lock(&driver.queues).doorbells(gpu))
                .filter(|pages| pages.size() == size)
                .ok_or(INVALID)?,
        )
    } else {
        return Err(INVALID);
    };
    if let Storage::Pages(pages) = &storage {
        request.mmap_offset = pages.offset().ok_or(INVALID)?;
        if request.va_addr == 0 && size <= MAX_COMMITTED_BYTES {
            pages.commit();
        }
    }
    let (in_vram, writable) = (flags & MEM_VRAM != 0, flags & MEM_WRITABLE != 0);
    let buffer = Buffer { in_vram, writable, ..Buffer::new(storage, size, gpu) };
    request.handle = lock(&driver.memory).add(buffer, request.va_addr)?.into();
    Ok(())
}

/// Checks that the program has these pages mapped.
fn user_range(address: u64, size: u64) -> Result<usize> {
    // SAFETY: an asynchronous `msync` only looks the range up.
    match unsafe { msync(address as _, size as usize, MsyncFlags::ASYNC) } {
        Ok(()) => Ok(address as usize),
        Err(_) => Err(Errno::FAULT.into()),
    }
}

pub fn free(driver: &Driver, request: &mut FreeMemory) -> Result {
    lock(&driver.memory).close(handle(request.handle)?)?;
    // The program may reuse the host's addresses next, so no wave may still have them in view.
    driver.machine.while_paused(|| ());
    // Idle workers let go of the pages when they next look.
    driver.machine.wake();
    Ok(())
}

pub fn map(driver: &Driver, call: &Call, request: &mut MapMemory) -> Result {
    for_each_gpu(driver, call, request, |memory, handle, gpu| {
        let Buffer { size, writable, .. } = **memory.buffer(handle)?;
        memory.map(handle, gpu, memory.address(handle)?, 0, size, writable)
    })
}

pub fn unmap(driver: &Driver, call: &Call, request: &mut MapMemory) -> Result {
    for_each_gpu(driver, call, request, |memory, handle, gpu| {
        memory.unmap(gpu, memory.address(handle)?)
    })
}

/// Goes through a request's GPUs, from where an earlier try stopped.
fn for_each_gpu(
    driver: &Driver,
    call: &Call,
    request: &mut MapMemory,
    action: impl Fn(&mut Memory, u32, u32) -> Result,
) -> Result {
    let gpu_ids: Vec<u32> =
        call.user.read_vec(request.device_ids_array_ptr, request.n_devices, MAX_LIST)?;
    let mut memory = lock(&driver.memory);
    for &gpu_id in gpu_ids.get(request.n_success as usize..).ok_or(INVALID)? {
        action(&mut memory, handle(request.handle)?, driver.gpu(gpu_id)?)?;
        request.n_success += 1;
    }
    Ok(())
}

pub fn available(driver: &Driver, request: &mut AvailableMemory) -> Result {
    request.available = lock(&driver.memory).free_vram(driver.gpu(request.gpu_id)?);
    Ok(())
}

pub fn export(driver: &Driver, request: &mut ExportDmabuf) -> Result {
    request.dmabuf_fd = driver.export_dmabuf(handle(request.handle)?)?;
    Ok(())
}

pub fn import(driver: &Driver, request: &mut ImportDmabuf) -> Result {
    request.handle = driver.import_dmabuf(request.dmabuf_fd, request.va_addr)?.into();
    Ok(())
}

pub fn describe(driver: &Driver, request: &mut DmabufInfo) -> Result {
    let name = BufferName::read(request.dmabuf_fd)?;
    request.size = name.pages.size();
    request.gpu_id = driver.gpus.gpu_id(name.gpu);
    request.flags = if name.in_vram != 0 { MEM_VRAM } else { MEM_GTT };
    request.metadata_size = 0;
    Ok(())
}

pub fn export_ipc(driver: &Driver, request: &mut IpcExport) -> Result {
    let memory = lock(&driver.memory);
    request.share_handle = driver.share(&memory, memory.buffer(handle(request.handle)?)?)?;
    Ok(())
}

pub fn import_ipc(driver: &Driver, request: &mut IpcImport) -> Result {
    let gpu = driver.gpu(request.gpu_id)?;
    request.handle = driver.import_pages(request.share_handle, gpu, request.va_addr)?.into();
    // Only the GPUs can reach it.
    request.mmap_offset = 0;
    Ok(())
}

pub fn svm(driver: &Driver, call: &Call, request: &mut Svm) -> Result {
    let Svm { start, size, operation, attributes } = *request;
    let end = start.checked_add(size).filter(|_| size != 0 && (start | size).is_multiple_of(PAGE));
    let range = start..end.ok_or(INVALID)?;
    let list_address = call.argument + size_of::<Svm>() as u64;
    let mut list = call.user.read_vec(list_address, attributes, MAX_LIST)?;
    user_range(start, size)?;
    if lock(&driver.memory).maps_any_of(&range) {
        return Err(Errno::ADDRINUSE.into());
    }
    match operation {
        SVM_SET_ATTRIBUTES => driver.svm.set(range, &list),
        SVM_GET_ATTRIBUTES => {
            driver.svm.get(range, &mut list).and_then(|()| call.user.write(list_address, &list))
        }
        _ => Err(INVALID),
    }
}
