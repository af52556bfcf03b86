//! Float sources and results: flushing, `omod` and `clamp`.

use wavesmith_isa::{Field, Generation, Operand, OperandType};

use super::value::Rules;
use super::{Float, Format};
use crate::Mode;
use crate::ir::{Expr, FloatCond, Rounding};
use crate::lift::Lifter;
use crate::lift::name::Integer;
use crate::lift::operands::{Element, SOURCES};

impl<'a> Lifter<'a> {
    /// MODE has one setting for f32, and one for f16 and f64. It does not apply to bf16.
    pub fn rules(&self, format: Format) -> Rules {
        use Rounding::{Down, NearestEven, TowardZero, Up};
        let signals = self.generation() < Generation::Gfx12 && self.mode.has(Mode::IEEE);
        let saturates = format.bits() == 16 && self.mode.has(Mode::FP16_OVERFLOW);
        let settings = match format {
            Format::Bf16 => return Rules { signals, saturates, ..Rules::DEFAULT },
            Format::F32 => self.mode.0,
            Format::F16 | Format::F64 => self.mode.0 >> 2,
        };
        Rules {
            rounding: [NearestEven, Up, Down, TowardZero][settings as usize & 3],
            flushes_inputs: settings & 0x10 == 0,
            flushes_outputs: settings & 0x20 == 0,
            signals,
            saturates,
        }
    }

    /// Bits as a float under the current rules.
    pub fn as_float(&self, bits: Expr<'a>, format: Format) -> Float<'a> {
        Float { bits, format, rules: self.rules(format) }
    }

    /// Zero, as a model for values of this format.
    pub fn zero(&self, format: Format) -> Float<'a> {
        self.as_float(self.builder.constant(format.ty(), 0), format)
    }

    /// A source whose denormals stay, whatever MODE says.
    pub fn unflushed(&self, index: usize, format: Format, element: Element) -> Float<'a> {
        let Some(operand) = self.operand(SOURCES[index]) else { return self.zero(format) };
        // The tables give some sources of f16 an integer's type, and with it other constants.
        let is_untyped = operand.ty == OperandType::B16 && format == Format::F16;
        let operand =
            if is_untyped { Operand { ty: OperandType::F16, ..operand } } else { operand };
        let bits =
            self.fetch(index, &operand, Integer { bits: format.bits(), signed: false }, element);
        self.as_float(if format == Format::F64 { bits.zero_extend() } else { bits }, format)
    }

    pub fn float_element(&self, index: usize, format: Format, element: Element) -> Float<'a> {
        self.unflushed(index, format, element).as_input()
    }

    pub fn float(&self, index: usize, format: Format) -> Float<'a> {
        self.float_element(index, format, None)
    }

    pub fn set_float(&self, result: Float<'a>) {
        self.set_result_of(result.format.bits(), self.output(result));
    }

    /// The bits of a result after the output modifiers.
    pub fn output(&self, result: Float<'a>) -> Expr<'a> {
        let is_recent = self.generation() >= Generation::Gfx12;
        let mut result = result;
        let omod = self.field(Field::Omod) as usize;
        if omod != 0 && (is_recent || result.rules.flushes_outputs && !self.mode.has(Mode::IEEE)) {
            let scaled = result * result.power_of_two([0, 1, 2, -1][omod % 4]);
            result = scaled.unless(scaled.is_tiny(), scaled.constant(0));
        } else if result.rules.flushes_outputs {
            result = result.flushed();
        }
        if !self.flag(Field::Clamp) {
            return result.bits;
        }
        let (zero, one) = (result.constant(0), result.power_of_two(0));
        let clears_nan = is_recent || self.mode.has(Mode::DX10_CLAMP);
        let below =
            FloatCond(FloatCond::LE.0 | if clears_nan { FloatCond::UNORDERED.0 } else { 0 });
        result
            .unless(result.compare(FloatCond::GT, one), one)
            .unless(result.compare(below, zero), zero)
            .bits
    }
}

impl<'a> Float<'a> {
    /// The value as an instruction sees it.
    pub fn as_input(self) -> Float<'a> {
        if self.rules.flushes_inputs { self.flushed() } else { self }
    }
}
