//! Sees through `v_mov_b32` and `s_mov_b32`, within a block.

use wavesmith_analysis::{Class, Span, Step};
use wavesmith_isa::{Access, Register, Value};

use super::dead_code;
use crate::{Function, Op};

/// How many moves are remembered.
const WINDOW: usize = 32;

/// The moves whose destinations still equal their sources.
#[derive(Default)]
struct Copies(Vec<(Register, Value)>);

impl Copies {
    fn pass(&mut self, op: &Op) {
        let step = &op.step;
        let is_spoilt = |register: Register| {
            let span = Span::of(register);
            step.writes(span) || span.is_vector() && step.writes_exec()
        };
        self.0.retain(|&(copy, source)| {
            !is_spoilt(copy) && !matches!(source, Value::Register(it) if is_spoilt(it))
        });
        // What `src_scc`, the clocks and the like hold changes behind our back.
        let is_steady = |source| !matches!(source, Value::Register(it) if matches!(it.file, wavesmith_isa::RegisterFile::Special(_)));
        self.0.extend(op.as_move().filter(|it| is_steady(it.1) && op.address().is_none()));
        if self.0.len() > WINDOW {
            self.0.remove(0);
        }
    }
}

pub(crate) fn remove_repeated(function: &mut Function) {
    let mut is_repeat = vec![false; function.nodes.len()];
    for stretch in function.stretches() {
        let mut copies = Copies::default();
        for index in stretch {
            let Some(op) = function.nodes[index].as_op() else { continue };
            is_repeat[index] =
                op.address().is_none() && op.as_move().is_some_and(|it| copies.0.contains(&it));
            if !is_repeat[index] {
                copies.pass(op);
            }
        }
    }
    function.remove(|index, _| is_repeat[index]);
}

/// Whether it reads only its own lanes, which a move has copied.
fn takes_copies(step: &Step) -> bool {
    step.is(Class::SALU | Class::VALU)
        && !step.is(Class::PINNED | Class::MATRIX | Class::DPP | Class::PERMLANE | Class::ONE_LANE)
}

pub(crate) fn propagate(function: &mut Function) {
    for stretch in function.stretches() {
        let mut copies = Copies::default();
        for node in &mut function.nodes[stretch] {
            let is_read = |step: &Step| {
                copies.0.iter().any(|it| {
                    matches!(it.1, Value::Register(source) if source.file == it.0.file)
                        && step.reads(Span::of(it.0))
                })
            };
            if node.step().is_some_and(|step| takes_copies(step) && is_read(step)) {
                node.edit(|op| {
                    let old = op.operands();
                    let mut operands = old.clone();
                    for operand in operands.iter_mut().filter(|it| it.access == Access::Read) {
                        let is_same_file = |it: &&(Register, Value)| matches!(it.1, Value::Register(source) if source.file == it.0.file && source.index >> 8 == it.0.index >> 8);
                        let copy = copies.0.iter().filter(is_same_file).find(|it| Some(it.0) == operand.register());
                        // A result that is written early must not become a source.
                        let is_safe = |source: Value| !matches!(source, Value::Register(it) if op.step.uses.iter().any(|used| used.writes && used.span.numbers().len() > 1 && used.span.overlaps(Span::of(it))));
                        operand.value = copy.map(|it| it.1).filter(|&it| is_safe(it)).unwrap_or(operand.value);
                    }
                    let size = op.size();
                    let mut new = op.clone();
                    let is_better = operands != old && new.set_operands(operands) && new.size() <= size;
                    if is_better {
                        *op = new;
                    }
                    is_better
                });
            }
            node.as_op().inspect(|op| copies.pass(op));
        }
    }
    function
        .remove(|_, op| op.as_move().is_some_and(|(copy, source)| source == Value::Register(copy)));
    dead_code::remove(function, |op| op.as_move().is_some());
}
