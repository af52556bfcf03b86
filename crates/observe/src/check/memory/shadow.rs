//! For each byte of global memory that has been touched: whether it was written, and by whom.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::footprint::{LINE, for_each_line};
use super::model::{Kind, Scope};
use super::runs::Runs;
use crate::check::host::OperationId;
use crate::lock;

pub const PAGE_LINES: u64 = 64;
const CHUNK_PAGES: u64 = 512;
pub const PAGE: u64 = PAGE_LINES * LINE;
pub const CHUNK: u64 = CHUNK_PAGES * PAGE;

/// The most reads and atomics in no set order that a line remembers.
const MAX_SHARERS: usize = 6;

/// Who made an access, when and how.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    /// The operation, and below it the workgroup.
    who: u64,
    /// The instruction's distance from the kernel's entry.
    offset: i32,
    /// From the top: the wave's time, the wave, the scope and the kind.
    how: u32,
}

impl Stamp {
    const WORKGROUP_BITS: u32 = u64::BITS - OperationId::BITS;
    /// Workgroups that are this far apart in the grid count as one.
    pub const WORKGROUPS: u64 = 1 << Self::WORKGROUP_BITS;
    /// A later time counts as this, which errs towards order.
    const MAX_TIME: u32 = (1 << 21) - 1;

    #[inline]
    pub fn new(
        operation: OperationId,
        workgroup: u32,
        wave: usize,
        time: u32,
        (kind, scope): (Kind, Scope),
    ) -> Self {
        let how =
            time.min(Self::MAX_TIME) << 11 | (wave as u32) << 5 | (scope as u32) << 3 | kind as u32;
        Self { who: operation.0 << Self::WORKGROUP_BITS | u64::from(workgroup), offset: 0, how }
    }

    #[inline]
    pub fn at(self, offset: i32) -> Self {
        Self { offset, ..self }
    }

    #[inline]
    pub fn as_echo(self) -> Self {
        Self { how: self.how & !7 | Kind::Echo as u32, ..self }
    }

    pub fn with_scope(self, scope: Scope) -> Self {
        Self { how: self.how & !(3 << 3) | (scope.max(self.scope()) as u32) << 3, ..self }
    }

    /// Tells it from the accesses of other waves and instructions in its dispatch.
    #[inline]
    pub fn signature(&self) -> u64 {
        (self.who << 6 | self.wave() as u64) << 24 ^ u64::from(self.offset as u32)
    }

    pub fn offset(&self) -> i32 {
        self.offset
    }

    #[inline]
    pub fn operation(&self) -> OperationId {
        OperationId(self.who >> Self::WORKGROUP_BITS)
    }

    #[inline]
    pub fn workgroup(&self) -> u32 {
        (self.who % Self::WORKGROUPS) as u32
    }

    #[inline]
    pub fn time(&self) -> u32 {
        self.how >> 11
    }

    #[inline]
    pub fn wave(&self) -> usize {
        (self.how >> 5 & 63) as usize
    }

    #[inline]
    pub fn scope(&self) -> Scope {
        [Scope::Wave, Scope::Workgroup, Scope::Device, Scope::Device][(self.how >> 3 & 3) as usize]
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        Kind::ALL[(self.how & 7) as usize]
    }

    /// Whether only their instructions differ.
    #[inline]
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        (self.who, self.how) == (other.who, other.how)
    }

    #[inline]
    fn is_of_a_sort_with(&self, other: &Self) -> bool {
        (self.how ^ other.how) & 31 == 0
    }
}

#[derive(Clone, Copy)]
pub struct Record {
    pub bytes: u64,
    pub stamp: Stamp,
}

/// For each byte, the last write and enough of the reads and atomics since.
#[derive(Default)]
pub struct Line {
    pub defined: u64,
    pub records: SmallVec<[Record; 3]>,
}

impl Line {
    /// Faster than a derived `clone`, which takes a record at a time.
    #[inline]
    pub fn copy(&self) -> Self {
        Self { defined: self.defined, records: SmallVec::from_slice(&self.records) }
    }

    /// Lets `keep` narrow each record, and then adds one.
    #[inline(always)]
    fn add(&mut self, mut new: Record, keep: impl Fn(&Stamp) -> u64) {
        let (records, mut count) = (&mut self.records[..], 0);
        for index in 0..records.len() {
            let Record { bytes, stamp } = records[index];
            new.bytes |= if stamp == new.stamp { bytes } else { 0 };
            let bytes = if stamp == new.stamp { 0 } else { bytes & keep(&stamp) };
            records[count] = Record { bytes, stamp };
            count += usize::from(bytes != 0);
        }
        self.records.truncate(count);
        if new.bytes != 0 {
            self.records.push(new);
        }
    }

    /// Adds a write, or an access that all the others come before.
    #[inline(always)]
    pub fn supersede(&mut self, new: Record) {
        let is_write = new.stamp.kind().is_write();
        self.add(new, |old| {
            if is_write || old.is_of_a_sort_with(&new.stamp) { !new.bytes } else { u64::MAX }
        });
    }

