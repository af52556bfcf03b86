//! Guest ranges and the table that keeps them apart.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// Whatever keeps a region's host memory alive. It is dropped once no worker can reach the region.
pub type Backing = Arc<dyn Any + Send + Sync>;

/// A guest range that is contiguous on the host too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// The first guest address.
    pub start: u64,
    /// The length in bytes.
    pub len: u64,
    /// The host address of `start`.
    pub host: usize,
    /// Whether the guest may store here.
    pub writable: bool,
}

impl Span {
    /// The guest address after the last.
    #[inline]
    pub fn end(&self) -> u64 {
        self.start + self.len
    }

    /// Whether `address` lies inside.
    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.len
    }

    /// The host address of the guest's `address`, which should lie inside.
    #[inline]
    pub fn host_address(&self, address: u64) -> usize {
        self.host.wrapping_add(address.wrapping_sub(self.start) as usize)
    }
}

/// How a GPU may cache a region. Nothing is cached here, so it changes no result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MemoryType {
    /// Cached.
    #[default]
    ReadWrite,
    /// Not cached.
    Uncached,
    /// Cached, and coherent with the host.
    Coherent,
}

/// A mapping: a span and what keeps it alive.
#[derive(Clone, Debug)]
pub struct Region {
    /// Where it lies, for the guest and on the host.
    pub span: Span,
    /// `None` for memory that somebody else owns.
    pub backing: Option<Backing>,
    /// How a GPU may cache it.
    pub memory_type: MemoryType,
    /// Whether it is zeroed memory that stands in where nobody has mapped any.
    pub is_filler: bool,
}

impl Region {
    pub(crate) fn new(span: Span, backing: Option<Backing>) -> Self {
        Self { span, backing, memory_type: MemoryType::default(), is_filler: false }
    }

    pub(crate) fn part(&self, range: Range<u64>) -> Region {
        let host = self.span.host_address(range.start);
        let span = Span { start: range.start, len: range.end - range.start, host, ..self.span };
        Region { span, ..self.clone() }
    }
}

/// Regions by their first address.
#[derive(Default)]
pub(crate) struct Table(BTreeMap<u64, Region>);

impl Table {
    pub fn get(&self, address: u64) -> Option<&Region> {
        let (_, region) = self.0.range(..=address).next_back()?;
        region.span.contains(address).then_some(region)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Region> {
        self.0.values()
    }

    /// The unmapped range around `address`, clipped to `limits`.
    pub fn gap(&self, address: u64, limits: Range<u64>) -> Range<u64> {
        let below = self.0.range(..=address).next_back().map_or(0, |(_, r)| r.span.end());
        let above = self.0.range(address..).next().map_or(u64::MAX, |(&start, _)| start);
        below.max(limits.start)..above.min(limits.end)
    }

    /// Adds `region`, and returns the regions that it cut into.
    pub fn insert(&mut self, region: Region) -> Vec<Region> {
        let displaced = self.remove(region.span.start..region.span.end());
        if region.span.len > 0 {
            self.0.insert(region.span.start, region);
        }
        displaced
    }

    /// Clears `range`, keeping what sticks out of it, and returns the regions that it cut into.
    pub fn remove(&mut self, range: Range<u64>) -> Vec<Region> {
        if range.is_empty() {
            return Vec::new();
        }
        let first = self.get(range.start).map_or(range.start, |region| region.span.start);
        let cut: Vec<_> = self.0.extract_if(first..range.end, |_, _| true).map(|e| e.1).collect();
        for region in &cut {
            for rest in [region.span.start..range.start, range.end..region.span.end()] {
                if !rest.is_empty() {
                    self.0.insert(rest.start, region.part(rest));
                }
            }
        }
        cut
    }
}
