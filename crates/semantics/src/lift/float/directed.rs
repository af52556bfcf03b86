//! Arithmetic that rounds up, down or toward zero. Kernels rarely ask for it, so it is a helper.

use rustc_apfloat::Round;
use rustc_apfloat::ieee::{BFloat, Double, Half, Single};

use super::{Float, Format};
use crate::ir::{Helper, HelperBody, MAX_HELPER_ARGS, Rounding, Type};

#[derive(Clone, Copy)]
pub enum Operation {
    Add,
    Sub,
    Mul,
    Fma,
}

static DIRECTED: Helper =
    Helper { name: "directed", result: Type::I64, body: HelperBody::Lane(run) };

/// The first operand gives the format and the direction.
pub fn compute(operation: Operation, operands: [Float<'_>; 3]) -> Float<'_> {
    let Float { bits, format, rules } = operands[0];
    let settings = [operation as u8, format as u8, rules.rounding as u8, rules.saturates.into()];
    let [a, b, c] = operands.map(|operand| operand.bits.zero_extend());
    let builder = bits.builder;
    let result = builder.call(
        &DIRECTED,
        builder.bool(true),
        &[a, b, c, builder.u32(u32::from_le_bytes(settings))],
    );
    operands[0].with_bits(if format == Format::F64 { result } else { result.low() })
}

fn run(arguments: &[u32; MAX_HELPER_ARGS]) -> u64 {
    let operands =
        [0, 2, 4].map(|at| u64::from(arguments[at + 1]) << 32 | u64::from(arguments[at]));
    let [operation, format, rounding, saturates] = arguments[6].to_le_bytes();
    let operation =
        [Operation::Add, Operation::Sub, Operation::Mul, Operation::Fma][usize::from(operation)];
    let round = match rounding {
        _ if rounding == Rounding::Down as u8 => Round::TowardNegative,
        _ if rounding == Rounding::Up as u8 => Round::TowardPositive,
        _ => Round::TowardZero,
    };
    let run = match [Format::F16, Format::Bf16, Format::F32, Format::F64][usize::from(format)] {
        Format::F16 => run_in::<Half>,
        Format::Bf16 => run_in::<BFloat>,
        Format::F32 => run_in::<Single>,
        Format::F64 => run_in::<Double>,
    };
    run(operation, operands, round, saturates != 0)
}

fn run_in<F: rustc_apfloat::Float>(
    operation: Operation,
    operands: [u64; 3],
    round: Round,
    saturates: bool,
) -> u64 {
    let operands @ [a, b, c] = operands.map(|bits| F::from_bits(bits.into()));
    let result = match operation {
        Operation::Add => a.add_r(b, round),
        Operation::Sub => a.sub_r(b, round),
        Operation::Mul => a.mul_r(b, round),
        Operation::Fma => a.mul_add_r(b, c, round),
    }
    .value;
    let result = if result.is_nan() {
        // The same NaN as when rounding to nearest.
        let first = operands.into_iter().find(|operand| operand.is_nan());
        F::from_bits(first.unwrap_or(-F::NAN).to_bits() | F::NAN.to_bits())
    } else if saturates
        && result.is_infinite()
        && operands.iter().all(|operand| operand.is_finite())
    {
        F::largest().copy_sign(result)
    } else {
        result
    };
    result.to_bits() as u64
}
