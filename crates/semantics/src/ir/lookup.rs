//! Turns a chain of selections that give a constant for each of 0, 1, 2 ... into a table look-up.
//!
//! Compilers make such chains of a `switch`, and of conversions from small floats in software.

use super::{Alu, Expr, IntCond, Op, Type};

/// A look-up costs about as much as two selections.
const LEAST_CASES: usize = 3;

/// A table has an entry for each lane, and every wave has this many.
const MOST_CASES: u64 = 32;

/// `key == number ? constant : rest`.
struct Case<'a> {
    key: Expr<'a>,
    number: u64,
    constant: u32,
    rest: Expr<'a>,
}

impl<'a> Case<'a> {
    fn of([condition, then, otherwise]: [Expr<'a>; 3]) -> Option<Case<'a>> {
        let compared = |cond: IntCond| condition.alu_args(Alu::Compare(cond));
        let ([key, number], hit, rest) = match compared(IntCond::Eq) {
            Some(sides) => (sides, then, otherwise),
            None => (compared(IntCond::Ne)?, otherwise, then),
        };
        let (number, constant) = (number.constant()?, hit.constant()? as u32);
        let fits =
            key.is_varying() && [key.ty(), hit.ty()] == [Type::I32; 2] && number < MOST_CASES;
        fits.then_some(Case { key, number, constant, rest })
    }

    /// The constants for all keys up to this one, and the value for the others.
    fn with_lesser(&self) -> Option<(Vec<u32>, Expr<'a>)> {
        let (mut constants, rest) = match self.number {
            0 => (Vec::new(), self.rest),
            _ => self.looked_up().or_else(|| {
                let lesser = Case::of(self.rest.alu_args(Alu::Select)?)?;
                (lesser.key == self.key && lesser.number + 1 == self.number)
                    .then(|| lesser.with_lesser())?
            })?,
        };
        constants.push(self.constant);
        Some((constants, rest))
    }

    /// The same for the lesser keys, if they have been made a look-up already.
    fn looked_up(&self) -> Option<(Vec<u32>, Expr<'a>)> {
        let [is_listed, found, rest] = self.rest.alu_args(Alu::Select)?;
        let [key, count] = is_listed.alu_args(Alu::Compare(IntCond::LtU))?;
        let [table, index] = found.args(Op::Permute)?;
        let fits = [key, index] == [self.key; 2] && count.constant() == Some(self.number);
        Some((table.lane_constants().filter(|_| fits)?[..self.number as usize].to_vec(), rest))
    }
}

/// The selection with these arguments as a look-up, if it ends such a chain.
pub(super) fn of_selection(args: [Expr<'_>; 3]) -> Option<Expr<'_>> {
    let last = Case::of(args)?;
    let (constants, rest) = last.with_lesser().filter(|(all, _)| all.len() >= LEAST_CASES)?;
    let table = last.key.builder.table(Type::I32, |key| constants[key % constants.len()]);
    Some(last.key.lt_u(constants.len() as u64).select(table.permute(last.key), rest))
}
