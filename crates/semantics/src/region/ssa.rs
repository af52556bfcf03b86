//! Replays the nodes in order with registers held in values, which yields SSA form.
//!
//! Every edge is a block that stays open until its target is built. A node with one way in just
//! continues that block, so a branch that folds leaves no trace.

use rustc_hash::FxHashMap;

use super::discover::{Edge, End, Graph, Place};
use super::facts::{Facts, Known};
use super::liveness::Liveness;
use crate::Reg;
use crate::ir::{Alu, Block, Builder, Draft, Exit, Expr, Op, Stop, Terminator, Type, Value};
use crate::register::RegSet;

/// A block without a terminator, apart from its draft. Its `id` is not its final place.
struct Head {
    id: usize,
    params: Vec<Value>,
    cold: bool,
}

/// The form in which registers cross from one block to another.
#[derive(Clone, Copy)]
enum Carrier {
    Plain(Reg),
    Mask(Reg),
    Double(Reg),
}

struct Ssa<'a> {
    b: &'a Builder,
    graph: &'a Graph,
    facts: &'a Facts,
    liveness: &'a Liveness,
    /// The open blocks that lead to each node.
    incoming: Vec<Vec<(Head, Draft)>>,
    /// The block and the parameters of each loop header that has been built.
    headers: FxHashMap<usize, (usize, Vec<Carrier>)>,
    is_past: Vec<bool>,
    /// The new value for each one in a node.
    replayed: Vec<Option<Value>>,
    blocks: Vec<Block>,
    /// The place in `blocks` for each id.
    places: Vec<usize>,
}

pub fn build(b: &Builder, graph: &Graph, facts: &Facts, liveness: &Liveness) -> Vec<Block> {
    let order = super::loops::reverse_postorder(graph);
    let written_in_loop = super::loops::written_in_loops(graph, &order);
    let mut ssa = Ssa {
        b,
        graph,
        facts,
        liveness,
        incoming: (0..graph.inside).map(|_| Vec::new()).collect(),
        headers: FxHashMap::default(),
        is_past: vec![false; graph.inside],
        replayed: vec![None; b.function().insts.len()],
        blocks: Vec::new(),
        places: Vec::new(),
    };
    let start = (ssa.new_head(), Draft::default());
    ssa.incoming[graph.entry].push(start);
    for index in order {
        ssa.is_past[index] = true;
        if let Some(head) = ssa.enter(index, written_in_loop.get(&index)) {
            ssa.replay(index, head);
        }
    }
    for block in &mut ssa.blocks {
        match &mut block.terminator {
            Terminator::Jump(target, _) => *target = ssa.places[*target],
            Terminator::Branch(_, targets) => *targets = targets.map(|id| ssa.places[id]),
            Terminator::Exit(_) => {}
        }
    }
    ssa.blocks
}

impl<'a> Ssa<'a> {
    fn new_head(&mut self) -> Head {
        self.places.push(usize::MAX);
        Head { id: self.places.len() - 1, params: Vec::new(), cold: false }
    }

    /// Ends the current block, and returns the registers as it leaves them.
    fn close(&mut self, head: Head, terminator: Terminator) -> FxHashMap<Reg, Value> {
        let Draft { body, registers, .. } = self.b.draft.take();
        self.places[head.id] = self.blocks.len();
        self.blocks.push(Block { params: head.params, body, terminator, cold: head.cold });
        registers
    }

    /// Ends the current block with a branch, and hands `each` the two blocks that follow.
    fn branch(
        &mut self,
        head: Head,
        condition: Value,
        mut each: impl FnMut(&mut Self, usize, Head),
    ) {
        let arms = [self.new_head(), self.new_head()];
        let registers = self.close(head, Terminator::Branch(condition, [arms[0].id, arms[1].id]));
        for (index, arm) in arms.into_iter().enumerate() {
            self.b.draft.replace(Draft::with_registers(registers.clone()));
            each(self, index, arm);
        }
    }

