//! The render nodes. ROCm asks them about the GPU, and maps memory through them for its
//! virtual-memory API.

pub mod abi;
mod info;

use std::sync::atomic::Ordering::SeqCst;

use self::abi::*;
use crate::driver::Driver;
use crate::ioctl::{Call, Error, INVALID, Result};
use crate::lock;
use crate::memory::Buffer;
use crate::pages::PAGE;

pub fn ioctl(driver: &Driver, gpu: u32, call: &Call) -> Result {
    let memory = || lock(&driver.memory);
    match call.request.number() {
        VERSION => call.with(|version| get_version(call, version)),
        GET_CLIENT => call.answer(|client: &mut Client| {
            (client.authenticated, client.pid) = (1, std::process::id().into());
        }),
        AMDGPU_INFO => call.with(|request| info::answer(driver, gpu, call, request)),
        PRIME_FD_TO_HANDLE => call.with(|request: &mut PrimeHandle| {
            request.handle = driver.import_dmabuf(request.fd, 0)?;
            Ok(())
        }),
        PRIME_HANDLE_TO_FD => call.with(|request: &mut PrimeHandle| {
            request.fd = driver.export_dmabuf(request.handle)?;
            Ok(())
        }),
        AMDGPU_GEM_MMAP => call.with(|request: &mut GemMmap| {
            let offset = memory().buffer(request.handle_or_offset as u32)?.pages()?.offset();
            let unmodelled = || Error::Unmodelled("host access to another process's memory".into());
            request.handle_or_offset = offset.ok_or_else(unmodelled)?;
            Ok(())
        }),
        AMDGPU_GEM_VA => call.with(
            |&mut GemVa {
                 handle, operation, flags, va_address, offset_in_bo, map_size, ..
             }| {
                match operation {
                    VA_OP_MAP if flags & (VM_PAGE_READABLE | VM_PAGE_WRITEABLE) == 0 => {
                        Err(Error::Unmodelled("a mapping with no access".into()))
                    }
                    VA_OP_MAP => memory().map(
                        handle,
                        gpu,
                        va_address,
                        offset_in_bo,
                        map_size,
                        flags & VM_PAGE_WRITEABLE != 0,
                    ),
                    VA_OP_UNMAP => memory().unmap(gpu, va_address),
                    _ => Err(Error::Unmodelled(format!("operation {operation}"))),
                }
            },
        ),
        AMDGPU_GEM_METADATA => call.with(|request: &mut GemMetadata| {
            let memory = memory();
            let stored = memory.buffer(request.handle)?.pages()?.metadata();
            for (word, stored) in request.head.iter_mut().chain(&mut request.rest).zip(stored) {
                match request.operation {
                    METADATA_SET => stored.store(*word, SeqCst),
                    METADATA_GET => *word = stored.load(SeqCst),
                    _ => return Err(INVALID),
                }
            }
            Ok(())
        }),
        AMDGPU_GEM_OP => call.with(|request: &mut GemOp| {
            if request.operation != GEM_OP_GET_CREATE_INFO {
                return Err(Error::Unmodelled(format!("operation {}", request.operation)));
            }
            let Buffer { size, in_vram, .. } = **memory().buffer(request.handle)?;
            let domains = if in_vram { DOMAIN_VRAM } else { DOMAIN_GTT };
            call.user.write(
                request.value,
                &[GemCreateInfo { size, alignment: PAGE, domains, domain_flags: 0 }],
            )
        }),
        GEM_CLOSE => call.with(|request: &mut GemClose| memory().close(request.handle)),
        _ => Err(Error::Unmodelled("it".into())),
    }
}

/// Each text is cut to the room that the caller has, who learns its whole length.
fn get_version(call: &Call, version: &mut Version) -> Result {
    (version.major, version.minor, version.patch) = (3, 57, 0);
    let Version { name, date, description, .. } = version;
    for (field, text) in [(name, "amdgpu"), (date, "0"), (description, "AMD GPU")] {
        let room = if field.pointer == 0 { 0 } else { field.len as usize };
        call.user.write(field.pointer, &text.as_bytes()[..text.len().min(room)])?;
        field.len = text.len() as u64;
    }
    Ok(())
}
