//! gfx1250's VGPRs above 255: between full numbers and `s_set_vgpr_msb`.

use rustc_hash::FxHashSet;
use wavesmith_analysis::{Banks, Class};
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

fn remove_switches(function: &mut Function) -> Result<()> {
    let is_unknown =
        |node: &&Node| node.is(Class::INDEXED) || node.is(Class::OPAQUE) && node.size() == 0;
    let needs_switch = |node: &&Node| node.hold >= Hold::Glued && node.as_op().is_some_and(is_high);
    if function.has(Class::SET_BANKS)
        && let Some(node) = function.nodes.iter().find(|it| is_unknown(it) || needs_switch(it))
    {
        return Err(Error::at(
            node,
            "the VGPR banks of this instruction are unknown, or cannot be set from within the region",
        ));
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
    let Some(high) = function.nodes.iter().find(|node| node.as_op().is_some_and(is_high)) else {
        return Ok(());
    };
    if !platform.target.has(Feature::VgprBanks) {
        return Err(Error::at(high, format!("{} has only 256 VGPRs", platform.target)));
    }
    let inside: FxHashSet<&str> = function
        .nodes
        .iter()
        .filter(|it| it.hold != Hold::Outside)
        .filter_map(Node::as_label)
        .collect();
    let destinations: FxHashSet<&str> =
        function.ops().filter_map(|op| op.destination.as_deref()).collect();
    let region_end = function
        .nodes
        .iter()
        .rposition(|it| it.hold != Hold::Outside)
        .filter(|&at| at + 1 < function.nodes.len());
    let mut additions = Vec::new();
    let (mut state, mut follows_label) = (Some(0), false);
    for (index, node) in function.nodes.iter().enumerate() {
        // Code that we do not see expects the first bank everywhere.
        let leaves = |op: &Op| {
            op.step.is(Class::CALL | Class::OPAQUE | Class::END)
                || op.step.is(Class::BRANCH)
                    && !op.destination.as_deref().is_some_and(|it| inside.contains(it))
        };
        let (bits, mask) = match node.as_op() {
            _ if Some(index) == region_end => (0, u8::MAX),
            Some(op) if leaves(op) => (0, u8::MAX),
            Some(op) => op.banks(),
            None => (0, 0),
        };
        if mask != 0 && node.hold != Hold::Outside && state.is_none_or(|state| state & mask != bits)
        {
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
            (state, follows_label) = (None, true);
        }
    }
    function.insert(additions)
}
