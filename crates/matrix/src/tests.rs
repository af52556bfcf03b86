use fastrand::Rng;

use super::vector::{as_x86, flushed};
use super::*;

/// Two passes over one square, with everything in shuffled places.
fn product(rng: &mut Rng, arithmetic: Arithmetic, size: usize, copies: usize) -> Product {
    let mut rows: Vec<_> = (0..size).map(|row| (row * size) as u16).collect();
    rng.shuffle(&mut rows);
    let passes = [false, true].map(|continues| {
        let mut step = || [rng.u16(..400), rng.u16(..400)];
        Pass {
            rows: rows.clone(),
            scales: step(),
            steps: (0..8).map(|_| step()).collect(),
            continues,
        }
    });
    Product::new(arithmetic, passes.into(), copies, [512, 512, size * size])
}

/// One element of D, from the words that define each kind of arithmetic.
fn expected(product: &Product, [a, b, c]: [&[u32]; 3], row: usize, column: usize) -> u32 {
    let start = f32::from_bits(c[usize::from(product.passes[0].rows[row]) + column]);
    let factors = |[in_a, in_b]: Step, copy: usize| {
        [a[usize::from(in_a) + row], b[usize::from(in_b) + copy * COPY_STRIDE + column]]
            .map(f32::from_bits)
    };
    let add = |a: f32, b: f32| as_x86(a + b, &[a, b]);
    let mul_add = |a: f32, b: f32, c: f32| as_x86(a.mul_add(b, c), &[a, b, c]);
    let sum = product.passes.iter().fold(start, |addend, pass| {
        let pairs = pass.steps.iter().map(|&step| factors(step, row % product.copies));
        let from = |start: f32| pairs.clone().fold(start, |sum, [a, b]| mul_add(a, b, sum));
        let [left, right] = factors(pass.scales, 0);
        match product.arithmetic {
            Arithmetic::Chained => from(addend),
            Arithmetic::Summed => add(from(0.0), addend),
            Arithmetic::Flushed => flushed(add(from(0.0), flushed(addend))),
            Arithmetic::Scaled => mul_add(from(0.0), as_x86(left * right, &[left, right]), addend),
            Arithmetic::Integer => {
                f32::from_bits(addend.to_bits().wrapping_add_signed(from(0.0) as i32))
            }
            Arithmetic::Exact(_) => unreachable!(),
        }
    });
    sum.to_bits()
}

#[test]
fn every_kernel_gives_the_defined_bits() {
    use Arithmetic::*;
    const SPECIAL: [f32; 6] = [f32::NAN, -f32::NAN, f32::INFINITY, 1e-42, -0.0, -3e38];
    let rng = &mut Rng::with_seed(1);
    for arithmetic in [Chained, Summed, Flushed, Scaled, Integer] {
        for (size, copies) in [(4, 1), (16, 1), (16, 2), (16, 4), (32, 1)] {
            // At the second magnitude, products and C are denormal.
            for magnitude in [1.0, 2f32.powi(-64)] {
                let product = product(rng, arithmetic, size, copies);
                let mut number = |array: usize| match arithmetic {
                    Integer if array == 2 => rng.u32(..),
                    Integer => f32::from(rng.i8(..)).to_bits(),
                    _ => {
                        let usual = (rng.f32() - 0.5) * magnitude.powi(1 + array as i32 / 2);
                        SPECIAL
                            .get(rng.usize(..if copies == 2 { 40 } else { 1000 }))
                            .unwrap_or(&usual)
                            .to_bits()
                    }
                };
                let [a, b, c] = [0, 1, 2]
                    .map(|array| Vec::from_iter((0..product.dwords[array]).map(|_| number(array))));
                for vectors in Vectors::available() {
                    let mut d = c.clone();
                    product.multiply_with(vectors, &a, &b, &mut d);
                    for (row, column) in (0..size * size).map(|at| (at / size, at % size)) {
                        assert_eq!(
                            d[usize::from(product.passes[0].rows[row]) + column],
                            expected(&product, [&a, &b, &c], row, column),
                            "{arithmetic:?} with {vectors:?}, size {size}, {copies} copies"
                        );
                    }
                }
            }
        }
    }
}
