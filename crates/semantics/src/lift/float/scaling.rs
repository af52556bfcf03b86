//! Instructions that take exponents apart and put them back.

use super::{Float, Format};
use crate::ir::{Alu, Expr, FloatCond, Helper, HelperBody, MAX_HELPER_ARGS, Type};
use crate::lift::Lifter;
use crate::lift::bits::ones;
use crate::lift::name::Integer;

pub fn load_exponent(l: &Lifter<'_>, format: Format) {
    let ty = if format == Format::F16 { Integer::I16 } else { Integer::I32 };
    l.set_float(l.float(0, format).scaled(l.integer(1, ty, None)));
}

impl<'a> Float<'a> {
    /// Multiplies by two to the power of any `exponent`, and rounds once.
    pub fn scaled(self, exponent: Expr<'a>) -> Float<'a> {
        let wide = self.format.wide();
        let power = |exponent: Expr<'a>| {
            let biased = exponent + wide.bias() as u64;
            if wide == Format::F64 { biased.like(0).pack(biased << 20) } else { biased << 23 }
        };
        if self.format == Format::F16 {
            return self.map(|value| value.fmul(power(exponent.clamp_s(-64, 64))));
        }
        let (min, max) = (i64::from(1 - wide.bias()), i64::from(wide.bias()));
        if is_within(exponent, min, max) {
            return self * self.with_bits(power(exponent));
        }
        // The largest step comes last. If an earlier one rounds, the result is zero anyway.
        let last = exponent.clamp_s(min, max);
        let second = (exponent - last).clamp_s(min, max);
        let first = (exponent - last - second).clamp_s(min, max);
        [first, second, last]
            .into_iter()
            .fold(self, |value, step| value * self.with_bits(power(step)))
    }

    /// The value with a denormal made normal, and what that added to its exponent.
    fn normalised(self) -> (Float<'a>, Expr<'a>) {
        let by = self.format.fraction_bits();
        let is_tiny = self.is_tiny();
        let factor = self.power_of_two(0).unless(is_tiny, self.power_of_two(by as i32));
        (self.map(|value| value.fmul(factor.wide())), is_tiny.select(self.bits.builder.u32(by), 0))
    }

    /// Whether the value is zero, infinite or a NaN: those that doubling does not change.
    pub fn is_irregular(self) -> Expr<'a> {
        let wide = self.wide();
        wide.fadd(wide).fcompare(FloatCond(FloatCond::EQ.0 | FloatCond::UNORDERED.0), wide)
    }
}

/// Whether a dword is visibly within the bounds. Compilers mostly scale by a choice of constants.
fn is_within(value: Expr<'_>, min: i64, max: i64) -> bool {
    match (value.constant(), value.alu_args(Alu::Select)) {
        (Some(bits), _) => (min..=max).contains(&(bits as i32).into()),
        (_, Some([_, then, otherwise])) => {
            is_within(then, min, max) && then.constant().is_some() && is_within(otherwise, min, max)
        }
        _ => false,
    }
}

/// The value scaled to at least a half and less than one.
pub fn significand(value: Float<'_>) -> Float<'_> {
    let (normal, _) = value.normalised();
    let kept = value.format.sign() | ones(value.format.fraction_bits());
    value
        .with_bits(normal.bits & kept | value.format.power_of_two(-1))
        .unless(value.is_irregular(), normal)
}

pub fn extract_exponent(l: &Lifter<'_>, format: Format) {
    let value = l.float(0, format);
    let (normal, added) = value.normalised();
    let exponent = normal.exponent() - added - (format.bias() - 1) as u64;
    l.set_result_of(format.bits().min(32), value.is_irregular().select(l.constant(0), exponent));
}

/// `v_trig_preop_f64`: 53 bits of 2/pi, for reducing a large angle.
pub fn segment_of_two_over_pi(l: &Lifter<'_>) {
    static SEGMENT: Helper =
        Helper { name: "trig_preop", result: Type::I64, body: HelperBody::Lane(segment) };
    let arguments = [l.float(0, Format::F64).exponent(), l.source(1)];
    l.set_float(l.as_float(l.builder.call(&SEGMENT, l.exec(), &arguments), Format::F64));
}

fn segment(&[exponent, number, ..]: &[u32; MAX_HELPER_ARGS]) -> u64 {
    /// The first 1201 bits of the fraction.
    #[rustfmt::skip]
    const TWO_OVER_PI: [u64; 19] = [
        0xa2f9_836e_4e44_1529, 0xfc27_57d1_f534_ddc0, 0xdb62_9599_3c43_9041, 0xfe51_63ab_debb_c561,
        0xb724_6e3a_424d_d2e0, 0x0649_2eea_09d1_921c, 0xfe1d_eb1c_b129_a73e, 0xe882_35f5_2ebb_4484,
        0xe99c_7026_b45f_7e41, 0x3991_d639_8353_39f4, 0x9c84_5f8b_bdf9_283b, 0x1ff8_97ff_de05_980f,
        0xef2f_118b_5a0a_6d1f, 0x6d36_7ecf_27cb_09b7, 0x4f46_3f66_9e5f_ea2d, 0x7527_bac7_ebe5_f17b,
        0x3d07_39f7_8a52_92ea, 0x6bfb_5fb1_1f8d_5d08, 0x5603_3046_fc7b_0000,
    ];
    let skipped = number % 32 * 53 + exponent.saturating_sub(1077);
    let word = |index: u32| u128::from(TWO_OVER_PI.get(index as usize).copied().unwrap_or(0));
    let bits = ((word(skipped / 64) << 64 | word(skipped / 64 + 1)) << (skipped % 64) >> 75) as u64;
    let scale = -53 - skipped as i32 + if exponent >= 1968 { 128 } else { 0 };
    // The hardware truncates a denormal result.
    let lost = (-1074 - scale).clamp(0, 63);
    libm::scalbn((bits >> lost << lost) as f64, scale).to_bits()
}
