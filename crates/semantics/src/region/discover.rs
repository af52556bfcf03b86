//! Finds a region's basic blocks and lifts each one by itself.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use wavesmith_isa::{Instruction, decode};

use super::{Entry, Lifted, Precision, ReadCode};
use crate::ir::{Builder, Stop, Value};
use crate::lift::{Flow, lift};
use crate::{Cause, Mode, Reg};

/// How much is lifted for a region.
struct Limits {
    instructions: usize,
    /// A region that has that many goes on to the next multiple of so many bytes. Otherwise each way
    /// into a long stretch of code would cut it at other places, and have all of it translated again.
    alignment: u64,
    /// The instructions past the exits, which only show which registers are dead.
    lookahead: usize,
}

/// Larger regions compile code that may never run; smaller ones cut hot loops.
const USUAL: Limits = Limits { instructions: 2000, alignment: 4096, lookahead: 600 };
const CROWDED: Limits = Limits { instructions: 1, alignment: 512, lookahead: 40 };

/// No instruction is longer.
const MAX_INSTRUCTION_BYTES: usize = 24;

/// Where execution can be.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place {
    /// The mode.
    pub mode: Mode,
    /// The address of the next instruction.
    pub pc: u64,
}

/// How a node ends.
pub enum End {
    /// At its one successor.
    Goto,
    /// At its first successor if the condition holds, else at its second.
    Branch(Value),
    /// Outside the region. It has a successor if the place is known.
    Leave { stop: Stop, pc: Value, mode: Value },
}

impl End {
    pub fn stop(&self) -> Option<Stop> {
        if let End::Leave { stop, .. } = *self { Some(stop) } else { None }
    }
}

/// A way from one node to the next.
#[derive(Clone, Copy)]
pub struct Edge {
    pub place: Place,
    /// The node there, unless a limit was reached first.
    pub node: Option<usize>,
}

/// A basic block. Its `Get`s read the registers as they are when it starts.
pub struct Node {
    pub place: Place,
    pub instructions: usize,
    pub body: Vec<Value>,
    /// The registers that it writes, in ascending order.
    pub sets: Vec<(Reg, Value)>,
    pub end: End,
    pub successors: Vec<Edge>,
    /// Each value that EXEC has in it, after so many instructions. Only [`Precision::Live`] lists them.
    pub execs: Vec<(usize, Value)>,
    /// Its instructions, if it is to be instrumented.
    pub lifted: Vec<Lifted>,
    pub code: Vec<u8>,
    /// Whether its last instruction can only fault.
    pub is_faulty: bool,
}

/// The nodes of a region, and then those that follow its exits.
pub struct Graph {
    pub nodes: Vec<Node>,
    /// How many nodes belong to the region.
    pub inside: usize,
    /// The node at the entry.
    pub entry: usize,
}

impl Graph {
    /// The node that `edge` leads to, if it is part of the region.
    pub fn target_inside(&self, edge: &Edge) -> Option<usize> {
        edge.node.filter(|&node| node < self.inside)
    }

    /// What holds at the start of each node that can be reached, once nothing changes any more.
    pub fn solve_forward<T: Copy + PartialEq>(
        &self,
        on_entry: T,
        mut transfer: impl FnMut(usize, &Node, T) -> T,
        meet: impl Fn(T, &T) -> T,
    ) -> Vec<Option<T>> {
        let mut at_start = vec![None; self.nodes.len()];
        at_start[self.entry] = Some(on_entry);
        let mut pending = std::collections::BTreeSet::from([self.entry]);
        while let Some(index) = pending.pop_first() {
            let before = at_start[index].expect("a pending node has been reached");
            let after = transfer(index, &self.nodes[index], before);
            for next in self.nodes[index].successors.iter().filter_map(|edge| edge.node) {
                let met = Some(at_start[next].map_or(after, |known| meet(known, &after)));
                if std::mem::replace(&mut at_start[next], met) != met {
                    pending.insert(next);
                }
            }
        }
        at_start
    }
}

