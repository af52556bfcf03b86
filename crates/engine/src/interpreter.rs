//! Runs the IR one instruction at a time, over whole waves. It is the JIT's reference.

use wavesmith_semantics::ir::{
    Apply, Function, Inst, MAX_LANES, Op, Stop, Terminator, Type, Value,
};
use wavesmith_semantics::{Mode, set_bits};

use crate::effects::{Memory, Operands, dword_args, full_fence, penalty_of};
use crate::worker::Budget;
use crate::{Fault, Wave, wave};

/// Where each value of a function lies among the interpreter's cells.
pub struct Layout {
    starts: Vec<u32>,
    cells: usize,
}

impl Layout {
    pub fn new(f: &Function) -> Layout {
        let mut layout = Layout { starts: vec![0; f.insts.len()], cells: 0 };
        let in_blocks = f.blocks.iter().flat_map(|block| block.params.iter().chain(&block.body));
        for &value in f.floating.iter().chain(in_blocks) {
            layout.starts[value.index()] = layout.cells as u32;
            layout.cells += width(f, value) * result_dwords(f, value);
        }
        layout
    }
}

/// How many cells a value has per dword of a load.
fn width(f: &Function, value: Value) -> usize {
    if f[value].varying { f.lanes } else { 1 }
}

fn result_dwords(f: &Function, value: Value) -> usize {
    match f[value].op {
        Op::Product(product) => product.0.dwords()[2] / f.lanes,
        op => op.parts().unwrap_or(1),
    }
}

/// One thread's working memory.
#[derive(Default)]
pub struct Interpreter {
    /// Every value, zero-extended: one cell if uniform, else one per lane.
    cells: Vec<u64>,
    /// A jump's arguments, on their way to parameters that may be among them.
    passed: Vec<u64>,
    pub operands: Box<Operands>,
    /// Whether no compiled code will take over. Each operation then costs the wave's budget one
    /// more, since a million heavy instructions would hold off a time-out for many seconds.
    pub is_alone: bool,
}

/// Applies an operation to each lane.
struct EachLane<'a> {
    args: [&'a [u64]; 3],
    result: &'a mut [u64],
}

impl Apply for EachLane<'_> {
    type Output = ();

    #[inline(always)]
    fn apply(self, operation: impl Fn(u64, u64, u64) -> u64) {
        let [a, b, c] = self.args;
        for (((result, &a), &b), &c) in self.result.iter_mut().zip(a).zip(b).zip(c) {
            *result = operation(a, b, c);
        }
    }
}

/// The values that have been computed.
#[derive(Clone, Copy)]
struct Values<'a> {
    f: &'a Function,
    layout: &'a Layout,
    cells: &'a [u64],
}

impl<'a> Values<'a> {
    fn cells(self, value: Value) -> &'a [u64] {
        &self.cells[self.layout.starts[value.index()] as usize..][..width(self.f, value)]
    }

    fn uniform(self, value: Value) -> u64 {
        self.cells(value)[0]
    }

    /// The value in each lane, without end.
    fn lanes(self, value: Value) -> impl Iterator<Item = u64> {
        let cells = self.cells(value);
        (0..).map(move |lane: usize| cells[lane & (cells.len() - 1)])
    }

    fn bits(self, mask: Value) -> u64 {
        self.lanes(mask).zip(0..self.f.lanes).fold(0, |bits, (set, lane)| bits | set << lane)
    }

    fn copy(self, value: Value, to: &mut [u32]) {
        to.iter_mut().zip(self.lanes(value)).for_each(|(to, bits)| *to = bits as u32);
    }
}

impl Interpreter {
    /// Runs a wave through a function, and says why it left. `observe` sees each access.
    pub fn run(
        &mut self,
        (f, layout): (&Function, &Layout),
        mut wave: Wave<&mut [u32]>,
        memory: &mut Memory<'_>,
        budget: &mut Budget,
        observe: &mut dyn FnMut(Value, &Operands),
    ) -> Result<Stop, Box<Fault>> {
        if self.cells.len() < layout.cells {
            self.cells.resize(layout.cells, 0);
        }
        let start = |value: Value| layout.starts[value.index()] as usize;
        for &value in &f.floating {
            let cells = &mut self.cells[start(value)..][..width(f, value)];
            match f[value].op {
                Op::Const(bits) => cells[0] = bits,
                Op::Table(index) => extend(cells, &f.tables[index as usize]),
                Op::Argument(index) => cells[0] = memory.arguments[usize::from(index)].into(),
                Op::Get(reg) => extend(cells, wave.register(reg)),
                op => unreachable!("{op:?} does not float"),
            }
        }
        let mut block = &f.blocks[0];
        loop {
            for &value in &block.body {
                // Arguments dominate their uses, so they lie earlier.
                let (earlier, rest) = self.cells.split_at_mut(start(value));
                let result = &mut rest[..width(f, value) * result_dwords(f, value)];
                let values = Values { f, layout, cells: earlier };
                execute(&f[value], values, result, &mut self.operands, memory, budget)?;
                if matches!(f[value].op, Op::Load(_) | Op::Store(_) | Op::Atomic(..)) {
                    observe(value, &self.operands);
                }
            }
            budget.penalise(if self.is_alone { block.body.len() as i64 } else { 0 });
            let values = Values { f, layout, cells: &self.cells };
            match &block.terminator {
                Terminator::Branch(condition, targets) => {
                    block = &f.blocks[targets[usize::from(values.uniform(*condition) == 0)]];
                }
                Terminator::Jump(target, args) => {
                    block = &f.blocks[*target];
                    self.passed.clear();
                    for (&param, &arg) in block.params.iter().zip(args) {
                        self.passed.extend(values.lanes(arg).take(width(f, param)));
                    }
                    if let Some(&first) = block.params.first() {
                        self.cells[start(first)..][..self.passed.len()]
                            .copy_from_slice(&self.passed);
                    }
                }
                Terminator::Exit(exit) => {
                    for &(reg, value) in &exit.sets {
                        values.copy(value, wave.register_mut(reg));
                    }
                    wave.set_pc(values.uniform(exit.pc));
                    wave.set_mode(Mode(values.uniform(exit.mode)));
                    wave.words[wave::LINK] = exit.link.0 + values.uniform(exit.link.1) as u32;
                    return Ok(exit.stop);
                }
            }
        }
    }
}

