//! Encodes an allocated program.

mod guards;
mod moves;
mod scattered;

use iced_x86::Code::*;

use super::allocate::Allocation;
use super::assembler::{Assembler, Label};
use super::mir::{
    Base, Class, Cond, FRAME, Inst, Kind, Operand, Program, RAX, RCX, Request, Ring, Terminator,
};
use super::{Isa, entry, frame};

/// Constants followed by code.
pub struct MachineCode {
    pub bytes: Vec<u8>,
    pub entry: usize,
    /// Where the routines start that the rest calls.
    pub routines: usize,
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
    /// The routine that collects dwords, if it is called.
    collector: Option<Label>,
    /// A constant: the offsets of adjacent dwords.
    row: Operand,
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
    let row = Operand::Memory(Base::Pool, pool.len() as i32);
    pool.extend((0..64u32).step_by(4).flat_map(u32::to_le_bytes));
    let entry = pool.len();
    let asm = Assembler::new(pool);
    let (marks, detours, collector) = Default::default();
    let mut e = Emitter { asm, isa, allocation, marks, detours, collector, row };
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
    let routines = e.asm.position();
    if let Some(label) = e.collector {
        e.asm.bind(label);
        e.collecting_routine();
    }
    MachineCode { bytes: e.asm.finish(), entry, routines, marks: e.marks }
}

fn number(register: Operand) -> u8 {
    match register {
        Operand::Register(_, number) => number,
        other => unreachable!("{other:?} is no register"),
    }
}

impl<'a> Emitter<'a> {
    /// Encodes an instruction that is the same in both copies.
    fn inst(&mut self, inst: &Inst) {
        match inst.kind {
            Kind::X86(VEX_Vpmaskmovd_m256_ymm_ymm) => self.masked_store(inst, false),
            Kind::X86(VEX_Vpmaskmovq_m256_ymm_ymm) => self.masked_store(inst, true),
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
            Kind::Call { function, last } => self.call(function, &inst.operands, last),
            Kind::EachLane { transfer, bytes, displacement } => {
                self.each_lane(inst, transfer, bytes, displacement);
            }
            Kind::Deposit { displacement } => self.deposit(inst, displacement),
            Kind::Collect { bytes, first_lane, displacement } => {
                self.collect(inst, bytes, first_lane, displacement)
            }
            kind => unreachable!("{kind:?} is not encoded by itself"),
        }
    }

    /// AVX2's masked store is some 40 micro-operations on Zen 3, and most masks are full or empty.
    /// It also writes its elements one by one, so where lanes `are_wide` those are as large as the
    /// mask allows.
    fn masked_store(&mut self, inst: &Inst, are_wide: bool) {
        let [to, mask, from] = [0, 1, 2].map(|index| self.allocation.place(inst.operands[index]));
        let Operand::Memory(base, start) = to else { unreachable!("it stores to memory") };
        let done = self.asm.label();
        self.mask_bits(EAX, mask, done);
        let store_if_equal = |e: &mut Self, code, operands: &[Operand]| {
            let otherwise = e.asm.label();
            e.asm.jump(Cond::NotEqual, otherwise);
            e.asm.op(code, operands);
            e.asm.jump(None, done);
            e.asm.bind(otherwise);
        };
        self.asm.op(Cmp_rm32_imm32, &[EAX, 0xff.into()]);
        store_if_equal(self, VEX_Vmovups_ymmm256_ymm, &[to, from]);
        if are_wide {
            for half in 0..2 {
                let operands = [Operand::Memory(base, start + 16 * half), from, half.into()];
                self.asm.op(Cmp_rm32_imm32, &[EAX, (0xf << (4 * half)).into()]);
                store_if_equal(self, VEX_Vextractf128_xmmm128_ymm_imm8, &operands);
            }
            // The mask's bits come in pairs if each odd one equals the one below it.
            self.asm.op(Imul_r32_rm32_imm32, &[ECX, EAX, 2.into()]);
            self.asm.op(Xor_r32_rm32, &[ECX, EAX]);
            self.asm.op(Test_rm32_imm32, &[ECX, 0xaa.into()]);
            store_if_equal(self, VEX_Vpmaskmovq_m256_ymm_ymm, &[to, mask, from]);
        }
        self.asm.op(VEX_Vpmaskmovd_m256_ymm_ymm, &[to, mask, from]);
        self.asm.bind(done);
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

    fn call(&mut self, function: usize, arrays: &[Operand], last: usize) {
        // rdi, rsi, rdx, rcx and r8.
        let arguments = [7, 6, 2, 1, 8].map(Operand::gpr);
        let (rsp, r12) = (Operand::gpr(4), Operand::gpr(12));
        arguments.iter().zip(arrays).for_each(|(&to, &array)| self.asm.op(Lea_r64_m, &[to, array]));
        self.copy(Class::Gpr, arguments[arrays.len()], Operand::Immediate(last as i64));
        self.copy(Class::Gpr, EAX, Operand::Immediate(function as i64));
        self.copy(Class::Gpr, r12, rsp);
        self.asm.op(And_rm64_imm32, &[rsp, (-16).into()]);
        self.asm.op(Call_rm64, &[EAX]);
        self.copy(Class::Gpr, rsp, r12);
    }

    fn outcall(&mut self, request: Request) {
        self.asm.op(Mov_r32_imm32, &[EAX, Operand::Immediate(request.encode().into())]);
        let Some(Ring { is_store, offset }) = request.ring else {
            return self.asm.op(Call_rm64, &[Operand::frame(frame::OUTCALL)]);
        };
        self.asm.op(Mov_rm32_imm32, &[Operand::frame(frame::OFFSETS), offset.into()]);
        self.copy(Class::Gpr, ECX, Operand::Immediate(entry::ring(is_store) as i64));
        self.asm.op(Call_rm64, &[ECX]);
    }
}

/// The vector register that is never allocated.
pub const SCRATCH_VECTOR: u8 = 15;

fn result(inst: &Inst) -> Operand {
    inst.result.expect("this kind of instruction has a result")
}

fn scratch(class: Class) -> Operand {
    Operand::Register(class, if class == Class::Vector { SCRATCH_VECTOR } else { 0 })
}
