//! Hands the usual products to the host's kernel, by describing their layouts to it.

use std::ops::Range;

use wavesmith_isa::Generation;

use super::{Coordinates, Matrix, Place, Side, kernel};
use crate::ir::{Expr, MAX_HELPER_INPUTS, MAX_LANES, Type};

/// Adds the products along `range` of K to the sums, if the kernel can. Several blocks, or more
/// rows than columns, make several squares, each with slots of its own.
pub fn accumulate<'a>(
    matrix: &Matrix,
    factors: &[Vec<Expr<'a>>; 2],
    range: Range<u32>,
    sums: &[Expr<'a>],
) -> Option<Vec<Expr<'a>>> {
    if matrix.is_sparse || matrix.n < 16 || matrix.result.bits() == 64 {
        return None;
    }
    let slots = (matrix.n * matrix.n / matrix.lanes) as usize;
    let squares = (0..).step_by(slots).zip(sums.chunks(slots)).map(|(slot, sums)| {
        square(matrix, matrix.output(Place { lane: 0, slot }), factors, range.clone(), sums)
    });
    Some(squares.collect::<Option<Vec<_>>>()?.concat())
}

/// The same for the square whose first element is `corner`.
fn square<'a>(
    matrix: &Matrix,
    corner: Coordinates,
    factors: &[Vec<Expr<'a>>; 2],
    range: Range<u32>,
    sums: &[Expr<'a>],
) -> Option<Vec<Expr<'a>>> {
    let copies = if matrix.generation == Generation::Gfx11 { matrix.lanes / 16 } else { 1 };
    let (helper, builder) = (kernel::helper(sums.len() as u32, copies)?, sums[0].builder);
    let in_dwords = |Place { lane, slot }: Place| slot * MAX_LANES as u32 + lane;

    // Every square is laid out as the first is.
    let mut rows = [0; MAX_LANES];
    for (slot, lane) in (0..sums.len() as u32)
        .flat_map(|slot| (0..matrix.lanes).step_by(matrix.n as usize).map(move |lane| (slot, lane)))
    {
        rows[matrix.output(Place { lane, slot }).row as usize] = in_dwords(Place { lane, slot });
    }

    // A call takes as many steps as a table has lanes, unless their slots are too many.
    let first_factor = kernel::ADDENDS + sums.len();
    let fits =
        first_factor + factors[0].len().min(32) + factors[1].len().min(32) <= MAX_HELPER_INPUTS;
    let steps: Vec<_> = range.collect();
    Some(steps.chunks(if fits { 32 } else { 16 }).fold(sums.to_vec(), |sums, steps| {
        let mut arguments = [&[sums[0]; kernel::ADDENDS][..], &sums].concat();
        let mut places = [0; MAX_LANES];
        for (side, line, shift) in [(Side::A, corner.row, 0), (Side::B, 0, 16)] {
            for (place, &k) in places.iter_mut().zip(steps) {
                let Place { lane, slot } = matrix.input(side, corner.block, line, k);
                let factor = factors[side as usize][slot as usize];
                let argument = arguments[first_factor..].iter().position(|&it| it == factor);
                let slot = argument.map_or(arguments.len(), |argument| first_factor + argument);
                arguments.extend(argument.is_none().then_some(factor));
                *place |= in_dwords(Place { lane, slot: slot as u32 }) << shift;
            }
        }
        let sizes = [matrix.n, matrix.n, steps.len() as u32];
        arguments[kernel::ROWS] =
            builder.table(Type::I32, |row| rows[row] | sizes.get(row).map_or(0, |size| size << 16));
        arguments[kernel::STEPS] = builder.table(Type::I32, |step| places[step]);
        let call = builder.call(helper, builder.bool(true), &arguments);
        (0..sums.len()).map(|slot| call.part(slot)).collect()
    }))
}
