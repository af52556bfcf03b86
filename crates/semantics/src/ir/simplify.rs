//! Folds constants and applies identities as instructions are made.

use super::{
    Alu, Builder, ByAddress, Expr, HelperBody, Inst, IntCond, Lanes, MAX_HELPER_ARGS, MAX_LANES,
    Op, Type, choices, wide,
};

impl Builder {
    /// A simpler value for `inst`, if there is one. May put `inst` in a better form.
    pub(super) fn simplify(&self, inst: &mut Inst) -> Option<Expr<'_>> {
        if matches!(inst.op, Op::Alu(alu) if alu.commutes()) {
            // Constants go last, then uniform values: the rules and the JIT look for them there.
            let f = self.function();
            inst.args.sort_by_key(|&arg| (f.constant(arg).is_some(), !f[arg].varying, arg));
        }
        let simpler = self.simplify_access(inst);
        simpler.or_else(|| self.apply_identities(inst))
    }

    fn apply_identities(&self, inst: &Inst) -> Option<Expr<'_>> {
        let arg = |index: usize| self.expr(inst.args[index]);
        let affine = || self.is_specialising().then(|| self.keep_affine(inst))?;
        match inst.op {
            Op::Alu(alu) => {
                self.fold(alu, inst).or_else(affine).or_else(|| match inst.args.len() {
                    1 => unary(alu, arg(0)),
                    2 => masks(alu, arg(0), arg(1)).or_else(|| binary(alu, arg(0), arg(1))),
                    _ if alu != Alu::Select => None,
                    _ => select(arg(0), arg(1), arg(2))
                        .or_else(|| super::lookup::of_selection([0, 1, 2].map(arg))),
                })
            }
            Op::ToBits => to_bits(arg(0)),
            Op::ToMask => to_mask(arg(0)),
            Op::Any if !arg(0).is_varying() => Some(arg(0)),
            Op::Any => any(arg(0)),
            Op::Permute => permute(arg(0), arg(1)).or_else(affine),
            Op::Part(part) => {
                // A load that has been folded is its first dword.
                let source = self.function()[inst.args[0]].op;
                match source {
                    Op::Argument(first) => {
                        Some(self.argument(usize::from(first + u16::from(part))))
                    }
                    Op::Const(_) | Op::Alu(_) => Some(arg(0)),
                    _ => None,
                }
            }
            Op::Call(ByAddress(helper)) => {
                let HelperBody::Lane(function) = helper.body else { return None };
                let mut dwords = [0; MAX_HELPER_ARGS];
                for (dword, &value) in dwords.iter_mut().zip(&inst.args[1..]) {
                    *dword = self.expr(value).constant()? as u32;
                }
                Some(self.constant(helper.result, function(&dwords)))
            }
            Op::Hook(site) if site.outputs == 0 => (arg(0).constant() == Some(0)).then(|| arg(0)),
            Op::FaultIf(_) | Op::Tally(_) => (arg(0).constant() == Some(0)).then(|| arg(0)),
            _ => None,
        }
    }

    fn fold(&self, alu: Alu, inst: &Inst) -> Option<Expr<'_>> {
        let args = || inst.args.iter().map(|&value| self.expr(value));
        if !args().all(|arg| matches!(self.function()[arg.value].op, Op::Const(_) | Op::Table(_))) {
            return None;
        }
        let ty = self.function()[inst.args[0]].ty;
        if !inst.varying {
            let mut bits = [0; 3];
            bits.iter_mut().zip(args()).for_each(|(bits, arg)| *bits = arg.constant().unwrap_or(0));
            return Some(self.constant(inst.ty, alu.evaluate(ty, bits)));
        }
        if inst.ty == Type::I64 {
            return None;
        }
        let mut tables = [[0; MAX_LANES]; 3];
        for (table, arg) in tables.iter_mut().zip(args()) {
            *table = arg.lane_constants()?;
        }
        let at = |lane: usize| [0, 1, 2].map(|arg| u64::from(tables[arg][lane]));
        Some(self.table(inst.ty, |lane| alu.evaluate(ty, at(lane)) as u32))
    }
}

impl<'a> Expr<'a> {
    /// Each lane's bits, if this is a constant of at most 32 bits.
    pub(super) fn lane_constants(self) -> Option<Lanes> {
        let f = self.builder.function();
        match f[self.value].op {
            Op::Const(bits) if f[self.value].ty != Type::I64 => Some([bits as u32; MAX_LANES]),
            Op::Table(index) => Some(f.tables[index as usize]),
            _ => None,
        }
    }

