//! Float instructions against the host's arithmetic in f64.

use std::f64::consts::TAU;

use fastrand::Rng;
use half::f16;
use wavesmith_isa::decode;
use wavesmith_semantics::Reg;
use wavesmith_semantics::ir::{Alu, Builder};
use wavesmith_semantics::lift::lift;

use crate::random::edge_case;
use crate::rig::{Program, USUAL_MODE, assemble, effort};

/// How many instructions one run of a wave holds.
const BATCH: usize = 32;

/// Applies an instruction, which is written without its operands, to each row of sources.
fn apply<const N: usize>(mnemonic: &str, rows: &[[u32; N]]) -> Vec<u32> {
    let operands =
        |at: usize| (0..N).map(|source| format!(", v{}", source * BATCH + at)).collect::<String>();
    let source: String =
        (0..BATCH).map(|at| format!("{mnemonic} v{at}{};", operands(at))).collect();
    let mut program = Program::new("gfx942", &source);
    let mut results = Vec::new();
    for rows in rows.chunks(BATCH * 64) {
        let mut state = program.start();
        for (at, source) in (0..BATCH).flat_map(|at| (0..N).map(move |source| (at, source))) {
            state.set(Reg::vgpr(source * BATCH + at), |lane| {
                rows[(at * 64 + lane) % rows.len()][source]
            });
        }
        let end = program.run(&state);
        results.extend((0..BATCH).flat_map(|at| end.get(Reg::vgpr(at))).take(rows.len()));
    }
    results
}

/// Of an angle in turns, which is reduced exactly.
fn sine(turns: f64) -> f64 {
    let reduced = turns - turns.round();
    (if reduced.abs() > 0.25 { 0.5f64.copysign(reduced) - reduced } else { reduced } * TAU).sin()
}

type Function = fn(f64) -> f64;

/// Each with the error that docs/instructions.md states for f32, in ulps.
const FUNCTIONS: [(&str, Function, f64); 7] = [
    ("rcp", f64::recip, 0.5),
    ("sqrt", f64::sqrt, 0.5),
    ("rsq", |x| x.sqrt().recip(), 1.0),
    ("exp", f64::exp2, 1.0),
    ("log", f64::log2, 1.0),
    ("sin", sine, 0.6),
    ("cos", |x| sine(0.25 - (x - x.round()).abs()), 0.6),
];

#[test]
fn elementary_functions_of_f32_keep_their_bounds() {
    let mut rng = Rng::with_seed(4);
    let mut number = || match rng.u32(..4) {
        0 => rng.u32(..),
        1 => (rng.f32() * 256.0 - 128.0).to_bits(),
        _ => rng.u32(0.25f32.to_bits()..4f32.to_bits()),
    };
    let inputs: Vec<_> = (0..effort(1 << 19))
        .map(|_| [number()])
        .filter(|&[bits]| f32::from_bits(bits).is_normal())
        .collect();
    for (name, function, bound) in FUNCTIONS {
        for (&[input], result) in inputs.iter().zip(apply(&format!("v_{name}_f32"), &inputs)) {
            let (exact, actual) = (function(f32::from_bits(input).into()), f32::from_bits(result));
            let nearest = exact as f32;
            let is_right = match nearest.is_normal() {
                true => {
                    let ulp = (exact.abs().log2().floor() - 23.0).exp2();
                    (f64::from(actual) - exact).abs() <= bound * ulp
                }
                false => {
                    actual == nearest
                        || actual.is_nan() && nearest.is_nan()
                        || actual == 0.0 && nearest.is_subnormal()
                }
            };
            assert!(is_right, "{name} of {input:#x} is {actual:e}, not {exact:e}");
        }
    }
}

fn widen(bits: u32) -> f64 {
    f16::from_bits(bits as u16).to_f64()
}

/// The nearest f16, with ties to even.
fn narrow(value: f64) -> f16 {
    let ulp = (value.abs().log2().floor().clamp(-14.0, 16.0) - 10.0).exp2();
    f16::from_f64((value / ulp).round_ties_even() * ulp)
}

#[test]
fn elementary_functions_of_every_f16_are_within_an_ulp() {
    let inputs: Vec<_> = (0..1 << 16).map(|bits| [bits]).collect();
    for (name, function, _) in FUNCTIONS {
        for (&[input], result) in inputs.iter().zip(apply(&format!("v_{name}_f16"), &inputs)) {
            let (expected, actual) =
                (narrow(function(widen(input))), f16::from_bits(result as u16));
            let is_close = actual == expected || actual.to_bits().abs_diff(expected.to_bits()) == 1;
            assert!(
                is_close || actual.is_nan() && expected.is_nan(),
                "{name} of {input:#x} is {actual}, not {expected}"
            );
        }
    }
}

