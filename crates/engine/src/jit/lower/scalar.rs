//! Uniform values, in general registers and the flags.

use iced_x86::Code::{self, *};
use wavesmith_semantics::Reg;
use wavesmith_semantics::ir::{Alu, IntCond, Op, Type, Value};

use super::Lowering;
use crate::jit::frame;
use crate::jit::mir::{BUDGET, Class, Cond, Operand, VReg};

/// An operation on a register and a register or an immediate: for 32 bits, then for 64.
type Forms = [[Code; 2]; 2];

pub(super) const ADD: Forms = [[Add_r32_rm32, Add_rm32_imm32], [Add_r64_rm64, Add_rm64_imm32]];
const SUB: Forms = [[Sub_r32_rm32, Sub_rm32_imm32], [Sub_r64_rm64, Sub_rm64_imm32]];
const AND: Forms = [[And_r32_rm32, And_rm32_imm32], [And_r64_rm64, And_rm64_imm32]];
const OR: Forms = [[Or_r32_rm32, Or_rm32_imm32], [Or_r64_rm64, Or_rm64_imm32]];
const XOR: Forms = [[Xor_r32_rm32, Xor_rm32_imm32], [Xor_r64_rm64, Xor_rm64_imm32]];
const CMP: Forms = [[Cmp_r32_rm32, Cmp_rm32_imm32], [Cmp_r64_rm64, Cmp_rm64_imm32]];
const SHL: Forms = [[VEX_Shlx_r32_rm32_r32, Shl_rm32_imm8], [VEX_Shlx_r64_rm64_r64, Shl_rm64_imm8]];
const SHR: Forms = [[VEX_Shrx_r32_rm32_r32, Shr_rm32_imm8], [VEX_Shrx_r64_rm64_r64, Shr_rm64_imm8]];
const SAR: Forms = [[VEX_Sarx_r32_rm32_r32, Sar_rm32_imm8], [VEX_Sarx_r64_rm64_r64, Sar_rm64_imm8]];

