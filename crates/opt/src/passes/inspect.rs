//! The passes that report on code, and leave it as it is.

use std::io::Write;

use wavesmith_analysis::{Class, Step, Tokens};

use super::Context;
use super::schedule::is_movable;
use crate::text::spell;
use crate::{Error, Function, Hold, Item, Node, Result};

fn describe(node: &Node) -> String {
    let line = node.line().map(|line| format!("line {line}: ")).unwrap_or_default();
    line + &node
        .as_op()
        .and_then(spell)
        .unwrap_or_else(|| node.step().map_or("", Step::name).into())
}

fn is_in_region(node: &&Node) -> bool {
    node.hold != Hold::Outside
}

fn uses_lds(node: &&Node) -> bool {
    node.is(Class::LDS | Class::TRANSFER)
        && node.is(Class::LOAD | Class::STORE)
        && is_in_region(node)
}

fn has_tokens(node: &Node) -> bool {
    node.step().is_some_and(|step| step.tokens != Tokens::NONE)
}

pub(super) fn show_tokens(function: &mut Function, context: &mut Context) -> Result<()> {
    require_tokens(function, "BuildImplicitDep", context)?;
    for node in &mut function.nodes {
        if let Item::Op(op) = &mut node.item
            && let Some(spelling) = op.extra.as_mut().and_then(|it| it.spelling.as_mut())
        {
            spelling.shows_tokens = true;
        }
    }
    Ok(())
}

pub(super) fn check_tokens(function: &mut Function, context: &mut Context) -> Result<()> {
    require_tokens(function, "MemTokenConsistencyCheck", context)
}

/// Fails if only some of a block's LDS accesses have tokens.
fn require_tokens(function: &Function, pass: &str, context: &mut Context) -> Result<()> {
    for stretch in function.stretches() {
        let accesses = || function.nodes[stretch.clone()].iter().filter(uses_lds);
        if let Some(bare) =
            accesses().find(|it| !has_tokens(it)).filter(|_| accesses().any(has_tokens))
        {
            let before = function.nodes[..stretch.start].iter();
            let label =
                before.skip_while(|it| it.as_op().is_none()).filter_map(Node::as_label).last();
            let block = label.filter(|it| !crate::addresses::is_hidden(it)).unwrap_or("entry");
            context.say(format!("[{pass}] ERROR: BB \"{block}\" has inconsistent memory tokens"));
            accesses().for_each(|it| {
                context.say(format!(
                    "  [{}] {}",
                    if has_tokens(it) { "has token" } else { "NO TOKEN" },
                    describe(it)
                ))
            });
            return Err(Error::at(
                bare,
                "this LDS access has no token, but others in its block have",
            ));
        }
    }
    Ok(())
}

fn fail_on(faults: Vec<String>, pass: &str, context: &mut Context) -> Result<()> {
    faults.iter().for_each(|fault| context.say(format!("[{pass}] {fault}")));
    if faults.is_empty() {
        Ok(())
    } else {
        Err(Error::new(format!("{pass} found {} faults", faults.len())))
    }
}

pub(super) fn check_operands(function: &mut Function, context: &mut Context) -> Result<()> {
    let bad = function.nodes.iter().filter(is_in_region).filter(|it| {
        it.as_op().is_some_and(|op| op.instruction().is_none())
            && (it.size() == 0 || !it.is(Class::OPAQUE))
    });
    fail_on(
        bad.map(|it| describe(it) + " has operands of the wrong number, class or width").collect(),
        "StinkyIRVerifier",
        context,
    )
}

pub(super) fn check_gaps(function: &mut Function, context: &mut Context) -> Result<()> {
    let complaints = function
        .check()
        .into_iter()
        .filter(|it| it.repair.is_some() && is_in_region(&&function.nodes[it.node]));
    let faults: Vec<String> = complaints
        .map(|it| {
            format!(
                "{}: {}; it needs {}",
                describe(&function.nodes[it.node]),
                it.message,
                it.needs(function.platform).join(", ")
            )
        })
        .collect();
    if context.has("verbose") {
        context.say(format!(
            "[HazardGapAnalysis] @{}: {} instructions, {} faults",
            function.name,
            function.ops().count(),
            faults.len()
        ));
    }
    fail_on(faults, "HazardGapAnalysis", context)
}

