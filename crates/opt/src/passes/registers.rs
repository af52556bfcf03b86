//! Renumbers registers so that those whose lives do not overlap share a number.
//!
//! Registers that some tuple ties together move as one group, and keep their alignment. A group
//! has one place throughout the function: no life is split, and no move is added.

use std::ops::Range;

use wavesmith_analysis::waits::Scope;
use wavesmith_analysis::{Banks, Class, Liveness, RegisterSet, VgprBanks};
use wavesmith_isa::{Register, RegisterFile, Value};

use super::{Context, hazards, waits};
use crate::{Error, Function, FunctionKind, Hold, Op, Result};

/// A file, its letter, and how many of its registers the hardware may have set for a kernel.
const FILES: [(RegisterFile, char, usize); 2] =
    [(RegisterFile::Sgpr, 's', 40), (RegisterFile::Vgpr, 'v', 3)];
const SIZE: usize = 256;

fn range(register: Register) -> Range<usize> {
    usize::from(register.index)..usize::from(register.index) + usize::from(register.dwords)
}

fn registers(op: &Op, file: RegisterFile) -> impl Iterator<Item = Register> {
    op.operands().into_iter().filter_map(|it| it.register()).filter(move |it| it.file == file)
}

/// Why the function's registers cannot be renumbered.
fn obstacle(function: &Function) -> Option<&'static str> {
    if function.has(Class::CALL | Class::OPAQUE | Class::INDEXED)
        || function.ops().any(|op| op.instruction().is_none())
    {
        Some("it has calls, indexed registers or instructions that are not understood")
    } else if function.has(Class::SET_BANKS)
        || function.ops().any(|op| registers(op, RegisterFile::Vgpr).any(|it| range(it).end > SIZE))
    {
        Some("it uses VGPRs above 255")
    } else {
        None
    }
}

/// For each pair of registers, whether they must differ; and those that are live at the entry.
fn conflicts(function: &Function, file: RegisterFile) -> (Vec<[bool; SIZE]>, Vec<usize>) {
    let flow = function.flow();
    let banks = VgprBanks::new(&flow.steps, &flow.graph, Banks::ZERO, Banks::ZERO);
    let liveness = Liveness::new(&flow.steps, &flow.graph, &banks);
    let mut table = vec![[false; SIZE]; SIZE];
    let members = |set: &RegisterSet| {
        set.indices(file).map(usize::from).filter(|&it| it < SIZE).collect::<Vec<_>>()
    };
    let mut at_entry = Vec::new();
    for block in 0..flow.graph.blocks().len() {
        let before = liveness.walk_back(&flow.steps, &flow.graph, &banks, block, |at, live| {
            let Some(op) = flow.node(at).as_op() else { return };
            // A result may be written before all sources are read.
            let others: Vec<usize> =
                members(live).into_iter().chain(registers(op, file).flat_map(range)).collect();
            let is_result = |it: &Register| op.step.writes(wavesmith_analysis::Span::of(*it));
            for result in registers(op, file).filter(is_result).flat_map(range) {
                others
                    .iter()
                    .for_each(|&other| (table[result][other], table[other][result]) = (true, true));
            }
        });
        if block == 0 {
            at_entry = members(&before);
        }
    }
    (table, at_entry)
}

