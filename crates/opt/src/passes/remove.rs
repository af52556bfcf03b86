//! The passes that only take instructions away.

use rustc_hash::FxHashSet;
use wavesmith_analysis::waits::{ALU_COUNTERS, Counter, Wait};
use wavesmith_analysis::{Class, Clock};
use wavesmith_isa::Template;

use super::Context;
use crate::{Function, Hold, Op, Result};

/// Stops waiting for `counters`, in the instructions of `class` that `is_chosen` picks by index.
fn forget(
    function: &mut Function,
    class: Class,
    counters: &[Counter],
    is_chosen: impl Fn(usize) -> bool,
) {
    let platform = function.platform;
    let mut is_empty = vec![false; function.nodes.len()];
    for (index, node) in
        function.nodes.iter_mut().enumerate().filter(|it| it.1.is(class) && is_chosen(it.0))
    {
        node.edit(|op| {
            let old = op.step.wait;
            let mut wait = old;
            counters.iter().for_each(|&counter| {
                wait.take(counter);
            });
            match wait.instructions(platform)[..] {
                [] if wait == Wait::NONE && op.step.uses.is_empty() => is_empty[index] = true,
                [rest] if wait != old => {
                    *op = Op::new(rest);
                    return true;
                }
                _ => {}
            }
            false
        });
    }
    function.remove(|index, _| is_empty[index]);
}

pub(super) fn wait_alu(function: &mut Function, context: &mut Context) -> Result<()> {
    if function.ops().any(|op| op.step.writes_scheduling_mode() && !op.step.sets_scheduling_mode())
    {
        context.say("Warning: RemoveWaitAluPass: a write of several fields may leave expert scheduling on; keeping its waits");
        return Ok(());
    }
    let counters: Vec<Counter> =
        ALU_COUNTERS.iter().map(|it| it.0).filter(|&it| it != Counter::Hold).collect();
    forget(function, Class::WAIT_ALU, &counters, |_| true);
    // The code outside the region has the waits for whichever mode it is left in.
    if !function.has_code_outside() {
        function.remove(|_, op| op.step.sets_scheduling_mode());
    }
    Ok(())
}

pub(super) fn delays(function: &mut Function, _: &mut Context) -> Result<()> {
    function.remove(|_, op| op.step.is(Class::DELAY));
    Ok(())
}

pub(super) fn nops(function: &mut Function, context: &mut Context) -> Result<()> {
    let class = if context.has("vNopOnly") { Class::V_NOP } else { Class::V_NOP | Class::S_NOP };
    function.remove(|_, op| op.step.is(class));
    Ok(())
}

pub(super) fn waits(function: &mut Function, context: &mut Context) -> Result<()> {
    if context.has("all") {
        function.remove(|_, op| op.step.is(Class::WAIT));
        return Ok(());
    }
    if function.ops().any(|op| op.step.is(Class::OPAQUE) && op.size() == 0) {
        context.say("Warning: StinkyRemoveWaitCntPass: the code has unknown instructions; keeping its wait counters");
        return Ok(());
    }
    let mut counters = vec![Counter::Load, Counter::Ds, Counter::Async];
    counters.extend((!context.has("keepTensor")).then_some(Counter::Tensor));
    counters.extend(context.has("removeXcnt").then_some(Counter::X));
    counters.extend(context.has("removeKmcnt").then_some(Counter::Km));
    let is_modern: Vec<bool> = function
        .nodes
        .iter()
        .map(|node| node.step().is_some_and(|it| it.name().starts_with("s_wait_")))
        .collect();
    forget(function, Class::WAIT, &counters, |index| is_modern[index]);
    Ok(())
}

pub(super) fn named(function: &mut Function, context: &mut Context) -> Result<()> {
    let target = function.platform.target;
    let mnemonic = |name: &str| {
        Template::named(target, &name.to_ascii_lowercase()).next().map(Template::mnemonic)
    };
    let names: Vec<&str> = context.arguments.iter().filter_map(|it| mnemonic(&it.0)).collect();
    function.remove(|_, op| op.step.instruction.is_some_and(|it| names.contains(&it.mnemonic())));
    Ok(())
}

/// Trusts that an LDS instruction is done some cycles after its issue.
pub(super) fn old_lds_waits(function: &mut Function, context: &mut Context) -> Result<()> {
    let threshold = u64::from(context.number("threshold")?.unwrap_or(100));
    let flow = function.flow();
    let in_loops = flow.in_loops();
    let mut is_met = vec![false; function.nodes.len()];
    for block in flow.graph.blocks().iter().filter(|block| in_loops[block.statements.start]) {
        let (mut clock, mut issues) = (Clock::new(function.platform.target), Vec::new());
        for at in block.statements.clone() {
            let step = flow.steps[at];
            let count = step.wait.get(Counter::Ds).filter(|_| step.name().starts_with("s_wait_"));
            let awaited = count.and_then(|count| issues.iter().rev().nth(count.into()));
            is_met[flow.nodes[at]] = awaited.is_some_and(|issue| clock.now() >= issue + threshold);
            let time = clock.issue(step, 0);
            issues.extend(step.is(Class::LDS | Class::FLAT).then_some(time));
        }
    }
    forget(function, Class::WAIT, &[Counter::Ds], |index| is_met[index]);
    Ok(())
}

/// Keeps whatever follows a label that the source mentions other than in a branch.
pub(super) fn unreachable(function: &mut Function, context: &mut Context) -> Result<()> {
    let mentions = function.nodes.iter().filter(|node| {
        node.as_label().is_none()
            && node.as_op().is_none_or(|op| op.address().is_some() || op.instruction().is_none())
    });
    let texts = mentions
        .filter(|node| !matches!(node.item, crate::Item::Comment))
        .filter_map(|node| node.origin.as_ref());
    let words = texts.flat_map(|it| {
        it.text(context.source).split(|c: char| !c.is_alphanumeric() && !"_.$".contains(c))
    });
    let mentioned: FxHashSet<&str> = words.collect();
    let flow = function.flow();
    let is_entry = |label: &str| mentioned.contains(label) || crate::addresses::is_hidden(label);
    let entries =
        function.nodes.iter().enumerate().filter(|it| it.1.as_label().is_some_and(is_entry));
    let entries = entries.map(|(index, _)| flow.nodes.partition_point(|&node| node < index));
    let graph = wavesmith_analysis::Graph::new(&flow.steps, entries.chain([0]), |at| {
        flow.graph.blocks()[flow.graph.block_of(at)]
            .destination
            .unwrap_or(wavesmith_analysis::Destination::Outside)
    });
    let mut is_dead = vec![false; function.nodes.len()];
    flow.nodes.iter().enumerate().for_each(|(at, &node)| is_dead[node] = !graph.is_reachable(at));
    let mut unused: FxHashSet<String> = FxHashSet::default();
    for pair in function
        .nodes
        .windows(2)
        .zip(&is_dead[1..])
        .filter(|it| *it.1 && it.0[0].hold == Hold::Free)
    {
        unused.extend(pair.0[0].as_label().map(str::to_owned));
    }
    function.remove(|index, op| is_dead[index] && op.step.name() != "s_code_end");
    function.ops().filter_map(|op| op.destination.as_deref()).for_each(|label| {
        unused.remove(label);
    });
    function.nodes.retain(|node| !node.as_label().is_some_and(|label| unused.contains(label)));
    Ok(())
}
