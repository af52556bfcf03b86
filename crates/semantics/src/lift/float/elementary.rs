//! Elementary functions of f32, within the one unit in the last place that the ISA allows.
//!
//! They are built from IEEE operations, so every host gives the same bits. Those may differ from a
//! GPU's in the last place.

use std::f64::consts::{LOG2_E, TAU};

use crate::ir::{Expr, FloatCond, Helper, HelperBody, Rounding, Type};

/// The polynomial with these coefficients, the constant term first.
fn polynomial<'a>(x: Expr<'a>, coefficients: &[f64]) -> Expr<'a> {
    let terms = coefficients.iter().rev().map(|&coefficient| x.like(coefficient));
    terms.reduce(|sum, coefficient| sum.fma(x, coefficient)).expect("there is a coefficient")
}

/// Also of f64, where the ISA asks for no more than single precision.
pub fn reciprocal_root(x: Expr<'_>) -> Expr<'_> {
    let root = x.fsqrt();
    let estimate = x.like(1.0).fdiv(root);
    if x.ty() == Type::I64 {
        return estimate;
    }
    // Each of the two roundings can cost an ulp, so take both back.
    let of_root = root.fma(root, x ^ 1 << 31).fmul(estimate);
    let error = of_root.fma(estimate.fmul(0.5), (root ^ 1 << 31).fma(estimate, 1.0));
    error.fcompare(FloatCond::UNORDERED, error).select(estimate, estimate.fma(error, estimate))
}

/// Gives zero in place of a denormal.
pub fn exp2(x: Expr<'_>) -> Expr<'_> {
    /// Interpolates (2^x - 1) / x at the Chebyshev points of [-1/2, 1/2].
    const COEFFICIENTS: [f64; 6] =
        [std::f64::consts::LN_2, 0.2402265, 0.05550357, 0.009618083, 0.0013390863, 0.00015453163];
    let whole = x.fround(Rounding::NearestEven);
    let rest = x.fsub(whole);
    // A NaN converts to a number that the shift clears.
    let scaled = polynomial(rest, &COEFFICIENTS).fma(rest, 1.0) + (whole.float_to_int() << 23);
    let finite = x.fcompare(FloatCond::LT, -126.0).select(x.like(0), scaled);
    x.fcompare(FloatCond::GE, 128.0).select(x.like(f64::INFINITY), finite)
}

/// Denormals are not expected.
pub fn log2(x: Expr<'_>) -> Expr<'_> {
    const SQRT_HALF: u64 = std::f32::consts::FRAC_1_SQRT_2.to_bits() as u64;
    /// Interpolates (log2(1 + x) - x log2(e)) / x^2 at the Chebyshev points of the reduced range.
    #[rustfmt::skip]
    const COEFFICIENTS: [f64; 10] = [
        -0.7213475, 0.4808982, -0.3606739, 0.28855988, -0.24046172,
        0.20532894, -0.17919448, 0.1704131, -0.16673642, 0.09765637,
    ];
    let exponent = (x - SQRT_HALF).sar(23);
    let rest = (x - (exponent << 23)).fsub(1.0);
    let beyond_f32 = LOG2_E - f64::from(LOG2_E as f32);
    let tail = polynomial(rest, &COEFFICIENTS).fma(rest, beyond_f32).fmul(rest);
    let regular = rest.fma(LOG2_E, tail).fadd(exponent.int_to_float(Type::I32));
    let nonzero = x.fcompare(FloatCond::LT, 0.0).select(x.like(0xffc0_0000), x.fadd(x));
    let special = x.fcompare(FloatCond::EQ, 0.0).select(x.like(f64::NEG_INFINITY), nonzero);
    (x - 1).lt_u(u64::from(f32::MAX.to_bits())).select(regular, special)
}

/// Of an angle in turns.
pub fn sine(turns: Expr<'_>) -> Expr<'_> {
    let reduced = reduce(turns);
    let size = reduced & 0x7fff_ffff;
    let mirrored = (size.like(0.5) | reduced & 1 << 31).fsub(reduced);
    let folded = size.fcompare(FloatCond::GT, 0.25).select(mirrored, reduced);
    turns.fcompare(FloatCond::EQ, 0.0).select(turns, quarter_sine(folded.f32_to_f64()))
}

pub fn cosine(turns: Expr<'_>) -> Expr<'_> {
    let reduced = reduce(turns);
    let size = (reduced & 0x7fff_ffff).f32_to_f64();
    reduced
        .fcompare(FloatCond::UNORDERED, reduced)
        .select(reduced, quarter_sine(size.like(0.25).fsub(size)))
}

fn reduce(turns: Expr<'_>) -> Expr<'_> {
    turns.fsub(turns.fround(Rounding::NearestEven))
}

/// The Taylor series, from an f64 of at most a quarter turn to an f32.
fn quarter_sine(turns: Expr<'_>) -> Expr<'_> {
    let mut coefficients = [TAU; 7];
    for index in 1..coefficients.len() {
        coefficients[index] =
            -coefficients[index - 1] * TAU * TAU / (2 * index * (2 * index + 1)) as f64;
    }
    polynomial(turns.fmul(turns), &coefficients).fmul(turns).f64_to_f32()
}

pub fn tanh(x: Expr<'_>) -> Expr<'_> {
    static TANH: Helper = Helper {
        name: "tanh",
        result: Type::I32,
        body: HelperBody::Lane(|arguments| {
            (libm::tanh(f32::from_bits(arguments[0]).into()) as f32).to_bits().into()
        }),
    };
    x.builder.call(&TANH, x.builder.bool(true), &[x])
}
