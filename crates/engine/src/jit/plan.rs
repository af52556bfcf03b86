//! What a memory access is compiled to expect, and how that is learnt.

use arrayvec::ArrayVec;
use rustc_hash::FxHashMap;
use wavesmith_semantics::ir::{Access, Op, Space, Value};
use wavesmith_semantics::set_bits;

use super::Isa;
use crate::effects::Operands;

/// How far each lane of a strip is from the first, in bytes. Lanes past the strip are 0.
pub type Distances = [i32; 16];

/// The farthest that two lanes of a fixed pattern lie apart.
const MAX_DISTANCE: i32 = 1 << 20;

/// The most vectors that a fixed pattern is loaded or stored in.
const MAX_WINDOWS: usize = 4;

/// The memory, which is never flat, and the pattern of addresses there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Plan {
    /// The lanes lie at known distances, so a few vector moves and shuffles serve them. That
    /// covers contiguous, broadcast, strided and tiled accesses alike.
    Fixed(Space, Distances),
    /// They lie anywhere in one span.
    Scattered(Space),
    /// There is no fast path.
    Outcall,
}

/// The plans that replace first guesses, by access.
pub type Plans = FxHashMap<Value, Plan>;

/// An access, as far as its plan depends on it.
#[derive(Clone, Copy)]
pub struct Shape {
    pub op: Op,
    pub access: Access,
    pub isa: Isa,
}

/// The vectors that hold every dword of a fixed pattern, by their first dword's distance from that
/// of lane 0. They stay within the pattern's bounds, unless it is narrower than one vector.
pub fn windows(distances: &[i32], dwords: usize) -> Option<ArrayVec<i32, MAX_WINDOWS>> {
    let mut needed: Vec<i32> = distances
        .iter()
        .flat_map(|distance| (0..dwords as i32).map(move |dword| distance / 4 + dword))
        .collect();
    needed.sort_unstable();
    let width = distances.len() as i32;
    let last_start = (needed[needed.len() - 1] + 1 - width).max(needed[0]);
    let mut starts = ArrayVec::<i32, MAX_WINDOWS>::new();
    for dword in needed {
        if starts.last().is_none_or(|&start| dword >= start + width) {
            starts.try_push(dword.min(last_start)).ok()?;
        }
    }
    Some(starts)
}

impl Shape {
    pub fn new(op: Op, isa: Isa) -> Option<Shape> {
        let (Op::Load(access) | Op::Store(access) | Op::Atomic(access, _)) = op else {
            return None;
        };
        Some(Shape { op, access, isa })
    }

    pub fn contiguous(&self) -> Distances {
        let stride = |lane| if lane < self.isa.width() { i32::from(self.access.bytes) } else { 0 };
        std::array::from_fn(|lane| lane as i32 * stride(lane))
    }

    /// The plan before anything has been seen.
    pub fn first_guess(&self, has_uniform_address: bool) -> Plan {
        let space =
            if self.access.space == Space::Flat { Space::Global } else { self.access.space };
        let is_broadcast = has_uniform_address || space == Space::Scratch;
        self.best(space, Some(if is_broadcast { [0; 16] } else { self.contiguous() }))
    }

    /// The fastest plan that serves these distances.
    pub fn best(&self, space: Space, distances: Option<Distances>) -> Plan {
        match (self.op, distances) {
            (Op::Atomic(..), _) => Plan::Outcall,
            (_, Some(distances)) if self.can_fix(space, &distances) => {
                Plan::Fixed(space, distances)
            }
            _ => Plan::Scattered(space),
        }
    }

    fn can_fix(&self, space: Space, distances: &Distances) -> bool {
        let (bytes, is_load) = (i32::from(self.access.bytes), matches!(self.op, Op::Load(_)));
        let is_broadcast = *distances == [0; 16];
        if space == Space::Scratch {
            return is_broadcast && bytes >= 4 && self.access.offset % 4 == 0;
        }
        if is_broadcast {
            return is_load;
        }
        if bytes < 4 {
            // AVX2 cannot store some bytes of a vector and leave the others.
            return *distances == self.contiguous() && (is_load || self.isa == Isa::Avx512);
        }
        let distances = &distances[..self.isa.width()];
        // Lanes that overlap in part would tear each other's data at the edge of a window.
        let clash = |a: i32, b: i32| (a - b).abs() < bytes && (a != b || !is_load);
        distances
            .iter()
            .all(|distance| distance % 4 == 0 && distance.unsigned_abs() < MAX_DISTANCE as u32)
            && (0..distances.len())
                .all(|lane| distances[..lane].iter().all(|&other| !clash(distances[lane], other)))
            && windows(distances, self.access.dwords()).is_some()
    }

    /// What the strip from `first_lane` on does, unless `plan` foresaw it.
    pub fn surprise(
        &self,
        plan: &Plan,
        operands: &Operands,
        first_lane: usize,
    ) -> Option<Sighting> {
        let address = |lane: usize| operands.address(&self.access, lane);
        let mut spaces = set_bits(operands.mask).map(|lane| address(lane).0);
        let space = spaces.next()?;
        let is_one_space = spaces.all(|other| other == space);
        let mut distances = [0; 16];
        for (lane, distance) in distances.iter_mut().enumerate().take(self.isa.width()) {
            let exact = address(first_lane + lane).1.wrapping_sub(address(first_lane).1);
            let wrapped = if space == Space::Global { exact as i64 } else { (exact as i32).into() };
            *distance = i32::try_from(wrapped).unwrap_or(i32::MAX);
        }
        let was_foreseen = is_one_space
            && match plan {
                Plan::Fixed(planned, expected) => {
                    *planned == space
                        && set_bits(operands.mask >> first_lane)
                            .all(|lane| distances[lane] == expected[lane])
                }
                Plan::Scattered(planned) => *planned == space,
                Plan::Outcall => true,
            };
        (!was_foreseen).then_some(Sighting {
            space: is_one_space.then_some(space),
            distances: Some(distances),
        })
    }
}

/// What some strips had in common.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub space: Option<Space>,
    pub distances: Option<Distances>,
}

impl Sighting {
    pub fn meet(self, other: Sighting) -> Sighting {
        Sighting {
            space: self.space.filter(|_| self.space == other.space),
            distances: self.distances.filter(|_| self.distances == other.distances),
        }
    }
}
