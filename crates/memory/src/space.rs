//! The shared side of an address space.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::access::{self, Transfer};
use crate::region::Table;
use crate::{AccessError, Backing, HostMemory, MemoryType, Region, Span, View, guard};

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

/// Fresh memory for a guest range.
fn zeroed(Range { start, end }: Range<u64>) -> io::Result<(Span, Arc<HostMemory>)> {
    // Equal page offsets on both sides keep aligned guest accesses aligned on the host.
    let (offset, len) = (start % PAGE, end - start);
    let memory = Arc::new(HostMemory::zeroed((offset + len) as usize)?);
    Ok((Span { start, len, host: memory.address() + offset as usize, writable: true }, memory))
}

fn filler(range: Range<u64>) -> io::Result<Region> {
    let (span, memory) = zeroed(range)?;
    Ok(Region { is_filler: true, ..Region::new(span, Some(memory)) })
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
        let displaced = self.table_mut().insert(Region::new(span, backing));
        self.changed(!displaced.is_empty());
    }

    /// Maps `len` bytes of fresh zeroed memory at `start`.
    pub fn allocate(&self, start: u64, len: u64, writable: bool) -> io::Result<Arc<HostMemory>> {
        let (span, memory) = zeroed(start..start.saturating_add(len))?;
        // SAFETY: the region keeps the memory alive, and no Rust reference points into it.
        unsafe { self.map(Span { writable, ..span }, Some(memory.clone())) };
        Ok(memory)
    }

    /// Makes a range behave as under [`MissPolicy::Sparse`], whatever the policy.
    pub fn make_sparse(&self, start: u64, len: u64) -> io::Result<()> {
        let region = filler(start..start.saturating_add(len))?;
        let displaced = self.table_mut().insert(region);
        self.changed(!displaced.is_empty());
        Ok(())
    }

    /// Unmaps a range, which may cover any parts of any regions.
    pub fn unmap(&self, start: u64, len: u64) {
        let removed = self.table_mut().remove(start..start.saturating_add(len));
        self.changed(!removed.is_empty());
    }

    /// Unmaps a range that has held no code, which spares every translation a check.
    pub fn unmap_data(&self, start: u64, len: u64) {
        self.table_mut().remove(start..start.saturating_add(len));
        self.changed(false);
    }

    /// Forbids stores to whatever is mapped in a range.
    pub fn make_read_only(&self, start: u64, len: u64) {
        self.edit(start, len, |region| region.span.writable = false);
    }

    /// Changes the type of whatever is mapped in a range.
    pub fn set_memory_type(&self, start: u64, len: u64, memory_type: MemoryType) {
        self.edit(start, len, |region| region.memory_type = memory_type);
    }

    fn edit(&self, start: u64, len: u64, edit: impl Fn(&mut Region)) {
        let (mut table, end) = (self.table_mut(), start.saturating_add(len));
        for region in table.remove(start..end) {
            let mut part = region.part(start.max(region.span.start)..end.min(region.span.end()));
            edit(&mut part);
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

    /// The type of the memory at `address`, which is the default where none is mapped.
    pub fn memory_type(&self, address: u64) -> MemoryType {
        self.table().get(address).map(|region| region.memory_type).unwrap_or_default()
    }

    /// The host address that `address` is mapped or passed through to. Sparse memory has none.
    pub fn translate(&self, address: u64) -> Option<usize> {
        let region = self.look_up(&self.table(), address).filter(|region| !region.is_filler)?;
        Some(region.span.host_address(address))
    }

    /// The region that an access to `address` reaches, under the miss policy.
    pub fn resolve(&self, address: u64) -> Option<Region> {
        self.with_region(address, |region| region)
    }

    /// Runs `action` on what [`resolve`](Self::resolve) gives. No mapping changes meanwhile.
    fn with_region<T>(&self, address: u64, action: impl FnOnce(Option<Region>) -> T) -> T {
        let table = self.table();
        let region = self.look_up(&table, address);
        let chunk = match (&region, self.0.policy) {
            (None, MissPolicy::Sparse) => SPARSE_CHUNK,
            (None, MissPolicy::Passthrough) if address < PAGE => PAGE,
            _ => return action(region),
        };
        drop(table);
        let (mut table, start) = (self.table_mut(), address & !(chunk - 1));
        if table.get(address).is_none()
            && let Ok(region) = filler(table.gap(address, start..start.saturating_add(chunk)))
        {
            table.insert(region);
        }
        action(table.get(address).cloned())
    }

    fn look_up(&self, table: &Table, address: u64) -> Option<Region> {
        table.get(address).cloned().or_else(|| {
            let host = PAGE..HOST_LIMIT;
            (self.0.policy == MissPolicy::Passthrough && host.contains(&address)).then(|| {
                let Range { start, end } = table.gap(address, host);
                Region::new(
                    Span { start, len: end - start, host: start as usize, writable: true },
                    None,
                )
            })
        })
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
        self.with_region(address, |region| {
            access::atomic(region.as_ref().map(|region| region.span), address, store, operation)
        })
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

    /// Changes 32 bits atomically, and returns the old value. No mapping changes meanwhile, so
    /// `change`, which may run more than once, must not use this space.
    pub fn update_u32(
        &self,
        address: u64,
        mut change: impl FnMut(u32) -> u32,
    ) -> Result<u32, AccessError> {
        self.with_region(address, |region| {
            let span = region.as_ref().map(|region| region.span);
            loop {
                let old =
                    access::atomic(span, address, true, |cell: &AtomicU32| cell.load(SeqCst))?;
                let new = change(old);
                let swap = |cell: &AtomicU32| cell.compare_exchange(old, new, SeqCst, SeqCst);
                if access::atomic(span, address, true, swap)?.is_ok() {
                    return Ok(old);
                }
            }
        })
    }

    fn table(&self) -> RwLockReadGuard<'_, Table> {
        self.0.table.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn table_mut(&self) -> RwLockWriteGuard<'_, Table> {
        self.0.table.write().unwrap_or_else(PoisonError::into_inner)
    }
}
