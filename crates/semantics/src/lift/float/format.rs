//! The formats that instructions compute in.

use crate::ir::Type;
use crate::lift::bits::ones;

/// A binary format in the manner of IEEE 754.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Format {
    F16,
    Bf16,
    F32,
    F64,
}

impl Format {
    pub(crate) fn parse(word: &str) -> Option<Format> {
        Some(match word {
            "f16" => Format::F16,
            "bf16" => Format::Bf16,
            "f32" => Format::F32,
            "f64" => Format::F64,
            _ => return None,
        })
    }

    /// The width.
    pub const fn bits(self) -> u32 {
        match self {
            Format::F16 | Format::Bf16 => 16,
            Format::F32 => 32,
            Format::F64 => 64,
        }
    }

    /// The width of the fraction field.
    pub const fn fraction_bits(self) -> u32 {
        match self {
            Format::F16 => 10,
            Format::Bf16 => 7,
            Format::F32 => 23,
            Format::F64 => 52,
        }
    }

    /// The width of the exponent field.
    pub const fn exponent_bits(self) -> u32 {
        self.bits() - 1 - self.fraction_bits()
    }

    /// The exponent field of 1.0, which is also the largest exponent.
    pub const fn bias(self) -> i32 {
        ones(self.exponent_bits() - 1) as i32
    }

    /// The sign bit.
    pub const fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// The bits of infinity, which are those of the exponent field.
    pub const fn infinity(self) -> u64 {
        ones(self.exponent_bits()) << self.fraction_bits()
    }

    /// The bit that makes a NaN quiet.
    pub const fn quiet(self) -> u64 {
        1 << (self.fraction_bits() - 1)
    }

    /// The bits of a normal power of two.
    pub const fn power_of_two(self, exponent: i32) -> u64 {
        ((self.bias() + exponent) as u64) << self.fraction_bits()
    }

    /// The IR type that holds it.
    pub const fn ty(self) -> Type {
        if self.bits() == 64 { Type::I64 } else { Type::I32 }
    }

    /// The format in which the IR computes with it.
    pub const fn wide(self) -> Format {
        if self.bits() == 16 { Format::F32 } else { self }
    }
}
