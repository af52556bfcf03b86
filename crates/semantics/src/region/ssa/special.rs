//! The steps that only specialised regions take.

use rustc_hash::{FxHashMap, FxHashSet};
use wavesmith_isa::decode;

use super::{Head, Ssa, Survey};
use crate::Reg;
use crate::ir::{Alu, Draft, Expr, Op, Stop, Terminator, Type, Value};
use crate::lift::Flow;
use crate::region::discover::{Edge, lift_and_note};
use crate::region::{Place, instrument};
use crate::register::RegSet;

/// How many operations may lie between a condition and a register that a branch on it decides.
const DECIDED_DEPTH: usize = 8;

/// The place in a block where its assumptions are tested, with what a wave needs to leave there.
pub(super) struct Checkpoint {
    node: usize,
    /// How much of the body comes before.
    length: usize,
    registers: FxHashMap<Reg, Value>,
}

impl<'a> Ssa<'a> {
    /// Lifts a node's instructions again, now that more is known of what they read.
    pub(super) fn lift_again(&mut self, index: usize, mut head: Head) {
        let (b, node) = (self.b, &self.survey.graph.nodes[index]);
        if head.checkpoint.is_none() {
            let Draft { body, registers, .. } = &*b.draft.borrow();
            head.checkpoint =
                Some(Checkpoint { node: index, length: body.len(), registers: registers.clone() });
        }
        if b.draft.borrow().assumptions.is_none() {
            b.start_assuming();
        }
        let (context, mut here) = (&self.survey.entry.context, node.place);
        let (mut flow, mut count, mut execs) = (Ok(Flow::Next), 0, Vec::new());
        let (first, mut lifted) = (b.draft.borrow().body.len(), Vec::new());
        while count < node.instructions && matches!(flow, Ok(Flow::Next)) {
            let start = b.draft.borrow().body.len();
            let before = node.execs.get(execs.len()).filter(|&&(place, _)| place == count);
            execs.extend(before.map(|&(_, before)| (before, b.exec())));
            let (pc, rest) = (here.pc, &node.code[here.pc.wrapping_sub(node.place.pc) as usize..]);
            let instruction =
                decode(context.target, context.wave_size, rest).expect("it did before");
            (here.pc, count) = (pc.wrapping_add(instruction.size() as u64), count + 1);
            b.set_pc(pc);
            let notes = (&mut lifted, start);
            flow = lift_and_note(b, self.survey.entry, &instruction, pc, &mut here.mode, notes);
        }
        if !lifted.is_empty() {
            let mut draft = b.draft.take();
            let (body, Survey { entry, instruments, .. }) =
                (draft.body.split_off(first), self.survey);
            draft.body.extend(instrument::rewrite(b, (entry, node), lifted, body, instruments));
            b.draft.replace(draft);
        }
        b.op(Op::Count(count as u32), &[]);
        // Knowing more, an instruction may go where the first lifting did not expect.
        let is_expected = count == node.instructions
            && node.end.stop()
                == if let Ok(Flow::Leave { stop, .. }) = flow { Some(stop) } else { None };
        for &(reg, _) in node.sets.iter().filter(|(reg, _)| reg.is_vector() && is_expected) {
            for &(before, exec) in execs.iter().rev() {
                if self.survey.liveness.is_confined((index, node), reg, before) {
                    b.set(reg, b.get(reg).within(exec));
                }
            }
        }
        let edge = |place: Place| {
            let expected = node.successors.iter().find(|edge| edge.place == place);
            expected.copied().unwrap_or(Edge { place, node: None })
        };
        match flow {
            Ok(Flow::Next) => self.follow(head, &edge(here)),
            Ok(Flow::Branch { condition, target }) => {
                self.fork(head, condition.value, [edge(Place { pc: target, ..here }), edge(here)]);
            }
            Ok(Flow::Leave { stop, pc, mode }) => {
                let live =
                    if is_expected { self.survey.liveness.at_end(node) } else { RegSet::ALL };
                self.exit(head, stop, [pc.value, mode.value], live);
            }
            Err(cause) => {
                b.fault_if(b.bool(true), cause);
                self.exit_to(head, Stop::End, here, RegSet::EMPTY);
            }
        }
    }