fn extend(cells: &mut [u64], dwords: &[u32]) {
    cells.iter_mut().zip(dwords).for_each(|(cell, &dword)| *cell = dword.into());
}

fn execute(
    inst: &Inst,
    values: Values<'_>,
    result: &mut [u64],
    operands: &mut Operands,
    memory: &mut Memory<'_>,
    budget: &mut Budget,
) -> Result<(), Box<Fault>> {
    let (f, args) = (values.f, &inst.args[..]);
    budget.penalise(penalty_of(inst.op));
    match inst.op {
        Op::Alu(alu) => {
            let mut splats = [None; 3];
            let mut lanes = [&[0; MAX_LANES][..]; 3];
            for ((lanes, splat), &arg) in lanes.iter_mut().zip(&mut splats).zip(args) {
                *lanes = values.cells(arg);
                if lanes.len() < result.len() {
                    *lanes = splat.insert([lanes[0]; MAX_LANES]);
                }
            }
            alu.evaluate(f[args[0]].ty, EachLane { args: lanes, result });
        }
        Op::ToBits => result[0] = values.bits(args[0]),
        Op::Any => result[0] = (values.bits(args[0]) != 0).into(),
        Op::ToMask => {
            let bits = values.uniform(args[0]);
            result.iter_mut().enumerate().for_each(|(lane, set)| *set = bits >> lane & 1);
        }
        Op::Permute => {
            let source = values.cells(args[0]);
            for (result, lane) in result.iter_mut().zip(values.lanes(args[1])) {
                *result = source[lane as usize % source.len()];
            }
        }
        Op::Part(index) => {
            let start = values.layout.starts[args[0].index()] as usize;
            result.copy_from_slice(
                &values.cells[start + usize::from(index) * result.len()..][..result.len()],
            );
        }
        Op::Call(_) | Op::Load(_) | Op::Store(_) | Op::Atomic(..) => {
            let lanes = if inst.varying { f.lanes } else { 1 };
            operands.mask = if inst.varying { values.bits(args[0]) } else { 1 };
            if !matches!(inst.op, Op::Call(_)) {
                operands.base = values.uniform(args[1]);
            }
            for (to, &arg) in operands.dwords.iter_mut().zip(dword_args(inst)) {
                values.copy(arg, &mut to[..lanes]);
            }
            memory.perform(inst, operands)?;
            for (cells, dwords) in result.chunks_mut(lanes).zip(&operands.results) {
                extend(cells, dwords);
            }
            if inst.ty == Type::I64 {
                for lane in set_bits(operands.mask) {
                    result[lane] |= u64::from(operands.results[1][lane]) << 32;
                }
            }
        }
        Op::Hook(site) if values.uniform(args[0]) != 0 => {
            let (scalars, vectors) = args[1..].split_at(site.scalars.into());
            for (to, &arg) in operands.scalars.iter_mut().zip(scalars) {
                *to = values.uniform(arg);
            }
            for (to, &arg) in operands.dwords.iter_mut().zip(vectors) {
                values.copy(arg, &mut to[..f.lanes]);
            }
            memory.hook(f, site, args.len(), operands);
            for (cells, dwords) in result.chunks_mut(f.lanes).zip(&operands.results) {
                extend(cells, dwords);
            }
        }
        Op::Hook(_) => {}
        Op::Tally(index) => {
            memory.attachments.tallies.iter().for_each(|it| it.add(index, values.uniform(args[0])))
        }
        Op::Total(index) => {
            result[0] = memory.attachments.tallies.as_ref().map_or(0, |it| it.get(index))
        }
        Op::Product(product) => {
            let mut dwords = vec![0; args.len() * f.lanes];
            dwords.chunks_mut(f.lanes).zip(args).for_each(|(to, &arg)| values.copy(arg, to));
            let (factors, sums) = dwords.split_at_mut(args.len() * f.lanes - result.len());
            let (a, b) = factors.split_at(product.0.dwords()[0]);
            product.0.multiply(a, b, sums);
            extend(result, sums);
        }
        Op::Fence => full_fence(),
        Op::FaultIf(index) if values.uniform(args[0]) != 0 => {
            return Err(Fault::raised(f, index, memory.wave));
        }
        Op::FaultIf(_) | Op::Sleep => {}
        Op::Note(operation) => operands.noted[operation.index()] = 1,
        Op::Count(instructions) => budget.left -= i64::from(instructions),
        Op::OverBudget => result[0] = (budget.left < 0).into(),
        Op::Const(_) | Op::Table(_) | Op::Get(_) | Op::Argument(_) | Op::Param => {
            unreachable!("in a block's body")
        }
    }
    Ok(())
}
