//! The program's allocations, each with its exact size.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use wavesmith_machine::{Fault, FaultKind};
use wavesmith_memory::AddressSpace;

use super::Stack;
use crate::check::memory::shadow::Shadow;
use crate::check::report::Allocation;
use crate::lock;

/// How many blocks are remembered after their memory has been given back.
const MAX_RETIRED: usize = 4096;

/// An address that is farther than this from a block has nothing to do with it.
const NEAR: u64 = 8 << 30;

#[derive(Clone)]
struct Block {
    range: Range<u64>,
    /// The end of the gap after it.
    fence: u64,
    name: Option<String>,
    starts_undefined: bool,
    /// Whether the program has declared blocks within it. The rest of it is then out of bounds.
    is_pool: bool,
    made: (u64, Stack),
    freed: Option<(u64, Stack)>,
}

impl Block {
    /// Work that was submitted before a stream-ordered free may run after it.
    fn is_freed_for(&self, tick: u64) -> bool {
        self.freed.as_ref().is_some_and(|freed| freed.0 <= tick)
    }

    fn distance(&self, address: u64) -> u64 {
        self.range
            .start
            .saturating_sub(address)
            .max(address.saturating_add(1).saturating_sub(self.range.end))
    }
}

#[derive(Default)]
struct Blocks {
    /// What the runtime has allocated, by its start. A freed block stays while it is kept from reuse.
    allocated: BTreeMap<u64, Block>,
    /// What pools have handed out.
    declared: BTreeMap<u64, Block>,
    /// Each with whether it was declared.
    retired: VecDeque<(Block, bool)>,
    /// Counts the changes.
    tick: u64,
}

/// Addresses that may be used.
pub struct Extent {
    pub range: Range<u64>,
    /// False for memory that is mapped, and that we know nothing else of.
    pub is_block: bool,
    pub starts_undefined: bool,
}

/// The allocations of one address space. It is kept in every run, to explain faults.
#[derive(Default)]
pub struct Heap {
    blocks: Mutex<Blocks>,
    pub(in crate::check) shadow: Arc<Shadow>,
}

fn around(blocks: &BTreeMap<u64, Block>, address: u64) -> Option<&Block> {
    blocks.range(..=address).next_back().map(|it| it.1).filter(|block| address < block.fence)
}

impl Blocks {
    fn new_block(&mut self, start: u64, len: u64, gap: u64, stack: Stack) -> Block {
        self.tick += 1;
        let range = start..start.saturating_add(len);
        let (fence, made) = (range.end.saturating_add(gap), (self.tick, stack));
        Block {
            range,
            fence,
            name: None,
            starts_undefined: false,
            is_pool: false,
            made,
            freed: None,
        }
    }

    /// Takes out the blocks that overlap a range: the declared ones, or else all.
    fn retire(&mut self, range: Range<u64>, declared_only: bool) {
        let maps = [(&mut self.declared, true), (&mut self.allocated, false)];
        for (blocks, is_declared) in maps.into_iter().filter(|it| it.1 || !declared_only) {
            let first = around(blocks, range.start).map_or(range.start, |block| block.range.start);
            let gone = blocks.extract_if(first..range.end.max(first + 1), |_, _| true);
            self.retired.extend(gone.map(|(_, block)| (block, is_declared)));
        }
        self.retired.drain(..self.retired.len().saturating_sub(MAX_RETIRED));
    }

    /// The block that an address is in, or else the nearest; and whether an argument points into it.
    fn nearest(&self, address: u64, pointers: &[(String, u64)]) -> Option<&Block> {
        let is_argument = |block: &Block| pointers.iter().any(|it| block.range.contains(&it.1));
        let current =
            self.declared.values().chain(self.allocated.values().filter(|it| !it.is_pool));
        let retired =
            self.retired.iter().rev().map(|it| &it.0).filter(|it| it.range.contains(&address));
        let rank = |block: &&Block| {
            (block.distance(address) != 0, !is_argument(block), block.distance(address))
        };
        let near = |block: &&Block| {
            block.distance(address) < if is_argument(block) { NEAR } else { 2 << 20 }
        };
        let is_reused = around(&self.allocated, address).is_some_and(|it| !it.is_pool);
        current.chain(retired.filter(|_| !is_reused)).filter(near).min_by_key(rank)
    }
}

