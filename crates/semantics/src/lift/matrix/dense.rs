//! Hands dense products in f32 to the host's kernels, by describing their layouts to them.

use std::sync::{LazyLock, Mutex, PoisonError};

use rustc_hash::FxHashMap;
use wavesmith_isa::Field;
use wavesmith_matrix::{Arithmetic, Pass, Product};

use super::slots::Slots;
use super::{Coordinates, Matrix, Place, Side};
use crate::ir::Expr;

/// The most products that are summed before they are added to C. An instruction with twice as many
/// then equals the two that `wavesmith rewrite` makes of it.
const MAX_DEPTH: u32 = 64;

/// All that decides a [`Product`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Description {
    matrix: Matrix,
    arithmetic: Arithmetic,
    /// By side: the slots of the factor, and those of the scales that follow.
    slots: [[u32; 2]; 2],
    /// By side, how many lanes further on the scales lie.
    scale_lanes: [u32; 2],
}

/// The slots of D.
pub fn multiply<'a>(
    slots: Slots<'_, 'a>,
    arithmetic: Arithmetic,
    addends: &[Expr<'a>],
) -> Vec<Expr<'a>> {
    // There are only so many instructions and formats, so the products can stay for good.
    static PRODUCTS: LazyLock<Mutex<FxHashMap<Description, &'static Product>>> =
        LazyLock::new(Mutex::default);
    let Slots { l, matrix } = slots;
    let [a, b] = Side::BOTH.map(|side| [slots.factors(side), slots.scales(side)]);
    let description = Description {
        matrix,
        arithmetic,
        slots: [&a, &b].map(|side| side.each_ref().map(|slots| slots.len() as u32)),
        scale_lanes: [Field::MatrixAScale, Field::MatrixBScale].map(|field| 16 * l.field(field)),
    };
    let product = *(PRODUCTS.lock().unwrap_or_else(PoisonError::into_inner))
        .entry(description)
        .or_insert_with(|| Box::leak(Box::new(description.product())));
    let result = l.builder.product(product, [&a.concat(), &b.concat(), addends]);
    (0..addends.len()).map(|slot| result.part(slot)).collect()
}

impl Description {
    fn dword(&self, Place { lane, slot }: Place) -> u16 {
        (slot * self.matrix.lanes + lane) as u16
    }

    /// Several blocks, or more rows than columns, make several squares.
    fn product(&self) -> Product {
        let matrix @ Matrix { m, n, k, blocks, lanes, .. } = self.matrix;
        let mut rows = vec![0; (blocks * m) as usize];
        for slot in 0..matrix.output_slots() {
            for place in (0..lanes).step_by(n as usize).map(|lane| Place { lane, slot }) {
                let Coordinates { block, row, .. } = matrix.output(place);
                rows[(block * m + row) as usize] = self.dword(place);
            }
        }
        let depth = matrix.scale_block.unwrap_or(k.min(MAX_DEPTH));
        let passes =
            (0..).step_by(n as usize).zip(rows.chunks(n as usize)).flat_map(|(at, rows)| {
                let (block, lines) = (at / m, [at % m, 0]);
                (0..k / depth).map(move |index| Pass {
                    rows: rows.to_vec(),
                    steps: (index * depth..(index + 1) * depth)
                        .map(|k| {
                            Side::BOTH.map(|side| self.factor(side, block, lines[side as usize], k))
                        })
                        .collect(),
                    scales: Side::BOTH.map(|side| self.scale(side, lines[side as usize], index)),
                    continues: index > 0,
                })
            });
        let [a, b] = self.slots.map(|[factors, scales]| factors + scales);
        let dwords = [a, b, matrix.output_slots()].map(|slots| (slots * lanes) as usize);
        Product::new(self.arithmetic, passes.collect(), matrix.copies() as usize, dwords)
    }

    fn factor(&self, side: Side, block: u32, line: u32, k: u32) -> u16 {
        self.dword(self.matrix.merged_input(side, block, line, k))
    }

    fn scale(&self, side: Side, line: u32, index: u32) -> u16 {
        if self.matrix.scale_block.is_none() {
            return 0;
        }
        let Place { lane, slot } = self.matrix.scale(line, index);
        let lane = (lane + self.scale_lanes[side as usize]) % self.matrix.lanes;
        self.dword(Place { lane, slot: self.slots[side as usize][0] + slot })
    }
}
