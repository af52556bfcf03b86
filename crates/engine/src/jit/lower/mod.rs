//! Picks x86 instructions for the IR.
//!
//! A block is cut into [`phases`], and each phase is lowered strip by strip. Most values are
//! lowered in their turn. The cheap ones that a user can absorb (conditions, negations, changes of
//! form), and loads, wait until something asks for them.

mod accumulators;
mod convert;
mod exit;
mod guard;
mod mask;
mod memory;
mod outcall;
mod phases;
mod prefetch;
mod product;
mod scalar;
mod shuffle;
mod tabled;
mod vector;
mod weave;

use iced_x86::Code::{self, *};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use wavesmith_semantics::ir::{self, Alu, Function, Op, Type, Value};
use wavesmith_semantics::{Mode, Reg};

use super::mir::{
    BUDGET, Base, Block, Class, Inst, Kind, Operand, Program, RAX, Terminator, VReg, VRegInfo,
};
use super::plan::{Plan, Plans, Shape};
use super::{Isa, frame};
use crate::effects::penalty_of;
use weave::Strand;

/// An instruction that generated code can hand to Rust.
pub struct Site {
    pub value: Value,
    pub plan: Plan,
    /// Where in the frame its guard remembers a span of global memory.
    pub span_slot: Option<usize>,
    /// For a uniform load, where in the sink its fast path reads.
    pub uniform_data: Option<i32>,
}

/// One strip of a value: a register, or for 64 bits one for each half of the lanes.
type Strip = [VReg; 2];

/// What is known only within one block.
#[derive(Default)]
struct Local {
    index: usize,
    insts: Vec<Inst>,
    /// Uniform values as vectors or masks.
    splats: FxHashMap<Value, Strip>,
    /// With AVX2, what masks were inverted from. Most of their users can do with that instead.
    inverses: FxHashMap<VReg, VReg>,
    groups: guard::Groups,
    /// By group of accesses: where it will be next, and the lines there that have been asked for.
    ahead: FxHashMap<usize, VReg>,
    prefetched: FxHashSet<(usize, i32)>,
    /// The 16-bit floats, side by side, that a vector was widened from.
    narrowed: FxHashMap<VReg, VReg>,
    /// The vector registers that the exit writes, by their value.
    vector_sets: FxHashMap<Value, SmallVec<[Reg; 1]>>,
}

struct Lowering<'a> {
    f: &'a Function,
    isa: Isa,
    width: usize,
    strips: usize,
    /// What the fast path of every access expects.
    plans: Plans,
    learnt: &'a Plans,
    program: Program,
    local: Local,
    /// By value: its block, whether anything uses it, and whether another block does.
    block_of: Vec<usize>,
    is_used: Vec<bool>,
    escapes: Vec<bool>,
    /// By value and strip. A uniform value has a general register, in its strip 0.
    lowered: Vec<Option<Strip>>,
    /// By load, the parts that are used.
    parts: FxHashMap<Value, SmallVec<[(usize, Value); 4]>>,
    /// The values that guest registers had on entry, by their place; and the constants.
    entry_values: FxHashMap<usize, SmallVec<[VReg; 1]>>,
    pooled: FxHashMap<SmallVec<[u32; 16]>, VReg>,
    products: product::Products,
    /// How many pointers have had their strides watched.
    strides: usize,
    sites: Vec<Site>,
    site_of: FxHashMap<Value, u32>,
}