pub(super) fn loops(function: &mut Function, context: &mut Context) -> Result<()> {
    let flow = function.flow();
    for cost in function.estimate().loops {
        let steps = &flow.steps[cost.steps.clone()];
        let movable: Vec<bool> = cost.steps.clone().map(|at| is_movable(flow.node(at))).collect();
        let regions = movable.split(|it| !it).filter(|run| !run.is_empty()).count();
        let nops: u64 = steps
            .iter()
            .filter(|it| it.is(Class::S_NOP | Class::V_NOP))
            .map(|it| u64::from(it.wait_states()))
            .sum();
        let branches = steps.iter().filter(|it| it.is(Class::BRANCH)).count();
        let name = crate::remarks::name_of(function, &flow, cost.steps.start);
        context.say(format!(
            "remark: loop {name}: {} instructions, {regions} regions, {nops} NOP cycles, {branches} branches, about {} cycles",
            steps.len(), cost.cycles,
        ));
    }
    Ok(())
}

pub(super) fn size(function: &mut Function, context: &mut Context) -> Result<()> {
    let bytes: usize = function
        .nodes
        .iter()
        .filter(is_in_region)
        .filter_map(Node::as_op)
        .map(crate::Op::size)
        .sum();
    context.say(format!("STINKY_TOTAL_INST_BYTES = {bytes}"));
    Ok(())
}

pub(super) fn sizes(function: &mut Function, context: &mut Context) -> Result<()> {
    for (node, offset) in function
        .nodes
        .iter()
        .zip(function.offsets())
        .filter(|it| it.0.as_op().is_some() && is_in_region(&it.0))
    {
        context.say(format!("{offset:#8x} {:2} {}", node.size(), describe(node)));
    }
    size(function, context)
}

/// The first function of a run starts the file, and the others add to it.
fn write_file(name: &str, text: &str, context: &mut Context) -> Result<()> {
    let path = context.settings.dump_directory.join(name);
    let notice = format!("wrote {}", path.display());
    let is_first = !context.report.lines().any(|line| line == notice);
    let file = std::fs::File::options()
        .create(true)
        .write(true)
        .truncate(is_first)
        .append(!is_first)
        .open(&path);
    file.and_then(|mut it| it.write_all(text.as_bytes()))
        .map_err(|error| Error::new(format!("{}: {error}", path.display())))?;
    if is_first {
        context.say(notice);
    }
    Ok(())
}

pub(super) fn dump(function: &mut Function, context: &mut Context) -> Result<()> {
    let text = function.to_ir(context.source);
    if context.has("stdout") {
        return std::io::stdout()
            .write_all(text.as_bytes())
            .map_err(|error| Error::new(error.to_string()));
    }
    write_file("dump_module.stir", &text, context)
}

pub(super) fn dump_tokens(function: &mut Function, context: &mut Context) -> Result<()> {
    let line =
        |node: &Node| match node.step().filter(|_| uses_lds(&node) || node.is(Class::BARRIER)) {
            Some(step) if has_tokens(node) => Some(format!(
                "  {} tokens {:?}\n",
                describe(node),
                step.tokens.regions().collect::<Vec<_>>()
            )),
            Some(_) => Some(format!("  {} no tokens\n", describe(node))),
            None => node
                .as_label()
                .filter(|it| !crate::addresses::is_hidden(it))
                .map(|label| format!("^{label}:\n")),
        };
    let text: String = function.nodes.iter().filter_map(line).collect();
    write_file("dump_memtoken_ir_structure.txt", &format!("@{}\n{text}", function.name), context)
}
