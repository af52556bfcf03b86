//! What a memory access is compiled to expect, and how that is learnt.

use arrayvec::ArrayVec;
use rustc_hash::FxHashMap;
use wavesmith_semantics::ir::{Access, Function, Op, Space, Value};
use wavesmith_semantics::set_bits;

use super::Isa;
use crate::effects::Operands;

/// How far each lane of a strip is from the first, in bytes. Lanes past the strip are 0.
pub type Distances = [i32; 16];

/// How far each strip's first lane is from the wave's, in bytes. Strips past the wave are 0.
pub type Steps = [i32; 8];

/// The farthest that two lanes of a fixed pattern lie apart.
const MAX_DISTANCE: i32 = 1 << 20;

/// The farthest that a lane of a tabled access lies from the base, and its offset from zero.
const MAX_TABLED: u32 = 1 << 22;

/// The most vectors that a fixed pattern is loaded or stored in. With more than one for every two
/// lanes, going lane by lane is as fast.
pub const MAX_WINDOWS: usize = 8;

/// The memory, which is never flat, and the pattern of addresses there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Plan {
    /// The lanes lie at known distances, so a few vector moves and shuffles serve them. That
    /// covers contiguous, broadcast, strided and tiled accesses alike.
    ///
    /// If the strips lie at known distances too, the first one's guard finds the memory for all.
    Fixed(Space, Distances, Option<Steps>),
    /// The IR gives each lane's distance from the base, so one guard finds the memory for all.
    Tabled(Space),
    /// The lanes have adjacent dwords of LDS, but for a strip here and there, such as the one that
    /// wraps round a ring. It runs as a fixed plan whose slow path costs much less than an outcall.
    Ring,
    /// They lie anywhere in one span.
    Scattered(Space),
    /// There is no fast path.
    Outcall,
}

/// Plans by access. An access that has none is compiled with its first guess.
pub type Plans = FxHashMap<Value, Plan>;

/// An access, as far as its plan depends on it.
#[derive(Clone, Copy)]
pub struct Shape {
    pub op: Op,
    pub access: Access,
    isa: Isa,
    strips: usize,
    has_uniform_address: bool,
    /// The lanes' part of the address, if it is a constant that is small enough for a tabled plan.
    table: Option<Value>,
    is_varying: bool,
    has_all_lanes: bool,
}

/// The vectors that hold every byte of a fixed pattern. They stay within the pattern's dwords,
/// unless it is narrower than one vector.
pub struct Windows {
    /// The distance of the lowest lane, from which dwords are counted.
    pub origin: i32,
    /// Each vector's first dword.
    pub starts: ArrayVec<i32, MAX_WINDOWS>,
    /// The dword after the pattern's last.
    pub end: i32,
    width: i32,
}

impl Windows {
    pub fn new(distances: &[i32], bytes: u8) -> Option<Windows> {
        let (origin, width) = (*distances.iter().min()?, distances.len() as i32);
        let dwords = |distance: &i32| {
            (distance - origin) / 4..=(distance - origin + i32::from(bytes) - 1) / 4
        };
        let mut needed: ArrayVec<i32, 64> = distances.iter().flat_map(dwords).collect();
        needed.sort_unstable();
        let end = needed.last()? + 1;
        let mut starts = ArrayVec::<i32, MAX_WINDOWS>::new();
        for dword in needed {
            if starts.last().is_none_or(|&start| dword >= start + width) {
                starts.try_push(dword.min((end - width).max(0))).ok()?;
            }
        }
        (starts.len() <= distances.len() / 2).then_some(Windows { origin, starts, end, width })
    }

    /// The first window that holds the byte at a distance, and the place of its dword there.
    pub fn locate(&self, distance: i32) -> (usize, usize) {
        let dword = (distance - self.origin) / 4;
        let window = self.starts.partition_point(|&start| dword >= start + self.width);
        (window, (dword - self.starts[window]) as usize)
    }
}

impl Shape {
    /// `None` if the value is no access.
    pub fn new(f: &Function, value: Value, isa: Isa) -> Option<Shape> {
        let op @ (Op::Load(access) | Op::Store(access) | Op::Atomic(access, _)) = f[value].op
        else {
            return None;
        };
        let has_uniform_address = f[value].args[2..4].iter().all(|&half| !f[half].varying);
        let [low, high] = [2, 3].map(|half| f[value].args[half]);
        let greatest = f.table(low).and_then(|lanes| lanes.iter().copied().max()).map(u64::from);
        let is_tabled = greatest.or(f.constant(low)).is_some_and(|greatest| {
            (greatest << access.scale) + u64::from(access.offset.unsigned_abs()) < MAX_TABLED.into()
        });
        let table = Some(low).filter(|_| is_tabled && f.constant(high) == Some(0));
        let (strips, is_varying) = (f.lanes / isa.width(), f[value].varying);
        let has_all_lanes = f.is_ones(f[value].args[0]);
        Some(Shape {
            op,
            access,
            isa,
            strips,
            has_uniform_address,
            table,
            is_varying,
            has_all_lanes,
        })
    }

