//! The shared side of an address space.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::access::{self, Transfer};
use crate::region::Table;
use crate::{AccessError, Backing, HostMemory, Region, Span, View, guard};

/// Sparse memory appears in aligned pieces of this size.
const SPARSE_CHUNK: u64 = 2 << 20;
const PAGE: u64 = 4096;
/// The end of the host's user address space.
const HOST_LIMIT: u64 = 1 << 47;

/// What an access outside every region does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MissPolicy {
    /// It is a fault.
    #[default]
    Fault,
    /// Zeroed memory appears there.
    Sparse,
    /// It reaches the same host address. The null page is sparse.
    Passthrough,
}

/// A set of regions, shared by every thread. Clones are handles to the same space.
#[derive(Clone)]
pub struct AddressSpace(Arc<Shared>);

struct Shared {
    epochs: Epochs,
    table: RwLock<Table>,
    policy: MissPolicy,
}

/// Every worker reads these all the time, so they stay off the lock's cache line.
#[derive(Default)]
#[repr(align(64))]
struct Epochs {
    mapping: AtomicU64,
    code: AtomicU64,
}

impl Default for AddressSpace {
    fn default() -> Self {
        Self::new(MissPolicy::Fault)
    }
}

impl AddressSpace {
    /// An empty space. Under [`MissPolicy::Passthrough`] the guest can reach all of this process.
    pub fn new(policy: MissPolicy) -> Self {
        guard::install();
        Self(Arc::new(Shared { epochs: Epochs::default(), table: RwLock::default(), policy }))
    }

    /// What an access outside every region does.
    pub fn policy(&self) -> MissPolicy {
        self.0.policy
    }

    /// A handle for one worker thread.
    pub fn view(&self) -> View {
        View::new(self.clone())
    }

    /// Maps `span`, replacing whatever it overlaps. `backing` is held until no worker can reach it.
    ///
    /// # Safety
    /// The guest may read the host range, and write it if it is writable, from any thread, until
    /// it is unmapped and every view has refreshed. The range may become inaccessible meanwhile.
    pub unsafe fn map(&self, span: Span, backing: Option<Backing>) {
        let span = Span { len: span.len.min(u64::MAX - span.start), ..span };
        let displaced = self.table_mut().insert(Region { span, backing });
        self.changed(!displaced.is_empty());
    }

    /// Maps `len` bytes of fresh zeroed memory at `start`.
    pub fn allocate(&self, start: u64, len: u64, writable: bool) -> io::Result<Arc<HostMemory>> {
        // Equal page offsets on both sides keep aligned guest accesses aligned on the host.
        let offset = start % PAGE;
        let memory = Arc::new(HostMemory::zeroed(len.saturating_add(offset) as usize)?);
        let span = Span { start, len, host: memory.address() + offset as usize, writable };
        // SAFETY: the region keeps the memory alive, and no Rust reference points into it.
        unsafe { self.map(span, Some(memory.clone())) };
        Ok(memory)
    }

    /// Unmaps a range, which may cover any parts of any regions.
    pub fn unmap(&self, start: u64, len: u64) {
        let removed = self.table_mut().remove(start..start.saturating_add(len));
        self.changed(!removed.is_empty());
    }

    /// Forbids stores to whatever is mapped in a range.
    pub fn make_read_only(&self, start: u64, len: u64) {
        let (mut table, end) = (self.table_mut(), start.saturating_add(len));
        for region in table.remove(start..end) {
            let mut part = region.part(start.max(region.span.start)..end.min(region.span.end()));
            part.span.writable = false;
            table.insert(part);
        }
        self.changed(false);
    }

    /// Says that instructions in this space may have been rewritten.
    pub fn code_changed(&self) {
        self.changed(true);
    }

    fn changed(&self, code: bool) {
        if code {
            self.0.epochs.code.fetch_add(1, Release);
        }
        self.0.epochs.mapping.fetch_add(1, Release);
    }

    /// Rises with every map, unmap and [`code_changed`](Self::code_changed).
    #[inline]
    pub fn epoch(&self) -> u64 {
        self.0.epochs.mapping.load(Acquire)
    }

    /// Like [`epoch`](Self::epoch), but mapping a free range leaves it alone.
    #[inline]
    pub fn code_epoch(&self) -> u64 {
        self.0.epochs.code.load(Acquire)
    }

