//! gfx1250's VGPRs above 255: between full numbers and `s_set_vgpr_msb`.

use rustc_hash::{FxHashMap, FxHashSet};
use wavesmith_analysis::{Banks, Class, VgprBanks};
use wavesmith_isa::Feature;

use super::Settings;
use crate::{Error, Function, Hold, Node, Op, Result};

fn is_high(op: &Op) -> bool {
    let first = wavesmith_analysis::Span::of(wavesmith_isa::Register::new(
        wavesmith_isa::RegisterFile::Vgpr,
        256,
        1,
    ));
    op.step.uses.iter().any(|it| {
        it.file == wavesmith_isa::RegisterFile::Vgpr
            && it.span.numbers().start >= first.numbers().start
    })
}

/// The banks where a region meets the code around it.
#[derive(Clone, Debug)]
pub(crate) struct Borders {
    entry: Banks,
    /// After its last node.
    exit: Banks,
    /// At the labels that lie outside it or end it, and those that are reached from outside.
    labels: FxHashMap<Box<str>, Banks>,
}

impl Borders {
    fn of(function: &Function) -> Self {
        let (flow, region) = (function.flow(), function.region());
        let banks = VgprBanks::new(&flow.steps, &flow.graph, Banks::ZERO, Banks::ZERO);
        let before = |node: usize| banks.before(flow.nodes.partition_point(|&it| it < node));
        let outside = function.nodes.iter().filter(|node| node.hold == Hold::Outside);
        let entered: FxHashSet<&str> =
            outside.filter_map(|it| it.as_op()?.destination.as_deref()).collect();
        let labels = function.nodes.iter().enumerate().filter_map(|(at, node)| {
            let label = node.as_label()?;
            let is_border = at < region.start || at + 1 >= region.end || entered.contains(label);
            is_border.then(|| (label.into(), before(at)))
        });
        Self { entry: before(region.start), exit: before(region.end), labels: labels.collect() }
    }
}

/// The known bits of a selection, and their mask.
fn bits_and_mask(banks: Banks) -> (u8, u8) {
    let known =
        (0..4).filter_map(|pair| Some((banks.of_operand(pair)? << (2 * pair), 3 << (2 * pair))));
    known.fold((0, 0), both)
}

fn both(a: (u8, u8), b: (u8, u8)) -> (u8, u8) {
    (a.0 | b.0, a.1 | b.1)
}

fn remove_switches(function: &mut Function) -> Result<()> {
    let is_unknown =
        |node: &Node| node.is(Class::INDEXED) || node.is(Class::OPAQUE) && node.size() == 0;
    let needs_switch = |node: &Node| node.hold == Hold::Glued && node.as_op().is_some_and(is_high);
    if function.has(Class::SET_BANKS)
        && let Some(node) =
            function.nodes[function.region()].iter().find(|it| is_unknown(it) || needs_switch(it))
    {
        return Err(Error::at(
            node,
            "the VGPR banks of this instruction are unknown, or cannot be set in front of it",
        ));
    }
    if function.borders.is_none() && function.region().len() < function.nodes.len() {
        function.borders = Some(Borders::of(function));
    }
    function.remove(|_, op| op.step.is(Class::SET_BANKS));
    Ok(())
}

pub(crate) fn raise(function: &mut Function) -> Result<()> {
    remove_switches(function)?;
    function.nodes.iter_mut().for_each(|node| {
        node.edit(|op| is_high(op));
    });
    function.is_raised = true;
    Ok(())
}

pub(crate) fn lower(function: &mut Function, settings: &Settings) -> Result<()> {
    let platform = function.platform;
    remove_switches(function)?;
    function.is_raised = false;
    let (borders, region) = (function.borders.take(), function.region());
    let high = function.nodes.iter().find(|node| node.as_op().is_some_and(is_high));
    match (high, platform.target.has(Feature::VgprBanks)) {
        (Some(high), false) => {
            return Err(Error::at(high, format!("{} has only 256 VGPRs", platform.target)));
        }
        (None, _) => return Ok(()),
        (Some(_), true) => {}
    }
    let labels: FxHashSet<&str> = function.nodes.iter().filter_map(Node::as_label).collect();
    let destinations: FxHashSet<&str> =
        function.ops().filter_map(|op| op.destination.as_deref()).collect();
    let border = |label: &str| borders.as_ref()?.labels.get(label).copied();
    let mut additions = Vec::new();
    let mut state = borders.as_ref().map_or(Some(0), |it| it.entry.get());
    let mut follows_label = false;
    for (index, node) in region.clone().zip(&function.nodes[region.clone()]) {
        // Code that we do not see expects the first bank everywhere.
        let leaves = |op: &Op| {
            op.step.is(Class::CALL | Class::OPAQUE | Class::END)
                || op.step.is(Class::BRANCH)
                    && !op.destination.as_deref().is_some_and(|it| labels.contains(it))
        };
        let label = node.as_label().or(node.as_op().and_then(|op| op.destination.as_deref()));
        let at_label = label.and_then(border).filter(|_| index > region.start);
        let at_end = borders
            .as_ref()
            .filter(|_| index + 1 == region.end && region.end < function.nodes.len());
        let expected = at_label.into_iter().chain(at_end.map(|it| it.exit));
        let (bits, mask) = match node.as_op() {
            Some(op) if leaves(op) => (0, u8::MAX),
            op => expected.map(bits_and_mask).fold(op.map_or((0, 0), Op::banks), both),
        };
        if mask != 0 && state.is_none_or(|state| state & mask != bits) {
            let old = state.unwrap_or(0);
            let new = bits | if state.is_some() && bits != 0 { old & !mask } else { 0 };
            let previous = if settings.short_bank_switches { 0 } else { old };
            additions.extend(follows_label.then(|| (index, platform.control("s_nop", 0).into())));
            additions.push((
                index,
                platform.control("s_set_vgpr_msb", u16::from_le_bytes([new, previous])).into(),
            ));
            state = Some(new);
        }
        if let Some(op) = node.as_op() {
            follows_label = false;
            state = op.step.instruction.as_ref().and_then(Banks::set_by).map_or(state, Banks::get);
        } else if node.as_label().is_some_and(|label| destinations.contains(label)) {
            (state, follows_label) = (at_label.and_then(Banks::get), true);
        }
    }
    function.insert(additions)
}