/// Also says whether the region was cut short. For `is_crowded`, see [`Links`](super::Links).
pub fn discover(
    builder: &Builder,
    entry: &Entry,
    is_crowded: bool,
    read_code: &mut ReadCode<'_>,
) -> (Graph, bool) {
    let usual = if is_crowded { CROWDED } else { USUAL };
    let limits = match entry.precision {
        Precision::Live => usual,
        Precision::Exact => Limits { lookahead: 0, ..usual },
        Precision::Step => Limits { instructions: 1, alignment: 1, lookahead: 0 },
    };
    let start = Place { mode: entry.mode, pc: entry.pc };
    let mut lifter = Lifter { builder, entry, read_code, last_stretch: None };
    let stays =
        |node: &Node| entry.precision != Precision::Step && !matches!(node.end, End::Leave { .. });
    let inside = lifter.explore([start].into(), (limits.instructions, limits.alignment), stays);
    let is_cut = lifter.last_stretch.take().is_some();
    let is_inside = |node: &Node, edge: &Edge| stays(node) && inside.contains_key(&edge.place);
    let exits = inside
        .values()
        .flat_map(|node| node.successors.iter().filter(|edge| !is_inside(node, edge)))
        .map(|edge| edge.place)
        .collect();
    // A loop through a barrier comes back into the region. Its code is lifted again, so that what
    // is known at the entry is not weakened by what is known the second time round.
    let beyond = lifter.explore(exits, (limits.lookahead, 1), |_| true);

    let places: [Vec<Place>; 2] = [&inside, &beyond].map(|nodes| nodes.keys().copied().collect());
    let find_inside = |place: Place| places[0].binary_search(&place).ok();
    let find_beyond = |place: Place| Some(places[0].len() + places[1].binary_search(&place).ok()?);
    let mut nodes: Vec<Node> = inside.into_values().chain(beyond.into_values()).collect();
    for (index, node) in nodes.iter_mut().enumerate() {
        let may_stay = index < places[0].len() && stays(node);
        for edge in &mut node.successors {
            edge.node = find_inside(edge.place).filter(|_| may_stay).or(find_beyond(edge.place));
        }
    }
    let entry = find_inside(start).expect("the entry is lifted first");
    (Graph { nodes, inside: places[0].len(), entry }, is_cut)
}

struct Lifter<'a, 'b> {
    builder: &'a Builder,
    entry: &'a Entry,
    read_code: &'a mut ReadCode<'b>,
    /// What is left of the region, once that has reached its limit.
    last_stretch: Option<Range<u64>>,
}

impl Lifter<'_, '_> {
    /// Lifts up to `limit` instructions from `pending` on, past the nodes that `follow` accepts, and
    /// then those up to a multiple of `alignment`.
    fn explore(
        &mut self,
        mut pending: BTreeSet<Place>,
        (limit, alignment): (usize, u64),
        follow: impl Fn(&Node) -> bool,
    ) -> BTreeMap<Place, Node> {
        let mut leaders = pending.clone();
        let mut nodes = BTreeMap::<Place, Node>::new();
        let mut room = limit;
        // In address order, a forward branch's target is known before the code that falls into it.
        while let Some(place) = pending.pop_first() {
            if room == 0 && self.last_stretch.is_none() {
                let end = place.pc.checked_next_multiple_of(alignment).unwrap_or(place.pc);
                (self.last_stretch, room) = (Some(place.pc..end), alignment as usize / 4);
            }
            if room == 0 || self.last_stretch.as_ref().is_some_and(|it| !it.contains(&place.pc)) {
                continue;
            }
            let mut node = self.lift_node(place, &leaders, room);
            room -= node.instructions;
            let successors = if follow(&node) { node.successors.clone() } else { Vec::new() };
            for Edge { place: next, .. } in successors {
                if !leaders.insert(next) {
                    continue;
                }
                pending.insert(next);
                let earlier = nodes.range_mut(..next).next_back().map(|(_, earlier)| earlier);
                if let Some(cut) =
                    [Some(&mut node), earlier].into_iter().flatten().find(|candidate| {
                        let Place { mode, pc } = candidate.place;
                        mode == next.mode && next.pc.wrapping_sub(pc) < candidate.code.len() as u64
                    })
                {
                    let whole = cut.instructions;
                    *cut = self.lift_node(cut.place, &leaders, whole);
                    room += whole - cut.instructions;
                }
            }
            nodes.insert(place, node);
        }
        nodes
    }

    fn ends_after(&self, lifted: &[Lifted]) -> bool {
        self.entry.hooks & Entry::ENDS_AT_WAITS != 0
            && lifted.last().is_some_and(|last| {
                let name = last.instruction.mnemonic();
                name.starts_with("s_wait") && name.ends_with("cnt")
            })
    }

