//! Made-up matrices, as numbers and as the bytes that a kernel gets.

use half::{bf16, f16};
use wavesmith_isa::Target;
use wavesmith_semantics::lift::matrix::Element;

use crate::{DataType, Problem};

/// What fills the gaps between lines: a NaN in each type and scale that has one.
pub const FILLER: u8 = 0xff;

/// Converts between numbers and the bits of one type.
pub struct Codec {
    ty: DataType,
    /// The value of each code of a small float.
    table: Vec<f64>,
}

impl Codec {
    pub fn new(ty: DataType, target: Target) -> Self {
        let table = match ty.element(target) {
            Element::Small(small) => {
                (0..1 << ty.bits()).map(|code| small.value(code as u8).into()).collect()
            }
            _ => Vec::new(),
        };
        Self { ty, table }
    }

    /// The bits of a number that the type has.
    pub fn encode(&self, value: f64) -> u64 {
        match self.ty {
            DataType::F64 => value.to_bits(),
            DataType::F32 => (value as f32).to_bits().into(),
            DataType::F16 => f16::from_f32(value as f32).to_bits().into(),
            DataType::Bf16 => bf16::from_f32(value as f32).to_bits().into(),
            DataType::Int8 => (value as i8 as u8).into(),
            DataType::Int32 => (value as i32 as u32).into(),
            _ => self.table.iter().position(|&it| it == value).expect("the type has it") as u64,
        }
    }

    pub fn decode(&self, bits: u64) -> f64 {
        match self.ty {
            DataType::F64 => f64::from_bits(bits),
            DataType::F32 => f32::from_bits(bits as u32).into(),
            DataType::F16 => f16::from_bits(bits as u16).into(),
            DataType::Bf16 => bf16::from_bits(bits as u16).into(),
            DataType::Int8 => (bits as i8).into(),
            DataType::Int32 => (bits as i32).into(),
            _ => self.table[bits as usize],
        }
    }

    /// Numbers with their codes. They have so few bits that sums of their products are exact in
    /// any order, or nearly so for doubles, and a single wrong element shows.
    pub fn palette(&self) -> Vec<(f64, u64)> {
        let values: Vec<f64> = match self.ty {
            DataType::Int8 | DataType::Int32 => (-128..128).map(f64::from).collect(),
            // These reach into the low dword.
            DataType::F64 => {
                (-32..=32).map(|it| f64::from(it) / 8.0 * (1.0 + 0.5f64.powi(19))).collect()
            }
            _ => (-32..=32).map(|eighths| f64::from(eighths) / 8.0).collect(),
        };
        let exists = |value: &f64| self.table.is_empty() || self.table.contains(value);
        values.into_iter().filter(exists).map(|value| (value, self.encode(value))).collect()
    }
}

/// Where the elements of a batch of matrices lie.
#[derive(Clone, Copy)]
pub struct Extent {
    pub bits: u32,
    pub lines: usize,
    pub length: usize,
    pub batch: usize,
    pub leading: usize,
    pub stride: usize,
}

impl Extent {
    pub fn new(problem: &Problem, bits: u32, lines: u32, length: u32) -> Self {
        let leading = problem.leading(length, bits) as usize;
        let stride = leading * (lines as usize + usize::from(problem.slack > 0));
        Self {
            bits,
            lines: lines as usize,
            length: length as usize,
            batch: problem.batch as usize,
            leading,
            stride,
        }
    }

    /// Each element's batch, line, and place in the line, with its first bit.
    pub fn elements(self) -> impl Iterator<Item = ([usize; 3], usize)> {
        let lines =
            (0..self.batch).flat_map(move |batch| (0..self.lines).map(move |line| (batch, line)));
        lines.flat_map(move |(batch, line)| {
            let start = batch * self.stride + line * self.leading;
            (0..self.length).map(move |at| ([batch, line, at], (start + at) * self.bits as usize))
        })
    }

    /// Bytes that end with the last element, so that the emulator faults on any access beyond.
    pub fn blank(self) -> Vec<u8> {
        let elements = match self.batch * self.lines * self.length {
            0 => 0,
            _ => (self.batch - 1) * self.stride + (self.lines - 1) * self.leading + self.length,
        };
        vec![FILLER; (elements * self.bits as usize).div_ceil(8)]
    }

    /// The bytes of the element that starts at `bit`, and its shift within them.
    fn span(self, bit: usize) -> (std::ops::Range<usize>, usize) {
        (bit / 8..(bit + self.bits as usize).div_ceil(8), bit % 8)
    }

    pub fn put(self, bytes: &mut [u8], bit: usize, code: u64) {
        let ((span, shift), mask) = (self.span(bit), u64::MAX >> (64 - self.bits));
        let (code, mask) = ((code << shift).to_le_bytes(), (mask << shift).to_le_bytes());
        for (at, byte) in bytes[span].iter_mut().enumerate() {
            *byte = *byte & !mask[at] | code[at];
        }
    }

    /// The element of a type that has whole bytes.
    pub fn get(self, bytes: &[u8], bit: usize) -> u64 {
        bytes[self.span(bit).0].iter().rfold(0, |code, &byte| code << 8 | u64::from(byte))
    }
}

/// A batch of matrices.
pub struct Matrices {
    pub extent: Extent,
    pub bytes: Vec<u8>,
    /// By batch, then by row of A or column of the others, and then along that.
    pub values: Vec<f64>,
}

impl Matrices {
    /// Picks elements from a palette. `is_turned` says that lines run across the order of `values`.
    pub fn random(
        extent: Extent,
        is_turned: bool,
        palette: &[(f64, u64)],
        random: &mut fastrand::Rng,
    ) -> Self {
        let Extent { lines, length, .. } = extent;
        let (mut bytes, mut values) = (extent.blank(), vec![0.0; extent.batch * lines * length]);
        for ([batch, line, at], bit) in extent.elements() {
            let (value, code) = palette[random.usize(..palette.len())];
            extent.put(&mut bytes, bit, code);
            let within = if is_turned { at * lines + line } else { line * length + at };
            values[batch * lines * length + within] = value;
        }
        Self { extent, bytes, values }
    }
}
