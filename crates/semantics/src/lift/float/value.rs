//! Floats of any format, with the arithmetic that MODE asks for.

use std::ops::{Add, Mul, Neg, Sub};

use super::Format;
use super::directed::{self, Operation};
use crate::ir::{Alu, Expr, FloatCond, Op, Rounding};

/// What MODE and the target say about arithmetic in one format.
#[derive(Clone, Copy)]
pub struct Rules {
    pub rounding: Rounding,
    pub flushes_inputs: bool,
    pub flushes_outputs: bool,
    /// Whether minimum and maximum pass a signalling NaN on, as IEEE 754-2008 has it.
    pub signals: bool,
    /// Whether overflow gives the largest finite value.
    pub saturates: bool,
}

impl Rules {
    /// What the IR does by itself.
    pub const DEFAULT: Rules = Rules {
        rounding: Rounding::NearestEven,
        flushes_inputs: false,
        flushes_outputs: false,
        signals: false,
        saturates: false,
    };
}

/// A float. Operations round as its rules say; flushing is left to the operands and the result.
#[derive(Clone, Copy)]
pub struct Float<'a> {
    /// The bits, zero-extended.
    pub bits: Expr<'a>,
    pub format: Format,
    pub rules: Rules,
}

impl<'a> Float<'a> {
    pub fn new(bits: Expr<'a>, format: Format) -> Float<'a> {
        Float { bits, format, rules: Rules::DEFAULT }
    }

    /// Another value of the same kind.
    pub fn with_bits(self, bits: Expr<'a>) -> Float<'a> {
        Float { bits, ..self }
    }

    pub fn constant(self, bits: u64) -> Float<'a> {
        self.with_bits(self.bits.like(bits))
    }

    pub fn power_of_two(self, exponent: i32) -> Float<'a> {
        self.constant(self.format.power_of_two(exponent))
    }

