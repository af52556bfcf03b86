//! Renumbers values so that those whose lives do not overlap share a register.
//!
//! Lives that tuples or paths tie together move as one group. Each group, in the order of the code,
//! takes the lowest numbers that are free. No move is added.

mod lives;

use lives::{Lives, SIZE, range, registers};
use wavesmith_analysis::Class;
use wavesmith_analysis::waits::Scope;
use wavesmith_isa::{RegisterFile, Value};
use wavesmith_object::descriptor::KERNARG_PRELOAD_LENGTH;

use super::{Context, hazards, waits};
use crate::{Error, Function, Op, Result};

/// A file, its letter, and how many of its registers the hardware may have set for a kernel.
const FILES: [(RegisterFile, char, u8); 2] =
    [(RegisterFile::Sgpr, 's', 40), (RegisterFile::Vgpr, 'v', 3)];

/// Why the function's registers cannot be renumbered.
fn obstacle(function: &Function) -> Option<&'static str> {
    let flow = function.flow();
    let steps = || flow.steps.iter().enumerate().map(|(at, it)| (it, flow.graph.is_reachable(at)));
    let is_unclear = Class::CALL | Class::OPAQUE | Class::INDEXED;
    if steps().any(|(step, is_reachable)| is_reachable && step.is(is_unclear)) {
        Some("it has calls, indexed registers or instructions that are not understood")
    } else if function.descriptor.is_some_and(|it| it.has(KERNARG_PRELOAD_LENGTH))
        || steps().any(|(step, is_reachable)| !is_reachable && !step.uses.is_empty())
    {
        Some("it may be entered at a place that no branch names")
    } else if function.has(Class::SET_BANKS)
        || function.ops().any(|op| registers(op, RegisterFile::Vgpr).any(|it| range(it).end > SIZE))
    {
        Some("it uses VGPRs above 255")
    } else {
        None
    }
}

/// The lives that are tied together, each with its distance from the first. Pinned groups lead.
fn groups(lives: &Lives) -> Vec<Vec<(usize, isize)>> {
    let mut is_seen = vec![false; lives.all.len()];
    let mut groups = Vec::new();
    for first in 0..lives.all.len() {
        let mut group = Vec::new();
        let mut pending = vec![(first, 0)];
        while let Some((life, offset)) = pending.pop() {
            if !std::mem::replace(&mut is_seen[life], true) {
                group.push((life, offset));
                let ties = lives.all[life].ties.iter();
                pending.extend(
                    ties.map(|&(other, step)| (other as usize, offset + isize::from(step))),
                );
            }
        }
        groups.extend((!group.is_empty()).then_some(group));
    }
    groups.sort_by_key(|group| !group.iter().any(|it| lives.all[it.0].is_pinned));
    groups
}

/// The new number of each life, if all fit below `limit`. Nothing new goes into `reserved`.
fn allocate(lives: &Lives, reserved: &[usize], limit: usize) -> Option<Vec<usize>> {
    let mut places = vec![usize::MAX; lives.all.len()];
    for group in groups(lives) {
        let mut is_barred = [false; SIZE];
        for &(life, offset) in &group {
            let rivals = lives.all[life].rivals.iter().map(|&it| places[it as usize]);
            let taken = rivals.filter(|&it| it < SIZE).chain(reserved.iter().copied());
            let starts = taken.filter_map(|it| it.checked_add_signed(-offset));
            starts.filter(|&it| it < SIZE).for_each(|start| is_barred[start] = true);
        }
        let suits = |start: usize, &(life, offset): &(usize, isize)| {
            let life = &lives.all[life];
            start.checked_add_signed(offset).is_some_and(|place| {
                place < limit && place % life.alignment == life.register % life.alignment
            })
        };
        let start = match group.iter().find(|it| lives.all[it.0].is_pinned) {
            Some(&(life, offset)) => lives.all[life].register.checked_add_signed(-offset)?,
            None => {
                (0..limit).find(|&at| !is_barred[at] && group.iter().all(|it| suits(at, it)))?
            }
        };
        for &(life, offset) in &group {
            places[life] = start.checked_add_signed(offset)?;
        }
    }
    let is_apart = |(life, place): (&lives::Life, &usize)| {
        life.rivals.iter().all(|&other| places[other as usize] != *place)
    };
    lives.all.iter().zip(&places).all(is_apart).then_some(places)
}

/// Renumbers one file, and lists the old and new numbers of the values that moved.
fn renumber(
    function: &mut Function,
    file: RegisterFile,
    preset: u8,
    reserved: &[usize],
) -> Result<Vec<(usize, usize)>> {
    let mut lives = Lives::new(function, file, preset);
    lives.all.iter_mut().for_each(|it| it.is_pinned |= reserved.contains(&it.register));
    let Some(places) = allocate(&lives, reserved, count(function, file)) else {
        return Ok(Vec::new());
    };
    let nodes = function.nodes.iter_mut().filter(|node| node.as_op().is_some());
    for (node, own) in nodes.zip(&lives.of_operands) {
        let old = node.as_op().map(Op::operands).unwrap_or_default();
        let mut operands = old.clone();
        let registers = operands.iter_mut().filter_map(|it| match &mut it.value {
            Value::Register(register) if register.file == file => Some(register),
            _ => None,
        });
        registers
            .zip(own)
            .for_each(|(register, &life)| register.index = places[life as usize] as u16);
        if operands != old && !node.edit(|op| op.set_operands(operands)) {
            return Err(Error::at(node, "this cannot take its new registers"));
        }
    }
    let mut moves: Vec<_> = lives.all.iter().map(|it| it.register).zip(places).collect();
    moves.retain(|(old, new)| old != new);
    moves.sort_unstable();
    moves.dedup();
    Ok(moves)
}

/// One more than the highest number that it uses in a file.
fn count(function: &Function, file: RegisterFile) -> usize {
    function.ops().flat_map(|op| registers(op, file)).map(|it| range(it).end).max().unwrap_or(0)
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
        let moves = renumber(&mut new, file, preset, &pins(context, letter)?)?;
        if context.has("report") {
            let (name, before, after) = (&function.name, count(function, file), count(&new, file));
            context.say(format!(
                "[RegisterAllocation] @{name}: {before} -> {after} {letter} registers"
            ));
        }
        if context.has("emitRegisterMap") {
            moves
                .iter()
                .for_each(|(old, new)| context.say(format!("{letter}{old} -> {letter}{new}")));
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
