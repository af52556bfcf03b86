//! Recovers uniform 64-bit arithmetic from the halves in which the guest spells it out.

use super::addressing::{Halves, as_shift};
use super::simplify::rejoin;
use super::{Alu, Expr, IntCond, Op};

/// How long a chain of operations is followed back.
const DEPTH: usize = 12;

/// The 64-bit operation whose result has these uniform halves, if there is one.
pub(super) fn recover<'a>(low: Expr<'a>, high: Expr<'a>) -> Option<Expr<'a>> {
    (!low.is_varying() && !high.is_varying()).then(|| operation([low, high], DEPTH))?
}

fn operation<'a>([low, high]: Halves<'a>, depth: usize) -> Option<Expr<'a>> {
    let whole = |halves @ [low, high]: Halves<'a>| {
        let b = low.builder;
        let packed = || b.append(b.describe(Op::Alu(Alu::Pack), &[low.value, high.value]));
        let constant =
            low.constant().zip(high.constant()).map(|(low, high)| b.u64(high << 32 | low));
        let earlier = || operation(halves, depth.checked_sub(1)?);
        constant.or_else(|| rejoin(low, high)).or_else(earlier).unwrap_or_else(packed)
    };
    if let Some(factors @ [a, b]) = high.alu_args(Alu::MulHiU) {
        return (low.alu_args(Alu::Mul) == Some(factors)).then(|| a.pack(0) * b.pack(0));
    }
    if let Some((halves, shift)) = as_shift([low, high], 31) {
        return Some(whole(halves) << u64::from(shift));
    }
    let [a, b] = terms([low, high])?;
    Some(whole(a) + whole(b))
}

/// The halves of two values whose sum has these.
fn terms<'a>([low, high]: Halves<'a>) -> Option<[Halves<'a>; 2]> {
    let [carry, with_carry, without] = high.alu_args(Alu::Select)?;
    let [sum, term] = carry.alu_args(Alu::Compare(IntCond::LtU))?;
    let lows @ [x, y] = low.alu_args(Alu::Add)?;
    if sum != low || !lows.contains(&term) || !is_successor(with_carry, without) {
        return None;
    }
    let [p, q] = without.alu_args(Alu::Add).unwrap_or([without, without.like(0)]);
    // Either pairing gives the sum, but only one gives the values that the guest started from.
    let is_crossed = belong_together(x, q) || belong_together(y, p);
    Some(if is_crossed { [[x, q], [y, p]] } else { [[x, p], [y, q]] })
}

/// Whether `next` is `value + 1`.
fn is_successor<'a>(next: Expr<'a>, value: Expr<'a>) -> bool {
    let split = |sum: Expr<'a>| match sum.constant() {
        Some(bits) => (sum.like(0), bits),
        None => sum.with_constant(Alu::Add).unwrap_or((sum, 0)),
    };
    let ((x, more), (y, less)) = (split(next), split(value));
    x == y && (more as u32).wrapping_sub(less as u32) == 1
}

/// Whether two dwords look like the halves of one value.
fn belong_together<'a>(low: Expr<'a>, high: Expr<'a>) -> bool {
    let f = low.builder.function();
    let (of_low, of_high) = (&f[low.value], &f[high.value]);
    match (of_low.op, of_high.op) {
        (Op::Get(first), Op::Get(second)) => first.plus(1) == second,
        (Op::Argument(first), Op::Argument(second)) => first + 1 == second,
        (_, Op::Alu(Alu::Select)) => f[of_high.args[0]].args.first() == Some(&low.value),
        _ => {
            of_high.args.first().is_some_and(|&arg| arg == low.value || of_low.args.contains(&arg))
        }
    }
}