impl Heap {
    /// The runtime has allocated `len` bytes, and `gap` more that nothing may touch.
    pub fn allocated(&self, start: u64, len: u64, gap: u64, starts_undefined: bool, stack: Stack) {
        self.shadow.clear(start..start + len + gap);
        let mut blocks = lock(&self.blocks);
        let block = Block { starts_undefined, ..blocks.new_block(start, len, gap, stack) };
        blocks.retire(start..block.fence, false);
        blocks.allocated.insert(start, block);
    }

    /// Adds a buffer that has its contents already.
    pub fn add_buffer(&self, start: u64, len: u64, name: Option<String>) {
        let mut blocks = lock(&self.blocks);
        let block = Block { name, ..blocks.new_block(start, len, 1, Stack::default()) };
        blocks.allocated.insert(start, block);
    }

    /// Takes such a buffer out again, without a trace.
    pub fn remove_buffer(&self, start: u64) {
        let removed = lock(&self.blocks).allocated.remove(&start);
        removed.into_iter().for_each(|block| self.shadow.clear(block.range));
    }

    /// The program has freed an allocation. Returns the bytes that it takes up, if it is known.
    pub fn freed(&self, start: u64, stack: Stack) -> Option<u64> {
        let Blocks { allocated, tick, .. } = &mut *lock(&self.blocks);
        let block = allocated.get_mut(&start).filter(|block| block.freed.is_none())?;
        *tick += 1;
        block.freed = Some((*tick, stack));
        Some(block.fence - start)
    }

    /// Whether an allocation starts here that has been freed, and not given back.
    pub fn is_held(&self, start: u64) -> bool {
        lock(&self.blocks).allocated.get(&start).is_some_and(|block| block.freed.is_some())
    }

    /// An allocation's memory is about to be given back, and may then be used for anything.
    pub fn released(&self, start: u64) {
        let mut blocks = lock(&self.blocks);
        let Some(fence) = blocks.allocated.get(&start).map(|block| block.fence) else { return };
        blocks.retire(start..fence, false);
        // A worker that reports a race holds a page of the shadow while it asks for the blocks.
        drop(blocks);
        self.shadow.clear(start..fence);
    }

    /// Forgets every block.
    pub fn clear(&self) {
        let starts = Vec::from_iter(lock(&self.blocks).allocated.keys().copied());
        starts.into_iter().for_each(|start| self.released(start));
        self.forget_declared();
    }

    /// A pool has handed out a part of an allocation.
    pub fn declare(&self, start: u64, len: u64, gap: u64, stack: Stack) {
        let mut blocks = lock(&self.blocks);
        let block = blocks.new_block(start, len, gap, stack);
        blocks.retire(start..block.fence, true);
        let pool = blocks.allocated.range_mut(..=start).next_back().filter(|it| start < it.1.fence);
        pool.into_iter().for_each(|(_, pool)| pool.is_pool = true);
        blocks.declared.insert(start, block);
    }

    /// A pool has taken a block back.
    pub fn withdraw(&self, start: u64, stack: impl FnOnce() -> Stack) {
        let Blocks { declared, tick, .. } = &mut *lock(&self.blocks);
        *tick += 1;
        declared.entry(start).and_modify(|block| block.freed = Some((*tick, stack())));
    }

    /// Forgets what pools have handed out.
    pub fn forget_declared(&self) {
        let mut blocks = lock(&self.blocks);
        blocks.declared.clear();
        blocks.allocated.values_mut().for_each(|block| block.is_pool = false);
    }

    /// The gap after the allocation with this start and size, if there is one.
    pub fn gap_after(&self, start: u64, len: u64) -> u64 {
        let blocks = lock(&self.blocks);
        let block = blocks.allocated.get(&start).filter(|it| it.range.end - start == len);
        block.map_or(0, |block| block.fence - block.range.end)
    }

