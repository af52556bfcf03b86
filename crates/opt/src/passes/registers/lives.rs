//! Splits the registers of one file into lives: the writes and reads that must share a number.

use std::ops::Range;

use rustc_hash::FxHashMap;
use wavesmith_analysis::{Block, Class, Destination, RegisterSet, Span};
use wavesmith_isa::{Access, Register, RegisterFile, Role};

use crate::{Flow, Function, FunctionKind, Hold, Op};

/// How many registers of a file can be renumbered.
pub(super) const SIZE: usize = 256;

pub(super) fn range(register: Register) -> Range<usize> {
    usize::from(register.index)..usize::from(register.index) + usize::from(register.dwords)
}

pub(super) fn registers(op: &Op, file: RegisterFile) -> impl Iterator<Item = Register> {
    op.operands().into_iter().filter_map(|it| it.register()).filter(move |it| it.file == file)
}

/// One dword's worth of a value.
pub(super) struct Life {
    /// The number that it has now.
    pub register: usize,
    /// Its number may change only by a multiple of this.
    pub alignment: usize,
    pub is_pinned: bool,
    /// The lives that must have other numbers.
    pub rivals: Vec<u32>,
    /// The lives whose numbers must be so much above its own.
    pub ties: Vec<(u32, i16)>,
}

pub(super) struct Lives {
    pub all: Vec<Life>,
    /// For each instruction, the life of the first dword of each of its [`registers`].
    pub of_operands: Vec<Vec<u32>>,
}

/// What an instruction needs the old contents of, and what it writes.
struct Effect {
    reads: RegisterSet,
    writes: RegisterSet,
}

/// The IR may name the value that an instruction updates as one more source, apart from its result.
fn result_and_old_value(op: &Op, file: RegisterFile) -> Option<[Register; 2]> {
    let operands = op.instruction().is_none().then(|| op.operands())?;
    let result = operands.iter().find(|it| it.access == Access::ReadWrite)?.register()?;
    let old = operands.iter().find(|it| it.role == Role::Vaddr)?.register()?;
    let fits = !op.step.is(Class::MEMORY) && [result.file, old.file] == [file; 2];
    (fits && result != old && result.dwords == old.dwords).then_some([result, old])
}

fn effect(op: &Op, file: RegisterFile, spares_lanes: bool) -> Effect {
    let (mut reads, mut writes) = (RegisterSet::EMPTY, RegisterSet::EMPTY);
    for it in op.step.uses.iter().filter(|it| it.file == file) {
        if it.writes {
            writes.insert_span(it.span);
        }
        if it.reads || spares_lanes {
            reads.insert_span(it.span);
        }
    }
    result_and_old_value(op, file).inspect(|[result, _]| reads.remove(*result));
    Effect { reads, writes }
}

/// Whether it reads all its sources before it writes anything, and is never run again.
fn may_reuse_sources(op: &Op) -> bool {
    op.step.is(Class::SALU | Class::VALU)
        && !op.step.is(Class::PINNED | Class::MATRIX | Class::DPP | Class::PERMLANE)
        && op.step.instruction.is_some_and(|it| it.halves().is_none())
        && op.step.uses.iter().all(|it| it.role.is_none() || it.span.numbers().len() == 1)
}

/// For each block, the registers at its start that may have a value and may be read.
struct Demands<'a> {
    function: &'a Function,
    flow: &'a Flow<'a>,
    effects: Vec<Effect>,
    wanted: Vec<RegisterSet>,
    defined: Vec<RegisterSet>,
}

impl<'a> Demands<'a> {
    fn new(
        function: &'a Function,
        flow: &'a Flow,
        file: RegisterFile,
        inputs: RegisterSet,
    ) -> Self {
        // Under a changing EXEC, a write leaves the old value in some lanes.
        let spares_lanes =
            file == RegisterFile::Vgpr && flow.steps.iter().any(|it| it.writes_exec());
        let effects = function.ops().map(|op| effect(op, file, spares_lanes)).collect();
        let blocks = flow.graph.blocks();
        let nothing = vec![RegisterSet::EMPTY; blocks.len()];
        let mut it = Self { function, flow, effects, wanted: nothing.clone(), defined: nothing };
        it.defined[0] = inputs;
        let mut is_settled = false;
        while !std::mem::replace(&mut is_settled, true) {
            for &index in flow.graph.order().iter().rev() {
                let wanted = it.wanted_within(&blocks[index])[0];
                is_settled &= std::mem::replace(&mut it.wanted[index], wanted) == wanted;
            }
            for &index in flow.graph.order() {
                let mut defined = it.defined[index];
                blocks[index].statements.clone().for_each(|at| defined |= &it.effects[at].writes);
                for &next in blocks[index].successors() {
                    let old = it.defined[next];
                    it.defined[next] |= &defined;
                    is_settled &= it.defined[next] == old;
                }
            }
        }
        it
    }

    /// Whether code that we do not see gets the registers after `block`.
    fn hands_over(&self, block: &Block) -> bool {
        block.leaves
            && (block.destination == Some(Destination::Outside) || !self.function.is_closed)
    }

