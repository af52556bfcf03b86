//! The bytes that a wave's access touches, line by line.
//!
//! The lanes of one instruction mostly lie at the same distances each time. So each thread keeps
//! the footprints that each site has had, and a vector comparison finds one again.

use std::cell::Cell;
use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::Arc;

use wavesmith_semantics::ir::{Lanes, MAX_LANES};
use wavesmith_semantics::set_bits;

use super::site::Member;
use crate::check::lanes::{self, lie_at, vectorised};

/// The bytes in a line, so that a `u64` has a bit for each.
pub const LINE: u64 = 64;

/// How many footprints a thread keeps, and how many of them one site may have.
const SLOTS: usize = 8192;
const SLOTS_OF_A_SITE: u64 = 128;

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

/// The bias that makes signed numbers compare as unsigned ones do.
pub const SIGNED: u32 = 1 << 31;

/// From the lowest byte of any member to the highest, counted from a lane's address.
pub fn reach(members: &[Member], bytes: u8) -> Range<i64> {
    let offsets = || members.iter().map(|member| i64::from(member.offset));
    offsets().min().unwrap_or(0)..offsets().max().unwrap_or(0) + i64::from(bytes)
}

impl<'a> Addresses<'a> {
    /// Signed offsets in LDS or scratch.
    #[inline]
    pub fn within(aperture: u64, low: &'a Lanes) -> Self {
        Self { base: aperture - u64::from(SIGNED), low, high: None, scale: 0, bias: SIGNED }
    }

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
    /// Of the first member.
    pub fn new(bytes: u64, line: i32) -> Self {
        Self { bytes, line, member: 0 }
    }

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
    /// The site, and its first member that is meant.
    pub key: (u32, usize),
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
    /// Sorting them pays only for a pattern that comes again, so until then there are none.
    runs: Vec<Range<i64>>,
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

/// One thread's footprints.
pub struct Footprints(Box<[Option<Box<Footprint>>; SLOTS]>);

thread_local! {
    static CACHE: Cell<Option<Footprints>> = const { Cell::new(None) };
}

impl Footprints {
    /// Borrows this thread's. A closure would keep its caller from being [vectorised].
    #[inline(always)]
    pub fn take() -> Self {
        CACHE.take().unwrap_or_else(Self::new)
    }

    #[inline(always)]
    pub fn give_back(self) {
        std::mem::forget(CACHE.replace(Some(self)));
    }

    #[cold]
    fn new() -> Self {
        Self(Box::new([const { None }; SLOTS]))
    }

    /// The footprint of an access, unless some of it lies outside `bounds` or its lanes differ in `high`.
    #[inline(always)]
    pub fn place(&mut self, request: &Request, bounds: &Range<u64>) -> Option<Placed<'_>> {
        self.0[request.slot()].get_or_insert_with(Footprint::new).place(request, bounds)
    }
}

impl Request<'_> {
    /// How many bytes each lane that takes part is from the first.
    #[inline(always)]
    fn distances(&self) -> impl Iterator<Item = i64> {
        let &Addresses { low, bias, scale, .. } = self.addresses;
        let index = move |lane: usize| i64::from(low[lane % MAX_LANES] ^ bias);
        let first = index(self.mask.trailing_zeros() as usize);
        set_bits(self.mask).map(move |lane| (index(lane) - first) << scale)
    }

    /// Samples the lanes that tell the usual strides, tiles and swizzles apart.
    #[inline(always)]
    fn slot(&self) -> usize {
        const MIX: u64 = 0x9e37_79b9_7f4a_7c15;
        let (low, first) = (self.addresses.low, self.mask.trailing_zeros() as usize % MAX_LANES);
        let distance =
            |lane: usize| low[lane].wrapping_sub(low[first]) * (self.mask >> lane & 1) as u32;
        let sampled = [1, 2, 4, 8, 16, 32]
            .iter()
            .fold(self.mask, |hash, step| hash.rotate_left(9) ^ u64::from(distance(first ^ step)));
        let site = (u64::from(self.key.0) << 8 | self.key.1 as u64).wrapping_mul(MIX) >> 32;
        (site + (sampled.wrapping_mul(MIX) >> (64 - SLOTS_OF_A_SITE.ilog2()))) as usize % SLOTS
    }
}