    /// Something that we do not see may write the allocations that meet a range.
    pub fn assume_written(&self, range: Range<u64>) {
        let blocks = &mut lock(&self.blocks).allocated;
        let met = blocks.range_mut(..range.end).rev().take_while(|it| range.start < it.1.fence);
        met.for_each(|(_, block)| block.starts_undefined = false);
    }

    /// The time, as counted in changes.
    pub fn now(&self) -> u64 {
        lock(&self.blocks).tick
    }

    /// The addresses around this one that work may use which was submitted at `tick`.
    pub(in crate::check) fn extent(
        &self,
        address: u64,
        tick: u64,
        space: &AddressSpace,
    ) -> Option<Extent> {
        let blocks = lock(&self.blocks);
        let outer = around(&blocks.allocated, address);
        let starts_undefined = outer.is_some_and(|block| block.starts_undefined);
        let is_open = |block: &&Block| block.range.contains(&address) && !block.is_freed_for(tick);
        let extent =
            |block: &Block| Extent { range: block.range.clone(), is_block: true, starts_undefined };
        let declared = around(&blocks.declared, address);
        if outer.is_some_and(|block| !block.is_pool)
            || outer.is_some_and(|block| block.is_freed_for(tick))
        {
            return outer.filter(is_open).map(extent);
        } else if outer.is_some() || declared.is_some() {
            let earlier = blocks
                .retired
                .iter()
                .rev()
                .filter(|it| it.1 && it.0.freed.is_some())
                .map(|it| &it.0);
            let is_older = |block: &&Block| block.made.0 <= tick;
            let then = declared.into_iter().chain(earlier).filter(is_older).find(is_open);
            return then.or(declared.filter(is_open)).map(extent);
        }
        let span = space.resolve(address)?.span;
        let mut range = span.start..span.end();
        for blocks in [&blocks.allocated, &blocks.declared] {
            range.start = blocks
                .range(..address)
                .next_back()
                .map_or(range.start, |it| it.1.fence.max(range.start));
            range.end = blocks.range(address..).next().map_or(range.end, |it| range.end.min(*it.0));
        }
        Some(Extent { range, is_block: false, starts_undefined })
    }

    pub(in crate::check) fn is_freed(&self, address: u64, tick: u64) -> bool {
        let blocks = lock(&self.blocks);
        let retired =
            blocks.retired.iter().rev().map(|it| &it.0).filter(|it| it.range.contains(&address));
        let current = around(&blocks.declared, address).or(around(&blocks.allocated, address));
        current
            .into_iter()
            .chain(retired)
            .next()
            .is_some_and(|it| it.is_freed_for(tick) && it.range.contains(&address))
    }

    /// The allocation that an address is in or near, given the kernel's arguments.
    pub(in crate::check) fn describe(
        &self,
        address: u64,
        pointers: &[(String, u64)],
    ) -> Option<Allocation> {
        let Block { range, name, made, freed, .. } =
            lock(&self.blocks).nearest(address, pointers)?.clone();
        let arguments = pointers.iter().filter(|it| range.contains(&it.1) || it.1 == range.start);
        Some(Allocation {
            offset: address.wrapping_sub(range.start) as i64,
            bytes: range.end - range.start,
            arguments: arguments.map(|it| it.0.clone()).collect(),
            name,
            made: made.1.frames(),
            freed: freed.map(|it| it.1.frames()),
        })
    }

    /// A fault's report, with the allocation and the argument that its address is near.
    pub fn explain(&self, fault: &Fault) -> String {
        let pointers =
            if let FaultKind::Wave(fault) = &fault.kind { &fault.pointers[..] } else { &[] };
        let allocation = fault.address().and_then(|address| self.describe(address, pointers));
        allocation.map_or_else(|| fault.to_string(), |allocation| format!("{fault}\n{allocation}"))
    }
}
