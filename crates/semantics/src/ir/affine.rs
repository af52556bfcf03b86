//! Keeps arithmetic on `constant offsets + uniform base` out of the lanes.
//!
//! Work-item ids have that form, and so do most addresses and bounds that are made from them. Sums
//! and multiples keep it by themselves. Comparisons, shifts and logic keep it, or become uniform,
//! under conditions on the base that nearly always hold, and which are [assumed](Builder::assume).

use std::array::from_fn;

use super::{Alu, Builder, Expr, Function, Inst, IntCond, Lanes, MAX_LANES, Op, Type, Value};

const SIGN: u32 = 1 << 31;

/// How far [`known_zeros`] looks.
const DEPTH: usize = 6;

/// A dword that is `base + offsets[lane]`, wrapping.
#[derive(Clone, Copy)]
pub(crate) struct Affine<'a> {
    pub offsets: Lanes,
    pub base: Expr<'a>,
}

/// The same differences between lanes with the least offset at zero, and what was taken off.
pub(crate) fn normalised(lanes: &Lanes) -> (Lanes, u32) {
    let least = lanes.iter().copied().min_by_key(|bits| bits.wrapping_sub(lanes[0]) as i32);
    let least = least.unwrap_or_default();
    (lanes.map(|bits| bits.wrapping_sub(least)), least)
}

impl Function {
    /// Each lane's bits, if a value is a varying constant.
    pub fn table(&self, value: Value) -> Option<&Lanes> {
        let Op::Table(index) = self[value].op else { return None };
        Some(&self.tables[index as usize])
    }
}

impl<'a> Expr<'a> {
    /// The offsets and the base, if this dword has that form.
    pub(crate) fn affine(self) -> Option<Affine<'a>> {
        let b = self.builder;
        if self.ty() != Type::I32 {
            return None;
        }
        if !self.is_varying() {
            return Some(Affine { offsets: [0; MAX_LANES], base: self });
        }
        let table = |expr: Expr<'_>| b.function().table(expr.value).copied();
        match self.alu_args(Alu::Add) {
            Some([lanes, base]) if !base.is_varying() => Some(Affine::new(&table(lanes)?, base)),
            _ => Some(Affine::new(&table(self)?, b.u32(0))),
        }
    }

    /// The same value, made in the current block if it is a base spread over the lanes.
    pub(crate) fn spread_here(self) -> Expr<'a> {
        let spread = self.alu_args::<2>(Alu::Add).filter(|_| self.is_varying());
        spread.and_then(|_| self.affine()).map_or(self, Affine::expr)
    }
}

impl<'a> Affine<'a> {
    pub fn new(lanes: &Lanes, base: Expr<'a>) -> Self {
        let (offsets, least) = normalised(lanes);
        Affine { offsets, base: base + u64::from(least) }
    }

    pub fn expr(self) -> Expr<'a> {
        let b = self.base.builder;
        let table = |base: u32| b.table(Type::I32, |lane| self.offsets[lane].wrapping_add(base));
        match self.base.constant() {
            Some(base) => table(base as u32),
            None if self.span() == 0 => self.base,
            None => {
                let args = [table(0).value, self.base.value];
                b.append(b.describe(Op::Alu(Alu::Add), &args))
            }
        }
    }

    /// The greatest offset.
    pub fn span(&self) -> u32 {
        self.offsets.into_iter().max().unwrap_or_default()
    }

    fn constant(&self) -> Option<u32> {
        self.base.constant().filter(|_| self.span() == 0).map(|bits| bits as u32)
    }

    /// Applies an operation to the offsets and to the bases apart.
    fn apart(&self, alu: Alu, other: &Affine<'a>) -> Affine<'a> {
        let lane = |lane: usize| evaluate(alu, self.offsets[lane], other.offsets[lane]);
        Affine::new(&from_fn(lane), self.base.binary(alu, other.base))
    }

    /// Applies an operation with a constant to the offsets and to the base apart.
    fn each(&self, alu: Alu, constant: u32) -> Affine<'a> {
        let offsets = self.offsets.map(|offset| evaluate(alu, offset, constant));
        Affine::new(&offsets, self.base.binary(alu, u64::from(constant)))
    }

    /// The condition that no lane wraps, as a signed or an unsigned number.
    pub fn stays_whole(&self, is_signed: bool) -> Expr<'a> {
        leaves_room(self.base, self.span(), u32::MAX, is_signed)
    }

    /// The condition that no lane carries out of the bits of `low`, which are the lowest.
    fn stays_within(&self, low: u32) -> Expr<'a> {
        let most = self.offsets.into_iter().map(|offset| offset & low).max().unwrap_or_default();
        leaves_room(self.base, most, low, false)
    }

    /// The bits in which lanes differ, if the base has none of them.
    fn varying_bits(&self) -> u32 {
        let base = self.base.constant().unwrap_or(0) as u32;
        let lanes = self.offsets.map(|offset| offset.wrapping_add(base));
        let first = if self.base.constant().is_some() { lanes[0] } else { 0 };
        lanes.into_iter().fold(0, |bits, lane| bits | lane ^ first)
    }

    /// The same value with just `bits` in its offsets, and the condition for that.
    fn split(&self, bits: u32) -> (Affine<'a>, Expr<'a>) {
        let b = self.base.builder;
        let Some(base) = self.base.constant() else {
            let is_sure = bits & !known_zeros(self.base, DEPTH) == 0;
            let unsure = || (self.base & u64::from(bits)).equals(0);
            return (*self, if is_sure { b.bool(true) } else { unsure() });
        };
        let lanes = self.offsets.map(|offset| offset.wrapping_add(base as u32));
        let split =
            Affine { offsets: lanes.map(|lane| lane & bits), base: b.u32(lanes[0] & !bits) };
        (split, b.bool(true))
    }
}

