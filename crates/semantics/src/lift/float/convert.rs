//! Conversions between floats of 16 bits and more, and integers.

use wavesmith_isa::Role;

use super::{Float, Format};
use crate::ir::{Expr, FloatCond, Rounding, Type};
use crate::lift::bits::ones;
use crate::lift::name::{Integer, Kind, Name};
use crate::lift::{Lifter, Rule, rule};

pub fn find(name: &str) -> Option<Rule> {
    if let Some(byte) = name.strip_prefix("v_cvt_f32_ubyte") {
        let byte: u32 = byte.parse().ok()?;
        return rule(move |l| set_whole_number(l, l.source(0).field(byte * 8, 8)));
    }
    let Name { stem, result, source, .. } = Name::parse(name)?;
    match (stem, result, source) {
        ("cvt", Kind::Float(to), Kind::Float(from)) => {
            rule(move |l| l.set_float(l.zero(to).rounded(l.float(0, from).wide())))
        }
        ("cvt", Kind::Float(to), Kind::Integer(from)) => {
            rule(move |l| l.set_float(from_integer(l, from, to)))
        }
        ("cvt_hi", Kind::Float(to), Kind::Float(from)) => rule(move |l| {
            l.set_float(l.zero(to).rounded(l.as_float(l.source(0) >> 16, from).as_input().wide()));
        }),
        ("cvt_off", ..) => rule(|l| {
            let sixteenths = l.source(0).signed_field(0, 4).int_to_float(Type::I32);
            l.set_float(l.as_float(sixteenths.fmul(1.0 / 16.0), Format::F32));
        }),
        ("cvt_pk", Kind::Integer(Integer { bits: 8, .. }), _) => {
            rule(|l| insert_byte(l, l.source(2)))
        }
        ("cvt_pkaccum", ..) => rule(|l| insert_byte(l, l.read(Role::Vdst, 0))),
        ("pack", _, Kind::Float(from)) => {
            rule(move |l| set_pair(l, |index| l.float(index, from).bits))
        }
        (_, Kind::Integer(to), Kind::Float(from)) => {
            let body = to_integer(stem)?;
            match stem.starts_with("cvt_pk") {
                true => rule(move |l| set_pair(l, |index| body(l.float(index, from).wide(), to))),
                false => rule(move |l| l.set_result_of(to.bits, body(l.float(0, from).wide(), to))),
            }
        }
        ("cvt_pk", Kind::Float(to), Kind::Float(from)) => {
            pair_of_floats(to, from, Rounding::NearestEven)
        }
        ("cvt_pkrtz" | "cvt_pk_rtz", Kind::Float(to), Kind::Float(from)) => {
            pair_of_floats(to, from, Rounding::TowardZero)
        }
        ("cvt_sr", Kind::Float(to), Kind::Float(_)) => {
            rule(move |l| l.set_result_of(16, stochastic(l, 0, l.source(1), to)))
        }
        ("cvt_sr_pk", Kind::Float(to), Kind::Float(_)) => rule(move |l| {
            set_pair(l, |index| stochastic(l, index, l.source(2) << (16 - 16 * index as u64), to))
        }),
        _ => None,
    }
}

fn set_pair<'a>(l: &Lifter<'a>, of_source: impl Fn(usize) -> Expr<'a>) {
    l.set_result(of_source(0).pack_halves(of_source(1)));
}

fn set_whole_number<'a>(l: &Lifter<'a>, number: Expr<'a>) {
    l.set_float(l.as_float(number.int_to_float(Type::I32), Format::F32));
}

fn pair_of_floats(to: Format, from: Format, rounding: Rounding) -> Option<Rule> {
    rule(move |l| {
        set_pair(l, |index| {
            l.output(l.zero(to).rounding(rounding).rounded(l.float(index, from).wide()))
        })
    })
}

