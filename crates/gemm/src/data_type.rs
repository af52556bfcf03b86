//! The types of matrix elements.

use std::fmt;
use std::str::FromStr;

use wavesmith_isa::Target;
use wavesmith_semantics::lift::matrix::{Element, Format, Small};

/// The type of a matrix's elements. Those of 6 and 4 bits are packed, lowest bits first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataType {
    /// IEEE double precision.
    F64,
    /// IEEE single precision.
    F32,
    /// IEEE half precision.
    F16,
    /// bfloat16.
    Bf16,
    /// A signed byte.
    Int8,
    /// A signed dword, for results only.
    Int32,
    /// E4M3; the FNUZ variant on gfx942.
    Fp8,
    /// E5M2; the FNUZ variant on gfx942.
    Bf8,
    /// E2M3.
    Fp6,
    /// E3M2.
    Bf6,
    /// E2M1.
    Fp4,
}

use DataType::*;

/// Each type with its element and its names, the usual one first.
const TYPES: [(DataType, Element, &[&str]); 11] = [
    (F64, Element::Float(Format::F64), &["f64", "fp64", "double"]),
    (F32, Element::Float(Format::F32), &["f32", "fp32", "float"]),
    (F16, Element::Float(Format::F16), &["f16", "fp16", "half"]),
    (Bf16, Element::Float(Format::Bf16), &["bf16", "bfloat16"]),
    (Int8, Element::Integer(8), &["int8", "i8"]),
    (Int32, Element::Integer(32), &["int32", "i32"]),
    (Fp8, Element::Small(Small::FP8), &["fp8", "f8", "e4m3"]),
    (Bf8, Element::Small(Small::BF8), &["bf8", "e5m2"]),
    (Fp6, Element::Small(Small::FP6), &["fp6", "f6", "e2m3"]),
    (Bf6, Element::Small(Small::BF6), &["bf6", "e3m2"]),
    (Fp4, Element::Small(Small::FP4), &["fp4", "f4", "e2m1"]),
];

impl DataType {
    /// The types that A and B can have, on one target or another.
    pub const INPUTS: [Self; 10] = [F64, F32, F16, Bf16, Int8, Fp8, Bf8, Fp6, Bf6, Fp4];

    /// The width of an element.
    pub fn bits(self) -> u32 {
        TYPES[self as usize].1.bits()
    }

    /// The type in which products of this one are summed. Alpha and beta have it too.
    pub fn accumulator(self) -> Self {
        match self {
            F64 => F64,
            Int8 | Int32 => Int32,
            _ => F32,
        }
    }

    /// The types that C and D can have when A has this one.
    pub fn results(self) -> &'static [Self] {
        match self.accumulator() {
            F64 => &[F64],
            Int32 => &[Int32],
            _ => &[F32, F16, Bf16],
        }
    }

    /// The usual type of C and D when A has this one.
    pub fn default_result(self) -> Self {
        if self.results().contains(&self) { self } else { self.accumulator() }
    }

    pub(crate) fn element(self, target: Target) -> Element {
        match TYPES[self as usize].1 {
            Element::Small(small) => Element::Small(small.on(target)),
            element => element,
        }
    }

    /// Its code in the instructions that take any float of 8 bits or fewer.
    pub(crate) fn format_code(self) -> Option<u32> {
        let is_it = |&small: &Small| Element::Small(small) == TYPES[self as usize].1;
        Small::ALL.iter().position(is_it).map(|code| code as u32)
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(TYPES[*self as usize].2[0])
    }
}

impl FromStr for DataType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_meant = |name: &&str| name.eq_ignore_ascii_case(text.trim());
        let found = TYPES.iter().find(|row| row.2.iter().any(is_meant));
        found.map(|row| row.0).ok_or_else(|| {
            format!("unknown type {text:?}; the types are {}", TYPES.map(|row| row.2[0]).join(", "))
        })
    }
}
