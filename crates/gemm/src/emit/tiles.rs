//! From a tile's number to its place in D.

use super::Kernel;
use super::builder::{Arg, Code, Regs, emit, scalar};
use super::window::Part;
use crate::Mapping;
use crate::plan::operand::Operand;

/// A tile of D, and the part of K that this workgroup sums for it. All are SGPRs.
pub struct Work {
    pub batch: Regs,
    /// The first row and column.
    pub start: [Regs; 2],
    /// The rows and columns that lie within D.
    pub extent: [Regs; 2],
    /// The next K.
    pub k: Regs,
    pub k_end: Regs,
}

/// How many tiles there are.
pub struct Grid {
    /// Along M and N.
    along: [Regs; 2],
    /// In all batches.
    pub total: Regs,
}

impl Grid {
    pub fn new(code: &mut Code, kernel: &Kernel) -> Self {
        let along = [0, 1].map(|axis| {
            let tiles = code.sgprs(1);
            code.divide_up(tiles, kernel.sizes.at(axis), kernel.plan.shape.tile[axis as usize])
        });
        let total = scalar!(code, "s_mul_i32", along[0], along[1]);
        Self { along, total: emit!(code, "s_mul_i32", total, total, kernel.sizes.at(3)) }
    }

    /// Workgroups go to the dies in turn. This gives each die a run of tiles, for its own cache.
    fn gathered(&self, code: &mut Code, number: Regs, xccs: u32) -> Regs {
        let result = code.sgprs(1);
        code.scope(|code| {
            let ((turn, die), (each, extra)) =
                (code.divide(number, xccs), code.divide(self.total, xccs));
            emit!(code, "s_mul_i32", result, die, each);
            emit!(code, "s_add_u32", result, result, emit!(code, "s_min_u32", extra, extra, die));
            emit!(code, "s_add_u32", result, result, turn)
        })
    }

    /// Sets the tile's place along the axis of the bands, and across it.
    fn place(&self, code: &mut Code, number: Regs, (axis, band): (usize, u32), places: [Regs; 2]) {
        let band_tiles = scalar!(code, "s_mul_i32", self.along[1 - axis], band);
        let (first, within) = code.divide(number, band_tiles);
        emit!(code, "s_mul_i32", first, first, band);
        let width = emit!(code, "s_sub_u32", band_tiles, self.along[axis], first);
        emit!(code, "s_min_u32", width, width, band);
        let (across, along) = code.divide(within, width);
        emit!(code, "s_add_u32", places[axis], first, along);
        emit!(code, "s_mov_b32", places[1 - axis], across);
    }
}

impl Work {
    pub fn new(code: &mut Code, kernel: &Kernel, grid: &Grid, number: Regs, k: [Regs; 2]) -> Self {
        let options = &kernel.plan.options;
        let [batch, row, column, rows, columns] = [(); 5].map(|()| code.sgprs(1));
        let (start, extent) = ([row, column], [rows, columns]);
        code.scope(|code| {
            let xccs = options.xccs.filter(|&xccs| xccs > 1);
            let number = xccs.map_or(number, |xccs| grid.gathered(code, number, xccs));
            let per_batch = scalar!(code, "s_mul_i32", grid.along[0], grid.along[1]);
            let (quotient, number) = code.divide(number, per_batch);
            emit!(code, "s_mov_b32", batch, quotient);
            match options.mapping {
                Mapping::M(band) => grid.place(code, number, (0, band), start),
                Mapping::N(band) => grid.place(code, number, (1, band), start),
                Mapping::None => {
                    let (across, down) = code.divide(number, grid.along[0]);
                    emit!(code, "s_mov_b32", row, down);
                    emit!(code, "s_mov_b32", column, across);
                }
            }
        });
        for axis in 0..2 {
            let side = kernel.plan.shape.tile[axis];
            emit!(code, "s_mul_i32", start[axis], start[axis], side);
            emit!(code, "s_sub_u32", extent[axis], kernel.sizes.at(axis as u32), start[axis]);
            emit!(code, "s_min_u32", extent[axis], extent[axis], side);
        }
        Self { batch, start, extent, k: k[0], k_end: k[1] }
    }

    /// The operand's next tile, which has `depth` elements along K unless it is whole.
    pub fn part(&self, code: &mut Code, operand: &Operand, depth: Option<Regs>) -> Part {
        let (tile, batch) = (operand.tile, self.batch);
        let (row, rows) = (self.start[operand.side], self.extent[operand.side]);
        let k = match operand.k_per_element {
            1 => self.k,
            block => scalar!(code, "s_lshr_b32", self.k, block.ilog2()),
        };
        let mut bytes_of = |elements| {
            let bytes = code.sgprs(1);
            Arg::from(code.bytes_of(bytes, elements, tile.bits))
        };
        if tile.is_k_contiguous {
            let bytes = depth.map_or(tile.line_bytes().into(), bytes_of);
            Part { batch, line: row, element: k, lines: rows.into(), bytes }
        } else {
            let lines = depth.map_or(tile.depth.into(), Arg::from);
            Part { batch, line: k, element: row, lines, bytes: bytes_of(rows) }
        }
    }
}
