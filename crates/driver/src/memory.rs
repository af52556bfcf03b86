//! Allocations, and where they are mapped. A process's GPUs share one address space.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use rustix::io::Errno;
use wavesmith_memory::{AddressSpace, Backing, MissPolicy, Span};

use crate::Gpus;
use crate::ioctl::{INVALID, Result};
use crate::pages::{PAGE, Pages};
use crate::usage::Usage;

/// The GPU addresses that a runtime may use.
pub const GPU_ADDRESSES: Range<u64> = 0x10000..1 << 47;

/// With XNACK on, a GPU can reach all of the process, and runtimes rely on that.
pub fn address_space(gpus: &Gpus) -> AddressSpace {
    if !gpus.device.xnack {
        return AddressSpace::new(MissPolicy::Fault);
    }
    let space = AddressSpace::new(MissPolicy::Passthrough);
    // SAFETY: the host's null page is not mapped, so this keeps a null pointer a fault.
    unsafe { space.map(Span { start: 0, len: PAGE, host: 0, writable: true }, None) };
    space
}

/// Where a buffer's bytes are.
pub enum Storage {
    /// In the device file.
    Pages(Arc<Pages>),
    /// In the program's own memory, at this address.
    User(usize),
}

/// What the kernel calls a buffer object. Several handles may refer to one.
pub struct Buffer {
    pub storage: Storage,
    pub size: u64,
    /// The index of the GPU that it was allocated on.
    pub gpu: u32,
    pub in_vram: bool,
    pub writable: bool,
    /// Whether it has been mapped or shared.
    pub in_use: AtomicBool,
    /// The address of the anonymous memory that stands in for its pages, or 0.
    pub anonymous_at: AtomicUsize,
}

impl Buffer {
    pub fn new(storage: Storage, size: u64, gpu: u32) -> Self {
        let (in_use, anonymous_at) = Default::default();
        Self { storage, size, gpu, in_vram: false, writable: true, in_use, anonymous_at }
    }

    /// The host address of its bytes, and what keeps them there if the program does not.
    fn place(&self) -> (usize, Option<Backing>) {
        match (&self.storage, self.anonymous_at.load(Relaxed)) {
            (Storage::Pages(pages), at) if at == 0 || at == pages.address() => {
                (pages.address(), Some(pages.clone() as Backing))
            }
            (&Storage::User(address), _) | (_, address) => (address, None),
        }
    }

    pub fn pages(&self) -> Result<&Arc<Pages>> {
        match &self.storage {
            Storage::Pages(pages) => Ok(pages),
            Storage::User(_) => Err(Errno::PERM.into()),
        }
    }
}

struct Handle {
    buffer: Arc<Buffer>,
    /// Where KFD maps the buffer. A render node is told that with each mapping.
    address: u64,
}

struct Mapping {
    handle: u32,
    offset: u64,
    size: u64,
    writable: bool,
    /// A bit for each GPU that has asked for it.
    gpus: u32,
}

pub struct Memory {
    space: AddressSpace,
    vram_bytes: u64,
    vram_used: Vec<u64>,
    /// Where other processes can read that.
    pub usage: Option<Usage>,
    handles: BTreeMap<u32, Handle>,
    last_handle: u32,
    /// By GPU address. They never overlap.
    mappings: BTreeMap<u64, Mapping>,
}

impl Memory {
    pub fn new(space: AddressSpace, gpus: &Gpus) -> Self {
        let (vram_bytes, vram_used) = (gpus.device.vram_bytes, vec![0; gpus.count as usize]);
        Self {
            space,
            vram_bytes,
            vram_used,
            usage: None,
            handles: BTreeMap::new(),
            last_handle: 0,
            mappings: BTreeMap::new(),
        }
    }

    pub fn free_vram(&self, gpu: u32) -> u64 {
        self.vram_bytes - self.vram_used[gpu as usize]
    }

    fn set_vram_used(&mut self, gpu: u32, change: impl FnOnce(u64) -> u64) {
        let used = &mut self.vram_used[gpu as usize];
        *used = change(*used);
        // A process can outlive the topology's folder.
        _ = self.usage.as_ref().map(|usage| usage.set(gpu, *used));
    }

    /// Takes a new buffer, and returns the first handle to it.
    pub fn add(&mut self, buffer: Buffer, address: u64) -> Result<u32> {
        if buffer.in_vram {
            if buffer.size > self.free_vram(buffer.gpu) {
                return Err(Errno::NOMEM.into());
            }
            self.set_vram_used(buffer.gpu, |used| used + buffer.size);
        }
        Ok(self.share(Arc::new(buffer), address))
    }

