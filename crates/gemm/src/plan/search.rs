//! The search for the LDS layout with the fewest bank conflicts.
//!
//! A swizzle is a linear map over single bits: each bit of the offset above the banks flips some of
//! the bits that select the bank. The search improves one such bit at a time. Gaps cost LDS, so
//! they are tried only where conflicts remain.

use wavesmith_analysis::{LdsBanks, LdsDirection};

use super::Shape;
use super::lds::{Gaps, LdsAccess, LdsLayout};

/// Accesses that differ by a constant mostly conflict alike, so a few of each pattern will do.
const SAMPLES: usize = 6;

/// What the search may change.
pub struct Freedom {
    /// The smallest piece that a swizzle may move, if there is to be one.
    pub swizzle_granule: Option<u32>,
    /// The gaps that it may choose from.
    pub gaps: Vec<Gaps>,
    /// The most bytes that the buffer may have.
    pub room: u32,
}

/// One wave's offsets in one access to the dense tile.
struct Sample {
    banks: LdsBanks,
    offsets: Vec<u32>,
}

/// The accesses to one tile.
pub struct Search {
    samples: Vec<Sample>,
    /// The bytes of the widest instruction, which a layout must keep together.
    widest: u32,
    tile_bytes: u32,
}

impl Search {
    pub fn new(
        shape: &Shape,
        start: &LdsLayout,
        tile_bytes: u32,
        reads: &[&LdsAccess],
        writes: &[&LdsAccess],
    ) -> Self {
        let mut search = Self { samples: Vec::new(), widest: 4, tile_bytes };
        for (direction, accesses) in [(LdsDirection::Read, reads), (LdsDirection::Write, writes)] {
            let mut patterns: Vec<LdsAccess> = Vec::new();
            for piece in accesses.iter().flat_map(|access| start.split(access)) {
                search.widest = search.widest.max(piece.bytes.next_power_of_two());
                let is_known = |known: &LdsAccess| {
                    known.bytes == piece.bytes
                        && tile_bytes.is_power_of_two()
                        && piece.offset.distance_from(&known.offset).is_some()
                };
                if patterns.len() < SAMPLES && !patterns.iter().any(is_known) {
                    patterns.push(piece);
                }
            }
            let (target, size) = (shape.target, shape.target.default_wave_size());
            search.samples.extend(patterns.iter().map(|piece| Sample {
                banks: LdsBanks::new(target, size, direction, piece.bytes),
                offsets: piece.offset.values().take(shape.lanes as usize).collect(),
            }));
        }
        search
    }

    pub fn widest(&self) -> u32 {
        self.widest
    }

    fn conflicts(&self, layout: &LdsLayout) -> u32 {
        let mut placed = [0; 64];
        let conflicts = |sample: &Sample| {
            placed.iter_mut().zip(&sample.offsets).for_each(|(to, &from)| *to = layout.place(from));
            sample.banks.cost(&placed, u64::MAX).conflict_cycles
        };
        self.samples.iter().map(conflicts).sum()
    }

    pub fn best(&self, start: LdsLayout, freedom: &Freedom) -> LdsLayout {
        let mut best = (self.conflicts(&start), start.clone());
        if let Some(granule) = freedom.swizzle_granule {
            best = self.swizzled(best, granule.max(self.widest));
        }
        let padded =
            freedom.gaps.iter().map(|&gaps| LdsLayout { gaps: Some(gaps), ..start.clone() });
        let mut padded: Vec<_> = padded
            .filter(|it| it.alignment() >= self.widest && it.size(self.tile_bytes) <= freedom.room)
            .collect();
        padded.sort_by_key(|layout| layout.size(self.tile_bytes));
        for layout in padded {
            if best.0 == 0 {
                break;
            }
            let conflicts = self.conflicts(&layout);
            if conflicts < best.0 {
                best = (conflicts, layout);
            }
        }
        best.1
    }

    fn swizzled(&self, mut best: (u32, LdsLayout), granule: u32) -> (u32, LdsLayout) {
        let period = self.samples.iter().map(|sample| sample.banks.period()).max().unwrap_or(0);
        let top = best.1.size(self.tile_bytes).next_power_of_two().ilog2();
        // Where reads have more banks than writes, the bit between them may be read or flipped.
        let start = best.clone();
        for period in [period, period / 2].into_iter().filter(|&period| period >= 128) {
            let mut current = start.clone();
            while current.0 > 0 {
                let before = current.0;
                for source in period.ilog2()..top {
                    current =
                        self.improved(current, source, (granule..period).step_by(granule as usize));
                }
                if current.0 == before {
                    break;
                }
            }
            best = std::cmp::min_by_key(best, current, |it| it.0);
            if best.0 == 0 {
                break;
            }
        }
        best
    }

    /// The best of the layouts in which bit `source` also flips one of `masks`.
    fn improved(
        &self,
        current: (u32, LdsLayout),
        source: u32,
        masks: impl Iterator<Item = u32>,
    ) -> (u32, LdsLayout) {
        if current.0 == 0 {
            return current;
        }
        let flipping = |mask: u32| {
            let mut layout = current.1.clone();
            for bit in (0..source).filter(|bit| mask >> bit & 1 != 0) {
                *layout.swizzle.entry(source - bit).or_default() ^= 1 << bit;
            }
            layout.swizzle.retain(|_, mask| *mask != 0);
            (self.conflicts(&layout), layout)
        };
        // Each entry of a swizzle costs three instructions for each address.
        let best = masks.map(flipping).min_by_key(|it| (it.0, it.1.swizzle.len()));
        best.filter(|best| best.0 < current.0).unwrap_or(current)
    }
}
