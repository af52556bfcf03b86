//! Replays the nodes in order with registers held in values, which yields SSA form.
//!
//! Every edge is a block that stays open until its target is built. A node with one way in just
//! continues that block, so a branch that folds leaves no trace.

mod joins;
mod special;

use joins::{Carrier, Hope, Hopes};
use rustc_hash::FxHashMap;
use special::Checkpoint;

use super::discover::{Edge, End, Graph, Place};
use super::facts::Facts;
use super::liveness::Liveness;
use super::{Entry, Fact, Links, Precision, Premises, Specifics};
use crate::ir::{Alu, Block, Builder, Draft, Exit, Expr, Op, Speculation, Stop, Terminator, Value};
use crate::register::RegSet;
use crate::{Mode, Reg};

/// After so many builds, no loop hopes for anything.
const MAX_BUILDS: usize = 8;

/// What the earlier steps have found.
#[derive(Clone, Copy)]
pub struct Survey<'a> {
    pub entry: &'a Entry,
    pub graph: &'a Graph,
    pub facts: &'a Facts,
    pub liveness: &'a Liveness,
    pub instruments: &'a [&'a dyn super::Instrument],
}

/// A block without a terminator, apart from its draft. Its `id` is not its final place.
struct Head {
    id: usize,
    params: Vec<Value>,
    cold: bool,
    checkpoint: Option<Checkpoint>,
}

struct Ssa<'a> {
    b: &'a Builder,
    survey: Survey<'a>,
    links: &'a mut dyn Links,
    hopes: &'a Hopes,
    most_hope: Hope,
    /// The hopes that this build has belied.
    disappointments: Hopes,
    /// What registers are known to hold on entry.
    initial: FxHashMap<Reg, Value>,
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
    /// The blocks whose exits lead to a known place. They are linked only if this build stands.
    unlinked: Vec<(usize, Place, Option<Premises>)>,
}

pub fn build(
    b: &Builder,
    survey: Survey<'_>,
    specifics: Option<&Specifics<'_>>,
    links: &mut dyn Links,
) -> Vec<Block> {
    let order = super::loops::reverse_postorder(survey.graph);
    let written_in_loop = super::loops::written_in_loops(survey.graph, &order);
    if let Some(&Specifics { arguments, doubts, .. }) = specifics {
        let speculation =
            Speculation { arguments: arguments.into(), doubts: doubts.map(Vec::from) };
        b.speculation.get_or_init(|| speculation);
    }
    let (values, mut hopes, mut builds) = (b.function().insts.len(), Hopes::default(), 0);
    loop {
        builds += 1;
        let mut ssa = Ssa {
            b,
            survey,
            links: &mut *links,
            hopes: &hopes,
            most_hope: if builds < MAX_BUILDS { Hope::Unchanged } else { Hope::Nothing },
            disappointments: Hopes::default(),
            initial: FxHashMap::default(),
            incoming: (0..survey.graph.inside).map(|_| Vec::new()).collect(),
            headers: FxHashMap::default(),
            is_past: vec![false; survey.graph.inside],
            replayed: vec![None; values],
            blocks: Vec::new(),
            places: Vec::new(),
            unlinked: Vec::new(),
        };
        ssa.start(specifics.map(|specifics| specifics.premises));
        for &index in &order {
            ssa.is_past[index] = true;
            match ssa.enter(index, written_in_loop.get(&index)) {
                // Nothing is live after a fault, so it must not turn into anything else.
                Some(head) if specifics.is_some() && !survey.graph.nodes[index].is_faulty => {
                    ssa.lift_again(index, head);
                }
                Some(head) => ssa.replay(index, head),
                None => {}
            }
        }
        if ssa.disappointments.is_empty() {
            return ssa.finish();
        }
        let disappointments = ssa.disappointments;
        hopes.extend(disappointments);
    }
}

