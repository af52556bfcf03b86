//! Adds and fuses gfx12's split barriers.

use wavesmith_analysis::{Class, Clock, Span, Step, Tokens};
use wavesmith_isa::{Register, Special};

use super::{Context, dead_code, require};
use crate::{Function, Node, Op, Result};

/// Whether a signal of the workgroup's barrier, and the wait for it, start `steps`.
fn is_workgroup_barrier(steps: &[&Step]) -> bool {
    let id = |step: &Step| step.instruction?.operands().next()?.constant_bits();
    matches!(steps, [signal, wait, ..] if signal.name() == "s_barrier_signal" && id(signal) == Some(u64::MAX)
        && wait.name() == "s_barrier_wait" && wait.immediate() == u16::MAX)
}

fn is_tensor_load(step: &Step) -> bool {
    step.class.contains(Class::TENSOR | Class::LOAD)
}

pub(super) fn merge(function: &mut Function, context: &mut Context) -> Result<()> {
    let threshold = context.settings.merge_barrier_threshold.unwrap_or(11);
    let flow = function.flow();
    let in_loops = flow.in_loops();
    let (mut dropped, mut widened) = (Vec::new(), Vec::new());
    for block in flow.graph.blocks().iter().filter(|block| in_loops[block.statements.start]) {
        let end = block.statements.end;
        let is_free =
            |at: usize| flow.node(at).free_op().is_some() && flow.steps[at].tokens != Tokens::NONE;
        let barriers = block.statements.clone().filter(|&at| {
            is_workgroup_barrier(&flow.steps[at..end]) && is_free(at) && is_free(at + 1)
        });
        let mut previous: Option<(usize, Tokens)> = None;
        for at in barriers {
            let mut tokens = flow.steps[at].tokens;
            if let Some((first, earlier)) = previous.filter(|it| !it.1.overlap(tokens)) {
                let between = &flow.steps[first + 2..at];
                let mut clock = Clock::new(function.platform.target);
                between.iter().take(threshold as usize).for_each(|step| {
                    clock.issue(step, 0);
                });
                // The first barrier's work is put off, so nothing in between may rely on it.
                let relies = |step: &&Step| {
                    step.is(Class::PINNED) || step.is(Class::MEMORY) && step.tokens.overlap(earlier)
                };
                if clock.now() < threshold && !between.iter().any(relies) {
                    tokens =
                        tokens.regions().chain(earlier.regions()).map(|it| it as u32).collect();
                    dropped.extend([flow.nodes[first], flow.nodes[first + 1]]);
                    widened.extend([(flow.nodes[at], tokens), (flow.nodes[at + 1], tokens)]);
                }
            }
            previous = Some((at, tokens));
        }
    }
    for (index, tokens) in widened {
        function.nodes[index].edit(|op| {
            op.step.tokens = tokens;
            true
        });
    }
    function.remove(|index, _| dropped.binary_search(&index).is_ok());
    Ok(())
}

/// The tensor loads that the next barrier is for go out in every wave before any of the others.
pub(super) fn between_tensor_loads(function: &mut Function, _: &mut Context) -> Result<()> {
    require(function, "tensor_load_to_lds")?;
    let flow = function.flow();
    let code = [
        Op::parse(function.platform, "s_barrier_signal -1")?,
        Op::parse(function.platform, "s_barrier_wait -1")?,
    ];
    let mut additions = Vec::new();
    for block in flow.graph.blocks() {
        let mut start = block.statements.start;
        for end in block.statements.clone().filter(|&at| flow.steps[at].is(Class::SIGNAL)) {
            let loads: Vec<usize> = (std::mem::replace(&mut start, end)..end)
                .filter(|&at| is_tensor_load(flow.steps[at]))
                .collect();
            let is_urgent = |at: usize| flow.steps[at].tokens.overlap(flow.steps[end].tokens);
            if let Some(pair) =
                loads.windows(2).rfind(|pair| is_urgent(pair[0]) && !is_urgent(pair[1]))
            {
                additions.extend(code.clone().map(|mut op| {
                    // It orders no data, and these are tokens that the urgent loads do not have.
                    op.step.tokens = flow.steps[pair[1]].tokens;
                    (flow.nodes[pair[1]], Node::op(op))
                }));
            }
        }
    }
    function.insert(additions)
}