/// Adds the highest bits of `random` to the bits that are dropped, and truncates.
fn stochastic<'a>(l: &Lifter<'a>, index: usize, random: Expr<'a>, to: Format) -> Expr<'a> {
    let value = l.float(index, Format::F32);
    let dropped = Format::F32.fraction_bits() - to.fraction_bits();
    let raised = value.with_bits(value.bits + (random >> u64::from(32 - dropped)));
    // Past the largest number, the sum's lower bits would make a NaN of infinity.
    let raised = raised.unless(
        raised.is_nan(),
        raised.with_bits(raised.bits & !ones(Format::F32.fraction_bits())),
    );
    let value = raised.unless(value.is_nan() | value.is_infinite(), value);
    let truncated = l.zero(to).rounding(Rounding::TowardZero).rounded(value.bits);
    let overflows = value.abs().bits.ge_u((to.bias() as u64 + 128) << 23) & !value.is_nan();
    l.output(
        truncated.unless(overflows, l.zero(to).rounding(Rounding::NearestEven).rounded(value.bits)),
    )
}

fn from_integer<'a>(l: &Lifter<'a>, from: Integer, to: Format) -> Float<'a> {
    let (number, zero) = (l.integer(0, from, None), l.zero(to));
    let convert = |number: Expr<'a>| number.int_to_float(to.ty());
    let is_direct =
        from.signed && (to == Format::F64 || zero.rules.rounding == Rounding::NearestEven);
    if from.bits == 16 || is_direct {
        return zero.rounded(convert(number));
    }
    let [high, low] = [number.extended_field(16, 16, from.signed), number.field(0, 16)];
    zero.with_bits(convert(high)).fma(zero.power_of_two(16), zero.with_bits(convert(low)))
}

fn to_integer(stem: &str) -> Option<for<'a> fn(Expr<'a>, Integer) -> Expr<'a>> {
    Some(match stem {
        "cvt" | "cvt_pk" => truncate,
        "cvt_flr" => |value, to| truncate(value.fround(Rounding::Down), to),
        "cvt_rpi" => |value, to| {
            let floor = value.fround(Rounding::Down);
            truncate(
                value.fsub(floor).fcompare(FloatCond::GE, 0.5).select(floor.fadd(1.0), floor),
                to,
            )
        },
        "cvt_norm" | "cvt_pknorm" => normalise,
        _ => return None,
    })
}

/// Rounds toward zero and saturates. A NaN gives zero.
fn truncate(value: Expr<'_>, to: Integer) -> Expr<'_> {
    const LIMIT: f64 = (1u64 << 31) as f64;
    let (whole, is_large) = (value.float_to_int(), value.fcompare(FloatCond::GE, LIMIT));
    if to == Integer::U32 {
        let large = value.fsub(LIMIT).float_to_int();
        // Out of range, the conversion sets the sign bit.
        let large = large | 1 << 31 | large.sar(31);
        return is_large.select(large, whole.max_s(0));
    }
    let is_nan = value.fcompare(FloatCond::UNORDERED, value);
    let signed = is_large.select(whole.like(i32::MAX as u64), is_nan.select(whole.like(0), whole));
    if to.bits == 32 { signed } else { signed.saturate(to.bits, to.signed) }
}

/// Maps 1.0 to the largest integer, and -1.0 to its negative.
fn normalise(value: Expr<'_>, to: Integer) -> Expr<'_> {
    let max = (1 << (to.bits - u32::from(to.signed))) - 1;
    let scaled = value.f32_to_f64().fmul(max as f64).fround(Rounding::NearestEven);
    truncate(scaled, Integer::I32).clamp_s(if to.signed { -max } else { 0 }, max)
}

fn insert_byte<'a>(l: &Lifter<'a>, old: Expr<'a>) {
    let value = l.float(0, Format::F32);
    let byte = truncate(value.whole(value.rules.rounding).bits, Integer { bits: 8, signed: false });
    let offset = l.source(1) << 3;
    l.set_result(old & !(old.like(0xff) << offset) | byte << offset);
}
