//! Sparse products, tiny ones and those of doubles, spelt out in the IR.

use rustc_hash::FxHashMap;
use wavesmith_isa::{Field, Generation, Role};
use wavesmith_matrix::Arithmetic;

use super::slots::Slots;
use super::{Coordinates, Format, Matrix, Place, Side};
use crate::ir::{Expr, Type};
use crate::lift::Lifter;
use crate::lift::float::Float;

/// The slots of D.
pub fn multiply<'a>(
    slots: Slots<'_, 'a>,
    arithmetic: Arithmetic,
    addends: &[Expr<'a>],
) -> Vec<Expr<'a>> {
    let Slots { l, matrix } = slots;
    let factors = Side::BOTH.map(|side| slots.factors(side));
    let mut product = Product { l, matrix, factors, patterns: FxHashMap::default() };
    let flushed = |bits| Float::new(bits, Format::F32).flushed().bits;
    let sum = |(output, &addend): (u32, &Expr<'a>)| {
        let start = if arithmetic == Arithmetic::Chained { addend } else { l.constant(0) };
        let sum = product.accumulate(output, start);
        match arithmetic {
            Arithmetic::Chained => sum,
            Arithmetic::Integer => sum.float_to_int() + addend,
            Arithmetic::Flushed => flushed(sum.fadd(flushed(addend))),
            _ => sum.fadd(addend),
        }
    };
    (0..).zip(addends).map(sum).collect()
}

/// What is read from other lanes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    Factor(Side),
    Index,
}

/// One instruction while it is lifted.
struct Product<'l, 'a> {
    l: &'l Lifter<'a>,
    matrix: Matrix,
    factors: [Vec<Expr<'a>>; 2],
    /// The lanes that an output slot reads, by the lane that lane 0 does.
    patterns: FxHashMap<(Source, u32, u32), Expr<'a>>,
}

impl<'a> Product<'_, 'a> {
    /// Adds the products of one slot of D to `sum`.
    fn accumulate(&mut self, output: u32, sum: Expr<'a>) -> Expr<'a> {
        (0..self.matrix.depth(Side::A)).fold(sum, |sum, k| {
            let a = self.fetch(Source::Factor(Side::A), output, k);
            let b = if self.matrix.is_sparse {
                let index = self.fetch(Source::Index, output, k);
                let [b0, b1, b2, b3] = [0, 1, 2, 3]
                    .map(|at| self.fetch(Source::Factor(Side::B), output, k / 2 * 4 + at));
                index.has(2).select(index.has(1).select(b3, b2), index.has(1).select(b1, b0))
            } else {
                self.fetch(Source::Factor(Side::B), output, k)
            };
            a.fma(b, sum)
        })
    }

    /// What each lane needs at position `k` along K for its element in `output`.
    fn fetch(&mut self, source: Source, output: u32, k: u32) -> Expr<'a> {
        let (l, matrix) = (self.l, self.matrix);
        let place = |lane: u32| {
            let Coordinates { block, row, column } = matrix.output(Place { lane, slot: output });
            match source {
                Source::Factor(side) => matrix.input(side, block, [row, column][side as usize], k),
                Source::Index => matrix.sparse_index(row, k),
            }
        };
        let first = place(0);
        let lanes = *(self.patterns.entry((source, output, first.lane)))
            .or_insert_with(|| l.builder.table(Type::I32, |lane| place(lane as u32).lane));
        let Source::Factor(side) = source else {
            let slot = self.index_slot(first.slot);
            let indices = l.read_all_lanes(Role::Src3, slot as usize / 16);
            return indices.permute(lanes) >> u64::from(slot % 16 * 2);
        };
        let values = self.factors[side as usize][first.slot as usize];
        match values.ty() {
            Type::I64 => values.low().permute(lanes).pack(values.high().permute(lanes)),
            _ => values.permute(lanes),
        }
    }

    /// A register can hold several sets of sparse indices.
    fn index_slot(&self, slot: u32) -> u32 {
        let set = match self.matrix.generation == Generation::Gfx9 {
            true if self.l.field(Field::Cbsz).is_multiple_of(4) => self.l.field(Field::Abid),
            true => 0,
            false => self.l.field(Field::IndexKey),
        };
        let all = self.l.dwords(Role::Src3) as u32 * 16;
        (set * self.matrix.indices_per_lane() + slot) % all.max(16)
    }
}
