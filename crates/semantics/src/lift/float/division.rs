//! The three instructions that turn a Newton-Raphson iteration into IEEE division.
//!
//! The manuals' pseudocode for them does not divide correctly as written. It is followed where it
//! can be; the test of the rest is that compiled divisions round correctly over the whole range.

use wavesmith_isa::Role;

use super::{Float, Format, arithmetic};
use crate::Reg;
use crate::ir::{Alu, Expr, FloatCond, Rounding};
use crate::lift::Lifter;

/// The exponent by which extreme operands are scaled.
fn step(format: Format) -> i32 {
    if format == Format::F64 { 128 } else { 64 }
}

/// `v_div_scale`: moves the numerator or the denominator to where no step of the iteration
/// overflows or loses bits. The mask says whether that changed the quotient.
pub fn scale(l: &Lifter<'_>, format: Format) {
    let (scaled, changes_quotient) =
        scaled([0, 1, 2].map(|index| l.float(index, format).rounding(Rounding::NearestEven)));
    l.set_float(scaled);
    l.write_mask(Role::Sdst, changes_quotient);
}

fn scaled<'a>([value, denominator, numerator]: [Float<'a>; 3]) -> (Float<'a>, Expr<'a>) {
    let format = value.format;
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
    (
        scaled.unless(has_zero, -value.constant(format.infinity()).quieted()),
        changes_quotient | has_zero,
    )
}

/// `v_div_fmas`: the last multiply-add, which also undoes the scaling where VCC is set. The size
/// of the quotient tells in which direction.
pub fn finish(l: &Lifter<'_>, format: Format) {
    let operands = [0, 1, 2].map(|index| l.unflushed(index, format, None));
    l.set_float(finished(operands, l.builder.get_mask(Reg::VCC)));
}

fn finished<'a>([a, b, quotient]: [Float<'a>; 3], was_scaled: Expr<'a>) -> Float<'a> {
    let format = a.format;
    let is_large = quotient.abs().compare(FloatCond::GE, a.power_of_two(1));
    let factor = |step: i32| {
        a.power_of_two(0)
            .unless(was_scaled, a.power_of_two(-step).unless(is_large, a.power_of_two(step)))
    };
    let (factor, inverse) = (factor(step(format)), factor(-step(format)));
    let sum = a.fma(b, quotient);
    if a.rules.rounding != Rounding::NearestEven {
        return sum * factor;
    }
    // A denormal result rounds a second time. If the sum lies halfway between two of them, what
    // the first rounding dropped must break the tie.
    let dropped = a.fma(b, quotient - sum);
    let excess = sum - sum * factor * inverse;
    let half = a.power_of_two(step(format) - format.bias() - format.fraction_bits() as i32);
    let zero = a.constant(0);
    let goes_up = excess.compare(FloatCond::EQ, half) & dropped.compare(FloatCond::GT, zero);
    let goes_down = excess.compare(FloatCond::EQ, -half) & dropped.compare(FloatCond::LT, zero);
    sum.unless(goes_up | goes_down, sum + excess) * factor
}

/// `v_div_fixup`: gives the quotient its sign, and replaces it where the iteration cannot work.
pub fn fix_up(l: &Lifter<'_>, format: Format) {
    l.set_float(fixed([0, 1, 2].map(|index| l.float(index, format)), l.exec()));
}

fn fixed<'a>([quotient, denominator, numerator]: [Float<'a>; 3], exec: Expr<'a>) -> Float<'a> {
    let format = quotient.format;
    let ieee = numerator.rounded(numerator.wide().fdiv(denominator.wide()));
    if is_whole_division(quotient, denominator, numerator, exec) == Some(true) {
        return ieee;
    }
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

/// Whether `quotient` comes from the iteration that compilers emit. That rounds correctly, so one
/// division of the host gives the same bits as its eighty operations, which are then dead.
fn is_whole_division<'a>(
    quotient: Float<'a>,
    denominator: Float<'a>,
    numerator: Float<'a>,
    exec: Expr<'a>,
) -> Option<bool> {
    let [sum, _] = quotient.bits.alu_args(Alu::FMul)?;
    let [_, _, sum] = sum.alu_args(Alu::Select)?;
    let last @ [first, second, estimate] = sum.alu_args(Alu::Fma)?;
    // The builder shares equal operations, so making them again shows whether they are the same.
    let (d, _) = scaled([denominator, denominator, numerator]);
    let (n, was_scaled) = scaled([numerator, denominator, numerator]);
    if finished(last.map(|bits| quotient.with_bits(bits)), exec & was_scaled).bits != quotient.bits
    {
        return None;
    }
    let (minus_d, one) = ((-d).bits, d.power_of_two(0).bits);
    // A step corrects an estimate of `target / d`. This gives the factor of the residual.
    let corrector = |[a, b, estimate]: [Expr<'a>; 3], target: Expr<'a>| {
        let is_residual = |value: Expr<'a>| {
            value
                .alu_args(Alu::Fma)
                .is_some_and(|[a, b, c]| c == target && is_pair([a, b], [minus_d, estimate]))
        };
        if is_residual(a) { Some(b) } else { is_residual(b).then_some(a) }
    };
    let earlier = |value: Expr<'a>, target: Expr<'a>, factor: Option<Expr<'a>>| {
        let step @ [_, _, estimate] = value.alu_args(Alu::Fma)?;
        (corrector(step, target)? == factor.unwrap_or(estimate)).then_some(estimate)
    };
    let reciprocal = corrector([first, second, estimate], n.bits)?;
    let (product, rough) = match quotient.format {
        Format::F64 => (estimate, earlier(earlier(reciprocal, one, None)?, one, None)?),
        _ => (earlier(estimate, n.bits, Some(reciprocal))?, earlier(reciprocal, one, None)?),
    };
    Some(
        is_pair(product.alu_args(Alu::FMul)?, [n.bits, reciprocal])
            && rough == arithmetic::reciprocal(d).bits,
    )
}

fn is_pair(found: [Expr<'_>; 2], [a, b]: [Expr<'_>; 2]) -> bool {
    let found = found.map(|it| it.value);
    found == [a.value, b.value] || found == [b.value, a.value]
}