/// Sets SCC in wave 0 alone, given its index in an SGPR, by argument or by TensileLite's symbol.
/// Without one, it clears SCC there, from the index that the hardware leaves in `ttmp8`.
fn wave_test(context: &Context) -> Result<(String, &'static str)> {
    let defined = || {
        let mut values =
            context.source.lines().filter_map(|line| line.trim().strip_prefix(".set sgprWaveIdx,"));
        values.find_map(|value| value.split_whitespace().next()?.parse().ok())
    };
    Ok(match context.number("waveIdx")?.or_else(defined) {
        Some(index) => (format!("s_cmp_eq_u32 s{index}, 0"), "s_cbranch_scc0"),
        None => ("s_and_b32 null, ttmp8, 0x3e000000".into(), "s_cbranch_scc1"),
    })
}

/// Has wave 0 signal the cluster's barrier. SCC is kept, if it must be, by a copy for each value.
fn signal_cluster(
    function: &Function,
    number: usize,
    keeps_scc: bool,
    context: &Context,
) -> Result<Vec<Node>> {
    let (platform, (test, skip)) = (function.platform, wave_test(context)?);
    let label = |stem: &str| function.fresh_label(&format!("cluster_{stem}"), number);
    let parse = |text: &str| Op::parse(platform, text).map(Node::op);
    let branch = |mnemonic, stem| Node::op(Op::branch(platform.control(mnemonic, 0), &label(stem)));
    let signal = |stem| -> Result<_> {
        Ok(vec![
            parse(&test)?,
            branch(skip, stem),
            parse("s_barrier_signal -3")?,
            Node::label(&label(stem)),
        ])
    };
    if !keeps_scc {
        return signal("signalled");
    }
    Ok([
        vec![branch("s_cbranch_scc0", "scc_clear")],
        signal("signalled_set")?,
        vec![
            parse("s_cmp_eq_u32 0, 0")?,
            branch("s_branch", "done"),
            Node::label(&label("scc_clear")),
        ],
        signal("signalled_clear")?,
        vec![parse("s_cmp_lg_u32 0, 0")?, Node::label(&label("done"))],
    ]
    .concat())
}

/// Before each group of tensor loads, wave 0 signals the cluster's barrier and all waves await it.
pub(super) fn cluster(function: &mut Function, context: &mut Context) -> Result<()> {
    require(function, "tensor_load_to_lds")?;
    let (platform, scc) = (function.platform, Span::of(Register::special(Special::Scc, 1)));
    let mut additions = Vec::new();
    for stretch in function.stretches() {
        let (mut floor, mut is_covered) = (stretch.start, false);
        for at in stretch {
            let node = &function.nodes[at];
            if node.is(Class::BARRIER) {
                (floor, is_covered) = (at + 1, false);
            } else if node.free_op().is_some_and(|op| is_tensor_load(&op.step))
                && !std::mem::replace(&mut is_covered, true)
            {
                let is_unread = |from: usize| {
                    dead_code::is_dead(&function.nodes[from..], scc)
                        || !function.ops().any(|op| op.step.reads(scc))
                };
                let place = (floor..=at).rev().find(|&from| is_unread(from));
                let signal = signal_cluster(function, additions.len(), place.is_none(), context)?;
                additions.extend(signal.into_iter().map(|node| (place.unwrap_or(at), node)));
                additions.push((at, Node::op(Op::parse(platform, "s_barrier_wait -3")?)));
            }
        }
    }
    function.insert(additions)
}