    fn lift_node(&mut self, place: Place, leaders: &BTreeSet<Place>, limit: usize) -> Node {
        let (b, context) = (self.builder, &self.entry.context);
        let (mut code, mut lifted) = (Vec::new(), Vec::new());
        let (mut here, mut instructions, mut is_faulty) = (place, 0, false);
        let (mut execs, mut exec_halves) = (Vec::new(), None);
        let (end, successors) = loop {
            let start = b.draft.borrow().body.len();
            if self.entry.precision == Precision::Live && self.entry.has_only_light_hooks() {
                let halves = [0, 1]
                    .map(|half| b.draft.borrow().registers.get(&Reg::EXEC.plus(half)).copied());
                if exec_halves.replace(halves) != Some(halves) {
                    execs.push((instructions, b.exec().value));
                }
            }
            let mut bytes = [0; MAX_INSTRUCTION_BYTES];
            let available = (self.read_code)(here.pc, &mut bytes);
            let pc = here.pc;
            b.set_pc(pc);
            instructions += 1;
            let flow = match decode(context.target, context.wave_size, &bytes[..available]) {
                Ok(instruction) => {
                    code.extend(&bytes[..instruction.size()]);
                    here.pc = pc.wrapping_add(instruction.size() as u64);
                    let notes = (&mut lifted, start);
                    lift_and_note(b, self.entry, &instruction, pc, &mut here.mode, notes)
                }
                Err(_) => {
                    code.extend(&bytes[..available.max(4)]);
                    let word = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
                    Err(if available < 4 { Cause::NoCode } else { Cause::Undecodable(word) })
                }
            };
            let is_cut =
                |stretch: &Range<u64>| stretch.contains(&pc) && !stretch.contains(&here.pc);
            let has_room = instructions < limit && !self.last_stretch.as_ref().is_some_and(is_cut);
            match flow {
                Ok(Flow::Next) if self.ends_after(&lifted) => {
                    let (pc, mode) = (b.u64(here.pc).value, b.u64(here.mode.0).value);
                    break (End::Leave { stop: Stop::Jump, pc, mode }, vec![here]);
                }
                Ok(Flow::Next) if has_room && !leaders.contains(&here) => {}
                Ok(Flow::Next) => break (End::Goto, vec![here]),
                Ok(Flow::Branch { condition, target }) => {
                    let taken = Place { pc: target, ..here };
                    break match condition.constant() {
                        Some(holds) => (End::Goto, vec![if holds != 0 { taken } else { here }]),
                        None => (End::Branch(condition.value), vec![taken, here]),
                    };
                }
                Ok(Flow::Leave { stop, pc, mode }) => {
                    let resumes = matches!(stop, Stop::Barrier | Stop::Yield | Stop::Interrupt);
                    let known = pc.constant().zip(mode.constant()).filter(|_| resumes);
                    let next = known.map(|(pc, mode)| Place { mode: Mode(mode), pc });
                    break (
                        End::Leave { stop, pc: pc.value, mode: mode.value },
                        Vec::from_iter(next),
                    );
                }
                Err(cause) => {
                    b.fault_if(b.bool(true), cause);
                    is_faulty = true;
                    let (pc, mode) = (b.u64(pc).value, b.u64(here.mode.0).value);
                    break (End::Leave { stop: Stop::End, pc, mode }, Vec::new());
                }
            }
        };
        let draft = b.draft.take();
        let mut sets = Vec::from_iter(draft.registers);
        sets.sort_unstable();
        let successors = successors.into_iter().map(|place| Edge { place, node: None }).collect();
        Node {
            place,
            instructions,
            body: draft.body,
            sets,
            end,
            successors,
            execs,
            lifted,
            code,
            is_faulty,
        }
    }
}

/// Lifts an instruction. If the entry has hooks, adds it to `lifted` for the instruments, with the
/// draft's body from `start` on.
pub(super) fn lift_and_note<'a>(
    b: &'a Builder,
    Entry { context, hooks, .. }: &Entry,
    instruction: &Instruction,
    pc: u64,
    mode: &mut Mode,
    (lifted, start): (&mut Vec<Lifted>, usize),
) -> Result<Flow<'a>, Cause> {
    if *hooks == 0 {
        return lift(b, context, instruction, pc, mode);
    }
    let banks = mode.vgpr_banks(context.target);
    let exec = b.exec().value;
    b.draft.borrow_mut().writes = Some(Vec::new());
    let flow = lift(b, context, instruction, pc, mode)?;
    let (exec_after, mut draft) = (b.exec().value, b.draft.borrow_mut());
    let (body, writes) = (draft.body[start..].to_vec(), draft.writes.take().unwrap_or_default());
    let instruction = if banks == 0 { *instruction } else { instruction.with_vgpr_banks(banks) };
    lifted.push(Lifted { pc, instruction, exec, exec_after, body, writes });
    Ok(flow)
}
