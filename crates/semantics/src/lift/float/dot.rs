//! Multiply-adds whose sources differ in format: dot products and the `mix` instructions.

use wavesmith_isa::{Field, Half, Operand, OperandType, Value};

use super::{Float, Format, Small};
use crate::ir::Expr;
use crate::lift::name::Integer;
use crate::lift::operands::SOURCES;
use crate::lift::{Lifter, Rule, rule};

pub fn find(name: &str) -> Option<Rule> {
    match name.strip_prefix("v_")?.split('_').collect::<Vec<_>>()[..] {
        ["dot2" | "dot2c", result, source] => {
            let (result, source) = (Format::parse(result)?, Format::parse(source)?);
            rule(move |l| dot2(l, result, source))
        }
        ["dot4", "f32", a, b] => {
            let formats = [Small::parse(a)?, Small::parse(b)?];
            rule(move |l| dot4(l, formats))
        }
        [kind @ ("fma" | "mad"), form, .., last] => {
            let half = match form {
                "mix" => None,
                "mixlo" => Some(0),
                "mixhi" => Some(16),
                _ => return None,
            };
            let narrow = if last == "bf16" { Format::Bf16 } else { Format::F16 };
            let is_fused = kind == "fma";
            rule(move |l| mix(l, is_fused, narrow, half))
        }
        _ => None,
    }
}

/// A source of an unpacked type in a packed encoding, where `neg_hi` stands for `abs`.
fn unpacked(l: &Lifter<'_>, index: usize) -> Option<Operand> {
    let operand = l.operand(SOURCES[index])?;
    let (neg, abs) =
        (operand.neg || l.bit(Field::NegLo, index), operand.abs || l.bit(Field::NegHi, index));
    Some(Operand { neg, abs, ..operand })
}

fn addend<'a>(l: &Lifter<'a>, format: Format) -> Expr<'a> {
    let ty = Integer { bits: format.bits(), signed: false };
    let bits = unpacked(l, 2).map_or(l.constant(0), |operand| l.fetch(2, &operand, ty, None));
    Float::new(bits, format).wide()
}

/// The products are exact, and each sum rounds to the nearest f32. MODE does not apply.
fn dot2(l: &Lifter<'_>, result: Format, source: Format) {
    let is_packed = l.instruction.field(Field::OpSelHi).is_some();
    let factor = |index: usize, half: Half| match l.operand(SOURCES[index]) {
        Some(operand) if !is_packed => {
            // Without `op_sel_hi`, an inline constant fills both halves, and so do the modifiers.
            let is_inline = matches!(operand.value, Value::Float(_) | Value::Integer(_));
            let offset = if half == Half::High && !is_inline { 16 } else { 0 };
            let value = Float::new(l.unmodified(index).field(offset, 16), source);
            let value = if operand.abs { value.abs() } else { value };
            if operand.neg { -value } else { value }.wide()
        }
        _ => l.unflushed(index, source, Some(half)).wide(),
    };
    let halves = [Half::Low, Half::High].into_iter();
    let sum = halves.fold(addend(l, result), |sum, half| factor(0, half).fma(factor(1, half), sum));
    l.set_result_of(result.bits(), Float::new(sum, result).rounded(sum).bits);
}

fn dot4(l: &Lifter<'_>, formats: [Small; 2]) {
    let factor = |index: usize, at: u32| {
        formats[index].on(l.context.target).decode(l.unmodified(index) >> u64::from(at))
    };
    let bytes = [0, 8, 16, 24].into_iter();
    l.set_result(
        bytes.fold(addend(l, Format::F32), |sum, at| factor(0, at).fma(factor(1, at), sum)),
    );
}

/// `op_sel_hi` says which sources are narrow. The result is an f32, or a half at `offset`.
fn mix(l: &Lifter<'_>, is_fused: bool, narrow: Format, offset: Option<u32>) {
    let [a, b, c] = [0, 1, 2].map(|index| {
        let Some(operand) = unpacked(l, index) else { return l.zero(Format::F32) };
        if l.bit(Field::OpSelHi, index) {
            let half = l.as_float(l.fetch(index, &operand, Integer::U16, None), narrow);
            return l.as_float(half.as_input().wide(), Format::F32);
        }
        let operand = Operand { ty: OperandType::F32, ..operand };
        l.as_float(l.fetch(index, &operand, Integer::U32, None), Format::F32).as_input()
    });
    let sum = if is_fused {
        a.fma(b, c)
    } else {
        super::arithmetic::unfused(a.flushed() * b.flushed(), c)
    };
    match offset {
        Some(offset) => l.set_result_field(offset, 16, l.output(l.zero(narrow).rounded(sum.bits))),
        None => l.set_float(sum),
    }
}
