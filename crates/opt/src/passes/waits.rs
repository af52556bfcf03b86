//! Inserts waits.

use wavesmith_analysis::waits::{self, Scope};
use wavesmith_analysis::{Class, Problem, Repair, SCHEDULING_MODE};
use wavesmith_isa::{Generation, Role, Value};

use super::{Context, require};
use crate::{Error, Function, Hold, Item, Node, Op, Result};

/// Inserts the waits that `scope` asks for, and says how many.
pub(crate) fn insert(function: &mut Function, scope: Scope) -> Result<usize> {
    let flow = function.flow();
    let mut findings = waits::missing(&flow.routine(), scope);
    let count = findings.len();
    // Where an `s_wait_alu` stands already, it can do the new one's work too.
    let mut merged = Vec::new();
    for finding in findings.iter_mut().filter(|it| it.at > 0) {
        let Problem::Wait(wait) = finding.problem else { continue };
        let before = flow.nodes[finding.at] - 1;
        if let Some(old) = function.nodes[before].free_op().filter(|it| it.step.is(Class::WAIT_ALU))
        {
            let mut code = wait.and(old.step.wait).instructions(function.platform);
            merged.extend(code.pop().map(|new| (before, new)));
            finding.repair = Repair::Code(code);
        }
    }
    let repairs = flow.repairs(findings);
    for (index, new) in merged {
        function.nodes[index].edit(|op| {
            *op = Op::new(new);
            true
        });
    }
    function.insert(repairs).map(|()| count)
}

pub(super) fn counters(function: &mut Function, _: &mut Context) -> Result<()> {
    insert(function, Scope::EVERYTHING - Scope::REPLAY).map(drop)
}

pub(super) fn replay(function: &mut Function, context: &mut Context) -> Result<()> {
    let spoils_itself = |op: &Op| {
        // A single dword arrives whole or not at all.
        let result = op.step.span(Role::Sdst).filter(|it| it.numbers().len() > 1);
        op.step.is(Class::SMEM) && result.is_some_and(|it| op.step.reads(it))
    };
    let is_replayed = function.platform.target.generation() == Generation::Gfx1250;
    if let Some(node) =
        function.nodes.iter().find(|node| is_replayed && node.free_op().is_some_and(spoils_itself))
    {
        return Err(Error::at(
            node,
            "this scalar load overwrites its own address, so it cannot be replayed",
        ));
    }
    let count = insert(function, Scope::REPLAY | Scope::PRECAUTIONS)?;
    if context.has("profile") {
        context.say(format!("{}: inserted {count} s_wait_xcnt", function.name));
    }
    Ok(())
}

pub(super) fn expert(function: &mut Function, context: &mut Context) -> Result<()> {
    require(function, "s_wait_loadcnt")?;
    insert(function, Scope::EXPERT | Scope::PRECAUTIONS)?;
    // The mode would outlast the region, and the code beyond has no waits for it.
    if function
        .nodes
        .iter()
        .any(|node| node.hold == Hold::Outside && node.is(Class::VALU | Class::LDS | Class::VMEM))
    {
        context.say("Warning: InsertWaitAluPass: there is code outside the region, so the scheduling mode is left as it is");
        return Ok(());
    }
    let is_start = |node: &Node| {
        matches!(node.as_label(), Some("label_ASM_Start" | "label_Preload_Offset_Start"))
    };
    let first_op = |from: usize| {
        (from..function.nodes.len()).find(|&at| matches!(function.nodes[at].item, Item::Op(_)))
    };
    let mut starts: Vec<usize> = (0..function.nodes.len())
        .filter(|&at| is_start(&function.nodes[at]))
        .filter_map(first_op)
        .collect();
    if starts.is_empty() {
        starts.extend(
            function
                .nodes
                .iter()
                .position(|node| node.as_op().is_some() && node.hold != Hold::Outside),
        );
    }
    // Where the code starts with a loop, the switch goes in front of its label.
    let loops_to = |node: &Node| {
        node.as_label().is_some_and(|label| {
            label != function.name
                && function.ops().any(|op| op.destination.as_deref() == Some(label))
        })
    };
    for start in &mut starts {
        *start -= function.nodes[..*start]
            .iter()
            .rev()
            .take(1)
            .filter(|it| !is_start(it) && loops_to(it))
            .count();
    }
    starts.dedup();
    starts.retain(|&at| !function.nodes[at].step().is_some_and(|step| step.sets_scheduling_mode()));
    let switch =
        function.platform.build("s_setreg_imm32_b32", &[Value::Literal(2)], SCHEDULING_MODE);
    let switch = switch.expect("every target has s_setreg_imm32_b32");
    function.insert(starts.into_iter().map(|at| (at, switch.into())).collect())
}
