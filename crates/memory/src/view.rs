//! One thread's handle to an address space.

use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::access::{self, Transfer};
use crate::region::Table;
use crate::{AccessError, AddressSpace, Region, Span};

/// Remembers the regions that one thread has used, and keeps them backed until it refreshes.
pub struct View {
    space: AddressSpace,
    epoch: u64,
    released: bool,
    last: Span,
    seen: Table,
    /// Regions that newer ones pushed out of `seen`, whose spans the caller may still hold.
    displaced: Vec<Region>,
}

impl View {
    pub(crate) fn new(space: AddressSpace) -> Self {
        let (epoch, last, seen) = (space.epoch(), Span::default(), Table::default());
        Self { space, epoch, released: false, last, seen, displaced: Vec::new() }
    }

    /// The space that this looks at.
    pub fn space(&self) -> &AddressSpace {
        &self.space
    }

    /// The span that holds `address`. It stays backed until [`refresh`](Self::refresh) returns
    /// true or [`release`](Self::release) is called.
    #[inline]
    pub fn find(&mut self, address: u64) -> Option<Span> {
        if !self.last.contains(address) {
            self.last = self.look_up(address)?;
        }
        Some(self.last)
    }

    fn look_up(&mut self, address: u64) -> Option<Span> {
        if let Some(region) = self.seen.get(address) {
            return Some(region.span);
        }
        let region = self.space.resolve(address)?;
        let span = region.span;
        self.displaced.extend(self.seen.insert(region));
        Some(span)
    }

    /// Catches up with the space. True means that the caller must drop the spans it remembers.
    #[inline]
    pub fn refresh(&mut self) -> bool {
        let epoch = self.space.epoch();
        let stale = epoch != self.epoch || self.released;
        if stale {
            self.release();
            (self.epoch, self.released) = (epoch, false);
        }
        stale
    }

    /// Lets go of every region, before the thread goes idle. The spans handed out so far must not
    /// be used again, and the next [`refresh`](Self::refresh) returns true.
    pub fn release(&mut self) {
        self.last = Span::default();
        self.seen = Table::default();
        self.displaced.clear();
        self.released = true;
    }

    /// Fills `bytes` from guest memory, across regions.
    pub fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), AccessError> {
        Transfer::Read(bytes).run(address, |at| self.find(at))
    }

    /// Stores `bytes`, across regions.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), AccessError> {
        Transfer::Write(bytes).run(address, |at| self.find(at))
    }

    /// Reads `N` bytes.
    pub fn read_array<const N: usize>(&mut self, address: u64) -> Result<[u8; N], AccessError> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    /// Loads 32 bits atomically, with acquire ordering.
    pub fn load_u32(&mut self, address: u64) -> Result<u32, AccessError> {
        access::atomic(self.find(address), address, false, |cell: &AtomicU32| cell.load(Acquire))
    }

    /// Loads 64 bits atomically, with acquire ordering.
    pub fn load_u64(&mut self, address: u64) -> Result<u64, AccessError> {
        access::atomic(self.find(address), address, false, |cell: &AtomicU64| cell.load(Acquire))
    }

    /// Stores 32 bits atomically, with release ordering.
    pub fn store_u32(&mut self, address: u64, value: u32) -> Result<(), AccessError> {
        let store = |cell: &AtomicU32| cell.store(value, Release);
        access::atomic(self.find(address), address, true, store)
    }

    /// Stores 64 bits atomically, with release ordering.
    pub fn store_u64(&mut self, address: u64, value: u64) -> Result<(), AccessError> {
        let store = |cell: &AtomicU64| cell.store(value, Release);
        access::atomic(self.find(address), address, true, store)
    }

    /// Adds to 64 bits atomically, wrapping, and returns the old value.
    pub fn fetch_add_u64(&mut self, address: u64, value: u64) -> Result<u64, AccessError> {
        let add = |cell: &AtomicU64| cell.fetch_add(value, SeqCst);
        access::atomic(self.find(address), address, true, add)
    }
}
