//! The product itself.
//!
//! Hardware's internal rounding is not specified. Here each product is added to C with one fused
//! multiply-add, in the order of K. With scales, each block is summed first, and then scaled.

use rustc_hash::FxHashMap;
use wavesmith_isa::{Feature, Field, Generation, RegisterFile, Role, Value};

use super::{Coordinates, Element, Format, Matrix, Place, Side, Small};
use crate::ir::{Expr, Rounding, Type};
use crate::lift::Lifter;
use crate::lift::bits::{pack_dwords, unpack};
use crate::lift::float::{Float, power_of_two};
use crate::lift::name::Integer;
use crate::lift::vector::integer::saturating_add;

const SIDES: [Side; 2] = [Side::A, Side::B];

pub fn multiply(l: &Lifter<'_>, mut matrix: Matrix) {
    if matrix.chooses_formats {
        let is_mfma = matrix.generation == Generation::Gfx9;
        let fields = if is_mfma {
            [Field::Cbsz, Field::Blgp]
        } else {
            [Field::MatrixAFormat, Field::MatrixBFormat]
        };
        for (input, field) in matrix.inputs.iter_mut().zip(fields) {
            let Some(&small) = Small::ALL.get(l.field(field) as usize) else {
                return l.unmodelled("a reserved matrix format");
            };
            *input = Element::Small(small);
        }
    }
    let mut product = Product::new(l, matrix);
    let addends: Vec<_> = (0..matrix.output_slots()).map(|slot| product.addend(slot)).collect();
    let sums: Vec<_> = (0..).zip(addends).map(|(slot, addend)| product.sum(slot, addend)).collect();
    product.write(&sums);
}

/// What is read from other lanes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    Factor(usize),
    Scale(usize),
    Index,
}

/// One instruction while it is lifted.
struct Product<'l, 'a> {
    l: &'l Lifter<'a>,
    matrix: Matrix,
    /// The slots of both factors, as the type that the sums have. All are decoded before any is
    /// exchanged, so that engines need to line their lanes up only once.
    factors: [Vec<Expr<'a>>; 2],
    scales: [Vec<Expr<'a>>; 2],
    /// The lanes that an output slot reads, by the lane that lane 0 does.
    patterns: FxHashMap<(Source, u32, u32), Expr<'a>>,
}

impl<'l, 'a> Product<'l, 'a> {
    fn new(l: &'l Lifter<'a>, matrix: Matrix) -> Self {
        let mut product = Product {
            l,
            matrix,
            factors: Default::default(),
            scales: Default::default(),
            patterns: FxHashMap::default(),
        };
        product.factors = SIDES.map(|side| {
            let lines = if side == Side::A { matrix.m } else { matrix.n };
            let last = matrix.input(side, 0, lines - 1, matrix.depth(side) - 1);
            (0..=last.slot).map(|slot| product.factor(side, slot)).collect()
        });
        product.scales = SIDES.map(|side| product.decoded_scales(side));
        product
    }

    fn is_mfma(&self) -> bool {
        self.matrix.generation == Generation::Gfx9
    }

    /// CDNA 2 has no denormals in products of 16-bit floats.
    fn flushes(&self) -> bool {
        self.l.has(Feature::UnifiedAccumulators)
            && !self.l.has(Feature::Cdna3)
            && self.matrix.inputs[0].bits() == 16
    }

    /// Whether an operand's slot is negated. CDNA 3 negates doubles through `blgp`.
    fn negates(&self, operand: usize, slot: u32) -> bool {
        match self.matrix.result {
            Element::Float(Format::F64) => {
                self.l.has(Feature::Cdna3) && self.l.bit(Field::Blgp, operand)
            }
            _ if operand == 2 => self.l.bit(Field::NegLo, 2),
            _ if self.matrix.scale_block.is_some() => false,
            _ => self
                .l
                .bit(if slot.is_multiple_of(2) { Field::NegLo } else { Field::NegHi }, operand),
        }
    }

    fn is_constant(&self, role: Role) -> bool {
        self.l.operand(role).is_some_and(|operand| operand.register().is_none())
    }

    /// The bits of a slot, with unspecified ones above. A constant fills every slot.
    fn slot(&self, role: Role, bits: u32, slot: u32) -> Expr<'a> {
        let slot = if self.is_constant(role) { 0 } else { slot };
        let dword = |dword| self.l.read_all_lanes(role, dword);
        match bits {
            64 => dword(slot as usize * 2).pack(dword(slot as usize * 2 + 1)),
            _ => unpack(bits, slot, dword),
        }
    }

    fn factor(&self, side: Side, slot: u32) -> Expr<'a> {
        let (l, operand) = (self.l, side as usize);
        let element = self.matrix.inputs[operand];
        let bits = self.slot([Role::Src0, Role::Src1][operand], element.bits(), slot);
        match element {
            Element::Integer(width) => {
                bits.extended_field(0, width, self.is_mfma() || l.bit(Field::NegLo, operand))
            }
            Element::Small(small) => small.decode(bits),
            Element::Xf32 => bits & !0x1fff,
            Element::Float(format) => {
                let value = l.as_float(bits, format);
                let value = if self.negates(operand, slot) { -value } else { value };
                let follows_mode = format == Format::F32 && self.is_mfma();
                if self.flushes() {
                    value.flushed()
                } else if follows_mode {
                    value.as_input()
                } else {
                    value
                }
                .wide()
            }
        }
    }

