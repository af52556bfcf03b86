//! The bytes that a wave's access touches, line by line.
//!
//! The lanes of one instruction mostly lie at the same distances each time. So each thread keeps
//! the last footprint of each site and wave, and a vector comparison finds it again.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use wavesmith_semantics::ir::{Lanes, MAX_LANES};
use wavesmith_semantics::set_bits;

use super::site::Member;

/// The bytes in a line, so that a `u64` has a bit for each.
pub const LINE: u64 = 64;

const SLOTS: usize = 4096;

/// Where each lane's access goes, before its constant offset.
#[derive(Clone, Copy)]
pub struct Addresses<'a> {
    pub base: u64,
    pub low: &'a Lanes,
    pub high: Option<&'a Lanes>,
    pub scale: u8,
    /// Flips the top bit of `low` where that is signed. `base` makes up for it.
    pub bias: u32,
}

impl Addresses<'_> {
    #[inline]
    pub fn of(&self, lane: usize) -> u64 {
        let high = u64::from(self.high_of(lane)) << 32;
        self.base.wrapping_add((high | u64::from(self.low[lane] ^ self.bias)) << self.scale)
    }

    #[inline]
    pub fn high_of(&self, lane: usize) -> u32 {
        self.high.map_or(0, |high| high[lane])
    }
}

/// Some bytes of one line.
#[derive(Clone, Copy)]
pub struct Piece {
    pub bytes: u64,
    /// Counted from the line of the first lane's address.
    line: i32,
    /// Which of the accesses it belongs to.
    pub member: u32,
}

impl Piece {
    #[inline]
    pub fn line(&self, first_line: u64) -> u64 {
        first_line.wrapping_add_signed(self.line.into())
    }
}

/// Calls `each` with each line of a range, and the bytes of it that the range has.
#[inline]
pub fn for_each_line(Range { mut start, end }: Range<i64>, mut each: impl FnMut(i64, u64)) {
    while start < end {
        let (line, first) = (start >> LINE.ilog2(), start & (LINE as i64 - 1));
        let count = (end - start).min(LINE as i64 - first);
        each(line, u64::MAX >> (LINE as i64 - count) << first);
        start += count;
    }
}

/// What a site asks the cache.
pub struct Request<'a> {
    /// The site, its first member that is meant, and the wave.
    pub key: (u32, usize, usize),
    pub members: &'a [Member],
    pub bytes: u8,
    pub mask: u64,
    pub addresses: &'a Addresses<'a>,
}

pub struct Footprint {
    key: (u32, usize, usize, u64),
    /// All ones for each lane that takes part, and its `low` less the first one's.
    active: Lanes,
    distances: Lanes,
    /// The least and the greatest of those distances.
    spread: [i64; 2],
    /// The bytes that the lanes touch without the members' offsets, from the first one's address.
    runs: Vec<Range<i64>>,
    is_sorted: bool,
    /// The bytes from the lowest to the highest, with the offsets.
    extent: Range<i64>,
    /// The place in its line of the first lane's address, for which `pieces` holds.
    alignment: Option<u64>,
    pieces: Arc<Vec<Piece>>,
}

/// An access that lies within its memory.
pub struct Placed<'a> {
    pub first_line: u64,
    pub pieces: &'a Arc<Vec<Piece>>,
    /// The addresses from the lowest to the highest.
    pub extent: Range<u64>,
}

/// Calls `visit` with the footprint of an access, unless some of it lies outside `bounds` or its
/// lanes differ in `high`.
#[inline]
pub fn with_footprint(request: &Request, bounds: &Range<u64>, visit: impl FnOnce(Placed)) -> bool {
    thread_local! {
        static CACHE: RefCell<Vec<Option<Box<Footprint>>>> = RefCell::new((0..SLOTS).map(|_| None).collect());
    }
    CACHE.with_borrow_mut(|cache| {
        let (site, member, wave) = request.key;
        let slot = &mut cache[((site as usize + member * 61) * 16 + wave) % SLOTS];
        slot.get_or_insert_with(Footprint::new).place(request, bounds).map(visit).is_some()
    })
}

/// Whether `lanes[n] - first` is `distances[n]` wherever `active[n]` is set.
#[inline(always)]
fn lie_at(lanes: &Lanes, first: u32, distances: &Lanes, active: &Lanes) -> bool {
    #[inline(always)]
    fn compare(lanes: &Lanes, first: u32, distances: &Lanes, active: &Lanes) -> bool {
        let errors =
            (0..MAX_LANES).map(|n| (lanes[n].wrapping_sub(first) ^ distances[n]) & active[n]);
        errors.fold(0, |any, error| any | error) == 0
    }
    #[target_feature(enable = "avx2")]
    fn with_avx2(lanes: &Lanes, first: u32, distances: &Lanes, active: &Lanes) -> bool {
        compare(lanes, first, distances, active)
    }
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the host has AVX2.
        unsafe { with_avx2(lanes, first, distances, active) }
    } else {
        compare(lanes, first, distances, active)
    }
}

