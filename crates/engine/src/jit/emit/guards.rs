//! Guards and slow paths.
//!
//! The code from a guard to its last access is encoded twice, with the same registers. The hot copy
//! trusts the guards. A guard that fails jumps to the careful copy, out of line, in which each
//! access asks whether it needs its slow path.

use iced_x86::Code::*;

use super::{Detour, EAX, Emitter, SINK, number, result};
use crate::jit::assembler::Label;
use crate::jit::frame;
use crate::jit::mir::{Base, Class, Cond, Guard, Inst, Kind, Operand, Request};

/// The register that one of AVX-512's masked stores goes through, if the instruction is one.
fn masked_store_through(inst: &Inst) -> Option<u8> {
    let Some(&Operand::Memory(Base::Register(pointer), _)) = inst.operands.first() else {
        return None;
    };
    (inst.result.is_none() && inst.mask.is_some()).then_some(pointer)
}

impl<'a> Emitter<'a> {
    pub(super) fn hot_block(&mut self, insts: &'a [Inst]) {
        let (mut start, mut open_guards, mut entries) = (0, 0, Vec::new());
        for (index, inst) in insts.iter().enumerate() {
            match inst.kind {
                Kind::Guard(_) | Kind::Check(_) | Kind::Outcall(_, Some(_)) => {
                    if entries.is_empty() {
                        start = index;
                    }
                    open_guards += usize::from(!matches!(inst.kind, Kind::Outcall(..)));
                    let failed = self.asm.label();
                    entries.push(failed);
                    self.test(inst, failed);
                }
                Kind::Settle => open_guards -= 1,
                Kind::OnMiss { .. } => {}
                _ => self.inst(inst),
            }
            if open_guards == 0 && !entries.is_empty() {
                let (entries, back) = (std::mem::take(&mut entries), self.asm.here());
                self.detours.push(Detour { insts: &insts[start..=index], entries, back });
            }
        }
    }

    pub(super) fn detour(&mut self, Detour { insts, entries, back }: Detour<'_>) {
        let mut entries = entries.into_iter();
        for (index, inst) in insts.iter().enumerate() {
            let done = self.asm.label();
            match inst.kind {
                Kind::Guard(_) | Kind::Check(_) | Kind::Outcall(_, Some(_)) => {
                    let failed = entries.next().expect("the hot code has made one");
                    if index > 0 {
                        self.test(inst, failed);
                        self.asm.jump(None, done);
                    }
                    self.asm.bind(failed);
                    match inst.kind {
                        Kind::Outcall(request, _) => self.outcall(request),
                        _ => self.asm.op(Mov_r64_rm64, &[result(inst), SINK]),
                    }
                }
                Kind::OnMiss { request, replacement } => {
                    self.jump_on_sink(inst, Cond::NotEqual, done);
                    if let Some(request) = request {
                        self.pass_operands(&inst.operands[1..], request, done);
                        self.outcall(request);
                    }
                    if let Some(to @ Operand::Register(class, _)) = inst.result {
                        self.copy(class, to, Operand::frame(replacement));
                    }
                }
                Kind::EachLane { .. } | Kind::Collect { .. } | Kind::Deposit { .. } => {
                    self.jump_on_sink(inst, Cond::Equal, done);
                    self.inst(inst);
                }
                // An empty mask would never bring the sink's page in, and is very slow until then.
                Kind::X86(_) if let Some(pointer) = masked_store_through(inst) => {
                    self.asm.op(Cmp_r64_rm64, &[SINK, Operand::gpr(pointer)]);
                    self.asm.jump(Cond::Equal, done);
                    self.inst(inst);
                }
                Kind::Settle => {}
                _ => self.inst(inst),
            }
            self.asm.bind(done);
        }
        self.asm.jump(None, back);
    }

    /// Encodes the test of an instruction that can fail.
    fn test(&mut self, inst: &Inst, failed: Label) {
        match inst.kind {
            Kind::Guard(guard) => self.guard(&guard, inst, failed),
            Kind::Check(cond) | Kind::Outcall(_, Some(cond)) => self.asm.jump(cond, failed),
            _ => unreachable!("it cannot fail"),
        }
    }

    /// Jumps if the pointer, which is the first operand, compares so with the sink.
    fn jump_on_sink(&mut self, inst: &Inst, cond: Cond, target: Label) {
        self.asm.op(Cmp_r64_rm64, &[SINK, self.allocation.place(inst.operands[0])]);
        self.asm.jump(cond, target);
    }

    /// Puts a strip's access in the frame, or goes `back` if it has no active lane.
    fn pass_operands(&mut self, operands: &[Operand], request: Request, back: Label) {
        let [mask, base, dwords @ ..] = operands else {
            unreachable!("an access has a mask and a base")
        };
        self.mask_bits(EAX, *mask, back);
        self.asm.op(Mov_rm64_r64, &[Operand::frame(frame::MASK), EAX]);
        self.copy(Class::Gpr, Operand::frame(frame::BASE), *base);
        for (index, &dword) in dwords.iter().enumerate() {
            let class = match dword {
                Operand::Register(class, _) => class,
                Operand::Immediate(_) => Class::Gpr,
                _ => Class::Vector,
            };
            self.copy(
                class,
                Operand::frame(frame::argument(index, request.first_lane.into())),
                dword,
            );
        }
    }

    fn guard(&mut self, guard: &Guard, inst: &Inst, miss: Label) {
        let (asm, pointer) = (&mut self.asm, result(inst));
        let span = |field: i32| Operand::frame(guard.span + field);
        if guard.tests_flags {
            asm.jump(Cond::NotEqual, miss);
        }
        if let Some(&low) = inst.operands.first() {
            let (least, greatest) = guard.spread;
            asm.op(Lea_r32_m, &[EAX, Operand::Memory(Base::Register(number(low)), least)]);
            asm.op(Add_rm32_imm32, &[EAX, (greatest - least).into()]);
            asm.jump(Cond::Below, miss);
        }
        if guard.is_offset {
            asm.op(
                Lea_r64_m,
                &[EAX, Operand::Memory(Base::Register(number(pointer)), guard.extent)],
            );
            asm.op(Cmp_r64_rm64, &[EAX, span(frame::SPAN_LEN)]);
            asm.jump(Cond::Above, miss);
        } else {
            asm.op(Sub_r64_rm64, &[pointer, span(frame::SPAN_START)]);
            asm.op(Mov_r64_rm64, &[EAX, span(frame::SPAN_LEN)]);
            asm.op(Sub_r64_rm64, &[EAX, pointer]);
            asm.jump(Cond::Below, miss);
            asm.op(Cmp_rm64_imm32, &[EAX, guard.extent.into()]);
            asm.jump(Cond::Below, miss);
        }
        if guard.interleave != 0 {
            asm.op(Test_rm32_imm32, &[pointer, 3.into()]);
            asm.jump(Cond::NotEqual, miss);
            asm.op(Shl_rm64_imm8, &[pointer, i32::from(guard.interleave).into()]);
        }
        asm.op(Add_r64_rm64, &[pointer, span(frame::SPAN_HOST)]);
    }
}
