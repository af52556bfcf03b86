//! Spells out varying operations that hosts lack, in terms of those on dwords.
//!
//! Registers hold 64-bit integers as two dwords, and so do these expansions: nothing has to be
//! shuffled, and a half that nobody reads costs nothing. Only doubles stay whole.

use super::{Alu, Builder, Expr, Inst, IntCond, Op, Type};

impl Builder {
    /// The expansion of `inst`, if it needs one.
    pub(super) fn expand(&self, inst: &Inst) -> Option<Expr<'_>> {
        let Op::Alu(alu) = inst.op else { return None };
        if !inst.varying {
            return None;
        }
        let arg = |index: usize| self.expr(inst.args[index]);
        let a = arg(0);
        match (alu, a.ty()) {
            (Alu::CountOnes, Type::I32) => Some(count_ones(a)),
            (Alu::LeadingZeros, Type::I32) => Some(leading_zeros(a)),
            (Alu::TrailingZeros, Type::I32) => Some(a.like(32) - (!a & (a - 1)).leading_zeros()),
            (Alu::CountOnes, _) => Some(a.low().count_ones() + a.high().count_ones()),
            (Alu::LeadingZeros, _) => Some(zeros(a.high(), a.low(), Expr::leading_zeros)),
            (Alu::TrailingZeros, _) => Some(zeros(a.low(), a.high(), Expr::trailing_zeros)),
            (Alu::Select, _) if inst.ty == Type::I64 && is_split(arg(1)) && is_split(arg(2)) => {
                let (then, otherwise) = (arg(1), arg(2));
                let low = a.select(then.low(), otherwise.low());
                Some(low.pack(a.select(then.high(), otherwise.high())))
            }
            (_, Type::I64) if inst.args.len() == 2 => wide(alu, a, arg(1)),
            _ => None,
        }
    }
}

/// Whether the halves of a 64-bit value come for free.
fn is_split(value: Expr<'_>) -> bool {
    !value.is_varying() || value.alu_args::<2>(Alu::Pack).is_some()
}

fn count_ones(a: Expr<'_>) -> Expr<'_> {
    let pairs = a - ((a >> 1) & 0x5555_5555);
    let nibbles = (pairs & 0x3333_3333) + ((pairs >> 2) & 0x3333_3333);
    (((nibbles + (nibbles >> 4)) & 0x0f0f_0f0f) * 0x0101_0101) >> 24
}

/// Reads the exponent of the value as a float.
fn leading_zeros(a: Expr<'_>) -> Expr<'_> {
    // Clearing the bit below the highest keeps rounding from carrying into the exponent. The
    // float's sign is set only if bit 31 was, and then makes the difference negative.
    let exponent = (a & !(a >> 1)).int_to_float(Type::I32) >> 23;
    (a.like(158) - exponent).max_s(0).min_s(32)
}

fn zeros<'a>(first: Expr<'a>, second: Expr<'a>, count: fn(Expr<'a>) -> Expr<'a>) -> Expr<'a> {
    first.equals(0).select(count(second) + 32, count(first))
}

fn wide<'a>(alu: Alu, a: Expr<'a>, b: Expr<'a>) -> Option<Expr<'a>> {
    Some(match alu {
        Alu::Add => {
            let (low, high) = (a.low() + b.low(), a.high() + b.high());
            low.pack(low.lt_u(a.low()).select(high + 1, high))
        }
        Alu::Sub => {
            let high = a.high() - b.high();
            (a.low() - b.low()).pack(a.low().lt_u(b.low()).select(high - 1, high))
        }
        Alu::Mul => {
            let cross = a.low() * b.high() + a.high() * b.low();
            (a.low() * b.low()).pack(a.low().mul_hi_u(b.low()) + cross)
        }
        Alu::And | Alu::Or | Alu::Xor if is_split(a) && is_split(b) => {
            a.low().binary(alu, b.low()).pack(a.high().binary(alu, b.high()))
        }
        Alu::Shl | Alu::Shr | Alu::Sar => shift(alu, a.low(), a.high(), b),
        Alu::MinU => a.lt_u(b).select(a, b),
        Alu::MaxU => a.lt_u(b).select(b, a),
        Alu::MinS => a.lt_s(b).select(a, b),
        Alu::MaxS => a.lt_s(b).select(b, a),
        Alu::Compare(cond) => {
            let (high_decides, low_decides) = match cond {
                IntCond::Eq => return Some(a.low().equals(b.low()) & a.high().equals(b.high())),
                IntCond::Ne => return Some(a.low().differs(b.low()) | a.high().differs(b.high())),
                IntCond::LtU => (IntCond::LtU, IntCond::LtU),
                IntCond::LeU => (IntCond::LtU, IntCond::LeU),
                IntCond::LtS => (IntCond::LtS, IntCond::LtU),
                IntCond::LeS => (IntCond::LtS, IntCond::LeU),
            };
            let low = a.low().binary(Alu::Compare(low_decides), b.low());
            a.high().binary(Alu::Compare(high_decides), b.high()) | a.high().equals(b.high()) & low
        }
        _ => return None,
    })
}

fn shift<'a>(alu: Alu, low: Expr<'a>, high: Expr<'a>, amount: Expr<'a>) -> Expr<'a> {
    let is_far = (amount & 32).differs(0);
    // What one half hands to the other. It takes two steps unless the amount is known, because
    // a shift by 32 is one by 0.
    let carried = |half: Expr<'a>, back: fn(Expr<'a>, Expr<'a>) -> Expr<'a>| match amount.constant()
    {
        Some(bits) if !bits.is_multiple_of(32) => back(half, amount.like(32 - bits % 32)),
        Some(_) => half.like(0),
        None => back(back(half, amount.like(1)), !amount),
    };
    if alu == Alu::Shl {
        let near_high = high << amount | carried(low, |half, by| half >> by);
        let near_low = low << amount;
        return is_far.select(low.like(0), near_low).pack(is_far.select(near_low, near_high));
    }
    let near_low = low >> amount | carried(high, |half, by| half << by);
    let (near_high, far_high) = if alu == Alu::Sar {
        (high.sar(amount), high.sar(31))
    } else {
        (high >> amount, high.like(0))
    };
    is_far.select(near_high, near_low).pack(is_far.select(far_high, near_high))
}