    pub fn rounding(self, rounding: Rounding) -> Float<'a> {
        Float { rules: Rules { rounding, ..self.rules }, ..self }
    }

    /// `other` where the condition holds, else this.
    pub fn unless(self, condition: Expr<'a>, other: Float<'a>) -> Float<'a> {
        self.with_bits(condition.select(other.bits, self.bits))
    }

    /// The same value in the format that the IR computes in.
    pub fn wide(self) -> Expr<'a> {
        match self.format {
            Format::F16 => self.bits.only_for(0xffff).f16_to_f32(),
            Format::Bf16 => self.bits.only_for(0xffff) << 16,
            Format::F32 | Format::F64 => self.bits,
        }
    }

    /// Rounds an f32 or f64 to a value of the same kind as this one.
    pub fn rounded(self, exact: Expr<'a>) -> Float<'a> {
        let nearest = self.with_bits(match (exact.ty().bits(), self.format) {
            (32, Format::F32) | (64, Format::F64) => return self.with_bits(exact),
            (32, Format::F64) => return self.with_bits(exact.f32_to_f64()),
            (32, Format::F16) => exact.f32_to_f16(),
            (32, Format::Bf16) => {
                let rounded = (exact + 0x7fff + exact.field(16, 1)) >> 16;
                is_nan(exact).select(exact >> 16 | Format::Bf16.quiet(), rounded)
            }
            (_, Format::F32) => exact.f64_to_f32(),
            _ => unreachable!("no instruction rounds a double to 16 bits"),
        });
        let exact =
            Float::new(exact, if self.format == Format::F32 { Format::F64 } else { Format::F32 });
        let result = nearest.redirected(exact);
        if !self.rules.saturates {
            return result;
        }
        let overflowed = result.is_infinite() & !exact.is_infinite();
        result.unless(overflowed, result.with_bits(result.bits - 1))
    }

    /// Turns the nearest value to `exact` into the one in the direction of rounding.
    fn redirected(self, exact: Float<'a>) -> Float<'a> {
        let grows = match self.rules.rounding {
            Rounding::NearestEven => return self,
            Rounding::TowardZero => self.bits.builder.bool(false),
            Rounding::Up => !self.is_negative(),
            Rounding::Down => self.is_negative(),
        };
        let (nearest, exact) = (exact.rounded(self.wide()).abs(), exact.abs());
        let too_small = grows & nearest.compare(FloatCond::LT, exact);
        let too_large = !grows & nearest.compare(FloatCond::GT, exact);
        self.with_bits(too_small.select(self.bits + 1, too_large.select(self.bits - 1, self.bits)))
    }

    /// Applies a function of f32 or f64.
    pub fn map(self, function: impl FnOnce(Expr<'a>) -> Expr<'a>) -> Float<'a> {
        self.rounded(function(self.wide()))
    }

    /// `self * factor + addend`, rounded once.
    pub fn fma(self, factor: Float<'a>, addend: Float<'a>) -> Float<'a> {
        if self.rules.rounding != Rounding::NearestEven {
            return directed::compute(Operation::Fma, [self, factor, addend]);
        }
        let (a, b, c) = (self.wide(), factor.wide(), addend.wide());
        self.rounded(if self.format.bits() == 16 { fma_to_odd(a, b, c) } else { a.fma(b, c) })
    }

    /// The dword with the sign and the exponent, and how far its bits lie from the value's.
    pub fn top(self) -> (Expr<'a>, u32) {
        if self.format == Format::F64 { (self.bits.high(), 32) } else { (self.bits, 0) }
    }

    /// The exponent field.
    pub fn exponent(self) -> Expr<'a> {
        let (top, below) = self.top();
        top.field(self.format.fraction_bits() - below, self.format.exponent_bits())
    }

    pub fn abs(self) -> Float<'a> {
        self.with_bits(self.bits & (self.format.sign() - 1))
    }

    /// Zero, with this value's sign.
    pub fn signed_zero(self) -> Float<'a> {
        self.with_bits(self.bits & self.format.sign())
    }

    pub fn with_sign_of(self, other: Float<'a>) -> Float<'a> {
        self.with_bits(self.abs().bits | other.signed_zero().bits)
    }

    /// A NaN made quiet.
    pub fn quieted(self) -> Float<'a> {
        self.with_bits(self.bits | self.format.quiet())
    }

    pub fn compare(self, condition: FloatCond, other: Float<'a>) -> Expr<'a> {
        match condition.0 {
            0 | 15 => self.bits.builder.bool(condition.0 != 0),
            _ => self.wide().fcompare(condition, other.wide()),
        }
    }

    pub fn is_negative(self) -> Expr<'a> {
        let (top, below) = self.top();
        if self.format.bits() == 16 { top.has(self.format.sign() >> below) } else { top.lt_s(0) }
    }

    pub fn is_nan(self) -> Expr<'a> {
        is_nan(self.wide())
    }

    pub fn is_zero(self) -> Expr<'a> {
        self.wide().fcompare(FloatCond::EQ, 0.0)
    }

    pub fn is_infinite(self) -> Expr<'a> {
        self.abs().wide().fcompare(FloatCond::EQ, f64::INFINITY)
    }

    /// Whether the value is zero or denormal.
    pub fn is_tiny(self) -> Expr<'a> {
        let (top, below) = self.top();
        (top & self.format.infinity() >> below).equals(0)
    }

    pub fn is_signalling(self) -> Expr<'a> {
        let op = self.bits.builder.function()[self.bits.value].op;
        if matches!(op, Op::Alu(alu) if alu.is_float() && alu != Alu::FloatToInt) {
            return self.bits.builder.bool(false);
        }
        let (top, below) = self.top();
        self.is_nan() & (top & self.format.quiet() >> below).equals(0)
    }

    /// Zero, if the value is denormal.
    pub fn flushed(self) -> Float<'a> {
        self.unless(self.is_tiny(), self.signed_zero())
    }

    /// Whether the value belongs to a set of classes, in the bits of `v_cmp_class_f32`.
    pub fn is_in_classes(self, classes: Expr<'a>) -> Expr<'a> {
        let never = self.bits.builder.bool(false);
        // Each test takes the positive class's bit, and that of the negative one.
        let test = |positive: u64, negative: u64, holds: &dyn Fn() -> Expr<'a>| {
            let (positive, negative) = (classes.has(1 << positive), classes.has(1 << negative));
            if positive == never && negative == never {
                return never;
            }
            holds()
                & if positive == negative {
                    positive
                } else {
                    self.is_negative().select(negative, positive)
                }
        };
        let is_finite = || self.abs().wide().fcompare(FloatCond::LT, f64::INFINITY);
        let (signalling, quiet) = (classes.has(1), classes.has(2));
        let nan = if signalling == quiet {
            quiet
        } else {
            self.is_signalling().select(signalling, quiet)
        };
        self.is_nan() & nan
            | test(6, 5, &|| self.is_zero())
            | test(7, 4, &|| self.is_tiny() & !self.is_zero())
            | test(8, 3, &|| !self.is_tiny() & is_finite())
            | test(9, 2, &|| self.is_infinite())
    }

    /// The smaller value, or a number rather than a NaN.
    pub fn min(self, other: Float<'a>) -> Float<'a> {
        self.preferring_numbers(other, FloatCond::LT)
    }

    pub fn max(self, other: Float<'a>) -> Float<'a> {
        self.preferring_numbers(other, FloatCond::GT)
    }

    /// The smaller value, or a NaN rather than a number.
    pub fn minimum(self, other: Float<'a>) -> Float<'a> {
        self.preferring_nans(other, FloatCond::LT)
    }

    pub fn maximum(self, other: Float<'a>) -> Float<'a> {
        self.preferring_nans(other, FloatCond::GT)
    }

    /// The winner of a comparison in which -0 is less than +0; `other` if either is a NaN.
    pub fn extreme(self, other: Float<'a>, wins: FloatCond) -> Float<'a> {
        let tie =
            if wins == FloatCond::LT { self.bits | other.bits } else { self.bits & other.bits };
        other
            .unless(self.compare(wins, other), self)
            .unless(self.compare(FloatCond::EQ, other), self.with_bits(tie))
    }

    fn preferring_numbers(self, other: Float<'a>, wins: FloatCond) -> Float<'a> {
        // Compilers quiet a value by comparing it with itself.
        if self.bits == other.bits {
            return self.unless(self.is_nan(), self.quieted());
        }
        let result = self.extreme(other, wins).unless(other.is_nan(), self);
        if self.rules.signals {
            return result.unless_signalling(self, other);
        }
        result.unless(self.is_nan() & other.is_nan(), self.quieted())
    }

    fn preferring_nans(self, other: Float<'a>, wins: FloatCond) -> Float<'a> {
        self.extreme(other, wins).unless(self.is_nan(), self).unless_signalling(self, other)
    }

    fn unless_signalling(self, first: Float<'a>, second: Float<'a>) -> Float<'a> {
        self.unless(second.is_signalling(), second.quieted())
            .unless(first.is_signalling(), first.quieted())
    }
}

fn is_nan(wide: Expr<'_>) -> Expr<'_> {
    wide.fcompare(FloatCond::UNORDERED, wide)
}

/// An f32 multiply-add whose last bit records whether it is inexact, so that rounding it to 16 bits
/// gives what one rounding would. The product must be exact in f32.
fn fma_to_odd<'a>(a: Expr<'a>, b: Expr<'a>, c: Expr<'a>) -> Expr<'a> {
    let (product, sum) = (a.fmul(b), a.fma(b, c));
    // Knuth's error-free sum.
    let from_c = sum.fsub(product);
    let error = product.fsub(sum.fsub(from_c)).fadd(c.fsub(from_c));
    let is_inexact = error.fcompare(FloatCond(FloatCond::LT.0 | FloatCond::GT.0), 0.0);
    let truncated = sum + (sum ^ error).sar(31);
    is_inexact.select(truncated | 1, sum)
}

macro_rules! arithmetic {
    ($($trait:ident::$method:ident => $nearest:ident,)*) => {$(
        impl<'a> $trait for Float<'a> {
            type Output = Float<'a>;

            /// f32 is so much wider than 16 bits that rounding twice does no harm.
            fn $method(self, other: Float<'a>) -> Float<'a> {
                match self.rules.rounding {
                    Rounding::NearestEven => self.rounded(self.wide().$nearest(other.wide())),
                    _ => directed::compute(Operation::$trait, [self, other, other]),
                }
            }
        }
    )*};
}

arithmetic! {
    Add::add => fadd,
    Sub::sub => fsub,
    Mul::mul => fmul,
}

impl<'a> Neg for Float<'a> {
    type Output = Float<'a>;

    fn neg(self) -> Float<'a> {
        self.with_bits(self.bits ^ self.format.sign())
    }
}
