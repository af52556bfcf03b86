//! Constant operands: which numbers are inline, and how the others become literals.

use half::{bf16, f16};
use wavesmith_isa::{
    Encoding, Generation, InlineFloat, Instruction, OperandType, Slot, SourceModifiers, Syntax,
    Takes, Value,
};

use crate::text::Text;

/// A number as the source has it.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Integer(i64),
    Float(f64),
}

/// A request for a literal even where an inline constant would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Forced {
    /// `lit(..)`
    Literal,
    /// `lit64(..)`
    Literal64,
}

fn width(ty: OperandType) -> u32 {
    match ty {
        OperandType::F16 | OperandType::Bf16 | OperandType::B16 => 16,
        OperandType::F64 | OperandType::B64 => 64,
        _ => 32,
    }
}

/// The inline constant that gives an operand of type `ty` these bits.
#[inline]
fn inline(bits: u64, ty: OperandType) -> Option<Value> {
    // A 16-bit integer operand receives 32 bits from an inline constant.
    let spare = 64 - if ty == OperandType::B16 { 32 } else { width(ty) };
    let integer = (bits as i64) << spare >> spare;
    if (-16..=64).contains(&integer) {
        return Some(Value::Integer(integer as i8));
    }
    let bits = bits << spare >> spare;
    InlineFloat::ALL.into_iter().find(|float| float.bits(ty) == bits).map(Value::Float)
}

#[inline]
fn fits(value: i64, bits: u32) -> bool {
    (-1 << (bits - 1)..1 << bits).contains(&value)
}

/// Rounds to the operand's format. Losing precision is fine, but not range.
fn float_bits(value: f64, ty: OperandType) -> Result<u64, &'static str> {
    use OperandType::*;
    let (bits, rounded, is_normal) = match ty {
        F64 | B64 => return Ok(value.to_bits()),
        F16 | PackedF16 | SplatF16 => {
            let half = f16::from_f64(value);
            (half.to_bits().into(), half.to_f64(), half.is_normal())
        }
        // This inline constant is truncated rather than rounded.
        Bf16 | PackedBf16
            if value as f32 == f32::from_bits(InlineFloat::InverseTwoPi.bits(F32) as u32) =>
        {
            return Ok(InlineFloat::InverseTwoPi.bits(ty));
        }
        Bf16 | PackedBf16 => {
            let half = bf16::from_f64(value);
            (half.to_bits().into(), half.to_f64(), half.is_normal())
        }
        _ => ((value as f32).to_bits().into(), (value as f32).into(), (value as f32).is_normal()),
    };
    if is_normal || rounded == value {
        Ok(bits)
    } else {
        Err("the number is out of the range of the operand's format")
    }
}

/// Applies modifiers for which the encoding has no bits to the number itself.
fn fold(
    number: Number,
    modifiers: SourceModifiers,
    ty: OperandType,
) -> Result<Number, &'static str> {
    let apply = |bits: u64, sign: u64| {
        (if modifiers.abs { bits & !sign } else { bits }) ^ if modifiers.neg { sign } else { 0 }
    };
    Ok(match number {
        Number::Float(float) => Number::Float(f64::from_bits(apply(float.to_bits(), 1 << 63))),
        Number::Integer(_) if ty == OperandType::F64 => {
            return Err("this operand cannot have that modifier");
        }
        Number::Integer(integer) => {
            Number::Integer(apply(integer as u64, 1 << (width(ty) - 1)) as i64)
        }
    })
}