impl Lowering<'_> {
    /// A uniform value, zero-extended.
    pub(super) fn gpr(&mut self, value: Value) -> VReg {
        if let Some([known, _]) = self.known(value, 0) {
            return known;
        }
        let inst = &self.f[value];
        let gpr = match inst.op {
            Op::Const(bits) => self.immediate(bits),
            Op::Get(reg) => self.entry_value(reg, 0),
            Op::Argument(index) => {
                self.vreg(Class::Gpr, Some(Operand::frame(frame::kernel_argument(index))))
            }
            Op::Permute if let Some((reg, lane)) = self.as_entry_lane(value) => {
                self.entry_lane(reg, lane)
            }
            Op::Part(_) => {
                self.load(inst.args[0], 0);
                return self.gpr(value);
            }
            Op::ToBits => self.mask_as_bits(inst.args[0]),
            Op::Total(index) => {
                let counter = self.counter(index);
                self.op(Class::Gpr, Mov_r64_rm64, &[counter])
            }
            _ if self.sets_flags(value) => {
                let (cond, zero) = (self.flags(value), self.immediate(0));
                self.tied(cond.set(), zero, &[])
            }
            _ if self.is_vector_operation(value) => {
                let [vector, _] = self.strip(value, 0);
                self.first_lane(vector, inst.ty)
            }
            Op::Alu(alu) => self.scalar_alu(alu, &inst.args),
            op => unreachable!("{op:?} has been lowered in its turn"),
        };
        self.define(value, 0, [gpr; 2])[0]
    }

    fn counter(&mut self, index: u16) -> Operand {
        let tallies = self.op(Class::Gpr, Mov_r64_rm64, &[Operand::frame(frame::TALLIES)]);
        Operand::at(tallies, 8 * i32::from(index))
    }

    pub(super) fn tally(&mut self, index: u16, amount: Value) {
        let (code, amount) = self.second_operand(&[[Add_rm64_r64, Add_rm64_imm32]; 2], amount);
        let counter = self.counter(index);
        self.effect(code, &[counter, amount]);
    }

    pub(super) fn immediate(&mut self, bits: u64) -> VReg {
        self.vreg(Class::Gpr, Some(Operand::Immediate(bits as i64)))
    }

    /// Whether a uniform value is computed in vector registers.
    pub(super) fn is_vector_operation(&self, value: Value) -> bool {
        match self.f[value].op {
            Op::Alu(alu) => alu.is_float(),
            op => op == Op::Permute && self.as_entry_lane(value).is_none(),
        }
    }

    /// The register and the lane, if a permutation picks one lane of what a register held on entry.
    fn as_entry_lane(&self, value: Value) -> Option<(Reg, usize)> {
        let [source, lane] = self.f.matches(value, Op::Permute)?;
        let Op::Get(reg) = self.f[source].op else { return None };
        Some((reg, self.f.constant(lane)? as usize % self.f.lanes))
    }

    pub(super) fn first_lane(&mut self, vector: VReg, ty: Type) -> VReg {
        let codes = self.isa.pick(
            [EVEX_Vmovd_rm32_xmm, EVEX_Vmovq_rm64_xmm],
            [VEX_Vmovd_rm32_xmm, VEX_Vmovq_rm64_xmm],
        );
        self.op(Class::Gpr, codes[usize::from(ty == Type::I64)], &[vector.into()])
    }

    /// Whether a uniform condition is naturally found in the flags.
    fn sets_flags(&self, value: Value) -> bool {
        matches!(
            self.f[value].op,
            Op::Alu(Alu::Compare(_) | Alu::FCompare(_)) | Op::Any | Op::OverBudget
        )
    }

    /// Puts a uniform condition in the flags. The next instruction must consume them.
    pub(super) fn flags(&mut self, condition: Value) -> Cond {
        let (inst, is_local) = (&self.f[condition], self.is_local(condition));
        if let Some(inverse) = self.f.inverse_of(condition).filter(|_| is_local) {
            return self.flags(inverse).inverse();
        }
        match inst.op {
            Op::Alu(Alu::Compare(cond)) if is_local => {
                self.compare_scalars(cond, inst.args[0], inst.args[1])
            }
            Op::Alu(Alu::FCompare(_)) if is_local => {
                let [mask, _] = self.strip(condition, 0);
                self.any(&[mask])
            }
            Op::Any if is_local => {
                let masks = self.registers(inst.args[0], true);
                self.any(&masks)
            }
            Op::OverBudget => {
                self.effect(Test_rm64_r64, &[Operand::gpr(BUDGET); 2]);
                Cond::Less
            }
            _ => {
                let flag = self.gpr(condition);
                self.effect(Cmp_rm32_imm32, &[flag.into(), 0.into()]);
                Cond::NotEqual
            }
        }
    }

    fn compare_scalars(&mut self, cond: IntCond, a: Value, b: Value) -> Cond {
        let a = self.gpr(a);
        let (code, b) = self.second_operand(&CMP, b);
        self.effect(code, &[a.into(), b]);
        match cond {
            IntCond::Eq => Cond::Equal,
            IntCond::Ne => Cond::NotEqual,
            IntCond::LtU => Cond::Below,
            IntCond::LeU => Cond::BelowOrEqual,
            IntCond::LtS => Cond::Less,
            IntCond::LeS => Cond::LessOrEqual,
        }
    }

    fn second_operand(&mut self, forms: &Forms, value: Value) -> (Code, Operand) {
        let is_wide = self.f[value].ty == Type::I64;
        let [with_register, with_immediate] = forms[usize::from(is_wide)];
        match self.f.constant(value).filter(|&bits| !is_wide || i32::try_from(bits as i64).is_ok())
        {
            Some(bits) => (with_immediate, (bits as i32).into()),
            None => (with_register, self.gpr(value).into()),
        }
    }

    /// `a` combined with a uniform value.
    pub(super) fn arithmetic(&mut self, forms: &Forms, a: VReg, b: Value) -> VReg {
        let (code, b) = self.second_operand(forms, b);
        self.tied(code, a, &[b])
    }

    pub(super) fn pack_scalars(&mut self, low: VReg, high: VReg) -> VReg {
        let high = self.tied(Shl_rm64_imm8, high, &[32.into()]);
        self.tied(Or_r64_rm64, high, &[low.into()])
    }

    fn scalar_alu(&mut self, alu: Alu, args: &[Value]) -> VReg {
        if alu == Alu::Select {
            let (then, otherwise) = (self.gpr(args[1]), self.gpr(args[2]));
            let cond = self.flags(args[0]);
            return self.tied(cond.conditional_move(), otherwise, &[then.into()]);
        }
        let (a, ty) = (self.gpr(args[0]), self.f[args[0]].ty);
        let width = usize::from(ty == Type::I64);
        let unary = |l: &mut Self, codes: [Code; 2]| l.op(Class::Gpr, codes[width], &[a.into()]);
        let shift = |l: &mut Self, forms: &Forms| match l.f.constant(args[1]) {
            Some(amount) => l.tied(forms[width][1], a, &[(amount as i32 & 63).into()]),
            None => {
                let amount = l.gpr(args[1]);
                l.op(Class::Gpr, forms[width][0], &[a.into(), amount.into()])
            }
        };
        let keep_if = |l: &mut Self, cond: IntCond, keeps: bool| {
            let b = l.gpr(args[1]);
            let holds = l.compare_scalars(cond, args[0], args[1]);
            l.tied(if keeps { holds.inverse() } else { holds }.conditional_move(), a, &[b.into()])
        };
        match alu {
            Alu::Add => self.arithmetic(&ADD, a, args[1]),
            Alu::Sub => self.arithmetic(&SUB, a, args[1]),
            Alu::And => self.arithmetic(&AND, a, args[1]),
            Alu::Or => self.arithmetic(&OR, a, args[1]),
            Alu::Xor => self.arithmetic(&XOR, a, args[1]),
            Alu::Shl => shift(self, &SHL),
            Alu::Shr => shift(self, &SHR),
            Alu::Sar => shift(self, &SAR),
            Alu::MinU => keep_if(self, IntCond::LtU, true),
            Alu::MaxU => keep_if(self, IntCond::LtU, false),
            Alu::MinS => keep_if(self, IntCond::LtS, true),
            Alu::MaxS => keep_if(self, IntCond::LtS, false),
            Alu::CountOnes => unary(self, [Popcnt_r32_rm32, Popcnt_r64_rm64]),
            Alu::LeadingZeros => unary(self, [Lzcnt_r32_rm32, Lzcnt_r64_rm64]),
            Alu::TrailingZeros => unary(self, [Tzcnt_r32_rm32, Tzcnt_r64_rm64]),
            Alu::Low => unary(self, [Mov_r32_rm32; 2]),
            Alu::High => self.tied(Shr_rm64_imm8, a, &[32.into()]),
            Alu::Pack if self.f.constant(args[1]) == Some(0) => a,
            Alu::Pack if self.is_sign_of(args[1], args[0]) => unary(self, [Movsxd_r64_rm32; 2]),
            Alu::Pack
                if let [Op::Argument(low), Op::Argument(high)] =
                    [0, 1].map(|half| self.f[args[half]].op)
                    && low + 1 == high =>
            {
                self.op(Class::Gpr, Mov_r64_rm64, &[Operand::frame(frame::kernel_argument(low))])
            }
            _ => {
                let b = self.gpr(args[1]);
                self.scalar_binary(alu, a, b, width)
            }
        }
    }

    fn is_sign_of(&self, high: Value, low: Value) -> bool {
        let shifted = self.f.matches(high, Op::Alu(Alu::Sar));
        shifted.is_some_and(|[source, amount]| source == low && self.f.constant(amount) == Some(31))
    }

    fn scalar_binary(&mut self, alu: Alu, a: VReg, b: VReg, width: usize) -> VReg {
        match alu {
            Alu::Pack => self.pack_scalars(a, b),
            Alu::Mul => self.tied([Imul_r32_rm32, Imul_r64_rm64][width], a, &[b.into()]),
            Alu::MulHiU | Alu::MulHiS => {
                let extend = if alu == Alu::MulHiS { Movsxd_r64_rm32 } else { Mov_r32_rm32 };
                let [a, b] = [a, b].map(|factor| self.op(Class::Gpr, extend, &[factor.into()]));
                let product = self.tied(Imul_r64_rm64, a, &[b.into()]);
                self.tied(Shr_rm64_imm8, product, &[32.into()])
            }
            Alu::Rotr => {
                let (twice, amount) =
                    (self.pack_scalars(a, a), self.tied(And_rm32_imm32, b, &[31.into()]));
                let rotated =
                    self.op(Class::Gpr, VEX_Shrx_r64_rm64_r64, &[twice.into(), amount.into()]);
                self.op(Class::Gpr, Mov_r32_rm32, &[rotated.into()])
            }
            _ => unreachable!("{alu:?} is no scalar operation"),
        }
    }

    /// A mask as an integer.
    pub(super) fn mask_as_bits(&mut self, mask: Value) -> VReg {
        if let Some(holds) = self.f.constant(mask) {
            return self.immediate(holds * self.f.mask_type().ones());
        }
        let code = self.isa.pick(VEX_Kmovw_r32_kr, VEX_Vmovmskps_r32_ymm);
        let mut bits = None;
        for (strip, mask) in self.registers(mask, true).into_iter().enumerate() {
            let part = self.op(Class::Gpr, code, &[mask.into()]);
            bits = Some(bits.map_or(part, |bits: VReg| {
                let part = self.tied(Shl_rm64_imm8, part, &[((strip * self.width) as i32).into()]);
                self.tied(Or_r64_rm64, part, &[bits.into()])
            }));
        }
        bits.expect("a wave has strips")
    }
}