    /// Folds a condition that has been branched on into the registers, so that an EXEC which followed
    /// it is a constant from here on.
    pub(super) fn decide(&self, condition: Value, holds: bool) {
        let b = self.b;
        let (mut decided, mut pending) = (FxHashMap::default(), vec![(b.expr(condition), holds)]);
        while let Some((condition, holds)) = pending.pop() {
            decided.insert(condition.value, b.bool(holds).value);
            let inverse = b.function().inverse_of(condition.value);
            pending.extend(inverse.map(|inverse| (b.expr(inverse), !holds)));
            let both = condition.alu_args::<2>(if holds { Alu::And } else { Alu::Or });
            pending.extend(both.into_iter().flatten().map(|part| (part, holds)));
        }
        let oldest = decided.keys().copied().min().unwrap_or(condition);
        let mut registers = Vec::from_iter(b.draft.borrow().registers.clone());
        registers.sort_unstable();
        for (reg, value) in registers {
            b.set(reg, refold(b.expr(value), oldest, &mut decided, DECIDED_DEPTH));
        }
    }

    /// Ends blocks that test the assumptions of a body, in turn, and returns the head and the body of
    /// the block that follows them.
    pub(super) fn test_assumptions(
        &mut self,
        mut head: Head,
        mut body: Vec<Value>,
        conditions: &[(u64, Value)],
    ) -> (Head, Vec<Value>) {
        let (b, checkpoint) = (self.b, head.checkpoint.take().expect("it was lifted again"));
        let rest = body.split_off(checkpoint.length);
        let mut waiting = FxHashSet::from_iter(rest.iter().copied());
        let mut way_out = Head { cold: true, ..self.new_head() };
        let doubts: Option<Vec<_>> = conditions.iter().map(|it| self.links.doubt(it.0)).collect();
        for (index, &(_, condition)) in conditions.iter().enumerate() {
            let (mut needed, mut pending) = (Vec::new(), vec![condition]);
            while let Some(value) = pending.pop() {
                if waiting.remove(&value) {
                    needed.push(value);
                    pending.extend(&b.function()[value].args);
                }
            }
            needed.sort_unstable();
            body.extend(needed);
            let (next, failed) = (self.new_head(), Head { cold: true, ..self.new_head() });
            let terminator = Terminator::Branch(condition, [next.id, failed.id]);
            self.place(std::mem::replace(&mut head, next), std::mem::take(&mut body), terminator);
            let doubt = doubts.iter().map(|links| b.u32(links[index]).value).collect();
            self.place(failed, Vec::new(), Terminator::Jump(way_out.id, doubt));
        }
        b.draft.replace(Draft::with_registers(checkpoint.registers));
        let place = self.survey.graph.nodes[checkpoint.node].place;
        let live = self.survey.liveness.at_start[checkpoint.node];
        if doubts.is_some() {
            let doubt = b.param(Type::I32, false).value;
            way_out.params.push(doubt);
            let ends_with = [place.pc, place.mode.0].map(|bits| b.u64(bits).value);
            let exit = self.leave(Stop::Jump, ends_with, live, doubt);
            self.close(way_out, Terminator::Exit(exit));
        } else {
            self.exit_to(way_out, Stop::Jump, place, live);
        }
        (head, rest.into_iter().filter(|value| waiting.contains(value)).collect())
    }
}

/// A value, made again from the `replaced` ones if it is logic on them. None is before `oldest`.
fn refold<'a>(
    value: Expr<'a>,
    oldest: Value,
    replaced: &mut FxHashMap<Value, Value>,
    depth: usize,
) -> Expr<'a> {
    use Alu::{And, High, Low, Or, Pack, Select, Xor};
    let b = value.builder;
    if let Some(&known) = replaced.get(&value.value) {
        return b.expr(known);
    }
    let inst = b.function()[value.value].clone();
    let is_logic = match inst.op {
        // Work on data in the lanes is not done twice; only its choices are dropped.
        Op::Alu(Select) if inst.varying => {
            return match refold(b.expr(inst.args[0]), oldest, replaced, depth).constant() {
                Some(holds) => b.expr(inst.args[if holds != 0 { 1 } else { 2 }]),
                None => value,
            };
        }
        Op::Alu(And | Or | Xor | Select | Low | High | Pack) => {
            !inst.varying || inst.ty == Type::Bool
        }
        op => matches!(op, Op::ToBits | Op::ToMask),
    };
    if !is_logic || depth == 0 || value.value < oldest {
        return value;
    }
    let refolded = |&arg: &Value| refold(b.expr(arg), oldest, replaced, depth - 1).value;
    let args: Vec<_> = inst.args.iter().map(refolded).collect();
    let result = if args[..] == inst.args[..] { value } else { b.op(inst.op, &args) };
    replaced.insert(value.value, result.value);
    result
}
