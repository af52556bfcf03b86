//! Gives large VRAM allocations huge pages.
//!
//! A memfd gets none under the usual settings, and first touching it takes ten times as long. So
//! when a program maps a fresh allocation at its GPU address, as ROCr does, it gets anonymous
//! memory, and the GPU uses that very mapping. If the buffer is later wanted anywhere else, its
//! contents move into the file.

use std::sync::atomic::Ordering::Relaxed;

use rustix::mm::{self, Advice, MapFlags, ProtFlags};

use crate::driver::Driver;
use crate::ioctl::Result;
use crate::lock;
use crate::memory::Buffer;
use crate::pages::{HUGE_PAGE, PAGE};

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

impl Driver {
    /// Offers the driver an `mmap` of one of its descriptors. True means that it has made the
    /// mapping, and false that the call should go on to the kernel. Offering is optional, but a
    /// program that offers one call must offer all.
    ///
    /// # Safety
    /// As for the `mmap` itself.
    pub unsafe fn offer_mmap(
        &self,
        address: u64,
        bytes: u64,
        protection: i32,
        flags: i32,
        offset: u64,
    ) -> Result<bool> {
        let memory = lock(&self.memory);
        let Some((handle, buffer)) = memory.at_offset(offset) else { return Ok(false) };
        let is_fresh = !buffer.in_use.swap(true, Relaxed);
        let is_usual = (protection, flags)
            == (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_FIXED)
            && (address, bytes) == (memory.address(handle)?, buffer.size);
        if !(is_fresh && is_usual && buffer.in_vram && bytes >= HUGE_PAGE) {
            return self.move_into_file(buffer).map(|()| false);
        }
        let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
        // SAFETY: the caller asked to replace this range, and advice leaves its contents alone.
        unsafe {
            mm::mmap_anonymous(address as _, bytes as usize, READ_WRITE, flags)?;
            _ = mm::madvise(address as _, bytes as usize, Advice::LinuxHugepage);
            _ = mm::madvise(address as _, bytes as usize, Advice::LinuxDontDump);
        }
        buffer.anonymous_at.store(address as usize, Relaxed);
        Ok(true)
    }

    /// Makes sure that a buffer's bytes are in the device file, from now on.
    pub(crate) fn move_into_file(&self, buffer: &Buffer) -> Result {
        buffer.in_use.store(true, Relaxed);
        let address = buffer.anonymous_at.load(Relaxed) as u64;
        if address == 0 {
            return Ok(());
        }
        let pages = buffer.pages()?;
        self.machine.while_paused(|| {
            let mut page = [0; PAGE as usize];
            for start in (0..buffer.size).step_by(page.len()) {
                self.user.read(address + start, &mut page)?;
                if page != [0u8; PAGE as usize] {
                    self.user.write(pages.address() as u64 + start, &page)?;
                }
            }
            // SAFETY: the range gets the same contents, and the program asked for this mapping.
            unsafe { pages.map_again_at(address as usize) }?;
            buffer.anonymous_at.store(0, Relaxed);
            Ok(())
        })
    }
}
