//! The roundings inside the matrix cores of CDNA 1 to 3, as Xie and others measured them for
//! MMA-Sim (arXiv 2511.10909).

use crate::vector::{as_x86, flushed};
use crate::{Arithmetic, Product};

/// How a matrix core adds a group of products to a sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hardware {
    /// CDNA 1 and 2 add them in a tree, and round each node to f32.
    Tree {
        /// The products in a group.
        group: u8,
        /// Whether denormal nodes and sums become zero.
        flushes: bool,
    },
    /// CDNA 3 adds them in fixed point, aligned to the greatest exponent, and rounds once.
    Aligned {
        /// The products in a group.
        group: u8,
        /// The exponents of denormals in the formats that A and B had.
        least_exponents: [i16; 2],
        /// Whether even and odd products are first summed apart, as those of 8-bit floats are.
        splits: bool,
    },
}

/// The fraction bits that aligned products and the addend keep.
const FRACTION_BITS: i32 = 24;

/// Those that the sum of products keeps when it meets the addend.
const WIDE_FRACTION_BITS: i32 = 31;

/// The exponent of f32's denormals, and of a zero in any format.
const LEAST_EXPONENT: i32 = -126;

pub unsafe extern "sysv64" fn kernel(
    a: *const f32,
    b: *const f32,
    c: *const f32,
    d: *mut f32,
    product: &Product,
) {
    let Arithmetic::Exact(hardware) = product.arithmetic else { return };
    // SAFETY: this is a `Kernel`, whose caller vouches for the arrays.
    let (a, b, sums) = unsafe {
        use std::slice::{from_raw_parts, from_raw_parts_mut};
        let [in_a, in_b, in_c] = product.dwords;
        d.copy_from(c, in_c);
        (from_raw_parts(a, in_a), from_raw_parts(b, in_b), from_raw_parts_mut(d, in_c))
    };
    let mut pairs = Vec::new();
    for pass in &product.passes {
        for (row, &start) in pass.rows.iter().enumerate() {
            for (column, sum) in sums[start.into()..][..product.size].iter_mut().enumerate() {
                let steps = pass.steps.iter().map(|step| step.map(usize::from));
                pairs.clear();
                pairs.extend(steps.map(|[in_a, in_b]| [a[in_a + row], b[in_b + column]]));
                *sum = hardware.accumulate(*sum, &pairs);
            }
        }
    }
}

impl Hardware {
    /// Adds the products of the pairs to `addend`.
    pub fn accumulate(self, addend: f32, pairs: &[[f32; 2]]) -> f32 {
        let sum = match self {
            Hardware::Tree { group, flushes } => {
                let round = if flushes { flushed } else { std::convert::identity };
                let addend = if flushes { flushed(addend) + 0.0 } else { addend };
                pairs
                    .chunks(group.into())
                    .fold(addend, |sum, pairs| round(sum + tree(pairs, round)))
            }
            Hardware::Aligned { group, least_exponents, splits } => {
                pairs.chunks(group.into()).fold(addend, |sum, pairs| {
                    beyond_range(sum, pairs)
                        .unwrap_or_else(|| aligned(sum, pairs, least_exponents, splits))
                })
            }
        };
        as_x86(sum, &[])
    }
}

fn tree(pairs: &[[f32; 2]], round: fn(f32) -> f32) -> f32 {
    round(match pairs.split_at(pairs.len() / 2) {
        ([], &[[a, b]]) => a.mul_add(b, 0.0),
        (left, right) => tree(left, round) + tree(right, round),
    })
}

/// The sum, if a term is no finite number or a product overflows.
fn beyond_range(addend: f32, pairs: &[[f32; 2]]) -> Option<f32> {
    let products = || pairs.iter().map(|&[a, b]| f64::from(a) * f64::from(b));
    let plain = products().sum::<f64>() + f64::from(addend);
    let overflowing = products().filter(|product| product.abs() >= 2f64.powi(128));
    let infinite = overflowing.map(|product| product as f32).reduce(|a, b| a + b);
    if plain.is_finite() { infinite } else { Some(plain as f32) }
}

/// A number, and the exponent that the hardware holds it with.
#[derive(Clone, Copy)]
struct Term {
    value: f64,
    exponent: i32,
}

impl Term {
    fn new(value: f32, least_exponent: i32) -> Term {
        let exponent = (f64::from(value).to_bits() >> 52 & 0x7ff) as i32 - 1023;
        let exponent = if value == 0.0 { LEAST_EXPONENT } else { exponent.max(least_exponent) };
        Term { value: value.into(), exponent }
    }

    /// The value, cut by `round` to so many bits below 2 to the `exponent`. f64 holds all exactly.
    fn cut(self, exponent: i32, fraction_bits: i32, round: fn(f64) -> f64) -> f64 {
        let unit = f64::from_bits(((exponent - fraction_bits + 1023) as u64) << 52);
        round(self.value / unit) * unit
    }

    fn sum(terms: impl Iterator<Item = Term> + Clone, round: fn(f64) -> f64) -> Term {
        let exponent = terms.clone().map(|term| term.exponent).max().unwrap_or(LEAST_EXPONENT);
        let value = terms.map(|term| term.cut(exponent, FRACTION_BITS, round)).sum();
        Term { value, exponent }
    }
}

fn aligned(addend: f32, pairs: &[[f32; 2]], least_exponents: [i16; 2], splits: bool) -> f32 {
    let products = pairs.iter().map(|pair| {
        let [a, b] = [0, 1].map(|side| Term::new(pair[side], least_exponents[side].into()));
        Term { value: a.value * b.value, exponent: a.exponent + b.exponent }
    });
    let products = if splits {
        let half = |first| Term::sum(products.clone().skip(first).step_by(2), f64::trunc);
        Term::sum([half(0), half(1)].into_iter(), f64::floor)
    } else {
        Term::sum(products, f64::trunc)
    };
    let addend = Term::new(addend, LEAST_EXPONENT);
    let exponent = products.exponent.max(addend.exponent);
    let is_lost = splits && addend.exponent < exponent - FRACTION_BITS - 1;
    let kept = if is_lost { 0.0 } else { addend.cut(exponent, FRACTION_BITS, f64::floor) };
    // Fixed point has no negative zero.
    (products.cut(exponent, WIDE_FRACTION_BITS, f64::floor) + kept + 0.0) as f32
}