/// Lowers a function that is entered in `mode`.
pub fn lower(f: &Function, mode: Mode, isa: Isa, learnt: &Plans) -> (Program, Vec<Site>) {
    let strips = f.lanes / isa.width();
    let mut l = Lowering {
        f,
        isa,
        width: isa.width(),
        strips,
        plans: Plans::default(),
        learnt,
        program: Program::default(),
        local: Local::default(),
        block_of: vec![usize::MAX; f.insts.len()],
        is_used: vec![false; f.insts.len()],
        escapes: vec![false; f.insts.len()],
        lowered: vec![None; f.insts.len() * strips],
        parts: FxHashMap::default(),
        entry_values: FxHashMap::default(),
        pooled: FxHashMap::default(),
        products: product::Products::new(accumulators::Accumulators::new(f)),
        strides: 0,
        sites: Vec::new(),
        site_of: FxHashMap::default(),
    };
    for (index, block) in f.blocks.iter().enumerate() {
        block.params.iter().chain(&block.body).for_each(|value| l.block_of[value.index()] = index);
        let args = block.body.iter().flat_map(|&value| f[value].args.iter().copied());
        for arg in args.chain(block.terminator.uses()) {
            l.is_used[arg.index()] = true;
            l.escapes[arg.index()] |= l.block_of[arg.index()] < index;
        }
        for &value in &block.body {
            if let Op::Part(part) = f[value].op {
                l.parts.entry(f[value].args[0]).or_default().push((part.into(), value));
            }
        }
    }
    let values = f.blocks.iter().flat_map(|block| &block.body);
    l.plans = values.filter_map(|&value| Some((value, l.choose_plan(value)?))).collect();
    for (index, block) in f.blocks.iter().enumerate() {
        l.local = Local { index, ..Local::default() };
        let lowered = l.block(block, mode);
        l.program.blocks.push(lowered);
    }
    (l.program, l.sites)
}

