//! Removes results that are overwritten before anything reads them.

use wavesmith_analysis::{Class, Span, Step};
use wavesmith_isa::{RegisterFile, Special};

use crate::{Function, Node, Op};

/// Whether a step surely replaces what it writes without reading, in every active lane.
fn overwrites(step: &Step) -> bool {
    !step.is(Class::PINNED | Class::MATRIX | Class::TRANSFER | Class::SAMPLE | Class::BVH)
}

/// Whether all that it does is to compute its results from other registers.
fn is_pure(step: &Step) -> bool {
    let is_state = |file| matches!(file, RegisterFile::Special(special) if !matches!(special, Special::Vcc | Special::Scc));
    let mut results = step.uses.iter().filter(|it| it.writes).peekable();
    step.is(Class::SALU | Class::VALU)
        && !step.is(Class::PINNED | Class::MATRIX | Class::PERMLANE)
        && results.peek().is_some()
        && results.all(|it| !is_state(it.file) && !step.reads(it.span))
}

/// Whether `nodes` soon overwrite some registers without reading them.
pub(super) fn is_dead(nodes: &[Node], span: Span) -> bool {
    let covers = |it: &wavesmith_analysis::Use| {
        it.writes
            && it.span.numbers().start <= span.numbers().start
            && span.numbers().end <= it.span.numbers().end
    };
    let mut steps = nodes.iter().filter_map(Node::step).take(256);
    let is_decisive = |step: &&Step| {
        step.reads(span)
            || step.writes(span)
            || span.is_vector() && step.writes_exec()
            || step.is(Class::BRANCH | Class::CALL | Class::OPAQUE | Class::INDEXED)
    };
    steps
        .find(is_decisive)
        .is_some_and(|step| !step.reads(span) && step.uses.iter().any(covers) && overwrites(step))
}

/// Removes the dead instructions that `is_wanted` allows.
pub(crate) fn remove(function: &mut Function, is_wanted: impl Fn(&Op) -> bool) {
    let mut is_dead = vec![false; function.nodes.len()];
    // A register is dead if it bears the current mark of its kind, scalar or vector.
    let (mut marks, mut current) = (vec![0u32; Span::LIMIT], [0; 2]);
    for stretch in function.stretches() {
        current = current.map(|mark| mark + 1);
        for index in stretch.rev() {
            let node = &function.nodes[index];
            let Some(step) = node.step() else { continue };
            let mark = |span: Span, current: [u32; 2]| current[usize::from(span.is_vector())];
            let is_unread =
                |span: Span| marks[span.numbers()].iter().all(|&it| it == mark(span, current));
            if step.uses.iter().all(|it| !it.writes || is_unread(it.span))
                && is_pure(step)
                && node.free_op().is_some_and(&is_wanted)
            {
                is_dead[index] = true;
                continue;
            }
            // Other lanes were active before, so later writes do not cover theirs.
            current[1] += u32::from(step.writes_exec());
            if !step.writes_exec() && overwrites(step) {
                step.uses
                    .iter()
                    .filter(|it| it.writes)
                    .for_each(|it| marks[it.span.numbers()].fill(mark(it.span, current)));
            }
            step.uses.iter().filter(|it| it.reads).for_each(|it| marks[it.span.numbers()].fill(0));
        }
    }
    function.remove(|index, _| is_dead[index]);
}