    fn decoded_scales(&self, side: Side) -> Vec<Expr<'a>> {
        let Some(block) = self.matrix.scale_block else { return Vec::new() };
        let (l, operand) = (self.l, side as usize);
        let role = [Role::Scale0, Role::Scale1][operand];
        let byte = |slot: u32| match l.operand(role).map(|operand| operand.value) {
            Some(Value::Register(register)) if register.file != RegisterFile::Vgpr => {
                self.slot(role, 8, 0)
            }
            Some(Value::Integer(0)) if !self.is_mfma() => l.constant(127),
            Some(Value::Float(_)) if self.is_mfma() => l.read(role, 0) >> 23,
            _ => self.slot(role, 8, slot),
        };
        if self.is_mfma() {
            let slot = u32::from(l.bit(Field::OpSel, operand))
                + 2 * u32::from(l.bit(Field::OpSelHi, operand));
            return vec![power_of_two(byte(slot) & 0xff)];
        }
        let decode = |byte: Expr<'a>| match l
            .field([Field::MatrixAScaleFormat, Field::MatrixBScaleFormat][operand])
        {
            0 => power_of_two(byte & 0xff),
            1 => Small::E5M3.decode(byte & 0xff),
            _ => Small::FP8.decode(byte & 0x7f),
        };
        (0..self.matrix.k / block).map(|slot| decode(byte(slot))).collect()
    }

    /// The half of a register that holds a 16-bit element of C and D on gfx11.
    fn half_offset(&self) -> u32 {
        if self.matrix.generation == Generation::Gfx11 && self.l.bit(Field::OpSel, 2) {
            16
        } else {
            0
        }
    }

    fn addend(&self, slot: u32) -> Expr<'a> {
        let bits = self.slot(Role::Src2, self.matrix.output_bits(self.matrix.addend), slot);
        let Element::Float(format) = self.matrix.addend else { return bits };
        let is_shifted = format.bits() == 16 && !self.is_constant(Role::Src2);
        let value = Float::new(
            if is_shifted { bits >> u64::from(self.half_offset()) } else { bits },
            format,
        );
        let value = if self.l.bit(Field::NegHi, 2) { value.abs() } else { value };
        if self.negates(2, slot) { -value } else { value }.wide()
    }

    /// The lane that is really read, by output lane `reader`, in place of a factor's `lane`.
    fn redirected(&self, side: Side, lane: u32, reader: u32) -> u32 {
        let Matrix { is_sparse, chooses_formats, result, generation, .. } = self.matrix;
        let broadcasts = self.is_mfma() && !is_sparse && !chooses_formats && result.bits() != 64;
        match (side, self.l.field(Field::Blgp)) {
            _ if generation == Generation::Gfx11 => reader & !15 | lane,
            _ if !broadcasts => lane,
            (Side::A, _) => {
                let size = 64 >> self.l.field(Field::Cbsz).min(4);
                lane % size + size * self.l.field(Field::Abid)
            }
            (Side::B, 0) => lane,
            (Side::B, half @ 1..3) => lane % 32 + (half - 1) * 32,
            (Side::B, 3) => lane + 16,
            (Side::B, quarter) => lane % 16 + (quarter - 4) * 16,
        }
    }

    /// What each lane needs at position `k` along K for its element in `output`.
    fn fetch(&mut self, source: Source, output: u32, k: u32) -> Expr<'a> {
        let (l, matrix) = (self.l, self.matrix);
        let place = |lane: u32| {
            let Coordinates { block, row, column } = matrix.output(Place { lane, slot: output });
            match source {
                Source::Factor(side) => matrix.input(SIDES[side], block, [row, column][side], k),
                Source::Scale(side) => matrix.scale([row, column][side], k),
                Source::Index => matrix.sparse_index(row, k),
            }
        };
        let first = place(0);
        let values = match source {
            Source::Factor(side) => self.factors[side][first.slot as usize],
            Source::Scale(side) => self.scales[side][first.slot as usize],
            Source::Index => {
                l.read_all_lanes(Role::Src3, self.index_slot(first.slot) as usize / 16)
            }
        };
        let key = (source, output, first.lane);
        let lanes = self.patterns.get(&key).copied().unwrap_or_else(|| {
            l.builder.table(Type::I32, |lane| match (source, place(lane as u32).lane) {
                (Source::Factor(side), from) => self.redirected(SIDES[side], from, lane as u32),
                (Source::Scale(side), from) => {
                    from + 16 * l.field([Field::MatrixAScale, Field::MatrixBScale][side])
                }
                (Source::Index, from) => from,
            })
        });
        self.patterns.insert(key, lanes);
        match (source, values.ty()) {
            (Source::Index, _) => {
                values.permute(lanes) >> u64::from(self.index_slot(first.slot) % 16 * 2)
            }
            (_, Type::I64) => values.low().permute(lanes).pack(values.high().permute(lanes)),
            _ => values.permute(lanes),
        }
    }

    /// A register can hold several sets of sparse indices.
    fn index_slot(&self, slot: u32) -> u32 {
        let set = match self.is_mfma() {
            true if self.l.field(Field::Cbsz).is_multiple_of(4) => self.l.field(Field::Abid),
            true => 0,
            false => self.l.field(Field::IndexKey),
        };
        let all = self.l.dwords(Role::Src3) as u32 * 16;
        (set * self.matrix.indices_per_lane() + slot) % all.max(16)
    }

    /// Adds the products of the stored elements `range` of A to `sum`.
    fn accumulate(&mut self, output: u32, range: std::ops::Range<u32>, sum: Expr<'a>) -> Expr<'a> {
        range.fold(sum, |sum, k| {
            let a = self.fetch(Source::Factor(0), output, k);
            let b = if self.matrix.is_sparse {
                let index = self.fetch(Source::Index, output, k);
                let [b0, b1, b2, b3] =
                    [0, 1, 2, 3].map(|at| self.fetch(Source::Factor(1), output, k / 2 * 4 + at));
                index.has(2).select(index.has(1).select(b3, b2), index.has(1).select(b1, b0))
            } else {
                self.fetch(Source::Factor(1), output, k)
            };
            if matches!(self.matrix.result, Element::Integer(_)) {
                a * b + sum
            } else {
                a.fma(b, sum)
            }
        })
    }

    fn sum(&mut self, output: u32, addend: Expr<'a>) -> Expr<'a> {
        let (depth, zero) = (self.matrix.depth(Side::A), addend.like(0));
        match (self.matrix.scale_block, self.matrix.result) {
            (Some(block), _) => (0..depth / block).fold(addend, |sum, index| {
                let partial = self.accumulate(output, index * block..(index + 1) * block, zero);
                let [a, b] = [0, 1].map(|side| self.fetch(Source::Scale(side), output, index));
                partial.fma(a.fmul(b), sum)
            }),
            (_, Element::Integer(_)) if self.l.flag(Field::Clamp) => {
                saturating_add(self.accumulate(output, 0..depth, zero), addend, Integer::I32)
            }
            _ => self.accumulate(output, 0..depth, addend),
        }
    }

    /// Every lane is written, if any is active.
    fn write(&self, sums: &[Expr<'a>]) {
        let (l, result) = (self.l, self.matrix.result);
        let finish = |(slot, &sum): (usize, &Expr<'a>)| match result {
            Element::Float(format) if format.bits() == 16 => {
                let half = l.zero(format).rounding(Rounding::NearestEven).rounded(sum).bits;
                let is_alone = self.matrix.output_bits(result) == 32;
                if is_alone {
                    l.read_all_lanes(Role::Vdst, slot).with_field(self.half_offset(), 16, half)
                } else {
                    half
                }
            }
            Element::Float(format) if self.flushes() => Float::new(sum, format).flushed().bits,
            _ => sum,
        };
        let slots: Vec<_> = sums.iter().enumerate().map(finish).collect();
        let values =
            if self.matrix.output_bits(result) == 16 { pack_dwords(16, &slots) } else { slots };
        for (index, value) in values.into_iter().enumerate() {
            l.write_lanes(Role::Vdst, index * value.ty().bits() as usize / 32, value, || {
                l.exec().any()
            });
        }
    }
}