impl Footprint {
    #[cold]
    fn new() -> Box<Self> {
        let (key, spread, runs, extent, alignment, pieces) = Default::default();
        let (active, distances) = ([0; _], [0; _]);
        Box::new(Self { key, active, distances, spread, runs, extent, alignment, pieces })
    }

    #[inline(always)]
    fn place(&mut self, request: &Request, bounds: &Range<u64>) -> Option<Placed<'_>> {
        let &Request { key: (site, member), members, mask, addresses, .. } = request;
        let first = mask.trailing_zeros() as usize % MAX_LANES;
        let index = i64::from(addresses.low[first] ^ addresses.bias);
        let is_known = self.key == (site, member, members.len(), mask)
            && self.spread.iter().all(|distance| u32::try_from(index + distance).is_ok())
            && lie_at(addresses.low, addresses.low[first], &self.distances, &self.active);
        if !is_known {
            vectorised(
                #[inline(always)]
                || self.measure(request),
            );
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
        if !is_known {
            vectorised(
                #[inline(always)]
                || self.cut_lanes(request, address % LINE),
            );
        } else if self.alignment != Some(address % LINE) {
            self.cut_runs(request, address % LINE);
        }
        Some(Placed { first_line: address / LINE, pieces: &self.pieces, extent })
    }

    #[inline(always)]
    fn measure(&mut self, &Request { key, members, bytes, mask, addresses }: &Request) {
        let (low, bias) = (addresses.low, addresses.bias);
        let first = low[mask.trailing_zeros() as usize];
        self.active = lanes::spread(mask);
        self.distances.iter_mut().zip(low).for_each(|(it, low)| *it = low.wrapping_sub(first));
        let extremes = lanes::extremes(low, bias, &self.active);
        self.spread = extremes.map(|index| i64::from(index) - i64::from(first ^ bias));
        let [least, greatest] = self.spread.map(|distance| distance << addresses.scale);
        let reach = reach(members, bytes);
        self.extent = least + reach.start..greatest + reach.end;
        (self.key, self.alignment) = ((key.0, key.1, members.len(), mask), None);
        self.runs.clear();
    }

    /// Makes the pieces of a pattern that may never come again, in the order of the lanes. Where one
    /// piece ends is as good as random, so nothing branches on that.
    #[inline(always)]
    fn cut_lanes(&mut self, request: &Request, alignment: u64) {
        let (pieces, own) = (Arc::make_mut(&mut self.pieces), u64::MAX >> (64 - request.bytes));
        let most = 2 * MAX_LANES * request.members.len() + 1;
        pieces.clear();
        pieces.reserve(most);
        let (room, mut count) = (&mut pieces.spare_capacity_mut()[..most], 0);
        for (member, Member { offset, .. }) in (0..).zip(request.members) {
            let (mut last_line, mut last_bytes) = (i32::MIN, 0);
            let mut add = |line: i32, bytes: u64| {
                let is_new = line != last_line;
                count += usize::from(is_new);
                (last_line, last_bytes) =
                    (line, select_unpredictable(is_new, 0, last_bytes) | bytes);
                room[count - 1].write(Piece { bytes: last_bytes, line, member });
            };
            for distance in request.distances() {
                let start = distance + i64::from(*offset) + alignment as i64;
                let (line, byte) = ((start >> LINE.ilog2()) as i32, start & (LINE as i64 - 1));
                add(line, own << byte);
                if byte + i64::from(request.bytes) > LINE as i64 {
                    add(line + 1, own >> (LINE as i64 - byte));
                }
            }
        }
        // SAFETY: each piece was written when it was counted.
        unsafe { pieces.set_len(count) };
    }

    #[inline(never)]
    fn cut_runs(&mut self, request: &Request, alignment: u64) {
        if self.runs.is_empty() {
            self.runs
                .extend(request.distances().map(|start| start..start + i64::from(request.bytes)));
            self.runs.sort_unstable_by_key(|run| run.start);
            self.runs.dedup_by(|run, last| {
                let touches = run.start <= last.end;
                last.end = if touches { run.end } else { last.end };
                touches
            });
        }
        let pieces = Arc::make_mut(&mut self.pieces);
        pieces.clear();
        for (member, Member { offset, .. }) in (0..).zip(request.members) {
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