/// The new number of each register.
fn allocate(
    function: &Function,
    file: RegisterFile,
    preset: usize,
    pinned: &[usize],
) -> Vec<usize> {
    let (conflicts, at_entry) = conflicts(function, file);
    let (mut is_used, mut is_tied, mut is_pinned, mut alignments) =
        ([false; SIZE], [false; SIZE], [false; SIZE], [1; SIZE]);
    for node in &function.nodes {
        for span in node.as_op().into_iter().flat_map(|op| registers(op, file)).map(range) {
            is_used[span.clone()].fill(true);
            is_tied[span.start + 1..span.end].fill(true);
            // A VOPD pair has rules about the banks of its registers.
            let is_pair =
                node.as_op().and_then(Op::instruction).is_some_and(|it| it.halves().is_some());
            let alignment = if is_pair { 4 } else { span.len().next_power_of_two().min(4) };
            alignments[span.start] = alignments[span.start].max(alignment);
            is_pinned[span.start] |= node.hold != Hold::Free;
        }
    }
    let inputs =
        at_entry.into_iter().filter(|&it| function.kind != FunctionKind::Kernel || it < preset);
    inputs.chain(pinned.iter().copied()).for_each(|register| is_pinned[register] = true);
    let starts = (0..SIZE).filter(|&it| is_used[it] && !is_tied[it]);
    let groups =
        starts.map(|start| start..(start + 1..SIZE).find(|&it| !is_tied[it]).unwrap_or(SIZE));

    // In ascending order, a group's own place is still free of any that it conflicts with.
    let mut places: Vec<usize> = (0..SIZE).collect();
    for group in groups.filter(|group| !is_pinned[group.clone()].contains(&true)) {
        let alignment = alignments[group.clone()].iter().copied().max().unwrap_or(1);
        let fits = |start: usize| {
            group.clone().all(|old| {
                let new = start + old - group.start;
                !(0..SIZE).any(|other| {
                    !group.contains(&other)
                        && places[other] == new
                        && (conflicts[old][other] || pinned.contains(&other))
                })
            })
        };
        if let Some(start) =
            (group.start % alignment..group.start).step_by(alignment).find(|&start| fits(start))
        {
            group.clone().for_each(|old| places[old] = start + old - group.start);
        }
    }
    places
}

fn pins(context: &Context, letter: char) -> Result<Vec<usize>> {
    let parse = |text: &str| {
        let (first, last) = text.split_once(':').unwrap_or((text, text));
        let ends = first
            .parse()
            .ok()
            .zip(last.trim_start_matches(letter).parse().ok())
            .filter(|it: &(usize, usize)| it.1 < SIZE);
        ends.map(|(first, last)| first..=last).ok_or_else(|| {
            Error::new(format!("pinReg takes a range such as s0:19, not {letter}{text}"))
        })
    };
    let ranges: Vec<_> = context
        .values("pinReg")
        .filter_map(|it| it.strip_prefix(letter))
        .map(parse)
        .collect::<Result<_>>()?;
    Ok(ranges.into_iter().flatten().collect())
}

pub(super) fn run(function: &mut Function, context: &mut Context) -> Result<()> {
    if let Some(why) = obstacle(function) {
        context.say(format!("[RegisterAllocation] @{} is left as it is: {why}", function.name));
        return Ok(());
    }
    let classes = context.values("classes").last().unwrap_or("vs").to_owned();
    let mut new = function.clone();
    for (file, letter, preset) in FILES.into_iter().filter(|it| classes.contains(it.1)) {
        let places = allocate(&new, file, preset, &pins(context, letter)?);
        let mut used: Vec<usize> =
            new.ops().flat_map(|op| registers(op, file)).flat_map(range).collect();
        used.sort_unstable();
        used.dedup();
        if context.has("report") {
            let (before, after) = (
                used.last().map_or(0, |it| it + 1),
                used.iter().map(|&it| places[it] + 1).max().unwrap_or(0),
            );
            context.say(format!(
                "[RegisterAllocation] @{}: {before} -> {after} {letter} registers",
                function.name
            ));
        }
        let has_map = context.has("emitRegisterMap");
        used.iter()
            .filter(|&&it| has_map && places[it] != it)
            .for_each(|&old| context.say(format!("{letter}{old} -> {letter}{}", places[old])));
        for node in &mut new.nodes {
            let Some(old) = node.as_op().map(Op::operands) else { continue };
            let mut operands = old.clone();
            for operand in &mut operands {
                if let Value::Register(register) = &mut operand.value
                    && register.file == file
                {
                    register.index = places[usize::from(register.index)] as u16;
                }
            }
            if operands != old && !node.edit(|op| op.set_operands(operands)) {
                return Err(Error::at(node, "this cannot take its new registers"));
            }
        }
    }
    if context.has("apply") || context.has("force") {
        // Registers that were apart may now be one, and need waits and gaps for that.
        if function.check().is_empty() {
            waits::insert(&mut new, Scope::PROVABLE | Scope::of_mode(&function.flow().steps))?;
            hazards::insert(&mut new)?;
        }
        *function = Function { is_renumbered: true, ..new };
    }
    Ok(())
}
