//! Gives large VRAM allocations huge pages.
//!
//! A memfd gets none under the usual settings, and first touching it takes ten times as long. So
//! when a program maps a fresh allocation at its GPU address, as ROCr does, it gets anonymous
//! memory, and the GPU uses that very mapping. If the buffer is later wanted anywhere else, its
//! contents move into the file. If the program gives up its mapping first, the memory moves to ours.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError, RwLock, Weak};

use rustix::mm::{self, Advice, MapFlags, MprotectFlags, MremapFlags, ProtFlags};

use crate::driver::Driver;
use crate::ioctl::Result;
use crate::lock;
use crate::memory::{Buffer, Memory};
use crate::pages::{HUGE_PAGE, PAGE};

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// The program's mappings that hold the only copy of a buffer. `munmap` reads this, and an allocator
/// may call that, so an editor works on a copy and locks only to swap it in. It holds the memory's lock.
#[derive(Default)]
pub struct StandIns(RwLock<Vec<StandIn>>);

type StandIn = (Range<u64>, Weak<Buffer>);

impl StandIns {
    fn find(&self, within: &Range<u64>) -> Option<StandIn> {
        let overlaps = |(range, buffer): &&StandIn| {
            range.start < within.end && within.start < range.end && buffer.strong_count() > 0
        };
        self.0.read().unwrap_or_else(PoisonError::into_inner).iter().find(overlaps).cloned()
    }

    /// Gives a buffer another mapping, or none.
    fn set(&self, buffer: &Arc<Buffer>, range: Option<Range<u64>>) {
        let buffer = Arc::downgrade(buffer);
        let mut all = self.0.read().unwrap_or_else(PoisonError::into_inner).clone();
        all.retain(|(_, other)| other.strong_count() > 0 && !other.ptr_eq(&buffer));
        all.extend(range.map(|range| (range, buffer)));
        std::mem::swap(&mut *self.0.write().unwrap_or_else(PoisonError::into_inner), &mut all);
    }
}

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
            return self.move_into_file(&memory, buffer).map(|()| false);
        }
        let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
        // SAFETY: the caller asked to replace this range, and advice leaves its contents alone.
        unsafe {
            mm::mmap_anonymous(address as _, bytes as usize, READ_WRITE, flags)?;
            _ = mm::madvise(address as _, bytes as usize, Advice::LinuxHugepage);
            _ = mm::madvise(address as _, bytes as usize, Advice::LinuxDontDump);
        }
        buffer.anonymous_at.store(address as usize, Relaxed);
        self.stand_ins.set(buffer, Some(address..address + bytes));
        Ok(true)
    }

    /// Keeps the contents of the buffers whose mappings in `range` the program is about to lose.
    /// Unless the loss `is_certain`, those mappings go on working.
    pub(crate) fn withdraw_buffers(&self, range: &Range<u64>, is_certain: bool) {
        while let Some((mapping, buffer)) = self.stand_ins.find(range) {
            let memory = lock(&self.memory);
            let Some(buffer) = buffer.upgrade() else { continue };
            let is_lost = is_certain && range.start <= mapping.start && mapping.end <= range.end;
            let access = MprotectFlags::READ | MprotectFlags::WRITE;
            // SAFETY: the range is the buffer's, and this only lifts what the program has forbidden.
            _ = unsafe { mm::mprotect(mapping.start as _, buffer.size as usize, access) };
            let has_moved = is_lost && self.move_to_our_mapping(&memory, &buffer).is_ok();
            if !has_moved && self.move_into_file(&memory, &buffer).is_err() {
                // The mapping went past our hooks, or the host is out of memory. The contents are
                // lost, but no kernel may reach what comes there next.
                self.machine.while_paused(|| relocate(&memory, &buffer, 0));
            }
            self.stand_ins.set(&buffer, None);
        }
    }

    /// tinygrad unmaps each buffer just before it frees it, so this copies nothing.
    fn move_to_our_mapping(&self, memory: &Memory, buffer: &Buffer) -> Result {
        let pages = buffer.pages()?;
        let (from, to) = (buffer.anonymous_at.load(Relaxed), pages.address());
        let (bytes, flags) = (buffer.size as usize, MremapFlags::MAYMOVE | MremapFlags::DONTUNMAP);
        self.machine.while_paused(|| {
            // SAFETY: the program is giving up one range, and the other is the buffer's, as yet unused.
            unsafe {
                if let Err(error) = mm::mremap_fixed(from as _, bytes, bytes, flags, to as _) {
                    // Linux may unmap the destination before it refuses the source.
                    pages.map_again_at(to)?;
                    return Err(error.into());
                }
            }
            relocate(memory, buffer, to);
            Ok(())
        })
    }

    /// Makes sure that a buffer's bytes are in the device file, from now on.
    pub(crate) fn move_into_file(&self, memory: &Memory, buffer: &Arc<Buffer>) -> Result {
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
                    pages.write_to_file(start, &page)?;
                }
            }
            // SAFETY: the range gets the same contents, and is the program's mapping of them or ours.
            unsafe { pages.map_again_at(address as usize) }?;
            self.stand_ins.set(buffer, None);
            relocate(memory, buffer, 0);
            Ok(())
        })
    }
}

/// Sends the paused GPUs to a buffer's anonymous memory or, for address 0, to the file.
fn relocate(memory: &Memory, buffer: &Buffer, address: usize) {
    buffer.anonymous_at.store(address, Relaxed);
    memory.follow(buffer);
}
