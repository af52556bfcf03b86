//! Cycle estimates before and after, as text.

use std::fmt::Write;

use rustc_hash::FxHashMap;
use wavesmith_analysis::Cost;

use crate::{Flow, Function, Module};

/// A name for the block that starts at an instruction: its label, or else what it follows.
pub(crate) fn name_of(function: &Function, flow: &Flow, step: usize) -> String {
    let before = function.nodes[..flow.nodes[step]].iter().rev();
    let label = before
        .take_while(|node| node.as_op().is_none())
        .filter_map(|node| node.as_label())
        .find(|it| !crate::addresses::is_hidden(it));
    match (label, step.checked_sub(1).and_then(|at| flow.node(at).line())) {
        (Some(label), _) if label != function.name => label.into(),
        _ if step == 0 => "at the entry".into(),
        (_, Some(line)) => format!("after line {line}"),
        _ => format!("at instruction {step}"),
    }
}

/// The blocks and the loops, each with its name and cycles.
fn rows(function: &Function) -> Vec<(String, u64)> {
    let (flow, estimate) = (function.flow(), function.estimate());
    let row = |kind, cost: &Cost| {
        (format!("{kind} {}", name_of(function, &flow, cost.steps.start)), cost.cycles)
    };
    let loops = estimate.loops.iter().map(|it| row("loop", it));
    loops.chain(estimate.blocks.iter().map(|it| row("block", it))).collect()
}

impl Module {
    /// The estimated cycles of each function, loop and block, in `before` and now.
    pub fn remarks(&self, before: &Module) -> String {
        let mut out = String::new();
        for (old, new) in
            before.functions.iter().zip(&self.functions).filter(|it| it.1.ops().next().is_some())
        {
            let name = if new.name.is_empty() { "code" } else { &new.name };
            let (was, is) = (old.estimate().total(), new.estimate().total());
            let counts = [old, new].map(|it| it.ops().count());
            let _ = writeln!(
                out,
                "remark: {name}: {was} -> {is} estimated cycles, {} -> {} instructions",
                counts[0], counts[1]
            );
            let old_rows: FxHashMap<String, u64> = rows(old).into_iter().collect();
            for (name, cycles) in rows(new) {
                let was = old_rows.get(&name).map_or("?".into(), u64::to_string);
                let _ = writeln!(out, "remark:   {name}: {was} -> {cycles}");
            }
        }
        out
    }
}