    /// What may be read after each point of a block, from its start to its end.
    fn wanted_within(&self, block: &Block) -> Vec<RegisterSet> {
        let mut wanted = if self.hands_over(block) { RegisterSet::ALL } else { RegisterSet::EMPTY };
        block.successors().iter().for_each(|&next| wanted |= &self.wanted[next]);
        let mut sets = vec![wanted];
        for Effect { reads, writes } in self.effects[block.statements.clone()].iter().rev() {
            wanted -= writes;
            wanted |= reads;
            sets.push(wanted);
        }
        sets.reverse();
        sets
    }
}

impl Lives {
    /// `preset` is how many registers of the file the hardware may have set for a kernel.
    pub fn new(function: &Function, file: RegisterFile, preset: u8) -> Self {
        let flow = function.flow();
        let inputs = match function.kind {
            FunctionKind::Kernel => RegisterSet::from_iter([Register::new(file, 0, preset)]),
            _ => RegisterSet::ALL,
        };
        let demands = Demands::new(function, &flow, file, inputs);
        let mut lives = Self { all: Vec::new(), of_operands: Vec::new() };
        let mut at_starts = FxHashMap::default();
        let mut at_start = |lives: &mut Self, block: usize| {
            let mut current = [None; SIZE];
            let mut undefined = RegisterSet::ALL;
            undefined -= &demands.defined[block];
            let mut live = demands.wanted[block];
            live -= &undefined;
            for register in live.indices(file).map(usize::from).filter(|&it| it < SIZE) {
                let life =
                    *at_starts.entry((block, register)).or_insert_with(|| lives.add(register));
                lives.all[life as usize].is_pinned |= block == 0;
                current[register] = Some(life);
            }
            current
        };
        for (index, block) in flow.graph.blocks().iter().enumerate() {
            let mut current = at_start(&mut lives, index);
            for (at, after) in block.statements.clone().zip(&demands.wanted_within(block)[1..]) {
                lives.pass(&demands, at, file, after, &mut current);
            }
            for &life in current.iter().flatten().filter(|_| demands.hands_over(block)) {
                lives.all[life as usize].is_pinned = true;
            }
            for &next in block.successors() {
                let pairs = current.into_iter().zip(at_start(&mut lives, next));
                pairs.filter_map(|(a, b)| a.zip(b)).for_each(|(a, b)| lives.tie(a, b, 0));
            }
        }
        lives
    }

    fn add(&mut self, register: usize) -> u32 {
        let (rivals, ties) = (Vec::new(), Vec::new());
        self.all.push(Life { register, alignment: 1, is_pinned: false, rivals, ties });
        self.all.len() as u32 - 1
    }

    fn tie(&mut self, low: u32, high: u32, distance: i16) {
        self.all[low as usize].ties.push((high, distance));
        self.all[high as usize].ties.push((low, -distance));
    }

    /// Goes past an instruction. `current` holds the life in each register.
    fn pass(
        &mut self,
        demands: &Demands,
        at: usize,
        file: RegisterFile,
        wanted_after: &RegisterSet,
        current: &mut [Option<u32>; SIZE],
    ) {
        let (node, Effect { reads, writes }) = (demands.flow.node(at), &demands.effects[at]);
        let op = node.as_op().expect("a flow holds only instructions");
        let has = |set: &RegisterSet, index: usize| {
            set.overlaps_span(Span::of(Register::new(file, index as u16, 1)))
        };
        let mut own: Vec<usize> = registers(op, file).flat_map(range).collect();
        own.sort_unstable();
        own.dedup();
        for &register in &own {
            let old = current[register].filter(|_| has(reads, register));
            current[register] = Some(old.unwrap_or_else(|| self.add(register)));
        }
        let life = |register: usize| current[register].expect("it has just been given one");
        // A VOPD pair has rules about the banks of its registers.
        let is_pair = op.instruction().is_some_and(|it| it.halves().is_some());
        for span in registers(op, file).map(range) {
            span.clone().skip(1).for_each(|it| self.tie(life(it - 1), life(it), 1));
            let first = &mut self.all[life(span.start) as usize];
            let alignment = if is_pair { 4 } else { span.len().next_power_of_two().min(4) };
            first.alignment = first.alignment.max(alignment);
            first.is_pinned |= node.hold != Hold::Free;
        }
        if let Some(pair) = result_and_old_value(op, file) {
            let [result, old] = pair.map(|it| life(it.index.into()));
            self.tie(result, old, 0);
        }
        self.of_operands.push(registers(op, file).map(|it| life(it.index.into())).collect());
        let ends = |it: usize| own.contains(&it) && !has(wanted_after, it);
        let is_reusable = |it: usize| ends(it) && !has(writes, it) && may_reuse_sources(op);
        for result in own.iter().filter(|&&it| has(writes, it)).map(|&it| life(it)) {
            let others = (0..SIZE).filter(|&it| current[it].is_some() && !is_reusable(it));
            for other in others.map(life).filter(|&other| other != result) {
                self.all[result as usize].rivals.push(other);
                self.all[other as usize].rivals.push(result);
            }
        }
        own.iter().filter(|&&it| ends(it)).for_each(|&it| current[it] = None);
    }
}