#[test]
fn a_multiply_add_of_f16_rounds_once() {
    let mut rng = Rng::with_seed(5);
    // Short fractions make products that lie halfway between two results.
    let mut number = || rng.u32(..1 << 16) & !0 << rng.u32(..10);
    let inputs: Vec<_> = (0..effort(1 << 18)).map(|_| [number(), number(), number()]).collect();
    for (&[a, b, c], result) in inputs.iter().zip(apply("v_fma_f16", &inputs)) {
        let (expected, actual) =
            (narrow(widen(a).mul_add(widen(b), widen(c))), f16::from_bits(result as u16));
        assert!(
            actual.to_bits() == expected.to_bits() || actual.is_nan() && expected.is_nan(),
            "{a:#x} * {b:#x} + {c:#x}"
        );
    }
}

#[test]
fn scaling_by_any_power_of_two_rounds_once() {
    let mut rng = Rng::with_seed(6);
    let inputs: Vec<_> =
        (0..effort(1 << 17)).map(|_| [edge_case(&mut rng), rng.i32(-400..400) as u32]).collect();
    for (&[value, exponent], result) in inputs.iter().zip(apply("v_ldexp_f32", &inputs)) {
        let expected =
            (f64::from(f32::from_bits(value)) * f64::from(exponent as i32).exp2()) as f32;
        assert!(
            result == expected.to_bits() || expected.is_nan(),
            "{value:#x} scaled by {}",
            exponent as i32
        );
    }
}

/// `v[4:5] = v[0:1] / v[2:3]` as compilers have it, or the same on single registers. `pause` comes
/// before the last step.
fn division(is_double: bool, pause: &str) -> String {
    let refinement = match is_double {
        true => "v_fma_T E, -D, R, 1.0; v_fma_T R, R, E, R; v_mul_T Q, N, R",
        false => "v_mul_T Q, N, R; v_fma_T E, -D, Q, N; v_fma_T Q, E, R, Q",
    };
    let source = format!(
        "v_div_scale_T D, s[0:1], B, B, A; v_div_scale_T N, vcc, A, B, A; v_rcp_T R, D;
        v_fma_T E, -D, R, 1.0; v_fma_T R, E, R, R; {refinement}; v_fma_T E, -D, Q, N;
        v_div_fmas_T Q, E, R, Q; {pause} v_div_fixup_T Q, Q, B, A"
    );
    let source = source.replace('T', if is_double { "f64" } else { "f32" });
    "ABQDNRE".chars().zip((0..).step_by(2)).fold(source, |source, (name, at)| {
        source.replace(
            name,
            &if is_double { format!("v[{at}:{}]", at + 1) } else { format!("v{at}") },
        )
    })
}

/// A pause hides the iteration from its last step, so that it is really carried out.
#[test]
fn division_rounds_correctly_step_by_step() {
    let mut rng = Rng::with_seed(8);
    for is_double in [false, true] {
        let mut program = Program::new("gfx942", &division(is_double, "s_barrier;"));
        for _ in 0..effort(2000) {
            let mut start = program.start();
            for reg in (0..4).map(Reg::vgpr) {
                // Short fractions and small exponents make denormal quotients that are ties.
                start.set(reg, |_| {
                    [edge_case(&mut rng), rng.u32(..), rng.u32(..) >> 6 & !0 << rng.u32(..26), 0]
                        [rng.usize(..4)]
                });
            }
            let end = program.run(&start);
            let [a, b, quotients] = [0, 2, 4].map(|at| {
                let pairs = end.get(Reg::vgpr(at)).into_iter().zip(end.get(Reg::vgpr(at + 1)));
                pairs.map(move |(low, high)| match is_double {
                    true => f64::from_bits(u64::from(high) << 32 | u64::from(low)),
                    false => f32::from_bits(low).into(),
                })
            });
            for ((a, b), quotient) in a.zip(b).zip(quotients) {
                let expected = if is_double { a / b } else { f64::from((a / b) as f32) };
                assert!(
                    quotient.to_bits() == expected.to_bits()
                        || quotient.is_nan() && expected.is_nan(),
                    "{a:e} / {b:e} is not {quotient:e}"
                );
            }
        }
    }
}

#[test]
fn only_the_whole_iteration_becomes_one_division() {
    let is_one_division = |source: &str, is_double: bool| {
        let context = Program::new("gfx942", "").start().context();
        let (builder, code) = (Builder::new(64), assemble(&context, &source.replace(';', "\n")));
        let mut rest = &code[..];
        while let Ok(instruction) = decode(context.target, context.wave_size, rest) {
            assert!(lift(&builder, &context, &instruction, 0, &mut { USUAL_MODE }).is_ok());
            rest = &rest[instruction.size()..];
        }
        let [low, high] = [4, 5].map(|at| builder.get(Reg::vgpr(at)).within(builder.exec()));
        if is_double { low.pack(high) } else { low }.alu_args::<2>(Alu::FDiv).is_some()
    };
    for is_double in [false, true] {
        let source = division(is_double, "");
        assert!(is_one_division(&source, is_double));
        assert!(!is_one_division(&source.replacen("1.0", "2.0", 1), is_double));
        assert!(!is_one_division(&source.replace("v_rcp", "v_rsq"), is_double));
        assert!(!is_one_division(&source.replace("vcc", "s[2:3]"), is_double));
    }
}