fn evaluate(alu: Alu, a: u32, b: u32) -> u32 {
    alu.evaluate(Type::I32, [a.into(), b.into(), 0]) as u32
}

/// The condition that `room` can be added to the `low` bits of `base` without a carry out of them.
fn leaves_room(base: Expr<'_>, room: u32, low: u32, is_signed: bool) -> Expr<'_> {
    let (bias, most) = (if is_signed { SIGN } else { 0 }, !known_zeros(base, DEPTH));
    match low.checked_sub(room) {
        None => base.builder.bool(false),
        Some(limit) if (most | bias) & low <= limit => base.builder.bool(true),
        Some(limit) if is_signed => base.le_s(u64::from(limit ^ SIGN)),
        // In this form it is the very test that the shifted index gets later.
        Some(_) => {
            let spare = low.leading_zeros();
            (base << u64::from(spare)).le_u(u64::from(!(room << spare)))
        }
    }
}

/// Bits that are surely zero in a dword.
fn known_zeros(value: Expr<'_>, depth: usize) -> u32 {
    let inst = value.builder.function()[value.value].clone();
    let arg = |index: usize| value.builder.expr(inst.args[index]);
    let zeros = |index: usize| known_zeros(arg(index), depth - 1);
    let lowest = |count: u32| !u32::MAX.checked_shl(count).unwrap_or(0);
    match inst.op {
        Op::Const(bits) => !bits as u32,
        Op::Alu(alu) if depth > 0 => {
            match (alu, inst.args.get(1).and_then(|_| arg(1).constant())) {
                (Alu::And, _) => zeros(0) | zeros(1),
                (Alu::Or | Alu::Xor, _) => zeros(0) & zeros(1),
                (Alu::Select, _) => zeros(1) & zeros(2),
                (Alu::Add | Alu::Sub, _) => lowest((zeros(0) & zeros(1)).trailing_ones()),
                (Alu::Mul, _) => lowest(zeros(0).trailing_ones() + zeros(1).trailing_ones()),
                (Alu::Shl | Alu::Shr, Some(amount)) => !evaluate(alu, !zeros(0), amount as u32),
                _ => 0,
            }
        }
        _ => 0,
    }
}

impl Builder {
    /// `inst` without its work in the lanes, if its arguments allow that.
    pub(super) fn keep_affine(&self, inst: &Inst) -> Option<Expr<'_>> {
        let arg = |index: usize| self.expr(inst.args[index]);
        match inst.op {
            Op::Permute if arg(0).is_varying() => {
                let (value, sources) = (arg(0).affine()?, arg(1).lane_constants()?);
                let offsets = sources.map(|lane| value.offsets[lane as usize % MAX_LANES]);
                Some(Affine::new(&offsets, value.base).expr())
            }
            Op::Alu(Alu::Select) if inst.varying && !arg(0).is_varying() => {
                let (then, otherwise) = (arg(1).affine()?, arg(2).affine()?);
                let offsets = Some(then.offsets).filter(|offsets| *offsets == otherwise.offsets)?;
                Some(Affine { offsets, base: arg(0).select(then.base, otherwise.base) }.expr())
            }
            Op::Alu(Alu::Compare(cond)) if inst.varying => {
                self.compare(cond, &arg(0).affine()?, &arg(1).affine()?)
            }
            Op::Alu(alu) if inst.varying && inst.ty == Type::I32 && inst.args.len() == 2 => {
                Some(self.combine(alu, &arg(0).affine()?, &arg(1).affine()?)?.expr())
            }
            _ => None,
        }
    }

    fn combine<'a>(&'a self, alu: Alu, a: &Affine<'a>, b: &Affine<'a>) -> Option<Affine<'a>> {
        let is_low = |bits: u32| bits & bits.wrapping_add(1) == 0;
        match (alu, b.constant()) {
            // Identities do better on these.
            (Alu::And, Some(0 | u32::MAX)) | (Alu::Shr | Alu::Sar, Some(0)) => None,
            (Alu::Add | Alu::Sub, _) => Some(a.apart(alu, b)),
            (Alu::Mul | Alu::Shl, Some(constant)) => Some(a.each(alu, constant)),
            (Alu::Xor, Some(u32::MAX)) => Some(b.apart(Alu::Sub, a)),
            (Alu::Shr | Alu::Sar, Some(amount)) if a.span() < SIGN => {
                let low = (1 << (amount % 32)) - 1;
                let is_whole =
                    if a.span() > low { a.stays_whole(alu == Alu::Sar) } else { self.bool(true) };
                self.assume(&[a.stays_within(low), is_whole]).then(|| a.each(alu, amount))
            }
            (Alu::And, Some(bits)) if is_low(bits) || is_low(!bits) => {
                let low = if is_low(bits) { bits } else { !bits };
                self.assume(&[a.stays_within(low)]).then(|| a.each(alu, bits))
            }
            (Alu::And | Alu::Or | Alu::Xor, _) => {
                let bits = a.varying_bits() | b.varying_bits();
                let [(a, is_a_apart), (b, is_b_apart)] = [a, b].map(|side| side.split(bits));
                // Compilers write sums as `or`, but a mask or a swizzle is meant to overlap.
                let is_likely =
                    alu == Alu::Or || alu == Alu::And && is_b_apart.constant().is_some();
                let conditions = [is_a_apart, is_b_apart];
                let is_sure = conditions.iter().all(|holds| holds.constant().is_some());
                ((is_likely || is_sure) && self.assume(&conditions)).then(|| a.apart(alu, &b))
            }
            (Alu::MulHiU | Alu::MulHiS, Some(factor)) if factor < SIGN => {
                let room = a.span().checked_mul(factor).filter(|&room| room < SIGN / 16)?;
                let has_room = leaves_room(a.base * u64::from(factor), room, u32::MAX, false);
                let high = || Affine::new(&[0; MAX_LANES], a.base.binary(alu, b.base));
                self.assume(&[a.stays_whole(alu == Alu::MulHiS), has_room]).then(high)
            }
            // A clamp to a bound rarely bites.
            (Alu::MinU | Alu::MinS | Alu::MaxU | Alu::MaxS, _) if b.span() == 0 => {
                let is_signed = matches!(alu, Alu::MinS | Alu::MaxS);
                let is_at_most = Alu::Compare(if is_signed { IntCond::LeS } else { IntCond::LeU });
                let is_inside = match alu {
                    Alu::MinU | Alu::MinS => {
                        (a.base + u64::from(a.span())).binary(is_at_most, b.base)
                    }
                    _ => b.base.binary(is_at_most, a.base),
                };
                self.assume(&[a.stays_whole(is_signed), is_inside]).then_some(*a)
            }
            _ => None,
        }
    }

    /// A uniform comparison, on the assumption that the lanes agree.
    fn compare<'a>(&'a self, cond: IntCond, a: &Affine<'a>, b: &Affine<'a>) -> Option<Expr<'a>> {
        let is_signed = matches!(cond, IntCond::LtS | IntCond::LeS);
        if matches!(cond, IntCond::LeU | IntCond::LeS) {
            return Some(!self.compare(
                if is_signed { IntCond::LtS } else { IntCond::LtU },
                b,
                a,
            )?);
        }
        let difference = a.apart(Alu::Sub, b);
        if matches!(cond, IntCond::Eq | IntCond::Ne) {
            if difference.span() == 0 {
                return Some(difference.base.binary(Alu::Compare(cond), 0));
            }
            let room = difference.span().checked_add(1)?;
            let differs = leaves_room(difference.base - 1, room, u32::MAX, false);
            return self.assume(&[differs]).then(|| self.bool(cond == IntCond::Ne));
        }
        let conditions =
            [a.stays_whole(is_signed), b.stays_whole(is_signed), difference.stays_whole(false)];
        // The first lane with `a`'s least offset speaks for all.
        let lane = a.offsets.iter().position(|&offset| offset == 0)?;
        let holds = || a.base.binary(Alu::Compare(cond), b.base + u64::from(b.offsets[lane]));
        (a.span().max(b.span()) < SIGN / 2 && self.assume(&conditions)).then(holds)
    }
}
