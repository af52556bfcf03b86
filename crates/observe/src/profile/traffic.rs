//! What one execution of an access asks of the caches and of the LDS banks.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use wavesmith_analysis::{LdsBanks, LdsDirection};
use wavesmith_isa::Target;
use wavesmith_semantics::ir::{Access, Lanes, MAX_LANES, Space};
use wavesmith_semantics::{Context, aperture, set_bits};

use super::report::is_zero;

/// The size of a line of the vector cache.
pub fn line_bytes(target: Target) -> u32 {
    if target.version() < (9, 4, 0) { 64 } else { 128 }
}

macro_rules! traffic {
    ($($(#[doc = $doc:literal])* $field:ident,)*) => {
        /// The memory traffic of some executions of accesses.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Traffic {
            $($(#[doc = $doc])* #[serde(skip_serializing_if = "is_zero")] pub $field: u64,)*
        }

        const FIELDS: usize = [$(stringify!($field)),*].len();

        impl Traffic {
            fn to_array(self) -> [u64; FIELDS] {
                [$(self.$field),*]
            }

            fn from_array([$($field),*]: [u64; FIELDS]) -> Self {
                Self { $($field),* }
            }
        }
    };
}

traffic! {
    /// Executions of accesses by waves.
    accesses,
    /// Those whose addresses were looked at. The figures below are scaled up from them.
    examined,
    /// What lanes read from global memory.
    read_bytes,
    /// What they write there, or update atomically.
    written_bytes,
    /// The cache lines that each wave's access touches.
    cache_lines,
    /// The lines that would hold the same bytes if they lay together.
    ideal_cache_lines,
    /// What lanes read and write in LDS.
    lds_bytes,
    /// The cycles that the banks take.
    lds_cycles,
    /// The part of those that conflicts cause.
    lds_conflict_cycles,
    /// What lanes read and write in scratch.
    scratch_bytes,
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        let (own, other) = (self.to_array(), other.to_array());
        *self = Self::from_array(std::array::from_fn(|index| own[index] + other[index]));
    }
}

/// Weighted sums over the examined executions of one access.
#[derive(Clone, Copy, Default)]
pub struct Samples {
    count: u64,
    lanes: f64,
    sums: [f64; FIELDS],
}

impl Samples {
    pub fn add(&mut self, traffic: Traffic, exec: u64, weight: f64) {
        let (lanes, sums) = (exec.count_ones().into(), traffic.to_array());
        let weigh = |it: u64| weight * it as f64;
        *self += Self { count: 1, lanes: weigh(lanes), sums: sums.map(weigh) };
    }

    /// Scales them to the known number of active lanes. That is exact if all executions were
    /// examined, or are alike.
    pub fn estimate(&self, executions: u64, lanes: u64) -> Traffic {
        let scale = lanes as f64 / self.lanes.max(1.0);
        let scaled = Traffic::from_array(self.sums.map(|sum| (sum * scale).round() as u64));
        Traffic { accesses: executions, examined: self.count, ..scaled }
    }
}

impl AddAssign for Samples {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.lanes += other.lanes;
        self.sums.iter_mut().zip(other.sums).for_each(|(sum, other)| *sum += other);
    }
}

/// An access, and the places of its operands among a hook's arguments.
pub struct Probe {
    access: Access,
    is_load: bool,
    line_bytes: u32,
    banks: LdsBanks,
    /// Its lanes, unless they are those of EXEC.
    pub mask: Option<usize>,
    /// Its base, unless that is zero.
    pub base: Option<usize>,
    pub low: usize,
    /// The upper half of its index, which matters only for telling apertures apart.
    pub high: Option<usize>,
}

impl Probe {
    pub fn new(
        access: Access,
        is_load: bool,
        &Context { target, wave_size, .. }: &Context,
    ) -> Self {
        let direction = if is_load { LdsDirection::Read } else { LdsDirection::Write };
        let banks = LdsBanks::new(target, wave_size, direction, access.bytes.into());
        let (mask, base, low, high) = Default::default();
        Self { access, is_load, line_bytes: line_bytes(target), banks, mask, base, low, high }
    }

    pub fn is_flat(&self) -> bool {
        self.access.space == Space::Flat
    }

    /// Whether both always come to the same. Moving all lanes by whole dwords only rotates the banks.
    pub fn is_like(&self, other: &Self) -> bool {
        let pattern = |&Self { access, is_load, line_bytes, mask, base, low, high, .. }: &Self| {
            let period = if access.space == Space::Lds { 4 } else { line_bytes as i32 };
            (
                Access { offset: access.offset.rem_euclid(period), pc: 0, ..access },
                is_load,
                mask,
                base,
                low,
                high,
            )
        };
        pattern(self) == pattern(other)
    }

    pub fn examine(&self, exec: u64, bases: &[u64], vectors: &[Lanes]) -> Traffic {
        let Access { space, bytes, scale, offset, .. } = self.access;
        let base = self.base.map_or(0, |it| bases[it]).wrapping_add_signed(offset.into());
        let (low, high) = (&vectors[self.low], self.high.map_or(&[0; _], |it| &vectors[it]));
        let address = |lane: usize| {
            base.wrapping_add((u64::from(high[lane]) << 32 | u64::from(low[lane])) << scale)
        };
        let lanes_where = |among: u64, holds: &dyn Fn(usize) -> bool| {
            set_bits(among).fold(0, |bits, lane| bits | u64::from(holds(lane)) << lane)
        };
        let active = self.mask.map_or(exec, |it| lanes_where(exec, &|lane| vectors[it][lane] != 0));
        let lanes_in = |wanted: Space, aperture: u64| match space {
            Space::Flat => lanes_where(active, &|lane| address(lane) >> 32 == aperture >> 32),
            _ if space == wanted => active,
            _ => 0,
        };
        let (lds, scratch) =
            (lanes_in(Space::Lds, aperture::LDS), lanes_in(Space::Scratch, aperture::SCRATCH));
        let (global, bytes_of) = (active & !lds & !scratch, |lanes: u64| {
            u64::from(lanes.count_ones() * u32::from(bytes))
        });

        let addresses: Lanes = std::array::from_fn(|lane| address(lane) as u32);
        let mut traffic = Traffic {
            lds_bytes: bytes_of(lds),
            scratch_bytes: bytes_of(scratch),
            ..Traffic::default()
        };
        if lds != 0 {
            let cost = self.banks.cost(&addresses, lds);
            traffic.lds_cycles = cost.cycles.into();
            traffic.lds_conflict_cycles = cost.conflict_cycles.into();
        }
        *if self.is_load { &mut traffic.read_bytes } else { &mut traffic.written_bytes } =
            bytes_of(global);
        (traffic.cache_lines, traffic.ideal_cache_lines) =
            cache_lines(&addresses, global, bytes.into(), self.line_bytes);
        traffic
    }
}

/// How many lines some lanes touch, and how many their distinct bytes would fill.
fn cache_lines(addresses: &Lanes, lanes: u64, bytes: u64, line_bytes: u32) -> (u64, u64) {
    let (mut sorted, shift) = ([0; MAX_LANES], line_bytes.ilog2());
    let sorted = &mut sorted[..lanes.count_ones() as usize];
    sorted.iter_mut().zip(set_bits(lanes)).for_each(|(to, lane)| *to = addresses[lane]);
    sorted.sort_unstable();
    let (mut lines, mut next_line, mut distinct, mut next_byte) = (0, 0, 0, 0);
    for start in sorted.iter().map(|&start| u64::from(start)) {
        let (end, end_line) = (start + bytes, ((start + bytes - 1) >> shift) + 1);
        distinct += end - start.max(next_byte);
        lines += end_line - (start >> shift).max(next_line);
        (next_byte, next_line) = (end, end_line);
    }
    (lines, distinct.div_ceil(line_bytes.into()))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn cache_lines_are_those_of_every_byte() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (span, lanes) = (1 << random.u32(0..14), random.u64(..) >> random.u32(0..64));
            let (addresses, bytes) = ([0; _].map(|_| random.u32(..span)), random.u64(1..=16));
            let of_lane = |lane: usize| (u64::from(addresses[lane])..).take(bytes as usize);
            let touched = BTreeSet::from_iter(set_bits(lanes).flat_map(of_lane));
            let lines = BTreeSet::from_iter(touched.iter().map(|byte| byte / 128));
            let expected = (lines.len() as u64, touched.len().div_ceil(128) as u64);
            assert_eq!(cache_lines(&addresses, lanes, bytes, 128), expected);
        }
    }
}
