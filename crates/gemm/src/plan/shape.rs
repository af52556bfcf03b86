//! How a tile is divided among waves and instructions.

use wavesmith_isa::{Feature, Generation, Target};

use super::MatrixInstruction;
use crate::error::require;
use crate::index::Index;
use crate::options::join;
use crate::{Limit, Options};

const MAX_WORKGROUP: u32 = 1024;
const MAX_TILE: u32 = 4096;
/// The loop holds two tiles and their loads, and a branch reaches 128 KiB.
const MAX_INSTRUCTIONS: u32 = 1024;

/// The division of a workgroup's tile. Pairs are along M and N.
pub struct Shape {
    pub target: Target,
    pub tile: [u32; 3],
    pub waves: [u32; 2],
    /// How many instructions' results a wave holds.
    pub repeats: [u32; 2],
    /// The M and N of an instruction.
    pub span: u32,
    pub lanes: u32,
    pub work_item: Index,
    pub lane: Index,
    pub wave: Index,
    /// The wave's place among the workgroup's.
    pub wave_place: [Index; 2],
}

impl Shape {
    pub fn new(options: &Options, instruction: &MatrixInstruction) -> Result<Self, Limit> {
        let (target, shape) = (options.target, instruction.shape());
        let (lanes, span) = (target.default_wave_size().lanes(), shape[0]);
        let tile = options.tile.expect("the tile has been chosen");
        require!(
            (0..3)
                .all(|at| (1..=MAX_TILE).contains(&tile[at]) && tile[at].is_multiple_of(shape[at])),
            "each side of the tile ({}) must be a multiple of the instruction's ({}), up to {MAX_TILE}",
            join(tile, "x"),
            join(shape, "x"),
        );
        let blocks = [tile[0] / span, tile[1] / span];
        let waves = choose_waves(options, blocks, instruction)?;
        let repeats = [blocks[0] / waves[0], blocks[1] / waves[1]];
        let needed = repeats[0] * repeats[1] * (tile[2] / shape[2]);
        if needed > MAX_INSTRUCTIONS {
            return Err(Limit::Code { needed, available: MAX_INSTRUCTIONS });
        }
        let work_item = Index::work_item(waves[0] * waves[1] * lanes);
        let (lane, wave) = (&work_item % lanes, &work_item / lanes);
        let wave_place = [&wave / waves[1], &wave % waves[1]];
        Ok(Self { target, tile, waves, repeats, span, lanes, work_item, lane, wave, wave_place })
    }

    pub fn wave_count(&self) -> u32 {
        self.waves[0] * self.waves[1]
    }

    pub fn work_items(&self) -> u32 {
        self.wave_count() * self.lanes
    }

    /// The wave's first row (`axis` 0) or column (1) within the tile.
    pub fn wave_start(&self, axis: usize) -> Index {
        &self.wave_place[axis] * (self.repeats[axis] * self.span)
    }

    /// The vector registers that a wave can have while the whole workgroup is resident, with its
    /// accumulators where those share the file.
    pub fn register_budget(&self) -> u32 {
        let (target, size) = (self.target, self.target.default_wave_size());
        let share = target.vgprs_per_simd(size) / self.wave_count().div_ceil(4);
        share - share % target.vgpr_allocation_granule(size)
    }
}

/// The waves along M and N, for a tile of so many instructions along each.
fn choose_waves(
    options: &Options,
    blocks: [u32; 2],
    instruction: &MatrixInstruction,
) -> Result<[u32; 2], Limit> {
    let (target, lanes) = (options.target, options.target.default_wave_size().lanes());
    let asked = options.waves.map(|[m, n]| m.saturating_mul(n).saturating_mul(lanes));
    if let (Some(size), Some(asked)) = (options.workgroup, asked) {
        require!(size == asked, "those waves have {asked} work-items, and the workgroup {size}");
    }
    let counts = match options.workgroup.or(asked) {
        Some(size) => {
            require!(
                (1..=MAX_WORKGROUP).contains(&size) && size.is_multiple_of(lanes),
                "a workgroup must have a multiple of {lanes} work-items, up to {MAX_WORKGROUP}"
            );
            vec![size / lanes]
        }
        None => {
            let matrix = &instruction.matrix;
            let dwords = blocks[0] * blocks[1] * matrix.output_slots() * matrix.result.bits() / 32;
            let has_room =
                target.has(Feature::Accumulators) || target.generation() == Generation::Gfx1250;
            let wanted = dwords.div_ceil(if has_room { 256 } else { 128 }).next_power_of_two();
            (1..=wanted.clamp(4, 16)).rev().collect()
        }
    };
    // The squarest share reads the least from LDS.
    let split = |&count: &u32| {
        let splits = (1..=count).filter(|m| count.is_multiple_of(*m)).map(|m| [m, count / m]);
        splits
            .filter(|waves| options.waves.is_none_or(|asked| asked == *waves))
            .filter(|&[m, n]| blocks[0].is_multiple_of(m) && blocks[1].is_multiple_of(n))
            .min_by_key(|[m, n]| blocks[0] / m + blocks[1] / n)
    };
    counts.iter().find_map(split).ok_or_else(|| {
        let waves = options.waves.map_or(counts[0].to_string(), |waves| join(waves, "x"));
        let blocks = join(blocks, "x");
        Limit::Choice(format!("the tile's {blocks} instructions do not divide among {waves} waves"))
    })
}
