//! Puts `s_clause` in front of runs of loads, which keeps other waves from coming between them.

use wavesmith_analysis::{Class, Step};
use wavesmith_isa::Generation;

use crate::{Function, Node, Result};

/// Some targets go wrong with longer ones.
const MAX_LENGTH: usize = 32;

fn kind(node: &Node) -> Option<Class> {
    let other = Class::STORE | Class::TRANSFER | Class::PINNED | Class::SAMPLE | Class::BVH;
    let step = &node.free_op()?.step;
    (step.is(Class::LOAD) && step.is(Class::SMEM | Class::VMEM) && !step.is(other))
        .then(|| step.class & (Class::MEMORY | Class::FLAT))
}

fn is_independent(first: &Step, second: &Step) -> bool {
    let feeds = |a: &Step, b: &Step| a.uses.iter().any(|it| it.writes && b.reads(it.span));
    !feeds(first, second) && !feeds(second, first)
}

pub(crate) fn form(function: &mut Function) -> Result<()> {
    let platform = function.platform;
    // A replay needs more of a clause than we check.
    if platform.target.generation() == Generation::Gfx9 || platform.xnack {
        return Ok(());
    }
    let mut clauses = Vec::new();
    let mut at = 0;
    while let Some(node) = function.nodes.get(at) {
        if let Some(step) = node.step().filter(|step| step.is(Class::CLAUSE)) {
            let covered =
                (at..function.nodes.len()).filter(|&it| function.nodes[it].as_op().is_some());
            at = covered.take(usize::from(step.immediate() & 63) + 2).last().unwrap_or(at) + 1;
            continue;
        }
        let mut run: Vec<&Step> = Vec::new();
        for next in function.nodes[at..]
            .iter()
            .take(MAX_LENGTH)
            .take_while(|it| kind(it).is_some() && kind(it) == kind(node))
        {
            match next.step().filter(|step| run.iter().all(|it| is_independent(it, step))) {
                Some(step) => run.push(step),
                None => break,
            }
        }
        if run.len() > 1 {
            clauses.push((at, platform.control("s_clause", run.len() as u16 - 1).into()));
        }
        at += run.len().max(1);
    }
    function.insert(clauses)
}