impl Footprint {
    fn new() -> Box<Self> {
        let (key, spread, runs, is_sorted, extent, alignment, pieces) = Default::default();
        let (active, distances) = ([0; _], [0; _]);
        Box::new(Self {
            key,
            active,
            distances,
            spread,
            runs,
            is_sorted,
            extent,
            alignment,
            pieces,
        })
    }

    #[inline]
    fn place(&mut self, request: &Request, bounds: &Range<u64>) -> Option<Placed<'_>> {
        let &Request { key: (site, member, _), members, mask, addresses, .. } = request;
        let first = mask.trailing_zeros() as usize;
        let index = i64::from(addresses.low[first] ^ addresses.bias);
        let is_known = self.key == (site, member, members.len(), mask)
            && self.spread.iter().all(|distance| u32::try_from(index + distance).is_ok())
            && lie_at(addresses.low, addresses.low[first], &self.distances, &self.active);
        if !is_known {
            self.learn(request);
        } else if !self.is_sorted {
            self.sort();
        }
        if addresses.high.is_some_and(|high| !lie_at(high, high[first], &[0; _], &self.active)) {
            return None;
        }
        let address = addresses.of(first);
        let extent = address.wrapping_add_signed(self.extent.start)
            ..address.wrapping_add_signed(self.extent.end);
        if extent.start < bounds.start || extent.end > bounds.end || extent.is_empty() {
            return None;
        }
        if self.alignment != Some(address % LINE) {
            self.cut(members, address % LINE);
        }
        Some(Placed { first_line: address / LINE, pieces: &self.pieces, extent })
    }

    fn learn(&mut self, &Request { key, members, bytes, mask, addresses }: &Request) {
        if self.key.3 != mask {
            self.active = std::array::from_fn(|lane| (mask >> lane & 1) as u32 * u32::MAX);
        }
        let first = addresses.low[mask.trailing_zeros() as usize];
        self.key = (key.0, key.1, members.len(), mask);
        self.distances = addresses.low.map(|low| low.wrapping_sub(first));
        self.runs.clear();
        let (mut least, mut greatest) = (0, 0);
        for lane in set_bits(mask) {
            let distance =
                i64::from(addresses.low[lane] ^ addresses.bias) - i64::from(first ^ addresses.bias);
            (least, greatest) = (least.min(distance), greatest.max(distance));
            let start = distance << addresses.scale;
            extend(&mut self.runs, start..start + i64::from(bytes));
        }
        let offsets = || members.iter().map(|member| i64::from(member.offset));
        self.extent = (least << addresses.scale) + offsets().min().unwrap_or(0)
            ..(greatest << addresses.scale) + offsets().max().unwrap_or(0) + i64::from(bytes);
        (self.spread, self.is_sorted, self.alignment) =
            ([least, greatest], self.runs.len() == 1, None);
    }

    /// Joins the runs that touch. That pays only for a pattern that comes again.
    fn sort(&mut self) {
        let mut runs = std::mem::take(&mut self.runs);
        runs.sort_unstable_by_key(|run| run.start);
        runs.into_iter().for_each(|run| extend(&mut self.runs, run));
        (self.is_sorted, self.alignment) = (true, None);
    }

    fn cut(&mut self, members: &[Member], alignment: u64) {
        let pieces = Arc::make_mut(&mut self.pieces);
        pieces.clear();
        for (member, Member { offset, .. }) in (0..).zip(members) {
            let shift = i64::from(*offset) + alignment as i64;
            for run in &self.runs {
                for_each_line(run.start + shift..run.end + shift, |line, bytes| {
                    match pieces.last_mut() {
                        Some(last) if (last.line, last.member) == (line as i32, member) => {
                            last.bytes |= bytes
                        }
                        _ => pieces.push(Piece { bytes, line: line as i32, member }),
                    }
                });
            }
        }
        self.alignment = Some(alignment);
    }
}

#[inline]
fn extend(runs: &mut Vec<Range<i64>>, run: Range<i64>) {
    match runs.last_mut() {
        Some(last) if (last.start..=last.end).contains(&run.start) => {
            last.end = last.end.max(run.end)
        }
        _ => runs.push(run),
    }
}
