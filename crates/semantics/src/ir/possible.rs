//! Which bits of a value can be set.

use super::{Alu, Function, Inst, Op};

/// Those of an instruction's result, given those of all earlier values.
pub(super) fn bits(f: &Function, inst: &Inst, earlier: &[u64]) -> u64 {
    let all = inst.ty.ones();
    let of = |index: usize| earlier[inst.args[index].index()];
    let amount = || f.constant(inst.args[1]).map(|by| by % u64::from(inst.ty.bits()));
    all & match inst.op {
        Op::Const(bits) => bits,
        Op::Table(index) => f.tables[index as usize].iter().fold(0, |any, bits| any | bits).into(),
        Op::Permute => of(0),
        Op::Alu(Alu::F32ToF16) => 0xffff,
        Op::Alu(Alu::Shr) => amount().map_or(all, |by| of(0) >> by),
        Op::Alu(Alu::Shl) => amount().map_or(all, |by| of(0) << by),
        Op::Alu(Alu::And) => of(0) & of(1),
        Op::Alu(Alu::Or | Alu::Xor) => of(0) | of(1),
        Op::Alu(Alu::Select) => of(1) | of(2),
        Op::Alu(Alu::Add) => u64::MAX >> (of(0).saturating_add(of(1)) | 1).leading_zeros(),
        _ => all,
    }
}
