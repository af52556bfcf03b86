//! What each atomic does to memory.

use half::{bf16, f16};
use wavesmith_isa::{Generation, Role};

use super::Location;
use crate::ir::{Alu, Atomic, Expr, FloatCond, Space};
use crate::lift::Lifter;
use crate::lift::float::Format;
use crate::lift::name::Kind;

/// An atomic operation on one type.
#[derive(Clone, Copy)]
pub struct Update {
    atomic: Atomic,
    is_wide: bool,
    second: Second,
}

/// What the second operand is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Second {
    Unused,
    Data,
    /// Which denormals to flush, in this format: see [`FLUSH_INPUTS`].
    Flushing(Format),
}

const FLUSH_INPUTS: u64 = 1;
const FLUSH_OUTPUT: u64 = 2;

macro_rules! function {
    ($function:expr) => {
        $crate::ir::Atomic::Apply($crate::ir::ByAddress(
            const { &($function as $crate::ir::AtomicFn) },
        ))
    };
}
pub(super) use function;

/// Counts arrivals off a barrier in LDS. The count that runs below zero takes one from the phase
/// above it, and starts again from the value in the upper dword (CDNA 5 ISA, 11.2.2).
pub const ARRIVE: Atomic = function!(|old, arrivals, _| {
    const PENDING: u64 = (1 << 29) - 1;
    let state = u64::from((old as u32).wrapping_sub(arrivals as u32));
    let state = if state >> 28 & 1 == 0 { state } else { state & !PENDING | old >> 32 & 0xffff };
    old >> 32 << 32 | state
});

impl Update {
    /// Parses both the spelling of LDS (`min_i64`) and that of memory (`smin_x2`).
    pub fn parse(name: &str) -> Option<Update> {
        let name = name.replace("_rtn", "").replace("_num", "");
        let (stem, ty) = match name.rsplit_once('_') {
            Some((stem, ty)) if ty == "x2" || Kind::parse(ty).is_some() => (stem, ty),
            _ => (name.as_str(), ""),
        };
        let is_wide = ty == "x2" || ty.ends_with("64");
        let is_float = ty.starts_with('f') || ty == "bf16" || stem.starts_with('f');
        let (atomic, second) = match is_float {
            true => on_floats(
                stem.trim_start_matches('f'),
                Format::parse(ty).unwrap_or(if is_wide { Format::F64 } else { Format::F32 }),
            )?,
            false => {
                let has_second =
                    matches!(stem, "cmpswap" | "cmpstore" | "cmpst" | "mskor" | "wrap");
                (
                    on_integers(stem, ty, is_wide)?,
                    if has_second { Second::Data } else { Second::Unused },
                )
            }
        };
        Some(Update { atomic, is_wide, second })
    }

    pub fn bytes(self) -> u8 {
        if self.is_wide { 8 } else { 4 }
    }

    /// Takes the data from these operands, each at a place that counts values of the type, and
    /// gives the old contents.
    pub fn perform<'a>(
        self,
        l: &Lifter<'a>,
        location: &Location<'a>,
        data: [(Role, usize); 2],
    ) -> Expr<'a> {
        let read = |(role, place)| {
            if self.is_wide { l.read_pair(role, place * 2) } else { l.read(role, place) }
        };
        self.apply(l, location, read(data[0]), || read(data[1]))
    }

    /// The same with values, of which few operations need the second.
    pub fn apply<'a>(
        self,
        l: &Lifter<'a>,
        location: &Location<'a>,
        first: Expr<'a>,
        second: impl FnOnce() -> Expr<'a>,
    ) -> Expr<'a> {
        match self.second {
            Second::Unused => location.update(l, self.atomic, &[first]),
            Second::Data => location.update(l, self.atomic, &[first, second()]),
            Second::Flushing(format) => {
                location.update(l, self.atomic, &[first, first.like(flushing(l, location, format))])
            }
        }
    }
}

/// LDS follows MODE. Memory keeps denormals, except in the f32 adder before gfx11.
fn flushing(l: &Lifter<'_>, location: &Location<'_>, format: Format) -> u64 {
    let rules = l.rules(format);
    match (location.address.space, format) {
        (_, Format::F64) => 0,
        (Space::Lds, _) => {
            u64::from(rules.flushes_inputs) * FLUSH_INPUTS
                + u64::from(rules.flushes_outputs) * FLUSH_OUTPUT
        }
        (_, Format::F32) if l.generation() == Generation::Gfx9 => FLUSH_INPUTS | FLUSH_OUTPUT,
        _ => 0,
    }
}

