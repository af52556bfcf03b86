//! Recovers `base + (index << scale)` from the arithmetic that compilers spell out in each lane.
//!
//! The base then stays scalar, and the JIT's guard has one small index to look at.

use super::{Alu, Builder, Expr, Inst, IntCond, Op, Space};

/// Indices of elements up to 16 bytes.
const MAX_SCALE: u8 = 4;

/// The two halves of a 64-bit value.
type Halves<'a> = [Expr<'a>; 2];

impl Builder {
    /// Moves as much of an access's address as it can out of the lanes.
    pub(super) fn simplify_address(&self, inst: &mut Inst) {
        let (Op::Load(access) | Op::Store(access) | Op::Atomic(access, _)) = &mut inst.op else {
            return;
        };
        if matches!(access.space, Space::Lds | Space::Scratch) {
            return;
        }
        let [mask, mut base, low, high] = [0, 1, 2, 3].map(|index| self.expr(inst.args[index]));
        let mut index = [low, high];
        loop {
            index = index.map(|half| half.within(mask));
            if let Some((rest, uniform)) = as_sum(index, mask) {
                (index, base) = (rest, base + (uniform << u64::from(access.scale)));
            } else if let Some((rest, shift)) = as_shift(index, MAX_SCALE - access.scale) {
                (index, access.scale) = (rest, access.scale + shift);
            } else {
                break;
            }
        }
        inst.args[1..4].copy_from_slice(&[base.value, index[0].value, index[1].value]);
    }
}

/// A varying and a uniform value that add up to this one, in the lanes of `mask`.
fn as_sum<'a>([low, high]: Halves<'a>, mask: Expr<'a>) -> Option<(Halves<'a>, Expr<'a>)> {
    let split =
        |sum: Expr<'a>| sum.alu_args(Alu::Add).filter(|[x, y]| x.is_varying() && !y.is_varying());
    let terms @ [rest_low, uniform_low] = split(low)?;
    let [carry, with_carry, without] = high.alu_args(Alu::Select)?;
    let carry = match carry.alu_args(Alu::And) {
        Some([a, b]) if a == mask || b == mask => {
            if a == mask {
                b
            } else {
                a
            }
        }
        _ => carry,
    };
    let [sum, term] = carry.alu_args(Alu::Compare(IntCond::LtU))?;
    if sum != low || !terms.contains(&term) || with_carry != without + 1 {
        return None;
    }
    let [rest_high, uniform_high] = match split(without) {
        Some(terms) => terms,
        None if without.is_varying() => [without, without.like(0)],
        None => [without.like(0), without],
    };
    Some(([rest_low, rest_high], uniform_low.pack(uniform_high)))
}

/// A varying value that gives this one when shifted left, by no more than `most`.
fn as_shift([low, high]: Halves<'_>, most: u8) -> Option<(Halves<'_>, u8)> {
    let [rest_low, amount] = low.alu_args(Alu::Shl).filter(|_| low.is_varying())?;
    let shift = amount.constant().filter(|&shift| shift <= most.into())?;
    let carried = rest_low >> (32 - shift);
    let rest_high = match high.alu_args(Alu::Or) {
        _ if high == carried => high.like(0),
        Some([a, b]) if a == carried || b == carried => {
            let [rest_high, same] = if a == carried { b } else { a }.alu_args(Alu::Shl)?;
            (same == amount).then_some(rest_high)?
        }
        _ => return None,
    };
    Some(([rest_low, rest_high], shift as u8))
}
