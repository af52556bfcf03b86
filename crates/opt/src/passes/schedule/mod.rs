//! List scheduling, within the regions that labels, directives, waits and side effects bound.
//!
//! The instruction with the longest chain of latencies behind it goes first, among those that could
//! issue without a stall. A region keeps its order unless the estimate says that the new one is
//! faster.

mod graph;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use graph::{Builder, Edge};
use wavesmith_analysis::hazards::{Caution, Rules};
use wavesmith_analysis::{Class, Clock, Step, Tokens};

use crate::{Function, Item, Node};

/// Whether it can trade places with others that it has no register or memory in common with.
pub(super) fn is_movable(node: &Node) -> bool {
    let fixed = Class::PINNED
        | Class::BRANCH
        | Class::CALL
        | Class::END
        | Class::WAIT
        | Class::WAIT_ALU
        | Class::S_NOP
        | Class::V_NOP
        | Class::SET_BANKS
        | Class::DELAY
        | Class::CLAUSE;
    node.free_op().is_some_and(|op| !op.step.is(fixed))
}

pub(crate) fn run(function: &mut Function) {
    let rules = Rules::new(function.platform, Caution::Disputed);
    let has_tokens = function.ops().any(|op| op.step.tokens != Tokens::NONE);
    let mut builder = Builder::new(function.has(Class::WAIT), has_tokens);
    let mut clock = Clock::new(function.platform.target);
    let nodes = &mut function.nodes;
    let mut start = 0;
    while start < nodes.len() {
        let length = nodes[start..]
            .iter()
            .take_while(|it| is_movable(it) || matches!(it.item, Item::Comment))
            .count();
        let region = &mut nodes[start..start + length];
        // An instruction takes along the comments above it.
        let mut from = 0;
        let ends = region.iter().enumerate().filter(|it| it.1.as_op().is_some());
        let units: Vec<Range<usize>> =
            ends.map(|(at, _)| std::mem::replace(&mut from, at + 1)..at + 1).collect();
        let steps: Vec<&Step> = region.iter().filter_map(Node::step).collect();
        if let Some(order) = improve(&steps, &builder.edges(&steps, &rules), &mut clock) {
            permute(
                region,
                order.into_iter().flat_map(|unit| units[unit as usize].clone()).collect(),
            );
        }
        start += length;
        if let Some(step) = nodes.get(start).and_then(Node::step) {
            clock.issue(step, 0);
        }
        start += 1;
    }
}

/// Moves the node at `sources[i]` to `i`.
fn permute(nodes: &mut [Node], mut sources: Vec<usize>) {
    for first in 0..sources.len() {
        let mut at = first;
        while sources[at] != first {
            let source = std::mem::replace(&mut sources[at], at);
            nodes.swap(at, source);
            at = source;
        }
        sources[at] = at;
    }
}

/// A faster order, if we find one. Advances `clock` past the region.
fn improve(steps: &[&Step], edges: &[Edge], clock: &mut Clock) -> Option<Vec<u32>> {
    let mut trial = (steps.len() > 1).then(|| clock.clone());
    let mut times = vec![0; steps.len()];
    let mut incoming = edges.iter().peekable();
    for (at, step) in steps.iter().enumerate() {
        let before = std::iter::from_fn(|| incoming.next_if(|edge| edge.to as usize == at));
        let earliest = before.map(|edge| times[edge.from as usize] + u64::from(edge.delay)).max();
        times[at] = clock.issue(step, earliest.unwrap_or(0));
    }
    let trial = trial.as_mut().filter(|start| clock.now() > start.now() + steps.len() as u64)?;
    let order = list(steps, edges, trial);
    (trial.now() < clock.now()).then(|| {
        std::mem::swap(clock, trial);
        order
    })
}

fn list(steps: &[&Step], edges: &[Edge], clock: &mut Clock) -> Vec<u32> {
    let count = steps.len();
    let mut heights: Vec<u64> = steps.iter().map(|step| step.timing.latency.into()).collect();
    let (mut blockers, mut starts) = (vec![0u32; count], vec![0; count + 1]);
    for edge in edges.iter().rev() {
        let (from, to) = (edge.from as usize, edge.to as usize);
        heights[from] = heights[from].max(heights[to] + u64::from(edge.delay));
        blockers[to] += 1;
        starts[from] += 1;
    }
    (0..count).for_each(|at| starts[at + 1] += starts[at]);
    let mut outgoing = edges.to_vec();
    for edge in edges {
        starts[edge.from as usize] -= 1;
        outgoing[starts[edge.from as usize]] = *edge;
    }

    let mut earliest = vec![0; count];
    let unblocked = (0..count).filter(|&at| blockers[at] == 0);
    let mut waiting: BinaryHeap<_> =
        unblocked.map(|at| Reverse((clock.operands_ready(steps[at]), at))).collect();
    let (mut products, mut others) = (BinaryHeap::new(), BinaryHeap::new());
    let (mut order, mut now) = (Vec::with_capacity(count), clock.now());
    while order.len() < count {
        while let Some(&Reverse((_, at))) = waiting.peek().filter(|it| it.0.0 <= now) {
            waiting.pop();
            if steps[at].is(Class::MATRIX) { &mut products } else { &mut others }
                .push((heights[at], Reverse(at)));
        }
        // The matrix unit is the scarce one, so it never idles for the sake of other work.
        let product = if clock.matrix_free() <= now { products.pop() } else { None };
        let Some((_, Reverse(at))) = product.or_else(|| others.pop()) else {
            let unit = (!products.is_empty()).then(|| clock.matrix_free());
            now = waiting
                .peek()
                .map(|it| it.0.0)
                .into_iter()
                .chain(unit)
                .min()
                .expect("the graph has no cycle");
            continue;
        };
        let time = clock.issue(steps[at], earliest[at]);
        now = clock.now();
        order.push(at as u32);
        for edge in &outgoing[starts[at]..starts[at + 1]] {
            let to = edge.to as usize;
            earliest[to] = u64::max(earliest[to], time + u64::from(edge.delay));
            blockers[to] -= 1;
            if blockers[to] == 0 {
                waiting.push(Reverse((earliest[to].max(clock.operands_ready(steps[to])), to)));
            }
        }
    }
    order
}