    /// The region that holds `address`, whatever the miss policy.
    pub fn region(&self, address: u64) -> Option<Region> {
        self.table().get(address).cloned()
    }

    /// Every region, in order of address.
    pub fn regions(&self) -> Vec<Region> {
        self.table().iter().cloned().collect()
    }

    /// The region that an access to `address` reaches, under the miss policy.
    pub fn resolve(&self, address: u64) -> Option<Region> {
        let table = self.table();
        if let Some(region) = table.get(address) {
            return Some(region.clone());
        }
        let (start, len) = match self.0.policy {
            MissPolicy::Fault => return None,
            MissPolicy::Sparse => (address & !(SPARSE_CHUNK - 1), SPARSE_CHUNK),
            MissPolicy::Passthrough if address < PAGE => (0, PAGE),
            MissPolicy::Passthrough if address >= HOST_LIMIT => return None,
            MissPolicy::Passthrough => {
                let gap = table.gap(address, PAGE..HOST_LIMIT);
                let (start, len) = (gap.start, gap.end - gap.start);
                let span = Span { start, len, host: start as usize, writable: true };
                return Some(Region { span, backing: None });
            }
        };
        drop(table);
        self.materialise(address, start, len)
    }

    /// Backs the free part of a chunk around `address` with zeroes.
    fn materialise(&self, address: u64, chunk: u64, len: u64) -> Option<Region> {
        let mut table = self.table_mut();
        if table.get(address).is_none() && address != u64::MAX {
            let gap = table.gap(address, chunk..chunk.saturating_add(len));
            let memory = HostMemory::zeroed(len as usize).ok()?;
            let host = memory.address() + (gap.start - chunk) as usize;
            let span = Span { start: gap.start, len: gap.end - gap.start, host, writable: true };
            table.insert(Region { span, backing: Some(Arc::new(memory)) });
        }
        table.get(address).cloned()
    }

    /// Fills `bytes` from guest memory.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), AccessError> {
        self.transfer(address, Transfer::Read(bytes))
    }

    /// Stores `bytes`. After storing instructions, call [`code_changed`](Self::code_changed).
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), AccessError> {
        self.transfer(address, Transfer::Write(bytes))
    }

    /// Reads `N` bytes.
    pub fn read_array<const N: usize>(&self, address: u64) -> Result<[u8; N], AccessError> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    fn transfer(&self, address: u64, transfer: Transfer) -> Result<(), AccessError> {
        let mut held = None;
        transfer.run(address, |at| {
            held = self.resolve(at);
            held.as_ref().map(|region| region.span)
        })
    }

    fn atomic<A, T>(
        &self,
        address: u64,
        store: bool,
        operation: impl FnOnce(&A) -> T + Copy,
    ) -> Result<T, AccessError> {
        let region = self.resolve(address);
        access::atomic(region.as_ref().map(|region| region.span), address, store, operation)
    }

    /// Loads 32 bits atomically.
    pub fn load_u32(&self, address: u64) -> Result<u32, AccessError> {
        self.atomic(address, false, |cell: &AtomicU32| cell.load(SeqCst))
    }

    /// Loads 64 bits atomically.
    pub fn load_u64(&self, address: u64) -> Result<u64, AccessError> {
        self.atomic(address, false, |cell: &AtomicU64| cell.load(SeqCst))
    }

    /// Stores 32 bits atomically.
    pub fn store_u32(&self, address: u64, value: u32) -> Result<(), AccessError> {
        self.atomic(address, true, |cell: &AtomicU32| cell.store(value, SeqCst))
    }

    /// Stores 64 bits atomically.
    pub fn store_u64(&self, address: u64, value: u64) -> Result<(), AccessError> {
        self.atomic(address, true, |cell: &AtomicU64| cell.store(value, SeqCst))
    }

    /// Adds to 64 bits atomically, wrapping, and returns the old value.
    pub fn fetch_add_u64(&self, address: u64, value: u64) -> Result<u64, AccessError> {
        self.atomic(address, true, |cell: &AtomicU64| cell.fetch_add(value, SeqCst))
    }

    fn table(&self) -> RwLockReadGuard<'_, Table> {
        self.0.table.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn table_mut(&self) -> RwLockWriteGuard<'_, Table> {
        self.0.table.write().unwrap_or_else(PoisonError::into_inner)
    }
}