    /// Under a tabled plan, how far a lane of the wave is from the base, in bytes.
    pub fn lane_offset(&self, f: &Function, lane: usize) -> i32 {
        let low = self.table.expect("the plan is tabled");
        let index = f.table(low).map_or(f.constant(low).unwrap_or(0) as u32, |lanes| lanes[lane]);
        (index << self.access.scale) as i32
    }

    fn tabled(&self, space: Space) -> Option<Plan> {
        let is_possible = space != Space::Scratch && !matches!(self.op, Op::Atomic(..));
        self.table.filter(|_| is_possible).map(|_| Plan::Tabled(space))
    }

    fn strided(&self, stride: u8) -> Distances {
        std::array::from_fn(|lane| {
            if lane < self.isa.width() { lane as i32 * i32::from(stride) } else { 0 }
        })
    }

    /// Whether lanes at these distances share their data, or follow each other with no gap.
    pub fn is_dense(&self, distances: &Distances) -> bool {
        *distances == [0; 16] || *distances == self.strided(self.access.bytes)
    }

    /// The bytes that the fast path may touch from each lane's address on. Loads round up.
    pub fn reach(&self, plan: &Plan) -> u8 {
        let bytes = self.access.bytes;
        match (self.op, plan) {
            (Op::Load(_), Plan::Scattered(_)) => bytes.next_power_of_two().max(4),
            (Op::Load(_), Plan::Tabled(_)) if self.is_varying => {
                if bytes < 4 {
                    bytes + 3
                } else {
                    bytes.next_power_of_two()
                }
            }
            (Op::Load(_), Plan::Fixed(_, distances, _))
                if bytes < 4 && !self.is_dense(distances) =>
            {
                bytes + 3
            }
            _ => bytes,
        }
    }

    /// The plan before anything has been seen.
    pub fn first_guess(&self) -> Plan {
        let space =
            if self.access.space == Space::Flat { Space::Global } else { self.access.space };
        if let Some(plan) = self.tabled(space) {
            return plan;
        }
        let is_broadcast = self.has_uniform_address || space == Space::Scratch;
        let stride = if is_broadcast {
            0
        } else {
            self.access.bytes.next_multiple_of(1 << self.access.scale)
        };
        let step = |strip: usize| {
            if strip < self.strips { strip * self.isa.width() * usize::from(stride) } else { 0 }
        };
        self.best(
            space,
            Some(self.strided(stride)),
            Some(std::array::from_fn(|strip| step(strip) as i32)),
        )
    }

    /// The plan to follow one that was learnt, or the first guess. The first surprise is taken at
    /// its word; later ones lead to more general plans.
    pub fn improve(&self, learnt: Option<&Plan>, sighting: Sighting) -> Plan {
        let Sighting { space: Some(space), distances, steps, fits_ring } = sighting else {
            return Plan::Outcall;
        };
        let plan = match learnt {
            // The table is right, so some inactive lane must lie outside the memory.
            _ if self.tabled(space) == Some(learnt.copied().unwrap_or(self.first_guess())) => {
                return if self.is_varying { Plan::Scattered(space) } else { Plan::Tabled(space) };
            }
            None => self.tabled(space).unwrap_or_else(|| self.best(space, distances, steps)),
            Some(&Plan::Fixed(planned, expected, _)) if planned == space => {
                self.best(space, distances.filter(|&seen| seen == expected), None)
            }
            Some(Plan::Ring) => return Plan::Scattered(space),
            _ => Plan::Outcall,
        };
        if fits_ring && plan == Plan::Scattered(Space::Lds) { Plan::Ring } else { plan }
    }

    /// What the fast path of a plan expects.
    pub fn expectation(&self, plan: Plan) -> Plan {
        if plan == Plan::Ring { Plan::Fixed(Space::Lds, self.strided(4), None) } else { plan }
    }

    /// Whether a ring's slow path can do this access, and the active lanes are adjacent but for one
    /// break.
    fn fits_ring(&self, distances: &Distances, active: u64) -> bool {
        let is_break = |&lane: &usize| distances[lane + 1].wrapping_sub(distances[lane]) != 4;
        matches!(self.access, Access { space: Space::Lds, bytes: 4, scale: 0, .. })
            && self.is_varying
            && set_bits(active & active >> 1).filter(is_break).count() <= 1
    }

    /// The fastest plan that serves these distances.
    fn best(&self, space: Space, distances: Option<Distances>, steps: Option<Steps>) -> Plan {
        let limit = if space == Space::Scratch { 1 } else { MAX_DISTANCE as u32 };
        let steps = steps.filter(|steps| steps.iter().all(|step| step.unsigned_abs() < limit));
        match (self.op, distances) {
            (Op::Atomic(..), _) => Plan::Outcall,
            (_, Some(distances))
                if self.can_fix(space, &distances, matches!(self.op, Op::Load(_))) =>
            {
                Plan::Fixed(space, distances, steps)
            }
            _ => Plan::Scattered(space),
        }
    }

