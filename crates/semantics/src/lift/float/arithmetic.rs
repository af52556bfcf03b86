//! Arithmetic within one format: scalar, vector or packed.

use super::{Float, Format, division, elementary, scaling};
use crate::ir::{Expr, FloatCond, Rounding};
use crate::lift::name::{Kind, Name};
use crate::lift::{Rule, rule};

type Body = for<'a> fn([Float<'a>; 3]) -> Float<'a>;

pub fn find(name: &str) -> Option<Rule> {
    let Name { stem, packed, result, source: Kind::Float(format) } = Name::parse(name)? else {
        return None;
    };
    match stem {
        "ldexp" => return rule(move |l| scaling::load_exponent(l, format)),
        "frexp_exp" => return rule(move |l| scaling::extract_exponent(l, format)),
        "div_scale" => return rule(move |l| division::scale(l, format)),
        "div_fmas" => return rule(move |l| division::finish(l, format)),
        "div_fixup" | "div_fixup_legacy" => return rule(move |l| division::fix_up(l, format)),
        "trig_preop" => return rule(scaling::segment_of_two_over_pi),
        _ if result != Kind::Float(format) => return None,
        _ => {}
    }
    let body = body(&stem.replace("_num", ""), format)?;
    rule(move |l| {
        l.set_elements(packed, format.bits(), |element| {
            l.output(body([0, 1, 2].map(|index| l.float_element(index, format, element))))
        });
    })
}

fn body(stem: &str, format: Format) -> Option<Body> {
    use Format::F32;
    Some(table! { (stem, format);
        ("add", _) => |a, b| a + b,
        ("sub", _) => |a, b| a - b,
        ("subrev", _) => |a, b| b - a,
        ("mul", _) => |a, b| a * b,
        ("mul_legacy", _) => |a, b| legacy_product(a, b),
        ("fma_legacy" | "fmac_legacy", F32) => |a, b, c| a.fma(b, c).unless(a.is_zero() | b.is_zero(), c),
        ("fma" | "fmac" | "fmaak" | "fmamk" | "fma_legacy", _) => |a, b, c| a.fma(b, c),
        ("mad_legacy" | "mac_legacy", F32) => |a, b, c| unfused(legacy_product(a.flushed(), b.flushed()), c),
        ("mad" | "mac" | "madak" | "madmk" | "mad_legacy", _) => |a, b, c| unfused(a.flushed() * b.flushed(), c),
        ("mullit", _) => |a, b, c| lighting_product(a, b, c),
        ("min", _) => |a, b| a.min(b),
        ("max", _) => |a, b| a.max(b),
        ("min3", _) => |a, b, c| a.min(b).min(c),
        ("max3", _) => |a, b, c| a.max(b).max(c),
        ("minmax", _) => |a, b, c| a.min(b).max(c),
        ("maxmin", _) => |a, b, c| a.max(b).min(c),
        ("med3", _) => |a, b, c| median(a, b, c),
        ("minimum", _) => |a, b| a.minimum(b),
        ("maximum", _) => |a, b| a.maximum(b),
        ("minimum3", _) => |a, b, c| a.minimum(b).minimum(c),
        ("maximum3", _) => |a, b, c| a.maximum(b).maximum(c),
        ("minimummaximum", _) => |a, b, c| a.minimum(b).maximum(c),
        ("maximumminimum", _) => |a, b, c| a.maximum(b).minimum(c),
        ("floor", _) => |a| a.whole(Rounding::Down),
        ("ceil", _) => |a| a.whole(Rounding::Up),
        ("trunc", _) => |a| a.whole(Rounding::TowardZero),
        ("rndne", _) => |a| a.whole(Rounding::NearestEven),
        ("fract", _) => |a| fraction(a),
        ("frexp_mant", _) => |a| scaling::significand(a),
        ("rcp" | "rcp_iflag", _) => |a| reciprocal(a),
        ("sqrt", _) => |a| a.without_f32_denormals().approximate(Expr::fsqrt),
        ("rsq", _) => |a| a.without_f32_denormals().approximate(elementary::reciprocal_root),
        ("exp" | "exp_legacy", _) => |a| a.approximate(elementary::exp2),
        ("log" | "log_legacy", _) => |a| a.without_f32_denormals().approximate(elementary::log2),
        ("sin", _) => |a| a.approximate(elementary::sine),
        ("cos", _) => |a| a.approximate(elementary::cosine),
        ("tanh", _) => |a| a.approximate(elementary::tanh),
        ("cubeid", _) => |x, y, z| by_major_axis([x, y, z], [face(x, 0.0), face(y, 2.0), face(z, 4.0)]),
        ("cubesc", _) => |x, y, z| by_major_axis([x, y, z], [flipped_by(x, -z), x, flipped_by(z, x)]),
        ("cubetc", _) => |x, y, z| by_major_axis([x, y, z], [-y, flipped_by(y, z), -y]),
        ("cubema", _) => |x, y, z| by_major_axis([x, y, z], [x, y, z]) * x.power_of_two(1),
    })
}

