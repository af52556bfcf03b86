//! Folds scalar logic on values that are one of two constants.
//!
//! A mask whose lanes all follow one uniform condition has that form as an integer.

use super::{Alu, Expr, IntCond, Type};

/// The condition, and the bits if it fails and if it holds.
fn choice(value: Expr<'_>) -> Option<(Expr<'_>, [u64; 2])> {
    if let Some(bits) = value.constant() {
        return Some((value.builder.bool(true), [bits; 2]));
    }
    let [condition, then, otherwise] = value.alu_args(Alu::Select)?;
    Some((condition, [otherwise.constant()?, then.constant()?]))
}

/// A comparison of a selection between two choices with a constant, as logic on their conditions.
/// Compilers compare 64-bit values that way when they divide.
pub(super) fn compare_nested<'a>(cond: IntCond, a: Expr<'a>, constant: u64) -> Option<Expr<'a>> {
    let [condition, then, otherwise] = a.alu_args(Alu::Select)?;
    choice(then).and(choice(otherwise))?;
    let [then, otherwise] = [then, otherwise].map(|arm| arm.binary(Alu::Compare(cond), constant));
    Some(condition.select(then, otherwise))
}

/// The operation as one choice, if both arguments are choices and it has at most two outcomes.
pub(super) fn combine<'a>(alu: Alu, a: Expr<'a>, b: Expr<'a>) -> Option<Expr<'a>> {
    if !matches!(alu, Alu::And | Alu::Or | Alu::Xor | Alu::Compare(_)) {
        return None;
    }
    let ((x, of_a), (y, of_b)) = (choice(a)?, choice(b)?);
    let outcome = |case: usize| {
        let second = if x == y { case & 1 } else { case >> 1 };
        alu.evaluate(a.ty(), [of_a[case & 1], of_b[second], 0])
    };
    let outcomes = [0, 1, 2, 3].map(outcome);
    let constant = |bits: u64| a.builder.constant(alu.result_type(a.ty()), bits);
    let Some(&other) = outcomes.iter().find(|&&bits| bits != outcomes[0]) else {
        return Some(constant(outcomes[0]));
    };
    if outcomes.iter().any(|&bits| bits != outcomes[0] && bits != other) {
        return None;
    }
    let gives_other = match [1, 2, 3].map(|case| outcomes[case] == other) {
        [false, false, _] => x & y,
        [true, false, false] => x & !y,
        [false, true, false] => y & !x,
        [true, false, true] => x,
        [false, true, true] => y,
        [true, true, false] => x ^ y,
        [true, true, true] => x | y,
    };
    Some(match constant(other).ty() {
        Type::Bool => gives_other ^ outcomes[0],
        _ => gives_other.select(constant(other), outcomes[0]),
    })
}