    /// Whether a few vectors cover a strip. With `may_share`, several lanes may have one address.
    pub fn can_fix(&self, space: Space, distances: &Distances, may_share: bool) -> bool {
        let (bytes, is_load) = (i32::from(self.access.bytes), matches!(self.op, Op::Load(_)));
        let is_broadcast = *distances == [0; 16];
        if space == Space::Scratch {
            return is_broadcast && bytes >= 4 && self.access.offset % 4 == 0;
        }
        if is_broadcast && is_load {
            return true;
        }
        if bytes < 4 && !is_load {
            // AVX2 cannot store some bytes of a vector and leave the others.
            let can_mask = self.isa == Isa::Avx512 || self.has_all_lanes;
            return !is_broadcast && self.is_dense(distances) && can_mask;
        }
        let distances = &distances[..self.isa.width()];
        // Lanes that overlap in part would tear each other's data at the edge of a window.
        let clash = |a: i32, b: i32| (a - b).abs() < bytes && (a != b || !may_share);
        let is_apart =
            |lane: usize| distances[..lane].iter().all(|&other| !clash(distances[lane], other));
        distances.iter().all(|distance| distance.unsigned_abs() < MAX_DISTANCE as u32)
            && distances.iter().all(|distance| distance % bytes.min(4) == 0 || bytes == 2)
            && (0..distances.len()).all(is_apart)
            && Windows::new(distances, self.access.bytes).is_some()
    }

    /// How far every `stride`th lane from `first_lane` on is from that one.
    fn distances<const N: usize>(
        &self,
        operands: &Operands,
        first_lane: usize,
        stride: usize,
        count: usize,
    ) -> [i32; N] {
        let (space, origin) = operands.address(&self.access, first_lane);
        let distance = |index: usize| {
            let exact =
                operands.address(&self.access, first_lane + index * stride).1.wrapping_sub(origin);
            let wrapped = if space == Space::Global { exact as i64 } else { (exact as i32).into() };
            i32::try_from(wrapped).unwrap_or(i32::MAX)
        };
        std::array::from_fn(|index| if index < count { distance(index) } else { 0 })
    }

    /// The steps of an access whose operands are those of a whole wave.
    pub fn steps(&self, operands: &Operands) -> Steps {
        self.distances(operands, 0, self.isa.width(), self.strips)
    }

    /// What the strip from `first_lane` on does, if it has active lanes; and whether `plan` foresaw
    /// that, its steps aside.
    pub fn sight(
        &self,
        plan: &Plan,
        operands: &Operands,
        first_lane: usize,
    ) -> Option<(Sighting, bool)> {
        let active = operands.mask >> first_lane & ((1 << self.isa.width()) - 1);
        let mut spaces =
            set_bits(active).map(|lane| operands.address(&self.access, first_lane + lane).0);
        let first = spaces.next()?;
        let space = spaces.all(|other| other == first).then_some(first);
        let distances: Distances = self.distances(operands, first_lane, 1, self.isa.width());
        let was_foreseen = match plan {
            Plan::Fixed(planned, expected, _) => {
                Some(*planned) == space
                    && set_bits(active).all(|lane| distances[lane] == expected[lane])
            }
            Plan::Tabled(planned) | Plan::Scattered(planned) => Some(*planned) == space,
            Plan::Ring | Plan::Outcall => true,
        };
        let fits_ring = self.fits_ring(&distances, active);
        // Inactive lanes do not speak against a pattern that the active ones follow.
        let distances = match plan {
            Plan::Fixed(_, expected, _) if was_foreseen => *expected,
            _ => distances,
        };
        Some((Sighting { space, distances: Some(distances), steps: None, fits_ring }, was_foreseen))
    }
}

impl Plan {
    pub fn without_steps(self) -> Plan {
        if let Plan::Fixed(space, distances, _) = self {
            Plan::Fixed(space, distances, None)
        } else {
            self
        }
    }

    /// Whether one strip's guard can fail because of another's lanes.
    pub fn guards_whole_wave(&self) -> bool {
        matches!(self, Plan::Tabled(_) | Plan::Fixed(_, _, Some(_)))
    }

    pub fn steps(&self) -> Option<Steps> {
        if let Plan::Fixed(_, _, steps) = *self { steps } else { None }
    }
}

/// What some strips had in common.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub space: Option<Space>,
    pub distances: Option<Distances>,
    pub steps: Option<Steps>,
    pub fits_ring: bool,
}

impl Sighting {
    pub fn meet(self, other: Sighting) -> Sighting {
        Sighting {
            space: self.space.filter(|_| self.space == other.space),
            distances: self.distances.filter(|_| self.distances == other.distances),
            steps: self.steps.filter(|_| self.steps == other.steps),
            fits_ring: self.fits_ring && other.fits_ring,
        }
    }
}
