//! Turns a matrix instruction's registers into floats, and its sums back into registers.

use wavesmith_isa::{Feature, Field, Generation, RegisterFile, Role, Value};

use super::{Element, Format, Matrix, Side, Small};
use crate::ir::{Expr, Rounding, Type};
use crate::lift::Lifter;
use crate::lift::bits::{pack_dwords, unpack};
use crate::lift::float::{Float, power_of_two};

/// The operands of one instruction.
#[derive(Clone, Copy)]
pub struct Slots<'l, 'a> {
    pub l: &'l Lifter<'a>,
    pub matrix: Matrix,
}

impl<'a> Slots<'_, 'a> {
    pub fn is_mfma(&self) -> bool {
        self.matrix.generation == Generation::Gfx9
    }

    /// CDNA 2 has no denormals in products of 16-bit floats.
    pub fn flushes(&self) -> bool {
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
        let dword = |dword| match role {
            Role::Src0 if self.matrix.copies() > 1 => self.merged(dword),
            Role::Src0 | Role::Src1 => self.broadcast(role, dword),
            _ => self.l.read_all_lanes(role, dword),
        };
        match bits {
            64 => dword(slot as usize * 2).pack(dword(slot as usize * 2 + 1)),
            _ => unpack(bits, slot, dword),
        }
    }

    /// A register of a factor, in which `cbsz` or `blgp` may make lanes stand in for others.
    fn broadcast(&self, role: Role, dword: usize) -> Expr<'a> {
        let (l, Matrix { is_sparse, chooses_formats, result, .. }) = (self.l, self.matrix);
        let (register, [cbsz, blgp]) =
            (l.read_all_lanes(role, dword), [Field::Cbsz, Field::Blgp].map(|field| l.field(field)));
        // Some instructions use the fields otherwise.
        if cbsz | blgp == 0 || is_sparse || chooses_formats || result.bits() == 64 {
            return register;
        }
        let size = 64 >> cbsz.min(4);
        let source = |lane: u32| match (role, blgp) {
            (Role::Src0, _) => lane % size + size * l.field(Field::Abid),
            (_, 0) => lane,
            (_, half @ 1..3) => lane % 32 + (half - 1) * 32,
            (_, 3) => lane + 16,
            (_, quarter) => lane % 16 + (quarter - 4) * 16,
        };
        register.permute(l.builder.table(Type::I32, |lane| source(lane as u32)))
    }

    /// A register of gfx11's A as [`Matrix::merged_input`] has it, which spares converting the rows
    /// that a copy does not supply.
    fn merged(&self, dword: usize) -> Expr<'a> {
        let (l, copies) = (self.l, self.matrix.copies() as usize);
        let suppliers = l.builder.table(Type::I32, |lane| (lane % 16 + lane % copies * 16) as u32);
        let originals = (dword * copies..l.dwords(Role::Src0).max(1)).take(copies).enumerate();
        let parts =
            originals.map(|(at, it)| (at, l.read_all_lanes(Role::Src0, it).permute(suppliers)));
        let merge = |(_, rest), (at, part)| {
            (at, l.builder.table(Type::Bool, |lane| (lane / 16 == at).into()).select(part, rest))
        };
        parts.reduce(merge).map_or(l.constant(0), |(_, merged)| merged)
    }

    /// A factor's slots as f32 or f64. So are integers, whose sums of products f32 holds exactly.
    pub fn factors(&self, side: Side) -> Vec<Expr<'a>> {
        let lines = if side == Side::A { self.matrix.m } else { self.matrix.n };
        let last = self.matrix.merged_input(side, 0, lines - 1, self.matrix.depth(side) - 1);
        (0..=last.slot).map(|slot| self.factor(side, slot)).collect()
    }

    fn factor(&self, side: Side, slot: u32) -> Expr<'a> {
        let (l, operand) = (self.l, side as usize);
        let element = self.matrix.inputs[operand];
        let bits = self.slot([Role::Src0, Role::Src1][operand], element.bits(), slot);
        match element {
            Element::Integer(width) => {
                let signed = self.is_mfma() || l.bit(Field::NegLo, operand);
                bits.extended_field(0, width, signed).int_to_float(Type::I32)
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

    pub fn scales(&self, side: Side) -> Vec<Expr<'a>> {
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

    pub fn addend(&self, slot: u32) -> Expr<'a> {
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

    /// Every lane is written, if any is active.
    pub fn write(&self, sums: &[Expr<'a>]) {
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
