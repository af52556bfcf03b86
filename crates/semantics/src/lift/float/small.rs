//! Floats of 8, 6 and 4 bits.

use wavesmith_isa::{Feature, Target};

use super::{Float, Format};
use crate::ir::{Alu, Builder, Expr};
use crate::lift::bits::ones;

/// What a format does with its last codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Specials {
    /// Every code is a number.
    None,
    /// The highest magnitude is a NaN.
    Nan,
    /// The highest exponent holds infinity and NaNs.
    Ieee,
    /// Negative zero is the only NaN, and the bias is one more (CDNA 3).
    Fnuz,
}

/// Which values beyond a format's range become its largest number.
#[derive(Clone, Copy)]
pub enum Saturates {
    Never,
    Finite,
    Always,
}

/// A format that instructions only convert to and from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Small {
    exponent_bits: u32,
    fraction_bits: u32,
    specials: Specials,
}

impl Small {
    /// E4M3.
    pub const FP8: Small = Small { exponent_bits: 4, fraction_bits: 3, specials: Specials::Nan };
    /// E5M2.
    pub const BF8: Small = Small { exponent_bits: 5, fraction_bits: 2, specials: Specials::Ieee };
    /// E2M3.
    pub const FP6: Small = Small { exponent_bits: 2, fraction_bits: 3, specials: Specials::None };
    /// E3M2.
    pub const BF6: Small = Small { exponent_bits: 3, fraction_bits: 2, specials: Specials::None };
    /// E2M1.
    pub const FP4: Small = Small { exponent_bits: 2, fraction_bits: 1, specials: Specials::None };

    /// The formats that matrix instructions can choose, in the order of their codes.
    pub const ALL: [Small; 5] = [Small::FP8, Small::BF8, Small::FP6, Small::BF6, Small::FP4];
    /// A format of scales. It is stored without its sign.
    pub(crate) const E5M3: Small =
        Small { exponent_bits: 5, fraction_bits: 3, specials: Specials::Nan };

    pub(crate) fn parse(word: &str) -> Option<Small> {
        Some(match word {
            "fp8" => Small::FP8,
            "bf8" => Small::BF8,
            "fp6" => Small::FP6,
            "bf6" => Small::BF6,
            "fp4" | "f4" => Small::FP4,
            _ => return None,
        })
    }

    /// The target's variant of the format.
    pub fn on(self, target: Target) -> Small {
        if target.has(Feature::Fp8Fnuz) { Small { specials: Specials::Fnuz, ..self } } else { self }
    }

    /// The width.
    pub const fn bits(self) -> u32 {
        1 + self.exponent_bits + self.fraction_bits
    }

    pub(crate) fn bias(self) -> i32 {
        ones(self.exponent_bits - 1) as i32 + i32::from(self.specials == Specials::Fnuz)
    }

    fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// The code of the largest number.
    fn largest(self) -> u64 {
        match self.specials {
            Specials::None | Specials::Fnuz => self.sign() - 1,
            Specials::Nan => self.sign() - 2,
            Specials::Ieee => self.sign() - 1 - (1 << self.fraction_bits),
        }
    }

    /// The number that a code stands for. This is slow: keep the results in a table.
    pub fn value(self, code: u8) -> f32 {
        let builder = Builder::new(32);
        let bits = self.decode(builder.u32(code.into())).constant().expect("constants fold");
        f32::from_bits(bits as u32)
    }

    /// The f32 that the low bits of `code` stand for.
    pub(crate) fn decode(self, code: Expr<'_>) -> Expr<'_> {
        const NAN: u64 = 0xffc0_0000;
        if self.specials == Specials::Ieee {
            return (code << 8).f16_to_f32();
        }
        // Shifting with the sign puts the fields where a wider format has them, denormals too.
        let wide = if self.exponent_bits < 5 { Format::F16 } else { Format::F32 };
        let fields = ones(self.bits() - 1) << (wide.fraction_bits() - self.fraction_bits);
        let shift = u64::from(wide.fraction_bits() - self.fraction_bits);
        let (source, skipped) = (code.with_constant(Alu::Shr))
            .filter(|&(_, by)| by <= u64::from(32 - self.bits()))
            .unwrap_or((code, 0));
        let spare = u64::from(32 - self.bits());
        let placed = (source.only_for(ones(self.bits()) << skipped) << (spare - skipped))
            .sar(spare - shift)
            & (wide.sign() | fields);
        let number = Float::new(placed, wide)
            .wide()
            .fmul(Format::F32.power_of_two(wide.bias() - self.bias()));
        match self.specials {
            Specials::Nan => (placed & fields).equals(fields).select(code.like(NAN), number),
            Specials::Fnuz => placed.equals(wide.sign()).select(code.like(NAN), number),
            Specials::None | Specials::Ieee => number,
        }
    }

    /// Rounds an f32 to nearest even, or stochastically by the highest bits of `random`.
    pub(super) fn encode<'a>(
        self,
        value: Expr<'a>,
        random: Option<Expr<'a>>,
        saturates: Saturates,
    ) -> Expr<'a> {
        let value = Float::new(value, Format::F32);
        let dropped = 23 - self.fraction_bits;
        let least_normal = (128 - self.bias()) as u64;
        let significand = value.bits.field(0, 23) | 1 << 23;
        let distance = (value.bits.like(least_normal) - value.exponent()).min_s(31);
        let denormal = significand >> distance;
        let is_denormal = distance.gt_s(0);
        let aligned = is_denormal.select(denormal, value.abs().bits - ((least_normal - 1) << 23));
        let increment = match random {
            Some(random) => random >> u64::from(32 - dropped),
            None => {
                let lost_bits = is_denormal & (denormal << distance).differs(significand);
                (aligned.field(dropped, 1) | lost_bits.as_flag()) + ones(dropped - 1)
            }
        };
        let magnitude = (aligned + increment) >> u64::from(dropped);
        let sign = value.bits >> u64::from(32 - self.bits()) & self.sign();
        let number = magnitude.min_u(self.largest()) | sign;
        let (overflow, nan) = match self.specials {
            Specials::None => return number,
            Specials::Nan => (sign | (self.sign() - 1), sign | (self.sign() - 1)),
            Specials::Ieee => (sign | 0x7c, sign | 0x7e),
            Specials::Fnuz => (sign.like(0x80), sign.like(0x80)),
        };
        let number = if self.specials == Specials::Fnuz {
            magnitude.differs(0).select(number, 0)
        } else {
            number
        };
        let overflows = match saturates {
            Saturates::Never => magnitude.gt_u(self.largest()),
            Saturates::Finite => value.is_infinite(),
            Saturates::Always => value.bits.builder.bool(false),
        };
        value.is_nan().select(nan, overflows.select(overflow, number))
    }
}

/// The f32 that a scale of eight exponent bits stands for.
pub fn power_of_two(exponent: Expr<'_>) -> Expr<'_> {
    // Both ends need the first bit of the fraction: 2^-127 is denormal, and the last code a NaN.
    let bits = exponent << 23;
    (exponent - 1).ge_u(254).select(bits | Format::F32.quiet(), bits)
}
