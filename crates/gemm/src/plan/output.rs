//! Which elements of D each work-item holds and stores.

use wavesmith_semantics::lift::matrix::{Matrix, Place};

use super::Shape;
use super::lds::{LdsAccess, LdsLayout};
use super::search::{Freedom, Search};
use crate::index::Index;
use crate::{Options, Swizzle};

/// Consecutive elements of one column of the tile.
#[derive(Clone)]
pub struct Run {
    pub row: Index,
    pub column: Index,
    /// The number of the first among a strip's accumulators.
    pub first: u32,
}

/// The exchange of a strip through LDS.
pub struct Exchange {
    pub layout: LdsLayout,
    pub bytes: u32,
    /// For each run that a work-item holds.
    pub writes: Vec<Vec<LdsAccess>>,
    /// For each run that it stores.
    pub reads: Vec<Vec<LdsAccess>>,
}

/// The accumulators come in *strips*, one for each of a wave's repeats along N.
pub struct Output {
    /// Whether the instructions compute the transpose, B first, which puts rows in adjacent lanes.
    pub is_swapped: bool,
    /// The elements in a run.
    pub run_length: u32,
    /// The runs that a work-item stores, in the first strip.
    pub runs: Vec<Run>,
    pub exchange: Option<Exchange>,
}

impl Output {
    pub fn new(options: &Options, shape: &Shape, matrix: &Matrix) -> Self {
        let (slots, element_bytes) = (matrix.output_slots(), matrix.result.bits() / 8);
        let row_of = |slot| matrix.output(Place { lane: 0, slot }).row;
        let consecutive = (0..slots).take_while(|&slot| row_of(slot) == slot).count() as u32;
        let is_swapped = consecutive == 1;
        let narrowest = options.results.map(|it| it.bits()).into_iter().min().unwrap_or(32);
        let run_length = consecutive.min(128 / narrowest);

        let coordinate = |axis: usize, lane, slot| {
            let at = matrix.output(Place { lane, slot });
            [at.row, at.column][axis ^ usize::from(is_swapped)]
        };
        let [row, column] = [0, 1]
            .map(|axis| shape.lane.map_bits(shape.lanes.ilog2(), |lane| coordinate(axis, lane, 0)));
        let row = shape.wave_start(0) + row;
        let held = |column: &Index| -> Vec<Run> {
            let run = |first: u32| Run {
                row: &row + (first / slots * shape.span + coordinate(0, 0, first % slots)),
                column: column + coordinate(1, 0, first % slots),
                first,
            };
            (0..shape.repeats[0] * slots).step_by(run_length as usize).map(run).collect()
        };
        if !options.store_via_lds {
            let runs = held(&(shape.wave_start(1) + column));
            return Self { is_swapped, run_length, runs, exchange: None };
        }

        // LDS holds the columns of every wave's strip, side by side.
        let line_bytes = shape.tile[0] * element_bytes;
        let access = |run: &Run, count: u32| LdsAccess {
            offset: &run.column * line_bytes + &run.row * element_bytes,
            bytes: count * element_bytes,
            at: run.first * element_bytes,
            transposing: None,
        };
        let writes = held(&(&shape.wave_place[1] * shape.span + column));
        let writes: Vec<_> = writes.iter().map(|run| access(run, run_length)).collect();
        let run_length = 16 / element_bytes;
        let per_column = shape.tile[0] / run_length;
        let stored = (0..shape.repeats[0] * slots / run_length).map(|round| {
            let piece = &shape.work_item + round * shape.work_items();
            let (row, column) = (&piece % per_column * run_length, piece / per_column);
            Run { row, column, first: round * run_length }
        });
        let mut runs: Vec<_> = stored.collect();
        let reads: Vec<_> = runs.iter().map(|run| access(run, run_length)).collect();
        for Run { column, .. } in &mut runs {
            *column = &*column + &*column / shape.span * ((shape.repeats[1] - 1) * shape.span);
        }

        let dense = line_bytes * shape.waves[1] * shape.span;
        let swizzle_granule = (options.swizzle == Swizzle::Auto).then_some(16);
        let (start, freedom) =
            (LdsLayout::default(), Freedom { swizzle_granule, gaps: Vec::new(), room: dense });
        let [all_reads, all_writes] = [&reads, &writes].map(|it| it.iter().collect::<Vec<_>>());
        let layout =
            Search::new(shape, &start, dense, &all_reads, &all_writes).best(start, &freedom);
        let [reads, writes] = [reads, writes]
            .map(|accesses| accesses.into_iter().map(|access| layout.apply(&[access])).collect());
        let exchange = Exchange { bytes: layout.size(dense), layout, writes, reads };
        Self { is_swapped, run_length, runs, exchange: Some(exchange) }
    }
}
