//! The file behind `/dev/kfd` and the render nodes, and the pages that it holds.
//!
//! Every device descriptor is one sparse memfd, and every mmap offset that an ioctl returns is a
//! true offset in it. So `mmap` works even for clients that call libc past any hook.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use rustix::fs::{self, MemfdFlags, Mode, OFlags, SeekFrom};
use rustix::io::{Errno, Result};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

pub const PAGE: u64 = 4096;
pub const HUGE_PAGE: u64 = 2 << 20;
/// Our own mappings go far from the program's, so that its addresses do not depend on when a
/// worker lets go of one.
const OUR_ADDRESSES: std::ops::Range<u64> = 0x2000_0000_0000..0x3000_0000_0000;
/// ROCm 5 takes the low 32 bits of its first doorbell's offset as the place within the page.
const ALIGNMENT: u64 = 1 << 32;
/// Offsets are never reused, so that a stale mapping cannot reach a later allocation.
const FILE_SIZE: u64 = 1 << 62;
const FILE_NAME: &str = "wavesmith-gpu";

pub struct DeviceFile {
    file: Arc<OwnedFd>,
    identity: (u64, u64),
    next_offset: AtomicU64,
    bytes_mapped: AtomicU64,
}

/// How another process finds some pages. It has the size of KFD's IPC handle.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
pub struct PagesName {
    process: u32,
    descriptor: u32,
    /// In units of [`ALIGNMENT`].
    offset: u32,
    pages: u32,
}

impl PagesName {
    pub fn size(self) -> u64 {
        u64::from(self.pages) * PAGE
    }

    fn size_with_metadata(self) -> u64 {
        self.size() + PAGE
    }

    fn offset(self) -> u64 {
        u64::from(self.offset) * ALIGNMENT
    }
}

fn identity(file: BorrowedFd) -> Result<(u64, u64)> {
    fs::fstat(file).map(|status| (status.st_dev, status.st_ino))
}