impl<'a> Float<'a> {
    pub fn whole(self, rounding: Rounding) -> Float<'a> {
        self.map(|wide| wide.fround(rounding))
    }

    /// The elementary functions ignore the rounding mode.
    fn approximate(self, function: fn(Expr<'a>) -> Expr<'a>) -> Float<'a> {
        self.rounding(Rounding::NearestEven).map(function)
    }

    /// Most of them have no f32 denormals either, whatever MODE says.
    fn without_f32_denormals(self) -> Float<'a> {
        if self.format == Format::F32 { self.flushed() } else { self }
    }
}

pub fn reciprocal(a: Float<'_>) -> Float<'_> {
    a.without_f32_denormals().approximate(|x| x.like(1.0).fdiv(x)).without_f32_denormals()
}

/// Zero times anything is zero.
fn legacy_product<'a>(a: Float<'a>, b: Float<'a>) -> Float<'a> {
    (a * b).unless(a.is_zero() | b.is_zero(), a.constant(0))
}

/// The multiply-adds that round twice have no denormals.
pub fn unfused<'a>(product: Float<'a>, addend: Float<'a>) -> Float<'a> {
    (product.flushed() + addend.flushed()).flushed()
}

fn lighting_product<'a>(a: Float<'a>, b: Float<'a>, c: Float<'a>) -> Float<'a> {
    let lowest = -a.constant(a.format.infinity() - 1);
    let is_lit = b.compare(FloatCond::GT, lowest) & c.compare(FloatCond::GT, c.constant(0));
    lowest.unless(is_lit, legacy_product(a, b))
}

fn median<'a>(a: Float<'a>, b: Float<'a>, c: Float<'a>) -> Float<'a> {
    let is_largest = |x: Float<'a>, y| x.compare(FloatCond::GE, y) & x.compare(FloatCond::GE, c);
    let (a_is_largest, b_is_largest) = (is_largest(a, b), is_largest(b, a));
    let others =
        a.unless(a_is_largest, b).extreme(b.unless(a_is_largest | b_is_largest, c), FloatCond::GT);
    others.unless(a.is_nan() | b.is_nan() | c.is_nan(), a.min(b).min(c))
}

/// Stays below one, although a tiny negative value would round to that.
fn fraction(a: Float<'_>) -> Float<'_> {
    let fraction = a - a.whole(Rounding::Down);
    let one = a.power_of_two(0);
    fraction.unless(fraction.compare(FloatCond::EQ, one), one.with_bits(one.bits - 1))
}

/// The choice that belongs to the longest coordinate. The last wins a tie.
fn by_major_axis<'a>(
    coordinates: [Float<'a>; 3],
    [for_x, for_y, for_z]: [Float<'a>; 3],
) -> Float<'a> {
    let [x, y, z] = coordinates.map(Float::abs);
    let reaches = |a: Float<'a>, b| a.compare(FloatCond::GE, b);
    for_x.unless(reaches(y, x), for_y).unless(reaches(z, x) & reaches(z, y), for_z)
}

fn face(coordinate: Float<'_>, positive: f64) -> Float<'_> {
    let is_behind = coordinate.bits.fcompare(FloatCond::LT, 0.0);
    coordinate.with_bits(is_behind.select(coordinate.bits.like(positive + 1.0), positive))
}

fn flipped_by<'a>(coordinate: Float<'a>, value: Float<'a>) -> Float<'a> {
    value.unless(coordinate.bits.fcompare(FloatCond::LT, 0.0), -value)
}