    /// Opens the block in which a node starts, unless nothing leads there.
    fn enter(&mut self, index: usize, written_in_loop: Option<&RegSet>) -> Option<Head> {
        let mut incoming = std::mem::take(&mut self.incoming[index]);
        let known = self.facts.at_start[index].filter(|_| !incoming.is_empty())?;
        let (mut head, carriers) = if incoming.len() == 1 && written_in_loop.is_none() {
            let (head, draft) = incoming.pop()?;
            self.b.draft.replace(draft);
            (head, Vec::new())
        } else {
            self.join(index, incoming, written_in_loop.copied().unwrap_or(RegSet::EMPTY), &known)
        };
        for reg in known.ones.iter() {
            self.b.set(reg, self.b.constant(reg.ty(), u64::MAX));
        }
        if written_in_loop.is_some() {
            self.headers.insert(index, (head.id, carriers));
            head = self.yield_if_over_budget(index, head);
        }
        Some(head)
    }

    /// Makes a block that all of `incoming` jump to, with a parameter for each register that they
    /// disagree on or that is in `changing`.
    fn join(
        &mut self,
        index: usize,
        incoming: Vec<(Head, Draft)>,
        mut changing: RegSet,
        known: &Known,
    ) -> (Head, Vec<Carrier>) {
        let live = self.liveness.at_start[index];
        let mut registers = incoming[0].1.registers.clone();
        for (_, Draft { registers: others, .. }) in &incoming[1..] {
            for reg in registers.keys().chain(others.keys()) {
                if registers.get(reg) != others.get(reg) {
                    changing.set(*reg, true);
                }
            }
        }
        registers.retain(|&reg, _| live.contains(reg));
        known.ones.iter().for_each(|reg| changing.set(reg, false));
        let carriers = self.carriers(changing.intersection(&live), known);
        let mut head = self.new_head();
        for (edge, draft) in incoming {
            self.b.draft.replace(draft);
            self.jump(edge, head.id, &carriers);
        }
        self.b.draft.replace(Draft::with_registers(registers));
        head.params = carriers.iter().map(|&carrier| self.receive(carrier)).collect();
        (head, carriers)
    }

    fn carriers(&self, mut registers: RegSet, known: &Known) -> Vec<Carrier> {
        let mut carriers = Vec::new();
        for reg in registers.iter() {
            if !registers.contains(reg) {
                continue;
            }
            let has_partner = registers.contains(reg.plus(1));
            let starts_mask_pair = has_partner && reg.index() % 2 == 0 && reg != Reg::SCC;
            let (carrier, is_pair) = match known.masks.contains(reg) {
                true if self.b.lanes() == 32 => (Carrier::Mask(reg), false),
                true if starts_mask_pair => (Carrier::Mask(reg), true),
                _ if known.doubles.contains(reg) && has_partner => (Carrier::Double(reg), true),
                _ => (Carrier::Plain(reg), false),
            };
            registers.set(reg.plus(1), has_partner && !is_pair);
            carriers.push(carrier);
        }
        carriers
    }

    fn receive(&self, carrier: Carrier) -> Value {
        let b = self.b;
        let param = match carrier {
            Carrier::Plain(reg) => b.param(reg.ty(), reg.is_vector()),
            Carrier::Mask(_) => b.param(Type::Bool, true),
            Carrier::Double(_) => b.param(Type::I64, true),
        };
        match carrier {
            Carrier::Plain(reg) => b.set(reg, param),
            Carrier::Mask(reg) => b.set_mask(reg, param),
            Carrier::Double(reg) => {
                b.set(reg, param.low());
                b.set(reg.plus(1), param.high());
            }
        }
        param.value
    }

    fn jump(&mut self, head: Head, target: usize, carriers: &[Carrier]) {
        let pair = |reg: Reg| self.read(reg).pack(self.read(reg.plus(1)));
        let args = carriers.iter().map(|&carrier| match carrier {
            Carrier::Plain(reg) => self.read(reg),
            Carrier::Mask(reg) if self.b.lanes() == 32 => self.read(reg).to_mask(),
            Carrier::Mask(reg) => pair(reg).to_mask(),
            Carrier::Double(reg) => pair(reg),
        });
        let args = args.map(|arg| arg.value).collect();
        self.close(head, Terminator::Jump(target, args));
    }

    /// A register's value. Conversions are made again in the block that asks, so that a loop does
    /// not turn its masks into integers for the sake of an exit.
    fn read(&self, reg: Reg) -> Expr<'a> {
        fn here(value: Expr<'_>) -> Expr<'_> {
            let conversions = [Op::Alu(Alu::Low), Op::Alu(Alu::High), Op::ToBits];
            let redone = conversions.into_iter().find_map(|op| {
                value.args(op).map(|[arg]| value.builder.op(op, &[here(arg).value]))
            });
            redone.unwrap_or(value)
        }
        here(self.b.get(reg))
    }