fn on_integers(stem: &str, ty: &str, is_wide: bool) -> Option<Atomic> {
    let stem = match (stem, ty.starts_with('i')) {
        ("min", true) => "smin",
        ("max", true) => "smax",
        _ => stem,
    };
    Some(match (stem, is_wide) {
        ("add", _) => Atomic::Add,
        ("sub", _) => function!(|old, a, _| old.wrapping_sub(a)),
        ("rsub", _) => function!(|old, a, _| a.wrapping_sub(old)),
        ("csub" | "sub_clamp", _) => function!(|old, a, _| old.saturating_sub(a)),
        ("cond_sub", _) => function!(|old, a, _| old.checked_sub(a).unwrap_or(old)),
        ("wrap", _) => function!(|old, a, b| old.checked_sub(a).unwrap_or(old.wrapping_add(b))),
        ("inc", _) => function!(|old, a, _| if old >= a { 0 } else { old + 1 }),
        ("dec", _) => function!(|old, a, _| if old == 0 || old > a { a } else { old - 1 }),
        ("and", _) => function!(|old, a, _| old & a),
        ("or", _) => function!(|old, a, _| old | a),
        ("xor", _) => function!(|old, a, _| old ^ a),
        ("mskor", _) => function!(|old, a, b| old & !a | b),
        ("umin" | "min", _) => function!(|old, a, _| old.min(a)),
        ("umax" | "max", _) => function!(|old, a, _| old.max(a)),
        ("smin", false) => function!(|old, a, _| (old as i32).min(a as i32) as u64),
        ("smax", false) => function!(|old, a, _| (old as i32).max(a as i32) as u64),
        ("smin", true) => function!(|old, a, _| (old as i64).min(a as i64) as u64),
        ("smax", true) => function!(|old, a, _| (old as i64).max(a as i64) as u64),
        ("swap" | "wrxchg", _) => function!(|_, a, _| a),
        ("cmpswap" | "cmpstore", _) => {
            function!(|old, new, expected| if old == expected { new } else { old })
        }
        ("cmpst", _) => function!(|old, expected, new| if old == expected { new } else { old }),
        ("condxchg32", _) => function!(|old, a, _| {
            let chosen = (a >> 31 & 0x1_0000_0001) * 0xffff_ffff;
            old & !chosen | a & chosen & 0x7fff_ffff_7fff_ffff
        }),
        _ => return None,
    })
}

fn on_floats(stem: &str, format: Format) -> Option<(Atomic, Second)> {
    use Format::{Bf16, F16, F32, F64};
    let atomic = match (stem, format) {
        ("add", F32) => function!(|old, a, flush| add(F32, old, a, flush)),
        ("add", F64) => function!(|old, a, flush| add(F64, old, a, flush)),
        ("pk_add", F16) => function!(|old, a, flush| add_halves(F16, old, a, flush)),
        ("pk_add", Bf16) => function!(|old, a, flush| add_halves(Bf16, old, a, flush)),
        ("min", F32) => function!(|old, a, _| extreme(F32, FloatCond::LT, old, a)),
        ("max", F32) => function!(|old, a, _| extreme(F32, FloatCond::GT, old, a)),
        ("min", F64) => function!(|old, a, _| extreme(F64, FloatCond::LT, old, a)),
        ("max", F64) => function!(|old, a, _| extreme(F64, FloatCond::GT, old, a)),
        ("cmpswap" | "cmpstore", F32) => {
            function!(|old, new, expected| swap_if(F32, old, expected, new))
        }
        ("cmpswap" | "cmpstore", F64) => {
            function!(|old, new, expected| swap_if(F64, old, expected, new))
        }
        ("cmpst", F32) => function!(|old, expected, new| swap_if(F32, old, expected, new)),
        ("cmpst", F64) => function!(|old, expected, new| swap_if(F64, old, expected, new)),
        _ => return None,
    };
    Some((atomic, if stem.starts_with("cmp") { Second::Data } else { Second::Flushing(format) }))
}

fn holds(format: Format, condition: FloatCond, a: u64, b: u64) -> bool {
    Alu::FCompare(condition).evaluate(format.ty(), [a, b, 0]) != 0
}

fn swap_if(format: Format, old: u64, expected: u64, new: u64) -> u64 {
    if holds(format, FloatCond::EQ, old, expected) { new } else { old }
}

/// Prefers a number to a NaN, and takes -0 to be less than +0.
fn extreme(format: Format, wins: FloatCond, old: u64, new: u64) -> u64 {
    let is_nan = |bits| holds(format, FloatCond::UNORDERED, bits, bits);
    match (is_nan(old), is_nan(new)) {
        (true, true) => new | format.quiet(),
        (true, false) => new,
        _ if holds(format, FloatCond::EQ, old, new) => {
            if wins == FloatCond::LT {
                old | new
            } else {
                old & new
            }
        }
        _ if holds(format, wins, new, old) => new,
        _ => old,
    }
}

fn add(format: Format, a: u64, b: u64, flushing: u64) -> u64 {
    let flush = |bits: u64, when: u64| {
        if flushing & when != 0 && bits & format.infinity() == 0 {
            bits & format.sign()
        } else {
            bits
        }
    };
    let widen = |bits: u64| match format {
        Format::F16 => f16::from_bits(bits as u16).to_f32().to_bits().into(),
        Format::Bf16 => bits << 16,
        Format::F32 | Format::F64 => bits,
    };
    let sum =
        Alu::FAdd.evaluate(format.ty(), [a, b, 0].map(|bits| widen(flush(bits, FLUSH_INPUTS))));
    let narrow = match format {
        Format::F16 => f16::from_f32(f32::from_bits(sum as u32)).to_bits().into(),
        Format::Bf16 => bf16::from_f32(f32::from_bits(sum as u32)).to_bits().into(),
        Format::F32 | Format::F64 => sum,
    };
    flush(narrow, FLUSH_OUTPUT)
}

fn add_halves(format: Format, a: u64, b: u64, flushing: u64) -> u64 {
    add(format, a & 0xffff, b & 0xffff, flushing) | add(format, a >> 16, b >> 16, flushing) << 16
}
