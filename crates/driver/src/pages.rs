//! The file behind `/dev/kfd` and the render nodes, and the pages that it holds.
//!
//! Every device descriptor is one sparse memfd, and every mmap offset that an ioctl returns is a
//! true offset in it. So `mmap` needs no hook, and works for clients that call libc directly.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{self, MemfdFlags, Mode, OFlags, SeekFrom};
use rustix::io::{Errno, Result};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

pub const PAGE: u64 = 4096;
const HUGE_PAGE: u64 = 2 << 20;
/// Our own mappings go far from the program's, so that its addresses do not depend on when a
/// worker lets go of one.
const OUR_ADDRESSES: std::ops::Range<u64> = 0x2000_0000_0000..0x3000_0000_0000;
/// ROCm 5 takes the low 32 bits of its first doorbell's offset as the place within the page.
const ALIGNMENT: u64 = 1 << 32;
/// Offsets are never reused, so that a stale mapping cannot reach a later allocation.
const FILE_SIZE: u64 = 1 << 62;

pub struct DeviceFile {
    file: OwnedFd,
    identity: (u64, u64),
    next_offset: AtomicU64,
    bytes_mapped: AtomicU64,
}

fn identity(file: BorrowedFd) -> Result<(u64, u64)> {
    fs::fstat(file).map(|status| (status.st_dev, status.st_ino))
}

impl DeviceFile {
    pub fn new() -> Result<Self> {
        let file = fs::memfd_create("wavesmith-gpu", MemfdFlags::CLOEXEC)?;
        fs::ftruncate(&file, FILE_SIZE)?;
        Ok(Self {
            identity: identity(file.as_fd())?,
            file,
            next_offset: ALIGNMENT.into(),
            bytes_mapped: 0.into(),
        })
    }

    /// A new descriptor for the program. Its file position, which survives `dup`, holds `label`.
    pub fn open(&self, label: u64, close_on_exec: bool) -> Result<OwnedFd> {
        let mut flags = OFlags::RDWR;
        flags.set(OFlags::CLOEXEC, close_on_exec);
        let file =
            fs::open(format!("/proc/self/fd/{}", self.file.as_raw_fd()), flags, Mode::empty())?;
        fs::seek(&file, SeekFrom::Start(label))?;
        Ok(file)
    }

    /// Whether a descriptor came from [`Self::open`].
    pub fn is(&self, file: BorrowedFd) -> bool {
        identity(file) == Ok(self.identity)
    }

    pub fn label(file: BorrowedFd) -> Result<u64> {
        fs::tell(file)
    }

    /// Zeroed pages that cost nothing until they are touched.
    pub fn allocate(&self, size: u64) -> Result<Arc<Pages>> {
        let size = size
            .checked_next_multiple_of(PAGE)
            .filter(|&size| size < 1 << 46)
            .ok_or(Errno::NOMEM)?;
        let offset =
            self.next_offset.fetch_add(size.next_multiple_of(ALIGNMENT), Ordering::Relaxed);
        if offset + size > FILE_SIZE {
            return Err(Errno::NOMEM);
        }
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED);
        let mapped =
            self.bytes_mapped.fetch_add(size.next_multiple_of(HUGE_PAGE), Ordering::Relaxed);
        let hint = OUR_ADDRESSES.start + mapped % (OUR_ADDRESSES.end - OUR_ADDRESSES.start);
        // SAFETY: the kernel takes the hint only if that range is unused.
        let address =
            unsafe { mm::mmap(hint as _, size as usize, access, flags, &self.file, offset) }?;
        let pages = Pages { address: address as usize, size, offset };
        // A core dump would fill in every hole.
        pages.advise(Advice::LinuxDontDump);
        Ok(Arc::new(pages))
    }
}

/// A part of the device file, with the GPU's own mapping of it. Dropping it frees the memory.
pub struct Pages {
    address: usize,
    size: u64,
    offset: u64,
}

impl Pages {
    pub fn address(&self) -> usize {
        self.address
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned and lives as long as `self`, and atomics may be shared.
        unsafe {
            std::slice::from_raw_parts(self.address as *const AtomicU64, self.size as usize / 8)
        }
    }

    fn advise(&self, advice: Advice) {
        // SAFETY: the range is our own mapping, which is only ever seen as shared memory.
        _ = unsafe { mm::madvise(self.address as _, self.size as usize, advice) };
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        self.advise(Advice::LinuxRemove);
        // SAFETY: this is the mapping that `allocate` made, and nothing refers to it any more.
        _ = unsafe { mm::munmap(self.address as _, self.size as usize) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_lie_at_their_file_offset_and_return_to_the_system() {
        let device = DeviceFile::new().unwrap();
        let opened = device.open(3, true).unwrap();
        assert!(device.is(opened.as_fd()) && !device.is(DeviceFile::new().unwrap().file.as_fd()));
        assert_eq!(DeviceFile::label(opened.try_clone().unwrap().as_fd()), Ok(3));

        let blocks = || fs::fstat(&opened).unwrap().st_blocks;
        let pages = device.allocate(1 << 30).unwrap();
        assert_eq!(blocks(), 0);
        pages.words()[1000].store(77, Ordering::Relaxed);
        let mut word = [0; 8];
        rustix::io::pread(&opened, &mut word, pages.offset() + 8000).unwrap();
        assert_eq!(u64::from_le_bytes(word), 77);
        assert!(blocks() > 0);
        drop(pages);
        assert_eq!(blocks(), 0);
    }
}