    fn yield_if_over_budget(&mut self, index: usize, head: Head) -> Head {
        let mut body = None;
        let over_budget = self.b.op(Op::OverBudget, &[]).value;
        self.branch(head, over_budget, |ssa, arm, head| match arm {
            0 => {
                let (place, live) = (ssa.graph.nodes[index].place, ssa.liveness.at_start[index]);
                ssa.exit_to(Head { cold: true, ..head }, Stop::Yield, place, live);
            }
            _ => body = Some(head),
        });
        body.expect("a branch has two arms")
    }

    fn exit_to(&mut self, head: Head, stop: Stop, place: Place, live: RegSet) {
        self.exit(head, stop, [place.pc, place.mode.0].map(|bits| self.b.u64(bits).value), live);
    }

    fn exit(&mut self, head: Head, stop: Stop, [pc, mode]: [Value; 2], live: RegSet) {
        let mut written = Vec::from_iter(self.b.draft.borrow().registers.keys().copied());
        written.retain(|&reg| live.contains(reg) && self.b.get(reg) != self.b.initial(reg));
        // What was all ones on entry need not be written so again.
        let full = self.facts.on_entry.ones;
        written.retain(|&reg| {
            !full.contains(reg) || self.b.get(reg).constant() != Some(reg.ty().ones())
        });
        written.sort_unstable();
        let sets = written.into_iter().map(|reg| (reg, self.read(reg).value)).collect();
        self.close(head, Terminator::Exit(Exit { stop, pc, mode, sets }));
    }

    fn follow(&mut self, head: Head, edge: &Edge) {
        let target = self.graph.target_inside(edge);
        if let Some(target) = target.filter(|&target| !self.is_past[target]) {
            self.incoming[target].push((head, self.b.draft.take()));
        } else if let Some((id, carriers)) = target.and_then(|target| self.headers.get(&target)) {
            self.jump(head, *id, &carriers.clone());
        } else {
            self.exit_to(head, Stop::Jump, edge.place, self.liveness.along(edge));
        }
    }

    fn translated(&self, value: Value) -> Value {
        let op = self.b.function()[value].op;
        match op {
            Op::Get(reg) => self.read(reg).value,
            Op::Const(_) | Op::Table(_) => value,
            _ => self.replayed[value.index()].expect("a needed value has been replayed"),
        }
    }

    fn replay(&mut self, index: usize, head: Head) {
        let (b, node) = (self.b, &self.graph.nodes[index]);
        b.op(Op::Count(node.instructions as u32), &[]);
        for &value in node.body.iter().filter(|&&value| self.liveness.is_needed(value)) {
            let mut inst = b.function()[value].clone();
            self.replayed[value.index()] = Some(if self.facts.is_ones(value) {
                b.constant(inst.ty, u64::MAX).value
            } else if inst.op == Op::Alu(Alu::Select) && self.facts.is_ones(inst.args[0]) {
                self.translated(inst.args[1])
            } else {
                inst.args.iter_mut().for_each(|arg| *arg = self.translated(*arg));
                b.op(inst.op, &inst.args).value
            });
        }
        let ends_with = match node.end {
            End::Goto => [b.bool(true).value; 2],
            End::Branch(condition) => [self.translated(condition); 2],
            End::Leave { pc, mode, .. } => [pc, mode].map(|value| self.translated(value)),
        };
        let live = self.liveness.at_end(node);
        let live_sets = node.sets.iter().filter(|&&(reg, _)| live.contains(reg));
        let sets: Vec<_> = live_sets.map(|&(reg, value)| (reg, self.translated(value))).collect();
        b.draft.borrow_mut().registers.extend(sets);
        match (&node.end, b.expr(ends_with[0]).constant()) {
            (&End::Leave { stop, .. }, _) => self.exit(head, stop, ends_with, live),
            (_, Some(holds)) => self.follow(head, &node.successors[usize::from(holds == 0)]),
            (_, None) => self.branch(head, ends_with[0], |ssa, arm, head| {
                ssa.follow(head, &node.successors[arm]);
            }),
        }
    }
}
