//! Encodes an allocated program.
//!
//! The code from a guard to its last access is encoded twice, with the same registers. The hot copy
//! trusts the guards. A guard that fails jumps to the careful copy, out of line, in which each
//! access asks whether it needs its slow path.

use iced_x86::Code::{self, *};

use super::allocate::{Allocation, Move};
use super::assembler::{Assembler, Label};
use super::mir::{
    Base, Class, Cond, FRAME, Guard, Inst, Kind, Operand, Program, RAX, RCX, Request, Terminator,
    Transfer,
};
use super::{Isa, frame};

/// Constants followed by code.
pub struct MachineCode {
    pub bytes: Vec<u8>,
    pub entry: usize,
    /// Where each site's fast path starts, in ascending order.
    pub marks: Vec<(usize, u32)>,
}

const EAX: Operand = Operand::Register(Class::Gpr, RAX);
const ECX: Operand = Operand::Register(Class::Gpr, RCX);
const SINK: Operand = Operand::Register(Class::Gpr, FRAME);

struct Emitter<'a> {
    asm: Assembler,
    isa: Isa,
    allocation: &'a Allocation,
    marks: Vec<(usize, u32)>,
    detours: Vec<Detour<'a>>,
}

/// Instructions to encode out of line.
struct Detour<'a> {
    insts: &'a [Inst],
    /// Where the hot code enters, for each instruction that can fail.
    entries: Vec<Label>,
    back: Label,
}

pub fn emit(program: Program, allocation: &Allocation, isa: Isa) -> MachineCode {
    let Program { blocks, mut pool, .. } = program;
    pool.resize(pool.len().next_multiple_of(64), 0);
    let entry = pool.len();
    let asm = Assembler::new(pool);
    let mut e = Emitter { asm, isa, allocation, marks: Vec::new(), detours: Vec::new() };
    let labels: Vec<Label> = blocks.iter().map(|_| e.asm.label()).collect();
    // A branch goes straight past an arm that only jumps on.
    let past = |index: usize| match blocks[index].terminator {
        Terminator::Jump(target, _)
            if blocks[index].insts.is_empty() && allocation.edges[index].is_empty() =>
        {
            Some(target)
        }
        _ => None,
    };
    let mut is_skipped = vec![false; blocks.len()];
    for block in &blocks {
        if let Terminator::Branch(_, arms) = block.terminator {
            arms.into_iter().for_each(|arm| is_skipped[arm] = past(arm).is_some());
        }
    }
    let mut order: Vec<usize> = (0..blocks.len()).filter(|&index| !is_skipped[index]).collect();
    order.sort_by_key(|&index| blocks[index].cold);
    for (place, &index) in order.iter().enumerate() {
        e.asm.bind(labels[index]);
        e.hot_block(&blocks[index].insts);
        let next = order.get(place + 1).copied();
        let last = match blocks[index].terminator {
            Terminator::Jump(target, _) => {
                e.parallel_move(allocation.edges[index].clone());
                target
            }
            Terminator::Branch(cond, arms) => {
                let [then, otherwise] = arms.map(|arm| past(arm).unwrap_or(arm));
                let (cond, taken, last) = if Some(then) == next {
                    (cond.inverse(), otherwise, then)
                } else {
                    (cond, then, otherwise)
                };
                e.asm.jump(cond, labels[taken]);
                last
            }
            Terminator::Return(code) => {
                e.asm.op(Mov_r32_imm32, &[EAX, Operand::Immediate(code.into())]);
                e.asm.op(Retnq, &[]);
                continue;
            }
        };
        if Some(last) != next {
            e.asm.jump(None, labels[last]);
        }
    }
    std::mem::take(&mut e.detours).into_iter().for_each(|detour| e.detour(detour));
    MachineCode { bytes: e.asm.finish(), entry, marks: e.marks }
}

fn number(register: Operand) -> u8 {
    match register {
        Operand::Register(_, number) => number,
        other => unreachable!("{other:?} is no register"),
    }
}

