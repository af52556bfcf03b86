//! The order of a region's nodes, and its loops.

use rustc_hash::FxHashMap;

use super::discover::Graph;
use crate::register::RegSet;

fn successors(graph: &Graph, node: usize) -> impl Iterator<Item = usize> {
    graph.nodes[node].successors.iter().filter_map(|edge| graph.target_inside(edge))
}

/// The reachable nodes, each before its successors but for back edges, and else by address.
pub fn reverse_postorder(graph: &Graph) -> Vec<usize> {
    let mut order = Vec::new();
    let mut is_seen = vec![false; graph.inside];
    let mut path = vec![graph.entry];
    while let Some(&node) = path.last() {
        is_seen[node] = true;
        match successors(graph, node).filter(|&next| !is_seen[next]).max() {
            Some(next) => path.push(next),
            None => order.extend(path.pop()),
        }
    }
    order.reverse();
    order
}

/// For each loop header, the registers that may change on a way round to it.
pub fn written_in_loops(graph: &Graph, order: &[usize]) -> FxHashMap<usize, RegSet> {
    let mut rank = vec![0; graph.inside];
    let mut predecessors = vec![Vec::new(); graph.inside];
    for (place, &node) in order.iter().enumerate() {
        rank[node] = place;
        successors(graph, node).for_each(|next| predecessors[next].push(node));
    }
    let mut loops = FxHashMap::default();
    for &header in order {
        let mut pending = predecessors[header].clone();
        pending.retain(|&latch| rank[latch] >= rank[header]);
        if pending.is_empty() {
            continue;
        }
        let mut is_member = vec![false; graph.inside];
        is_member[header] = true;
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut is_member[node], true) {
                pending.extend(&predecessors[node]);
            }
        }
        // With a way in that avoids the header, any register can arrive with another value.
        let is_irreducible = is_member[graph.entry] && header != graph.entry;
        let mut written = RegSet::EMPTY;
        for &node in order.iter().filter(|&&node| is_member[node] || is_irreducible) {
            graph.nodes[node].sets.iter().for_each(|&(reg, _)| written.set(reg, true));
        }
        loops.insert(header, written);
    }
    loops
}
