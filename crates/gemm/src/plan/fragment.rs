//! Fragments: the elements of a tile that a lane hands to matrix instructions.
//!
//! A sum does not depend on the order of its terms, so K can be dealt to lanes in any way that A
//! and B share. Where an instruction takes less than 16 bytes from a lane, one fragment serves
//! several instructions, or *steps*, and the lane reads its elements for all of them at once.

use wavesmith_isa::Generation;
use wavesmith_semantics::lift::matrix::{Matrix, Side, Transposition};

use super::Shape;
use super::tile::{Tile, Transfer};
use crate::SCALE_BLOCK;
use crate::index::Index;

const SIDES: [Side; 2] = [Side::A, Side::B];
const WIDEST_READ_BITS: u32 = 128;

/// The K in each slot of each group of lanes, for one instruction.
fn natural_order(matrix: &Matrix, side: usize) -> Vec<Vec<u32>> {
    let places = || (0..matrix.k).map(|k| (k, matrix.input(SIDES[side], 0, 0, k)));
    let groups = places().map(|(_, place)| place.lane / matrix.n + 1).max().unwrap_or(1);
    let mut order = vec![vec![0; (matrix.k / groups) as usize]; groups as usize];
    for (k, place) in places() {
        order[(place.lane / matrix.n) as usize][place.slot as usize] = k;
    }
    order
}

/// Which elements along K the lanes hold.
pub struct KOrder {
    /// The instructions that a fragment serves.
    pub steps: u32,
    /// For A and B: the K in each slot of each group of lanes.
    orders: [Vec<Vec<u32>>; 2],
}

impl KOrder {
    pub fn new(matrix: &Matrix, tile_depth: u32, may_reorder: bool) -> Self {
        let orders = [0, 1].map(|side| natural_order(matrix, side));
        let (groups, slots) = (orders[0].len() as u32, orders[0][0].len() as u32);
        let fitting = WIDEST_READ_BITS / (slots * matrix.inputs[0].bits());
        if !may_reorder || matrix.chooses_formats || fitting == 0 {
            return Self { steps: 1, orders };
        }
        let steps = fitting.min(1 << (tile_depth / matrix.k).trailing_zeros());
        let run = |group| (group * slots * steps..).take((slots * steps) as usize).collect();
        let order: Vec<_> = (0..groups).map(run).collect();
        Self { steps, orders: [order.clone(), order] }
    }

    /// The elements in a lane's fragment.
    pub fn slots(&self, side: usize) -> u32 {
        self.orders[side][0].len() as u32
    }

    fn k(&self, side: usize, span: u32, lane: u32, slot: u32) -> u32 {
        let order = &self.orders[side];
        order[(lane / span) as usize % order.len()][slot as usize]
    }

    /// The transfers for a wave's first fragment, by plain loads or reads.
    pub fn fragment(&self, shape: &Shape, side: usize, tile: Tile) -> Vec<Transfer> {
        let row = shape.wave_start(side) + &shape.lane % shape.span;
        let first_k = by_lane(shape, |lane| self.k(side, shape.span, lane, 0));
        let runs = self.orders[side][0].chunk_by(|&k, &next| tile.is_k_contiguous && next == k + 1);
        let mut slot = 0;
        let transfer = |run: &[u32]| {
            let count = run.len() as u32;
            slot += count;
            tile.transfer(row.clone(), &first_k + run[0], count, slot - count)
        };
        runs.map(transfer).collect()
    }

    /// The transfers for a wave's first fragment, by reads that transpose.
    pub fn transposed_fragment(
        &self,
        shape: &Shape,
        side: usize,
        tile: Tile,
        transposition: &Transposition,
    ) -> Vec<Transfer> {
        let count = u32::from(transposition.bytes) * 8 / tile.bits;
        // For each lane, who receives the first element that it reads, and in which slot.
        let mut receivers = vec![(0, 0); shape.lanes as usize];
        for lane in (0..shape.lanes).step_by(count as usize) {
            for slot in 0..count {
                receivers[(transposition.reader)(lane, slot) as usize] = (lane, slot);
            }
        }
        let row = by_lane(shape, |lane| receivers[lane as usize].0 % shape.span);
        let row = shape.wave_start(side) + row;
        let transfer = |first: u32| {
            let k = by_lane(shape, |lane| {
                let (receiver, slot) = receivers[lane as usize];
                self.k(side, shape.span, receiver, first + slot)
            });
            tile.transfer(row.clone(), k, count, first)
        };
        (0..self.slots(side)).step_by(count as usize).map(transfer).collect()
    }
}

fn by_lane(shape: &Shape, function: impl Fn(u32) -> u32) -> Index {
    shape.lane.map_bits(shape.lanes.ilog2(), function)
}

/// The transfer for the scales of a wave's first fragment.
pub fn scale_fragment(shape: &Shape, matrix: &Matrix, side: usize, tile: Tile) -> Transfer {
    let row = shape.wave_start(side) + &shape.lane % shape.span;
    match matrix.scale(0, 1).lane {
        0 => tile.transfer(row, shape.lane.like(0), matrix.k / SCALE_BLOCK, 0),
        lanes_apart => tile.transfer(row, &shape.lane / lanes_apart, 1, 0),
    }
}

/// The target's read that transposes elements of so many bits, with the name of its operation.
pub fn transposing_read(shape: &Shape, bits: u32) -> Option<(&'static str, Transposition)> {
    let names = match shape.target.generation() {
        Generation::Gfx9 => {
            ["ds_read_b64_tr_b16", "ds_read_b64_tr_b8", "ds_read_b96_tr_b6", "ds_read_b64_tr_b4"]
        }
        _ => ["ds_load_tr16_b128", "ds_load_tr8_b64", "ds_load_tr6_b96", "ds_load_tr4_b64"],
    };
    let names = names.into_iter().filter(|name| super::has_instruction(shape.target, name));
    names.filter_map(|name| Some((name, Transposition::of(name)?))).find(|it| it.1.bits == bits)
}
