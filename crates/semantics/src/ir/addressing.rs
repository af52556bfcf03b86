//! Recovers `base + (index << scale)` from the arithmetic that compilers spell out in each lane.
//!
//! The base then stays scalar, and the JIT's guard has one small index to look at.

use super::{Affine, Alu, Builder, Expr, Inst, IntCond, Op, Space, Type};

/// Indices of elements up to 16 bytes.
const MAX_SCALE: u8 = 4;

/// The two halves of a 64-bit value.
pub(super) type Halves<'a> = [Expr<'a>; 2];

impl Builder {
    /// Moves as much of an access's address as it can out of the lanes. Returns what stands for an
    /// access that has no lanes.
    pub(super) fn simplify_access(&self, inst: &mut Inst) -> Option<Expr<'_>> {
        let (Op::Load(access) | Op::Store(access) | Op::Atomic(access, _)) = &mut inst.op else {
            return None;
        };
        let [mask, mut base, low, high] = [0, 1, 2, 3].map(|index| self.expr(inst.args[index]));
        if mask.constant() == Some(0) {
            return Some(self.constant(inst.ty, 0));
        }
        let mut index = [low, high];
        while matches!(access.space, Space::Global | Space::Flat) {
            index = index.map(|half| half.within(mask));
            if let Some((rest, uniform)) = as_sum(index, mask) {
                (index, base) = (rest, base + (uniform << u64::from(access.scale)));
            } else if let Some((rest, shift)) =
                as_shift(index, MAX_SCALE - access.scale).filter(|_| index[0].is_varying())
            {
                (index, access.scale) = (rest, access.scale + shift);
            } else {
                break;
            }
        }
        inst.args[1..4].copy_from_slice(&[base.value, index[0].value, index[1].value]);
        if self.is_specialising() {
            self.specialise_access(inst);
        }
        None
    }

    /// Leaves only constants in the lanes of an affine address.
    fn specialise_access(&self, inst: &mut Inst) -> Option<()> {
        let is_load = matches!(inst.op, Op::Load(_));
        let (Op::Load(access) | Op::Store(access)) = &mut inst.op else { return None };
        let [mut mask, base, low, high] = [0, 1, 2, 3].map(|index| self.expr(inst.args[index]));
        let (low, high) = (low.within(mask).affine()?, high.within(mask));
        let base = match access.space {
            Space::Scratch => return None,
            Space::Lds => {
                let split = low.base.with_constant(Alu::Add);
                let constant = low.base.constant().map(|bits| (self.u32(0), bits));
                let (rest, added) = split.or(constant).unwrap_or((low.base, 0));
                access.offset = access.offset.wrapping_add(added as i32);
                rest.zero_extend()
            }
            _ if high.is_varying() || !self.assume(&[low.stays_whole(false)]) => return None,
            _ => base + (low.base.pack(high) << u64::from(access.scale)),
        };
        // One lane does for all that share an address. A flat one may be in each lane's own scratch.
        if let Some(lanes) =
            mask.lane_constants().filter(|_| low.span() == 0 && access.space != Space::Flat)
        {
            let last = lanes[..self.lanes()].iter().rposition(|&set| set != 0);
            mask = self.table(Type::Bool, |lane| (is_load || Some(lane) == last).into());
        }
        let offsets = Affine { base: self.u32(0), ..low }.expr();
        inst.args[..4].copy_from_slice(&[mask, base, offsets, self.u32(0)].map(|arg| arg.value));
        *inst = self.describe(inst.op, &inst.args);
        Some(())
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

/// A value that gives this one when shifted left, by no more than `most`.
pub(super) fn as_shift<'a>([low, high]: Halves<'a>, most: u8) -> Option<(Halves<'a>, u8)> {
    let [rest_low, amount] = low.alu_args(Alu::Shl)?;
    let shift = amount.constant().filter(|&shift| shift <= most.into())?;
    let is_carried = |half: Expr<'a>| half.with_constant(Alu::Shr) == Some((rest_low, 32 - shift));
    let rest_high = match high.alu_args(Alu::Or) {
        _ if is_carried(high) => high.like(0),
        Some([a, b]) if is_carried(a) || is_carried(b) => {
            let [rest_high, same] = if is_carried(a) { b } else { a }.alu_args(Alu::Shl)?;
            (same == amount).then_some(rest_high)?
        }
        _ => return None,
    };
    Some(([rest_low, rest_high], shift as u8))
}
