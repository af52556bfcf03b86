//! gfx1250's prefetches of data and of instructions.

use wavesmith_analysis::{Class, Destination};
use wavesmith_isa::Role;

use super::{Context, require};
use crate::{Function, FunctionKind, Hold, Node, Op, Result};

/// The bytes of a kernel that the hardware fetches by itself, and those that one prefetch brings.
const FETCHED: i64 = 32640;
const STRIDE: i64 = 4096;
/// With this many LDS instructions behind a flat one, it has surely read its address.
const BRIDGE_LENGTH: usize = 11;

pub(super) fn prologue(function: &mut Function, _: &mut Context) -> Result<()> {
    require(function, "global_prefetch_b8")?;
    let Some(first) = function.nodes.iter().position(|node| node.as_op().is_some()) else {
        return Ok(());
    };
    let lines =
        ["s_mov_b64 s[64:65], 0", "v_nop", "global_prefetch_b8 v0, s[64:65] scope:SCOPE_SE"];
    let code = lines.map(|line| Ok((first, Node::op(Op::parse(function.platform, line)?))));
    let is_entry = function.kind != FunctionKind::Callee;
    function.insert(code.into_iter().filter(|_| is_entry).collect::<Result<_>>()?)
}

fn prefetch_at(function: &mut Function, mut places: Vec<usize>) -> Result<()> {
    require(function, "s_wait_xcnt")?;
    let code = [
        Op::parse(function.platform, "s_wait_xcnt 0")?,
        Op::parse(function.platform, "s_prefetch_inst_pc_rel 0, null, 31")?,
    ];
    // The next free instruction is outside any sequence that depends on the program counter.
    let is_free = |at: &usize| {
        function.nodes[*at].as_op().is_some() && function.nodes[*at].hold == Hold::Free
    };
    places = places
        .into_iter()
        .filter_map(|at| (at..function.nodes.len()).take(64).find(is_free))
        .collect();
    places.sort_unstable();
    places.dedup();
    function.insert(
        places.into_iter().flat_map(|at| code.clone().map(|op| (at, Node::op(op)))).collect(),
    )
}

/// The first node at or past each boundary, allowing for the 12 bytes that each prefetch adds.
fn boundaries(offsets: &[i64]) -> Vec<usize> {
    let nodes = (0..)
        .map(|count| offsets.partition_point(|&offset| offset < FETCHED + (STRIDE - 12) * count));
    nodes.take_while(|&node| node + 1 < offsets.len()).collect()
}

pub(super) fn in_layout_order(function: &mut Function, _: &mut Context) -> Result<()> {
    let places = boundaries(&function.offsets());
    prefetch_at(function, places)
}

pub(super) fn along_paths(function: &mut Function, _: &mut Context) -> Result<()> {
    let (flow, boundaries) = (function.flow(), boundaries(&function.offsets()));
    let step_at =
        |node: usize| flow.nodes.partition_point(|&it| it < node).min(flow.steps.len() - 1);
    let mut places: Vec<usize> =
        boundaries.iter().copied().filter(|&node| flow.graph.is_reachable(step_at(node))).collect();
    let passed = |step: usize| boundaries.partition_point(|&node| node <= flow.nodes[step]);
    for block in flow.graph.blocks().iter().filter(|block| block.is_reachable) {
        if let Some(Destination::Inside(to)) = block.destination
            && passed(to) > passed(block.statements.end - 1)
        {
            places.push(flow.nodes[to]);
        }
    }
    prefetch_at(function, places)
}

pub(super) fn bridge(function: &mut Function, _: &mut Context) -> Result<()> {
    let flow = function.flow();
    let is_prefetch =
        |at: usize| flow.steps.get(at).is_some_and(|step| step.name() == "global_prefetch_b8");
    let mut changes = Vec::new();
    for last in (0..flow.steps.len()).filter(|&at| is_prefetch(at) && !is_prefetch(at + 1)) {
        let group = (0..=last).rev().take_while(|&at| is_prefetch(at));
        let addresses: Vec<_> = group.filter_map(|at| flow.steps[at].span(Role::Vaddr)).collect();
        // Follows each path until an address is overwritten, and counts its LDS instructions.
        let (mut paths, mut budget, mut saves) = (vec![(last + 1, 0)], 4096, false);
        while let Some((at, count)) = paths.pop().filter(|_| budget > 0) {
            budget -= 1;
            let Some(step) = flow.steps.get(at) else { continue };
            if addresses.iter().any(|&span| step.writes(span)) {
                saves |= count >= BRIDGE_LENGTH;
                continue;
            }
            let (own, count) = (
                &flow.graph.blocks()[flow.graph.block_of(at)],
                count + usize::from(step.is(Class::LDS)),
            );
            if own.statements.end == at + 1 {
                paths.extend(
                    own.successors()
                        .iter()
                        .map(|&next| (flow.graph.blocks()[next].statements.start, count)),
                );
            } else {
                paths.push((at + 1, count));
            }
        }
        let text = flow.node(last).as_op().and_then(crate::text::spell).filter(|_| saves);
        let flat = text.map(|text| text.replacen("global_", "flat_", 1).replacen(", off", "", 1));
        changes.extend(
            flat.and_then(|text| Op::parse(function.platform, &text).ok())
                .map(|op| (flow.nodes[last], op)),
        );
    }
    for (index, flat) in changes {
        function.nodes[index].edit(|op| {
            *op = flat;
            true
        });
    }
    Ok(())
}