impl<'a> Emitter<'a> {
    fn hot_block(&mut self, insts: &'a [Inst]) {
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

    fn detour(&mut self, Detour { insts, entries, back }: Detour<'_>) {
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
                Kind::EachLane { .. } => {
                    self.jump_on_sink(inst, Cond::Equal, done);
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

    /// Encodes an instruction that is the same in both copies.
    fn inst(&mut self, inst: &Inst) {
        match inst.kind {
            Kind::X86(code) => {
                let operands = inst.result.iter().chain(&inst.operands);
                let operands: arrayvec::ArrayVec<_, 5> =
                    operands.map(|&o| self.allocation.place(o)).collect();
                self.asm.masked(code, &operands, inst.mask.map(number));
            }
            Kind::Move(class) => self.copy(class, result(inst), inst.operands[0]),
            Kind::Spill(vreg) => {
                if let (Some(slot), Operand::Register(class, _)) =
                    (self.allocation.slot(vreg), inst.operands[0])
                {
                    self.copy(class, slot, inst.operands[0]);
                }
            }
            Kind::Mark(site) => self.marks.push((self.asm.position(), site)),
            Kind::Outcall(request, None) => self.outcall(request),
            Kind::EachLane { transfer, bytes, displacement } => {
                self.each_lane(inst, transfer, bytes, displacement);
            }
            kind => unreachable!("{kind:?} is not encoded by itself"),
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

    /// Puts a strip's mask, or the immediate that stands for it, in `to`; jumps if it is empty.
    fn mask_bits(&mut self, to: Operand, mask: Operand, if_empty: Label) {
        if let Operand::Immediate(_) = mask {
            return self.copy(Class::Gpr, to, mask);
        }
        let (class, code) =
            self.isa.pick((Class::Mask, VEX_Kmovw_r32_kr), (Class::Vector, VEX_Vmovmskps_r32_ymm));
        let mask = self.in_register(class, mask);
        self.asm.op(code, &[to, mask]);
        self.asm.op(Test_rm32_r32, &[to, to]);
        self.asm.jump(Cond::Equal, if_empty);
    }

    fn outcall(&mut self, request: Request) {
        self.asm.op(Mov_r32_imm32, &[EAX, Operand::Immediate(request.encode().into())]);
        self.asm.op(Call_rm64, &[Operand::frame(frame::OUTCALL)]);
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

    /// A scalar loop does as well as the hardware's gather, serves every width and both
    /// instruction sets, and moves each lane's bytes in one piece.
    fn each_lane(&mut self, inst: &Inst, transfer: Transfer, bytes: u8, displacement: i32) {
        let (offset, done) = (result(inst), self.asm.label());
        self.mask_bits(ECX, inst.operands[1], done);
        let again = self.asm.here();
        let by_lane =
            |scale, displacement| Operand::Indexed { base: FRAME, index: RAX, scale, displacement };
        self.asm.op(Tzcnt_r32_rm32, &[EAX, ECX]);
        self.asm.op(Mov_r32_rm32, &[offset, by_lane(4, frame::OFFSETS)]);
        if bytes > 8 {
            self.asm.op(Add_r32_rm32, &[EAX, EAX]);
        }
        let staged = |skip: i32| by_lane(bytes.clamp(4, 8), frame::STAGED + skip);
        let guest = |skip: i32| Operand::Indexed {
            base: number(inst.operands[0]),
            index: number(offset),
            scale: 1,
            displacement: displacement + skip,
        };
        let xmm = Operand::Register(Class::Vector, SCRATCH_VECTOR);
        let narrow = |codes: [Code; 4]| codes[bytes.ilog2() as usize];
        let steps: &[(Code, &[Operand])] = match (transfer, bytes) {
            (Transfer::Add, _) => {
                &[(Mov_r32_rm32, &[EAX, staged(0)]), (Add_rm32_r32, &[guest(0), EAX])]
            }
            (Transfer::Load, 16) => &[
                (VEX_Vmovups_xmm_xmmm128, &[xmm, guest(0)]),
                (VEX_Vmovups_xmmm128_xmm, &[staged(0), xmm]),
            ],
            (Transfer::Store, 16) => &[
                (VEX_Vmovups_xmm_xmmm128, &[xmm, staged(0)]),
                (VEX_Vmovups_xmmm128_xmm, &[guest(0), xmm]),
            ],
            (Transfer::Load, 12) => &[
                (VEX_Vmovq_xmm_xmmm64, &[xmm, guest(0)]),
                (VEX_Vpinsrd_xmm_xmm_rm32_imm8, &[xmm, xmm, guest(8), 2.into()]),
                (VEX_Vmovups_xmmm128_xmm, &[staged(0), xmm]),
            ],
            (Transfer::Store, 12) => &[
                (VEX_Vmovups_xmm_xmmm128, &[xmm, staged(0)]),
                (VEX_Vmovq_xmmm64_xmm, &[guest(0), xmm]),
                (VEX_Vpextrd_rm32_xmm_imm8, &[guest(8), xmm, 2.into()]),
            ],
            (Transfer::Load, _) => &[
                (
                    narrow([Movzx_r32_rm8, Movzx_r32_rm16, Mov_r32_rm32, Mov_r64_rm64]),
                    &[offset, guest(0)],
                ),
                (if bytes == 8 { Mov_rm64_r64 } else { Mov_rm32_r32 }, &[staged(0), offset]),
            ],
            (Transfer::Store, _) => &[
                (if bytes == 8 { Mov_r64_rm64 } else { Mov_r32_rm32 }, &[EAX, staged(0)]),
                (narrow([Mov_rm8_r8, Mov_rm16_r16, Mov_rm32_r32, Mov_rm64_r64]), &[guest(0), EAX]),
            ],
        };
        steps.iter().for_each(|&(code, operands)| self.asm.op(code, operands));
        self.asm.op(VEX_Blsr_r32_rm32, &[ECX, ECX]);
        self.asm.jump(Cond::NotEqual, again);
        self.asm.bind(done);
    }

    /// `from`, or a copy of it in the class's scratch register.
    fn in_register(&mut self, class: Class, from: Operand) -> Operand {
        if let Operand::Register(..) = from {
            return from;
        }
        let scratch =
            Operand::Register(class, if class == Class::Vector { SCRATCH_VECTOR } else { 0 });
        self.copy(class, scratch, from);
        scratch
    }

    /// Copies a value and keeps the flags.
    fn copy(&mut self, class: Class, to: Operand, from: Operand) {
        let is_dword_home = matches!(from, Operand::Memory(..));
        let (to, from) = (self.allocation.place(to), self.allocation.place(from));
        let (load, store) = match class {
            Class::Gpr => (Mov_r64_rm64, Mov_rm64_r64),
            Class::Mask => (VEX_Kmovw_kr_km16, VEX_Kmovw_m16_kr),
            Class::Vector => self.isa.pick(
                (EVEX_Vmovups_zmm_k1z_zmmm512, EVEX_Vmovups_zmmm512_k1z_zmm),
                (VEX_Vmovups_ymm_ymmm256, VEX_Vmovups_ymmm256_ymm),
            ),
        };
        let load = match from {
            Operand::Immediate(bits) if u32::try_from(bits).is_ok() => Mov_r32_imm32,
            Operand::Immediate(_) => Mov_r64_imm64,
            Operand::Memory(..) if class == Class::Gpr && is_dword_home => Mov_r32_rm32,
            _ => load,
        };
        let through = match (to, from) {
            _ if to == from => return,
            (Operand::Register(..), _) => return self.asm.op(load, &[to, from]),
            (_, Operand::Register(..)) => from,
            _ => {
                let scratch = Operand::Register(
                    class,
                    if class == Class::Vector { SCRATCH_VECTOR } else { 0 },
                );
                self.asm.op(load, &[scratch, from]);
                scratch
            }
        };
        self.asm.op(store, &[to, through]);
    }

    /// Makes copies as if all at once.
    fn parallel_move(&mut self, mut moves: Vec<Move>) {
        let allocation = self.allocation;
        let overwrites =
            |one: &Move, other: &Move| allocation.place(one.to) == allocation.place(other.from);
        while !moves.is_empty() {
            let before = moves.len();
            for index in (0..before).rev() {
                if !moves.iter().any(|other| overwrites(&moves[index], other)) {
                    let Move { class, to, from } = moves.swap_remove(index);
                    self.copy(class, to, from);
                }
            }
            if moves.len() == before {
                // Only cycles are left. One opens up when a source moves out of the way.
                self.copy(moves[0].class, allocation.parking(), moves[0].from);
                moves[0].from = allocation.parking();
            }
        }
    }
}

/// The vector register that is never allocated.
pub const SCRATCH_VECTOR: u8 = 15;

fn result(inst: &Inst) -> Operand {
    inst.result.expect("this kind of instruction has a result")
}
