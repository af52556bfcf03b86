//! The product itself.
//!
//! Hardware's internal rounding is not specified. Here each product is added to C with one fused
//! multiply-add, in the order of K. With scales, each block is summed first, and then scaled.

use std::ops::Range;

use rustc_hash::FxHashMap;
use wavesmith_isa::{Field, Generation, Role};

use super::slots::Slots;
use super::{Coordinates, Element, Matrix, Place, Side, Small, dense};
use crate::ir::{Expr, Type};
use crate::lift::Lifter;
use crate::lift::name::Integer;
use crate::lift::vector::integer::saturating_add;

const SIDES: [Side; 2] = [Side::A, Side::B];

pub fn multiply(l: &Lifter<'_>, mut matrix: Matrix) {
    if matrix.chooses_formats {
        let is_mfma = matrix.generation == Generation::Gfx9;
        let fields = if is_mfma {
            [Field::Cbsz, Field::Blgp]
        } else {
            [Field::MatrixAFormat, Field::MatrixBFormat]
        };
        for (input, field) in matrix.inputs.iter_mut().zip(fields) {
            let Some(&small) = Small::ALL.get(l.field(field) as usize) else {
                return l.unmodelled("a reserved matrix format");
            };
            *input = Element::Small(small);
        }
    }
    let slots = Slots { l, matrix };
    let (factors, scales) =
        (SIDES.map(|side| slots.factors(side)), SIDES.map(|side| slots.scales(side)));
    let mut product = Product { l, matrix, factors, scales, patterns: FxHashMap::default() };
    slots.write(&product.sums((0..matrix.output_slots()).map(|slot| slots.addend(slot)).collect()));
}

/// What is read from other lanes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    Factor(usize),
    Scale(usize),
    Index,
}

/// One instruction while it is lifted.
struct Product<'l, 'a> {
    l: &'l Lifter<'a>,
    matrix: Matrix,
    factors: [Vec<Expr<'a>>; 2],
    scales: [Vec<Expr<'a>>; 2],
    /// The lanes that an output slot reads, by the lane that lane 0 does.
    patterns: FxHashMap<(Source, u32, u32), Expr<'a>>,
}

impl<'a> Product<'_, 'a> {
    fn sums(&mut self, addends: Vec<Expr<'a>>) -> Vec<Expr<'a>> {
        let (depth, zeros) = (self.matrix.depth(Side::A), vec![self.l.constant(0); addends.len()]);
        match (self.matrix.scale_block, self.matrix.result) {
            (Some(block), _) => (0..depth / block).fold(addends, |sums, index| {
                let partial = self.accumulate(index * block..(index + 1) * block, zeros.clone());
                let add = |(output, (partial, sum)): (u32, (Expr<'a>, Expr<'a>))| {
                    let [a, b] = [0, 1].map(|side| self.fetch(Source::Scale(side), output, index));
                    partial.fma(a.fmul(b), sum)
                };
                (0..).zip(partial.into_iter().zip(sums)).map(add).collect()
            }),
            (_, Element::Integer(_)) => {
                let products = self.accumulate(0..depth, zeros).into_iter().map(Expr::float_to_int);
                let add = |(product, addend)| match self.l.flag(Field::Clamp) {
                    true => saturating_add(product, addend, Integer::I32),
                    false => product + addend,
                };
                products.zip(addends).map(add).collect()
            }
            _ => self.accumulate(0..depth, addends),
        }
    }

    /// Adds the products of the stored elements `range` of A to the sums.
    fn accumulate(&mut self, range: Range<u32>, sums: Vec<Expr<'a>>) -> Vec<Expr<'a>> {
        let by_kernel = (!self.broadcasts())
            .then(|| dense::accumulate(&self.matrix, &self.factors, range.clone(), &sums));
        by_kernel.flatten().unwrap_or_else(|| {
            (0..)
                .zip(sums)
                .map(|(output, sum)| self.by_permutes(output, range.clone(), sum))
                .collect()
        })
    }

    /// Whether `cbsz` or `blgp` make lanes stand in for others. Some instructions use them otherwise.
    fn broadcasts(&self) -> bool {
        let Matrix { is_sparse, chooses_formats, result, .. } = self.matrix;
        (self.l.flag(Field::Cbsz) || self.l.flag(Field::Blgp))
            && !is_sparse
            && !chooses_formats
            && result.bits() != 64
    }

    /// One slot of the sums, in the IR itself. This serves every layout.
    fn by_permutes(&mut self, output: u32, range: Range<u32>, sum: Expr<'a>) -> Expr<'a> {
        range.fold(sum, |sum, k| {
            let a = self.fetch(Source::Factor(0), output, k);
            let b = if self.matrix.is_sparse {
                let index = self.fetch(Source::Index, output, k);
                let [b0, b1, b2, b3] =
                    [0, 1, 2, 3].map(|at| self.fetch(Source::Factor(1), output, k / 2 * 4 + at));
                index.has(2).select(index.has(1).select(b3, b2), index.has(1).select(b1, b0))
            } else {
                self.fetch(Source::Factor(1), output, k)
            };
            a.fma(b, sum)
        })
    }

    /// The lane that is really read, by output lane `reader`, in place of a factor's `lane`.
    fn redirected(&self, side: Side, lane: u32, reader: u32) -> u32 {
        match (side, self.l.field(Field::Blgp)) {
            _ if self.matrix.generation == Generation::Gfx11 => reader & !15 | lane,
            _ if !self.broadcasts() => lane,
            (Side::A, _) => {
                let size = 64 >> self.l.field(Field::Cbsz).min(4);
                lane % size + size * self.l.field(Field::Abid)
            }
            (Side::B, 0) => lane,
            (Side::B, half @ 1..3) => lane % 32 + (half - 1) * 32,
            (Side::B, 3) => lane + 16,
            (Side::B, quarter) => lane % 16 + (quarter - 4) * 16,
        }
    }

    /// What each lane needs at position `k` along K for its element in `output`.
    fn fetch(&mut self, source: Source, output: u32, k: u32) -> Expr<'a> {
        let (l, matrix) = (self.l, self.matrix);
        let place = |lane: u32| {
            let Coordinates { block, row, column } = matrix.output(Place { lane, slot: output });
            match source {
                Source::Factor(side) => matrix.input(SIDES[side], block, [row, column][side], k),
                Source::Scale(side) => matrix.scale([row, column][side], k),
                Source::Index => matrix.sparse_index(row, k),
            }
        };
        let first = place(0);
        let values = match source {
            Source::Factor(side) => self.factors[side][first.slot as usize],
            Source::Scale(side) => self.scales[side][first.slot as usize],
            Source::Index => {
                l.read_all_lanes(Role::Src3, self.index_slot(first.slot) as usize / 16)
            }
        };
        let key = (source, output, first.lane);
        let lanes = self.patterns.get(&key).copied().unwrap_or_else(|| {
            l.builder.table(Type::I32, |lane| match (source, place(lane as u32).lane) {
                (Source::Factor(side), from) => self.redirected(SIDES[side], from, lane as u32),
                (Source::Scale(side), from) => {
                    from + 16 * l.field([Field::MatrixAScale, Field::MatrixBScale][side])
                }
                (Source::Index, from) => from,
            })
        });
        self.patterns.insert(key, lanes);
        match (source, values.ty()) {
            (Source::Index, _) => {
                values.permute(lanes) >> u64::from(self.index_slot(first.slot) % 16 * 2)
            }
            (_, Type::I64) => values.low().permute(lanes).pack(values.high().permute(lanes)),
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