/// The constant that `number` becomes in `slot`, and the modifiers that are left to encode.
#[inline]
pub fn encode(
    instruction: &Instruction,
    slot: &Slot,
    number: Number,
    mut modifiers: SourceModifiers,
    forced: Option<Forced>,
) -> Result<(Value, SourceModifiers), &'static str> {
    let ty = slot.ty;
    let has_long_literals = instruction.target().generation() == Generation::Gfx1250;
    if let Number::Integer(integer) = number
        && width(ty) < 64
        && !fits(integer, width(ty))
    {
        return Err("the number has more bits than the operand");
    }
    let mut number = number;
    // The long form of a pair has bits for them.
    let has_long_form = has_long_literals && instruction.encoding() == Encoding::Vopd;
    if (modifiers.neg || modifiers.abs)
        && !slot.has_neg()
        && slot.takes.contains(Takes::LITERAL)
        && !has_long_form
    {
        number = fold(number, modifiers, ty)?;
        modifiers = SourceModifiers { neg: false, abs: false, ..modifiers };
    }
    let as_inline =
        |bits| inline(bits, ty).filter(|_| forced.is_none() && slot.takes.contains(Takes::INLINE));
    let mut bits = match number {
        Number::Integer(integer) => integer as u64,
        Number::Float(float) => float_bits(float, ty)?,
    };
    if let Some(constant) = as_inline(bits) {
        return Ok((constant, modifiers));
    }
    if !slot.takes.contains(Takes::LITERAL) {
        return Err(if slot.takes.contains(Takes::INLINE) {
            "only inline constants are allowed here"
        } else {
            "expected a register"
        });
    }
    if forced == Some(Forced::Literal64) && !has_long_literals {
        return Err("this target has no 64-bit literals");
    }
    let can_be_long = has_long_literals && instruction.template().size() == 4;
    // Beside a mandatory 64-bit constant, any literal is that constant.
    let must_be_long = can_be_long
        && (forced.is_some()
            || instruction.template().slots().any(|slot| slot.syntax == Syntax::Constant));
    let value = match (ty, number) {
        (OperandType::B64, Number::Float(_)) => {
            return Err("a 64-bit integer operand cannot take a float literal");
        }
        (OperandType::B64, _) if must_be_long && forced == Some(Forced::Literal) => {
            Value::Literal64(bits & 0xffff_ffff)
        }
        (OperandType::B64, _) if must_be_long || can_be_long && bits > i32::MAX as u64 => {
            Value::Literal64(bits)
        }
        (OperandType::B64, _) if !fits(bits as i64, 32) => {
            return Err("the number does not fit in a 32-bit literal");
        }
        (OperandType::F64, _) => {
            let is_high_half = matches!(number, Number::Integer(integer) if fits(integer, 32));
            if is_high_half && (modifiers.neg || modifiers.abs) {
                return Err("an integer literal cannot have modifiers in a 64-bit float operand");
            }
            if is_high_half && forced != Some(Forced::Literal64) {
                bits <<= 32;
            }
            match as_inline(bits) {
                Some(constant) => constant,
                None if must_be_long
                    && forced == Some(Forced::Literal)
                    && slot.syntax != Syntax::Constant =>
                {
                    Value::Literal64(bits >> 32)
                }
                None if must_be_long || can_be_long && bits as u32 != 0 => Value::Literal64(bits),
                None if matches!(number, Number::Integer(_))
                    && !is_high_half
                    && (!has_long_literals || bits as u32 != 0) =>
                {
                    return Err("the number does not fit in a 32-bit literal");
                }
                // As in LLVM, a double loses its low half.
                None => as_inline(bits >> 32 << 32).unwrap_or(Value::Literal((bits >> 32) as u32)),
            }
        }
        (OperandType::F16 | OperandType::Bf16, _) if slot.syntax != Syntax::Constant => {
            Value::Literal(bits as u32 & 0xffff)
        }
        _ => Value::Literal(bits as u32),
    };
    Ok((value, modifiers))
}

fn print_inline(out: &mut Text, constant: Value, ty: OperandType) {
    const FLOATS: [&str; 8] = ["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0"];
    match constant {
        Value::Integer(integer) => out.decimal(integer),
        Value::Float(float) => out.put(match FLOATS.get(float as usize) {
            Some(text) => text,
            None if width(ty) == 64 => "0.15915494309189532",
            None => "0.15915494",
        }),
        _ => unreachable!("only inline constants come here"),
    };
}

/// Prints a plain 32-bit immediate, as an inline constant would be where it equals one.
pub fn print_immediate(out: &mut Text, bits: u32) {
    match inline(bits.into(), OperandType::B32) {
        Some(constant) => print_inline(out, constant, OperandType::B32),
        None => _ = out.hex(bits),
    }
}

/// Whether it is printed inside `lit(..)` or `lit64(..)`.
#[inline]
pub fn is_forced(value: Value, slot: &Slot) -> bool {
    match value {
        Value::Literal(bits) => {
            slot.takes.contains(Takes::INLINE)
                && slot.ty != OperandType::F64
                && inline(bits.into(), slot.ty).is_some()
        }
        Value::Literal64(bits) => bits >> 32 == 0,
        _ => false,
    }
}

/// Prints a constant, and tells whether the text surely stands for it. LLVM's spelling of the
/// narrow and wide types drops information.
#[inline]
pub fn print(out: &mut Text, value: Value, slot: &Slot) -> bool {
    let ty = slot.ty;
    let bits = match value {
        Value::Register(_) => unreachable!("registers are no constants"),
        Value::Float(float) if ty == OperandType::B16 => {
            out.hex(float.bits(OperandType::F16));
            return false;
        }
        Value::Integer(_) | Value::Float(_) => {
            print_inline(out, value, ty);
            return ty != OperandType::SplatF16;
        }
        Value::Literal(bits) if ty == OperandType::F64 => u64::from(bits) << 32,
        Value::Literal(bits) => bits.into(),
        Value::Literal64(bits) => bits,
    };
    let is_long = matches!(value, Value::Literal64(_));
    let is_mandatory = slot.syntax == Syntax::Constant;
    if slot.syntax == Syntax::RawConstant {
        print_immediate(out, bits as u32);
    } else if is_mandatory && !is_long {
        out.hex(bits);
    } else if is_forced(value, slot) {
        out.put(if is_long { "lit64(" } else { "lit(" }).hex(bits).put(")");
    } else if !is_mandatory
        && let Some(constant) = inline(bits, ty)
            .filter(|constant| width(ty) == 64 || matches!(constant, Value::Integer(_)))
    {
        print_inline(out, constant, ty);
    } else {
        out.hex(match ty {
            OperandType::F64 if bits as u32 == 0 => bits >> 32,
            OperandType::F16 | OperandType::B16 => bits & 0xffff,
            _ => bits,
        });
    }
    let is_whole = match ty {
        OperandType::F16 | OperandType::Bf16 | OperandType::B16 => (0x41..0xfff0).contains(&bits),
        OperandType::F64 => {
            (0x41..0x8000_0000).contains(&(bits >> 32)) && inline(bits, ty).is_none()
        }
        OperandType::B64 => (0x41..0x8000_0000).contains(&bits),
        _ => true,
    };
    is_whole && !is_long
}