    /// Returns one more handle to a buffer.
    pub fn share(&mut self, buffer: Arc<Buffer>, address: u64) -> u32 {
        while self.last_handle == 0 || self.handles.contains_key(&self.last_handle) {
            self.last_handle = self.last_handle.wrapping_add(1);
        }
        let handle = self.last_handle;
        self.handles.insert(handle, Handle { buffer, address });
        self.last_handle = handle.wrapping_add(1);
        handle
    }

    pub fn buffer(&self, handle: u32) -> Result<&Arc<Buffer>> {
        Ok(&self.handles.get(&handle).ok_or(INVALID)?.buffer)
    }

    /// The buffer that holds an offset of the device file, and a handle to it.
    pub fn at_offset(&self, offset: u64) -> Option<(u32, &Arc<Buffer>)> {
        // It is nearly always the newest.
        self.handles.iter().rev().find_map(|(&handle, Handle { buffer, .. })| {
            let within = offset.checked_sub(buffer.pages().ok()?.offset()?)?;
            (within < buffer.size).then_some((handle, buffer))
        })
    }

    /// The address that the handle was made with.
    pub fn address(&self, handle: u32) -> Result<u64> {
        Ok(self.handles.get(&handle).ok_or(INVALID)?.address)
    }

    /// Drops a handle and its mappings. The last handle takes the buffer with it.
    pub fn close(&mut self, handle: u32) -> Result {
        let Handle { buffer, address } = self.handles.remove(&handle).ok_or(INVALID)?;
        let places = if address == 0 { 0..=u64::MAX } else { address..=address };
        for (address, mapping) in
            self.mappings.extract_if(places, |_, mapping| mapping.handle == handle)
        {
            self.space.unmap(address, mapping.size);
        }
        if let Some(buffer) = Arc::into_inner(buffer).filter(|buffer| buffer.in_vram) {
            self.set_vram_used(buffer.gpu, |used| used - buffer.size);
        }
        Ok(())
    }

    /// Lets a GPU reach `size` bytes of a buffer, from `offset` on, at `address`.
    pub fn map(
        &mut self,
        handle: u32,
        gpu: u32,
        address: u64,
        offset: u64,
        size: u64,
        writable: bool,
    ) -> Result {
        let buffer = self.buffer(handle)?;
        let fits = |start: u64, limit| start.checked_add(size).is_some_and(|end| end <= limit);
        let is_aligned = (address | offset | size).is_multiple_of(PAGE);
        if !is_aligned
            || size == 0
            || address < GPU_ADDRESSES.start
            || !fits(address, GPU_ADDRESSES.end)
            || !fits(offset, buffer.size)
        {
            return Err(INVALID);
        }
        buffer.in_use.store(true, Relaxed);
        let (base, backing) = buffer.place();
        let mut span = Span { start: address, len: size, host: base + offset as usize, writable };
        let mut gpus = 1 << gpu;
        if let Some((start, other)) = self.last_within(&(address..address + size)) {
            // Only the same mapping may be asked for again, as it is for each GPU.
            let is_same = (start, other.size, other.offset) == (address, size, offset)
                && Arc::ptr_eq(self.buffer(other.handle)?, buffer);
            if !is_same {
                return Err(INVALID);
            }
            gpus |= other.gpus;
            span.writable |= other.writable;
        }
        let mapping = Mapping { handle, offset, size, writable: span.writable, gpus };
        if self.mappings.insert(address, mapping).is_none_or(|old| old.writable != span.writable) {
            // SAFETY: the backing keeps our own pages mapped, and the program lent us the others.
            unsafe { self.space.map(span, backing) };
        }
        Ok(())
    }

    /// Points a buffer's mappings to where its bytes have moved.
    pub fn follow(&self, buffer: &Buffer) {
        for (&start, &Mapping { handle, offset, size, writable, .. }) in &self.mappings {
            if self.buffer(handle).is_ok_and(|it| std::ptr::eq(&**it, buffer)) {
                let (base, backing) = buffer.place();
                let span = Span { start, len: size, host: base + offset as usize, writable };
                // SAFETY: as in `map`.
                unsafe { self.space.map(span, backing) };
            }
        }
    }

    fn last_within(&self, range: &Range<u64>) -> Option<(u64, &Mapping)> {
        let (&start, mapping) = self.mappings.range(..range.end).next_back()?;
        (start + mapping.size > range.start).then_some((start, mapping))
    }

    /// Whether any buffer is mapped within these GPU addresses.
    pub fn maps_any_of(&self, range: &Range<u64>) -> bool {
        self.last_within(range).is_some()
    }

    /// Undoes [`Self::map`]. The memory stays reachable until every GPU has done so.
    pub fn unmap(&mut self, gpu: u32, address: u64) -> Result {
        let mapping = self.mappings.get_mut(&address).ok_or(INVALID)?;
        mapping.gpus &= !(1 << gpu);
        if mapping.gpus == 0 {
            self.space.unmap(address, mapping.size);
            self.mappings.remove(&address);
        }
        Ok(())
    }
}