    /// Adds a read or an atomic. Two by different waves are enough to race with any write in their
    /// workgroup, and two by different workgroups with any at all. Returns the bytes for which
    /// more would add nothing.
    #[inline(always)]
    pub fn share(
        &mut self,
        Record { bytes, stamp }: Record,
        is_before: impl Fn(&Stamp) -> bool,
    ) -> u64 {
        let (mut mine, mut own, mut own_twice) = (0, 0, 0);
        let (mut first_other, mut by_first, mut by_rest, mut count) = (None, 0, 0, 0);
        let is_sibling = |old: &Stamp| old.is_sibling_of(&stamp);
        for old in self.records.iter().filter(|old| old.stamp.is_of_a_sort_with(&stamp)) {
            if is_sibling(&old.stamp) {
                mine |= old.bytes;
            } else if is_before(&old.stamp) {
                continue;
            } else if old.stamp.who == stamp.who {
                (own, own_twice) = (own | old.bytes, own_twice | own & old.bytes);
            } else if *first_other.get_or_insert(old.stamp.who) == old.stamp.who {
                by_first |= old.bytes;
            } else {
                by_rest |= old.bytes;
            }
            count += 1;
        }
        if count >= MAX_SHARERS {
            return u64::MAX;
        }
        let new = bytes & !(mine | own_twice | by_first & by_rest);
        if new != 0 {
            let hidden = if self.records.len() > 2 * MAX_SHARERS { u64::MAX } else { new };
            let is_hidden =
                |old: &Stamp| old.is_of_a_sort_with(&stamp) && !is_sibling(old) && is_before(old);
            self.add(
                Record { bytes: new, stamp },
                |old| if is_hidden(old) { !hidden } else { u64::MAX },
            );
        }
        by_first & by_rest | (new | mine | own) & (by_first | by_rest)
    }
}

/// A page's lines.
pub enum Lines {
    Runs(Runs),
    Each(Box<[Line; PAGE_LINES as usize]>),
}

impl Default for Lines {
    fn default() -> Self {
        Self::Runs(Runs::default())
    }
}

pub struct Page {
    /// For each line, a dispatch whose further plain reads there can show nothing new.
    pub quiet_for: [AtomicU32; PAGE_LINES as usize],
    pub lines: Mutex<Lines>,
    /// Whether those are known not to be runs, without the lock.
    pub is_spread: AtomicBool,
}

pub struct Chunk([OnceLock<Box<Page>>; CHUNK_PAGES as usize]);

impl Chunk {
    /// The page that holds a line.
    #[inline]
    pub fn page(&self, line: u64) -> &Page {
        self.0[(line / PAGE_LINES % CHUNK_PAGES) as usize].get_or_init(|| {
            let lines = Mutex::default();
            Box::new(Page {
                quiet_for: [const { AtomicU32::new(0) }; _],
                lines,
                is_spread: false.into(),
            })
        })
    }
}

#[derive(Default)]
pub struct Shadow(Mutex<FxHashMap<u64, Arc<Chunk>>>);

/// The parts of a range that lie in one multiple of `unit` each.
fn split(range: Range<u64>, unit: u64) -> impl Iterator<Item = Range<u64>> {
    let units = range.start / unit..range.end.div_ceil(unit);
    units.map(move |index| range.start.max(index * unit)..range.end.min((index + 1) * unit))
}

impl Shadow {
    /// The chunk with this number.
    pub fn chunk(&self, number: u64) -> Arc<Chunk> {
        let new = || Arc::new(Chunk([const { OnceLock::new() }; _]));
        lock(&self.0).entry(number).or_insert_with(new).clone()
    }

    /// Lets `visit` change the lines of a range. It gets the addresses that each stands for, which
    /// may be a whole page, and the bytes of the line that are meant.
    pub fn visit(&self, range: Range<u64>, mut visit: impl FnMut(Range<u64>, &mut Line, u64)) {
        for part in split(range, CHUNK) {
            let chunk = self.chunk(part.start / CHUNK);
            split(part, PAGE)
                .for_each(|part| chunk.page(part.start / LINE).visit(part, &mut visit));
        }
    }

    /// Forgets all about a range.
    pub fn clear(&self, range: Range<u64>) {
        for part in split(range, CHUNK) {
            let mut chunks = lock(&self.0);
            if part.end - part.start == CHUNK {
                chunks.remove(&(part.start / CHUNK));
            } else if let Some(chunk) = chunks.get(&(part.start / CHUNK)) {
                for part in split(part, PAGE) {
                    let Some(page) = chunk.0[(part.start / PAGE % CHUNK_PAGES) as usize].get()
                    else {
                        continue;
                    };
                    if part.end - part.start == PAGE {
                        *lock(&page.lines) = Lines::default();
                        page.is_spread.store(false, Relaxed);
                    }
                    page.visit(part, &mut |_, line, bytes| {
                        line.defined &= !bytes;
                        line.records.iter_mut().for_each(|record| record.bytes &= !bytes);
                    });
                }
            }
        }
    }
}

impl Page {
    /// Its locked `lines`, one by one.
    #[inline(always)]
    pub fn each<'a>(&self, lines: &'a mut Lines) -> &'a mut [Line; PAGE_LINES as usize] {
        if let Lines::Runs(runs) = lines {
            *lines = Lines::Each(runs.spread());
            self.is_spread.store(true, Relaxed);
        }
        let Lines::Each(lines) = lines else { unreachable!("they have just been spread") };
        lines
    }

    fn visit(&self, range: Range<u64>, visit: &mut impl FnMut(Range<u64>, &mut Line, u64)) {
        let mut lines = lock(&self.lines);
        self.quiet_for.iter().for_each(|dispatch| dispatch.store(0, Relaxed));
        match &mut *lines {
            Lines::Runs(runs) if runs.is_empty() && range.end - range.start == PAGE => {
                visit(range, &mut runs.base, u64::MAX)
            }
            lines => for_each_line(range.start as i64..range.end as i64, |line, bytes| {
                let line = line as u64;
                visit(
                    line * LINE..(line + 1) * LINE,
                    &mut self.each(lines)[(line % PAGE_LINES) as usize],
                    bytes,
                );
            }),
        }
    }
}
