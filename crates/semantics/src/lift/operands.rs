//! The first and last steps of an ALU instruction: fetching sources and writing the result, with
//! all the modifiers that an encoding can add.

use wavesmith_isa::{Field, Generation, Half, Operand, OperandType, RegisterFile, Role, Value};

use super::Lifter;
use super::name::Integer;
use crate::ir::{Expr, Type};

pub const SOURCES: [Role; 3] = [Role::Src0, Role::Src1, Role::Src2];

/// Which result is being computed: one of a packed instruction's two, or the only one.
pub type Element = Option<Half>;

/// The bit of `op_sel` that belongs to the destination.
pub const DESTINATION: usize = 3;

impl<'a> Lifter<'a> {
    /// A source of 32 bits.
    pub fn source(&self, index: usize) -> Expr<'a> {
        self.integer(index, Integer::U32, None)
    }

    /// A source, extended from its type to 32 bits. One of 64 bits stays so, if it has them.
    pub fn integer(&self, index: usize, ty: Integer, element: Element) -> Expr<'a> {
        let Some(operand) = self.operand(SOURCES[index]) else { return self.constant(0) };
        match operand.value {
            Value::Literal(bits) if ty.signed && ty.bits == 64 && operand.dwords == 2 => {
                self.constant(bits).sign_extend()
            }
            _ => self.fetch(index, &operand, ty, element),
        }
    }

    pub fn fetch(
        &self,
        index: usize,
        operand: &Operand,
        ty: Integer,
        element: Element,
    ) -> Expr<'a> {
        let dword = |dword: usize| self.exchanged(index, self.read_operand(operand, dword));
        let is_high = match element {
            Some(Half::High) => {
                self.instruction.field(Field::OpSelHi).is_none_or(|bits| bits >> index & 1 != 0)
            }
            Some(Half::Low) => self.bit(Field::OpSel, index),
            None => {
                use OperandType::{B16, Bf16, F16};
                (ty.bits <= 16 || matches!(operand.ty, B16 | F16 | Bf16))
                    && self.is_high(operand, index)
            }
        };
        let value = match ty.bits {
            64 if operand.dwords >= 2 => dword(0).pack(dword(1)),
            32 if element.is_some() => {
                dword(usize::from(is_high && self.has_two_elements(operand)))
            }
            bits => {
                let selected = self.sdwa_source(index, operand, dword(0));
                let offset = if is_high { 16 } else { 0 };
                selected.extended_field(offset, bits.min(32 - offset), ty.signed)
            }
        };
        let negates = match element {
            Some(Half::Low) => self.bit(Field::NegLo, index),
            Some(Half::High) => self.bit(Field::NegHi, index),
            None => operand.neg,
        };
        let sign = 1 << (ty.bits.min(value.ty().bits()) - 1);
        let value = if operand.abs { value & (sign - 1) } else { value };
        if negates { value ^ sign } else { value }
    }

    /// The first dword of a source, with no modifier but DPP.
    pub fn unmodified(&self, index: usize) -> Expr<'a> {
        self.exchanged(index, self.read_all_lanes(SOURCES[index], 0))
    }

    fn exchanged(&self, index: usize, value: Expr<'a>) -> Expr<'a> {
        match self.dpp().filter(|_| index == 0) {
            Some(dpp) => dpp.exchange(value),
            None => self.in_active_lanes(value),
        }
    }

    /// Whether a 16-bit operand is the high half of its register.
    pub fn is_high(&self, operand: &Operand, op_sel_bit: usize) -> bool {
        match operand.register().and_then(|register| register.half) {
            Some(half) => half == Half::High,
            None => self.bit(Field::OpSel, op_sel_bit),
        }
    }

    /// gfx1250 reads one dword of a scalar source of packed 32-bit maths, for both results.
    fn has_two_elements(&self, operand: &Operand) -> bool {
        self.generation() < Generation::Gfx1250
            || operand.register().is_some_and(|register| register.file == RegisterFile::Vgpr)
    }

    fn sdwa_source(&self, index: usize, operand: &Operand, value: Expr<'a>) -> Expr<'a> {
        let field = [Field::Src0Sel, Field::Src1Sel].get(index);
        match field.and_then(|&field| self.sdwa_part(field)) {
            Some((offset, width)) => value.extended_field(offset, width, operand.sext),
            None => value,
        }
    }

    /// The offset and width of what an SDWA field selects.
    fn sdwa_part(&self, field: Field) -> Option<(u32, u32)> {
        match self.instruction.field(field)? as u32 {
            byte @ 0..4 => Some((byte * 8, 8)),
            word @ 4..6 => Some((word % 2 * 16, 16)),
            6 => Some((0, 32)),
            _ => {
                self.unmodelled("a reserved SDWA selection");
                None
            }
        }
    }

    /// Computes and writes the result, or both results of a packed instruction.
    pub fn set_elements(&self, packed: bool, bits: u32, compute: impl Fn(Element) -> Expr<'a>) {
        if !packed {
            return self.set_result_of(bits, compute(None));
        }
        let (low, high) = (compute(Some(Half::Low)), compute(Some(Half::High)));
        self.set_result(if bits == 16 { low.pack_halves(high) } else { low.pack(high) });
    }

    /// Writes a result of one or two whole dwords.
    pub fn set_result(&self, value: Expr<'a>) {
        self.set_result_of(value.ty().bits(), value);
    }

    /// Writes the low `bits` bits of `value` as the result.
    pub fn set_result_of(&self, bits: u32, value: Expr<'a>) {
        let clean = || value.field(0, bits);
        let Some(destination) = self.operand(Role::Vdst) else {
            return self.write(Role::Sdst, 0, clean());
        };
        let whole = match self.sdwa_part(Field::DstSel).filter(|_| value.ty() == Type::I32) {
            Some((offset, width)) => match self.field(Field::DstUnused) {
                0 => clean().field(0, width) << u64::from(offset),
                1 => clean().signed_field(0, width) << u64::from(offset),
                _ => self.old_result().with_field(offset, width, clean()),
            },
            None if bits != 16 => value,
            None if self.is_high(&destination, DESTINATION) => {
                self.old_result().with_field(16, 16, value)
            }
            None if self.clears_high_half() => clean(),
            None => self.old_result().with_field(0, 16, value),
        };
        self.write(Role::Vdst, 0, whole);
    }

    /// Writes a field of the destination, and keeps the rest.
    pub fn set_result_field(&self, offset: u32, width: u32, value: Expr<'a>) {
        self.write(Role::Vdst, 0, self.old_result().with_field(offset, width, value));
    }

    fn old_result(&self) -> Expr<'a> {
        self.read(Role::Vdst, 0)
    }

    /// On gfx9, only the 16-bit instructions that gained `op_sel` and the two-address
    /// multiply-adds keep the other half. Later generations always do.
    fn clears_high_half(&self) -> bool {
        let name = self.instruction.operation().name();
        self.generation() == Generation::Gfx9
            && !matches!(name, "v_mac_f16" | "v_madak_f16" | "v_madmk_f16")
            && (self.instruction.field(Field::OpSel).is_none() || name.contains("legacy"))
    }
}
