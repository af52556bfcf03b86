//! The three instructions that turn a Newton-Raphson iteration into IEEE division.
//!
//! The manuals' pseudocode for them does not divide correctly as written. It is followed where it
//! can be; the test of the rest is that compiled divisions round correctly over the whole range.

use wavesmith_isa::Role;

use super::{Float, Format};
use crate::Reg;
use crate::ir::{FloatCond, Rounding};
use crate::lift::Lifter;

/// The exponent by which extreme operands are scaled.
fn step(format: Format) -> i32 {
    if format == Format::F64 { 128 } else { 64 }
}

/// `v_div_scale`: moves the numerator or the denominator to where no step of the iteration
/// overflows or loses bits. The mask says whether that changed the quotient.
pub fn scale(l: &Lifter<'_>, format: Format) {
    let [value, denominator, numerator] =
        [0, 1, 2].map(|index| l.float(index, format).rounding(Rounding::NearestEven));
    let (huge_gap, tiny_exponent) = if format == Format::F64 { (768, 53) } else { (96, 23) };
    let inverse_of_min = value.power_of_two(format.bias() - 1);
    let quotient_is_huge = (numerator.exponent() - denominator.exponent()).ge_s(huge_gap);
    let quotient_is_tiny =
        (numerator.abs() * inverse_of_min).compare(FloatCond::LE, denominator.abs());
    let reciprocal_is_tiny = denominator.abs().compare(FloatCond::GT, inverse_of_min);
    let either_is_tiny = denominator.is_tiny() | numerator.exponent().le_u(tiny_exponent);

    let changes_quotient = quotient_is_huge | quotient_is_tiny;
    let only_scaled = numerator.unless(quotient_is_huge | reciprocal_is_tiny, denominator);
    let is_scaled = changes_quotient
        .select(value.compare(FloatCond::EQ, only_scaled), reciprocal_is_tiny | either_is_tiny);
    let factor = value
        .power_of_two(step(format))
        .unless(reciprocal_is_tiny, value.power_of_two(-step(format)));
    let scaled = value * value.power_of_two(0).unless(is_scaled, factor);

    let has_zero = numerator.is_zero() | denominator.is_zero();
    l.set_float(scaled.unless(has_zero, -value.constant(format.infinity()).quieted()));
    l.write_mask(Role::Sdst, changes_quotient | has_zero);
}

/// `v_div_fmas`: the last multiply-add, which also undoes the scaling where VCC is set. The size
/// of the quotient tells in which direction.
pub fn finish(l: &Lifter<'_>, format: Format) {
    let [a, b, quotient] = [0, 1, 2].map(|index| l.unflushed(index, format, None));
    let is_large = quotient.abs().compare(FloatCond::GE, a.power_of_two(1));
    let was_scaled = l.builder.get_mask(Reg::VCC);
    let factor = |step: i32| {
        a.power_of_two(0)
            .unless(was_scaled, a.power_of_two(-step).unless(is_large, a.power_of_two(step)))
    };
    let (factor, inverse) = (factor(step(format)), factor(-step(format)));
    let sum = a.fma(b, quotient);
    if a.rules.rounding != Rounding::NearestEven {
        return l.set_float(sum * factor);
    }
    // A denormal result rounds a second time. If the sum lies halfway between two of them, what
    // the first rounding dropped must break the tie.
    let dropped = a.fma(b, quotient - sum);
    let excess = sum - sum * factor * inverse;
    let half = a.power_of_two(step(format) - format.bias() - format.fraction_bits() as i32);
    let zero = a.constant(0);
    let goes_up = excess.compare(FloatCond::EQ, half) & dropped.compare(FloatCond::GT, zero);
    let goes_down = excess.compare(FloatCond::EQ, -half) & dropped.compare(FloatCond::LT, zero);
    l.set_float(sum.unless(goes_up | goes_down, sum + excess) * factor);
}

/// `v_div_fixup`: gives the quotient its sign, and replaces it where the iteration cannot work.
pub fn fix_up<'a>(quotient: Float<'a>, denominator: Float<'a>, numerator: Float<'a>) -> Float<'a> {
    let format = quotient.format;
    let ieee = numerator.rounded(numerator.wide().fdiv(denominator.wide()));
    let is_special = numerator.is_irregular() | denominator.is_irregular();
    if format == Format::F16 {
        return quotient.with_sign_of(ieee).unless(is_special, ieee);
    }
    // These round as MODE says, to zero or infinity or to the value next to it.
    let beyond = |exponent: i32| {
        quotient.power_of_two(exponent).with_sign_of(ieee) * quotient.power_of_two(exponent)
    };
    let (overflow, underflow) = match quotient.rules.rounding {
        Rounding::NearestEven => (quotient.constant(format.infinity()), quotient.constant(0)),
        _ => (beyond(format.bias()), beyond(1 - format.bias())),
    };
    let least = -(format.bias() + format.fraction_bits() as i32);
    let vanishes = (numerator.exponent() - denominator.exponent()).lt_s(least as u64);
    quotient
        .unless(quotient.is_nan(), overflow)
        .unless(vanishes, underflow)
        .with_sign_of(ieee)
        .unless(is_special, ieee)
}