    /// `x`, if this is `!x`.
    fn inverse(self) -> Option<Expr<'a>> {
        let inverse = self.builder.function().inverse_of(self.value);
        inverse.map(|value| self.builder.expr(value))
    }

    /// `x` and `c`, if this is `alu(x, c)` with a constant `c`.
    pub(crate) fn with_constant(self, alu: Alu) -> Option<(Expr<'a>, u64)> {
        let [x, c] = self.alu_args(alu)?;
        Some((x, c.constant()?))
    }

    /// Whether this mask is visibly a subset of `other`.
    pub(super) fn implies(self, other: Expr<'a>) -> bool {
        let f = self.builder.function();
        let is_subset = |(ours, theirs): (&Lanes, &Lanes)| {
            ours.iter().zip(theirs).all(|(ours, theirs)| ours & !theirs == 0)
        };
        self == other
            || self.alu_args::<2>(Alu::And).is_some_and(|args| args.contains(&other))
            || f.table(self.value).zip(f.table(other.value)).is_some_and(is_subset)
    }

    /// A constant mask and a uniform condition, if this is that mask where the condition holds.
    fn as_gated_table(self) -> Option<(Lanes, Expr<'a>)> {
        let [table, condition] = self.alu_args(Alu::And).unwrap_or([self, self.builder.bool(true)]);
        table.lane_constants().filter(|_| !condition.is_varying()).zip(Some(condition))
    }
}

fn unary(alu: Alu, a: Expr<'_>) -> Option<Expr<'_>> {
    match alu {
        Alu::Low => a.alu_args(Alu::Pack).map(|[low, _]| low),
        Alu::High => a.alu_args(Alu::Pack).map(|[_, high]| high),
        _ => None,
    }
}

/// Keeps scalar logic on masks in the lanes, so that masks become integers only when they must.
fn masks<'a>(alu: Alu, a: Expr<'a>, b: Expr<'a>) -> Option<Expr<'a>> {
    let is_mask = |bits: Expr<'_>| bits.args::<1>(Op::ToBits).is_some();
    if a.is_varying() || b.is_varying() || !(is_mask(a) || is_mask(b)) {
        return None;
    }
    match alu {
        Alu::And | Alu::Or | Alu::Xor => Some(a.to_mask().binary(alu, b.to_mask()).to_bits()),
        Alu::Compare(IntCond::Ne) => Some((a.to_mask() ^ b.to_mask()).any()),
        Alu::Compare(IntCond::Eq) => Some(!a.differs(b)),
        _ => None,
    }
}

fn binary<'a>(alu: Alu, a: Expr<'a>, b: Expr<'a>) -> Option<Expr<'a>> {
    if alu == Alu::Pack {
        return rejoin(a, b).or_else(|| wide::recover(a, b));
    }
    if let Some(combined) = choices::combine(alu, a, b) {
        return Some(combined);
    }
    if let Some(constant) = b.constant() {
        return with_constant(alu, a, constant);
    }
    match alu {
        Alu::Sub | Alu::Xor if a == b => Some(a.like(0)),
        Alu::Sub => match a.alu_args(Alu::Add)? {
            [x, y] | [y, x] if x == b => Some(y),
            _ => None,
        },
        Alu::Shl | Alu::Shr | Alu::Sar if a.constant() == Some(0) => Some(a),
        Alu::And if a.implies(b) => Some(a),
        Alu::And if b.implies(a) => Some(b),
        Alu::Or if a.implies(b) => Some(b),
        Alu::Or if b.implies(a) => Some(a),
        Alu::Or if a.inverse() == Some(b) || b.inverse() == Some(a) => Some(a.like(u64::MAX)),
        Alu::Compare(IntCond::LtU) if a == b => Some(a.builder.bool(false)),
        _ => None,
    }
}

fn with_constant(alu: Alu, a: Expr<'_>, constant: u64) -> Option<Expr<'_>> {
    let (ones, width) = (a.ty().ones(), u64::from(a.ty().bits()));
    match alu {
        Alu::Add | Alu::Or | Alu::Xor if constant == 0 => Some(a),
        Alu::And | Alu::MulHiU | Alu::MulHiS | Alu::Mul if constant == 0 => Some(a.like(0)),
        Alu::And if constant == ones => Some(a),
        Alu::Or if constant == ones => Some(a.like(ones)),
        Alu::Sub => Some(a + constant.wrapping_neg()),
        Alu::Mul if constant.is_power_of_two() => Some(a << u64::from(constant.ilog2())),
        Alu::MulHiU if constant == 1 => Some(a.like(0)),
        Alu::MulHiU if constant.is_power_of_two() => Some(a >> u64::from(32 - constant.ilog2())),
        Alu::Shl | Alu::Shr | Alu::Sar | Alu::Rotr if constant.is_multiple_of(width) => Some(a),
        Alu::Shl => {
            let (x, _) = a.with_constant(Alu::Shr).filter(|&(_, back)| back == constant)?;
            Some(x & ones << (constant % width))
        }
        Alu::Add | Alu::And | Alu::Or | Alu::Xor => {
            let (x, inner) = a.with_constant(alu)?;
            Some(x.binary(alu, alu.evaluate(a.ty(), [inner, constant, 0])))
        }
        Alu::Compare(cond @ (IntCond::Eq | IntCond::Ne))
            if constant == 0 && a.builder.is_not_zero(a) =>
        {
            Some(a.builder.bool(cond == IntCond::Ne))
        }
        Alu::Compare(IntCond::LtU) if constant == 0 => Some(a.builder.bool(false)),
        Alu::Compare(cond) => choices::compare_nested(cond, a, constant),
        _ => None,
    }
}

/// The 64-bit value that two dwords were split from, also through writes under EXEC.
pub(super) fn rejoin<'a>(low: Expr<'a>, high: Expr<'a>) -> Option<Expr<'a>> {
    if let Some([whole]) = low.alu_args(Alu::Low) {
        let is_high = |half: Expr<'a>| half.alu_args(Alu::High) == Some([whole]);
        // A double's sign is often changed in its high half alone.
        let changed = [(Alu::Xor, 0), (Alu::Or, 0), (Alu::And, u32::MAX)].into_iter().find_map(
            |(alu, neutral)| {
                let (_, bits) = high
                    .with_constant(alu)
                    .filter(|&(half, _)| is_high(half) && whole.is_varying())?;
                Some(whole.binary(alu, bits << 32 | u64::from(neutral)))
            },
        );
        return changed.or(is_high(high).then_some(whole));
    }
    let [mask, new_low, old_low] = low.alu_args(Alu::Select)?;
    let [_, new_high, old_high] = high.alu_args(Alu::Select).filter(|args| args[0] == mask)?;
    let new = rejoin(new_low, new_high).filter(|new| new.is_varying())?;
    Some(mask.select(new, old_low.pack(old_high)))
}

fn select<'a>(condition: Expr<'a>, then: Expr<'a>, otherwise: Expr<'a>) -> Option<Expr<'a>> {
    if let Some(holds) = condition.constant() {
        return Some(if holds != 0 { then } else { otherwise });
    }
    if then == otherwise {
        return Some(then);
    }
    if let Some(inverse) = condition.inverse() {
        return Some(inverse.select(otherwise, then));
    }
    if then.ty() == Type::Bool {
        return Some(match otherwise.constant() {
            Some(1) => !(condition & !then),
            _ => condition & then | !condition & otherwise,
        });
    }
    if then.within(condition) != then {
        return Some(condition.select(then.within(condition), otherwise));
    }
    match otherwise.alu_args(Alu::Select)? {
        [inner, _, older] if inner == condition => Some(condition.select(then, older)),
        // Both arms of a branch on work-item ids have written the same, which may be uniform.
        [inner, same, older]
            if same == then
                && [condition, inner].iter().all(|mask| mask.lane_constants().is_some()) =>
        {
            Some((condition | inner).select(then, older))
        }
        _ => None,
    }
}

