//! Division, square roots and the device library's functions, against the host's.

use std::fs;

use fastrand::Rng;

use crate::toolchain::{Build, GROUP, TARGETS, effort, engines};

/// Where Debian's `rocm-device-libs` puts the library.
const BITCODE: &str = "/usr/lib/x86_64-linux-gnu/amdgcn/bitcode";

/// Each work-item reads two values and writes one result for each expression.
fn source(ty: &str, declarations: &str, expressions: &[String]) -> String {
    let stores: String = expressions
        .iter()
        .zip(0..)
        .map(|(it, at)| {
            format!("*(__global {ty} *)(out + id * {} + {at}) = {it};\n", expressions.len())
        })
        .collect();
    format!(
        "{declarations}
        __kernel void maths(__global const unsigned long *in, __global unsigned long *out) {{
            unsigned id = __builtin_amdgcn_workgroup_id_x() * {GROUP} + __builtin_amdgcn_workitem_id_x();
            {ty} a = *(__global {ty} *)(in + 2 * id), b = *(__global {ty} *)(in + 2 * id + 1);
            {stores}
        }}"
    )
}

/// A float type: its name in C, the suffix of its functions, and the widths of its fields.
#[derive(Clone, Copy)]
struct Type(&'static str, &'static str, u32, u32);

const FLOAT: Type = Type("float", "f32", 8, 23);
const DOUBLE: Type = Type("double", "f64", 11, 52);

impl Type {
    fn value(self, bits: u64) -> f64 {
        if self.2 == FLOAT.2 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
    }

    fn bits(self, value: f64) -> u64 {
        if self.2 == FLOAT.2 { (value as f32).to_bits().into() } else { value.to_bits() }
    }

    /// Any value, with a taste for extreme exponents and for short fractions, which make ties.
    fn random(self, rng: &mut Rng) -> u64 {
        let Type(_, _, exponent_bits, fraction_bits) = self;
        let (max, near) = ((1 << exponent_bits) - 1, rng.u64(..60) >> rng.u32(..7));
        let exponent =
            [rng.u64(..=max), near, max - near, max / 2 + near, max / 2 - near][rng.usize(..5)];
        let [high_zeros, low_zeros] =
            [64, fraction_bits + 1].map(|most| rng.u32(..2) * rng.u32(..most));
        let fraction = rng.u64(..) >> high_zeros << low_zeros;
        let bits = (rng.u64(..2) << exponent_bits | exponent) << fraction_bits
            | fraction & ((1 << fraction_bits) - 1);
        // C does not say what functions make of a signalling NaN.
        if self.value(bits).is_nan() { self.bits(f64::NAN) } else { bits }
    }

    /// How many values lie between a result and the true one.
    fn error(self, actual: u64, expected: f64) -> u64 {
        match (self.value(actual).is_nan(), expected.is_nan()) {
            (true, true) => 0,
            (false, false) => actual.abs_diff(self.bits(expected)),
            _ => u64::MAX,
        }
    }
}

/// An expression in `a` and `b`, what it should give, and within how many ulps.
type Case = (String, fn(f64, f64) -> f64, u64);

fn check(ty: Type, declarations: &str, cases: &[Case], flags: &[&str], items: usize) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("maths.cl");
    let expressions: Vec<_> = cases.iter().map(|case| case.0.clone()).collect();
    fs::write(&path, source(ty.0, declarations, &expressions)).unwrap();
    let mut rng = Rng::with_seed(3);
    for target in &TARGETS[..6] {
        let input: Vec<_> = (0..items * 2).map(|_| ty.random(&mut rng)).collect();
        let build = Build::new(&path, target, flags).unwrap();
        for engine in engines() {
            let results = build.run(engine, "maths", items, &input, items * cases.len()).unwrap();
            for (operands, results) in input.chunks(2).zip(results.chunks(cases.len())) {
                let [a, b] = [0, 1].map(|at| ty.value(operands[at]));
                for ((expression, function, limit), &actual) in cases.iter().zip(results) {
                    let (expected, value) = (function(a, b), ty.value(actual));
                    assert!(
                        ty.error(actual, expected) <= *limit,
                        "{build}, {engine}: {expression} of {a:e}, {b:e} is {value:e}, not {expected:e}"
                    );
                }
            }
        }
    }
}

/// Rounding an f64 quotient or root to f32 gives what rounding the exact one would.
#[test]
fn division_and_square_root_round_correctly() {
    let cases: [Case; 2] = [
        ("a / b".into(), |a, b| a / b, 0),
        ("__builtin_elementwise_sqrt(a)".into(), |a, _| a.sqrt(), 0),
    ];
    for ty in [FLOAT, DOUBLE] {
        check(ty, "", &cases, &["-O3"], effort(1 << 16) as usize);
    }
}

/// The limits are OpenCL's, plus one for the host's own error.
#[test]
fn the_device_library_is_as_accurate_as_it_promises() {
    type Function = (&'static str, fn(f64, f64) -> f64, u64);
    let functions: [Function; 11] = [
        ("sin(a)", |a, _| a.sin(), 5),
        ("cos(a)", |a, _| a.cos(), 5),
        ("tan(a)", |a, _| a.tan(), 6),
        ("exp(a)", |a, _| a.exp(), 4),
        ("log(a)", |a, _| a.ln(), 4),
        ("tanh(a)", |a, _| a.tanh(), 6),
        ("cbrt(a)", |a, _| a.cbrt(), 3),
        ("rsqrt(a)", |a, _| 1.0 / a.sqrt(), 3),
        ("atan2(a, b)", f64::atan2, 7),
        ("hypot(a, b)", f64::hypot, 5),
        ("fmod(a, b)", |a, b| a % b, 0),
    ];
    let libraries = [
        "ocml",
        "oclc_daz_opt_off",
        "oclc_unsafe_math_off",
        "oclc_finite_only_off",
        "oclc_correctly_rounded_sqrt_on",
        "oclc_isa_version_1030",
    ];
    let paths = libraries.map(|name| format!("{BITCODE}/{name}.bc"));
    let links =
        paths.iter().flat_map(|path| ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", path]);
    let flags: Vec<_> = ["-O3"].into_iter().chain(links).collect();
    for ty @ Type(name, suffix, ..) in [FLOAT, DOUBLE] {
        let cases = functions.map(|(call, function, limit)| {
            (format!("__ocml_{}", call.replace('(', &format!("_{suffix}("))), function, limit)
        });
        let declare = |(call, ..): &Case| {
            format!(
                "{name} {};\n",
                call.replace("(a", &format!("({name}")).replace(" b)", &format!(" {name})"))
            )
        };
        check(
            ty,
            &cases.iter().map(declare).collect::<String>(),
            &cases,
            &flags,
            effort(1 << 11) as usize,
        );
    }
}