impl<'a> Ssa<'a> {
    fn start(&mut self, premises: Option<&Premises>) {
        let b = self.b;
        for (reg, fact) in premises.into_iter().flat_map(Premises::iter) {
            b.set(reg, fact.value(reg, b));
        }
        for reg in self.survey.facts.on_entry.ones.iter() {
            b.set(reg, b.constant(reg.ty(), u64::MAX));
        }
        self.initial = b.draft.borrow().registers.clone();
        let start = (self.new_head(), b.draft.take());
        self.incoming[self.survey.graph.entry].push(start);
    }

    fn finish(mut self) -> Vec<Block> {
        for (block, place, premises) in self.unlinked {
            if let Terminator::Exit(exit) = &mut self.blocks[block].terminator {
                exit.link.0 = self.links.to(exit.stop, place, premises);
            }
        }
        for block in &mut self.blocks {
            match &mut block.terminator {
                Terminator::Jump(target, _) => *target = self.places[*target],
                Terminator::Branch(_, targets) => *targets = targets.map(|id| self.places[id]),
                Terminator::Exit(_) => {}
            }
        }
        self.blocks
    }

    fn new_head(&mut self) -> Head {
        self.places.push(usize::MAX);
        Head { id: self.places.len() - 1, params: Vec::new(), cold: false, checkpoint: None }
    }

    /// Ends the current block, and returns the registers as it leaves them.
    fn close(&mut self, head: Head, terminator: Terminator) -> FxHashMap<Reg, Value> {
        let Draft { body, registers, assumptions, .. } = self.b.draft.take();
        let (head, body) = match assumptions.filter(|it| !it.conditions.is_empty()) {
            Some(assumptions) => self.test_assumptions(head, body, &assumptions.conditions),
            None => (head, body),
        };
        self.place(head, body, terminator);
        registers
    }

