//! The bytes that a wave's access touches, line by line.
//!
//! The lanes of one instruction mostly lie at the same distances each time. So each thread keeps
//! the footprints that each site has had, and a vector comparison finds one again.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use wavesmith_machine::EngineKind;
use wavesmith_semantics::ir::{Lanes, MAX_LANES};
use wavesmith_semantics::set_bits;

use super::site::Member;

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

/// Calls `visit` with the footprint of an access, unless some of it lies outside `bounds` or its
/// lanes differ in `high`.
#[inline]
pub fn with_footprint(request: &Request, bounds: &Range<u64>, visit: impl FnOnce(Placed)) -> bool {
    thread_local! {
        static CACHE: RefCell<Vec<Option<Box<Footprint>>>> = RefCell::new((0..SLOTS).map(|_| None).collect());
    }
    let slot = request.slot();
    CACHE.with_borrow_mut(|cache| {
        cache[slot].get_or_insert_with(Footprint::new).place(request, bounds).map(visit).is_some()
    })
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
    #[inline]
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

/// Compiles a loop over lanes for AVX2 too, and runs that where the host has it.
#[inline(always)]
fn vectorised<T>(body: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    fn with_avx2<T>(body: impl FnOnce() -> T) -> T {
        body()
    }
    static HAS_AVX2: LazyLock<bool> = LazyLock::new(|| EngineKind::Avx2.is_available());
    // SAFETY: that engine needs these instructions too.
    if *HAS_AVX2 { unsafe { with_avx2(body) } } else { body() }
}

/// Whether `lanes[n] - first` is `distances[n]` wherever `active[n]` is set.
#[inline(always)]
fn lie_at(lanes: &Lanes, first: u32, distances: &Lanes, active: &Lanes) -> bool {
    vectorised(
        #[inline(always)]
        || {
            let mut errors = 0;
            for lane in 0..MAX_LANES {
                errors |= (lanes[lane].wrapping_sub(first) ^ distances[lane]) & active[lane];
            }
            errors == 0
        },
    )
}

impl Footprint {
    #[cold]
    fn new() -> Box<Self> {
        let (key, spread, runs, extent, alignment, pieces) = Default::default();
        let (active, distances) = ([0; _], [0; _]);
        Box::new(Self { key, active, distances, spread, runs, extent, alignment, pieces })
    }

    #[inline]
    fn place(&mut self, request: &Request, bounds: &Range<u64>) -> Option<Placed<'_>> {
        let &Request { key: (site, member), members, mask, addresses, .. } = request;
        let first = mask.trailing_zeros() as usize % MAX_LANES;
        let index = i64::from(addresses.low[first] ^ addresses.bias);
        let is_known = self.key == (site, member, members.len(), mask)
            && self.spread.iter().all(|distance| u32::try_from(index + distance).is_ok())
            && lie_at(addresses.low, addresses.low[first], &self.distances, &self.active);
        if !is_known {
            self.measure(request);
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
            self.cut_lanes(request, address % LINE);
        } else if self.alignment != Some(address % LINE) {
            self.cut_runs(request, address % LINE);
        }
        Some(Placed { first_line: address / LINE, pieces: &self.pieces, extent })
    }

    #[inline(never)]
    fn measure(&mut self, &Request { key, members, bytes, mask, addresses }: &Request) {
        let (low, bias) = (addresses.low, addresses.bias);
        let (first, has_mask) = (low[mask.trailing_zeros() as usize], self.key.3 == mask);
        let extremes = vectorised(
            #[inline(always)]
            || {
                for (lane, active) in self.active.iter_mut().enumerate().filter(|_| !has_mask) {
                    *active = ((mask >> lane & 1) as u32).wrapping_neg();
                }
                let (mut least, mut greatest) = (u32::MAX, 0);
                for ((&low, &active), distance) in
                    low.iter().zip(&self.active).zip(&mut self.distances)
                {
                    *distance = low.wrapping_sub(first);
                    (least, greatest) =
                        (least.min(low ^ bias | !active), greatest.max((low ^ bias) & active));
                }
                [least, greatest]
            },
        );
        self.spread = extremes.map(|index| i64::from(index) - i64::from(first ^ bias));
        let [least, greatest] = self.spread.map(|distance| distance << addresses.scale);
        let offsets = || members.iter().map(|member| i64::from(member.offset));
        self.extent = least + offsets().min().unwrap_or(0)
            ..greatest + offsets().max().unwrap_or(0) + i64::from(bytes);
        (self.key, self.alignment) = ((key.0, key.1, members.len(), mask), None);
        self.runs.clear();
    }

    /// Makes the pieces of a pattern that may never come again, in the order of the lanes.
    #[inline(never)]
    fn cut_lanes(&mut self, request: &Request, alignment: u64) {
        let (pieces, own) = (Arc::make_mut(&mut self.pieces), u64::MAX >> (64 - request.bytes));
        pieces.clear();
        vectorised(
            #[inline(always)]
            || {
                for (member, Member { offset, .. }) in (0..).zip(request.members) {
                    let mut last = Piece { bytes: 0, line: 0, member };
                    for distance in request.distances() {
                        let start = distance + i64::from(*offset) + alignment as i64;
                        let (line, byte) =
                            ((start >> LINE.ilog2()) as i32, start & (LINE as i64 - 1));
                        if line != last.line && last.bytes != 0 {
                            pieces.push(last);
                            last.bytes = 0;
                        }
                        (last.line, last.bytes) = (line, last.bytes | own << byte);
                        if byte + i64::from(request.bytes) > LINE as i64 {
                            pieces.push(last);
                            (last.line, last.bytes) = (line + 1, own >> (LINE as i64 - byte));
                        }
                    }
                    pieces.push(last);
                }
            },
        );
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
