//! Local moves after scheduling.

use wavesmith_analysis::{Class, Step};

use super::Context;
use super::schedule::is_movable;
use crate::{Function, Node, Result};

/// How many VALUs a store sinks past.
const STORE_DEPTH: usize = 10;

/// Whether `node` is an ALU instruction that may trade places with `other`.
fn commutes(node: &Node, other: &Step) -> bool {
    let spoils = |a: &Step, b: &Step| {
        a.uses.iter().any(|it| it.writes && (b.reads(it.span) || b.writes(it.span)))
    };
    let is_alu = is_movable(node) && node.is(Class::VALU | Class::SALU) && !node.is(Class::MATRIX);
    is_alu && node.step().is_some_and(|step| !spoils(step, other) && !spoils(other, step))
}

/// Gives the VALU that feeds a store time to finish before the store needs its result.
pub(super) fn stores(function: &mut Function, _: &mut Context) -> Result<()> {
    let nodes = &mut function.nodes;
    for at in (0..nodes.len()).rev() {
        let is_store = |step: &&Step| {
            step.class.contains(Class::BUFFER | Class::STORE) && !step.is(Class::ATOMIC)
        };
        let Some(store) = nodes[at].step().filter(is_store).filter(|_| is_movable(&nodes[at]))
        else {
            continue;
        };
        let passable = (at + 1..nodes.len())
            .take(4 * STORE_DEPTH)
            .take_while(|&it| commutes(&nodes[it], store));
        if let Some(last) =
            passable.filter(|&it| nodes[it].is(Class::VALU)).take(STORE_DEPTH).last()
        {
            nodes[at..=last].rotate_left(1);
        }
    }
    Ok(())
}

/// Work in front of a wait and its matrix instruction can run in that instruction's shadow instead.
pub(super) fn past_waits(function: &mut Function, context: &mut Context) -> Result<()> {
    let slots = usize::from(context.number("kSlotsToMovePastAnchor")?.unwrap_or(1));
    let nodes = &mut function.nodes;
    for anchor in (0..nodes.len()).rev() {
        let Some(product) = nodes[anchor]
            .step()
            .filter(|_| nodes[anchor].is(Class::MATRIX) && is_movable(&nodes[anchor]))
        else {
            continue;
        };
        let waits = nodes[..anchor]
            .iter()
            .rev()
            .take_while(|it| it.is(Class::WAIT) && it.free_op().is_some())
            .count();
        let work = nodes[..anchor - waits]
            .iter()
            .rev()
            .take(slots)
            .take_while(|it| commutes(it, product))
            .count();
        if waits > 0 {
            nodes[anchor - waits - work..=anchor].rotate_left(work);
        }
    }
    Ok(())
}