    /// Appends a finished block.
    fn place(&mut self, head: Head, body: Vec<Value>, terminator: Terminator) {
        self.places[head.id] = self.blocks.len();
        self.blocks.push(Block { params: head.params, body, terminator, cold: head.cold });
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

    /// Follows the first edge if the condition holds, else the second.
    fn fork(&mut self, head: Head, condition: Value, edges: [Edge; 2]) {
        match self.b.expr(condition).constant() {
            Some(holds) => self.follow(head, &edges[usize::from(holds == 0)]),
            None => self.branch(head, condition, |ssa, arm, head| {
                if ssa.b.is_specialising() {
                    ssa.decide(condition, arm == 0);
                }
                ssa.follow(head, &edges[arm]);
            }),
        }
    }

    /// Opens the block in which a node starts, unless nothing leads there.
    fn enter(&mut self, index: usize, written_in_loop: Option<&RegSet>) -> Option<Head> {
        let mut incoming = std::mem::take(&mut self.incoming[index]);
        let known = self.survey.facts.at_start[index].filter(|_| !incoming.is_empty())?;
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

    /// A register's value. Conversions are made again in the block that asks, so that a loop does
    /// not turn its masks into integers, or spread its counters over the lanes, for an exit's sake.
    fn read(&self, reg: Reg) -> Expr<'a> {
        fn here(value: Expr<'_>) -> Expr<'_> {
            let conversions = [Op::Alu(Alu::Low), Op::Alu(Alu::High), Op::ToBits];
            let redone = conversions.into_iter().find_map(|op| {
                value.args(op).map(|[arg]| value.builder.op(op, &[here(arg).value]))
            });
            redone.unwrap_or(value)
        }
        let value = here(self.b.get(reg));
        if self.b.is_specialising() { value.spread_here() } else { value }
    }

    fn yield_if_over_budget(&mut self, index: usize, head: Head) -> Head {
        let Survey { graph, liveness, .. } = self.survey;
        let mut body = None;
        let over_budget = self.b.op(Op::OverBudget, &[]).value;
        self.branch(head, over_budget, |ssa, arm, head| match arm {
            0 => {
                let (place, live) = (graph.nodes[index].place, liveness.at_start[index]);
                ssa.exit_to(Head { cold: true, ..head }, Stop::Yield, place, live);
            }
            _ => body = Some(head),
        });
        body.expect("a branch has two arms")
    }

    fn exit_to(&mut self, head: Head, stop: Stop, place: Place, live: RegSet) {
        self.exit(head, stop, [place.pc, place.mode.0].map(|bits| self.b.u64(bits).value), live);
    }

    fn exit(&mut self, head: Head, stop: Stop, ends_with: [Value; 2], live: RegSet) {
        let b = self.b;
        // After the other stops, the engine or the host may change registers.
        let may_link = matches!(stop, Stop::Jump | Stop::Barrier | Stop::Yield)
            && self.survey.entry.precision != Precision::Step;
        let [pc, mode] = ends_with.map(|value| b.expr(value).constant());
        let Some((pc, mode)) = pc.zip(mode).filter(|_| may_link) else {
            let exit = self.leave(stop, ends_with, live, b.u32(0).value);
            self.close(head, Terminator::Exit(exit));
            return;
        };
        let premises = b.is_specialising().then(|| {
            let registers = b.draft.borrow().registers.clone();
            let live = registers.into_iter().filter(|&(reg, _)| live.contains(reg));
            live.filter_map(|(reg, value)| Some((reg, Fact::of(reg, b.expr(value))?))).collect()
        });
        let is_full = !(!b.exec()).any();
        let exit = self.leave(stop, ends_with, live, is_full.select(b.u32(1), 0).value);
        self.close(head, Terminator::Exit(exit));
        self.unlinked.push((self.blocks.len() - 1, Place { pc, mode: Mode(mode) }, premises));
    }

    /// An exit that writes the `live` registers which have changed.
    fn leave(&self, stop: Stop, [pc, mode]: [Value; 2], live: RegSet, link: Value) -> Exit {
        let mut written = Vec::from_iter(self.b.draft.borrow().registers.clone());
        written.retain(|&(reg, value)| {
            live.contains(reg)
                && self.initial.get(&reg) != Some(&value)
                && value != self.b.initial(reg).value
        });
        written.sort_unstable();
        let sets = written.into_iter().map(|(reg, _)| (reg, self.read(reg).value)).collect();
        Exit { stop, pc, mode, sets, link: (0, link) }
    }

    fn follow(&mut self, head: Head, edge: &Edge) {
        let target = self.survey.graph.target_inside(edge);
        if let Some(target) = target.filter(|&target| !self.is_past[target]) {
            self.incoming[target].push((head, self.b.draft.take()));
        } else if let Some((&index, (id, carriers))) =
            target.and_then(|target| self.headers.get_key_value(&target))
        {
            self.jump(head, (index, *id), &carriers.clone());
        } else {
            self.exit_to(head, Stop::Jump, edge.place, self.survey.liveness.along(edge));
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
        let (b, Survey { graph, facts, liveness, .. }) = (self.b, self.survey);
        let node = &graph.nodes[index];
        b.op(Op::Count(node.instructions as u32), &[]);
        for &value in node.body.iter().filter(|&&value| liveness.is_needed(value)) {
            let mut inst = b.function()[value].clone();
            self.replayed[value.index()] = Some(if facts.is_ones(value) {
                b.constant(inst.ty, u64::MAX).value
            } else if liveness.overwrites(&b.function(), facts, value) {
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
        let live = liveness.at_end(node);
        let live_sets = node.sets.iter().filter(|&&(reg, _)| live.contains(reg));
        let sets: Vec<_> = live_sets.map(|&(reg, value)| (reg, self.translated(value))).collect();
        b.draft.borrow_mut().registers.extend(sets);
        match (&node.end, &node.successors[..]) {
            (&End::Leave { stop, .. }, _) => self.exit(head, stop, ends_with, live),
            (_, &[first, .., last] | &[first @ last]) => {
                self.fork(head, ends_with[0], [first, last])
            }
            (_, []) => unreachable!("only a node that leaves has no successor"),
        }
    }
}