impl DeviceFile {
    pub fn new() -> Result<Self> {
        let file = fs::memfd_create(FILE_NAME, MemfdFlags::CLOEXEC)?;
        fs::ftruncate(&file, FILE_SIZE)?;
        let identity = identity(file.as_fd())?;
        Ok(Self {
            file: file.into(),
            identity,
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

    /// The label of a descriptor, if it came from [`Self::open`].
    pub fn label(&self, file: BorrowedFd) -> Option<u64> {
        (identity(file) == Ok(self.identity)).then(|| fs::tell(file).ok())?
    }

    /// Zeroed pages that cost nothing until they are touched.
    pub fn allocate(&self, size: u64) -> Result<Arc<Pages>> {
        let pages = u32::try_from(size.div_ceil(PAGE)).map_err(|_| Errno::NOMEM)?;
        let offset = self.next_offset.fetch_add((size + PAGE).next_multiple_of(ALIGNMENT), Relaxed);
        let (process, descriptor) = (std::process::id(), self.file.as_raw_fd() as u32);
        let name = PagesName { process, descriptor, offset: (offset / ALIGNMENT) as u32, pages };
        self.map(self.file.as_fd(), name, Some(self.file.clone()))
    }

    /// Maps pages that a process has shared. They outlive their owner's use of them.
    pub fn borrow(&self, name: PagesName) -> Result<Arc<Pages>> {
        let path = format!("/proc/{}/fd/{}", name.process, name.descriptor);
        let target = fs::readlink(&path, Vec::new())?;
        if !target.as_bytes().starts_with(format!("/memfd:{FILE_NAME} ").as_bytes()) {
            return Err(Errno::INVAL);
        }
        let file = fs::open(path, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?;
        // The lock tells the owner. It lasts as long as the mapping, which keeps the file open.
        lock_range(file.as_fd(), libc::F_OFD_SETLK, libc::F_RDLCK, name)?;
        self.map(file.as_fd(), name, None)
    }

    fn map(
        &self,
        file: BorrowedFd,
        name: PagesName,
        owner: Option<Arc<OwnedFd>>,
    ) -> Result<Arc<Pages>> {
        let (offset, size) = (name.offset(), name.size_with_metadata());
        if offset > FILE_SIZE - size {
            return Err(Errno::NOMEM);
        }
        let mapped = self.bytes_mapped.fetch_add(size.next_multiple_of(HUGE_PAGE), Relaxed);
        let hint = OUR_ADDRESSES.start + mapped % (OUR_ADDRESSES.end - OUR_ADDRESSES.start);
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel takes the hint only if that range is unused.
        let address =
            unsafe { mm::mmap(hint as _, size as usize, access, MapFlags::SHARED, file, offset) }?;
        let pages = Pages { address: address as usize, name, owner, shared: false.into() };
        // A core dump would fill in every hole.
        pages.advise(Advice::LinuxDontDump);
        Ok(Arc::new(pages))
    }
}

/// Takes or tests for a lock on some pages, and returns the kind of lock that the kernel reports.
fn lock_range(file: BorrowedFd, command: i32, kind: i32, name: PagesName) -> Result<i32> {
    let (l_start, l_len) = (name.offset() as i64, name.size() as i64);
    let mut lock = libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start,
        l_len,
        l_pid: 0,
    };
    // SAFETY: both commands take a `flock`.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        0 => Ok(lock.l_type.into()),
        _ => Err(Errno::NOLCK),
    }
}

/// A part of a device file, with the GPU's own mapping of it. Dropping it frees the memory.
pub struct Pages {
    address: usize,
    name: PagesName,
    /// The file, unless the pages are borrowed.
    owner: Option<Arc<OwnedFd>>,
    shared: AtomicBool,
}

impl Pages {
    pub fn address(&self) -> usize {
        self.address
    }

    /// Where the program can map them, unless they are borrowed.
    pub fn offset(&self) -> Option<u64> {
        self.owner.is_some().then_some(self.name.offset())
    }

    pub fn size(&self) -> u64 {
        self.name.size()
    }

    pub fn name(&self) -> PagesName {
        self.name
    }

    /// Their name, for another process to [`borrow`](DeviceFile::borrow) them by.
    pub fn share(&self) -> PagesName {
        self.shared.store(true, Relaxed);
        self.name
    }

    pub fn words(&self) -> &[AtomicU64] {
        &self.mapping()[..self.size() as usize / 8]
    }

    /// One more page, for the notes that the processes sharing a buffer attach to it.
    pub fn metadata(&self) -> &[AtomicU64] {
        &self.mapping()[self.size() as usize / 8..]
    }

    /// Writes to one of them, whatever is mapped at their address.
    pub fn write_to_file(&self, start: u64, page: &[u8; PAGE as usize]) -> Result<()> {
        let file = self.owner.as_ref().ok_or(Errno::PERM)?;
        rustix::io::pwrite(file, page, self.name.offset() + start).map(drop)
    }

    /// Maps them a second time, over whatever is at `address`.
    ///
    /// # Safety
    /// Nothing may rely on what was there.
    pub unsafe fn map_again_at(&self, address: usize) -> Result<()> {
        let (file, size) = (self.owner.as_ref().ok_or(Errno::PERM)?, self.size() as usize);
        let (access, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: the caller's promise, and advice leaves the contents alone.
        unsafe {
            mm::mmap(address as _, size, access, flags, file, self.name.offset())?;
            _ = mm::madvise(address as _, size, Advice::LinuxDontDump);
        }
        Ok(())
    }

    /// Backs them now with huge pages, which is far cheaper than faulting small ones in. A kernel
    /// that cannot do so leaves them as they are.
    pub fn commit(&self) {
        let huge_pages = self.words().chunks_exact(HUGE_PAGE as usize / 8);
        let bytes = huge_pages.len() * HUGE_PAGE as usize;
        // Only a range with some page in it can be collapsed.
        huge_pages.for_each(|page| _ = page[0].fetch_add(0, Relaxed));
        // SAFETY: the range is our own mapping, and its contents stay as they are.
        unsafe { libc::madvise(self.address as _, bytes, libc::MADV_COLLAPSE) };
    }

    fn mapping(&self) -> &[AtomicU64] {
        let words = self.name.size_with_metadata() as usize / 8;
        // SAFETY: the mapping is aligned and lives as long as `self`, and atomics may be shared.
        unsafe { std::slice::from_raw_parts(self.address as *const AtomicU64, words) }
    }

    fn advise(&self, advice: Advice) {
        // SAFETY: the range is our own mapping, which is only ever seen as shared memory.
        _ = unsafe { mm::madvise(self.address as _, size_of_val(self.mapping()), advice) };
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        let is_borrowed = |file: &Arc<OwnedFd>| {
            self.shared.load(Relaxed)
                && lock_range(file.as_fd(), libc::F_OFD_GETLK, libc::F_WRLCK, self.name)
                    != Ok(libc::F_UNLCK)
        };
        if self.owner.as_ref().is_some_and(|file| !is_borrowed(file)) {
            self.advise(Advice::LinuxRemove);
        }
        // SAFETY: this is the mapping that `map` made, and nothing refers to it any more.
        _ = unsafe { mm::munmap(self.address as _, size_of_val(self.mapping())) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_lie_at_their_file_offset_and_return_to_the_system() {
        let device = DeviceFile::new().unwrap();
        let opened = device.open(3, true).unwrap();
        assert_eq!(device.label(opened.try_clone().unwrap().as_fd()), Some(3));
        assert_eq!(DeviceFile::new().unwrap().label(opened.as_fd()), None);

        let blocks = || fs::fstat(&opened).unwrap().st_blocks;
        let pages = device.allocate(1 << 30).unwrap();
        assert_eq!(blocks(), 0);
        pages.words()[1000].store(77, Relaxed);
        let mut word = [0; 8];
        rustix::io::pread(&opened, &mut word, pages.offset().unwrap() + 8000).unwrap();
        assert_eq!(u64::from_le_bytes(word), 77);
        assert!(blocks() > 0);
        drop(pages);
        assert_eq!(blocks(), 0);
    }

    #[test]
    fn borrowed_pages_outlive_their_owner() {
        let (lender, borrower) = (DeviceFile::new().unwrap(), DeviceFile::new().unwrap());
        let owned = lender.allocate(PAGE).unwrap();
        let borrowed = borrower.borrow(owned.share()).unwrap();
        owned.words()[5].store(77, Relaxed);
        drop((owned, lender));
        assert_eq!(borrowed.words()[5].load(Relaxed), 77);
    }
}