fn any(mask: Expr<'_>) -> Option<Expr<'_>> {
    let (spread, if_empty) = mask.inverse().map_or((mask, 0), |inverse| (inverse, u64::MAX));
    if let Some([bits]) = spread.args(Op::ToMask) {
        return Some(bits.differs(if_empty));
    }
    // A table is never the same in all lanes.
    mask.as_gated_table().map(|(_, condition)| condition)
}

fn to_bits(mask: Expr<'_>) -> Option<Expr<'_>> {
    let builder = mask.builder;
    let bits = |bits: u64| builder.constant(builder.mask_type(), bits);
    if !mask.is_varying() {
        return Some(mask.select(bits(u64::MAX), 0));
    }
    if let Some((table, condition)) = mask.as_gated_table() {
        let lanes = table.iter().rev().fold(0, |bits, &set| bits << 1 | u64::from(set));
        return Some(condition.select(bits(lanes), 0));
    }
    mask.args(Op::ToMask).map(|[bits]| bits)
}

fn to_mask(bits: Expr<'_>) -> Option<Expr<'_>> {
    let builder = bits.builder;
    assert!(bits.ty() == builder.mask_type() && !bits.is_varying(), "a mask has a bit per lane");
    if let Some(bits) = bits.constant() {
        return Some(builder.table(Type::Bool, |lane| (bits >> lane & 1) as u32));
    }
    if let Some([condition, then, otherwise]) = bits.alu_args(Alu::Select) {
        let is_free =
            |bits: Expr<'_>| bits.constant().is_some() || bits.args::<1>(Op::ToBits).is_some();
        return (is_free(then) && is_free(otherwise))
            .then(|| condition.select(then.to_mask(), otherwise.to_mask()));
    }
    if let Some(inverse) = bits.inverse() {
        return Some(!inverse.to_mask());
    }
    bits.args(Op::ToBits).map(|[mask]| mask)
}

fn permute<'a>(value: Expr<'a>, lane: Expr<'a>) -> Option<Expr<'a>> {
    if !value.is_varying() {
        return Some(value);
    }
    let (builder, sources) = (value.builder, lane.lane_constants()?);
    let lanes = builder.lanes();
    let source = |lane: usize| sources[lane] as usize % lanes;
    // Compilers spill scalar registers to single lanes.
    let written = |&value: &Expr<'a>| {
        let [mask, then, otherwise] = value.alu_args(Alu::Select).filter(|_| !lane.is_varying())?;
        Some(if mask.lane_constants()?[source(0)] != 0 { then } else { otherwise })
    };
    if let Some(earlier) = std::iter::successors(written(&value), written).last() {
        return Some(earlier.permute(lane));
    }
    if (0..lanes).all(|lane| source(lane) == lane) {
        return Some(value);
    }
    value.lane_constants().map(|table| builder.table(Type::I32, |lane| table[source(lane)]))
}