impl Lowering<'_> {
    fn block(&mut self, block: &ir::Block, mode: Mode) -> Block {
        let params = block.params.iter().flat_map(|&param| self.param(param)).collect();
        self.charge(&block.body);
        self.note_polling(&block.body);
        self.group_accesses(&block.body);
        if let ir::Terminator::Exit(exit) = &block.terminator {
            for &(reg, value) in exit.sets.iter().filter(|(reg, _)| reg.is_vector()) {
                self.local.vector_sets.entry(value).or_default().push(reg);
            }
        }
        self.body(&block.body);
        for &value in &block.body {
            if self.escapes[value.index()] {
                self.registers(value, self.f[value].varying);
            }
        }
        let terminator = match &block.terminator {
            ir::Terminator::Jump(target, args) => {
                let f = self.f;
                let passed = args.iter().zip(&f.blocks[*target].params);
                Terminator::Jump(
                    *target,
                    passed
                        .flat_map(|(&arg, &param)| self.registers(arg, f[param].varying))
                        .collect(),
                )
            }
            ir::Terminator::Branch(condition, arms) => {
                Terminator::Branch(self.flags(*condition), *arms)
            }
            ir::Terminator::Exit(exit) => self.exit(exit, mode),
        };
        self.settle_guards();
        Block { params, insts: std::mem::take(&mut self.local.insts), terminator, cold: block.cold }
    }

    fn param(&mut self, param: Value) -> Vec<VReg> {
        let ir::Inst { ty, varying, .. } = self.f[param];
        for strip in 0..if varying { self.strips } else { 1 } {
            let class = if varying { self.class_of(ty) } else { Class::Gpr };
            let first = self.vreg(class, None);
            let second = if varying && ty == Type::I64 { self.vreg(class, None) } else { first };
            self.define(param, strip, [first, second]);
        }
        self.registers(param, varying)
    }

    /// Every register of a value, in varying or uniform form.
    fn registers(&mut self, value: Value, varying: bool) -> Vec<VReg> {
        if !varying {
            return vec![self.gpr(value)];
        }
        let halves = if self.f[value].ty == Type::I64 { 2 } else { 1 };
        (0..self.strips)
            .flat_map(|strip| self.strip(value, strip).into_iter().take(halves))
            .collect()
    }

    /// Takes the whole block from the budget at once, and earns the credit of its rings.
    fn charge(&mut self, body: &[Value]) {
        let (mut instructions, mut penalty) = (0, 0);
        for op in body.iter().map(|&value| self.f[value].op) {
            instructions += if let Op::Count(count) = op { i64::from(count) } else { 0 };
            penalty += penalty_of(op);
        }
        if instructions + penalty != 0 {
            self.effect(
                Sub_rm64_imm32,
                &[Operand::gpr(BUDGET), Operand::Immediate(instructions + penalty)],
            );
        }
        let credit = body.iter().filter(|&&value| self.is_ring(value)).count() * self.strips;
        for (counter, amount) in [(frame::PENALTIES, penalty), (frame::RING_CREDIT, credit as i64)]
        {
            if amount != 0 {
                self.effect(Add_rm64_imm32, &[Operand::frame(counter), Operand::Immediate(amount)]);
            }
        }
    }

    /// A coherent load or a sleep, in a loop that stores nothing, probably waits for another
    /// workgroup.
    fn note_polling(&mut self, body: &[Value]) {
        let (f, here) = (self.f, self.local.index);
        if !body.iter().any(|&value| matches!(f[value].op, Op::Fence | Op::Sleep)) {
            return;
        }
        let stores =
            |block: &ir::Block| block.body.iter().any(|&it| matches!(f[it].op, Op::Store(_)));
        let (mut reached, mut pending) = (FxHashSet::default(), vec![here]);
        while let Some(block) = pending.pop().map(|index| &f.blocks[index]) {
            if !stores(block) {
                let successors = block.terminator.successors().iter();
                pending.extend(successors.filter(|&&next| reached.insert(next)));
            }
        }
        if reached.contains(&here) {
            self.effect(Mov_rm8_imm8, &[Operand::frame(frame::HAS_POLLED), 1.into()]);
        }
    }

    fn phase(&mut self, values: &[Value]) {
        // Otherwise the first strand would lower what the others take for granted from their start.
        for &value in values {
            self.taken_whole(value).for_each(|arg| _ = self.registers(arg, true));
        }
        let earlier = std::mem::take(&mut self.local.insts);
        let strands = (0..self.strips).map(|strip| self.strand(values, strip)).collect();
        self.local.insts = earlier;
        self.weave(strands);
        for value in values {
            if self.is_set_early(*value) {
                self.local.vector_sets.remove(value);
            }
        }
    }

    fn strand(&mut self, values: &[Value], strip: usize) -> Strand {
        let (mut loads, mut lengths) = (Vec::new(), Vec::with_capacity(values.len() + 1));
        for &value in values {
            let before = self.local.insts.len();
            if strip == 0 || self.f[value].varying {
                self.take_turn(value, strip, &mut loads);
            }
            lengths.push(self.local.insts.len() - before);
        }
        loads.into_iter().for_each(|load| self.load(load, strip));
        lengths.push(usize::MAX);
        Strand { insts: std::mem::take(&mut self.local.insts), lengths }
    }

    /// Lowers a strip of a value, unless it waits. `loads` are those that may still be waiting.
    fn take_turn(&mut self, value: Value, strip: usize, loads: &mut Vec<Value>) {
        let inst = &self.f[value];
        match inst.op {
            _ if self.is_outcall(value) => {
                if strip == 0 {
                    self.outcall(value);
                }
            }
            Op::Load(_) => loads.push(value),
            Op::Store(_) | Op::Atomic(..) => {
                loads.drain(..).for_each(|load| self.load(load, strip));
                self.store(value, strip);
            }
            // A locked instruction orders as `mfence` does, and sooner.
            Op::Fence => {
                self.effect(Xchg_rm64_r64, &[Operand::frame(frame::MASK), Operand::gpr(RAX)])
            }
            Op::FaultIf(_) => self.fault_if(value),
            Op::Tally(index) => self.tally(index, inst.args[0]),
            Op::Note(operation) => {
                let flag = Operand::frame(frame::NOTED + operation.index() as i32);
                self.effect(Mov_rm8_imm8, &[flag, 1.into()])
            }
            _ if self.waits_for_use(value) => {}
            _ if inst.varying || self.is_vector_operation(value) => _ = self.strip(value, strip),
            _ => _ = self.gpr(value),
        }
        if self.is_set_early(value) {
            self.write_back(value, strip);
            self.store_operand(value, strip);
        }
    }

    fn waits_for_use(&self, value: Value) -> bool {
        let inst = &self.f[value];
        matches!(inst.op, Op::Count(_) | Op::Sleep | Op::Part(_) | Op::ToMask)
            || matches!(inst.op, Op::Alu(Alu::Pack | Alu::Low | Alu::High)) && inst.varying
            || inst.ty == Type::Bool && !inst.varying
            || self.f.inverse_of(value).is_some()
    }

    /// Whether the exit's write of this value is made as soon as the value is.
    fn is_set_early(&self, value: Value) -> bool {
        self.f[value].varying && !self.waits_for_use(value)
    }

    fn plan(&self, value: Value) -> Option<Plan> {
        self.plans.get(&value).copied()
    }

    fn is_ring(&self, value: Value) -> bool {
        self.learnt.get(&value) == Some(&Plan::Ring)
    }

    fn choose_plan(&self, value: Value) -> Option<Plan> {
        let inst = &self.f[value];
        let shape = Shape::new(self.f, value, self.isa)?;
        Some(match inst.op {
            // LDS belongs to one thread, so a sum that nobody reads needs no atomic instruction.
            Op::Atomic(access, ir::Atomic::Add)
                if access.space == ir::Space::Lds
                    && access.bytes == 4
                    && !self.is_used[value.index()] =>
            {
                Plan::Scattered(access.space)
            }
            _ => self
                .learnt
                .get(&value)
                .map_or_else(|| shape.first_guess(), |&plan| shape.expectation(plan)),
        })
    }

    fn is_local(&self, value: Value) -> bool {
        self.block_of[value.index()] == self.local.index
    }

    fn known(&self, value: Value, strip: usize) -> Option<Strip> {
        self.lowered[value.index() * self.strips + strip]
    }

    fn define(&mut self, value: Value, strip: usize, registers: Strip) -> Strip {
        *self.lowered[value.index() * self.strips + strip].insert(registers)
    }

    fn class_of(&self, ty: Type) -> Class {
        if ty == Type::Bool { self.isa.pick(Class::Mask, Class::Vector) } else { Class::Vector }
    }

    fn vreg(&mut self, class: Class, home: Option<Operand>) -> VReg {
        self.program.vregs.push(VRegInfo { class, home });
        VReg(self.program.vregs.len() as u32 - 1)
    }

    fn home(&self, vreg: VReg) -> Option<Operand> {
        self.program.vregs[vreg.index()].home
    }

    /// A constant vector, or with a single dword a constant in a mask register.
    fn pool(&mut self, dwords: SmallVec<[u32; 16]>) -> VReg {
        if let Some(&known) = self.pooled.get(&dwords) {
            return known;
        }
        let pool = &mut self.program.pool;
        let start = pool.len().next_multiple_of(4 * dwords.len());
        pool.resize(start, 0);
        pool.extend(dwords.iter().flat_map(|dword| dword.to_le_bytes()));
        let class = if dwords.len() == 1 { Class::Mask } else { Class::Vector };
        let vreg = self.vreg(class, Some(Operand::Memory(Base::Pool, start as i32)));
        self.pooled.insert(dwords, vreg);
        vreg
    }

    /// Appends an instruction that has a result.
    fn push(&mut self, class: Class, inst: Inst) -> VReg {
        let result = self.vreg(class, None);
        self.local.insts.push(Inst { result: Some(result.into()), ..inst });
        result
    }

    fn op(&mut self, class: Class, code: Code, operands: &[Operand]) -> VReg {
        self.push(class, Inst::new(Kind::X86(code), operands))
    }

    /// An instruction that overwrites its first operand, `tied`.
    fn tied(&mut self, code: Code, tied: VReg, operands: &[Operand]) -> VReg {
        let class = self.program.vregs[tied.index()].class;
        self.push(class, Inst { tied: Some(tied), ..Inst::new(Kind::X86(code), operands) })
    }

    fn effect(&mut self, code: Code, operands: &[Operand]) {
        self.local.insts.push(Inst::new(Kind::X86(code), operands));
    }
}
